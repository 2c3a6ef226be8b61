"""One row per array operation. Each is written once against a namespace `xp`, which is NumPy or Reprise."""

import math
import types
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import reprise as rp


def _logsumexp(x, axis=None, keepdims=False):
    return np.log(np.sum(np.exp(x), axis, keepdims=keepdims))


def _erf(x):
    return np.vectorize(math.erf, otypes=[np.sin(x).dtype])(x)


# NumPy, with the few functions that it lacks or keeps elsewhere.
numpy = types.SimpleNamespace(**{**vars(np), "erf": _erf, "logsumexp": _logsumexp, "add_at": np.add.at})

SMOOTH_UNARY = """negative positive abs sign square reciprocal floor ceil trunc rint round sqrt exp exp2 expm1 log log2
    log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh atanh erf""".split()
UNARY = [*SMOOTH_UNARY, *"acosh isnan isinf isfinite signbit logical_not bitwise_invert".split()]
SMOOTH_BINARY = """add subtract multiply divide floor_divide remainder pow maximum minimum atan2 copysign hypot
    logaddexp""".split()
BINARY = [
    *SMOOTH_BINARY,
    *"""equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or
    bitwise_xor bitwise_left_shift bitwise_right_shift""".split(),
]
SMOOTH_REDUCTIONS = "sum prod mean max min logsumexp var std".split()
REDUCTIONS = [*SMOOTH_REDUCTIONS, *"any all count_nonzero argmax argmin".split()]


@dataclass(frozen=True)
class Row:
    name: str
    function: Callable
    shapes: tuple[tuple[int, ...], ...]
    writes: bool  # Whether it writes to an array that is made from its first argument alone.

    def __call__(self, *arguments):
        return self.function(rp, *arguments)

    def arguments(self, seed=0, batch=()):
        """Floats between 0.1 and 0.9, where every row is defined."""
        rng = np.random.default_rng(seed)
        return [rng.uniform(0.1, 0.9, (*batch, *shape)) for shape in self.shapes]


def row(name, function, *shapes, writes=False):
    return Row(name, function, shapes, writes)


def _assign(key):
    def assign(xp, x, value):
        y = x * x
        y[key] = value
        return y * x

    return assign


def _add_at(xp, x, value):
    y = x * x
    xp.add_at(y, [0, 2, 0], value)
    return y


def _update_in_place(xp, x, factor):
    y = xp.exp(x)
    y *= factor
    y[1:] += y[:-1]
    y.T[0] /= y[:, 1]
    return y


def _write_through_a_view(xp, x):
    y = xp.zeros_like(x) + x
    view = y[::-1, 1:]
    before = view * view
    y[0] = x[1] * 3
    view[0] *= x[0, 1:]
    return before + view + y[:, :-1]


MASK = [[True, False, True], [False, False, True]]

