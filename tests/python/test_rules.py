"""Holds each operation's vjp, jvp and batching rule to finite differences and to a loop, eagerly and under jit."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from operations import ROWS

import reprise as rp

STEP = 1e-6
BATCH = 4

pytestmark = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def tensors(arrays):
    return [rp.array(array) for array in arrays]


@pytest.fixture(params=["eager", "jit"])
def run(request):
    """Calls a function on arrays. Under jit, the result comes from replaying a recording made on other values."""

    def replay(f, arrays):
        jitted = rp.jit(f, strict=True)
        jitted(*tensors(0.1 + 0.8 * array[...] ** 2 for array in arrays))
        result = jitted(*tensors(arrays))
        assert (jitted.stats.replays, jitted.stats.breaks) == (1, 0)
        return result

    return replay if request.param == "jit" else lambda f, arrays: f(*tensors(arrays))


def slope(f, arrays, directions):
    def moved(step):
        return rp.tree.map(np.array, f(*tensors(a + step * d for a, d in zip(arrays, directions, strict=True))))

    return rp.tree.map(lambda high, low: (high - low) / (2 * STEP), moved(STEP), moved(-STEP))


def numerical_gradient(f, arrays):
    gradients = [np.zeros_like(array) for array in arrays]
    for position, gradient in enumerate(gradients):
        for index in np.ndindex(gradient.shape):
            directions = [np.zeros_like(array) for array in arrays]
            directions[position][index] = 1
            gradient[index] = slope(f, arrays, directions)
    return tuple(gradients)


def assert_close(actual, expected):
    def compare(a, b):
        assert a.shape == b.shape
        assert_allclose(a, b, rtol=1e-5, atol=1e-6)

    rp.tree.map(compare, actual, expected)


def scalar_of(row):
    """A scalar that weighs each output differently and is not linear in it."""
    shape = row(*tensors(row.arguments())).shape
    weights = rp.asarray(np.random.default_rng(1).uniform(0.2, 0.5, shape))
    return lambda *xs: rp.sin(row(*xs) * weights).sum()


def reverse(f, row):
    return rp.grad(f, tuple(range(len(row.shapes))))


def forward(f, directions):
    directions = tensors(directions)
    return lambda *xs: rp.jvp(f, xs, directions)[1]


def test_vjp(row, run):
    f, arrays = scalar_of(row), row.arguments()
    assert_close(run(reverse(f, row), arrays), numerical_gradient(f, arrays))


def test_jvp(row, run):
    arrays, directions = row.arguments(), row.arguments(seed=2)
    assert_close(run(forward(row, directions), arrays), slope(row, arrays, directions))


def test_second_derivatives(row, run):
    f, arrays, directions = scalar_of(row), row.arguments(), row.arguments(seed=2)
    gradient, tangent, along = reverse(f, row), forward(f, directions), tensors(directions)

    def projected_gradient(*xs):
        return sum([(g * d).sum() for g, d in zip(gradient(*xs), along, strict=True)])

    curvature = slope(gradient, arrays, directions)
    assert_close(run(reverse(projected_gradient, row), arrays), curvature)
    assert_close(run(forward(gradient, directions), arrays), curvature)
    assert_close(run(reverse(tangent, row), arrays), curvature)
    assert_close(run(forward(tangent, directions), arrays), slope(tangent, arrays, directions))


def looped(f, arrays, axes):
    def example(k):
        return [array if axis is None else np.take(array, k, axis) for array, axis in zip(arrays, axes, strict=True)]

    return rp.tree.map(lambda *results: np.stack(results), *[f(*tensors(example(k))) for k in range(BATCH)])


def test_batching(row, run):
    batched = row.arguments(batch=(BATCH,))
    for axes in itertools.product((0, -1, None), repeat=len(batched)):
        # One array cannot take a different write for each example.
        if axes[0] is None and (set(axes) == {None} or row.writes):
            continue
        arrays = [a[0] if axis is None else np.moveaxis(a, 0, axis) for a, axis in zip(batched, axes, strict=True)]
        assert_close(run(rp.vmap(row, axes), arrays), looped(row, arrays, axes))


def test_batching_nests_with_derivatives(row, run):
    f, arrays = scalar_of(row), row.arguments(batch=(BATCH,))
    axes, tangent = [0] * len(arrays), forward(row, row.arguments(seed=2))
    gradients = looped(reverse(f, row), arrays, axes)
    assert_close(run(rp.vmap(reverse(f, row)), arrays), gradients)
    batched = rp.vmap(f)
    assert_close(run(reverse(lambda *xs: batched(*xs).sum(), row), arrays), gradients)
    assert_close(run(rp.vmap(tangent), arrays), looped(tangent, arrays, axes))
    directions = [np.stack([d] * BATCH) for d in row.arguments(seed=2)]
    assert_close(run(forward(rp.vmap(row), directions), arrays), looped(tangent, arrays, axes))
