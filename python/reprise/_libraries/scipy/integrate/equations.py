"""The bodies of `solve_ivp` and `odeint`. SciPy's solver gives the values, and a `Trajectory` their derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from reprise._core import capture as _native
from reprise._define import define
from reprise._libraries.callbacks import original_of, quickened
from reprise._libraries.implicit import ELEMENTWISE, NoDerivative, solution
from reprise._libraries.neighbours import Shared, nudged, with_neighbour
from reprise._libraries.scipy.integrate.dense import DenseOutput
from reprise._libraries.scipy.integrate.joining import joining_outside
from reprise._libraries.scipy.integrate.stages import Slope, follow_runge_kutta
from reprise._libraries.scipy.integrate.steps import Problem, explicit_stages
from reprise._libraries.scipy.integrate.trajectory import Trajectory
from reprise._libraries.support import (
    constant,
    differentiated_in,
    graft,
    order_of,
    outside,
    refuse,
)
from reprise._libraries.values import reshaped

__tracebackhide__ = True

_own_solve_ivp = joining_outside(original_of(integrate.solve_ivp))

_LOOSEST, _TIGHTEST = 1e-6, 1e-9  # The relative tolerance of a derivative.
_TRUSTED = 1e-5  # At a looser one, SciPy's solution may well be far from the true one.
_FEWEST_STEPS, _STEPS_IF_IN_DOUBT = 32, 2048


class _Equation:
    """An initial value problem. `form(fun, args)` gives its right-hand side as a function of the time and the state."""

    def __init__(self, form: Callable[..., Any], fun: Any, args: tuple[Any, ...], t0: Any, y0: Any) -> None:
        y0 = np.asarray(y0)
        self.y0 = y0.astype(complex if y0.dtype.kind == "c" else float).ravel()
        self.t0, self.form, self.fun, self.args = t0, form, fun, args

    def _slope(self, fun: Any, args: tuple[Any, ...], is_neighbour: bool) -> Slope:
        f, dtype, shape = self.form(fun, args), self.y0.dtype, self.y0.shape

        def slope(t: Any, y: Any) -> Any:
            value = np.array(f(t, y.copy()), dtype)
            value = value if value.shape == shape else value.ravel() + np.zeros(shape)
            if is_neighbour and order_of(value) > 0:
                raise Shared
            return value

        return slope

    def solve(self, end: Any, rtol: Any, atol: Any, max_step: Any, expected: tuple[Any, Any] | None) -> Trajectory:
        """`expected` is some times and the rows that SciPy has there."""
        f, start, y0 = self._slope(self.fun, self.args, False), constant(self.t0), self.y0
        if order_of(self.t0) > 0:
            y0 = explicit_stages(f, self.t0, y0, f(self.t0, y0), start - self.t0)[2]
        rtol, atol = constant(np.asarray(rtol, float)), constant(np.asarray(atol, float))
        tight = np.minimum(np.maximum(rtol, _TIGHTEST), _LOOSEST)
        floor = np.maximum(atol * np.sqrt(tight / np.maximum(rtol, 1e-14)), 1e-100)
        end, unit = float(constant(end)), floor / tight
        longest = float(constant(max_step) / (abs(end - start) + 1e-100))
        times, rows = (np.array([start]), y0[None]) if expected is None else expected

        def strays(one: Any, other: Any) -> bool:
            least = 1e-2 * (abs(constant(rows)).max(axis=0) + unit) / (abs(end - start) + 1e-100)
            for index in (0, len(rows) // 2, -1):
                t, y = constant(times[index]), constant(rows[index])
                slopes = [self._slope(fun, args, True)(t, y) for fun, args in (one, other)]
                if not np.all(abs(slopes[0] - slopes[1]) <= 1e-3 * abs(slopes[1]) + least):
                    return True
            return False

        def integrate_with(near: Any) -> Trajectory:
            problem, z0 = Problem(f, self._slope(near[0], near[1], True), tight, floor), nudged(y0, unit)
            trajectory = Trajectory(problem, start, end, y0, z0, min(longest, 1 / _FEWEST_STEPS))
            if expected is not None and _misses(trajectory, *expected, atol):  # It may have stepped over a pulse.
                trajectory = Trajectory(problem, start, end, y0, z0, min(longest, 1 / _STEPS_IF_IN_DOUBT))
                if np.all(rtol <= _TRUSTED) and _misses(trajectory, *expected, atol):
                    raise NoDerivative(
                        "a second integration gives another solution. The problem may be chaotic, its function may "
                        "keep a state between calls, or a short pulse may need a limit on the length of steps"
                    )
            trajectory.refuse_moving_jumps(problem, near)
            return trajectory

        with np.errstate(all="ignore"):  # SciPy's run has given the warnings.
            return with_neighbour((self.fun, self.args), strays, integrate_with)


def _misses(trajectory: Trajectory, times: Any, rows: Any, atol: Any) -> bool:
    return bool(np.any(abs(constant(trajectory(constant(times))) - rows) > 0.05 * abs(rows).max(axis=0) + 100 * atol))


def _time_first(fun: Any, args: tuple[Any, ...]) -> Any:
    return lambda t, y: fun(t, y, *args)


def _state_first(fun: Any, args: tuple[Any, ...]) -> Any:
    return lambda t, y: fun(y, t, *args)


def _by_columns(fun: Any, args: tuple[Any, ...]) -> Any:
    return lambda t, y: fun(t, y[:, None], *args)


def event_time(event: Any, args: Any, path: Callable[[Any], Any], found: Any) -> Any:
    """Has the derivatives of the time at which an event was found on a path."""

    def height(t: Any) -> Any:
        return reshaped(event(t, path(t), *args), ())

    level = constant(height(found))  # The path may differ from SciPy's by about the tolerance.
    return solution(lambda t: height(t) - level, found, ELEMENTWISE, np.inf)


def _add_events(result: Any, events: list[Any], args: tuple[Any, ...], trajectory: Trajectory, end: Any) -> Any:
    """Return the time at which the integration ends, which may be that of an event."""
    for index, event in enumerate(events):
        found = result["t_events"][index]
        if len(found) > 0:
            times = graft(found, np.array([event_time(event, args, trajectory, time) for time in found]))
            result["t_events"][index] = times
            result["y_events"][index] = graft(result["y_events"][index], trajectory(times))
            if result["status"] == 1 and getattr(event, "terminal", None) and found[-1] == constant(end):
                end = float(times[-1])
    return end


def _add_derivatives(result: Any, equation: _Equation, end: Any, t_eval: Any, events: Any, options: Any) -> None:
    if result["status"] < 0:
        raise NoDerivative("it failed before the end of its span. Its `message` says why")
    if result["status"] == 1:
        found = np.concatenate(result["t_events"])
        end = float(found[np.argmax(abs(found - constant(equation.t0)))])
    t, y = result["t"], result["y"]
    has_columns = type(y) is np.ndarray  # It is a list if no time of `t_eval` was reached.
    # The derivative of an interpolant is less accurate than its value.
    needs_rates = events is not None or result["sol"] is not None or order_of(end) > 0 or order_of(t_eval) > 0
    rtol, atol = options.get("rtol", 1e-3), options.get("atol", 1e-6)
    rtol = np.minimum(rtol, _LOOSEST) / 100 if needs_rates else rtol
    trajectory = equation.solve(end, rtol, atol, options.get("max_step", np.inf), (t, y.T) if has_columns else None)
    if events is not None:
        end = _add_events(result, [events] if callable(events) else list(events), equation.args, trajectory, end)
    if result["sol"] is not None:
        result["sol"] = DenseOutput(result["sol"], trajectory)
    if has_columns:
        times = np.concatenate([[equation.t0], t[1:-1], [end]]) if t_eval is None else t_eval[: len(t)]
        result["t"], result["y"] = graft(t, times), graft(y, trajectory(times).T)


def _followed_solve(fun: Any, t_span: Any, y0: Any, method: str, t_eval: Any, args: Any, options: Any) -> Any:
    """SciPy's own code, whose loop is linked with the right-hand side inside it."""
    if not _native.is_following():
        return _own_solve_ivp(fun, t_span, y0, method, t_eval, args=args, **options)
    return _own_solve_ivp(
        lambda *values: constant(np.asarray(fun(*values))),
        [constant(t) for t in t_span],
        constant(np.asarray(y0)),
        method,
        None if t_eval is None else constant(np.asarray(t_eval)),
        args=args,
        **{name: constant(value) for name, value in options.items()},
    )


