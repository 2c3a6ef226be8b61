"""The body of `quad`. QUADPACK's steps are captured, so a loop of integrals can be linked."""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np
from scipy import integrate

from reprise._capture.support import call_outside
from reprise._core import capture as _native
from reprise._define import define
from reprise._libraries.callbacks import as_tuple
from reprise._libraries.implicit import NoDerivative
from reprise._libraries.neighbours import has_neighbour, neighbour, nudged, with_neighbour
from reprise._libraries.scipy.integrate import jumps, kronrod, quadpack
from reprise._libraries.support import (
    anywhere,
    constant,
    differentiated_in,
    graft,
    is_batched,
    order_of,
    outside,
    refuse,
)

__tracebackhide__ = True

_C_FUNCTION = ctypes.CFUNCTYPE(None).__mro__[1]
_PROBES = (-0.93, -0.29, 0.56)
_GAUSS_PAIR = (0.5 - math.sqrt(3) / 6, 0.5 + math.sqrt(3) / 6)


def _resumed(func: Any, samples: Any) -> Any:
    """The integrand for SciPy, which begins with the same samples again. The user's function sees each point once."""
    known = dict(zip(samples[:, 0].ravel().tolist(), samples[:, 1].ravel().tolist(), strict=True))
    return lambda x, *args: known.pop(x) if x in known else func(x, *args)


def _samples(func: Any, args: tuple[Any, ...], a: Any, b: Any) -> Any:
    return kronrod.sample(lambda x: func(x, *args), 0.5 * (a + b), 0.5 * (b - a))


def _differ(one: Any, other: Any, points: Any) -> bool:
    values, others = [np.array([constant(float(f(x))) for x in points]) for f in (one, other)]
    return anywhere(~(abs(values - others).max() <= 1e-3 * abs(others).max()))


def _serves_derivative(problem: tuple[Any, ...], values: Any, order: int) -> bool:
    """Whether the first samples resolve the derivative too, and leave no room for a jump."""
    func, args, a, b = problem
    centre, half = constant(0.5 * (a + b)), constant(0.5 * (b - a))

    def strays(one: Any, other: Any) -> bool:
        points = [centre + half * x for x in _PROBES]
        return _differ(_integrand(one[0], one[1]), _integrand(other[0], other[1]), points)

    function = (func, args)
    near = neighbour(function, strays)
    if near is function and order == 0:  # Only a branch could depend on a differentiated value.
        return kronrod.is_smooth(_integrand(func, args), centre, half, values, 1)
    nearby, near_area = _samples(near[0], near[1], nudged(a), nudged(b))
    return (
        order_of(near_area) == 0
        and kronrod.resolves_difference(values, nearby)
        and kronrod.is_smooth(_integrand(func, args), centre, half, values, order)
    )


def _first_step(func: Any, args: tuple[Any, ...], a: Any, b: Any, epsabs: Any, epsrel: Any) -> tuple[Any, Any]:
    """Return the result if one step is enough for it and its derivative, or else None, and the samples."""
    values, area = _samples(func, args, a, b)
    half = constant(0.5 * (b - a))
    if not anywhere(~(kronrod.magnitude(values) < 1e150)):
        error, variation = kronrod.error_of(values)
        allowed = np.maximum(epsabs, epsrel * abs(half * constant(area)))
        is_done = not anywhere(((abs(half) * error > allowed) | (error == variation)) & (error != 0))
        if is_done and (not _native.is_following() or _serves_derivative((func, args, a, b), values, order_of(area))):
            return (float(area * (0.5 * (b - a))), float(abs(half) * error)), values
    return None, values


def _captured(func: Any, args: tuple[Any, ...], a: Any, b: Any, accuracy: tuple[Any, ...]) -> tuple[Any, bool]:
    """SciPy's result, and whether that has its derivative already."""
    flips = anywhere(np.less(constant(b), constant(a))) and b < a  # The examples of `vmap` may differ in that.
    low, high = (b, a) if flips else (a, b)
    result: Any = None
    values = None
    if not anywhere(np.isinf(constant(a)) | np.isinf(constant(b))):
        result, values = _first_step(func, args, low, high, *accuracy[:2])
    is_whole = result is not None
    if not is_whole:
        problem = (constant(low), constant(high), *accuracy)
        result, samples = quadpack.integrate(lambda x: float(constant(func(x, *args))), problem, values)
        if result is None:
            return outside(integrate.quad, call_outside(_resumed, func, samples), a, b, args, 0, *accuracy), False
    return (-result[0], result[1]) if flips else result, is_whole


def _integrand(func: Any, args: tuple[Any, ...], weight: Any = None, wvar: Any = None) -> Any:
    if weight is None:
        return lambda x: func(float(x), *args)
    factor = math.cos if weight == "cos" else math.sin
    return lambda x: func(float(x), *args) * factor(wvar * x)


def _beyond(f: Any, end: Any) -> Any:
    """The integral from the value of a limit to the limit itself: zero, with the derivatives of Leibniz's rule."""
    if order_of(end) == 0:
        return 0.0
    width = end - constant(end)
    return width / 2 * sum([f(constant(end) + width * node) for node in _GAUSS_PAIR])