# Everything here has derivatives and a batching rule.
ROWS = [
    *[row(name, lambda xp, x, name=name: getattr(xp, name)(x), (2, 3)) for name in SMOOTH_UNARY],
    *[row(name, lambda xp, a, b, name=name: getattr(xp, name)(a, b), (2, 1), (3,)) for name in SMOOTH_BINARY],
    *[
        row(f"{name}-{axis}", lambda xp, x, name=name, axis=axis: getattr(xp, name)(x, axis=axis), (2, 2, 3))
        for name in SMOOTH_REDUCTIONS
        for axis in (None, 1, (0, -1))
    ],
    row("keepdims", lambda xp, x: x / x.sum(axis=-1, keepdims=True), (2, 3)),
    row("acosh", lambda xp, x: xp.acosh(x + 1), (3,)),
    row("abs-negative", lambda xp, x: abs(x - 0.5), (5,)),
    row("pow-constant", lambda xp, x: (-x) ** 3 + x**2 + x**0.5 + x**-1 + 2**x + x**0, (3,)),
    row("prod-zero", lambda xp, x: xp.prod(x * [1, 0, 1]), (3,)),
    row("comparison", lambda xp, a, b: (a > b) * a + (a <= b) * b * b, (4,), (4,)),
    row("argmax", lambda xp, x: x[xp.argmax(x)] * x[xp.argmin(x)], (4,)),
    row("where", lambda xp, a, b: xp.where(a > 0.5, a * a, b), (2, 3), (3,)),
    row("clip", lambda xp, x, low: xp.clip(x, low * 0.5, 0.7), (6,), ()),
    row("astype", lambda xp, x: (x * 4).astype(xp.int32) * x.astype(xp.float64), (3,)),
    row("copy", lambda xp, x: x.T.copy(), (2, 3)),
    row("cumsum", lambda xp, x: xp.cumsum(x, axis=0) + x.cumsum().reshape(3, 2), (3, 2)),
    row("cumprod", lambda xp, x: xp.cumprod(x, axis=1), (2, 3)),
    row("matmul", lambda xp, a, b: a @ b, (2, 3), (3, 4)),
    row("matmul-vectors", lambda xp, a, b: a @ b, (3,), (3,)),
    row("matmul-row", lambda xp, a, b: a @ b, (3,), (2, 3, 2)),
    row("matmul-column", lambda xp, a, b: a @ b, (2, 3), (3,)),
    row("matmul-batched", lambda xp, a, b: a @ b.mT, (2, 1, 2, 3), (2, 1, 3)),
    row("dot", lambda xp, a, b: xp.dot(a, b), (2, 3), (2, 3, 2)),
    row("outer", lambda xp, a, b: xp.outer(a, b), (2,), (3,)),
    row("trace", lambda xp, x: xp.trace(x, 1), (3, 3)),
    row("reshape", lambda xp, x: x.reshape(3, -1), (2, 3)),
    row("reshape-copy", lambda xp, x: xp.reshape(x.T, (2, 3)), (2, 3)),
    row("ravel", lambda xp, x: xp.ravel(x) + x.T.flatten(), (2, 3)),
    row("transpose", lambda xp, x: xp.transpose(x, (1, 2, 0)) + x.transpose(1, 2, 0), (2, 3, 2)),
    row("matrix_transpose", lambda xp, x: xp.matrix_transpose(x), (2, 1, 3)),
    row("swapaxes", lambda xp, x: xp.swapaxes(x, 0, -1), (2, 1, 3)),
    row("moveaxis", lambda xp, x: xp.moveaxis(x, (0, 1), (-1, 0)), (2, 1, 3)),
    row("squeeze", lambda xp, x: xp.squeeze(x) + x.squeeze(1)[0], (1, 1, 3)),
    row("expand_dims", lambda xp, x: xp.expand_dims(x, (0, -1)), (3,)),
    row("flip", lambda xp, x: xp.flip(x) * xp.flip(x, 1), (2, 3)),
    row("broadcast_to", lambda xp, x: xp.broadcast_to(x, (2, 2, 3)), (2, 1)),
    row("diagonal", lambda xp, x: xp.diagonal(x, -1, 0, 2), (3, 2, 3)),
    row("split", lambda xp, x: xp.split(x, 2, axis=1)[1] * xp.split(x, [1, 3], axis=1)[1], (2, 4)),
    row("unstack", lambda xp, x: xp.unstack(x, axis=1)[2], (2, 3)),
    row("iteration", lambda xp, x: sum(r * r for r in x), (3, 2)),
    row("concatenate", lambda xp, a, b: xp.concatenate([a, b, xp.ones((2, 1)), a], axis=-1), (2, 1), (2, 2)),
    row("concatenate-flat", lambda xp, a, b: xp.concatenate([a, b], axis=None), (2, 1), (3,)),
    row("stack", lambda xp, a, b: xp.stack([a, b, a], axis=1), (2,), (2,)),
    row("vstack", lambda xp, a, b: xp.vstack([a, b]), (3,), (2, 3)),
    row("hstack", lambda xp, a, b: xp.hstack([a, b]), (3,), ()),
    row("nested-list", lambda xp, a, b: xp.asarray([[a, 1, 2], [3.0, b, a * b]]), (), ()),
    row("tile", lambda xp, x: xp.tile(x, (2, 1, 2)), (2, 2)),
    row("repeat", lambda xp, x: xp.repeat(x, 2, axis=0), (2, 2)),
    row("roll", lambda xp, x: xp.roll(x, 1, axis=1) * xp.roll(x, -2), (2, 3)),
    row("triangles", lambda xp, x: xp.tril(x) + 2 * xp.triu(x, -1), (3, 3)),
    row("full", lambda xp, x: xp.full((2, 3), x), (3,)),
    row("full_like", lambda xp, x, value: xp.full_like(x, value) + xp.ones_like(x), (3,), ()),
    row("linspace", lambda xp, a, b: xp.linspace(a, b, 4), (), ()),
    row("slice", lambda xp, x: x[None, ::-2, 1:], (3, 3)),
    row("element", lambda xp, x: x[1, -1] * x[..., 0], (2, 3)),
    row("gather", lambda xp, x: x[[2, 0, 2]], (3, 2)),
    row("gather-apart", lambda xp, x: x[[[0], [1]], :, [1, 1, 0]], (2, 2, 2)),
    row("mask", lambda xp, x: x[MASK], (2, 3)),
    row("take", lambda xp, x: xp.take(x, [[1, 1], [0, -1]], axis=1), (2, 3)),
    row("take_along_axis", lambda xp, x: xp.take_along_axis(x, xp.argmax(x, 1, keepdims=True), 1), (2, 3)),
    row("assign-slice", _assign(np.s_[:, 1:]), (2, 3), (2,), writes=True),
    row("assign-element", _assign((1, 2)), (2, 3), (), writes=True),
    row("assign-positions", _assign(np.s_[:, [2, 0]]), (2, 3), (2, 2), writes=True),
    row("assign-repeated", _assign([1, 0, 1]), (3,), (3,), writes=True),
    row("assign-mask", _assign(MASK), (2, 3), (3,), writes=True),
    row("add_at", _add_at, (3, 2), (3, 2), writes=True),
    row("in-place", _update_in_place, (3, 2), (2,), writes=True),
    row("write-through-view", _write_through_a_view, (2, 3)),
    row("empty", lambda xp, x: xp.exp(x[:0]).sum(axis=0) + x, (2,)),
]