def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: Any = False,
    events: Any = None,
    vectorized: Any = False,
    args: Any = None,
    **options: Any,
) -> Any:
    problem = (fun, t_span, y0, t_eval, events, args)
    is_differentiated = differentiated_in(problem, options, one_by_one=True)
    is_explicit = type(method) is str and method in ("RK23", "RK45", "DOP853")
    is_usual = all([name in ("rtol", "atol", "max_step", "first_step") for name in options])
    if is_explicit and is_usual and not (dense_output or vectorized) and events is None:
        result = _followed_solve(fun, t_span, y0, method, t_eval, args, options)
    else:
        given = (t_span, y0, method, t_eval, dense_output, events, vectorized, args)
        result = outside(integrate.solve_ivp, quickened(fun), *given, **options)
    if is_differentiated:
        t0, tf = t_span
        equation = _Equation(
            _by_columns if vectorized else _time_first, fun, tuple(() if args is None else args), float(t0), y0
        )
        try:
            _add_derivatives(
                result, equation, float(tf), None if t_eval is None else np.asarray(t_eval), events, options
            )
        except NoDerivative as reason:
            parts = [result[name] for name in ("y", "sol", "t_events", "y_events")]
            refuse([*parts, result["t"] if t_eval is None else None], problem, reason.about("solve_ivp"))
    return result


