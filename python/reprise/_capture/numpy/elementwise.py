"""The entries for operators, ufuncs and the methods of ufuncs."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from reprise import _core
from reprise._arrays.names import FUNCTIONS, REDUCTIONS, SCANS, UFUNCS
from reprise._capture.numpy.entries import Body, add, alike, cast, functions, methods, prefer_numpy_where, require
from reprise._capture.numpy.fitting import converted

rp: Any = _core

_ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "power", "matmul": "matmul", "lshift": "left_shift", "rshift": "right_shift",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
_COMPARISONS = {
    "lt": "less", "le": "less_equal", "eq": "equal", "ne": "not_equal", "gt": "greater", "ge": "greater_equal"
}  # fmt: skip
# For Python's own floats, the engine steps in to save a region only where it gives the very same bits.
_ON_NUMBERS = {
    "add": "computed", "sub": "computed", "mul": "computed", "truediv": "computed raises",
    "floordiv": "followed raises", "mod": "followed raises", "pow": "followed raises rounds",
}  # fmt: skip

_BODIES: dict[np.ufunc, Body] = {}
_ORDERLESS = (np.hypot, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_METHODS_ADAPT_NUMBERS = np.add.outer(np.ones(1, np.int8), 1).dtype == np.int8


def add_ufunc(name: str, ufunc: np.ufunc, function: Body) -> None:
    count = ufunc.nin

    def body(*args: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Any:
        operands = args[:count] if dtype is None else [converted(operand, dtype) for operand in args[:count]]
        require(dtype is None or np.dtype(dtype).kind != "b")
        out = args[count] if len(args) > count else out[0] if type(out) is tuple else out
        require(where is True or out is not None)
        result = function(*operands)
        if out is None:
            return result
        out[...] = result if where is True else rp.where(where, cast(result, out.dtype), out)
        return out

    _BODIES[ufunc] = function
    add(
        name,
        ufunc,
        body,
        " ".join(f"x{i + 1}" for i in range(count)) + " out * where dtype",
        "operand " * count + "written",
        "elastic rounds",
    )


def _fold(ufunc: np.ufunc, array: Any, axis: int) -> list[Any]:
    """The running results along a short axis, for a ufunc that has no reduction of its own."""
    rows = list(rp.moveaxis(array, axis, 0))
    require(0 < len(rows) <= 256)
    for index in range(1, len(rows)):
        rows[index] = _BODIES[ufunc](rows[index - 1], rows[index])
    return rows


def _fold_by_halves(ufunc: np.ufunc, array: Any, axis: int) -> Any:
    rows, odd_rows = rp.moveaxis(array, axis, 0), []
    require(len(rows) > 0)
    while (half := len(rows) // 2) > 0:
        odd_rows.extend(rows[2 * half :])
        rows = _BODIES[ufunc](rows[:half], rows[half : 2 * half])
    return functools.reduce(_BODIES[ufunc], odd_rows, rows[0])


def _reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False) -> Any:
    array = cast(array, dtype)
    if ufunc in REDUCTIONS:
        return getattr(rp, REDUCTIONS[ufunc])(array, axis if array.ndim else None, keepdims=keepdims)
    require(array.dtype.kind in "fc" or array.itemsize == 8)
    last = _fold_by_halves(ufunc, array, axis) if ufunc in _ORDERLESS else _fold(ufunc, array, axis)[-1]
    last = last if ufunc.identity is None else _BODIES[ufunc](last, ufunc.identity)
    return rp.expand_dims(last, axis) if keepdims else last


def _accumulate(ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None) -> Any:
    array = cast(array, dtype)
    if ufunc in SCANS:
        return getattr(rp, SCANS[ufunc])(array, axis)
    require(array.dtype.kind in "fc" or array.itemsize == 8)
    return rp.stack(_fold(ufunc, array, axis), axis)


def _operands(a: Any, b: Any) -> tuple[Any, Any]:
    """Those of a ufunc's method, in which later versions of NumPy let a Python number take the other's dtype."""
    if _METHODS_ADAPT_NUMBERS and not any(isinstance(x, (list, tuple)) for x in (a, b)):
        dtype = rp.result_type(a, b)
        a, b = (x if np.can_cast(rp.asarray(x).dtype, dtype) else converted(x, dtype) for x in (a, b))
    return rp.asarray(a), rp.asarray(b)


def _outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = _operands(a, b)
    return _BODIES[ufunc](a.reshape(a.shape + (1,) * b.ndim), b)


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any) -> None:
    """NumPy computes in the common dtype and converts each result, which only sometimes is to convert `b` first."""
    b = _operands(a, b)[1]
    require(ufunc in (np.add, np.subtract) and (a.dtype.kind in "fc" or b.dtype.kind in "biu"))
    require(a.dtype.kind != "b" or b.dtype.kind == "b")
    if a.dtype.kind in "iu" and rp.result_type(a, b).kind == "f":  # Mixed signs meet as floats.
        counts, steps = a[indices], b if ufunc is np.add else -b.astype(float)
        are_small = (steps >= 0) & (steps < 2**52 / (counts.size + 1))
        require(bool(rp.all(abs(counts.astype(float)) < 2**52) & rp.all(are_small)))
    rp.add_at(a, indices, cast(b, a.dtype) if ufunc is np.add else -cast(b, a.dtype))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return rp.clip(rp.asarray(a), min if a_min is None else a_min, max if a_max is None else a_max)


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    return rp.nonzero(condition) if x is None and y is None else rp.where(condition, x, y)


def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    return rp.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)


def _divmod(a: Any, b: Any) -> Any:
    return rp.floor_divide(a, b), rp.remainder(a, b)


def _power(a: Any, b: Any) -> Any:
    """For a scalar, `** 0.5` is C's `pow`, which differs from a square root at minus infinity and minus zero."""
    if type(b) is float and b == 0.5 and isinstance(a, (rp.Tensor, np.generic)) and a.ndim == 0 and a.dtype.kind == "f":
        return rp.sqrt(rp.where(a == -np.inf, np.inf, rp.asarray(a))) + 0.0
    if type(b) is int and b == -1 and isinstance(a, rp.Tensor) and a.ndim > 0 and a.dtype.kind == "c":
        return rp.reciprocal(a)
    is_of_bools = isinstance(a, rp.Tensor) and a.dtype.kind == "b"
    if is_of_bools and isinstance(b, rp.Tensor) and b.ndim == 0 and not _core.capture.is_batched(b) and b == 2:
        return rp.square(a)  # NumPy gives this another dtype, so a replay holds only while the test does.
    return _ufunc_power(a, b)


