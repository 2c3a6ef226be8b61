"""What all the bodies use."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from reprise._core import capture as _native

bind = _native.bind
call_failing = _native.call_failing
call_outside = _native.call_outside
call_unknown = _native.call_unknown
has_flag = _native.has_flag
is_subtype = _native.is_subtype
look_up = _native.look_up
seal = _native.seal
type_name = _native.type_name


def _marker(name: str) -> Any:
    """A unique object that needs no guard, which an immutable class is."""
    return seal(type(name, (), {}))


MISSING = _marker("MISSING")
DONE = _marker("DONE")
THROWN = _marker("THROWN")


def alias(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same C function as another object, which can have a rule of its own."""
    return functools.partial(function)


def call_bound(method: Any, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
    return bind(method, instance)(*args, **kwargs)


def has_method(value: Any, name: str) -> bool:
    method = look_up(type(value), name)
    return method is not MISSING and method is not None


def is_iterable(value: Any) -> bool:
    if look_up(type(value), "__iter__") is not MISSING:
        return True
    return has_method(value, "__getitem__") and not is_subtype(type(value), dict)


def is_number(value: Any) -> bool:
    cls = type(value)
    return cls is float or cls is int or cls is bool


def failing(function: Callable[..., Any]) -> Callable[..., Any]:
    """A body for the calls that can only be errors."""

    def body(*args: Any, **kwargs: Any) -> Any:
        return call_failing(function, *args, **kwargs)

    return body


def not_implemented(self: Any, other: Any, /) -> Any:
    return NotImplemented


def do_nothing() -> None:
    pass
