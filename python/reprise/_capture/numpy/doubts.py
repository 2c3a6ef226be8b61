"""When NumPy warns although the engine raises no floating-point flag. A replay holds only while that is not so.

A doubt takes the dtype of NumPy's result and the body's arguments, and gives a bool or a tensor of them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from reprise import _core

rp: Any = _core


def _is_tensor(value: Any) -> bool:
    return isinstance(value, rp.Tensor)


def _typed(value: Any, dtype: Any) -> Any:
    return rp.asarray(value, dtype) if _is_tensor(value) else int(value)


def _wraps(result: Any, a: Any, b: Any, adds: bool) -> Any:
    """Whether a sum or difference lies on the wrong side of `a`."""
    if _is_tensor(b) and b.dtype.kind == "i":
        return (result < a if adds else result > a) != (b < 0)
    return result < a if adds == (_is_tensor(b) or b >= 0) else result > a


def _sum(dtype: Any, a: Any, b: Any) -> Any:
    a, b = (_typed(x, dtype) for x in ((a, b) if _is_tensor(a) else (b, a)))
    return _wraps(a + b, a, b, True)


def _difference(dtype: Any, a: Any, b: Any) -> Any:
    a, b = _typed(a, dtype), _typed(b, dtype)
    return _wraps(a - b, a, b, False)


def _product(dtype: Any, a: Any, b: Any) -> Any:
    a, b = _typed(a, dtype), _typed(b, dtype)
    if dtype.itemsize < 8:
        return rp.asarray(a, np.int64) * rp.asarray(b, np.int64) != a * b
    return abs(rp.asarray(a, float) * rp.asarray(b, float) - (a * b).astype(float)) > 2.0**63


def _negative(dtype: Any, a: Any) -> Any:
    return a != 0 if dtype.kind == "u" else a == np.iinfo(dtype).min


def _size(dtype: Any, a: Any) -> Any:
    return dtype.kind == "i" and a == np.iinfo(dtype).min


def _remainder(dtype: Any, /, a: Any, b: Any, *_: Any, **__: Any) -> Any:
    return rp.asarray(b) == 0 if _is_tensor(b) or np.ndim(b) > 0 else bool(b == 0)


def _quotient(dtype: Any, /, a: Any, b: Any, *_: Any, **__: Any) -> Any:
    if dtype.kind == "u" or (isinstance(b, (int, np.integer)) and b > 0):
        return _remainder(dtype, a, b)
    a, b = rp.asarray(a, dtype), rp.asarray(b, dtype)
    if 16 * b.size < a.size and not rp.any(b == -1):  # It spares a pass over the dividends.
        return b == 0
    return (b == 0) | ((b == -1) & (a == np.iinfo(dtype).min))


def _all_nan(dtype: Any, /, a: Any, axis: Any = None, *_: Any, **__: Any) -> Any:
    a = rp.asarray(a)
    return a.dtype.kind in "fc" and rp.all(rp.isnan(a), axis)


def _all_nan_quantile(dtype: Any, /, a: Any, q: Any, axis: Any = None, *_: Any, **__: Any) -> Any:
    return _all_nan(dtype, a, axis)


def _no_freedom(dtype: Any, /, a: Any, axis: Any = None, *_: Any, ddof: Any = 0, **__: Any) -> Any:
    a = rp.asarray(a)
    return a.dtype.kind in "fc" and rp.count_nonzero(~rp.isnan(a), axis) <= ddof


def _any_nan(dtype: Any, /, a: Any, b: Any, *_: Any, **__: Any) -> Any:
    return rp.isnan(a) | rp.isnan(b)


def _no_tolerance(dtype: Any, /, a: Any, b: Any, rtol: Any = 0, atol: Any = 0, *_: Any, **__: Any) -> Any:
    return (_is_tensor(rtol) or _is_tensor(atol)) and ~(rp.isfinite(rtol) & rp.isfinite(atol))


# What a call must give for its doubt to count. As `Scope` in C++.
_ANYTHING, _INTEGERS, _INTEGER_FROM_SCALARS = range(3)


def _rows(scope: int, doubt: Callable[..., Any], *functions: Any) -> dict[Any, tuple[int, Callable[..., Any]]]:
    return dict.fromkeys(functions, (scope, doubt))


DOUBTS = {
    **_rows(_INTEGER_FROM_SCALARS, _sum, operator.add),
    **_rows(_INTEGER_FROM_SCALARS, _difference, operator.sub),
    **_rows(_INTEGER_FROM_SCALARS, _product, operator.mul),
    **_rows(_INTEGER_FROM_SCALARS, _negative, operator.neg),
    **_rows(_INTEGER_FROM_SCALARS, _size, operator.abs, abs),
    **_rows(_INTEGERS, _remainder, operator.mod, operator.imod, np.remainder, np.fmod),
    **_rows(_INTEGERS, _quotient, operator.floordiv, operator.ifloordiv, np.floor_divide, divmod, np.divmod),
    **_rows(_INTEGERS, _remainder, np.ndarray.__mod__, np.ndarray.__imod__),
    **_rows(_INTEGERS, _quotient, np.ndarray.__floordiv__, np.ndarray.__ifloordiv__, np.ndarray.__divmod__),
    **_rows(_INTEGERS, lambda dtype, a, b: _remainder(dtype, b, a), np.ndarray.__rmod__),
    **_rows(_INTEGERS, lambda dtype, a, b: _quotient(dtype, b, a), np.ndarray.__rfloordiv__, np.ndarray.__rdivmod__),
    **_rows(_ANYTHING, _any_nan, np.logaddexp, np.logaddexp2),
    **_rows(_ANYTHING, _no_tolerance, np.isclose),
    **_rows(_ANYTHING, _all_nan, np.nanmax, np.nanmin, np.nanmean, np.nanmedian),
    **_rows(_ANYTHING, _all_nan_quantile, np.nanquantile, np.nanpercentile),
    **_rows(_ANYTHING, _no_freedom, np.nanvar, np.nanstd),
}