def _nudged_ends(ends: list[Any]) -> list[Any]:
    return [nudged(end) for end in ends]


def _carrier(func: Any, args: tuple[Any, ...], a: Any, b: Any, options: dict[str, Any], result: Any) -> Any:
    weight, wvar, points = options.get("weight"), options.get("wvar"), options.get("points")
    is_finite = np.isfinite(a) and np.isfinite(b)
    if options.get("complex_func") or not (weight is None or (weight in ("cos", "sin") and is_finite)):
        raise NoDerivative("it has none with complex_func or with this weight. Put the weight into the integrand")
    sign = -1.0 if b < a else 1.0
    a, b = (a, b) if sign > 0 else (b, a)
    inner = [] if points is None or weight is not None else list(np.sort(np.asarray(points, float)))
    ends = [a, *[point for point in inner if a < point < b], b]

    def strays(one: Any, other: Any) -> bool:
        low, high = constant(a), constant(b)
        low = low if low > -np.inf else min(high, 1.0) - 2
        high = high if high < np.inf else low + 2
        integrands = [_integrand(near[0], near[1], weight, near[2]) for near in (one, other)]
        return _differ(integrands[0], integrands[1], [low + (high - low) * (1 + x) / 2 for x in _PROBES])

    def integrate_with(near: Any) -> Any:
        g, findings = _integrand(near[0], near[1], weight, near[2]), jumps.Findings(1)
        try:
            total = kronrod.integral(f, ends, g, _nudged_ends(ends), size, findings)
        except kronrod.MovingJump:  # It may stand still, while the points move with a limit.
            if order_of(a) == 0 and order_of(b) == 0:
                raise
            fixed = [constant(a), *ends[1:-1], constant(b)]
            total = kronrod.integral(f, fixed, g, _nudged_ends(fixed), size, findings) + _beyond(f, b) - _beyond(f, a)
        findings.require_unshared(near)
        return total

    f, size = _integrand(func, args, weight, wvar), abs(np.float64(result[0]))
    if is_finite:
        total = with_neighbour((func, args, wvar), strays, integrate_with)
    else:
        with np.errstate(all="ignore"):  # It looks further out than SciPy has, where much overflows.
            total = with_neighbour((func, args, wvar), strays, integrate_with)
    if not abs(sign * constant(total) - result[0]) <= 1e-5 * size + 100 * result[1] + 1e-9:
        raise NoDerivative("it did not converge: another rule gives another value. Split it, or pass `points`")
    return sign * total


def _is_limit(x: Any) -> bool:
    return isinstance(x, (int, float, np.integer, np.floating)) or (type(x) is np.ndarray and x.ndim == 0)


def _is_usual(a: Any, b: Any, epsabs: Any, epsrel: Any, limit: Any) -> bool:
    sizes = np.abs(constant(a)), np.abs(constant(b))
    if type(limit) is not int or limit < 2 or not (epsabs > 0 or epsrel > 1e-13):
        return False
    has_finite_ends = ((sizes[0] < 1e100) | (sizes[0] == np.inf)) & ((sizes[1] < 1e100) | (sizes[1] == np.inf))
    return not anywhere(~has_finite_ends | ((sizes[0] == np.inf) & np.equal(constant(a), constant(b))))


def _quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: Any = 0,
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
    limit: Any = 50,
    **options: Any,
) -> Any:
    is_plain, accuracy = not full_output and not options, (epsabs, epsrel, limit)
    if not (_is_limit(a) and _is_limit(b)) or not callable(func) or isinstance(func, _C_FUNCTION):
        return NotImplemented
    args, a, b = as_tuple(args), float(a), float(b)
    problem = (func, a, b, args, accuracy, options)
    is_empty = not is_batched(a) and not is_batched(b) and a == b and order_of(a) == 0 and order_of(b) == 0
    if is_plain and not is_empty and _is_usual(a, b, *accuracy):  # Versions differ on sampling an empty range.
        result, is_whole = _captured(func, args, a, b, accuracy)
        if is_whole or not _native.is_following():
            return result
    else:
        differentiated_in(problem, one_by_one=True)
        result = outside(integrate.quad, func, a, b, args, full_output, *accuracy, **options)
    if is_empty or not (has_neighbour((func, args, a, b)) or differentiated_in(problem)):
        return result
    if full_output:
        refuse(result[2], problem, "a derivative has to pass through a result of quad, but only the integral has one")
    try:
        value = graft(result[0], _carrier(func, args, np.float64(a), np.float64(b), options, result))
    except NoDerivative as reason:
        value = result[0] * 1
        refuse(value, problem, reason.about("quad"))
    return (value, *result[1:])


def follow_nested() -> None:
    for name in ("_NQuad", "_OptFunc", "_RangeFunc"):
        define(getattr(integrate._quadpack_py, name))
    for name in ("dblquad", "nquad", "tplquad"):
        define(getattr(integrate, name), name=f"scipy.integrate.{name}")


BODIES: dict[str, Any] = {"quad": _quad}
