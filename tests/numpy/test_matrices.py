"""A replay of linear algebra decides as NumPy and SciPy do, on matrices that its recording never saw."""

import platform
import warnings

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import reprise as rp

la = np.linalg


def leaves(result):
    return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]


def outcome(f, a):
    """The results or the error, and SciPy's warnings."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        try:
            result = leaves(f(a))
        except (la.LinAlgError, ValueError) as error:
            result = repr(error)
    return result, {str(warning.message) for warning in heard if warning.category is scipy.linalg.LinAlgWarning}


def harmless(shape, dtype):
    return (np.eye(*shape) * 9 + np.cos(np.arange(shape[0] * shape[1])).reshape(shape)).astype(dtype)


def awkward(shape, dtype):
    """Matrices that are singular, nearly so, of an extreme scale, full of negative zeros, or spoilt."""
    rng, info = np.random.default_rng(sum(shape)), np.finfo(dtype)

    def whole(*extents):
        return rng.integers(-4, 5, extents) + (1j * rng.integers(-2, 3, extents) if dtype.kind == "c" else 0)

    plain = harmless(shape, dtype) + whole(*shape) / 3
    yield from (plain * scale for scale in (1, -1, float(info.max) ** 0.6, float(info.tiny) ** 0.6, 0))
    yield np.arange(1.0, 1 + plain.size).reshape(shape)
    yield -np.eye(*shape)[::-1]
    yield np.full(shape, 3.0)
    for _ in range(12):
        factor = whole(max(shape), min(shape) - 1)
        yield (factor @ factor.conj().T)[: shape[0], : shape[1]]
        yield whole(shape[0], min(shape) - 1) @ whole(min(shape) - 1, shape[1])
    for size in (1e-5, 1e-9, 1e-14, 1e-17):
        yield np.ones(shape) + size * np.eye(*shape)
    yield np.where(np.eye(*shape, -1) > 0, np.nan, plain)


def check(f, shape, dtype, compare):
    jitted = rp.jit(f)
    for _ in range(3):
        jitted(harmless(shape, dtype))
    assert jitted.stats.replays >= 2 and len(rp.explain(jitted).regions) == 1, rp.explain(jitted)
    for a in awkward(shape, np.dtype(dtype)):
        a = np.array(a, dtype, order="C")
        fresh = rp.jit(f)
        fresh(harmless(shape, dtype))
        (wanted, warned), (seen, heard) = outcome(f, a), outcome(fresh, a)
        assert heard == warned, a
        if isinstance(wanted, str) or isinstance(seen, str):
            assert str(seen) == str(wanted), a
            continue
        assert [(part.dtype, part.shape) for part in seen] == [(part.dtype, part.shape) for part in wanted], a
        for ours, theirs in zip(seen, wanted, strict=True):
            compare(ours, theirs, a)


def exactly(ours, theirs, a):
    assert_array_equal(ours, theirs, str(a))


def closely(ours, theirs, a):
    scale = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=0)
    tolerance = 1e-2 if a.dtype == np.float32 else 1e-4
    assert_allclose(ours, theirs, tolerance, tolerance * float(scale), err_msg=str(a))


OF_SQUARES = {
    "inv": lambda a: la.inv(a),
    "solve": lambda a: la.solve(a, a[0]),
    "stack": lambda a: la.solve(np.stack([a, a.T]), a[:, :2]),
    "det": lambda a: la.det(a),
    "slogdet": lambda a: la.slogdet(a),
    "cholesky": lambda a: la.cholesky(a),
    "eigh": lambda a: la.eigh(a),
    "eigh-upper": lambda a: la.eigh(a, "U"),
    "eigvalsh": lambda a: (la.eigvalsh(a), la.eigvalsh(a, "U")),
    "eig": lambda a: la.eig(a),
    "eigvals": lambda a: la.eigvals(a),
}
OF_ANY = {
    "qr": lambda a: (*la.qr(a), *la.qr(a, "complete"), la.qr(a, "r")),
    "svd": lambda a: (*la.svd(a, False), la.svdvals(a)),
    "rank": lambda a: la.matrix_rank(a),
}
BY_OTHER_ROUTINES = {
    "cholesky-upper": lambda a: la.cholesky(a, upper=True),
    "cond": lambda a: (la.cond(a), la.cond(a, 1)),
    "scipy-inv": lambda a: scipy.linalg.inv(a),
    "scipy-solve": lambda a: scipy.linalg.solve(a, a[0] + 1),
    "scipy-det": lambda a: scipy.linalg.det(a),
    "scipy-cholesky": lambda a: (scipy.linalg.cholesky(a), scipy.linalg.cholesky(a, lower=True)),
    "scipy-cho_solve": lambda a: scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), a[0] + 1),
    "scipy-triangular": lambda a: scipy.linalg.solve_triangular(a, a[0] + 1, lower=True, check_finite=False),
}
BY_RANK = {
    "svd-full": lambda a: la.svd(a),
    "pinv": lambda a: (la.pinv(a), la.pinv(a, 0.3)),
    **{
        f"lstsq-{rcond}": lambda a, rcond=rcond: la.lstsq(a, np.arange(len(a), dtype=a.dtype) ** 3, rcond)[::2]
        for rcond in (None, 0, -1, 0.3, 2.0)
    },
}

dtypes = pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
shapes = pytest.mark.parametrize("shape", [(3, 3), (6, 3), (2, 5)], ids=str)


@dtypes
@pytest.mark.parametrize("name", OF_SQUARES)
def test_routines_for_squares_have_numpys_bits(name, dtype):
    check(OF_SQUARES[name], (3, 3), dtype, exactly)


@dtypes
@shapes
@pytest.mark.parametrize("name", OF_ANY)
def test_routines_for_any_shape_have_numpys_bits(name, shape, dtype):
    check(OF_ANY[name], shape, dtype, exactly)


@dtypes
@pytest.mark.parametrize("name", BY_OTHER_ROUTINES)
def test_the_library_decides_near_a_singular_matrix(name, dtype):
    # On Arm, NumPy warns of every complex determinant, and a call that warns is not replayed.
    with np.errstate(all="ignore" if platform.machine() == "aarch64" else None):
        check(BY_OTHER_ROUTINES[name], (4, 4), dtype, closely)


@dtypes
@shapes
@pytest.mark.parametrize("name", BY_RANK)
def test_ranks_and_null_spaces_are_numpys(name, shape, dtype):
    check(BY_RANK[name], shape, dtype, closely)


def test_least_squares_fit_as_well_as_numpys():
    def misfit(a):
        b = a.sum(1)
        return np.abs(a @ la.lstsq(a, b)[0] - b).max()

    jitted = rp.jit(misfit)
    for end in (1, 0.6, 0.1, 0.01):
        assert jitted(np.vander(np.linspace(0, end, 30), 7)) < 1e-14
    assert jitted.stats.replays > 0


@pytest.mark.parametrize(
    "step",
    [
        lambda a, x: la.solve(a, x),
        lambda a, x: scipy.linalg.solve(a, x),
        lambda a, x: scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), x),
        lambda a, x: la.eigh(a)[1] @ x / 2,
        lambda a, x: la.svd(a)[2] @ x / 2,
        lambda a, x: la.qr(a)[0] @ x / la.det(a),
        lambda a, x: la.lstsq(a, x)[0],
    ],
)
def test_a_loop_over_small_matrices_is_linked(step):
    def run(x, trips):
        for _ in range(trips):
            x = step(np.diag(np.arange(2.0, 5)) + np.outer(x, x) / 9, x) + 1
        return x

    jitted = rp.jit(run)
    assert_allclose(jitted(np.ones(3), 3000), run(np.ones(3), 3000))
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > 2000, rp.explain(jitted)


def test_a_linked_loop_stops_at_the_matrix_that_numpy_refuses():
    def run(stack, done):
        for k in range(len(stack)):
            done[0] += la.inv(stack[k])[0, 0]

    stack, done = np.tile(np.eye(3), (3000, 1, 1)), np.zeros(1)
    stack[2500] = [[1, 2, 3], [2, 4, 6], [1, 0, 1]]
    jitted = rp.jit(run)
    with pytest.raises(la.LinAlgError, match="Singular"):
        jitted(stack, done)
    assert done[0] == 2500 and sum(loop.trips for loop in rp.explain(jitted).loops) > 1000


@pytest.mark.parametrize("f", [lambda a: la.eigh(a)[1], lambda a: la.eigh(a, "U")[1], lambda a: la.svd(a[:2])[2]])
def test_a_batch_has_numpys_signs(f):
    stack = np.random.default_rng(0).normal(size=(9, 4, 4))
    assert_allclose(rp.vmap(f)(stack), [f(a) for a in stack], atol=1e-13)


def test_a_gradient_goes_on_where_scipy_warns():
    gradient = rp.jit(rp.grad(lambda a: scipy.linalg.solve(a, np.ones(2))[0] + scipy.linalg.det(a * [1, 0])))
    for small in (1.0, 1.0, 1e-13, 1.0):
        assert_allclose(gradient(np.diag([2.0, small])), [[-0.25, -0.5 / small], [0, 0]])


def test_an_export_solves_by_its_own_routines():
    program = rp.export(lambda a: (la.solve(a, np.ones(2)), la.slogdet(a)[1], scipy.linalg.inv(a)), np.eye(2) + 0j)
    for scale in (1, 1e170, 1e-170):
        a = (np.eye(2) + 1j) * scale
        for ours, theirs in zip(program(a), (la.solve(a, np.ones(2)), la.slogdet(a)[1], la.inv(a)), strict=True):
            assert_allclose(ours, theirs, 1e-12)
