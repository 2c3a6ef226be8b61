"""The entries for NumPy's functions and methods that make, view, rearrange and combine arrays."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from reprise import _core
from reprise._capture.numpy import bodies
from reprise._capture.numpy.entries import (
    Body,
    add,
    alike,
    cast,
    functions,
    leave_wild_conversion,
    methods,
    prefer_faster_numpy,
    prefer_numpy,
    require,
    require_all,
    require_exact_as_floats,
)
from reprise._capture.numpy.fitting import converted, require_fit, stored
from reprise._capture.numpy.limits import LONGEST_SORT, MANY_ELEMENTS, UNTOUCHED_BYTES

rp: Any = _core


def _array(
    object: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, subok: Any = False, ndmin: int = 0
) -> Any:
    array = converted(object, dtype)
    return array.reshape((1,) * (ndmin - array.ndim) + array.shape)


def _zeros(shape: Any, dtype: Any = None, order: Any = None) -> Any:
    """NumPy touches no page of a large array."""
    extents = shape if isinstance(shape, (tuple, list)) else [shape]
    if not any(isinstance(extent, rp.Tensor) for extent in extents):
        prefer_faster_numpy(math.prod(map(int, extents)) * np.dtype(dtype).itemsize >= UNTOUCHED_BYTES)
    return rp.full(shape, 0, dtype or float)


def _empty_like(prototype: Any, dtype: Any = None, order: Any = None, subok: Any = True, shape: Any = None) -> Any:
    like = rp.asarray(prototype)
    return _zeros(like.shape if shape is None else shape, like.dtype if dtype is None else dtype)


def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = None, subok: Any = True, shape: Any = None
) -> Any:
    a = rp.asarray(a)
    return rp.full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)


def _filled_like(value: int) -> Body:
    return lambda a, dtype=None, order=None, subok=True, shape=None: _full_like(a, value, dtype, shape=shape)


def _reshape(a: Any, shape: Any, order: str = "C", *, copy: Any = None) -> Any:
    require(order in ("C", "F"))
    if order == "C":
        return rp.reshape(a, shape)
    return rp.reshape(rp.transpose(a), shape[::-1] if type(shape) in (tuple, list) else shape).T


def _ravel(a: Any, order: str = "C") -> Any:
    return _reshape(a, -1, order)


def _at_least(rank: int) -> Body:
    def body(*arys: Any) -> Any:
        widened = [getattr(rp, f"atleast_{rank}d")(array) for array in arys]
        return widened if len(arys) > 1 else widened[0]

    return body


def _install_making() -> None:
    functions("array asarray asanyarray", _array, traits="elastic")
    functions("ascontiguousarray asfortranarray", lambda a, dtype=None: _array(a, dtype, ndmin=1))
    functions("copy", lambda a, order=None, subok=False: a, traits="elastic")
    methods("copy __copy__", lambda a, order=None: a, traits="elastic")
    methods(
        "astype", lambda a, dtype, order=None, casting=None, subok=True, copy=True: cast(a, dtype), traits="elastic"
    )
    functions("astype", lambda x, dtype, *, copy=True: cast(x, dtype), traits="elastic")
    functions("zeros empty", _zeros, roles="setting", traits="fills")
    functions("ndarray", _zeros, "shape dtype * order", "setting", "fills")
    functions("ones", lambda shape, dtype=None, order=None: rp.full(shape, 1, dtype or float), "", "setting", "fills")
    functions("empty_like", _empty_like, traits="fills")
    functions("zeros_like", _filled_like(0), traits="fills")
    functions("ones_like", _filled_like(1), traits="fills")
    functions(
        "full",
        lambda shape, fill_value, dtype=None, order=None: rp.full(shape, fill_value, dtype),
        "",
        "setting operand setting",
        "fills",
    )
    functions("full_like", _full_like, roles="operand operand setting", traits="fills")
    functions("linspace", _linspace, roles="operand operand setting")
    alike("logspace", "start stop num endpoint base dtype", "operand operand setting")
    alike("geomspace", "start stop num endpoint dtype", "operand operand setting")
    functions("meshgrid", rp.meshgrid, "... indexing sparse", "operand")
    alike("diag", "v k")
    functions("tril", lambda m, k=0: rp.tril(m, k))
    functions("triu", lambda m, k=0: rp.triu(m, k))
    alike("vander", "x N increasing")
    functions("diagflat", lambda v, k=0: rp.diag(rp.ravel(v), k))
    constants = """
        arange eye identity tri indices triu_indices tril_indices diag_indices hanning hamming blackman bartlett kaiser
    """
    functions(constants, None, roles="setting", traits="constant")
    add("numpy.mgrid", bodies.dense_grid, None, roles="setting", traits="constant")
    add("numpy.ogrid", bodies.open_grid, None, roles="setting", traits="constant")


def _install_views() -> None:
    functions("shape size", None, traits="describes")
    functions("ndim iscomplexobj isrealobj isscalar", None, traits="describes elastic")
    functions("result_type", None, roles="operand", traits="describes elastic")
    functions("broadcast_shapes promote_types can_cast issubdtype", None, roles="setting", traits="describes")
    for name, measure in (("__len__", "length"), ("shape", "shape"), ("ndim", "rank elastic")):
        methods(name, None, traits=f"describes {measure}")
    methods("size nbytes", None, traits="describes")
    methods("dtype itemsize", None, traits="describes elastic")
    methods("T mT swapaxes transpose", None, traits="elastic")
    methods("diagonal view", None)
    methods("squeeze", rp.squeeze, "a axis")
    functions("split array_split hsplit vsplit dsplit unstack rollaxis diagonal", None)
    functions("sliding_window_view", None, module=np.lib.stride_tricks)
    for name, parameters in (
        ("transpose permute_dims", "a axes"), ("matrix_transpose fliplr flipud", "m"), ("swapaxes", "a axis1 axis2"),
        ("moveaxis", "a source destination"), ("squeeze expand_dims flip", "a axis"), ("broadcast_to", "array shape"),
        ("rot90", "m k axes"),
    ):  # fmt: skip
        for each in name.split():
            keeps_axes = each in ("transpose", "permute_dims", "swapaxes", "moveaxis", "expand_dims")
            functions(each, getattr(rp, each), parameters, traits="elastic" if keeps_axes else "")
    functions("reshape", _reshape)
    methods(
        "reshape", lambda a, *shape, order="C", copy=None: _reshape(a, shape if len(shape) != 1 else shape[0], order)
    )
    functions("ravel", _ravel)
    methods("ravel", _ravel)
    methods("flatten", _ravel)
    for rank in (1, 2, 3):
        functions(f"atleast_{rank}d", _at_least(rank), roles="operand", traits="elastic")


def _set_item(a: Any, key: Any, value: Any) -> None:
    require_fit(value, a.dtype)
    leave_wild_conversion(value, a.dtype)
    a[key] = value


def _copy_to(dst: Any, src: Any, casting: Any = None, where: Any = True) -> None:
    dst[...] = src if where is True else rp.where(where, converted(src, dst.dtype), dst)


def _open_mesh(*args: Any) -> Any:
    require(all(rp.asarray(positions).dtype.kind in "iu" for positions in args))
    return rp.meshgrid(*args, indexing="ij", sparse=True)


def _within(positions: Any, count: int, mode: str) -> Any:
    require(mode in ("raise", "wrap", "clip"))
    if mode == "raise":
        return positions
    require((positions := rp.asarray(positions)).dtype.kind == "i" and count > 0)
    return cast(positions, np.int64) % count if mode == "wrap" else rp.clip(cast(positions, np.int64), 0, count - 1)


def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    count = (a := rp.asarray(a)).size if axis is None or a.ndim == 0 else a.shape[axis]
    if axis not in (None, 0, -a.ndim) and a.ndim > 1:  # The engine would gather into another memory order.
        prefer_faster_numpy(rp.asarray(indices).size * len(a) > MANY_ELEMENTS)
    return rp.take(a, _within(indices, count, mode), axis)


def _cycled(values: Any, count: int) -> Any:
    require((values := rp.ravel(values)).size > 0)
    return values if len(values) == count else rp.tile(values, -(-count // len(values)))[:count]


def _put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    positions, values = _within(rp.ravel(ind), a.size, mode), rp.ravel(stored(v, a.dtype))
    values = values if values.size == 1 else _cycled(values, len(positions))
    if a.ndim == 1:
        a[positions] = values
    else:
        a[rp.unravel_index(rp.where(positions < 0, positions + a.size, positions), a.shape)] = values


def _put_mask(a: Any, mask: Any, values: Any) -> None:
    values = _cycled(stored(values, a.dtype), a.size).reshape(a.shape)
    a[...] = rp.where(cast(mask, bool).reshape(a.shape), values, a)


def _place(arr: Any, mask: Any, vals: Any) -> None:
    require((vals := rp.ravel(stored(vals, arr.dtype))).size > 0)
    mask = cast(mask, bool).reshape(arr.shape)
    arr[...] = rp.where(mask, vals[(rp.cumsum(mask) - 1) % len(vals)].reshape(arr.shape), arr)


def _unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    return rp.unravel_index(indices, shape) if order == "C" else rp.unravel_index(indices, shape[::-1])[::-1]


def _fill_diagonal(a: Any, val: Any) -> None:
    rp.fill_diagonal(a, stored(val, a.dtype))


def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    rp.put_along_axis(arr, indices, stored(values, arr.dtype), axis)


def _install_items() -> None:
    methods("__getitem__", operator.getitem, "a key", "operand index", "elastic")
    methods("__setitem__", _set_item, roles="patched index operand", traits="elastic copies")
    methods("fill", lambda a, value: _set_item(a, ..., value), roles="patched operand", traits="elastic")
    for add_to in (functions, methods):
        add_to("put", _put, roles="written operand operand setting")
        add_to("take", _take, roles="operand operand setting")
    functions("putmask", _put_mask, roles="written operand", traits="piecemeal")
    functions("place", _place, roles="written operand", traits="piecemeal")
    functions("copyto", _copy_to, roles="written operand setting", traits="elastic copies piecemeal")
    functions("fill_diagonal", _fill_diagonal, roles="written operand", traits="piecemeal")
    functions("put_along_axis", _put_along_axis, roles="written operand operand setting")
    alike("take_along_axis", "arr indices axis", "operand operand setting")
    alike("nonzero flatnonzero argwhere", "a")
    functions(
        "compress", lambda condition, a, axis=None: rp.compress(condition, a, axis), roles="operand operand setting"
    )
    methods(
        "compress", lambda a, condition, axis=None: rp.compress(condition, a, axis), roles="operand operand setting"
    )
    functions("extract", lambda condition, arr: rp.compress(rp.ravel(condition), arr), roles="operand")
    functions("unravel_index", _unravel_index)
    functions("ix_", _open_mesh, roles="operand")
    alike("select", "condlist choicelist default", "operand")


def _concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = None) -> Any:
    parts = [cast(part, dtype) for part in arrays]
    return rp.concatenate(parts, axis) if axis is not None else rp.concatenate([part.ravel() for part in parts])


def _stack(arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = None) -> Any:
    return rp.stack([cast(part, dtype) for part in arrays], axis)


def _stacking(join: Body) -> Body:
    return lambda tup, *, dtype=None, casting=None: join(tup if dtype is None else [cast(part, dtype) for part in tup])


def _block(arrays: Any) -> Any:
    def depth_of(part: Any) -> int:
        return 1 + depth_of(part[0]) if type(part) is list else 0

    def rank_of(part: Any) -> int:
        return max(map(rank_of, part)) if type(part) is list else rp.asarray(part).ndim

    def join(part: Any, depth: int) -> Any:
        return rp.concatenate([join(item, depth - 1) for item in part], -depth) if depth else _array(part, ndmin=rank)

    rank = max(depth_of(arrays), rank_of(arrays))
    return join(arrays, depth_of(arrays))


def _position(obj: Any) -> Any:
    return int(obj) if isinstance(obj, np.integer) else obj


def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr, obj = rp.asarray(arr), _position(obj)
    prefer_faster_numpy(type(obj) is not int and arr.size > LONGEST_SORT)
    return rp.insert(arr, obj, converted(values, arr.dtype), axis)


def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, obj = rp.asarray(arr), _position(obj)
    prefer_faster_numpy(type(obj) is not int and arr.size > LONGEST_SORT)
    return rp.delete(arr, obj, axis)


def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    require_fit(constant_values, (array := rp.asarray(array)).dtype)
    return rp.pad(array, pad_width, mode, constant_values=constant_values)


def _install_joining() -> None:
    functions("concatenate", _concatenate, traits="piecemeal")
    functions("stack", _stack, traits="piecemeal")
    functions("vstack", _stacking(rp.vstack))
    functions("hstack", _stacking(rp.hstack))
    alike("dstack column_stack", "tup")
    functions("block", _block)
    alike("append", "arr values axis", "operand operand setting")
    functions("insert", _insert, roles="operand setting operand setting")
    functions("delete", _delete)
    functions("resize", lambda a, new_shape: rp.ravel(a)[np.resize(np.arange(rp.asarray(a).size), new_shape)])
    alike("tile", "A reps")
    alike("repeat", "a repeats axis")
    alike("roll", "a shift axis")
    functions("pad", _pad)


def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None, axis: Any = 0
) -> Any:
    """NumPy's versions differ on what lies between equal infinities."""
    require_all(rp.isfinite(rp.asarray(start)) | (start != stop))
    points = rp.linspace(start, stop, num, endpoint, dtype=dtype, axis=axis)
    if not retstep:
        return points
    require(num > 1)
    return points, rp.subtract(*(cast(end, rp.result_type(start, stop, 1.0)) for end in (stop, start))) / (
        num - bool(endpoint)
    )


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    require(type(subscripts) is str)
    return rp.einsum(subscripts, *operands)


