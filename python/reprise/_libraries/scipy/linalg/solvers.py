"""The linear systems, and the triangular factors that solve them.

SciPy uses other routines than the engine, so a replay holds only while a matrix is so far from singular that the two
must agree.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from reprise import _structured
from reprise._capture.numpy.entries import Body, require
from reprise._capture.numpy.matrices import checked_cholesky, for_small, is_left_to_library, probes_for, worst_condition
from reprise._define import define
from reprise._libraries.scipy.tensors import cover, finite, rp, solve_entries, unless_spoilt

_TRIANGLES = {"upper triangular": False, "lower triangular": True}


def _operand(a: Any, check_finite: bool) -> Any:
    require((a := rp.asarray(a)).ndim <= 2)
    return finite(a, check_finite)


def _cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    return for_small(checked_cholesky)(_operand(a, check_finite), not lower)


def _solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False, *, check_finite: bool = True
) -> Any:
    a, b = _operand(a, check_finite), _operand(b, check_finite)
    if unit_diagonal:
        a = rp.where(rp.eye(len(a), dtype=bool), 1, a)
    if trans not in (0, "N"):
        a, lower = a.T if trans in (1, "T") or a.dtype.kind != "c" else rp.conj(a.T), not lower
    solution = for_small(rp.linalg.solve_triangular)(a, b, lower=lower)
    is_left_to_library(lambda: rp.isfinite(solution), a, b)
    return solution


def _cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    half = _solve_triangular(factor, b, "N" if lower else "C", lower, check_finite=check_finite)
    return _solve_triangular(factor, half, "C" if lower else "N", lower, check_finite=False)


def _cho_factor(original: Any) -> Body:
    """Whether SciPy keeps the other triangle depends on its version, and on whether it has to convert the matrix."""
    keeps_floats, keeps_integers = (original(np.eye(2, dtype=kind) + 1)[0][1, 0] != 0 for kind in (float, int))

    def body(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
        factor = _cholesky(a, lower, check_finite=check_finite)
        keeps = keeps_floats if rp.asarray(a).dtype.kind in "fc" else keeps_integers
        return (factor + (rp.triu(a, 1) if lower else rp.tril(a, -1)) if keeps else factor), lower

    return body


def _size(x: Any) -> Any:
    sizes = abs(rp.stop_gradient(x))
    return rp.max(sizes.sum(0) + sizes.sum(1))


def _is_well_conditioned(a: Any, inverse: Any) -> Any:
    """SciPy estimates the condition number from below, by sums of rows or of columns, and warns if it is large."""
    return a.size == 0 or _size(a) * _size(inverse) < worst_condition(a)


def _as_assumed(a: Any, assume_a: Any, lower: bool) -> Any:
    """The whole matrix for which SciPy takes the part that it reads."""
    if assume_a in (None, "gen", "general"):
        return a
    if assume_a in _TRIANGLES:
        return rp.tril(a) if _TRIANGLES[assume_a] else rp.triu(a)
    if assume_a in ("diagonal", "tridiagonal"):
        return rp.diag(rp.diagonal(a)) if assume_a == "diagonal" else rp.triu(rp.tril(a, 1), -1)
    require(assume_a[:3] in ("pos", "sym", "her"))
    if assume_a.startswith("pos"):
        for_small(checked_cholesky)(rp.stop_gradient(a), not lower)
    half = rp.tril(a, -1) if lower else rp.triu(a, 1)
    if assume_a.startswith("sym"):
        return half + half.T + rp.diag(rp.diagonal(a))
    return half + rp.conj(half.T) + rp.diag(rp.diagonal(a).real)


def _inv(a: Any, *, check_finite: bool = True, assume_a: Any = None, lower: bool = False) -> Any:
    a = _as_assumed(_operand(a, check_finite), assume_a, lower)
    inverse = for_small(rp.linalg.inv)(a)
    is_left_to_library(lambda: _is_well_conditioned(a, inverse), a)
    return inverse


def _solve(
    a: Any, b: Any, lower: bool = False, *, check_finite: bool = True, assume_a: Any = None, transposed: bool = False
) -> Any:
    """Three patternless right sides bound the inverse, unless all miss its greatest direction by a factor of 1e6."""
    a, b = _as_assumed(_operand(a, check_finite), assume_a, lower), _operand(b, check_finite)
    a, sides = a.T if transposed else a, b[:, None] if b.ndim == 1 else b
    both = for_small(rp.linalg.solve)(a, rp.concatenate([sides, probes_for(a).astype(b.dtype)], 1))
    solution, responses = both[:, : sides.shape[1]].reshape(b.shape), both[:, sides.shape[1] :]

    def is_clear() -> Any:
        is_finite = rp.all(rp.isfinite(solution))
        if a.size == 0 or (np.finfo(a.dtype).bits == 64 and _size(a) * rp.max(abs(rp.stop_gradient(responses))) < 1e7):
            return is_finite
        return is_finite & _is_well_conditioned(a, rp.linalg.inv(rp.stop_gradient(a)))

    is_left_to_library(is_clear, a, b)
    return solution


def _det(a: Any, *, check_finite: bool = True) -> Any:
    a = _operand(a, check_finite)
    determinant = for_small(rp.linalg.det)(a)

    def is_clear() -> Any:
        """Rounding moves a determinant by a tiny part of Hadamard's bound."""
        bounds = [rp.prod(rp.linalg.vector_norm(rp.stop_gradient(a), axis=axis)) for axis in (0, 1)]
        return abs(rp.stop_gradient(determinant)) > (bounds[0] + bounds[1]) / worst_condition(a)

    is_left_to_library(is_clear, a)
    return determinant


