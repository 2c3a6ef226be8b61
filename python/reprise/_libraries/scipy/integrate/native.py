"""Hands an initial value problem to the engine's solvers, which take SciPy's steps and call the function as native code.

A derivative comes from the equations of variation, by each differentiated number that the function holds. The engine
declines a function that has effects, and whatever SciPy would warn of or fail at. Nothing then shows that it has tried.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate
from scipy.linalg import cython_lapack

from reprise._capture.support import call_outside
from reprise._core import capture as _native
from reprise._libraries.substitution import QUICK_DEPTH, Substitution, is_short
from reprise._libraries.support import constant, graft, is_batched, is_followed, order_of
from reprise._replaying import outline_of

__tracebackhide__ = True

_MOST_DIRECTIONS = 64  # Beyond these, a backward pass is quicker than a tangent for each.
_REAL = (float, int, np.float64, np.int64)
_ODEINT_TOLERANCE, _ODEINT_STEPS = 1.49012e-8, 500

_Result = integrate._ivp.ivp.OdeResult
_SUCCESS = integrate._ivp.ivp.MESSAGES[0]


def _tableau_of(solver: Any) -> Any:
    shares, points = [*solver.C[1:], 1.0], [*solver.A[1:], solver.B]
    if solver is integrate.DOP853:
        shares, points = [*shares, *solver.C_EXTRA], [*points, *solver.A_EXTRA]
    errors, interpolant = ([solver.E5, solver.E3], solver.D) if solver is integrate.DOP853 else ([solver.E], solver.P.T)
    return _native.Tableau(np.array(shares), points, solver.n_stages, errors, interpolant, solver.error_estimator_order)


_TABLEAUX = {name: _tableau_of(getattr(integrate, name)) for name in ("RK23", "RK45", "DOP853")}
_LAPACK = _native.Lapack(*[cython_lapack.__pyx_capi__[name] for name in ("dgetrf", "dgetrs", "zgetrf", "zgetrs")])


class _Slot:
    """Stands in a copy of the function for a differentiated value, by its place among the parameters."""

    def __init__(self, start: int, model: Any) -> None:
        self.start, self.kind = start, type(model)
        self.shape = model.shape if type(model) is np.ndarray else ()
        self.end = start + (model.size if type(model) is np.ndarray else 1)

    def value_in(self, parameters: Any) -> Any:
        if self.kind is np.ndarray:
            return parameters[self.start : self.end].reshape(self.shape)
        return float(parameters[self.start]) if self.kind is float else parameters[self.start]


class _Gathering:
    """Takes the differentiated values out of a function."""

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.count, self.is_suitable = 0, True

    def __call__(self, x: Any) -> Any:
        is_real = type(x) in (float, np.float64) or (type(x) is np.ndarray and x.dtype == np.float64)
        self.is_suitable = self.is_suitable and is_real and _is_first_order(x)
        slot = _Slot(self.count, x)
        self.parts.append(np.ravel(x))
        self.count = slot.end
        return slot


class _Filling(Substitution):
    def __init__(self, parameters: Any) -> None:
        super().__init__(lambda _: None, is_short, False)
        self._parameters = parameters

    def of(self, x: Any, depth: int) -> Any:
        if type(x) is _Slot:
            return x.value_in(self._parameters)
        return None if isinstance(x, (float, int, np.ndarray, np.generic)) else super().of(x, depth)


def _is_first_order(x: Any) -> bool:
    return order_of(x) == 1 and not is_batched(x)


def _slope(context: tuple[Any, ...], time: Any, y: Any, parameters: Any) -> Any:
    """The right-hand side as the engine calls it. It gives None for a result that SciPy has to judge."""
    method, is_time_first, has_slots, function = context
    fun, args = _Filling(parameters).of(function, QUICK_DEPTH + 1) if has_slots else function
    t = float(time[0]) if method in ("odeint", "LSODA") else time[0]
    rates = np.asarray(fun(t, y, *args) if is_time_first else fun(y, t, *args))
    if rates.shape == () and y.shape == (1,) and method not in ("BDF", "Radau"):
        rates = rates.reshape(1)
    return rates.astype(float) if rates.shape == y.shape and rates.dtype.char in "dl" else None


@functools.lru_cache(64)
def _recordings_for(*key: Any) -> Any:
    return _native.RightHandSide()


def _solve_natively(context: tuple[Any, ...], vectors: tuple[Any, ...], varies_initial: bool) -> Any:
    """A closure is a new function in each call, so recordings go by its code."""
    method, _, _, (fun, _) = context
    side = _recordings_for(method, len(vectors[1]), len(vectors[4]), varies_initial, *outline_of(fun))
    solver = _TABLEAUX.get(method, method)
    return _native.solve_equation(side, _slope, context, solver, vectors, varies_initial, _TABLEAUX["DOP853"], _LAPACK)


def _vector(x: Any) -> Any:
    """A number or a vector as an array. None unless it is of float64 or int64, and not empty."""
    if type(x) not in (np.ndarray, list, tuple, range, *_REAL):
        return None
    x = np.asarray(x)
    return x if x.ndim <= 1 and x.dtype.char in "dl" and x.size > 0 else None


def _solve(
    method: str, is_time_first: bool, function: tuple[Any, Any], y0: Any, times: Any, settings: list[Any], atol: Any
) -> Any:
    """The times, the rows and the counts, or None. The settings are those of `solve_equation` in the engine."""
    atol = _vector(atol)
    if atol is None or atol.shape not in ((), y0.shape) or not all([type(x) in _REAL for x in settings]):
        return None
    y0, found, template = np.ravel(y0).astype(float), _Gathering(), None
    if _native.is_following():
        if any([is_followed(x) for x in (*settings, atol, times)]):
            return None
        template = Substitution(found, is_short, False).of(function, QUICK_DEPTH)
    varies_initial = is_followed(y0)
    count = found.count + (len(y0) if varies_initial else 0)
    if not found.is_suitable or count > _MOST_DIRECTIONS or (varies_initial and not _is_first_order(y0)):
        return None
    parameters = np.concatenate(found.parts) if found.parts else np.zeros(0)
    times = np.zeros(0) if times is None else times.astype(float)
    vectors = np.array(settings, float), constant(y0), np.ravel(atol).astype(float), times, constant(parameters)
    context = method, is_time_first, template is not None, template or function
    outcome = call_outside(_solve_natively, context, vectors, varies_initial)
    if outcome is None:
        return None
    times, rows, derivatives, *counts = outcome
    if derivatives is not None:
        rows = graft(rows, derivatives @ (np.concatenate([parameters, y0]) if varies_initial else parameters))
    return times, rows, counts


def solve_ivp(
    fun: Any, t_span: Any, y0: Any, method: Any = "RK45", t_eval: Any = None, *rest: Any, args: Any = None, **options: Any
) -> Any:
    is_plain = not rest and options.pop("events", None) is None
    is_plain = is_plain and options.pop("dense_output", False) is False and options.pop("vectorized", False) is False
    rtol, atol = options.pop("rtol", 1e-3), options.pop("atol", 1e-6)
    max_step, first_step = options.pop("max_step", np.inf), options.pop("first_step", None)
    if not is_plain or options or type(method) is not str or method not in (*_TABLEAUX, "BDF", "Radau", "LSODA"):
        return None
    args, y0, times = () if args is None else args, _vector(y0), None if t_eval is None else _vector(t_eval)
    if y0 is None or y0.ndim != 1 or (t_eval is not None and (times is None or times.ndim != 1)):
        return None
    if type(args) not in (tuple, list, np.ndarray) or type(t_span) not in (tuple, list, np.ndarray):
        return None
    if len(t_span) != 2 or (type(first_step) in _REAL and first_step == 0):
        return None
    settings = [t_span[0], t_span[1], rtol, max_step, 0.0 if first_step is None else first_step, 0]
    solved = _solve(method, True, (fun, args), y0, times, settings, atol)
    if solved is None:
        return None
    t, rows, (nfev, njev, nlu) = solved
    y = rows.T if times is None or method == "DOP853" else np.ascontiguousarray(rows.T)
    if method == "LSODA":
        njev = nlu = np.int32(njev)
    found = {"t": t if times is None else times.copy(), "y": y, "sol": None, "t_events": None, "y_events": None}
    return _Result(**found, nfev=nfev, njev=njev, nlu=nlu, status=0, message=_SUCCESS, success=True)


def odeint(func: Any, y0: Any, t: Any, args: Any = (), *rest: Any, tfirst: Any = False, **options: Any) -> Any:
    rtol, atol = [_ODEINT_TOLERANCE if x is None else x for x in (options.pop("rtol", None), options.pop("atol", None))]
    hmax, mxstep = options.pop("hmax", 0.0), options.pop("mxstep", 0)
    y0, times = _vector(y0), _vector(t)
    if rest or options or type(args) is not tuple or y0 is None or times is None or times.ndim != 1:
        return None
    if type(mxstep) is not int or not 0 <= mxstep < 2**31 or type(hmax) not in _REAL:
        return None
    settings = [times[0], times[-1], rtol, hmax or np.inf, 0.0, mxstep or _ODEINT_STEPS]
    solved = _solve("odeint", bool(tfirst), (func, args), y0, times, settings, atol)
    return None if solved is None else solved[1]


def before(general: Callable[..., Any], attempt: Callable[..., Any]) -> Callable[..., Any]:
    """A body that goes on to the general one if the engine declines."""

    def body(*args: Any, **kwargs: Any) -> Any:
        result = attempt(*args, **kwargs)
        return general(*args, **kwargs) if result is None else result

    body.__signature__ = inspect.signature(general)  # type: ignore[attr-defined]
    return body


BODIES: dict[str, Any] = {"odeint": odeint, "solve_ivp": solve_ivp}
