"""Bodies that stand in for NumPy's calls once a length varies, so that one recording serves every length.

Each takes the call that it stands for, and then that call's arguments. It reads lengths as numbers, takes slices, and
makes only calls whose entries are elastic. In any case that it does not cover, errors included, it makes the original
call, which then holds for the present lengths only.

A region may end wherever a length is read or a slice is taken. So that does not happen inside a `for` here, which would
close that loop; and after it nothing slices an earlier tuple or takes an axis from a variable, which would not link.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from reprise import _core
from reprise._capture.numpy.entries import add

__tracebackhide__ = True

rp: Any = _core

# By callable: its body, or None if it is to run for real; what gives the size that it depends on, if no operand's
# length does; and whether the data decides that size.
STRETCHERS: dict[Any, tuple[Callable[..., Any] | None, Callable[..., Any] | None, bool]] = {}

# Those of the calls whose bodies only read lengths. They do not end a region that holds a transform.
UNCUT: set[Any] = set()

# An array is made as long as a slice of one of these, whose own length is its bound. They are never written to.
_SHORT_RULER = np.zeros(1 << 12, bool)
_MIDDLE_RULER = np.zeros(1 << 16, bool)
_LONG_RULER = np.zeros(1 << 22, bool)
_LONGEST = len(_LONG_RULER)
_MOST_PARTS = 8


# The entries that only these bodies use, each with what NumPy does and what the engine does.


def _packed(mask: Any) -> Any:
    """As long as the mask. It starts with the positions of its true elements, and ends with their count less one."""
    positions, packed = np.flatnonzero(mask), np.empty(len(mask), np.intp)
    packed[: len(positions)] = positions
    packed[-1:] = len(positions) - 1
    return packed


def _statistic(a: Any, count: int, name: str, axis: Any, ddof: int, keepdims: bool) -> Any:
    return getattr(a, name)(axis, keepdims=keepdims, **({} if name == "mean" else {"ddof": ddof}))


def _statistic_body(a: Any, count: Any, name: str, axis: Any, ddof: int, keepdims: bool) -> Any:
    a = a if a.dtype.kind in "fc" else a.astype(float)
    if name == "mean":
        return rp.sum(a, axis, keepdims=keepdims) / count
    gaps = a - rp.sum(a, axis, keepdims=True) / count
    if name == "std" and rp.capture.order_of(a):  # A norm has a derivative where all the gaps are zero.
        return rp.linalg.vector_norm(gaps, axis=axis, keepdims=keepdims) / rp.sqrt(count - ddof)
    squares = rp.square(gaps.real) + rp.square(gaps.imag) if a.dtype.kind == "c" else rp.square(gaps)
    variance = rp.sum(squares, axis, keepdims=keepdims) / (count - ddof)
    return rp.sqrt(variance) if name == "std" else variance


def _weighted_average(a: Any, weights: Any, axis: Any) -> Any:
    return np.average(a, axis, weights)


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


# Masks.


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray


def _is_mask(value: Any) -> bool:
    return _is_array(value) and value.dtype.kind == "b" and value.ndim > 0


def _are_equal(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return len(shape) == len(other) and all([extent == same for extent, same in zip(shape, other, strict=False)])


def _flat_positions(mask: Any) -> Any:
    flat = mask if mask.ndim == 1 else mask.ravel()
    packed = _packed(flat)
    return packed[: int(packed[-1]) + 1] if len(packed) else packed


def _positions(mask: Any) -> tuple[Any, ...]:
    flat, inner = _flat_positions(mask), []
    for axis in range(mask.ndim - 1, 0, -1):
        inner.append(flat % mask.shape[axis])
        flat = flat // mask.shape[axis]
    return (flat, *inner[::-1])


def _around_mask(key: Any) -> Any:
    """The parts of an index before its one mask, that mask, and the parts after it. None for other indices."""
    parts = key if type(key) is tuple else (key,)
    for axis, part in enumerate(parts):
        if _is_mask(part) and not any([_is_array(other) for other in parts[axis + 1 :]]):
            return parts[:axis], part, parts[axis + 1 :]
        if type(part) is not int and type(part) is not slice:
            break
    return None


def _with_positions(a: Any, key: Any) -> tuple[Any, ...] | None:
    """The same index with positions for its one mask, or None unless that mask fits."""
    found = _around_mask(key)
    if found is None:
        return None
    before, mask, after = found
    positions = _positions(mask)
    fits = _are_equal(a.shape[len(before) : len(before) + mask.ndim], mask.shape)
    return (*before, *positions, *after) if fits else None


def _get_chosen(original: Any, a: Any, key: Any) -> Any:
    if _is_mask(key) and key.ndim > 1 and _are_equal(key.shape, a.shape):
        return a.ravel()[_flat_positions(key)]
    index = _with_positions(a, key)
    return original(a, key if index is None else index)


def _set_chosen(original: Any, a: Any, key: Any, value: Any) -> None:
    index = _with_positions(a, key)
    mask = key[0] if type(key) is tuple and len(key) == 1 else key
    # NumPy has rules and errors of its own for a mask that takes every axis.
    if index is not None and _is_mask(mask) and mask.ndim == a.ndim and not _are_equal(value.shape, index[0].shape):
        index = None
    original(a, key if index is None else index, value)


def _count_in_key(a: Any, key: Any) -> int:
    return sum(int(np.count_nonzero(part)) for part in (key if type(key) is tuple else (key,)) if _is_mask(part))


def _count_assigned(a: Any, key: Any, value: Any) -> int | None:
    """A single value needs no count."""
    return _count_in_key(a, key) if _is_array(value) and value.ndim > 0 else None


def _count_true(a: Any, /) -> int | None:
    return int(np.count_nonzero(a)) if _is_array(a) and a.ndim > 0 and a.size > 0 and a.dtype.kind in "biuf" else None


def _as_mask(a: Any) -> Any:
    return a if a.dtype.kind == "b" else a != 0


def _nonzero(original: Any, a: Any) -> Any:
    return tuple([positions.copy() for positions in _positions(_as_mask(a))])


def _flatnonzero(original: Any, a: Any) -> Any:
    return _flat_positions(_as_mask(a)).copy()


def _size_of_result(function: Any) -> Callable[..., int]:
    def probe(*args: Any, **kwargs: Any) -> int:
        result = function(*args, **kwargs)
        return len(result[0] if isinstance(result, tuple) else result)

    return probe


# Statistics.


def _settings(args: tuple[Any, ...], kwargs: dict[str, Any], names: tuple[str, ...], positional: int) -> Any:
    """The arguments after an array, by name. None if there are others, or no array."""
    if not args or not _is_array(args[0]) or len(args) > positional + 1:
        return None
    settings = dict(zip(names, args[1:], strict=False))
    for name, value in kwargs.items():
        if name not in names or name in settings:
            return None
        settings[name] = value
    return settings


def _is_axis(axis: Any, a: Any) -> bool:
    return type(axis) is int and -a.ndim <= axis < a.ndim


def _product(shape: tuple[int, ...]) -> int:
    return shape[0] * _product(shape[1:]) if len(shape) > 1 else shape[0] if shape else 1


def _reduce(name: str, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    settings = _settings(args, kwargs, ("axis", "keepdims") if name == "mean" else ("axis", "keepdims", "ddof"), 1)
    if settings is not None:
        a = args[0]
        shape, axis, ddof = a.shape, settings.get("axis"), settings.get("ddof", 0)
        keepdims = settings.get("keepdims", False)
        if (axis is None or _is_axis(axis, a)) and type(ddof) is int and type(keepdims) is bool:
            count = _product(shape) if axis is None else shape[axis]
            if count > ddof >= 0:
                return _statistic(a, count, name, axis, ddof, keepdims)
    return original(*args, **kwargs)


def _mean(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _reduce("mean", original, args, kwargs)


def _var(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _reduce("var", original, args, kwargs)


def _std(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _reduce("std", original, args, kwargs)


def _average(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    settings = _settings(args, kwargs, ("axis", "weights"), 2)
    if settings is not None and _is_array(settings.get("weights")):
        return _weighted_average(args[0], settings["weights"], settings.get("axis"))
    return _reduce("mean", original, args, kwargs) if settings is not None else original(*args, **kwargs)


# Shapes and views.


def _size(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs or not _is_array(args[0]):
        return original(*args, **kwargs)
    return _product(args[0].shape)


def _shape(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return args[0].shape if len(args) == 1 and not kwargs and _is_array(args[0]) else original(*args, **kwargs)


def _along(a: Any, axis: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * (axis % a.ndim), part)


def _flip(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    settings = _settings(args, kwargs, ("axis",), 1)
    if settings is not None and settings.get("axis") is None:
        return args[0][(slice(None, None, -1),) * args[0].ndim]
    if settings is not None and _is_axis(settings["axis"], args[0]):
        return args[0][_along(args[0], settings["axis"], slice(None, None, -1))]
    return original(*args, **kwargs)


def _diff(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    settings = _settings(args, kwargs, ("axis",), 0)
    if settings is None or not _is_axis(settings.get("axis", -1), args[0]) or args[0].dtype.kind == "b":
        return original(*args, **kwargs)
    a, axis = args[0], settings.get("axis", -1)
    later, earlier = _along(a, axis, slice(1, None)), _along(a, axis, slice(None, -1))
    return a[later] - a[earlier]


def regrouped(a: Any, row_shape: tuple[int, ...]) -> Any:
    """Capture gives a view of the elements as rows of this shape, if they are dense and fill those. Otherwise None."""
    return None


def _is_dense(a: Any) -> bool:
    return regrouped(a, ()) is not None


def _reshape(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Covers a vector that only gains axes of one element, and a dense array whose new rows have a fixed shape."""
    shape = args[1] if len(args) == 2 and type(args[1]) is tuple else args[1:]
    is_plain = not kwargs and shape and _is_array(args[0]) and (len(args) == 2 or original is not np.reshape)
    if not is_plain or not all([type(n) is int for n in shape]):
        return original(*args, **kwargs)
    a, count, row_shape = args[0], shape[0], shape[1:]
    long = [n for n in shape if n != 1] if a.ndim == 1 else []
    if len(long) == 1:
        key = tuple([None if n == 1 else slice(None) for n in shape])
        return a[key] if long[0] == -1 or long[0] == len(a) else original(*args)
    if len(row_shape) == 1 and row_shape[0] == -1 and count > 0:
        row_shape = (_product(a.shape) // count,)
    rows = regrouped(a, row_shape) if all([0 < n <= _LONGEST for n in row_shape]) and len(row_shape) < 3 else None
    return rows if rows is not None and (count == -1 or count == len(rows)) else original(*args)


def _ravel(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs or not _is_array(args[0]):
        return original(*args, **kwargs)
    flat = regrouped(args[0], ())
    if flat is not None and original is not np.ndarray.flatten:
        return flat
    # One row is contiguous whatever its stride, and NumPy then gives a view.
    if flat is None and len(args[0]) > 1:
        flat = regrouped(args[0].copy(), ())
    return flat.copy() if flat is not None else original(*args)


# New arrays.


def _filled(value: Any, length: int, row_shape: tuple[int, ...], dtype: Any) -> Any:
    ruler = _SHORT_RULER if length <= 1 << 12 else _MIDDLE_RULER if length <= 1 << 16 else _LONG_RULER
    return _rows_of(value, ruler[:length], row_shape, dtype)


def _is_length(value: Any) -> bool:
    return (type(value) is int or type(value) is np.int64) and 0 < int(value) <= _LONGEST


def _is_numeric(dtype: Any) -> bool:
    if type(dtype) is type:
        return dtype is float or dtype is int or dtype is complex or dtype is bool or issubclass(dtype, np.floating)
    return isinstance(dtype, np.dtype) and dtype.kind in "biufc" and dtype == dtype.name


def _is_numeric_array(value: Any) -> bool:
    return _is_array(value) and value.ndim > 0 and _is_numeric(value.dtype)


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
    settings = _settings(args, kwargs, ("dtype",), 1)
    if settings is None or not _is_numeric(args[0].dtype) or not _is_numeric(settings.get("dtype", float)):
        return original(*args, **kwargs)
    return _filled_like(args[0], 1 if original is np.ones_like else 0, settings.get("dtype", args[0].dtype))


def _length_of_range(*bounds: Any) -> int | None:
    length = bounds[-1] - sum(bounds[:-1]) if len(bounds) < 3 and all(type(bound) is int for bound in bounds) else 0
    return length if _is_length(length) else None


def _arange(original: Any, /, *bounds: Any) -> Any:
    start, stop = bounds if len(bounds) == 2 else (0, bounds[0])
    if type(start) is not int or type(stop) is not int or not _is_length(stop - start) or abs(start) > _LONGEST:
        return original(*bounds)
    return _filled(1, stop - start, (), np.intp).cumsum() + (start - 1)


def _keeps_dtype(number: Any, dtype: Any) -> bool:
    if type(number) is int:
        return dtype.char in "dl" and -(2**53) < number < 2**53
    return dtype.char == "d" if type(number) is float else type(number) is dtype.type


def _width(first: Any, *rest: Any) -> int:
    return (len(first) if _is_array(first) else 1) + (_width(*rest) if rest else 0)


def _store(result: Any, start: int, first: Any, *rest: Any) -> None:
    stop = start + _width(first)
    result[slice(start, stop) if _is_array(first) else start] = first
    if rest:
        _store(result, stop, *rest)


def _have_rows(row_shape: tuple[int, ...], first: Any, *rest: Any) -> bool:
    """NumPy follows the order of parts that are not row-major."""
    has_them = first.ndim == 2 and _is_dense(first) and first.shape[1] == row_shape[0]
    return has_them and (not rest or _have_rows(row_shape, *rest))


def _joined(parts: Any, rank: int = 1) -> Any:
    """Arrays of one dtype end to end: matrices, or vectors and numbers that leave that dtype as it is. Else None."""
    arrays = [part for part in parts if _is_array(part)]
    if not arrays or len(parts) > _MOST_PARTS or not all([_is_numeric_array(a) and a.ndim == rank for a in arrays]):
        return None
    dtype = arrays[0].dtype
    if not all([part.dtype == dtype if _is_array(part) else rank == 1 and _keeps_dtype(part, dtype) for part in parts]):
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
    is_list = type(part) is list and 0 < len(part) <= _MOST_PARTS and not any([_is_array(item) for item in part])
    return part if is_list else [part if _is_array(part) else None]


def _parts_in(args: tuple[Any, ...]) -> Any:
    is_short = len(args) == 1 and type(args[0]) in (tuple, list) and 0 < len(args[0]) <= _MOST_PARTS
    return args[0] if is_short else None


def _is_along_rows(kwargs: dict[str, Any]) -> bool:
    return not kwargs or (len(kwargs) == 1 and type(kwargs.get("axis")) is int and kwargs["axis"] == 0)


def _concatenate(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    parts, result = _parts_in(args), None
    if parts is not None and (not kwargs if original is np.hstack else _is_along_rows(kwargs)):
        has_rows = original is not np.hstack and _is_array(parts[0]) and parts[0].ndim == 2
        result = _joined(parts, 2) if has_rows else _joined([item for part in parts for item in _items(part)])
    return result if result is not None else original(*args, **kwargs)


def _vstack(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    parts, result = _parts_in(args), None
    if parts is not None and not kwargs and any([_is_array(part) and part.ndim == 2 for part in parts]):
        result = _joined([part[None].copy() if _is_array(part) and part.ndim == 1 else part for part in parts], 2)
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


def _stretch(names: str, body: Any, probe: Any = None, counts_data: bool = False) -> None:
    for name in names.split():
        for owner in (np, np.ndarray):
            if name in vars(owner):
                STRETCHERS[vars(owner)[name]] = body, probe, counts_data


def install() -> None:
    add("", _packed, rp.capture.pack_positions, "mask", "operand", "elastic packs")
    add("", _statistic, _statistic_body, roles="operand operand setting", traits="elastic")
    add(
        "",
        _weighted_average,
        lambda a, weights, axis: rp.average(a, axis, weights),
        roles="operand operand setting",
        traits="elastic",
    )
    add("", _rows_of, _rows_body, roles="operand operand setting", traits="elastic")
    add("", _filled_like, _like_body, traits="elastic")

    _stretch("__getitem__", _get_chosen, _count_in_key, counts_data=True)
    _stretch("__setitem__", _set_chosen, _count_assigned, counts_data=True)
    _stretch("nonzero where", _nonzero, _count_true, counts_data=True)
    _stretch("flatnonzero", _flatnonzero, _count_true, counts_data=True)
    for name in ("unique", "argwhere", "bincount", "extract"):
        STRETCHERS[vars(np)[name]] = None, _size_of_result(vars(np)[name]), True
    _stretch("zeros ones empty", _make, _first_length)
    _stretch("full", _full, _first_length)
    _stretch("arange", _arange, _length_of_range)
    for names, body in (
        ("mean", _mean), ("var", _var), ("std", _std), ("average", _average), ("size", _size), ("flip", _flip),
        ("diff", _diff), ("reshape", _reshape), ("zeros_like ones_like empty_like", _make_like),
        ("ravel flatten", _ravel), ("concatenate hstack", _concatenate), ("vstack", _vstack), ("append", _append),
        ("column_stack", _column_stack),
    ):  # fmt: skip
        _stretch(names, body)
    STRETCHERS[np.shape] = _shape, None, False
    only_reading = (_mean, _var, _std, _average, _size, _shape, _make_like)
    UNCUT.update(call for call, (body, _, _) in STRETCHERS.items() if body in only_reading)
