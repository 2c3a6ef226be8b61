"""The entries for `numpy.linalg`.

The engine's kernels leave every close decision to NumPy's own routines. Where the library would use another routine, a
replay holds only while the matrix is so far from singular that the two must agree.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from reprise import _core
from reprise._capture.numpy.entries import Body, alike, functions, leave_to_library, prefer_numpy

rp: Any = _core

LARGEST_MATRIX = 64  # Beyond this, a region costs nothing beside the routine.
_EPSILON = float(np.finfo(float).eps)


def for_small(function: Body) -> Body:
    def body(a: Any, *args: Any, **kwargs: Any) -> Any:
        a = rp.asarray(a)
        prefer_numpy(min(a.shape[-2:], default=0) > LARGEST_MATRIX, a, *args, *kwargs.values())
        return function(a, *args, **kwargs)

    return body


def is_left_to_library(is_clear: Callable[[], Any], *operands: Any) -> bool:
    """Defer the call unless `is_clear` holds everywhere. An export or a batch has no library to turn to."""
    if not _core.capture.borrows_linalg() or any(map(_core.capture.is_batched, operands)) or bool(rp.all(is_clear())):
        return False
    leave_to_library(*operands)
    return True


def worst_condition(a: Any) -> float:
    return float(float(np.finfo(np.result_type(a.dtype, 1.0)).eps) ** -0.75)


def probes_for(a: Any) -> Any:
    """Three right sides that have no pattern."""
    return rp.sin(rp.arange(1.0, 3 * a.shape[-1] + 1) ** 2).reshape(a.shape[-1], 3)


def with_numpys_choices(function: Body) -> Body:
    """The signs of vectors and the order of complex values are the routine's, so an export cannot have them."""

    def body(a: Any, *args: Any, **kwargs: Any) -> Any:
        if not _core.capture.borrows_linalg():
            leave_to_library(a)
        return function(a, *args, **kwargs)

    return for_small(body)


def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return with_numpys_choices(rp.linalg.svd)(a, full_matrices) if compute_uv else for_small(rp.linalg.svdvals)(a)


def _are_real(a: Any, values: Any) -> bool:
    if a.dtype.kind == "c" or np.linalg.eigvals(np.eye(1)).dtype.kind == "c":  # It depends on NumPy's version.
        return False
    return bool(rp.all(rp.imag(values) == 0))


def differs_by_example(a: Any) -> bool:
    """Whether the dtype of its eigenvectors may. A body that gives no results then hands the call to its definition."""
    return bool(a.dtype.kind != "c" and _core.capture.is_batched(a))


def _eigvals(a: Any) -> Any:
    if differs_by_example(a):
        return ()
    values = rp.linalg.eigvals(a)
    return rp.real(values) if _are_real(a, values) else values


def _eig(a: Any) -> Any:
    if differs_by_example(a):
        return ()
    values, vectors = rp.linalg.eig(a)
    return (rp.real(values), rp.real(vectors)) if _are_real(a, values) else (values, vectors)


def checked_cholesky(a: Any, upper: bool) -> Any:
    factor = rp.linalg.cholesky(a, upper=upper)

    def is_clear() -> Any:
        """Scaled to a unit diagonal, the matrix has an inverse of this trace, or about that if it is large."""
        lower = rp.stop_gradient(factor.mT if upper else factor)
        sides = probes_for(a) if a.shape[-1] > LARGEST_MATRIX else rp.eye(a.shape[-1])
        scales = rp.sqrt(rp.linalg.diagonal(rp.stop_gradient(a)).real)[..., None]
        inverse = rp.linalg.solve_triangular(lower, scales * sides.astype(factor.dtype), lower=True)
        return rp.sum(rp.square(abs(inverse)), (-2, -1)) < worst_condition(a)

    is_left_to_library(is_clear, a)
    return factor


def _cholesky(a: Any, *, upper: bool = False) -> Any:
    return checked_cholesky(a, True) if upper else rp.linalg.cholesky(a)


def least_squares(a: Any, b: Any, rcond: Any = None) -> Any:
    result = solution, _, _, values = rp.linalg.lstsq(a, b := rp.asarray(b), rcond)

    def is_clear() -> Any:
        """Each singular value is surely cut off, or surely kept and not tiny."""
        cutoff = _EPSILON * max(a.shape) if rcond is None else rp.where((rcond > 0) & (rcond < 1), rcond, 0.0)
        sizes = rp.stop_gradient(values).astype(float)
        is_cut = sizes <= (cutoff * 0.99999 - 8 * _EPSILON) * sizes[:1]
        is_kept = sizes > rp.maximum(cutoff * 1.00001, 1e-8) * sizes[:1]
        return rp.all(is_cut | is_kept) & rp.all(rp.isfinite(solution))

    if not is_left_to_library(is_clear, a, b):
        return result
    plain = np.array(rp.stop_gradient(a).tolist(), a.dtype).reshape(a.shape)
    rank, sizes = np.linalg.lstsq(plain, np.zeros(len(a)), None if rcond is None else float(rcond))[2:]
    between = np.append(sizes, 0)[rank - 1 : rank + 1]
    return rp.linalg.lstsq(a, b, float(between.mean() / sizes[0])) if rank else result