def _solve_banded(l_and_u: Any, ab: Any, b: Any, *, check_finite: bool = True) -> Any:
    ab, b = _operand(ab, check_finite), _operand(b, check_finite)
    size, above = len(b), int(l_and_u[1])
    require(ab.ndim == 2 and size > 1)
    offsets = [offset for offset in range(above, above - len(ab), -1) if abs(offset) < size]
    spans = [(max(offset, 0), size + min(offset, 0)) for offset in offsets]
    columns = [np.arange(*span) for span in spans]
    rows = [line - offset for line, offset in zip(columns, offsets, strict=True)]
    values = [ab[above - offset, first:end] for offset, (first, end) in zip(offsets, spans, strict=True)]
    return unless_spoilt(solve_entries(np.concatenate(rows), np.concatenate(columns), rp.concatenate(values), b))


def _solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    ab, b = np.asarray(ab), np.asarray(b)
    is_covered = ab.ndim == 2 and b.ndim <= 2 and ab.dtype.kind != "c"
    return _solve_definite_band(ab, b, lower, check_finite) if is_covered else NotImplemented


def _solve_definite_band(ab: Any, b: Any, lower: bool, check_finite: bool) -> Any:
    return scipy.linalg.solveh_banded(ab, b, lower=lower, check_finite=check_finite)


def _definite_band_rule(g: Any, x: Any, ab: Any, b: Any, lower: bool, check_finite: bool) -> Any:
    by_sides = _solve_definite_band(ab, g, lower, False)
    size = len(x)
    left, right = by_sides.reshape(size, -1), x.reshape(size, -1)
    lines = [-(left * right).sum(1)]
    for step in range(1, len(ab)):
        line = -(left[step:] * right[:-step] + left[:-step] * right[step:]).sum(1)
        lines.append(np.pad(line, (0, size - len(line)) if lower else (size - len(line), 0)))
    return np.stack(lines if lower else lines[::-1]), by_sides


def _lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, *, check_finite: bool = True) -> Any:
    lu, b = _operand(lu_and_piv[0], False), _operand(b, check_finite)
    order = _structured.order_of_swaps(lu_and_piv[1])
    if trans == 0:
        half = _solve_triangular(lu, rp.take(b, order, 0), 0, True, True, check_finite=False)
        return _solve_triangular(lu, half, check_finite=False)
    half = _solve_triangular(lu, b, trans, check_finite=False)
    return rp.take(_solve_triangular(lu, half, trans, True, True, check_finite=False), rp.argsort(order), 0)


def _lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = np.asarray(a)
    return _factorise(a, check_finite) if a.ndim == 2 and a.shape[0] == a.shape[1] else NotImplemented


def _factorise(a: Any, check_finite: bool) -> Any:
    return scipy.linalg.lu_factor(a, check_finite=check_finite)


def _factorise_rule(g: Any, factors: Any, a: Any, check_finite: bool) -> Any:
    """With P A = L U, a change moves L and U by the two triangles of the inverse of L, times P dA, over U."""
    lu = factors[0]
    lower, upper = np.tril(lu, -1) + np.eye(len(lu)), np.triu(lu)
    inner = np.tril(lower.T @ np.tril(g[0], -1), -1) + np.triu(np.triu(g[0]) @ upper.T)
    over_upper = scipy.linalg.solve_triangular(upper, inner.T, check_finite=False).T
    return scipy.linalg.lu_solve((lu, factors[1]), upper.T @ over_upper, 1, check_finite=False)


def install() -> None:
    module = scipy.linalg
    cover(module, "cho_factor", _cho_factor(module.cho_factor))
    body: Body
    for body in (_cholesky, _inv, _det):
        cover(module, body.__name__[1:], body)
    for body in (_solve_triangular, _cho_solve, _solve, _lu_solve):
        cover(module, body.__name__[1:], body, roles="operand operand setting")
    cover(module, "solve_banded", _solve_banded, roles="setting operand")
    define(_factorise, backward=_factorise_rule)
    define(module.lu_factor, _lu_factor, name="scipy.linalg.lu_factor")
    define(_solve_definite_band, backward=_definite_band_rule)
    define(module.solveh_banded, _solveh_banded, name="scipy.linalg.solveh_banded")
