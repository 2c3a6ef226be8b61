"""A use or more of each entry in the NumPy table.

`a` is any array and `b` broadcasts to it; `v` and `w` are vectors of one length; `m` and `n` are square matrices of
that size, and `i` holds positions in them; `s` is a NumPy scalar and `f` a Python float.
"""

import numpy as np
import numpy.polynomial
import scipy.linalg
import scipy.special

from reprise._capture import numpy as table
from reprise._capture.numpy.entries import LISTED

assert np.fft and scipy.linalg and scipy.special
table.extend()


def split_cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(" | ")]


def _call_of(name, ufunc):
    return name.replace("numpy.", "np.").replace("scipy.", "") + ("(a)" if ufunc.nin == 1 else "(a, b)")


UFUNCS = [
    _call_of(name, function)
    for name, (function, _) in LISTED.items()
    if isinstance(function, np.ufunc) and function.signature is None
]

OPERATORS = split_cases("""
    a + b | a - b | a * b | a / b | a // b | a % b | a ** b | m @ n | m @ v | v @ w | -a | +a | abs(a) | divmod(a, b)
    pow(a, 2) | a < b | a <= b | a == b | a != b | a > b | a >= b | (a > 0) & (b > 0) | (a > 0)|(b > 0)
    (a > 0) ^ (b > 0) | ~(a > 0) | i << 1 | i >> 1 | a + 1 | 2.5 * a | f - a | a / f | a * s | s * s | s / 2 | s ** 2
    1 - s | s * f | s < f | s + [1, 2] | a ** 2 | a ** 0.5 | a ** -1 | 2 ** a | v + [1] | a * 1j | a + True | a + 300
    i * f | -s | abs(s) | float(s) * 2 | max(s, s * s) | min(s, -s, s * 0)
    np.ndarray.__sub__(a, b) | a.__rtruediv__(f) | a.__neg__() | np.ndarray.__lt__(a, s) | np.ndarray.__rmod__(a, 3)
""")

WRITES = split_cases("""
    a += b | a -= 1 | a *= b | a /= f | a //= 2 | a %= 3 | a **= 2 | m @= n | v += v[::-1] | m += m.T | v[1:] += v[:-1]
    i &= 1 | a[...] = b | a[:] = f | v[0] = s | v[-1] = f | v[1:] = v[:-1] | v[::-1] = v | m[0] = w | m[:, 0] = 1
    m[i, i] = v[i] | v[i] += 1 | v[:2] = [f, s] | a[a > 1] = 0 | v[v > 1] = w[v > 1] | m[0, 0] += s | m[1:, :1] *= 2
    a.fill(s) | v.sort() | np.copyto(a, b) | np.copyto(a, b, where=b > 1) | np.add(a, b, out=a) | np.sin(v, v)
    np.multiply(v, w, out=(w,)) | np.divide(a, b, out=a, where=b > 1) | np.add.at(v, i, s)
    np.subtract.at(m, (i, i), 1) | np.fill_diagonal(m, s) | np.put(v, [0], s) | v.put(0, f) | np.matmul(m, w, out=v)
    np.put_along_axis(m, i[:1, None], f, 1) | np.sum(m, 0, out=v) | np.clip(a, 0, 1, out=a) | np.cumsum(v, out=v)
    m.T[0] = w | a.reshape(-1)[:1] = 7 | a.ravel()[:1] = 7 | np.asarray(a)[...] = 1 | m.diagonal()[0] = 1
    np.dot(m, n, out=np.zeros_like(m)) | np.putmask(a, a > 1, v) | np.putmask(v, w > 1, s) | np.place(a, a > 1, [s, f])
    np.put(m, [0, -1, 2], v[:2]) | v.put([7, -9], w[:2], "wrap") | np.put(v, [9], s, mode="clip") | v.sort(stable=True)
    np.ndarray.__imul__(a, b)
""")

