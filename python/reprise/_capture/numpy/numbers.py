"""The entries that turn NumPy's values into numbers, and those of Python's functions on numbers."""

from __future__ import annotations

import cmath
import functools
import math
from typing import Any

import numpy as np

from reprise import _core
from reprise._arrays.names import MATH
from reprise._capture.numpy.entries import Body, add, cast, functions, methods, require_all
from reprise._capture.numpy.fitting import converted

rp: Any = _core

_EXACT = ("fabs", "sqrt")  # The engine gives the very same bits, so it may step in to save a region.


def _double(x: Any) -> Any:
    return cast(x, float).reshape(())


def _on_doubles(name: str) -> Body:
    return lambda *x: getattr(rp, MATH[name])(*map(_double, x))


def _log(x: Any, base: Any = None) -> Any:
    return rp.log(_double(x)) if base is None else rp.log(_double(x)) / rp.log(_double(base))


def _on_complex(name: str) -> Body:
    def body(z: Any) -> Any:
        result = getattr(rp, name)(cast(z, complex).reshape(()))
        require_all(rp.isfinite(result))  # Otherwise `cmath` may raise.
        return result

    return body


def _extreme(beats: Body) -> Body:
    """As in CPython, the earlier one stays unless a later one beats it."""

    def body(*values: Any) -> Any:
        return functools.reduce(lambda best, value: rp.where(beats(value, best), value, best), values)

    return body


def _nested(a: Any) -> Any:
    return [_nested(row) for row in a] if a.ndim else a


def _converter(dtype: Any) -> Body:
    return lambda value: converted(value, dtype)


def install() -> None:
    add("float", float, _double, traits="computed")
    add("", vars(float)["real"], _double, traits="followed")
    add("complex", complex, lambda real, imag=0.0: cast(real, complex) + cast(imag, complex) * 1j, traits="followed")
    add("min", min, _extreme(rp.less), roles="operand", traits="extreme")
    add("max", max, _extreme(rp.greater), roles="operand", traits="extreme")
    methods("item", lambda a: a.reshape(()), traits="computed")
    methods("tolist", _nested, traits="followed")
    for name in MATH.keys() - {"log", "hypot"}:
        functions(
            name, _on_doubles(name), "", "operand", "raises " + ("computed" if name in _EXACT else "followed"), math
        )
    for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
        functions(name, _on_complex(name), "", "operand", "followed", cmath)
    functions("phase", _on_complex("angle"), "", "operand", "followed", cmath)
    functions("log", _log, "", "operand", "raises followed", math)
    functions("hypot", lambda *x: functools.reduce(rp.hypot, map(_double, x), 0.0), "", "operand", "followed", math)
    for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128".split():  # noqa: SIM905
        functions(name, _converter(name), traits="" if np.dtype(name).kind in "fc" else "computed")
