"""The bodies that make or join arrays of any length. They keep to the rules in `lengths.py`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from reprise import _core
from reprise._capture.numpy.entries import add
from reprise._capture.numpy.lengths import LONGEST, is_array, is_dense, settings_in, stretch

__tracebackhide__ = True

rp: Any = _core

# An array is made as long as a slice of one of these, whose own length is its bound. They are never written to.
_SHORT_RULER = np.zeros(1 << 12, bool)
_MIDDLE_RULER = np.zeros(1 << 16, bool)
_LONG_RULER = np.zeros(LONGEST, bool)
_MOST_PARTS = 8

_stated_ruler: Any = None


@contextlib.contextmanager
def bounded_by(length: int) -> Iterator[None]:
    """For an export, whose one recording must take every length, and which reserves the room for each bound."""
    global _stated_ruler
    _stated_ruler = np.zeros(length, bool)
    try:
        yield
    finally:
        _stated_ruler = None


def _rows_of(value: Any, ruler: Any, row_shape: tuple[int, ...], dtype: Any) -> Any:
    return np.full((len(ruler), *row_shape), value, dtype)


def _rows_body(value: Any, ruler: Any, row_shape: tuple[int, ...], dtype: Any) -> Any:
    row = rp.full(row_shape, value, dtype)
    return rp.where(ruler[(..., *[None] * len(row_shape))], row, row)


def _filled_like(a: Any, value: int, dtype: Any) -> Any:
    return np.full_like(a, value, dtype)


def _like_body(a: Any, value: int, dtype: Any) -> Any:
    element = rp.full((), value, dtype)
    return rp.where(a == 0, element, element)


def _filled(value: Any, length: int, row_shape: tuple[int, ...], dtype: Any) -> Any:
    ruler = _stated_ruler
    if ruler is None or length > len(ruler):
        ruler = _SHORT_RULER if length <= 1 << 12 else _MIDDLE_RULER if length <= 1 << 16 else _LONG_RULER
    return _rows_of(value, ruler[:length], row_shape, dtype)


def _is_length(value: Any) -> bool:
    return (type(value) is int or type(value) is np.int64) and 0 < int(value) <= LONGEST


def _is_numeric(dtype: Any) -> bool:
    if type(dtype) is type:
        return dtype is float or dtype is int or dtype is complex or dtype is bool or issubclass(dtype, np.floating)
    return isinstance(dtype, np.dtype) and dtype.kind in "biufc" and dtype == dtype.name


def _is_numeric_array(value: Any) -> bool:
    return is_array(value) and value.ndim > 0 and _is_numeric(value.dtype)


def _first_length(shape: Any, /, *args: Any, **kwargs: Any) -> int | None:
    length = shape[0] if type(shape) is tuple and shape else shape
    return int(length) if _is_length(length) else None


def _make(original: Any, shape: Any, /, *args: Any, **kwargs: Any) -> Any:
    extents = shape if type(shape) is tuple else (shape,)
    dtype = args[0] if args else kwargs.get("dtype") if kwargs else float
    if len(args) + len(kwargs) > 1 or not _is_numeric(dtype) or not all([_is_length(n) for n in extents]):
        return original(shape, *args, **kwargs)
    return _filled(1 if original is np.ones else 0, extents[0], extents[1:], dtype)


def _full(original: Any, shape: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs or not _is_length(shape) or type(args[0]) not in (float, np.float64):
        return original(shape, *args, **kwargs)
    return _filled(args[0], shape, (), float)


def _make_like(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    settings = settings_in(args, kwargs, ("dtype",), 1)
    if settings is None or not _is_numeric(args[0].dtype) or not _is_numeric(settings.get("dtype", float)):
        return original(*args, **kwargs)
    return _filled_like(args[0], 1 if original is np.ones_like else 0, settings.get("dtype", args[0].dtype))


def _length_of_range(*bounds: Any) -> int | None:
    length = bounds[-1] - sum(bounds[:-1]) if len(bounds) < 3 and all(type(bound) is int for bound in bounds) else 0
    return length if _is_length(length) else None


def _arange(original: Any, /, *bounds: Any) -> Any:
    start, stop = bounds if len(bounds) == 2 else (0, bounds[0])
    if type(start) is not int or type(stop) is not int or not _is_length(stop - start) or abs(start) > LONGEST:
        return original(*bounds)
    return _filled(1, stop - start, (), np.intp).cumsum() + (start - 1)


def _keeps_dtype(number: Any, dtype: Any) -> bool:
    if type(number) is int:
        return dtype.char in "dl" and -(2**53) < number < 2**53
    return dtype.char == "d" if type(number) is float else type(number) is dtype.type


def _width(first: Any, *rest: Any) -> int:
    return (len(first) if is_array(first) else 1) + (_width(*rest) if rest else 0)


def _store(result: Any, start: int, first: Any, *rest: Any) -> None:
    stop = start + _width(first)
    result[slice(start, stop) if is_array(first) else start] = first
    if rest:
        _store(result, stop, *rest)


def _have_rows(row_shape: tuple[int, ...], first: Any, *rest: Any) -> bool:
    """NumPy follows the order of parts that are not row-major."""
    has_them = first.ndim == 2 and is_dense(first) and first.shape[1] == row_shape[0]
    return has_them and (not rest or _have_rows(row_shape, *rest))


def _joined(parts: Any, rank: int = 1) -> Any:
    """Arrays of one dtype end to end: matrices, or vectors and numbers that leave that dtype as it is. Else None."""
    arrays = [part for part in parts if is_array(part)]
    if not arrays or len(parts) > _MOST_PARTS or not all([_is_numeric_array(a) and a.ndim == rank for a in arrays]):
        return None
    dtype = arrays[0].dtype
    if not all([part.dtype == dtype if is_array(part) else rank == 1 and _keeps_dtype(part, dtype) for part in parts]):
        return None
    row_shape = () if rank == 1 else (arrays[0].shape[1],)
    total = _width(*parts)
    if not _is_length(total) or (rank == 2 and not _have_rows(row_shape, *parts)):
        return None
    result = _filled(0, total, row_shape, dtype)
    _store(result, 0, *parts)
    return result


def _items(part: Any) -> Any:
    """A short list counts as its numbers. Anything else in it makes `_joined` decline."""
    is_list = type(part) is list and 0 < len(part) <= _MOST_PARTS and not any([is_array(item) for item in part])
    return part if is_list else [part if is_array(part) else None]


def _parts_in(args: tuple[Any, ...]) -> Any:
    is_short = len(args) == 1 and type(args[0]) in (tuple, list) and 0 < len(args[0]) <= _MOST_PARTS
    return args[0] if is_short else None


def _is_along_rows(kwargs: dict[str, Any]) -> bool:
    return not kwargs or (len(kwargs) == 1 and type(kwargs.get("axis")) is int and kwargs["axis"] == 0)


def _concatenate(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    parts, result = _parts_in(args), None
    if parts is not None and (not kwargs if original is np.hstack else _is_along_rows(kwargs)):
        has_rows = original is not np.hstack and is_array(parts[0]) and parts[0].ndim == 2
        result = _joined(parts, 2) if has_rows else _joined([item for part in parts for item in _items(part)])
    return result if result is not None else original(*args, **kwargs)


def _vstack(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    parts, result = _parts_in(args), None
    if parts is not None and not kwargs and any([is_array(part) and part.ndim == 2 for part in parts]):
        result = _joined([part[None].copy() if is_array(part) and part.ndim == 1 else part for part in parts], 2)
    return result if result is not None else original(*args, **kwargs)


def _append(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = None
    if len(args) == 2 and not kwargs:
        result = _joined([item for x in args for item in (_items(x) if type(x) is list else [x])])
    elif len(args) == 2 and _is_along_rows(kwargs):
        result = _joined(args, 2)
    return result if result is not None else original(*args, **kwargs)


def _store_columns(result: Any, column: int, first: Any, *rest: Any) -> bool:
    if len(first) != len(result):
        return False
    result[:, column] = first
    return not rest or _store_columns(result, column + 1, *rest)


def _column_stack(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    parts = _parts_in(args)
    if parts is not None and not kwargs and all([_is_numeric_array(part) and part.ndim == 1 for part in parts]):
        first, count = parts[0], len(parts)
        if all([part.dtype == first.dtype for part in parts]) and _is_length(len(first)):
            result = _filled(0, len(first), (count,), first.dtype)
            if _store_columns(result, 0, *parts):
                return result
    return original(*args, **kwargs)


def install() -> None:
    add("", _rows_of, _rows_body, roles="operand operand setting", traits="elastic")
    add("", _filled_like, _like_body, traits="elastic")

    stretch("zeros ones empty", _make, _first_length)
    stretch("full", _full, _first_length)
    stretch("arange", _arange, _length_of_range)
    stretch("zeros_like ones_like empty_like", _make_like, cuts=False)
    stretch("concatenate hstack", _concatenate)
    stretch("vstack", _vstack)
    stretch("append", _append)
    stretch("column_stack", _column_stack)