def _odeint_with_outcome(*args: Any, full_output: Any, **options: Any) -> tuple[Any, bool]:
    """Only its message tells of a failure, after which the rows hold anything."""
    y, report = integrate.odeint(*args, full_output=True, **options)
    return (y, report) if full_output else y, report["message"].startswith(("Integration succ", "Nothing was done"))


def _odeint(
    func: Any, y0: Any, t: Any, args: Any = (), Dfun: Any = None, *, full_output: Any = 0, **options: Any
) -> Any:
    problem = (func, y0, t, args)
    if not differentiated_in(problem, options, one_by_one=True):
        return outside(integrate.odeint, quickened(func), y0, t, args, Dfun, full_output=full_output, **options)
    result, has_succeeded = outside(_odeint_with_outcome, func, y0, t, args, Dfun, full_output=full_output, **options)
    y, t = result[0] if full_output else result, np.asarray(t, float)
    try:
        if not has_succeeded:
            raise NoDerivative("it failed before the last time. Its warning says why")
        equation = _Equation(_time_first if options.get("tfirst") else _state_first, func, args, float(t[0]), y0)
        rtol, atol = [1.49012e-8 if options.get(name) is None else options[name] for name in ("rtol", "atol")]
        rtol = np.minimum(rtol, _LOOSEST) / 100 if order_of(t) > 0 else rtol
        y = graft(y, equation.solve(t[-1], rtol, atol, options.get("hmax") or np.inf, (t, y))(t))
    except NoDerivative as reason:
        refuse(y, problem, reason.about("odeint"))
    return (y, result[1]) if full_output else y


def follow_solve_ivp() -> None:
    follow_runge_kutta()
    define(_own_solve_ivp)


BODIES: dict[str, Any] = {"odeint": _odeint, "solve_ivp": _solve_ivp}
