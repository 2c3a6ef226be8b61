"""Writes random nests of loops over single elements, whose trips may or may not depend on each other."""

import math

import numpy as np
from observe import heard
from programs import Writer
from warning_programs import first_difference

import reprise as rp

FRAME = """
def f(x, y, A, B, counts, out, rate, n, m):
    s, t, c, tally, best = x[0], x[1], 0, 0, x[2]
    try:
{body}
    finally:
        KEPT[:] = tally, best
    return {result}
"""
ROWS, COLUMNS = 75, 11


class NestWriter(Writer):
    """Every operation is one that has NumPy's very bits."""

    frame = FRAME
    places = {
        "cell": [*["y[i]"] * 4, "y[i + 1]", "B[i, 2]", "B[i, j]", "B[i, j]", "out[i]", "out[-1 - i]"],
        "shared": ["y[3]", "y[counts[i]]", "y[i - 1]", "B[j, 0]", "x[i]", "A[1, j]", "y[j]", "best"],
        "num": ["s", "t"],
    }
    atoms = {
        "num": [
            *["x[i]", "A[i, j]"] * 3,
            "x[i + 1]",
            "x[i - 1]",
            "x[j]",
            "A[j, 1]",
            "<cell>",
            "<cell>",
            "rate",
            "0.75",
            "<odd>",
        ],
        "odd": [
            "x[counts[i]]",
            "x[i + j]",
            "x[2 * i % 7]",
            "<shared>",
            "x[n - i]",
            "x[i + m]",
            "i",
            "c",
            *["<edge>"] * 3,
        ],
        "edge": ["x[(i + 40) % 75]", "x[(i - 3) % n]", "x[(i + 9) % 64]", "x[max(i - 4, 2)]", "y[min(i + m, n)]"],
        "int": ["i", "j", "c", "3", "m", "int(counts[i])"],
        "bool": ["x[i] > 1", "s < t", "A[i, j] < x[i]", "i != m + 20", "i > 2 * m", "i + m < n"],
        "outer": [*["range(n)"] * 4, "range(1, n)", "range(n - 1, 0, -1)", "range(0, n, 2)", "range(2, n - 1)"],
        "inner": [
            *["range(m)"] * 3,
            "range(9)",
            "range(2)",
            "range(i % 4)",
            "range(counts[i] % 9)",
            "range(m - 1, -1, -1)",
        ],
    }
    expressions = {
        "num": """
            (<num> + <num>) | (<num> - <num>) | (<num> * <num>) | (<num> * 0.5 + <num>) | (<num> / x[i]) | (<num> / (A[i, j] - 1)) | abs(<num>)
            min(<num>, <num>) | max(<num>, x[i]) | np.sqrt(x[i]) | math.sqrt(abs(<num>)) | (<num> if <bool> else <num>) | math.cos(x[i])
            np.maximum(<num>, 1) | float(<num>) ** 2 | np.floor(<num>) | (-<num>)
        """,
        "int": "(<int> + <int>) | (<int> - 2) | (<int> * 3) | (<int> % 5) | min(<int>, <int>) | (<int> ^ <int>) | int(x[i] * 3) | (<int> >> 1)",
        "bool": "(<num> > <num>) | (<num> <= 1) | (<int> != <int>) | (<int> < 9) | (<bool> and <bool>) | (<bool> or <bool>) | (x[i] != 0)",
        "any": "tally | best",
    }
    statements = """
        <cell!> = <num> | <cell!> = <num> | <cell!> += <num> | <num!> = x[i] + <num> | <num!> += <num> | <num!> *= A[i, j] | c = <int> | c += 1
        tally += 1 | best += <num> | best = max(best, x[i] * <num>) | counts[i] = <int> % 40
    """
    rare = "<shared!> = x[0] + <num> | <shared!> += <num> | tally += <int> | B[i] = A[i] * <num> | y[i] = (A[i] * x[i]).max()"
    blocks = (
        "if <bool>:\n SAME",
        "if <bool>:\n SAME\nelse:\n SAME",
        "for j in <inner>:\n LOOP\nj = 1",
        "for j in <inner>:\n LOOP\nj = 1",
        "fuel = 0\nwhile fuel < 9 and s < 40:\n fuel += 1\n s = s * 1.5 + x[i]\n LOOP",
    )

    def body(self):
        trip = [
            "s, t, c, j = x[i], x[0], 0, 1",
            *self.block(2, False, self.random.randint(1, 3)),
            self.fill("<cell!> += s + t + c"),
        ]
        return [self.fill("for i in <outer>:"), *(f"    {line}" for line in trip)]

    def changes(self, calls):
        """For each call: its seed, how many awkward values it gets, how its arrays overlap, their dtype, and the filter."""
        dtype, action = (
            self.random.choice([np.float64] * 4 + [np.float32]),
            self.random.choice(["always", "ignore", "error"]),
        )
        shift = self.random.choice([None] * 6 + [0, 1, 3, 20])
        return [
            (self.random.randrange(2**32), self.random.choice([0, 0, 0, 1, 3]) * (call > 2), shift, dtype, action)
            for call in range(calls)
        ]


def _arguments(seed, awkward, shift, dtype):
    rng = np.random.default_rng(seed)
    line = rng.uniform(0.25, 2, 3 * ROWS).astype(dtype)
    x, y = line[:ROWS], line[2 * ROWS if shift is None else shift :][:ROWS]
    a, b = rng.uniform(1.25, 2, (2, ROWS, COLUMNS)).astype(dtype)
    counts, trips = rng.integers(40, size=ROWS), int(rng.integers(40, ROWS - COLUMNS))
    for _ in range(awkward):
        x[rng.integers(ROWS)] = rng.choice([0.0, -1.0, np.finfo(dtype).max, math.inf, math.nan])
        counts[rng.integers(ROWS)] = rng.choice([-3, 5, 900])
        trips = int(rng.choice([trips, trips, 3, ROWS + 2]))
    return (
        x,
        y,
        a,
        b,
        counts,
        np.zeros(2 * ROWS, dtype)[::2],
        float(rng.integers(1, 3)),
        trips,
        int(rng.integers(COLUMNS)),
    )


def _run(source, changes, wrap):
    world = {"np": np, "math": math, "KEPT": []}
    exec(compile(source, "<program>", "exec"), world)
    function, rows = wrap(world["f"]), []
    with heard("default") as listener:
        for *data, action in changes:
            listener.set_action(action)
            arguments = _arguments(*data)
            try:
                result = function(*arguments)
            except Exception as error:
                result = repr(error)
            values = [np.asarray(value).tolist() for value in (result, *world["KEPT"], *arguments)]
            rows.append((action, listener.take(), repr(values)))
    return rows, function


def compare(source, changes):
    """Return the first difference or None, and the jitted function's stats."""
    wanted, _ = _run(source, changes, lambda f: f)
    seen, jitted = _run(source, changes, rp.jit)
    return first_difference(wanted, seen), jitted.stats
