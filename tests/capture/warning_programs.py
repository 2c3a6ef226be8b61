"""Writes random NumPy programs, warms them on harmless values, and compares their warnings on awkward ones."""

import math

import numpy as np
from observe import heard
from programs import Writer

import reprise as rp

FRAME = """
def f(x, y, counts, rate, trips):
    v, w, s, t, c, i = np.ones(4), x[:4] * 2, x[0], 0.5, counts[0], 1
    try:
{body}
    finally:
        KEPT[:] = v, w, s, t, c, i
    return {result}
"""
LENGTH = 60


class WarningWriter(Writer):
    """What may round differently is rounded to a whole number, so that no warning hangs on the last bit.

    Adding 0.0 takes the sign from a zero that `nanmax` gives, which in NumPy depends on the layout.
    """

    frame = FRAME
    block_share = 0.3
    places = {
        "vec": ["v", "w"],
        "part": ["v[i % 4]", "w[1]", "y[i]"],
        "line": ["v[:]", "w[::-1]", "y[i : i + 4]"],
        "num": ["s"],
        "int": ["c"],
    }
    atoms = {
        "num": ["x[i]", "x[i]", "<part>", "np.float64(rate)"],
        "vec": ["x[i : i + 4]", "x[-4:]", "<line>"],
        "int": ["counts[i]", "counts[i + 1]", "counts[-1]"],
        "bool": ["x[i] > 1", "i % 3 == 0"],
    }
    expressions = {
        "num": """
            (<num> - <num>) | (<num> * x[i]) | (<num> / <num>) | np.rint(np.log(<num>)) | np.rint(np.sqrt(<num>)) | <vec>.max() | (np.nanmax(<vec>) + 0.0)
            np.sign(np.exp(x[i])) | np.maximum(<num>, 1) | (<num> + <int>) | (x[i] ** 2) | (x[i] // x[i + 1]) | (x[i] % x[i + 1]) | (<num> * t)
        """,
        "vec": """
            (<vec> - <vec>) | (<vec> / <num>) | (<num> / <vec>) | (<vec> * x[i]) | np.rint(np.log(<vec>)) | np.rint(np.sqrt(<vec>)) | <vec>[::-1]
            np.where(<vec> > 0, <vec>, <num>) | np.minimum(<vec>, 4) | np.sign(np.exp(x[i : i + 4])) | np.sign(<vec>.astype(np.float32)).astype(float)
            (<vec> + counts[:4] // <int>) | np.rint(np.log1p(x[i : i + 4])) | np.sign(np.arctan(<vec>))
        """,
        "int": "(<int> + <int>) | (<int> - 3) | (<int> * counts[i]) | (<int> // <int>) | (<int> % <int>) | (-<int>) | abs(<int>)",
        "bool": "(<num> > 0.3217) | (<int> > 2)",
        "any": "<num> | <vec> | <int>",
    }
    statements = """
        <vec!> = <vec> + 0 | <vec!> /= <vec> | <num!> = <num> | <num!> -= <num> | <part!> = <num> | <part!> /= <num> | <line!> = <vec>
        <line!> *= x[i] | <int!> = <int> | np.divide(<vec>, <vec>, out=<vec!>) | t = float(x[i]) * 2 - rate | counts[i] += <int>
    """
    rare = "s = np.log(0.0) | w = (w + 1j).astype(float) | s = x[:0].mean() | v /= 0"
    blocks = (
        "if <bool>:\n SAME",
        "for i in range(trips):\n LOOP",
        "for i in range(trips):\n LOOP",
        "with np.errstate(divide='ignore', over='ignore'):\n SAME",
        "try:\n SAME\nexcept RuntimeWarning:\n t = -1.0",
    )

    def changes(self, calls):
        """For each call: its seed, how many awkward values it gets, and a new filter or None."""
        usual, warm = self.random.choice(["always", "default", "error"]), self.random.choice([0, 3, 4])
        steps = []
        for call in range(calls):
            awkward = 0 if call < warm else self.random.choice([0, 1, 4])
            action = self.random.choice([usual] * 3 + ["ignore", "default"] + [None] * 20) if call else usual
            steps.append((self.random.randrange(2**32), awkward, action))
        return steps


def _arguments(seed, awkward):
    rng = np.random.default_rng(seed)
    x, y = (rng.choice([1.0, 2.0, 4.0], LENGTH) for _ in range(2))
    counts = rng.integers(1, 4, LENGTH)
    for _ in range(awkward):
        place = rng.choice([0, 1, 2, -1, *rng.integers(LENGTH, size=4)])
        if rng.random() < 0.7:
            x[place] = rng.choice([0.0, 0.0, -1.0, -2.0, 2.0**600, math.inf])
        else:
            counts[place] = rng.choice([0, 2**62, 2**63 - 1, -(2**63)])
    return x, y, counts, float(rng.integers(1, 3)), int(rng.integers(LENGTH - 10, LENGTH - 4))


def _run(source, changes, wrap):
    """Return the filter, the warnings and the values of each call, and the function that was called."""
    world = {"np": np, "KEPT": []}
    exec(compile(source, "<program>", "exec"), world)
    function, rows = wrap(world["f"]), []
    with heard("default") as listener:
        for seed, awkward, action in changes:
            listener.set_action(action)
            arguments = _arguments(seed, awkward)
            try:
                result = function(*arguments)
            except Warning as error:
                result = repr(error)
            values = [np.asarray(value).tolist() for value in (result, *world["KEPT"], *arguments)]
            rows.append((action, listener.take(), repr(values)))
    return rows, function


def _first_of_each_kind(rows):
    """A linked loop whose flag has nothing more to show may pass over another place that raises the same one."""
    is_once, kinds = True, set()
    for action, shown, values in rows:
        if action is not None:
            is_once, kinds = action == "default", set()
        kept = []
        for warning in shown:
            kind = warning[1].partition(" encountered")[0]
            kept += [] if is_once and kind in kinds else [warning]
            kinds.add(kind)
        yield action, kept, values


def first_difference(wanted, seen):
    pairs = enumerate(zip(wanted, seen))
    return next((f"call {call} gave {got}, not {want}" for call, (want, got) in pairs if want != got), None)


def compare(source, changes):
    """Return the first difference or None, and the jitted function's stats."""
    wanted, _ = _run(source, changes, lambda f: f)
    seen, jitted = _run(source, changes, rp.jit)
    if wanted != seen and rp.explain(jitted).loops:
        wanted, seen = _first_of_each_kind(wanted), _first_of_each_kind(seen)
    return first_difference(wanted, seen), jitted.stats
