"""The functions that are composed of others, against NumPy: eagerly, and replayed by jit on other values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from operations import numpy
from oracle import assert_same, calls, check, tensors

import reprise as rp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)

# m: integers (2, 3); v: floats (3,); x: floats (3, 4); g: x with gaps of NaN; z: complex (3, 4); s: a stack (2, 3, 3).
CALLS = """
    asarray(2**63); asarray([1, 2**63]); asarray([-1], uint8); asarray([255], uint8); asarray([1, 2j])
    asarray(1j, float64); asarray([1j, 0], bool); full(2, 1j); full(2, 300, int8); m.astype(uint8) - 3
    m.astype(uint8) + 300; m.astype(uint64) < m - 2; clip(m.astype(uint8), -5, 300); (x * 100).astype(int8)
    z.astype(complex64) * 2.0; x.astype(float32) * 1j; round(z, 1); zeros_like(m, shape=(2,)); ones(2, device='cpu')
    ones(2, device='gpu'); linspace(v, 5, 2, axis=1); linspace(0, 1j, 3); logspace(0, v[0], 3, base=2)
    geomspace(-1, -8, 4); geomspace(0, 1); geomspace(1, v + 9, 3, False); tri(2, 3, 1, bool)
    select([x > 1, x < 0], [x, 2], -1); select([m], [m]); select([], []); angle(z, deg=True); divmod(m, 4); around(x, 1)
    nan_to_num(g / 0, nan=2, neginf=-3); allclose(x, x + 1e-9); isclose(g, g, equal_nan=True); array_equal(m, m.T)
    array_equal(g, g, True); polygamma(2, x); x.sum(0, float32); x.var(1, None, None, 1); m.trace(dtype=float32)
    z.conj(); cumsum(x.T, 0); cumsum(tile(x, 3), 0); cumprod(z, 1); cumsum(m.astype(uint8)); cumsum(x[:0], 0)
    cummax(g, 1); cummin(m, 0); cumsum(v[0]); cumsum(x, 2); nancumsum(g, 1); nancumprod(g); cumulative_sum(x)
    cumulative_prod(v, include_initial=True); cumulative_sum(m, axis=-1, dtype=float32, include_initial=True)
    nanmean(g, 0); nanstd(g, 1, ddof=2); nanmax(g, 0); nanargmin(g, 0); nanargmax(g, 1); nanmedian(g, 1); median(g, 1)
    median(m); median(x, (0, 1), keepdims=True); ptp(m, 1); sort(g); sort(z, 0); sort(m, None); sort(x, 2); sort(v[0])
    sort(x[:0]); argsort(m % 2, kind='stable'); sort(m > 2); sort(v, kind='best'); searchsorted(sort(v), x)
    searchsorted(sort(m[0]), m, 'right'); searchsorted(x, 1); searchsorted(v[:0], v)
    searchsorted(v, 0.5, sorter=argsort(v)); searchsorted(v, 1, 'up'); isin(m, [1, 5])
    isin(m, arange(2, 20), invert=True); isin(g, g); isin(m, []); quantile(x, 0.3)
    quantile(x, [[0, 1]], 1, keepdims=True); quantile(x, 2); percentile(m, 40, 1); quantile(g, 0.5, 1)
    nanquantile(g, [0.2, 0.9], 1); nanpercentile(g, 10); percentile(x.astype(float32), 30)
    quantile(m, 0.3, method='lower'); quantile(x, 0.3, method='higher'); quantile(m, 0.5, method='nearest')
    quantile(x, [0.3, 1], method='midpoint'); average(m); average(m, 1, v); average(x, None, v); average(m, 0, v)
    average(x, (1, 0), x.T * x.T, keepdims=True); average(v, weights=[1, -1, 0]); cov(x)
    cov(x, rowvar=False, bias=True); cov(v, v * v, ddof=0); cov(v); cov(z); cov(s); corrcoef(x, x[0]); corrcoef(z)
    bincount(m.ravel() % 3, minlength=5); bincount(m[0] - 9); bincount(v); bincount(m); bincount(m[0], v[:2])
    histogram(x); histogram(m, 3, (0, 4), weights=m / 2); histogram(x, [-1, 0, 3], density=True); histogram(x[:0], 2)
    histogram(g); histogram(x, [1, 0]); histogram(v * 0, 2); digitize(x, [-1, 0, 1]); digitize(m, [4, 2, 0], True)
    digitize(x, [0, 2, 1]); inner(m, v); inner(2, v); inner(m, x); vdot(z, z); vecdot(z, z[0]); vecdot(m, x); kron(m, x)
    kron(2, v); cross(m, v); cross(x, x, axis=0); cross(x, x); matvec(s, v); vecmat(z.T, s[0]); tensordot(s, s[0])
    tensordot(m, x, 1); tensordot(v, m, 0); tensordot(s, x, (1, 0)); tensordot(m, m, 1); dot(z.T, z)
    m.astype(int8) @ m.astype(uint8).T; einsum('ij', m); einsum('ji', m); einsum('ii', s[0]); einsum('...ii->...i', s)
    einsum('ij,jk', m, x); einsum('ij->', m); einsum('ij,ij->i', x, z); einsum('i,j', v, v); einsum('i, i', v, v)
    einsum('bij,bjk->kib', s, s); einsum(',i', 2, v); einsum('...j,j', s, v); einsum('ij,jk,kl->li', m, s[0], x)
    einsum('ij,ij->ij', m[:1], m); einsum('ij,jk', m[:, :1], x); einsum('i...,...', s, v); einsum('ij,kj', m > 1, m > 2)
    einsum('ij,jk', m[:, :0], x[:0]); einsum('bi,bj->b', m, m); einsum('ij,jk', m, m); einsum('i', m)
    einsum('ij->k', m); einsum('ij->ii', m); einsum('ii', m); einsum('i1', m); einsum('i,i', v); einsum('...j->j', s)
    einsum('i..j', m); einsum('ijk', m); einsum('aB,Bc', m, x); einsum('i->i->i', v); diff(x); diff(m, 2); diff(m, 9, 0)
    diff(m > 1); diff(x, 0); diff(x, -1); diff(v[0]); diff(m, prepend=0.5, append=m); gradient(x)
    gradient(m, 0.5, axis=1); gradient(x, v, 2.0, edge_order=2); gradient(v[:1]); gradient(x, v); gradient(v, x[0])
    gradient(x.astype(float32), 0.1, axis=0, edge_order=2); trapezoid(x); trapezoid(x, v, axis=0)
    trapezoid(m, m * m, 2); trapezoid(z, dx=0.1); trapezoid(v[:1]); interp(x, [-1, 0, 1], v)
    interp(g, [0, 1], [2, 3j], -1, 9); interp(0.5, [0], [2]); interp([0, 1, 1.5, 2, inf], [0, 1, 2], [1, inf, inf])
    interp(m, [0, 2, 2, 5], x[0]); interp(x, v, x[0]); interp(x, [], []); polyval(v, x); polyval([], v)
    polyval(m[1], 2); convolve(v, x[0]); convolve(x[0], v[:2], 'same'); convolve(v, z[0], 'valid')
    convolve(m[0], m[1], 'same'); convolve(v, 2); convolve(v, []); convolve(x, v); convolve(v, v, 'half')
    correlate(z[0], z[1, :2]); correlate(v[:2], z[0], 'same'); correlate(v, z[0], 'full')
    convolve(tile(v, 40), tile(x[0], 5)); convolve(tile(v, 40), v); pad(x, 1); pad(m, (1, 2), constant_values=(7, 8))
    pad(m, ((0, 1), (2, 0)), constant_values=[[1], [2]]); pad(v, -1); pad(v, 1.5); pad(x, 0); pad(x, (1, 2, 3))
    pad(v[:0], 1, 'edge'); pad(v[:0], 1); pad(v, 1, 'nonsense'); pad(v[0], 1); diag(v); diag(v, 2); diag(v, -1)
    diag(x, 1); diag(s); vander(v); vander(m[1], 4, True); vander(m); meshgrid(v, m[0], v[:2])
    meshgrid(v, x[0], indexing='ij', sparse=True); meshgrid(v); meshgrid(); meshgrid(v, indexing='yx'); dstack([m, m])
    column_stack([v, x]); atleast_1d(1); atleast_2d(v, 1); atleast_3d(v, m, 1); append(m, v); append(m, [v], 0)
    roll(x, (1, -1), (0, 1)); roll(x, 1, (0, 1)); roll(x, (1, 2)); roll(x, (1, 2, 3), (0, 1)); insert(v, 1, 9)
    insert(m, -1, [7, 8], 1); insert(m, [1], [[7], [8]], 1); insert(v, [3, 0, 0], [7, 8, 9]); insert(v, 4, 1)
    insert(v, -2**63, 1)
    delete(x, 1, 0); delete(x, slice(0, None, 2), 1); delete(m, [0, -1]); delete(v, 3); repeat(v, [2, 0, 1])
    repeat(m, [2], 1); repeat(v, [1, -1, 1]); repeat(v, [1, 2]); array_split(x, 3, 1); array_split(v, 5)
    array_split(v, 0); hsplit(x, 2); hsplit(v, [1]); vsplit(x, 3); vsplit(v, 1); broadcast_arrays(v, m, 1)
    broadcast_arrays(v, x); flipud(x); fliplr(x); fliplr(v); rot90(m); rot90(s, -1, (2, 1)); rot90(m, 2); rot90(m, 4)
    unravel_index(argmax(x), x.shape); unravel_index([12], (3, 4)); reshape(x.T, -1, copy=False)
    reshape(x, -1, copy=False); x.compress([0, 1], 1); [y := x.copy(), fill_diagonal(y, v[:2])]
    [y := m.copy(), put_along_axis(y, argmax(m, 1, keepdims=True), -1, 1)]; [y := x.copy(), y.sort(0)]
    [y := z.copy(), setattr(y, 'imag', x)]; fill_diagonal(v, 1); fft.fft(x); fft.fft(z, 6, 0)
    fft.ifft(z, 3, norm='ortho'); fft.fft(m, 1); fft.fft(x, 0); fft.fft(x, norm='other'); fft.fft(v[0]); fft.rfft(x)
    fft.rfft(x, 7, norm='forward'); fft.rfft(z); fft.irfft(z); fft.irfft(z, 3, 0); fft.irfft(z, 9); fft.irfft(z[:, :1])
    fft.hfft(z); fft.ihfft(x); fft.fft2(s); fft.ifft2(z, (2, 5)); fft.rfft2(x); fft.irfft2(z); fft.fftn(s, axes=(0, 2))
    fft.ifftn(s); fft.rfftn(s, (2, 4), (2, 0)); fft.irfftn(z, (3, 5), (0, 1)); fft.fftn(x, (2,), (0, 1)); fft.fft(x[:0])
    fft.fft(z.astype(complex64)); fft.irfft(fft.rfft(x.astype(float32))); fft.fftfreq(5, v[0]); fft.rfftfreq(4)
    fft.fftshift(x); fft.ifftshift(x, 0); fft.fft(z, 101); fft.ifft(z, 2 * 47); fft.rfft(x, 53); fft.rfft(x, 64)
    fft.rfft(x, 2); fft.rfft(x, 1); linalg.solve(s, v); linalg.solve(s, x); linalg.solve(s[0], s); linalg.solve(s[0], z)
    linalg.solve(x, v); linalg.solve(s, v[:2]); linalg.solve(s * 0, v); linalg.solve(x[:0, :0], v[:0]); linalg.inv(s)
    linalg.inv(m[:, 1:]); linalg.inv(v); linalg.inv(ones((2, 2))); linalg.inv(s.astype(float32)); linalg.det(s)
    linalg.det(z[:, :3]); linalg.det(ones((2, 2))); linalg.det(x[:0, :0]); linalg.det(x); linalg.slogdet(-s)
    linalg.slogdet(z[:, 1:]); linalg.slogdet(zeros((2, 2))); linalg.cholesky(s @ s.mT); linalg.cholesky(-s @ s.mT)
    linalg.cholesky(z @ z.conj().T, upper=True); linalg.eigvalsh(s); linalg.eigvalsh(z[:, :3], 'U')
    linalg.eigvalsh(s, 'X'); linalg.eigh(x[:0, :0]); abs(linalg.eigh(s).eigenvectors); sort(abs(linalg.eigvals(s)))
    linalg.eigvals(g[:, :3]); linalg.qr(x); linalg.qr(x.T, 'complete'); linalg.qr(s, 'r'); linalg.qr(z.T)
    linalg.qr(x[:0]); linalg.qr(x, 'other'); linalg.svdvals(z); linalg.svd(s, compute_uv=False); linalg.svd(x[:0])
    linalg.svd(g); linalg.svd(v); abs(linalg.svd(x, False).Vh); linalg.pinv(z); linalg.pinv(s, [0.9, 0])
    linalg.pinv(outer(v, v), rtol=1e-9); linalg.pinv(x[:0]); linalg.lstsq(x.T, x[0] ** 2); linalg.lstsq(x, s[0])
    linalg.lstsq(x.T, z.T ** 2); linalg.lstsq(x, x[0]); linalg.lstsq(ones((3, 2)), v); linalg.matrix_rank(outer(v, v))
    linalg.matrix_rank(v); linalg.matrix_rank(s, 3.0); linalg.matrix_rank(s, rtol=0.9); linalg.matrix_power(s, 5)
    linalg.matrix_power(s, -2); linalg.matrix_power(m[:, :2], 0); linalg.matrix_power(x, 2)
    linalg.multi_dot([v, x, z.T, s[0]]); linalg.multi_dot([v]); linalg.norm(s); linalg.norm(z, axis=0, keepdims=True)
    linalg.norm(v, 0); linalg.norm(v, 3); linalg.norm(v, -inf); linalg.norm(v, 'fro'); linalg.norm(x, inf)
    linalg.norm(x, 1); linalg.norm(s, -2, (2, 0), True); linalg.norm(x, 3); linalg.norm(s, 2); linalg.norm(v[:0], inf)
    linalg.vector_norm(s, axis=(0, 2), ord=1); linalg.matrix_norm(s, ord='nuc', keepdims=True); linalg.cond(x)
    linalg.cond(s, 1); linalg.cond(zeros((2, 2)), 'fro'); linalg.diagonal(s, offset=1); linalg.trace(s)
    linalg.outer(v, x[0]); linalg.outer(m, v); linalg.cross(v, m); linalg.vecdot(x, z, axis=0)
    linalg.solve_triangular(s[0], v, lower=True); linalg.solve_triangular(s[0] * 0, v)
    convolve(x[0], [inf, 1, 2]); correlate([1, nan], v, 'full'); interp([0, 0.5, 1.5, nan], [0, 1, 2], [inf, 1, -inf])
    betaln(v, 1e15); betaln(inf, v); betaln(0, inf); betaln(v, -inf)
