"""Bodies, for the interpreter to inline, of NumPy's callables that give Python values or call back into Python."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from reprise._capture.cursors import Counted
from reprise._capture.support import alias, call_outside, call_unknown, is_number, posing_as
from reprise._core import capture as _native

dense_grid = alias(np.mgrid.__getitem__)
open_grid = alias(np.ogrid.__getitem__)
_numbers_in = _native.numbers_in
_NDINDEX = posing_as(np.ndindex(), Counted)
_NDENUMERATE = posing_as(np.ndenumerate([]), Counted)


def _is_numeric(value: Any) -> bool:
    return is_number(value) or type(value) in (list, tuple, np.ndarray) or isinstance(value, np.generic)


def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    if not (_is_numeric(a) and _is_numeric(b)):
        return call_unknown(np.allclose, a, b, rtol, atol, equal_nan)
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    if equal_nan is not False or type(a1) is not np.ndarray or type(a2) is not np.ndarray:
        return call_unknown(np.array_equal, a1, a2, equal_nan)
    return a1.shape == a2.shape and bool(np.all(a1 == a2))


def _indices(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    if not shape:
        yield ()
        return
    for outer in _indices(shape[:-1]):
        for index in range(shape[-1]):
            yield (*outer, index)


def ndindex(*shape: Any) -> Any:
    extents = shape[0] if len(shape) == 1 and type(shape[0]) is tuple else shape
    if not all([type(extent) is int and extent >= 0 for extent in extents]):
        return call_unknown(np.ndindex, *shape)
    return _NDINDEX(extents, _indices(extents))


def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    if type(arr) is not np.ndarray or type(axis) is not int or not -arr.ndim <= axis < arr.ndim or arr.size == 0:
        return call_unknown(np.apply_along_axis, func1d, axis, arr, *args, **kwargs)
    lines: Any = np.moveaxis(arr, axis, -1)
    outer = lines.shape[:-1]
    results = None
    for index in _indices(outer):
        result = np.asanyarray(func1d(lines[(*index, ...)], *args, **kwargs))
        if results is None:
            results = np.zeros_like(result, shape=outer + result.shape)
        results[(*index, ...)] = result
    assert results is not None
    first, order = axis % arr.ndim, list(range(results.ndim))
    return np.transpose(results, order[:first] + order[len(outer) :] + order[first : len(outer)])


def fromiter(iter: Any, dtype: Any, count: Any = -1, **kwargs: Any) -> Any:
    if count != -1 or kwargs or not (dtype is float or dtype is np.float64):
        return call_unknown(np.fromiter, iter, dtype, count, **kwargs)
    return np.array([float(item) for item in iter])


def index_trick(self: Any, key: Any, /) -> Any:
    """`np.r_[key]` and `np.c_[key]`, for arrays, lists and numbers."""
    parts = key if type(key) is tuple else (key,)
    is_plain = all([_is_numeric(part) for part in parts]) and len(parts) > 0
    if not is_plain or not (self is np.r_ or self is np.c_):
        return call_unknown(type(self).__getitem__, self, key)
    arrays = [part if is_number(part) else np.asarray(part) for part in parts]
    dtype = np.result_type(*arrays)
    arrays = [np.array(part, dtype, ndmin=1) for part in arrays]
    if self is np.r_:
        return np.concatenate(arrays)
    return np.concatenate([part[:, None] if part.ndim == 1 else part for part in arrays], axis=-1)


def grid(self: Any, key: Any, /) -> Any:
    if self is np.mgrid:
        return dense_grid(key)
    return open_grid(key) if self is np.ogrid else call_unknown(type(self).__getitem__, self, key)


def _is_square(arr: Any) -> bool:
    return type(arr) is np.ndarray and arr.ndim == 2 and arr.shape[0] == arr.shape[1]


def diag_indices_from(arr: Any) -> Any:
    return np.diag_indices(len(arr)) if _is_square(arr) else call_unknown(np.diag_indices_from, arr)


def triu_indices_from(arr: Any, k: Any = 0) -> Any:
    return np.triu_indices(len(arr), k) if _is_square(arr) else call_unknown(np.triu_indices_from, arr, k)


def tril_indices_from(arr: Any, k: Any = 0) -> Any:
    return np.tril_indices(len(arr), k) if _is_square(arr) else call_unknown(np.tril_indices_from, arr, k)


def _enumerated(arr: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
    for index in _indices(arr.shape):
        yield index, arr[index]


def ndenumerate(arr: Any) -> Any:
    return _NDENUMERATE(arr, _enumerated(arr)) if type(arr) is np.ndarray else call_unknown(np.ndenumerate, arr)


def integer_ratio(method: Any) -> Any:
    """A body for `as_integer_ratio`, by which `Fraction` and `statistics` take a float apart."""

    def body(self: Any, /) -> Any:
        if _native.is_following() and _native.is_wrapped(_native.to_tensor(self)):
            raise TypeError(
                "a derivative cannot pass through as_integer_ratio, which Fraction and the statistics module use. "
                "Use NumPy's functions"
            )
        return method(self)

    return body


def contains(self: Any, value: Any, /) -> bool:
    return bool(np.any(self == value))


# These cannot tell a list of numbers from its array, if it is their only argument or, for the second, their first.
CONVERTERS = frozenset((np.array, np.asarray))
SUMMARIES = frozenset((
    np.average, np.cumsum, np.diff, np.histogram, np.max, np.mean, np.median, np.min, np.percentile, np.quantile,
    np.std, np.sum, np.var,
))  # fmt: skip


def call_on_numbers(function: Any, items: Any, /, *args: Any, **kwargs: Any) -> Any:
    return call_outside(function, call_outside(_numbers_in, items), *args, **kwargs)


def call_on_followed(function: Any, items: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(call_outside(_numbers_in, items), *args, **kwargs)
