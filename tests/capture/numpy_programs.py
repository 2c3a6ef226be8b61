"""Writes random NumPy programs with views and writes, and compares their results, effects and derivatives."""

import contextlib
import io
import math

import numpy as np
from programs import Writer

import reprise as rp

FRAME = """
def f(x, y, k, rate):
    v, w, m = np.zeros(4), x * 2, np.outer(x, y)
    row, s, t, parts = m[1], x[0], 0.5, [y[1]]
    try:
{body}
    except IndexError:
        pass
    return v, w, m, row, s, t, np.array(parts), {result}
"""


class NumPyWriter(Writer):
    """Its functions are smooth, apart from kinks at values that random inputs do not hit."""

    frame = FRAME
    block_share = 0.25
    places = {
        "vec": ["v", "w", "row"],
        "part": ["v[<int> % 4]", "w[k]", "m[<int> % 4, <int> % 4]", "row[-1]", "x[1]", "SHARED[k]"],
        "line": ["v[:]", "w[::-1]", "m[<int> % 4]", "m[:, <int> % 4]", "m.T[k]", "x[...]", "SHARED[k : k + 4]"],
        "num": ["s", "t"],
    }
    atoms = {
        "int": ["k", "1", "2", "len(parts)", "(k + 1)"],
        "num": ["0.7", "rate", "<part>", "parts[-1]"],
        "vec": ["x", "y", "<line>", "DATA[k]"],
        "mat": ["m", "m.T", "DATA[:4]", "m[::-1]"],
        "bool": ["k > 1", "x[2] > y[2]"],
    }
    expressions = {
        "int": "(<int> + <int>) | np.argmax(x) | int(y[0] > 0)",
        "num": """
            (<num> + <num>) | (<num> * np.cos(<num>)) | (<int> - <num>) | math.sin(<num>) | float(<num>) | <vec>.sum() | np.mean(<mat>)
            np.tanh(<vec> @ <vec>) | <vec>[<int> % 4] | max(np.sin(<num>), y[3] * 0.3) | <vec>[:<int>].sum() | np.trace(<mat>)
            <vec>[0].item() | math.exp(-math.tanh(<num>) ** 2) | (<num> / (2 + math.cos(<num>))) | sum(np.sin(<vec>)) | abs(<num> + 0.123)
        """,
        "vec": """
            (<vec> + <vec>) | (<vec> * np.sin(<num>)) | (<num> - <vec>) | np.tanh(<mat> @ <vec>) | <vec>[::-1] | <vec>.copy() | np.cumsum(<vec>)
            np.where(x > y, <vec>, <num>) | np.array([<num>, 1, <num>, k]) | <mat>.sum(axis=0) | <vec>[[1, 1, k % 4, 0]] | np.roll(<vec>, 1)
            np.concatenate([<vec>[:2], <vec>[2:]]) | <mat>.reshape(-1)[2:6] | np.full(4, <num>) | np.asarray(<vec>) | <mat>[<int> % 4]
        """,
        "mat": "np.sin(<mat> + <vec>) | <mat>.T | np.stack([<vec>, <vec>, x, y]) | (np.cos(<vec>)[:, None] * <vec>) | <mat>.copy()",
        "bool": "(<num> > 0.3217) | (<vec> > 0.9131).any() | (not <bool>)",
        "any": "<num> | <vec> | <mat>",
    }
    statements = """
        <vec!> = <vec> | <vec!> += <vec> | <vec!> *= np.cos(<num>) | <num!> = <num> | <num!> += <num> | <part!> = <num> | <part!> -= <num>
        <line!> = <vec> | <line!> += <vec> | <line!> = <num> | m = <mat> + 0 | m += <mat> | v, w = w, v | parts.append(<num>)
        w[1:] = w[:-1] | v[x > 0] = <num> | np.add.at(w, [0, k % 4, 0], <num>) | np.sin(<vec>, out=<vec!>) | m[k:, :k] *= 0.5 | row.fill(<num>)
    """
    rare = "print(k) | print(len(str(DATA))) | t = v[k + 2] | s, t, *_ = <vec>"
    blocks = (
        "if <bool>:\n SAME",
        "if <bool>:\n SAME\nelse:\n SAME",
        "for k in range(3):\n LOOP",
        "for row in m[:2]:\n LOOP",
        "for k, t in enumerate(y[:2]):\n LOOP",
    )

    def body(self):
        return self.block(2, False, self.random.randint(2, 6))


def _arguments(call):
    rng = np.random.default_rng(call)
    return rng.uniform(-1, 1, 4), rng.uniform(-1, 1, 4), call % 3, 0.1 * (1 + call)


def _load(source):
    world = {"np": np, "math": math, "DATA": np.cos(np.arange(20.0)).reshape(5, 4), "SHARED": np.ones(6)}
    exec(compile(source, "<program>", "exec"), world)
    return world


def _effects(source, wrap, calls):
    world = _load(source)
    function, rows = wrap(world["f"]), []
    for call in range(calls):
        x, y, k, rate = _arguments(call)
        y = x[::-1] if call == 5 else y
        values = (*function(x, y, k, rate), x, y, world["SHARED"], world["DATA"])
        forms = [(type(value), [np.shares_memory(value, other) for other in values]) for value in values]
        rows.append((forms, np.concatenate([np.ravel(value) for value in values])))
    return rows, function


def _loss_of(source):
    world = _load(source)
    function, shared, data = world["f"], world["SHARED"], world["DATA"]
    original = data.copy()

    def loss(xy, k, rate):
        shared[:] = 1
        data[:] = original
        return sum([np.sum(np.sin(value)) for value in function(xy[:4].copy(), xy[4:].copy(), k, rate)])

    return loss


def _wrong_derivative(source, calls):
    loss = _loss_of(source)
    ways = {"grad": rp.grad(loss), "jit(grad)": rp.jit(rp.grad(loss)), "grad(jit)": rp.grad(rp.jit(loss))}
    for call in range(calls):
        x, y, k, rate = _arguments(call)
        point, direction = np.concatenate([x, y]), np.cos(np.arange(8.0) + call)
        wanted, rougher = (
            (loss(point + h * direction, k, rate) - loss(point - h * direction, k, rate)) / (2 * h)
            for h in (1e-6, 1e-5)
        )
        if not math.isclose(wanted, rougher, rel_tol=1e-5, abs_tol=1e-6):  # Differences cannot tell.
            continue
        slopes = {name: way(point, k, rate) @ direction for name, way in ways.items() if call == 0 or name != "grad"}
        if call == 0:
            slopes["jvp"] = rp.jvp(lambda p: loss(p, k, rate), (point,), (direction,))[1]
        for name, slope in slopes.items():
            if not math.isclose(slope, wanted, rel_tol=1e-5, abs_tol=1e-6):
                return f"{name} gave the slope {slope} on call {call}, not {wanted}"
    return None


def compare(source, changes):
    """Return the first difference or None, and the jitted function's stats. There is a call for each change."""
    with contextlib.redirect_stdout(io.StringIO()):
        wanted, _ = _effects(source, lambda f: f, len(changes))
        seen, jitted = _effects(source, rp.jit, len(changes))
        for call, ((forms, values), (seen_forms, seen_values)) in enumerate(zip(wanted, seen)):
            if forms != seen_forms or not np.allclose(seen_values, values, rtol=1e-7, atol=1e-9):
                return f"call {call} gave {seen_forms, seen_values}, not {forms, values}", jitted.stats
        return _wrong_derivative(source, len(changes)), jitted.stats
