"""Writes random programs whose loops close and are linked. Their arithmetic is exact, so no branch hangs on rounding."""

from programs import Writer

FRAME = """
import numpy as np

A = np.arange(48.0).reshape(8, 6) % 5
B = np.arange(40.0) % 7 - 2
K = np.arange(40) * 7 % 11
WEIGHTS, KEPT, TRIPS, COUNT = [0.5, 2.0, -1.0, 3.0, 1.0], [1.0], 9, 0
STATE = Base(1.0)
MARKS = [k % 4 for k in range(40)]


def set_free(value):
    return value


def mix(p, q=2.0):
    return p - q if p > q else p + 1


def swing(p):
    for _ in range(TRIPS % 4):
        p = -p
    return p


def ramp(count):
    level = 0.0
    for step in range(count):
        level += step % 3
        yield level


def f(x, n, items, table, box, k=1, *, flag=True, mode=None):
    global COUNT
    i, j, c, s, t, e, total = 0, 1, k, 0.5, 2.0, B[3], 0.0
    v, w, row, pair, made, held = np.ones(6), A[1].copy(), A[0], (1.0, 2), [0.0], x + 1

    def gather(p):
        nonlocal total
        total += p
        return total

    try:
{body}
        return c, s, t, e, v, w, row, pair, held, {result}
    finally:
        LOG.append((A.copy(), B.copy(), K.copy(), KEPT[:], made[:4], made[4:][-6:], len(made), total, COUNT, STATE.a, MARKS[:]))
        del KEPT[1:]


x, n, items, table, box = rp.asarray([0.5, -1.0, 2.0]), 2, [4, 1, 0.5], {{'a': 3, 'c': 1}}, Derived(1)
k, flag, mode = 1, True, None
"""