def _dot(a: Any, b: Any) -> Any:
    a, b = rp.asarray(a), rp.asarray(b)
    product = rp.dot(a, b)
    if (a.ndim == 0) != (b.ndim == 0) and not _core.capture.is_wrapped(product):
        prefer_numpy(bool((b if a.ndim else a) == 0) and not rp.all(rp.isfinite(product)))  # BLAS skips a factor of 0.
    return product


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    """Where the points are out of order or infinite, the answer depends on how NumPy searches."""
    xp = rp.asarray(xp)
    if period is not None:
        prefer_faster_numpy(xp.size > LONGEST_SORT)
        period = abs(cast(period, float))
        x, xp, left, right = cast(x, float) % period, cast(xp, float) % period, None, None
        order = rp.argsort(xp)
        xp, fp = xp[order], rp.asarray(fp)[order]
        require_all(xp[:-1] < xp[1:])
        xp, fp = rp.concatenate([xp[-1:] - period, xp, xp[:1] + period]), rp.concatenate([fp[-1:], fp, fp[:1]])
    require_all((xp[:-1] <= xp[1:]) & rp.isfinite(xp[:-1]) & rp.isfinite(xp[1:]))
    return rp.interp(x, xp, fp, left, right)


def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    require((f := rp.asarray(f)).dtype.kind != "b")
    for spacing in map(rp.asarray, varargs):
        require_exact_as_floats(spacing)
        if spacing.ndim == 0 and edge_order == 2:
            require_all(spacing != 0)  # NumPy may divide one of Python's numbers by it.
    return rp.gradient(f, *varargs, axis=axis, edge_order=edge_order)