FUNCTIONS = split_cases("""
    complex(s.real, f) | 1j * s | s ** 0.5
    linalg.cho_factor(m @ m.T) | np.polynomial.polynomial.polyval(a, v) | special.logsumexp(v, b=w)
    np.var(a, dtype=float)
    np.max(a, where=a > 0.6, initial=0) | a.min(0, where=a > 1, initial=9) | np.std(a, where=a > 0.6)
    a.var(ddof=1, keepdims=True, where=a > 0.6)
    np.mean(a, where=a > 0.6) | [x * k[0] for k, x in np.ndenumerate(m)] | np.array(np.linalg.slogdet(m))
    linalg.cholesky(m @ m.T) | linalg.solve_triangular(m, v, lower=True) | linalg.solve_triangular(m, n, "T")
    linalg.cho_solve((m, True), v) | linalg.cho_solve((m, False), n) | linalg.solve(m, v) | linalg.inv(m)
    linalg.det(m) | np.polyder(v) | np.mgrid[0:2, 0:1:3j] * s | np.ogrid[:2, :3] | m[np.diag_indices_from(m)]
    m[np.triu_indices_from(m, 1)] | m[np.tril_indices_from(m)]
    np.array(a) | np.array([s, f, 1]) | np.array([[s, 0], [f, s]]) | np.array([v, w], dtype=float)
    np.array(a, order="F", ndmin=2) | np.asarray(a) | np.asarray(a, np.float32) | np.asarray(s) | np.asanyarray(a)
    np.ascontiguousarray(a) | np.asfortranarray(a) | np.copy(a) | a.copy() | a.copy("F") | a.__copy__()
    a.astype(float) | a.astype(a.dtype, copy=False) | np.astype(a, np.complex128) | np.zeros(3)
    np.zeros((2, 3), int, "F") | np.ones(a.shape, dtype=a.dtype) | np.empty((2, 0)) | np.full((2, 2), s) | np.full(3, f)
    np.full((2, len(v)), v) | np.zeros_like(a) | np.ones_like(a, dtype=bool) | np.empty_like(a).shape
    np.full_like(a, 2) | np.linspace(s, f, 5) | np.linspace(0, 1, 4) * s | np.logspace(0, f, 3)
    np.geomspace(1, 2 + f * f, 3) | np.meshgrid(v, w) | np.meshgrid(v, w, indexing="ij") | np.diag(v) | np.diag(m, 1)
    np.diagflat(v) | np.tril(m) | np.triu(m, 1) | np.vander(v, 3) | np.arange(4) | np.arange(0, 1, 0.25)
    np.eye(3, k=1) | np.identity(2) | np.tri(3) | np.indices((2, 2)) | m[np.triu_indices(len(m))] | np.tril_indices(3)
    np.diag_indices(2) | np.hanning(4) | np.hamming(4) | np.blackman(4) | np.bartlett(4) | np.kaiser(4, 2.0)
    np.shape(a) | np.ndim(s) | np.size(a) | np.result_type(a, f) | np.iscomplexobj(a) | np.isrealobj(a) | np.isscalar(s)
    a.shape | np.broadcast_shapes(a.shape, (1,)) | np.promote_types(a.dtype, int) | np.can_cast(a.dtype, float)
    np.issubdtype(a.dtype, np.floating) | a.ndim | a.size | a.dtype | a.itemsize | a.nbytes | len(a) | v.__len__() | a.T
    m.mT | a.swapaxes(0, -1) | m.diagonal(1) | a.view() | a.transpose() | m.transpose(1, 0) | a.squeeze()
    np.split(v, [1]) | np.array_split(v, 2) | np.hsplit(m, [1]) | np.vsplit(m, 1) | np.dsplit(m[..., None], 1)
    np.unstack(m) | np.rollaxis(a, -1) | np.diagonal(m) | np.lib.stride_tricks.sliding_window_view(v, 2)
    np.transpose(a) | np.permute_dims(m, (1, 0)) | np.matrix_transpose(m) | np.fliplr(m) | np.flipud(m)
    np.swapaxes(m, 0, 1) | np.moveaxis(a, 0, -1) | np.squeeze(a) | np.expand_dims(a, 0) | np.flip(a)
    np.broadcast_to(b, a.shape) | np.rot90(m) | s.reshape(1) | np.reshape(a, (-1, 1)) | a.reshape(1, -1)
    a.reshape(-1, order="F") | np.ravel(a) | a.ravel("F") | a.flatten() | np.atleast_1d(s, a) | np.atleast_2d(a)
    np.atleast_3d(a) | a[0] | a[..., -1] | a[1:, None] | a[::-2] | a[()] | a[...] | v[i] | m[i, 0] | m[:, i] | m[i, i]
    a[a > 1] | v[[0, 0]] | v[np.argmax(v)] | m[np.argmin(v)] | v.__getitem__(0) | a.__setitem__(..., 1) | list(a)
    v[: np.argmax(v)] | np.take(v, i) | m.take(i, axis=1) | np.take_along_axis(m, np.argsort(m), 1) | np.nonzero(a > 1)
    v.nonzero() | np.flatnonzero(a > 1) | np.argwhere(a > 1) | np.compress(v > 1, m, axis=0) | np.extract(a > 1, a)
    np.select([a > 1, a < 0], [a, -a], f) | np.where(a > 1) | np.where(a > 1, a, b) | np.where(a > b, f, 0)
    np.clip(a, 0.5, 1) | a.clip(max=f) | np.clip(a, None, b) | np.nan_to_num(a) | np.round(a) | np.around(a, 1)
    a.round(2) | a.conj() | a.conjugate() | np.real(a) | np.imag(a) | a.real | a.imag | np.fix(a) | np.sinc(a)
    np.isposinf(a) | np.isneginf(a) | np.angle(a) | np.isclose(a, b, atol=0.3) | np.exp(a, dtype=np.float64)
    np.concatenate([v, w]) | np.concatenate((m, n), axis=1) | np.concatenate([a, a], axis=None)
    np.concatenate([[s], v, [f]]) | np.stack([a, a], -1) | np.stack([s, s]) | np.vstack([m, v]) | np.hstack([v, s])
    np.dstack([m, n]) | np.column_stack([v, m]) | np.block([[m, n], [n, m]]) | np.append(v, f) | np.append(m, n, axis=0)
    np.insert(v, 1, s) | np.delete(m, 0, axis=1) | np.tile(a, 2) | np.repeat(a, 2) | m.repeat(2, axis=0)
    np.repeat(v[:2], [1, 2]) | np.roll(a, 1) | np.roll(m, (1, -1), axis=(0, 1)) | np.pad(a, 1)
    np.pad(m, ((1, 0), (0, 2)), mode="edge") | np.pad(v, 2, "wrap") | np.pad(v, 1, "reflect")
    np.pad(v, 1, constant_values=f) | np.sum(a) | a.sum(-1) | np.sum(a, axis=0, keepdims=True) | np.sum(a > 1)
    np.sum(a, where=a > 1) | np.sum([s, f]) | s.sum() | np.sum(a, dtype=np.float64) | np.prod(a) | a.prod(0)
    np.mean(a) | a.mean(axis=-1) | np.max(a) | a.max(0) | np.amax(a, initial=1) | np.min(a, axis=-1) | a.min()
    np.amin(a) | np.cumsum(a) | a.cumsum(0) | np.cumprod(a, -1) | a.cumprod() | np.sort(a)
    np.argsort(v, kind="stable") | v.argsort(kind="stable") | np.any(a > 1) | (a > 1).any(0) | np.all(a) | a.all()
    np.argmax(a) | a.argmax(-1) | np.argmin(a, 0) | a.argmin() | np.var(a) | a.var(0) | np.std(a, ddof=1) | a.std()
    np.nanvar(a) | np.nanstd(a) | np.count_nonzero(a > 1) | np.ptp(a) | np.median(a) | np.median(m, axis=0)
    np.nansum(a) | np.nanprod(a) | np.nanmean(a) | np.nanmax(a) | np.nanmin(a) | np.nanargmax(a) | np.nanargmin(a)
    np.nancumsum(a) | np.cumulative_sum(v, include_initial=True) | np.cumulative_prod(v) | np.quantile(a, 0.3)
    np.percentile(m, [10, 50], axis=0) | np.average(v, weights=w) | np.cov(m) | np.cov(v, w) | np.corrcoef(v, w)
    np.trace(m) | m.trace(1) | np.searchsorted(np.sort(v), w) | np.sort(v).searchsorted(s, side="right")
    np.digitize(v, [0, 1]) | np.isin(i, [0, 2]) | np.unique(i, return_counts=True) | np.bincount(i, minlength=5)
    np.histogram(v, 3, (0, 2)) | np.dot(m, n) | np.dot(v, w) | m.dot(v) | np.dot(a, f) | np.matmul(m, v) | np.vdot(v, w)
    np.inner(m, v) | np.outer(v, w) | np.kron(m, n) | np.vecdot(m, v) | np.matvec(m, v) | np.vecmat(v, m)
    np.cross(v[:3], w[:3]) | np.tensordot(m, n, 1) | np.einsum("ij,j->i", m, v) | np.einsum("ij->ji", m)
    np.einsum("ii", m) | np.einsum("...,...", a, b, optimize=True) | np.diff(a) | np.diff(v, 2) | np.diff(v, prepend=0)
    np.ediff1d(m) | np.gradient(v) | np.gradient(m, f, axis=0) | np.gradient(m) | np.trapezoid(v, w)
    np.trapezoid(m, dx=f, axis=0) | np.interp(v, [0, 1, 3], [s, f, 1]) | np.convolve(v, w)
    np.correlate(v, w[:2], "same") | np.polyval(v, a) | np.polyval([1, f], s) | np.add.reduce(a)
    np.maximum.reduce([a, a]) | np.hypot.reduce(v) | np.logaddexp.reduce(v) | np.add.accumulate(a)
    np.maximum.accumulate(v) | np.subtract.accumulate(v) | np.subtract.outer(v, m) | np.multiply.outer(s, v)
    np.linalg.inv(m) | np.linalg.det(m) | np.linalg.slogdet(m) | np.linalg.solve(m, v) | np.linalg.solve(m, n)
    np.linalg.svdvals(m) | np.linalg.cholesky(m @ m.T) | np.linalg.eigvalsh(m + m.T)
    np.linalg.eigh(m + m.T).eigenvalues | np.linalg.eigh(m + m.T) | np.linalg.svd(m, compute_uv=False)
    np.linalg.svd(m) | np.linalg.qr(m) | np.linalg.lstsq(m, v)[0] | np.linalg.pinv(m) | np.linalg.matrix_power(m, 3)
    np.linalg.matrix_rank(m) | np.linalg.cond(m) | np.linalg.multi_dot([m, n, v]) | np.linalg.matmul(m, n)
    np.linalg.outer(v, w) | np.linalg.cross(v[:3], w[:3]) | np.linalg.vecdot(m, n) | np.linalg.trace(m)
    np.linalg.matrix_norm(m) | np.linalg.vector_norm(a) | np.linalg.norm(a) | np.linalg.norm(v, 1)
    np.linalg.norm(m, axis=1, keepdims=True) | np.linalg.norm(v, np.inf) | np.linalg.eigvals(m)
    np.linalg.eig(m) | np.argsort(a) | np.argsort(i) | np.nanmedian(a) | np.nancumprod(a) | np.resize(v, (2, 4))
    np.nanquantile(a, 0.4) | np.nanpercentile(a, 40) | np.unravel_index(np.argmax(m), m.shape) | m[np.ix_(i, [0, 1])]
    np.linalg.diagonal(m) | np.linalg.matrix_transpose(m) | np.fft.fft(a) | np.fft.ifft(v) | np.fft.rfft(v, 8)
    np.fft.irfft(v) | np.fft.hfft(v) | np.fft.ihfft(v) | np.fft.fft2(m) | np.fft.ifft2(m) | np.fft.rfft2(m)
    np.fft.irfft2(m) | np.fft.fftn(a) | np.fft.ifftn(m) | np.fft.rfftn(m) | np.fft.irfftn(m) | np.fft.fftshift(a)
    np.fft.ifftshift(v) | np.fft.fftfreq(4, 0.1) | np.fft.rfftfreq(4) | np.fft.ifft(np.fft.fft(v) * w).real
    special.logsumexp(a) | special.logsumexp(m, axis=1) | special.softmax(m, axis=0) | special.log_softmax(v)
    special.polygamma(1, v) | np.bool(s) | np.int8(i[0]) | np.int16(i[0]) | np.int32(i[0]) | np.int64(i[0])
    np.uint8(i[0]) | np.uint16(i[0]) | np.uint32(i[0]) | np.uint64(i[0]) | np.float32(s) | np.float64(f)
    np.float64([s, 1]) | np.complex64(s) | np.complex128(v[0]) | v[0].item() | m.tolist() | np.allclose(a, b)
    np.array_equal(a, a) | np.r_[v, s, [f]] | np.c_[v, m] | [m[k] for k in np.ndindex(m.shape)] | s in v
    np.apply_along_axis(lambda row: row[:2] * row.sum(), 0, m) | np.fromiter((x * x for x in v), float) | sum(v)
    max(v) | sorted(v) | math.log(2 + v[0] ** 2, 3) | math.hypot(s, f) | math.fsum(v) | math.atan2(s, f)
    math.pow(abs(s), f) | math.fmod(s, 0.3) | math.copysign(s, -1) | np.ndarray((2, 0), int) | np.delete(v, [0, -1])
    np.insert(v, [0, 2], s) | np.delete(v, -1)
    np.array(a, subok=True) | np.linspace(s, f, 4, retstep=True) | np.take(v, [-4, 5], mode="wrap")
    m.take([-1, 7], 1, mode="clip") | np.unravel_index(i, (3, 5), "F") | m.compress([True], 0) | np.sum(a, initial=f)
    a.prod(0, initial=2) | np.vstack([v, w], dtype=complex) | np.hstack([v, w], casting="no") | np.var(a, correction=1)
    np.std(m, 0, mean=m.mean(0, keepdims=True)) | np.any(a > 1, where=a < 1.2) | (a > 1).all(0, where=a > 0.8)
    np.nansum(a, where=a > 1, initial=s) | np.nanprod(a, dtype=float) | np.nanmean(a, where=a > 0.6)
    np.nanmax(a, initial=0) | np.nanmin(a, initial=9, where=a > 1) | np.quantile(a, 0.3, method="lower")
    np.average(m, 1, v, True) | np.average(a, returned=True) | np.cov(m, aweights=abs(v)) | np.cov(v, w, fweights=i + 1)
    np.searchsorted(v, w, sorter=np.argsort(v, stable=True)) | np.ediff1d(v, s, w) | np.cross(m[:3], n[:, :3], 0, 1, 0)
    np.interp(a, v, w, period=0.7) | np.vecdot(m, n, axis=0) | np.linalg.vecdot(m, n, axis=0)
    np.linalg.pinv(m, rtol=1e-9) | np.linalg.matrix_rank(m, 1e-3) | np.polyder(v, 2) | np.polyint(v) | np.poly(v)
    np.polyint(v, 2, [s, f]) | np.polyadd(v, w[1:]) | np.polysub(s, v) | np.polymul(v, w) | np.polyfit(v, w, 1)
    np.polyfit(v, m, 1, full=True) | np.polyfit(v, w, 1, w=m[0], cov=True) | np.trace(m, dtype=complex)
""")

MATH = [
    f"{name}(float(v[0]) * 0.25 + {int(name == 'math.acosh')})"
    for name in LISTED
    if name.startswith("math.") and not any(f"{name}(" in case for case in FUNCTIONS)
]
MATH += [f"{name}(complex(v[0], 0.5))" for name in LISTED if name.startswith("cmath.")]

CASES = UFUNCS + OPERATORS + WRITES + FUNCTIONS + MATH
