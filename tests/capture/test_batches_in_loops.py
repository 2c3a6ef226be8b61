"""Tangents and examples of small arrays, which linked loops keep in vectors, have the bits of eager code."""

import numpy as np
import pytest

import reprise as rp

RNG = np.random.default_rng(0)
DATA = RNG.normal(size=24)


def assert_same_bits(transformed, x):
    """The transformed function takes the number of trips too. It closes its loop once that has changed."""
    jitted = rp.jit(transformed)
    for trips in (3, 4, len(DATA)):
        got = np.asarray(jitted(x, trips))
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > len(DATA) // 2
    expected = np.asarray(transformed(x, len(DATA)))
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def filtered(p, trips):
    step, seen = rp.asarray([[1.0, 0.5], [0.0, 1.0]], p.dtype), rp.asarray([1.0, 0.0], p.dtype)
    data, noise = rp.asarray(DATA, p.dtype), rp.diag(rp.exp(p[:2]))
    mean, spread, total = rp.zeros(2, p.dtype), rp.eye(2, dtype=p.dtype), p[0] * 0
    for t in range(trips):
        mean, spread = step @ mean, step @ spread @ step.T + noise
        error, variance = data[t] - seen @ mean, seen @ spread @ seen + (p * p).sum()
        gain = spread @ seen / variance
        mean, spread = mean + gain * error, spread - gain[:, None] * gain * variance
        total = total + rp.log(variance) + error**2 / variance
    return total


def masked(p, trips):
    """Each root is infinitely steep where no tangent reaches it, and the last one where some do."""
    x, before, data = rp.stack([p[0], p[0] * 0 + p[1], rp.asarray(0.0)]), p[:3], rp.asarray(DATA)
    for t in range(trips):
        kept = rp.where(x * data[t] > 0, rp.abs(x), 0)
        x, before = -0.5 * rp.sqrt(kept) + rp.maximum(before, -1) * rp.asarray([1.0, 1.0, 0.0]).sum() / 4, x
    return rp.concatenate([x, rp.sqrt(rp.where(x > 9, x, 0)), rp.sqrt(before - before)])


def flowing(y, trips):
    path = rp.zeros((len(DATA), 3), y.dtype) * y[0]
    for t in range(trips):
        turn = rp.stack([y[1] - y[0], rp.sin(y[2]) * y[0], y[0] * y[1] - rp.tanh(y[2])])
        y = y + 0.1 * rp.where(turn > 1, 1, turn) / (1 + (y * y).sum())
        y = y + 0.01 * (y[:, None] * turn) @ y
        path[t] = y
    return path


@pytest.mark.parametrize(("size", "dtype"), [(3, "float64"), (5, "float64"), (4, "float32")])
def test_a_hessian_of_a_filter(size, dtype):
    assert_same_bits(rp.hessian(filtered), rp.asarray(RNG.normal(size=size), dtype))


@pytest.mark.parametrize("transform", [rp.jacfwd, lambda f: rp.jacfwd(rp.jacfwd(f))], ids=["once", "twice"])
def test_strong_zeros_last_from_trip_to_trip(transform):
    assert_same_bits(transform(masked), rp.asarray([0.5, -2.0, 0.0, 1.0, 3.0]))


@pytest.mark.parametrize(
    ("count", "axis", "dtype"), [(1, 0, "float64"), (6, 1, "float64"), (83, 0, "float64"), (70, 1, "float32")]
)
def test_an_ensemble_of_any_size(count, axis, dtype):
    members = np.moveaxis(RNG.normal(size=(count, 3)), 0, axis).copy()
    assert_same_bits(rp.vmap(flowing, (axis, None)), rp.asarray(members, dtype))


@pytest.mark.parametrize("count", [2, 37])
def test_jacobians_of_an_ensemble(count):
    assert_same_bits(rp.vmap(rp.jacfwd(flowing), (0, None)), rp.asarray(RNG.normal(size=(count, 3))))


def test_arrays_in_registers_keep_their_identity():
    def last_two(x, trips):
        best = before = x
        for t in range(trips):
            before, x = x, x * 0.5 + 1
            if t == 20:
                best = x
        return best, before, x

    jitted, start = rp.jit(last_two), np.array([1.0, -4.0, 8.0])
    for trips in (5, 6, 40, 21, 22, 10):
        got, expected = jitted(start, trips), last_two(start, trips)
        np.testing.assert_array_equal(got, expected)
        assert [got[0] is other for other in (start, *got)] == [expected[0] is other for other in (start, *expected)]
    assert rp.explain(jitted).loops[0].trips > 60


def test_spare_lanes_raise_no_flags():
    def shrunk(y):
        for _ in range(3000):
            y = y / np.sqrt(y[0] * y[0] + y[1] * y[1]) + np.log(y[1] * y[1] + 1)
        return y

    jitted = rp.jit(rp.vmap(shrunk))
    got = jitted(np.arange(1.0, 7.0).reshape(3, 2))
    np.testing.assert_allclose(got[1], shrunk(np.array([3.0, 4.0])), rtol=1e-12)
    assert rp.explain(jitted).loops[0].trips > 2900


@pytest.mark.parametrize("jit", [lambda f: f, rp.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("wrap", [np.asarray, rp.asarray], ids=["numpy", "tensors"])
def test_an_empty_batch_may_branch(jit, wrap):
    def grown(x):
        while x[0] < 4:
            x = x * 2
        return {"last": x, "first": x[0]}

    result = jit(rp.vmap(grown, out_axes={"last": -1, "first": 0}))(wrap(np.zeros((0, 3), np.float32)))
    assert (result["last"].shape, result["first"].shape, result["last"].dtype) == ((3, 0), (0,), np.float32)
    slope = jit(rp.grad(lambda x: rp.vmap(grown)(x)["first"].sum()))(wrap(np.zeros((0, 3))))
    assert slope.shape == (0, 3)
