"""The engine's own factorisations and Fourier transforms, which take stacks and larger sizes, beside NumPy's."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import reprise as rp

la = np.linalg
dtypes = pytest.mark.parametrize("dtype", ["float64", "complex128", "float32"])


def normal(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def definite(a):
    return a @ a.conj().mT / a.shape[-1] + np.eye(a.shape[-1], dtype=a.dtype)


def assert_near(seen, wanted, digits_lost=1e4):
    seen, wanted = np.asarray(seen), np.asarray(wanted)
    assert (seen.dtype, seen.shape) == (wanted.dtype, wanted.shape)
    assert_allclose(seen, wanted, 0, min(digits_lost * np.finfo(seen.dtype).eps, 1e-4) * np.abs(wanted).max())


def on_threads(count, f, *args):
    before = rp.get_num_threads()
    rp.set_num_threads(count)
    try:
        return np.asarray(f(*args))
    finally:
        rp.set_num_threads(before)


@dtypes
@pytest.mark.parametrize(
    "shape",
    [(9, 1, 1), (3, 3, 2, 2), (70, 3, 3), (11, 8, 8), (8, 9, 9), (16, 16), (21, 21), (2, 50, 50), (107, 107)],
    ids=str,
)
def test_systems_of_each_size(shape, dtype):
    a, size = normal(shape, dtype) / shape[-1] ** 0.5, shape[-1]
    for count in (1, 5, 17, 110):
        b = normal((*shape[:-1], count), dtype, 1)
        assert_near(rp.linalg.solve(a, b), la.solve(a, b))
    assert_near(rp.linalg.inv(a.mT), la.inv(a.mT))
    assert_near(rp.linalg.det(a * 1.5), la.det(a * 1.5))
    for seen, wanted in zip(rp.linalg.slogdet(a), la.slogdet(a), strict=True):
        assert_near(seen, wanted)
    root, unread = la.cholesky(definite(a)), np.triu(np.full((size, size), np.nan, dtype), 1)
    assert_near(rp.linalg.cholesky(definite(a) + unread), root)
    for b in (normal((*shape[:-1], 1), dtype), a):
        assert_near(rp.linalg.solve_triangular(root + unread, b, lower=True), la.solve(root, b))
        assert_near(rp.linalg.solve_triangular((root + unread).mT, b, lower=False), la.solve(root.mT, b))


def outcome(f, a):
    try:
        with np.errstate(all="ignore"):
            return np.asarray(f(a))
    except la.LinAlgError as error:
        return np.asarray(str(error))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("size", [2, 4, 17])
@pytest.mark.parametrize("name", ["inv", "det", "cholesky"])
def test_numpy_decides_on_each_doubtful_matrix_of_a_stack(name, size, dtype):
    plain, stack = getattr(la, name), definite(normal((9, size, size), dtype))
    jitted = rp.jit(lambda a: plain(a))
    jitted(stack)
    rng = np.random.default_rng(size)
    thin = rng.integers(-4, 5, (12, size, size - 1))
    spoilt = [np.where(np.eye(size, k=-1), value, stack[0]) for value in (np.nan, np.inf)]
    for doubtful in (*(thin @ thin.mT), np.zeros((size, size)), 1 + 1e-14 * np.eye(size), *spoilt):
        stack[6] = doubtful
        seen, wanted = outcome(jitted, stack), outcome(plain, stack)
        assert_array_equal(seen[6] if seen.ndim else seen, wanted[6] if wanted.ndim else wanted)
        assert_array_equal(outcome(getattr(rp.linalg, name), stack).shape, wanted.shape)
    assert jitted.stats.replays > 0


def test_determinants_out_of_range():
    a = normal((8, 5, 5), float)
    for scale in (1e100, 1e-100):
        assert_near(rp.linalg.slogdet(a * scale)[1], la.slogdet(a * scale)[1])
    jitted = rp.jit(lambda a: la.det(a))
    jitted(a), jitted(a)
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert np.isinf(jitted(a * 1e100)).all()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("size", [5, 70, 141])
def test_the_gradient_of_a_cholesky_factor_agrees_with_its_tangent(size, dtype):
    a, change, weights = (normal((size, size), dtype, seed) for seed in range(3))
    a = definite(a)

    def value(step):
        factor = scipy.linalg.cholesky(a + step * change, lower=True)
        return np.sum(factor * weights).real + np.sum(scipy.linalg.cho_solve((factor, True), weights[0])).real

    change[np.diag_indices(size)] = change.diagonal().real
    slope = (value(1e-6) - value(-1e-6)) / 2e-6
    jitted = rp.jit(rp.grad(value))
    assert_allclose([jitted(0.0), jitted(0.0), rp.jvp(value, (0.0,), (1.0,))[1]], slope, 1e-6)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("shape", [(40, 65), (33, 150), (500, 97)], ids=str)
def test_a_product_with_its_own_transpose_has_the_bits_of_any_other(shape, dtype):
    a = rp.asarray(normal(shape, dtype))
    assert_array_equal(a.T @ a, a.T @ a.copy())
    assert_array_equal(a @ a.T, a.copy() @ a.T)


@pytest.mark.parametrize("length", [*range(1, 34), 43, 47, 60, 86, 94, 100, 172, 250, 1001, 1024, 9000, 20_014])
def test_transforms_of_each_length(length):
    for shape, axis in (((length,), 0), ((length, 5), 0), ((2, 3, length), 2)):
        x = normal(shape, complex)
        for name, given in (("fft", x), ("ifft", x), ("rfft", x.real), ("rfft", x.real.astype(np.float32))):
            assert_near(getattr(rp.fft, name)(given, axis=axis), getattr(np.fft, name)(given, axis=axis), 20)
        assert_near(rp.fft.irfft(x, length, axis), np.fft.irfft(x, length, axis), 20)


@pytest.mark.parametrize("length", [1, 2, 7, 8, 94])
def test_gradients_of_real_transforms(length):
    def by_halves(x, z):
        return rp.sum(abs(rp.fft.rfft(x, axis=0) + 1j) ** 2) + rp.sum(rp.fft.irfft(z, length, 0) * x)

    def by_wholes(x, z):
        mirrored = rp.concatenate([z, rp.conj(z[(length - 1) // 2 : 0 : -1])])
        return rp.sum(abs(rp.fft.fft(x, axis=0)[: len(z)] + 1j) ** 2) + rp.sum(rp.fft.ifft(mirrored, axis=0).real * x)

    args = rp.asarray(normal((length, 3), float)), rp.asarray(normal((length // 2 + 1, 3), complex))
    for seen, wanted in zip(rp.grad(by_halves, (0, 1))(*args), rp.grad(by_wholes, (0, 1))(*args), strict=True):
        assert_near(seen, wanted)


@pytest.mark.parametrize(
    ("f", "shape"),
    [
        (rp.linalg.inv, (300, 300)),
        (rp.linalg.inv, (900, 4, 4)),
        (lambda a: rp.linalg.cholesky(rp.asarray(a) @ a.T), (300, 400)),
        (lambda a: rp.asarray(a[:, 0]) @ a, (9000, 20)),
        (rp.fft.fft2, (90, 128)),
        (rp.fft.rfft, (150_000,)),
        (rp.argsort, (70_000,)),
        (rp.sort, (300, 200)),
    ],
)
def test_no_bit_depends_on_the_number_of_threads(f, shape):
    a = normal(shape, float)
    assert_array_equal(on_threads(3, f, a), on_threads(1, f, a))


@pytest.mark.parametrize("size", [2, 3])
def test_derivatives_of_tiny_matrices(size):
    def value(library, a, b):
        sign, logarithm = library.slogdet(a)
        return (
            (library.inv(a) * b).sum()
            + library.solve(a, b[0])[1]
            + library.solve(a, b)[0, 1]
            + library.det(a)
            + sign * logarithm
        )

    b = normal((size, size), float, 9)
    for transform in (rp.value_and_grad, rp.hessian):
        jitted = rp.jit(transform(lambda a: value(la, a, b)))
        for a in (*normal((3, size, size), float), 1 + 1e-5 * np.eye(size), 1e-30 * b, np.diag([1e-6, 1, 1e3][:size])):
            wanted = transform(lambda a: value(rp.linalg, a, b))(rp.asarray(a))
            for seen, by_routines in zip(rp.tree.leaves(jitted(a)), rp.tree.leaves(wanted), strict=True):
                assert_near(seen, by_routines, 1e6)
        assert jitted.stats.replays > 0
        with pytest.raises(la.LinAlgError, match="Singular"):
            jitted(np.ones((size, size)))