class LoopWriter(Writer):
    frame = FRAME
    reset = "A[:] = np.arange(48.0).reshape(8, 6) % 5; B[:] = np.arange(40.0) % 7 - 2; STATE.a = 1.0"
    block_share = 0.3
    places = {
        "int": ["c", "COUNT", "MARKS[<index>]", "MARKS[2]"],
        "real": ["s", "t", "STATE.a", "GD['b']", "WEIGHTS[j % 5]"],
        "element": ["e", "B[<index>]", "A[<int> % 8, <int> % 6]", "v[<int> % 6]", "row[2]", "A[j % 8][i % 6]"],
        "vector": ["v", "w", "row"],
        "ten": ["held"],
    }  # fmt: skip
    atoms = {
        "int": ["i", "j", "i", "j", "1", "2", "-3", "k", "TRIPS"],
        "index": ["i", "j", "i % 40", "-1 - j", "K[i % 40]", "c % 40", "(i * j) % 41"],
        "real": ["0.5", "1.0", "-2.0", "G1", "total", "pair[0]", "WEIGHTS[i % 5]", "KEPT[-1]"],
        "vector": ["A[<int> % 8]", "B[j % 30 : j % 30 + 6]", "B[j % 5 :: i % 3 + 1][:6]"],
        "bool": ["flag", "i % 3 == 0", "i == j", "j > 4"],
        "count": ["TRIPS", "TRIPS + k", "i % 5", "12", "j % 7 + 1"],
        "ten": ["x", "GT"],
    }
    expressions = {
        "int": """
            (<int> + <int>) | (<int> - <int>) | (<int> * <int> % 97) | (<int> // 2) | (<int> % (j + 1)) | (<int> & 5) | (-<int>)
            (<int> >> 1) | min(<int>, <int>) | abs(<int>) | int(<real> % 5) | len(KEPT) | (<int> if <bool> else <int>)
            int(K[<index>]) | (<int> + (<bool>)) | divmod(<int>, 3)[1] | pair[1] | math.floor(<real> % 9) | int(np.argmax(<vector>))
        """,
        "real": """
            (<real> + <real>) | (<real> - <int>) | (<real> * <real> % 11) | (<real> / 2) | (<real> // (<int> % 4 + 1)) | (-<real>)
            abs(<real>) | max(<real>, <real>) | min(<real>, <int>) | float(<element>) | mix(<real>) | mix(<real>, q=<real>)
            swing(<real>) | gather(<real> % 3) | math.sqrt(abs(<real>)) | (<real> % 5 // 0.25 / 4) ** 2 | (<int> / 4) | (<real> or 1.0)
            float(<ten>[i % 3]) | sum(<real> for _ in range(2)) | abs(complex(3, 4) * (i % 3))
        """,
        "element": """
            (<element> + <real>) | (<element> * <element> % 13) | (<int> - <element>) | abs(<element>) | max(<element>, <element>)
            np.floor(<vector> % 1009).sum() | <vector>.max() | np.floor(B[: <int> % 9] % 1009).sum() | (np.floor(<vector> % 4) @ np.floor(v % 4))
            np.dot(np.floor(A[1, : j % 7] % 4), np.floor(B[: j % 7] % 4)) | np.sqrt(abs(<element>))
        """,
        "vector": """
            (<vector> + <vector>) % 17 | (<vector> * <real>) % 7 | (<element> - <vector>) | <vector>[::-1] | <vector>.copy()
            np.maximum(<vector>, <real>) | np.where(<vector> > 2, <vector>, <int>) | np.zeros(6) | A[:6, <int> % 6]
            np.array([<real>, <element>, 1, 2, <int>, 0]) | (<vector> if <bool> else <vector>)
        """,
        "bool": """
            (<real> < <real>) | (<int> >= <int>) | (<element> > <real>) | (<bool> and <bool>) | (not <bool>) | (<int> != <real>)
            (<vector> > 3).any() | bool(<ten>.max() > <real>) | (v is w) | math.isfinite(<real>) | (K[<index>] == <int>)
        """,
        "ten": "(<ten> + <ten>) % 9 | (<ten> * <real>) % 5 | <ten>[::-1] | (<ten> - <ten>[i % 3])",
        "any": "<int> | <real> | <element> | <vector> | (<int>, <vector>) | [<real>, i] | Pair(<int>, <element>) | <ten>",
    }
    statements = """
        <int!> = <int> % 1000 | <int!> += <int> % 5 | <real!> = <real> | <real!> += <real> | <element!> = <element> | <element!> += <real>
        <vector!> = <vector> | <vector!> += <vector> | <vector!> %= 5 | v, w = w, v | s, t = t, <real> | pair = (<real>, <int>)
        A[<int> % 8] = <vector> | A[i % 8, j % 7 :] -= <element> * A[<int> % 8, j % 7 :] % 17 | B[: <int> % 9] = <real>
        B[1:] = B[:-1] | K[<index>] = <int> % 40 | KEPT.append(<real>) | made.append(<any>) | held = <ten> | held[i % 3] = <real>
    """
    rare = """
        raise Failure(<int>) | return <any> | print(<int>) | c = c % 5 * 3**39 + 1 | s = 1 / (i - 7) | e = B[i * 5] | t = <int>
        v = v.astype(np.float32) | A[:, <int> % 6] = np.arange(8) | GD[i] = 1 | GD[i % 3] = <real>
        s = {i % 2: s, 2: t}[2] | pair = (GD.get(j % 3, 1.0), 1)
    """
    loops = (
        "for i in range(<count>):\n LOOP",
        "for j in range(<count>):\n LOOP",
        "for j in range(i % 4, <count>, 2):\n LOOP\nelse:\n BODY",
        "for i in reversed(range(TRIPS)):\n LOOP",
        "for i in range(TRIPS):\n for j in range(<count>):\n  LOOP\n LOOP",
        "for _ in range(TRIPS):\n for i, row in enumerate(A):\n  LOOP",
        "for j, e in zip(range(TRIPS), B):\n LOOP",
        "for t in ramp(TRIPS):\n LOOP",
        "fuel = TRIPS\nwhile fuel > 0 and (fuel > 5 or <bool>):\n fuel, i = fuel - 1, fuel\n LOOP",
    )
    blocks = (
        *loops,
        *["if <bool>:\n SAME", "if <bool>:\n SAME\nelse:\n SAME"] * 5,
        "try:\n SAME\nexcept (ArithmeticError, IndexError):\n BODY",
    )
    changes_between_calls = """
        TRIPS = 14 | TRIPS = 0 | TRIPS = 23 | TRIPS += 1 | G1 = 1.5 | G1 = 2 | k = 3 | flag = not flag | WEIGHTS[2] = 4.0
        WEIGHTS[1] = 3 | A = A.T.copy().T | B = B[::-1] | B = A.reshape(-1)[:40] | GT = x | STATE = Derived(2.0) | COUNT = 2**62
    """

    def body(self):
        loops = [
            line
            for _ in range(self.random.randint(1, 2))
            for line in self.compound(self.random.choice(self.loops), 2, False)
        ]
        return self.block(0, False, 1) + loops

    def changes(self, calls):
        return [f"TRIPS += {int(0 < index < 3)}; {step}" for index, step in enumerate(super().changes(calls))]