"""

# The shapes of these depend on the data.
SELECTIONS = """
    x[x > 0]; nonzero(x > 0); argwhere(x > 0); argwhere(v[0]); flatnonzero(m % 2); compress(v > 0, x, 0)
    repeat(v, m[0]); unique(m // 2); unique(g); unique(g, equal_nan=False); unique(m // 2, True, True, True)
    unique(z.round()); unique(v[:0], True, True, True); unique_all(m // 2); unique_counts(x > 0); unique_inverse(m % 3)
    sort(unique_values(m // 3)); bincount(m[1], v)
"""


def operands(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3, 4))
    gaps = np.where([[1, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 1]], np.nan, x)
    stack = rng.uniform(-1, 1, (2, 3, 3)) + 3 * np.eye(3)
    return rng.permutation(6).reshape(2, 3), rng.uniform(0.5, 2, 3), x, gaps, x + 1j * rng.normal(size=(3, 4)), stack


def compiled(source, xp):
    return eval(f"lambda m, v, x, g, z, s: {source}", dict(vars(xp)))


def check_call(source, seed):
    return check(lambda xp, *values: compiled(source, xp)(*values), *operands(seed), scaled=True)


@pytest.mark.parametrize("source", calls(CALLS))
def test_calls(source):
    if not check_call(source, 0):
        return
    jitted = rp.jit(compiled(source, rp), strict=True)
    for seed in (0, 1):
        assert_same(jitted(*tensors(operands(seed))), compiled(source, numpy)(*operands(seed)), scaled=True)
    assert (jitted.stats.replays, jitted.stats.breaks) == (1, 0)


@pytest.mark.parametrize("source", calls(SELECTIONS))
def test_shapes_that_depend_on_data(source):
    assert check_call(source, 0)
    jitted = rp.jit(compiled(source, rp), strict=True)
    for seed in (0, 1, 2, 2):
        assert_same(jitted(*tensors(operands(seed))), compiled(source, numpy)(*operands(seed)))
    assert jitted.stats.replays >= 1 and jitted.stats.breaks == 0


def test_gradients_follow_a_selection_of_any_size():
    gradient = rp.jit(rp.grad(lambda x: (x[x > 0] ** 2).sum() + rp.unique(x).sum()), strict=True)
    for seed in [*range(12), 11]:
        x = np.random.default_rng(seed).normal(size=9)
        assert_same(gradient(rp.asarray(x)), 2 * np.maximum(x, 0) + 1)
    assert gradient.stats.breaks == 0


@pytest.mark.parametrize("dtype", "bool int8 uint16 int64 uint64 float32 float64 complex128".split())
def test_sorting_is_stable_and_orders_special_values(dtype):
    rng = np.random.default_rng(0)
    for length in (1, 49, 700, 20_000):
        x = rng.normal(size=length) * 10.0 ** rng.integers(-3, 19, length)
        x[::5] = rng.choice([0.0, -0.0, 1, np.inf, -np.inf, np.nan], len(x[::5]))
        x = (np.stack([x, x[::-1]], 1).copy().view(dtype)[:, 0] if "complex" in dtype else x).astype(dtype)
        assert_array_equal(rp.argsort(x), np.argsort(x, stable=True))
        assert np.asarray(rp.sort(x)).tobytes() == np.sort(x, stable=True).tobytes()
        for side in () if "complex" in dtype else ("left", "right"):
            assert_array_equal(rp.searchsorted(np.sort(x), x, side), np.searchsorted(np.sort(x), x, side))


def test_a_descending_sort_keeps_ties_in_order():
    assert rp.argsort([1, 2, 1, 2], descending=True).tolist() == [1, 3, 0, 2]
    assert rp.sort([[1, 5], [2, 4]], axis=0, descending=True).tolist() == [[2, 5], [1, 4]]


@seeded
@given(
    arrays.array_shapes(max_dims=2, max_side=4),
    st.tuples(st.integers(0, 9), st.integers(0, 9)),
    st.sampled_from(["constant", "edge", "reflect", "symmetric", "wrap"]),
)
def test_margins_of_any_width(shape, widths, mode):
    check(lambda xp, x: xp.pad(x, widths, mode), np.arange(np.prod(shape)).reshape(shape))


@seeded
@given(st.lists(st.text("abcd", max_size=3), min_size=1, max_size=4), st.permutations("abcd"), st.integers(0, 4))
def test_einsum(terms, order, kept):
    output = "".join(letter for letter in order[:kept] if letter in "".join(terms))
    rng = np.random.default_rng(0)
    values = [rng.integers(-3, 4, ["abcd".index(letter) % 3 + 2 for letter in term]) for term in terms]
    assert check(lambda xp, *xs: xp.einsum(",".join(terms) + "->" + output, *xs), *map(np.asarray, values))


def test_a_part_of_a_complex_tensor_refuses_a_write_that_would_be_lost():
    z = rp.asarray([1 + 2j])
    with pytest.raises(ValueError, match="read-only"):
        z.real[0] = 5
    z.real = 5
    assert z.tolist() == [5 + 2j]


def test_a_changing_complex_number_is_not_mistaken_for_a_constant():
    scale = rp.jit(lambda x, factor: x * factor * (1 + 2j), strict=True)
    for factor in (1 + 1j, 1 - 1j, 2j, 2j):
        assert_same(scale(rp.ones(2), factor), np.ones(2) * factor * (1 + 2j))
    assert scale.stats.replays >= 1
