"""Writes random programs on arrays whose lengths change between calls and between trips, and on masks of them."""

import warnings

import numpy as np
from harness import eager_grad, outcome
from programs import Writer
from scipy.special import logsumexp, softmax

import reprise as rp

FRAME = """
def f(p, x, y, table, trips):
    i, s, v, w, kept, total = 2, p[0] * p[1], x * p[2], np.cos(y), x[:3] * p[3], 0.0
    if True:
{body}
    return total + s + np.sum(v * w) + np.sin(kept).sum() + {result}, kept
"""


class LengthWriter(Writer):
    """A `row` is as long as the data, and a `part` has any length."""

    frame = FRAME
    block_share = 0.15
    places = {"num": ["s"], "row": ["v", "w"], "part": ["kept"]}
    atoms = {
        "num": ["p[4]", "p[i % 5]", "0.7"],
        "row": ["x", "y", "table[:, 1]"],
        "mask": ["(x > 0.1)", "(y < i / 7 - 0.4)", "(v > w)"],
        "part": ["x[:i]", "v[i:]", "p", "w[x > i / 5 - 0.7]"],
        "grid": ["table"],
    }
    expressions = {
        "num": """
            (<num> * <num>) | np.tanh(<num>) | <part>.sum() | <row>.mean() | np.mean(<part>) | <part>.var()
            np.std(<row>, ddof=1) | (<row> @ <row>) | <row>.max() | np.linalg.norm(<part>) | (len(<part>) / 9)
            np.trapezoid(<part>)
            <row>.std() | logsumexp(<row>) | (np.zeros((len(x), 25)) + s).sum() | np.broadcast_to(s, (25,)).sum()
            (<part>.size * s) | (<row>.shape[0] / 20) | <row>[0] | <row>[-1] | <row>[i] | (<mask>.sum() / 9)
            np.average(<row>, weights=2 + np.sin(<row>)) | np.median(<row> + x) | <grid>.mean() | (s + <part>).sum()
            np.sum(np.ones(len(<part>)) * s / 40) | np.prod(np.tanh(<part>)) | np.cumsum(<row>)[-1]
            (np.sum(<part>[:, None] * <part>) / 9) | (<part>[:5] @ p) | np.any(<part> > 0.9) * 0.5
            (np.count_nonzero(<mask>) * 0.1) | <grid>[<mask>].sum() | np.sum(<part> ** 0) | <grid>.sum(0)[1]
        """,
        "row": """
            (<row> + <row>) | (<row> * <num>) | np.sin(<row>) | <row>[::-1] | np.flip(<row>) | (<grid> @ p[:3])
            np.where(<mask>, <row>, <num>) | <grid>.mean(1) | (<row> - <row>.mean()) | (np.zeros_like(<row>) + <num>)
            (np.arange(len(x)) * <num> / 9) | np.tanh(np.cumsum(<row>)) | np.roll(<row>, 1) | <row>[np.argsort(x)]
            np.concatenate([<row>[1:], <row>[:1]]) | np.linspace(0, 1, len(y)) | np.sort(<row> + x) | <grid>.T[2]
            np.append(np.diff(<row>), <num>) | <row>.reshape(-1, 1).sum(1) | <row>.copy() | softmax(<row>)
            <grid>.reshape(len(x), -1).sum(1) | <row>.flatten() | np.ravel(<row>)
        """,
        "mask": "(<row> > 0.3217) | (~<mask>) | (<mask> & <mask>)",
        "part": """
            <row>[<mask>] | <row>[<mask>] | <row>[: i + 1] | <part>[1:] | <part>[:4] | <part>[-3:] | <part>[::2]
            np.sin(<part>) | (<part> * <num>) | np.flip(<part>) | <row>[np.flatnonzero(<mask>)] | <grid>[<mask>, 0]
            <row>[np.where(<mask>)[0]] | np.append(<part>, <num>) | np.concatenate([<part>, <part>]) | <row>
            <grid>[table > i / 9] | np.diff(<part>) | (np.unique((3 * x).astype(int)) * <num>) | np.full(i + 1, 0.5)
            (<row>[:i] * <row>[:i]) | <row>[np.nonzero(table > 0.4)[0]] | (np.zeros(i) + <num>)
            <grid>.ravel() | <grid>.flatten() | <grid>[:, :2].reshape(-1) | <grid>[: 2 * i].reshape(-1, 2).sum(1)
            np.vstack([<grid>, p[:3]])[:, 0] | np.concatenate([<grid>, <grid>[:i]]).sum(1) | <grid>.T.ravel()
        """,
        "grid": """
            (<grid> * <row>[:, None]) | np.sin(<grid> + p[:3]) | (<grid> - <grid>.mean(0)) | np.outer(<row>, p[2:])
            <grid>[::-1] | (<grid> / (1 + <grid>.std(axis=0, keepdims=True)))
            np.column_stack([<row>, np.ones(len(x)), <row>]) | (np.ones_like(<grid>) * <num>)
            <grid>.ravel().reshape(-1, 3) | np.append(<grid>[1:], <grid>[:1], axis=0)
        """,
        "bool": "(<num> > 0.3217) | (i % 3 == 0) | (len(<part>) > 4)",
        "any": "np.sin(<num>) | np.sin(<part>).sum()",
    }
    statements = """
        total = total + np.sin(<num>) | s = np.sin(<num>) | <row!> = np.sin(<row>) | kept = np.sin(<part>)[:40]
        kept = np.sin(<part>) | v, w = w, v | unused = <part> | kept = kept[1:] | kept = kept[kept > i / 20 - 0.8]
        kept = np.append(kept, np.tanh(<num>)) | m = <mask>; v = v * p[1]; v[m] = np.sin(<row>[m])
        m = <mask>; w = w * p[0]; w[m] += np.cos(<row>)[m] | w = w * p[0]; w[<mask>] = s | v = v * p[1]; v[1:] -= w[:-1]
        w = np.zeros(len(x)); w[:i] = np.sin(<row>[:i]) | g = table * p[0]; g.ravel()[i] = s; v = g.sum(1)
    """
    rare = "total = total + (x[:i] * y[: i + i % 2]).sum() | total = total + <part>.min() | total += <part>[6]"
    loops = ("for i in range(trips):\n LOOP", "for i in range(trips):\n LOOP\n LOOP")
    blocks = ("if <bool>:\n SAME", "if <bool>:\n SAME\nelse:\n SAME")

    def body(self):
        loop = self.compound(self.random.choice(self.loops), 2, False) if self.random.random() < 0.5 else []
        return self.block(1, False, 1) + loop + self.block(0, False, 1)