def _is_one_number(a: Any) -> bool:
    """As a filter's variance often is. Arithmetic on it fuses with what is around, where a routine is a call."""
    is_candidate = a.shape == (1, 1) and a.dtype == np.float64 and not _core.capture.is_batched(a)
    if not is_candidate or not _core.capture.borrows_linalg():
        return False
    size = abs(rp.stop_gradient(a))
    return bool((size > 1e-150) & (size < 1e150))


def _by_cofactors(a: Any) -> Any:
    """The adjugate and the determinant of a tiny matrix that is far from singular, or else None.

    Only a matrix that a transform follows goes this way, since the derivatives of arithmetic fuse as well.
    """
    if a.shape not in ((2, 2), (3, 3)) or a.dtype != np.float64 or not _core.capture.is_wrapped(a):
        return None
    if _core.capture.is_batched(a) or not _core.capture.borrows_linalg():
        return None
    if len(a) == 2:
        adjugate = a[::-1, ::-1].T * (2 * rp.eye(2) - 1)
    else:
        rows = [rp.roll(a.T, shift, 0) for shift in (-1, 1)]
        adjugate = rp.roll(rows[0], -1, 1) * rp.roll(rows[1], 1, 1) - rp.roll(rows[0], 1, 1) * rp.roll(rows[1], -1, 1)
    determinant = (a[0] * adjugate[:, 0]).sum()
    sizes = abs(rp.stop_gradient(a)).sum(1)
    bound = sizes[0] * sizes[1] if len(a) == 2 else sizes[0] * sizes[1] * sizes[2]
    is_clear = (abs(rp.stop_gradient(determinant)) > 1e-4 * bound) & (sizes.min() > 1e-20) & (sizes.max() < 1e20)
    return (adjugate, determinant) if is_clear else None


def _inv(a: Any) -> Any:
    if _is_one_number(a):
        return 1 / a
    return rp.linalg.inv(a) if (parts := _by_cofactors(a)) is None else parts[0] / parts[1]


def _det(a: Any) -> Any:
    if _is_one_number(a):
        return a[0, 0]
    return rp.linalg.det(a) if (parts := _by_cofactors(a)) is None else parts[1]


def _slogdet(a: Any) -> Any:
    if (parts := _by_cofactors(a)) is None:
        return rp.linalg.slogdet(a)
    return rp.sign(parts[1]), rp.log(abs(parts[1]))


def _solve(a: Any, b: Any) -> Any:
    b = rp.asarray(b)
    if b.dtype != np.float64 or b.ndim not in (1, 2) or b.shape[:1] != a.shape[:1]:
        return rp.linalg.solve(a, b)
    if _is_one_number(a):
        return b / a[0, 0]
    return rp.linalg.solve(a, b) if (parts := _by_cofactors(a)) is None else (parts[0] / parts[1]) @ b


def install() -> None:
    for name, body in (("inv", _inv), ("det", _det), ("slogdet", _slogdet), ("solve", _solve)):
        functions(name, for_small(body), "a b" if name == "solve" else "a", module=np.linalg)
    for names, parameters in (
        ("svdvals", "a"), ("eigvalsh", "a UPLO"), ("qr", "a mode"),
        ("pinv", "a rcond * rtol"), ("cond", "a p"), ("matrix_rank", "a tol * rtol"),
    ):  # fmt: skip
        for name in names.split():
            functions(name, for_small(getattr(rp.linalg, name)), parameters, module=np.linalg)
    functions("cholesky", for_small(_cholesky), "a * upper", module=np.linalg)
    functions("lstsq", for_small(least_squares), "a b rcond", module=np.linalg)
    functions("eigh", with_numpys_choices(rp.linalg.eigh), "a UPLO", module=np.linalg)
    functions("eigvals", with_numpys_choices(_eigvals), "a", module=np.linalg)
    functions("eig", with_numpys_choices(_eig), "a", module=np.linalg)
    functions("svd", _svd, module=np.linalg)
    for names, parameters, roles in (
        ("matrix_power", "a n", "operand setting"), ("multi_dot", "arrays", "operand"),
        ("matmul outer", "x1 x2", "operand"), ("cross vecdot", "x1 x2 * axis", "operand"),
        ("trace", "x * offset", "operand setting"), ("matrix_norm", "x * keepdims ord", "operand setting"),
        ("vector_norm", "x * axis keepdims ord", "operand setting"),
    ):  # fmt: skip
        alike(names, parameters, roles, module=np.linalg, source=rp.linalg)
    alike("norm", "x ord axis keepdims", traits="elastic", module=np.linalg, source=rp.linalg)
    functions("diagonal matrix_transpose", None, module=np.linalg)
