"""`solve_ivp` and `odeint` by the engine's solvers. Each body gives None for a call that those do not cover."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from reprise._core import capture as _native
from reprise._libraries.implicit import NoDerivative
from reprise._libraries.scipy.integrate import engine
from reprise._libraries.scipy.integrate.equations import event_time
from reprise._libraries.support import constant, graft, is_followed

__tracebackhide__ = True

_REAL = (float, int, np.float64, np.int64)
_SEQUENCES = (tuple, list, np.ndarray)
_EXPLICIT, _IMPLICIT = ("RK23", "RK45", "DOP853"), ("BDF", "Radau", "LSODA")
_ODEINT_TOLERANCE, _ODEINT_STEPS = 1.49012e-8, 500

_Result = integrate._ivp.ivp.OdeResult
_MESSAGES = (integrate._ivp.ivp.MESSAGES[0], integrate._ivp.ivp.MESSAGES[1])


def _vector(x: Any, ranks: tuple[int, ...]) -> Any:
    """As an array. None unless it is of float64 or int64, has one of these ranks, and is not empty."""
    x = np.asarray(x) if type(x) in (*_SEQUENCES, *_REAL, range) else None
    return x if x is not None and x.ndim in ranks and x.dtype.char in "dl" and x.size > 0 else None


def _are_usual(settings: list[Any], y0: Any, atol: Any) -> bool:
    if y0 is None or atol is None or atol.shape not in ((), y0.shape):
        return False
    return all([type(x) in _REAL for x in settings]) and not any([is_followed(x) for x in (*settings[2:], atol)])


def _limits_of(events: tuple[Any, ...]) -> Any:
    """The directions, and how often each may occur. None if SciPy has to judge them."""
    directions, limits = [[getattr(event, name, 0) or 0 for event in events] for name in ("direction", "terminal")]
    if not all([type(x) in (int, float) for x in directions] + [type(x) in (int, bool) and x >= 0 for x in limits]):
        return None
    return directions, [float(limit or np.inf) for limit in limits]


def _moved(samples: engine.Samples, times: Any) -> Any:
    """The rows, with their derivatives by these times."""
    return samples.rows + samples.rates * (times - constant(times))[:, None] if is_followed(times) else samples.rows


def _event_times(event: Any, args: Any, samples: engine.Samples) -> Any:
    def time_of(index: int) -> Any:
        found, row, rates = samples.times[index], samples.rows[index], samples.rates[index]
        return event_time(event, args, lambda t: row + rates * (t - found), found)

    if samples.rates is None or len(samples.times) == 0:
        return samples.times
    return graft(samples.times, np.array([time_of(index) for index in range(len(samples.times))]))


def _events_in(parts: list[engine.Samples], equation: engine.Equation) -> tuple[Any, Any, Any]:
    """Their times and states, and the time of the one that has stopped the solver, if any has."""
    times, states, end = [], [], None
    for event, part in zip(equation.events, parts, strict=True):
        at = _event_times(event, equation.args, part)
        times.append(at)
        states.append(_moved(part, at) if len(at) > 0 else np.zeros(0))
        end = at[-1] if 0 < len(at) == getattr(event, "terminal", 0) else end
    return times, states, end


def _solve_ivp(
    fun: Any, t_span: Any, y0: Any, method: Any = "RK45", t_eval: Any = None, *rest: Any, **options: Any
) -> Any:
    if rest or type(method) is not str or method not in _EXPLICIT + _IMPLICIT:
        return None
    args, events, first_step = [options.pop(name, None) for name in ("args", "events", "first_step")]
    jacobian = options.pop("jac", None) if method in _IMPLICIT else None
    rtol, atol, max_step = options.pop("rtol", 1e-3), options.pop("atol", 1e-6), options.pop("max_step", np.inf)
    if options.pop("dense_output", False) is not False or options.pop("vectorized", False) is not False or options:
        return None
    args, listed = () if args is None else args, () if events is None else (events,) if callable(events) else events
    if not all([type(x) in _SEQUENCES for x in (args, t_span, listed)]) or len(t_span) != 2:
        return None
    y0, atol, times = _vector(y0, (1,)), _vector(atol, (0, 1)), np.zeros(0) if t_eval is None else _vector(t_eval, (1,))
    settings = [t_span[0], t_span[1], rtol, max_step, 0.0 if first_step is None else first_step, 0]
    equation, limits = engine.Equation(method, True, fun, args, jacobian, tuple(listed)), _limits_of(tuple(listed))
    if times is None or limits is None or not _are_usual(settings, y0, atol) or first_step == 0:
        return None
    if (events is not None and len(listed) == 0) or not (jacobian is None or callable(jacobian)):
        return None
    has_moving_ends = t_eval is None and (is_followed(settings[0]) or is_followed(settings[1]))
    by_time = has_moving_ends or is_followed(times) or (events is not None and _native.is_following())
    solved = engine.solve(equation, settings, y0, atol, times, by_time, limits)
    if solved is None:
        return None
    (samples, *at_events), is_stopped, (nfev, njev, nlu) = solved
    try:
        t_events, y_events, end = (None, None, None) if events is None else _events_in(at_events, equation)
    except NoDerivative:
        return None
    if t_eval is not None:
        t = times[: len(samples.times)].copy() if is_stopped else times.copy()
    elif by_time:
        t = graft(
            samples.times, np.concatenate([[settings[0]], samples.times[1:-1], [end if is_stopped else t_span[1]]])
        )
    else:
        t = samples.times
    y = _moved(samples, t).T
    y = y if t_eval is None or method == "DOP853" else np.ascontiguousarray(y)
    njev, nlu = (np.int32(njev), np.int32(nlu)) if method == "LSODA" else (njev, nlu)
    status = 1 if is_stopped else 0
    found = {"t": t, "y": y, "sol": None, "t_events": t_events, "y_events": y_events}
    return _Result(**found, nfev=nfev, njev=njev, nlu=nlu, status=status, message=_MESSAGES[status], success=True)


def _odeint(func: Any, y0: Any, t: Any, args: Any = (), Dfun: Any = None, *rest: Any, **options: Any) -> Any:
    rtol, atol = [_ODEINT_TOLERANCE if x is None else x for x in (options.pop("rtol", None), options.pop("atol", None))]
    hmax, mxstep, tfirst = options.pop("hmax", 0.0), options.pop("mxstep", 0), options.pop("tfirst", False)
    y0, atol, times = _vector(y0, (0, 1)), _vector(atol, (0, 1)), _vector(t, (1,))
    if rest or options or type(args) is not tuple or times is None or not (Dfun is None or callable(Dfun)):
        return None
    if type(mxstep) is not int or not 0 <= mxstep < 2**31 or type(hmax) not in _REAL:
        return None
    settings = [times[0], times[-1], rtol, hmax or np.inf, 0.0, mxstep or _ODEINT_STEPS]
    if not _are_usual(settings, y0, atol):
        return None
    equation = engine.Equation("odeint", bool(tfirst), func, args, Dfun)
    solved = engine.solve(equation, settings, y0, atol, times, is_followed(times))
    return None if solved is None else _moved(solved[0][0], times)


def tried_before(general: Callable[..., Any], attempt: Callable[..., Any]) -> Callable[..., Any]:
    def body(*args: Any, **kwargs: Any) -> Any:
        result = attempt(*args, **kwargs)
        return general(*args, **kwargs) if result is None else result

    body.__signature__ = inspect.signature(general)  # type: ignore[attr-defined]
    return body


BODIES: dict[str, Any] = {"odeint": _odeint, "solve_ivp": _solve_ivp}
