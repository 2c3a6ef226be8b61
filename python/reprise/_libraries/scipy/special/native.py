"""The entries for the functions of `scipy.special` that the engine computes itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from reprise import _core, _layers
from reprise._arrays.names import SCIPY_SPECIAL
from reprise._capture.numpy.borrowing import Borrowed
from reprise._capture.numpy.elementwise import add_ufunc
from reprise._capture.numpy.entries import (
    Body,
    add,
    cast,
    functions,
    is_numpy_at_hand,
    prefer_numpy_where,
    require,
    require_all,
    require_exact_as_floats,
)
from reprise._libraries.scipy.special.ufuncs import sp

rp: Any = _core


def _weighted_logsumexp(a: Any, b: Any, axis: Any) -> Any:
    dtype = rp.result_type(a, b, 1.0)
    require_exact_as_floats(rp.asarray(a))
    require_exact_as_floats(rp.asarray(b))
    a, b = rp.broadcast_arrays(cast(a, dtype), cast(b, dtype))
    require(dtype.kind == "f")
    counts = b != 0
    peak = rp.stop_gradient(rp.max(rp.where(counts, a, -np.inf), axis, keepdims=True))
    is_empty = peak == -np.inf
    powers = rp.exp(a - rp.where(is_empty, 0, peak))
    is_top = counts & (a == peak) & ~is_empty
    lead = rp.sum(b * is_top, axis, keepdims=True) + is_empty
    rest = rp.sum(b * (rp.where(counts | rp.isfinite(powers), powers, 0) - is_top), axis, keepdims=True)
    # Negative weights may cancel those of the greatest terms.
    leads = lead > 0
    result = rp.where(leads, rp.log1p(rest / rp.where(leads, lead, 1)), 0) + rp.log(rp.where(leads, lead, lead + rest))
    # SciPy has another formula for what is not finite.
    require_all((a < np.inf) & rp.isfinite(b) & ((result + peak > -np.inf) | (a < 88)))
    if _core.capture.is_wrapped(b):  # A weight of zero may be one by which the slope is infinite.
        is_steep = ~counts & (a > -np.inf) & (is_empty | rp.isinf(powers))
        result = result + rp.sum(rp.where(is_steep, rp.sqrt(b), 0), axis, keepdims=True)
    return result + peak


def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    if return_sign:
        a, b = rp.broadcast_arrays(rp.asarray(a), rp.asarray(1 if b is None else b))
        counted = rp.where(b != 0, a, -np.inf)
        sign = rp.sign(rp.sum(b * rp.exp(counted - rp.max(counted, axis, keepdims=True)), axis, keepdims=True))
        return _logsumexp(a, axis, b * sign, keepdims), sign if keepdims else rp.squeeze(sign, axis)
    if b is None:
        return rp.logsumexp(a, axis, keepdims=keepdims)
    result = _weighted_logsumexp(a, b, axis)
    return result if keepdims else rp.squeeze(result, axis)


def _over_axes(function: Body) -> Body:
    """Extend a function of one axis to several."""

    def body(x: Any, axis: Any = None) -> Any:
        x = rp.asarray(x)
        require(x.dtype.kind in "fc" or (x.dtype.kind == "i" and x.itemsize >= 4))  # SciPy subtracts in that dtype.
        if x.ndim == 0 or axis is None:
            return function(x.reshape(-1)).reshape(x.shape)
        if not isinstance(axis, tuple):
            return function(x, axis)
        last = tuple(range(-len(axis), 0))
        moved = rp.moveaxis(x, axis, last)
        rows = moved.reshape(*moved.shape[: x.ndim - len(axis)], -1)
        return rp.moveaxis(function(rows).reshape(moved.shape), last, axis)

    return body


def _softmax(x: Any, axis: int = -1) -> Any:
    if x.dtype.kind == "c":  # SciPy also subtracts the greatest element's imaginary part, which rounds the others'.
        x = x - rp.stop_gradient(rp.max(x, axis, keepdims=True))
    return _layers.softmax(x, axis)


def _polygamma(n: Any, x: Any) -> Any:
    require((x := rp.asarray(x)).dtype.kind != "c")
    return rp.polygamma(n, x if type(n) is int and n == 0 else cast(x, float))


def _gammaln(x: Any) -> Any:
    """SciPy takes the reciprocal of a small number, which may overflow."""
    result = rp.gammaln(x)
    return result + rp.where(abs(x) <= 2.0**-1024, np.inf, 0.0) if result.dtype == np.float64 else result


def _betaln(a: Any, b: Any) -> Any:
    """SciPy's terms may overflow on the way to a finite result."""
    result = rp.betaln(a, b)
    if result.dtype == np.float64:
        low, high = rp.minimum(abs(a), abs(b)), rp.maximum(abs(a), abs(b))
        prefer_numpy_where((low > 0) & (low < 1e-300) | (high > 1e100), result)
    return result


def _on_floats(function: Body) -> Body:
    """Unlike NumPy, SciPy may compute in double precision for narrow integers and for Python's numbers."""

    def widened(x: Any) -> Any:
        x = rp.asarray(x)
        if x.dtype.kind == "c":
            require_all(rp.isfinite(x))  # It has its own rules for complex infinities.
        return x.astype(float) if x.dtype.kind in "biu" and x.itemsize < 4 else x

    def body(*args: Any) -> Any:
        operands = [widened(x) for x in args]
        for x in operands if any(x.dtype == np.float32 for x in operands) else ():
            if x.ndim == 0 and x.dtype == np.float64:  # Some versions first round a Python number to float32.
                require_all((x == 0) | ((abs(x) > 1e-37) & (abs(x) < 1e38)) | ~rp.isfinite(x))
        return function(*operands)

    return body


def _borrowed_for_speed(name: str) -> Body:
    """SciPy's loop is the faster. The engine's kernel serves transforms and exports."""
    loop = Borrowed(getattr(_ufuncs, "psi" if name == "digamma" else name), f"scipy.special.{name}")
    return lambda x: loop(x) if is_numpy_at_hand() and not _core.capture.is_wrapped(x) else getattr(sp, name)(x)


def install() -> None:
    own: dict[str, Body] = {"gammaln": _gammaln, "betaln": _betaln}
    own |= {name: _borrowed_for_speed(name) for name in ("digamma", "gamma", "log_ndtr", "ndtri")}
    for name in SCIPY_SPECIAL:
        function = getattr(special, name)
        body = _on_floats(own.get(name) or getattr(sp, name))
        if isinstance(function, np.ufunc):
            add_ufunc(f"scipy.special.{name}", function, body)
        else:  # SciPy wraps them if it is asked to support the Array API.
            add(f"scipy.special.{name}", function, body, "x y", "operand", "rounds")
    functions("logsumexp", _logsumexp, traits="rounds elastic", module=special)
    functions("log_softmax", _over_axes(_layers.log_softmax), traits="rounds elastic", module=special)
    functions("softmax", _over_axes(_softmax), traits="rounds elastic", module=special)
    functions("polygamma", _polygamma, roles="setting operand", traits="rounds", module=special)
