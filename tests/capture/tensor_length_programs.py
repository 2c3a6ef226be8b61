"""Writes random programs on tensors whose batch size and sequence length change between calls."""

import numpy as np
from harness import outcome
from programs import Writer

import reprise as rp
from reprise import nn

FRAME = """
def f(p, x, ids, log, rate):
    i, s, v, kept, total = 1, p[0] * p[1], x * p[2], x[0, :3, 0] * p[3], 0.0
    if True:
{body}
    return total + s + rp.sin(v).mean() + rp.sin(kept).sum() + {result}, kept, kept.shape
"""


class TensorLengthWriter(Writer):
    """A `block` is (batch, time, 4), a `grid` is (batch, time), and a `part` has any length. `ids` is an ndarray."""

    frame = FRAME
    block_share = 0.15
    places = {"num": ["s"], "block": ["v"], "part": ["kept"]}
    atoms = {
        "num": ["p[4]", "(p[i] * rate)", "p.sum()"],
        "block": ["x", "rp.asarray(TABLE)[ids]"],
        "grid": ["x[..., 0]", "(p[1] * ids)"],
        "part": ["p", "x[0, :, 1]", "v[:, -1, 2]"],
        "int": ["x.shape[1]", "len(x)", "ids.shape[1]", "3"],
    }
    expressions = {
        "num": """
            (<num> * <num>) | rp.tanh(<num>) | <part>.sum() | <block>.mean() | <grid>.var() | <block>.max()
            (<num> / (1 + <int>)) | (<num> * <int> ** -0.5) | <grid>[0, -1] | <part>[<int> % 3] | rp.logsumexp(<grid>)
            nn.cross_entropy(<block>, ids).mean() | nn.cross_entropy(<block>[:, 1:], ids[:, :-1]).sum()
            (<grid> * (ids != 0)).sum() / (1 + (ids != 0).sum()) | (<num> * np.sqrt(<int>))
            rp.grad(lambda q: rp.sin(<block> * q).mean())(<num>) | rp.vmap(lambda row: row.std())(<block>).sum()
        """,
        "int": "<block>.shape[1] | len(<part>) | <grid>.size | (<int> + 1) | (<int> // 2) | min(<int>, 12)",
        "block": """
            (<block> + <block>) | (<block> * <num>) | nn.gelu(<block>) | <block>[:, ::-1] | nn.softmax(<block>, 1)
            (<block> - <block>.mean(1, keepdims=True)) | (<block> * <grid>[..., None]) | rp.cumsum(<block>, 1)
            (nn.softmax(<block> @ <block>.mT) @ <block>) | rp.roll(<block>, 1, 1) | (<block> @ rp.outer(p[:4], p[1:]))
            <block>.reshape(-1, 4).reshape(v.shape) | rp.concatenate([<block>[:, 1:], <block>[:, :1]], 1)
            (<block> + rp.sin(rp.arange(v.shape[1]) * s)[:, None]) | (<block> + LONG[: v.shape[1]])
            (rp.tril(rp.ones((v.shape[1],) * 2)) @ <block> / 9) | (<block> + np.arange(v.shape[1])[:, None] / 9)
            rp.where(rp.random.uniform(rp.random.key(1), v.shape) < 0.3, 0, <block>)
        """,
        "grid": "<block>.sum(-1) | rp.tanh(<grid>) | (<grid> / (1 + <int>)) | rp.sort(<grid> + x[..., 1], 1)",
        "part": """
            <grid>[x[..., 0] > 0.1] | <grid>.mean(0) | <grid>.sum(1) | <part>[1:] | <part>[: <int>] | <grid>.ravel()
            rp.sin(<part>) | rp.concatenate([<part>, <part>]) | (rp.ones(<int>) * <num>) | <grid>[:, :1].squeeze()[None]
            rp.stack([row.sum() for row in <block>]) | rp.stack([part.sum() for part in rp.unstack(<grid>, 1)])
        """,
        "bool": "(<num> > 0.3217) | (<int> % 2 == 0) | (<int> > 14)",
        "any": "rp.sin(<num>) | rp.sin(<part>).sum()",
    }
    statements = """
        total = total + rp.sin(<num>) | s = rp.sin(<num>) | v = rp.sin(<block>) | kept = rp.sin(<part>).ravel()
        v = v * p[1]; v[:, 0] = s | v = v * p[1]; v[:, 1:] += x[:, :-1] | log[<int> % 5] += 1 | log *= 0.5
        total = total + log[0] * s
    """
    rare = "total = total + (<part> * <part>).sum() | total = total + <grid>[0, 12] | s = s * len(str(<int>))"
    blocks = (
        "if <bool>:\n SAME",
        "if <bool>:\n SAME\nelse:\n SAME",
        "for t in range(x.shape[1]):\n s = rp.tanh(s + v[:, t].sum())",
    )

    def body(self):
        return self.block(1, False, self.random.randint(1, 3))


# The last comes often enough to be compiled.
SHAPES = [(2, 9), (3, 17), (4, 13), (2, 20), (5, 4), (1, 15), (3, 1), (4, 4), (0, 7), (2, 0), *[(3, 14)] * 35, (2, 9)]
TABLE, LONG = np.random.default_rng(0).uniform(-1, 1, (2, 18, 4))


def _differs(seen, wanted):
    if isinstance(seen, Exception) or isinstance(wanted, Exception):
        return repr(seen) != repr(wanted)
    if isinstance(wanted, tuple):
        return len(seen) != len(wanted) or any(map(_differs, seen, wanted))
    with rp.no_grad():  # While any leaf lives, each comparison is otherwise searched for a cache.
        if (type(seen), np.shape(seen)) != (type(wanted), np.shape(wanted)):
            return True
        return not np.allclose(np.asarray(seen), np.asarray(wanted), 1e-9, 1e-11, equal_nan=True)


def compare(source, changes):
    """Return the first difference or None, and the jitted function's stats."""
    world = {"np": np, "rp": rp, "nn": nn, "TABLE": TABLE, "LONG": rp.asarray(LONG)}
    exec(compile(source, "<program>", "exec"), world)
    f, rng = world["f"], np.random.default_rng(len(source))

    def loss(*args):
        return f(*args)[0]

    def slope(g):
        return lambda p, *rest: rp.jvp(lambda q: g(q, *rest), (p,), (rp.arange(5.0),))

    inner = rp.jit(loss)
    name, plain, transformed = [
        ("jit(grad)", rp.grad(loss), rp.jit(rp.grad(loss))),
        ("grad(jit)", rp.grad(loss), rp.grad(inner)),
        ("jit(jvp)", slope(loss), rp.jit(slope(loss))),
        ("jvp(jit)", slope(loss), slope(inner)),
    ][len(source) % 4]
    jitted = rp.jit(f)
    for call, shape in enumerate(SHAPES):
        p, x = rp.asarray(rng.uniform(-1, 1, 5)), rp.asarray(rng.uniform(-1, 1, (*shape, 4)))
        ids, rate = rng.integers(0, 4, shape), 1 / (1 + call)
        for label, pair in (("jit", (f, jitted)), (name, (plain, transformed))):
            logs = rp.ones(5), rp.ones(5)
            wanted, seen = ((outcome(g, p, x, ids, log, rate), log) for g, log in zip(pair, logs))
            if _differs(seen, wanted):
                return f"{label} gave {seen!r} in call {call}, not {wanted!r}", jitted.stats
    return None, jitted.stats