LENGTHS = (20, 31, 25, 40, 18, 27, 5, 33, 3, 1, 90, 0, 22, 36)


def _observe(function, *args):
    with warnings.catch_warnings(record=True, action="always") as heard:
        result = outcome(function, *args)
    return result, sorted({str(warning.message) for warning in heard})


def _differs(seen, wanted):
    if isinstance(seen, Exception) or isinstance(wanted, Exception):
        return repr(seen) != repr(wanted)
    if isinstance(wanted, tuple):
        return any(map(_differs, seen, wanted))
    if (type(seen), np.shape(seen), np.result_type(seen)) != (type(wanted), np.shape(wanted), np.result_type(wanted)):
        return True
    return not np.allclose(seen, wanted, 1e-7, 1e-9, equal_nan=True)


class WholeTransformWriter(LengthWriter):
    """Has no mask or slice of what it computes, so a transform of it stays in one region."""

    frame = FRAME.replace("x[:3] * p[3]", "x * p[3]")
    atoms = {"num": LengthWriter.atoms["num"], "row": ["x", "y"], "part": ["x[1:]", "p"], "grid": ["table"]}
    expressions = {
        "num": """
            (<num> * <num>) | <part>.sum() | <row>.mean() | <part>.var() | <row>.std() | (<row> @ <row>) | <row>.max()
            np.linalg.norm(<part>) | (len(<part>) / 9) | (<grid>.size * s) | <grid>.mean() | (s + <part>).sum()
            (np.ones(len(x)) * s).sum() | np.prod(np.tanh(<part>)) | logsumexp(<row>) | np.sum(<part> ** 0)
            (np.zeros((len(x), 25)) + s).sum() | np.broadcast_to(s, (25,)).sum() | (s + np.arange(25)).mean()
            np.average(<row>, weights=2 + np.sin(<row>)) | (np.zeros_like(<grid>) + s).sum() | np.outer(<row>, y).sum()
        """,
        "row": """
            (<row> + <row>) | (<row> * <num>) | np.sin(<row>) | (<grid> @ p[:3]) | np.where(y > 0, <row>, <num>)
            <grid>.mean(1) | (np.zeros_like(<row>) + <num>) | np.cumsum(<row>) | np.sort(<row> + x) | softmax(<row>)
        """,
        "part": "<row> | np.sin(<part>) | (<part> * <num>) | (<part> + <num>) | <grid>.sum(0) | p[(x > 0) * 1]",
        "grid": """
            (<grid> * <row>[:, None]) | (<grid> + p[:3]) | (<grid> - <grid>.mean(0)) | (<grid> @ np.outer(p[:3], p[2:]))
        """,
        "any": "np.sin(<num>) | <num>",
    }
    statements = "total = total + <num> | s = np.sin(<num>) | <row!> = np.sin(<row>) | kept = np.sin(<part>)"
    rare = statements

    def body(self):
        return self.block(0, False, 2)


def compare(source, changes):
    """Return the first difference or None, and the jitted function's stats."""
    world, rng = {"np": np, "logsumexp": logsumexp, "softmax": softmax}, np.random.default_rng(len(source))
    exec(compile(source, "<program>", "exec"), world)
    f = world["f"]

    def loss(p, *rest):
        return f(p, *rest)[0]

    def slope(p, *rest):
        return rp.jvp(lambda q: loss(q, *rest), (p,), (np.arange(5.0),))[1]

    jitted = rp.jit(f)
    name, derivative, of_gradient = [
        ("jit(grad)", rp.jit(rp.grad(loss)), np.asarray),
        ("grad(jit)", rp.grad(rp.jit(loss)), np.asarray),
        ("jit(jvp)", rp.jit(slope), np.arange(5.0).dot),
    ][len(source) % 3]
    for call, n in enumerate(LENGTHS):
        x, y, table = rng.uniform(-1, 1, n), rng.uniform(-1, 1, n + (call == 12)), rng.uniform(-1, 1, (n, 3))
        args = rng.uniform(-1, 1, 5), x, y, table, 5 + call % 4
        (wanted, due), (seen, given) = _observe(f, *args), _observe(jitted, *args)
        if _differs(seen, wanted) or not set(given) <= set(due) or bool(due) != bool(given):
            return f"call {call} gave {seen!r} and {given}, not {wanted!r} and {due}", jitted.stats
        if due or isinstance(wanted, Exception):
            continue
        wanted, seen = of_gradient(eager_grad(loss)(*args)), outcome(derivative, *args)
        if np.isfinite(wanted).all() and _differs(seen, wanted):
            return f"{name} gave {seen!r} in call {call}, not {wanted}", jitted.stats
    return None, jitted.stats