def _differences(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = rp.diff(rp.ravel(ary))
    if to_end is None and to_begin is None:
        return steps
    return rp.concatenate([rp.ravel(cast(part, steps.dtype)) for part in (to_begin, steps, to_end) if part is not None])


def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Any:
    if axis is not None or (axisa, axisb, axisc) == (-1, -1, -1):
        return rp.cross(a, b, axis=-1 if axis is None else axis)
    a, b = rp.moveaxis(a, axisa, -1), rp.moveaxis(b, axisb, -1)
    require(a.shape[-1] == b.shape[-1] == 3)
    return rp.moveaxis(rp.cross(a, b), -1, axisc)


def _install_products() -> None:
    for add_to in (functions, methods):
        add_to("dot", _dot, roles="operand", traits="elastic")
    alike("outer", "a b", "operand", "elastic")
    alike("vdot inner kron matvec vecmat", "a b", "operand")
    alike("vecdot", "a b * axis", "operand")
    functions("cross", _cross, roles="operand operand setting")
    alike("tensordot", "a b axes", "operand operand setting")
    functions("einsum", _einsum, roles="setting operand")
    alike("diff", "a n axis prepend append", "operand setting setting operand")
    functions("ediff1d", _differences, roles="operand")
    functions("gradient", _gradient)
    alike("trapezoid", "y x dx axis", "operand operand operand setting")
    functions("interp", _interp, roles="operand")
    alike("convolve correlate", "a v mode", "operand operand setting")


def install() -> None:
    _install_making()
    _install_views()
    _install_items()
    _install_joining()
    _install_products()
