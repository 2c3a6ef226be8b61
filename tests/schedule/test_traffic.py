"""The rewrites that save passes over memory: each applies, and leaves the bits of eager code."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reprise as rp

floats = pytest.mark.parametrize("dtype", ["float64", "float32"])


def normal(*shape, dtype="float64"):
    return rp.asarray(np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype))


def steps_of(f, *args):
    """Checks a replay's bits, and gives the steps of its schedule."""
    jitted = rp.jit(f)
    wanted = rp.tree.leaves(f(*args))
    for _ in range(3):
        for seen, eager in zip(rp.tree.leaves(jitted(*args)), wanted, strict=True):
            assert_array_equal(seen, eager, strict=True)
            assert_array_equal(np.signbit(np.asarray(seen)), np.signbit(np.asarray(eager)))
    assert jitted.stats.replays >= 2
    return [step for region in rp.explain(jitted).regions for step in region.steps]


def large(steps, least):
    return [step for step in steps if np.prod(step.shape) >= least]


@floats
@pytest.mark.parametrize("length", [1025, 1027, 2048, 5003, 20_000, 65_521])
def test_sums_of_a_long_vector_fuse_with_their_terms(length, dtype):
    def moments(x):
        return rp.sum(x), rp.sum(x * x), rp.sum(rp.exp(-x * x) * x)

    x = normal(length, dtype=dtype)
    assert len(large(steps_of(moments, x), length)) == 1
    assert_allclose(moments(x)[1], np.sum(np.asarray(x, float) ** 2), 10 * np.finfo(dtype).eps)


def test_a_sum_warns_if_only_its_last_additions_overflow():
    jitted, x = rp.jit(lambda x: np.sum(x * 2)), np.ones(3000)
    jitted(x), jitted(x)
    x[[0, -1]] = 8e307
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert jitted(x) == np.inf


@floats
@pytest.mark.parametrize("shape", [(5000,), (70, 90), (24, 25, 26)], ids=str)
def test_a_stencil_of_rolls_copies_nothing(shape, dtype):
    def bend(u):
        return sum(rp.roll(u, shift, axis) * shift for axis in range(u.ndim) for shift in (1, -2)) - u * u

    steps = steps_of(bend, normal(*shape, dtype=dtype))
    assert len(large(steps, np.prod(shape) / 2)) == 1
    steps_of(rp.grad(lambda u: rp.sum(bend(u) ** 2)), normal(*shape, dtype=dtype))


def test_rolls_see_the_array_as_it_was():
    def run(u):
        before = np.roll(u, 1, 0), np.roll(u, 1, 1)
        u[3:] *= 2
        u += np.roll(u, 1, 0) - np.roll(u, -1, 1)
        return before[0] * before[1] + np.concatenate([u[:5], np.zeros((75, 80))]) * np.roll(u, 7, 1)

    jitted = rp.jit(run)
    for _ in range(3):
        ours, theirs = np.array(normal(80, 80)), np.array(normal(80, 80))
        assert_array_equal(jitted(ours), run(theirs))
        assert_array_equal(ours, theirs)
    assert jitted.stats.replays > 0


@floats
@pytest.mark.parametrize("counts", [(40, 33, 2), (200, 20, 3), (9, 1100, 4), (300, 300, 3), (50, 50, 7)], ids=str)
def test_pairs_of_points_go_coordinate_by_coordinate(counts, dtype):
    def energy(x, y):
        return rp.sum(1 / (rp.sum((x[:, None] - y) ** 2, -1) + 0.5))

    def forces(x, y):
        gaps = x[:, None] - y
        pulls = gaps / (1 + rp.sum(gaps * gaps, -1, keepdims=True))
        return (
            rp.sum(pulls, 0),
            rp.sum(pulls, 1),
            rp.sum(pulls),
            rp.max(pulls, -1),
            rp.einsum("ijk,ij->ik", gaps, pulls[..., 0]),
        )

    x, y = normal(counts[0], counts[2], dtype=dtype), normal(counts[1], counts[2], dtype=dtype) / 3
    assert not large(steps_of(energy, x, y), np.prod(counts))
    steps_of(rp.grad(energy, (0, 1)), x, y)
    steps_of(forces, x, y)
    assert_allclose(
        forces(x, y)[1],
        np.sum(np.asarray(x[:, None] - y) / np.asarray(1 + rp.sum((x[:, None] - y) ** 2, -1))[..., None], 1),
        1e-3,
        1e-3,
    )


@floats
@pytest.mark.parametrize("shape", [(600, 517), (4100, 70), (33_001, 9)], ids=str)
def test_one_pass_over_a_matrix_serves_two_products(shape, dtype):
    def masked(w, a, y):
        return rp.sum(rp.where(y > 0, rp.log1p(rp.exp(a @ w)) - y, 0))

    a, w, y = normal(*shape, dtype=dtype), normal(shape[1], dtype=dtype) / 9, normal(shape[0], dtype=dtype)
    for f in (
        lambda w, a, y: a.T @ (a @ w),
        lambda w, a, y: (a.T @ y, a @ w),
        lambda w, a, y: (a @ w - y) @ a,
        lambda w, a, y: a.T @ (a @ w)[::-1],
        lambda w, a, y: a @ (y @ a),
        lambda w, a, y: a.T @ (a @ w / rp.sum(y)),
        rp.value_and_grad(masked),
    ):
        steps_of(f, w, a, y)
    assert_allclose(y @ a, np.asarray(y, float) @ np.asarray(a, float), 0, 1e4 * np.finfo(dtype).eps)
    spoilt = rp.where(y[:, None] > 0, a, np.inf)
    with warnings.catch_warnings(action="ignore"):
        assert np.isfinite(np.asarray(rp.jit(rp.grad(masked))(w, spoilt, y))).all()


def test_a_masked_chain_of_factors_is_gated_once():
    def loss(x, y):
        return rp.sum(rp.where(x > 0, -(rp.sqrt(x) * y) / 3 * y, 0))

    x = normal(500)
    steps = steps_of(rp.grad(loss), x, rp.where(x > 1, 0, rp.where(x < -1, np.inf, x)))
    assert sum(step.operations.count("gate") for step in steps) == 1


@floats
@pytest.mark.parametrize("taps", [1, 2, 5, 9, 13, 26, 41, 600])
def test_filters_of_each_length(taps, dtype):
    for length in (taps + 30, taps + 31, taps + 77, 3 * taps + 200):
        signal, weights = np.asarray(normal(length, dtype=dtype)), np.asarray(normal(taps, dtype=dtype))
        seen = rp.convolve(signal, weights, "valid")
        assert_allclose(seen, np.convolve(signal, weights, "valid"), 0, 1e3 * np.finfo(dtype).eps)
