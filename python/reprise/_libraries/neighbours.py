"""A neighbour is a copy of a problem whose differentiated values are constants, and a little different.

A solver that controls the error of the difference between the two controls that of the derivative.
"""

from __future__ import annotations

import contextlib
import copy
from collections import deque
from collections.abc import Callable
from types import MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from reprise._capture.sources import is_users_module
from reprise._capture.support import call_outside
from reprise._libraries.implicit import NoDerivative
from reprise._libraries.substitution import QUICK_DEPTH, Substitution, is_short
from reprise._libraries.support import anywhere, constant, holds_differentiated, order_of

__tracebackhide__ = True

Strays = Callable[[Any, Any], bool]

NUDGE = 1e-5  # How far a neighbour's values are from the problem's own, at most and relative to them.

_GOLDEN = 0.6180339887498949
_TINY = 1e-3
_THOROUGH_DEPTH = 40


class Shared(NoDerivative):
    """The neighbour still has one of the problem's own differentiated values, and so may show nothing."""

    def __init__(self) -> None:
        super().__init__(
            "its function gets a differentiated value from a place that cannot be copied, so the derivative cannot be "
            "checked. Pass the value in `args`, or let the function close over it"
        )


class _Nudge:
    """Moves each value by a share of its own and towards zero, which keeps it inside most domains.

    Zero moves up by a share of 1, and what is tiny beside the `unit` moves outwards by a share of that.
    """

    def __init__(self, unit: Any) -> None:
        self._unit, self._count = unit, 0
        self.smallest = np.float64(1.0)

    def __call__(self, x: Any) -> Any:
        if order_of(x) == 0:
            return None
        self._count += 1
        x = constant(x)
        is_array = type(x) is np.ndarray
        places = np.arange(x.size).reshape(x.shape) if is_array else 0
        share = NUDGE * (1 - (_GOLDEN * (places + 3 * self._count)) % 1 / 2)
        is_zero = np.equal(x, 0)
        moved, size = x * (1 - share) + is_zero * share, abs(x) + is_zero
        self.smallest = np.minimum(self.smallest, size.min(initial=1.0) if is_array else size)
        if self._unit is not None:
            moved = moved + (size < _TINY * self._unit) * np.sign(x) * share * self._unit
        return np.asarray(moved, x.dtype) if is_array else type(x)(moved)


class _Overlay:
    """Stands for a class or a module, with some attributes changed."""

    def __init__(self, original: Any) -> None:
        self._overlaid = original

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._overlaid, name)
        is_bound = type(value) is MethodType and value.__self__ is self._overlaid
        return MethodType(value.__func__, self) if is_bound else value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._overlaid(*args, **kwargs)


def _attributes_of(x: Any) -> dict[str, Any]:
    """With those of its classes. A library's classes and modules keep no value of the user's."""
    if isinstance(x, ModuleType):
        return dict(vars(x)) if is_users_module(x.__name__) else {}
    found = {}
    for owner in (x if isinstance(x, type) else type(x)).__mro__[-2::-1]:
        for name, value in vars(owner).items():
            if type(value) is MemberDescriptorType and "__slots__" in vars(owner):
                found[name] = getattr(x, name, None)
            elif is_users_module(owner.__module__):
                found[name] = value
    return found if isinstance(x, type) else {**found, **getattr(x, "__dict__", {})}


def _leads_on(x: Any, depth: int = QUICK_DEPTH) -> bool:
    """Whether a differentiated value is reached from it, by whatever names."""
    if holds_differentiated(x):
        return True
    parts = x.values() if isinstance(x, dict) else x if isinstance(x, (list, tuple)) else _attributes_of(x).values()
    return depth > 0 and any(_leads_on(part, depth - 3) for part in parts)


def _leading_names(x: Any) -> tuple[str, ...]:
    return tuple(name for name, value in _attributes_of(x).items() if _leads_on(value))


def _copy_of(x: Any) -> Any:
    try:
        twin = copy.copy(x)
    except (TypeError, copy.Error):
        return None
    return None if twin is x else twin


class _Thorough(Substitution):
    """Also copies classes, modules and any instance. It asks about each object, so a loop of these cannot link."""

    def __init__(self, nudge: _Nudge) -> None:
        super().__init__(nudge, lambda x: call_outside(lambda: _leads_on(x)), True)
        self._path: list[Any] = []

    def of(self, x: Any, depth: int) -> Any:
        if any([x is outer for outer in self._path]):
            return None
        self._path.append(x)
        changed = super().of(x, depth)
        self._path.pop()
        return changed

    def of_object(self, x: Any, depth: int) -> Any:
        is_namespace = isinstance(x, (type, ModuleType))
        twin = _Overlay(x) if is_namespace else call_outside(_copy_of, x)
        if twin is None:
            return None
        for key in list(x) if isinstance(x, dict) else range(len(x)) if isinstance(x, (list, deque)) else ():
            if (changed := self.of(x[key], depth - 1)) is not None:
                twin[key] = changed
        result = twin
        for name in call_outside(_leading_names, x):
            value = getattr(x, name)
            is_bound = type(value) is MethodType and value.__self__ is x
            changed = self.of(value.__func__ if is_bound else value, depth - 1)
            if changed is not None and name == "__call__" and is_bound:  # Python looks for it on the class.
                result = MethodType(changed, twin)
            elif changed is not None:
                with contextlib.suppress(AttributeError):
                    object.__setattr__(twin, name, MethodType(changed, twin) if is_bound else changed)
        return result


def _quickly(objects: Any, nudge: _Nudge) -> Any:
    return Substitution(nudge, is_short, False).of(objects, QUICK_DEPTH) or objects


def _thoroughly(objects: Any, nudge: _Nudge) -> Any:
    return _Thorough(nudge).of(objects, _THOROUGH_DEPTH) or objects


def nudged(x: Any, unit: Any = None) -> Any:
    """The neighbour of one array or number."""
    moved = _Nudge(unit)(x)
    return x if moved is None else moved


def has_neighbour(objects: Any) -> bool:
    """Whether a quick look finds a differentiated value in these. Unlike `differentiated_in`, it can be linked."""
    return _quickly(objects, _Nudge(None)) is not objects


def neighbour(objects: Any, strays: Strays, walk: Callable[[Any, _Nudge], Any] = _quickly) -> Any:
    """The neighbour of these. It may still share a differentiated value with them.

    A share of a tiny value may change nothing. So those move as far as they can, until one neighbour `strays` from the
    other in what its function gives.
    """
    nudge = _Nudge(None)
    near = walk(objects, nudge)
    unit = 1.0
    while anywhere(nudge.smallest < _TINY * unit):
        bolder = walk(objects, _Nudge(unit))
        try:
            with np.errstate(all="ignore"):
                if not strays(bolder, near):
                    return bolder
        except (ArithmeticError, ValueError):
            pass  # It has left the function's domain.
        unit *= _TINY
    return near


def with_neighbour(objects: Any, strays: Strays, solve: Callable[[Any], Any]) -> Any:
    """Solve with a neighbour. If that turns out to be `Shared`, look harder for the values and solve again."""
    try:
        return solve(neighbour(objects, strays))
    except Shared:
        pass
    return solve(neighbour(objects, strays, _thoroughly))