def _is_root(a: Any, b: Any) -> bool:
    """NumPy takes an array's square root, as the engine does for a constant 0.5. A replay repeats this test."""
    if not (isinstance(a, rp.Tensor) and a.ndim > 0 and a.dtype.kind == "f"):
        return False
    is_number = isinstance(b, rp.Tensor) and b.ndim == 0 and b.dtype.kind == "f" and not _core.capture.is_wrapped(b)
    return is_number and bool(b == 0.5)


def _ufunc_power(a: Any, b: Any) -> Any:
    return rp.sqrt(cast(a, rp.result_type(a, b))) if _is_root(a, b) else rp.power(a, b)


def _power_in_place(a: Any, b: Any) -> Any:
    return operator.ipow(a, 0.5 if _is_root(a, b) else b)


def _comparison(function: Body) -> Body:
    def body(a: Any, b: Any) -> Any:
        result = function(a, b)
        if result.ndim == 0 and rp.result_type(a, b).kind == "c":  # NumPy's scalars have their own order for NaN.
            prefer_numpy_where(rp.isnan(a) | rp.isnan(b), result)
        return result

    return body


def _log1p(x: Any) -> Any:
    if (x := rp.asarray(x)).dtype.kind == "c":  # NumPy adds the 1 first, which loses a small real part.
        prefer_numpy_where((x != 0) & (abs(x) < 2**-6), x)
    return rp.log1p(x)


def _reciprocal(x: Any) -> Any:
    if (x := rp.asarray(x)).dtype.kind in "biu":  # C does not say what integer an infinity becomes.
        prefer_numpy_where(x == 0, x)
    return rp.reciprocal(x)


def _reflected(function: Body) -> Body:
    return lambda a, b: function(b, a)


def _add_operator(function: Any, body: Body, parameters: str, roles: str, traits: str, binary: Any = None) -> None:
    """With it come the array's special methods, for code that calls them by name."""
    add("", function, body, parameters, roles, traits, binary)
    name = function.__name__.strip("_")
    for method, method_body in ((f"__{name}__", body), (f"__r{name}__", _reflected(body))):
        if (special := vars(np.ndarray).get(method)) is not None:
            add("", special, method_body, parameters, roles, "elastic operator")


def install() -> None:
    for name, function in _ARITHMETIC.items():
        binary = getattr(operator, f"__{name}__")
        _add_operator(
            binary,
            _power if name == "pow" else getattr(rp, function),
            "a b",
            "operand",
            f"elastic operator {_ON_NUMBERS.get(name, '')}",
        )
        in_place = getattr(operator, f"__i{name}__")
        _add_operator(
            in_place,
            _power_in_place if name == "pow" else in_place,
            "a b",
            "written operand",
            "elastic operator",
            binary,
        )
    for name, function in _COMPARISONS.items():
        body = getattr(rp, function) if name in ("eq", "ne") else _comparison(getattr(rp, function))
        _add_operator(getattr(operator, name), body, "a b", "operand", "elastic compares operator")
    for unary, body in (
        (operator.neg, rp.negative),
        (operator.pos, rp.positive),
        (operator.abs, rp.abs),
        (abs, rp.abs),
    ):
        _add_operator(unary, body, "a", "operand", "elastic operator computed")
    _add_operator(operator.invert, rp.invert, "a", "operand", "elastic operator")
    add("", pow, _power, "a b", "operand", "elastic operator followed raises rounds")
    _add_operator(divmod, _divmod, "a b", "operand", "elastic operator followed raises")
    functions("divmod", _divmod, roles="operand")

    own: dict[str, Body] = {"log1p": _log1p, "power": _ufunc_power, "reciprocal": _reciprocal}
    for name in UFUNCS:
        add_ufunc(f"numpy.{name}", getattr(np, name), own.get(name, getattr(rp, name)))
    for name, method, roles in (
        ("reduce", _reduce, "setting operand setting"),
        ("accumulate", _accumulate, "setting operand setting"),
        ("outer", _outer, "setting operand"),
        ("at", _at, "setting patched index operand"),
    ):
        add(f"ufunc.{name}", vars(np.ufunc)[name], method, roles=roles)

    functions("clip", _clip, roles="operand", traits="elastic")
    methods("clip", _clip, roles="operand", traits="elastic")
    functions("where", _where, roles="operand", traits="elastic")
    functions("nan_to_num", _nan_to_num, traits="elastic")
    functions("round around", rp.round, "a decimals", traits="elastic")
    methods("round", rp.round, "a decimals", traits="elastic")
    methods("conj conjugate", rp.conj, "a", traits="elastic")
    alike("real imag", "x")
    alike(" ".join(FUNCTIONS), "x", traits="elastic rounds")
    alike("angle", "z deg", traits="elastic")
    alike("isclose", "a b rtol atol equal_nan", "operand operand setting")
