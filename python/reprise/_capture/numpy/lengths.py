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

LONGEST = 1 << 22  # The most rows of a new array.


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


# Masks.


def is_array(value: Any) -> bool:
    return type(value) is np.ndarray


def _is_mask(value: Any) -> bool:
    return is_array(value) and value.dtype.kind == "b" and value.ndim > 0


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
        if _is_mask(part) and not any([is_array(other) for other in parts[axis + 1 :]]):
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
    return _count_in_key(a, key) if is_array(value) and value.ndim > 0 else None


def _count_true(a: Any, /) -> int | None:
    return int(np.count_nonzero(a)) if is_array(a) and a.ndim > 0 and a.size > 0 and a.dtype.kind in "biuf" else None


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


def settings_in(args: tuple[Any, ...], kwargs: dict[str, Any], names: tuple[str, ...], positional: int) -> Any:
    """The arguments after an array, by name. None if there are others, or no array."""
    if not args or not is_array(args[0]) or len(args) > positional + 1:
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
    settings = settings_in(args, kwargs, ("axis", "keepdims") if name == "mean" else ("axis", "keepdims", "ddof"), 1)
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
    settings = settings_in(args, kwargs, ("axis", "weights"), 2)
    if settings is not None and is_array(settings.get("weights")):
        return _weighted_average(args[0], settings["weights"], settings.get("axis"))
    return _reduce("mean", original, args, kwargs) if settings is not None else original(*args, **kwargs)


# Shapes and views.


def _size(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs or not is_array(args[0]):
        return original(*args, **kwargs)
    return _product(args[0].shape)


def _shape(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return args[0].shape if len(args) == 1 and not kwargs and is_array(args[0]) else original(*args, **kwargs)


def _along(a: Any, axis: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * (axis % a.ndim), part)


def _flip(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    settings = settings_in(args, kwargs, ("axis",), 1)
    if settings is not None and settings.get("axis") is None:
        return args[0][(slice(None, None, -1),) * args[0].ndim]
    if settings is not None and _is_axis(settings["axis"], args[0]):
        return args[0][_along(args[0], settings["axis"], slice(None, None, -1))]
    return original(*args, **kwargs)


def _diff(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    settings = settings_in(args, kwargs, ("axis",), 0)
    if settings is None or not _is_axis(settings.get("axis", -1), args[0]) or args[0].dtype.kind == "b":
        return original(*args, **kwargs)
    a, axis = args[0], settings.get("axis", -1)
    later, earlier = _along(a, axis, slice(1, None)), _along(a, axis, slice(None, -1))
    return a[later] - a[earlier]


def regrouped(a: Any, row_shape: tuple[int, ...]) -> Any:
    """Capture gives a view of the elements as rows of this shape, if they are dense and fill those. Otherwise None."""
    return None


def is_dense(a: Any) -> bool:
    return regrouped(a, ()) is not None


def _reshape(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Covers a vector that only gains axes of one element, and a dense array whose new rows have a fixed shape."""
    shape = args[1] if len(args) == 2 and type(args[1]) is tuple else args[1:]
    is_plain = not kwargs and shape and is_array(args[0]) and (len(args) == 2 or original is not np.reshape)
    if not is_plain or not all([type(n) is int for n in shape]):
        return original(*args, **kwargs)
    a, count, row_shape = args[0], shape[0], shape[1:]
    long = [n for n in shape if n != 1] if a.ndim == 1 else []
    if len(long) == 1:
        key = tuple([None if n == 1 else slice(None) for n in shape])
        return a[key] if long[0] == -1 or long[0] == len(a) else original(*args)
    if len(row_shape) == 1 and row_shape[0] == -1 and count > 0:
        row_shape = (_product(a.shape) // count,)
    rows = regrouped(a, row_shape) if all([0 < n <= LONGEST for n in row_shape]) and len(row_shape) < 3 else None
    return rows if rows is not None and (count == -1 or count == len(rows)) else original(*args)


def _ravel(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs or not is_array(args[0]):
        return original(*args, **kwargs)
    flat = regrouped(args[0], ())
    if flat is not None and original is not np.ndarray.flatten:
        return flat
    # One row is contiguous whatever its stride, and NumPy then gives a view.
    if flat is None and len(args[0]) > 1:
        flat = regrouped(args[0].copy(), ())
    return flat.copy() if flat is not None else original(*args)


def stretch(names: str, body: Any, probe: Any = None, counts_data: bool = False, cuts: bool = True) -> None:
    for name in names.split():
        for owner in (np, np.ndarray):
            if name in vars(owner):
                STRETCHERS[vars(owner)[name]] = body, probe, counts_data
                if not cuts:
                    UNCUT.add(vars(owner)[name])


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

    stretch("__getitem__", _get_chosen, _count_in_key, counts_data=True)
    stretch("__setitem__", _set_chosen, _count_assigned, counts_data=True)
    stretch("nonzero where", _nonzero, _count_true, counts_data=True)
    stretch("flatnonzero", _flatnonzero, _count_true, counts_data=True)
    for name in ("unique", "argwhere", "bincount", "extract"):
        STRETCHERS[vars(np)[name]] = None, _size_of_result(vars(np)[name]), True
    for names, body in (("mean", _mean), ("var", _var), ("std", _std), ("average", _average), ("size", _size)):
        stretch(names, body, cuts=False)
    for names, body in (("flip", _flip), ("diff", _diff), ("reshape", _reshape), ("ravel flatten", _ravel)):
        stretch(names, body)
    STRETCHERS[np.shape] = _shape, None, False
    UNCUT.add(np.shape)
