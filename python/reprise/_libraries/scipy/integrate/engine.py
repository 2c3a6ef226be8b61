"""Hands an initial value problem to the engine's solvers, which take SciPy's steps around the function, linked whole.

A derivative comes from the equations of variation, by each differentiated number that the function holds. The engine
declines a function that has effects, and whatever SciPy would warn of or fail at. Nothing then shows that it has tried.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate
from scipy.linalg import cython_lapack

from reprise._capture.support import call_outside
from reprise._core import capture as _native
from reprise._libraries.parameters import Gathered, filled, is_first_order
from reprise._libraries.support import constant, graft, is_followed
from reprise._replaying import outline_of

__tracebackhide__ = True

_MOST_DIRECTIONS = 64  # Beyond these, a backward pass is quicker than a tangent for each.


def _tableau_of(solver: Any) -> Any:
    shares, points = [*solver.C[1:], 1.0], [*solver.A[1:], solver.B]
    if solver is integrate.DOP853:
        shares, points = [*shares, *solver.C_EXTRA], [*points, *solver.A_EXTRA]
    errors, interpolant = ([solver.E5, solver.E3], solver.D) if solver is integrate.DOP853 else ([solver.E], solver.P.T)
    return _native.Tableau(np.array(shares), points, solver.n_stages, errors, interpolant, solver.error_estimator_order)


_TABLEAUX = {name: _tableau_of(getattr(integrate, name)) for name in ("RK23", "RK45", "DOP853")}
_LAPACK = _native.Lapack(*[cython_lapack.__pyx_capi__[name] for name in ("dgetrf", "dgetrs", "zgetrf", "zgetrs")])
_TOOLS = _TABLEAUX["DOP853"], _LAPACK


class Equation(NamedTuple):
    method: str  # That of `solve_ivp`, or "odeint".
    is_time_first: bool
    fun: Any
    args: Any
    jacobian: Any = None
    events: tuple[Any, ...] = ()

    def call(self, function: Any, t: Any, y: Any) -> Any:
        return np.asarray(function(t, y, *self.args) if self.is_time_first else function(y, t, *self.args))


class Samples(NamedTuple):
    """The solution at some times, with the derivatives that it has at those. `rates` are those by the time."""

    times: Any
    rows: Any
    rates: Any


def _taken_up(context: tuple[Equation, bool], time: Any, parameters: Any) -> tuple[Equation, Any]:
    equation = filled(context[0], parameters) if context[1] else context[0]
    return equation, float(time[0]) if equation.method in ("odeint", "LSODA") else time[0]


def _floats(values: Any, shape: tuple[int, ...]) -> Any:
    """None for a result that SciPy has to judge."""
    return values.astype(float).ravel() if values.shape == shape and values.dtype.char in "dl" else None


def _slope(context: Any, time: Any, y: Any, parameters: Any) -> Any:
    equation, t = _taken_up(context, time, parameters)
    rates = equation.call(equation.fun, t, y)
    may_be_bare = y.shape == (1,) and equation.method not in ("BDF", "Radau")
    return _floats(rates, () if may_be_bare and rates.ndim == 0 else y.shape)


def _jacobian(context: Any, time: Any, y: Any, parameters: Any) -> Any:
    equation, t = _taken_up(context, time, parameters)
    return _floats(equation.call(equation.jacobian, t, y), y.shape * 2)


def _heights(context: Any, time: Any, y: Any, parameters: Any) -> Any:
    equation, t = _taken_up(context, time, parameters)
    heights = [_floats(equation.call(event, t, y), ()) for event in equation.events]
    return None if any([height is None for height in heights]) else np.concatenate(heights)


@functools.lru_cache(64)
def _recordings_for(*key: Any) -> Any:
    return _native.EquationRecordings()


def _solve_natively(context: tuple[Equation, bool], vectors: tuple[Any, ...], by_initial: bool, by_time: bool) -> Any:
    """A closure is a new function in each call, so recordings go by its code."""
    method, _, fun, _, jacobian, events = context[0]
    recordings = _recordings_for(method, len(vectors[1]), len(vectors[4]), by_initial, len(events), *outline_of(fun))
    functions = _slope, None if jacobian is None else _jacobian, _heights if events else None
    solver = _TABLEAUX.get(method, method)
    return _native.solve_equation(recordings, functions, context, solver, vectors, by_initial, by_time, _TOOLS)


def solve(
    equation: Equation, settings: list[Any], y0: Any, atol: Any, times: Any, by_time: bool, limits: Any = ((), ())
) -> tuple[list[Samples], bool, tuple[Any, ...]] | None:
    """The samples of the solution and of each event, whether one of those has stopped it, and SciPy's three counts.

    The settings and the limits of events are those of `solve_equation` in the engine. Only the start, the end, `y0`
    and the times may be followed. The samples hold no derivative by the end or the times.
    """
    found = Gathered(equation)
    if not all([is_first_order(x) for x in (y0, times, *settings[:2]) if is_followed(x)]) or not found.are_first_order:
        return None
    start, y0 = settings[0], np.ravel(y0).astype(float)
    by_initial = is_followed(y0) or is_followed(start) or (by_time and found.count == 0)
    if found.count + by_initial * y0.size > _MOST_DIRECTIONS:
        return None
    parameters = found.vector()
    vectors = [[constant(x) for x in settings], y0, np.ravel(atol), times, parameters, *limits]
    given = tuple([constant(np.asarray(vector, float)) for vector in vectors])
    outcome = call_outside(
        _solve_natively, (found.template, found.template is not equation), given, by_initial, by_time
    )
    if outcome is None:
        return None
    if is_followed(start):
        y0 = y0 - constant(equation.call(equation.fun, constant(start), constant(y0))) * (start - constant(start))
    varied = np.concatenate([parameters, y0]) if by_initial else parameters

    def samples_of(at: Any, rows: Any, derivatives: Any) -> Samples:
        if derivatives is None:
            return Samples(at, rows, None)
        rates = derivatives[..., -1] if by_time else None
        return Samples(at, graft(rows, (derivatives[..., :-1] if by_time else derivatives) @ varied), rates)

    return [samples_of(*part) for part in outcome[0]], outcome[1], outcome[2]
