"""Copies a callback, with other values in the place of the followed ones that it holds."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from reprise._capture import rules, sources
from reprise._capture.support import alias, call_outside
from reprise._core import capture as _native
from reprise._libraries.values import is_followed

__tracebackhide__ = True

QUICK_DEPTH, _QUICK_LENGTH = 6, 256  # How far a quick look goes.

_new_function = alias(FunctionType)
_new_cell = alias(CellType)


def _contents_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _parts_of(f: FunctionType) -> tuple[CodeType, Any, Any]:
    return f.__code__, f.__defaults__, f.__kwdefaults__


def _globals_named(code: CodeType, variables: dict[str, Any]) -> tuple[str, ...]:
    if not sources.is_users(code, variables):
        return ()
    inner = [name for part in code.co_consts if type(part) is CodeType for name in _globals_named(part, variables)]
    return tuple(dict.fromkeys((*code.co_names, *inner)))


def _with_globals(variables: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {**variables, **changes}


def _furnish(function: FunctionType, defaults: Any, model: FunctionType) -> None:
    function.__kwdefaults__ = defaults
    function.__dict__.update(model.__dict__)


rules.rule(_new_function, "direct", "passed")
rules.rule(_new_cell, "direct", "passed")
rules.rule(_contents_of, "read_fields")
rules.rule(_parts_of, "read_fields")
rules.rule(_globals_named, "direct", "passed")


def is_short(x: Any) -> bool:
    return not isinstance(x, (dict, list, tuple)) or len(x) <= _QUICK_LENGTH


class Substitution:
    """One walk, which looks only into what it `opens`. Its methods return None for an object that needs no change."""

    def __init__(self, replace: Callable[[Any], Any], opens: Callable[[Any], bool], keeps_attributes: bool) -> None:
        self._keeps_attributes = keeps_attributes  # Of functions. A linked loop cannot copy those.
        self._replace = replace
        self._opens = opens

    def of(self, x: Any, depth: int) -> Any:
        kind = type(x)
        if kind is np.ndarray or isinstance(x, (float, complex, int, np.generic)):
            return self._replace(x) if is_followed(x) else None
        if depth == 0 or x is None or kind is str or not self._opens(x):
            return None
        if kind is FunctionType:
            return self._of_function(x, depth - 1)
        if kind is dict:
            values = self._of_items(list(x.values()), depth - 1)
            return None if values is None else dict(zip(x, values, strict=True))
        if kind is list or isinstance(x, tuple):
            items = self._of_items(list(x), depth - 1)
            return items if items is None or kind is list else tuple.__new__(kind, items)
        if kind is MethodType:
            parts = self._of_items([x.__func__, x.__self__], depth)
            return None if parts is None else MethodType(parts[0], parts[1])
        if kind is functools.partial:
            parts = self._of_items([x.func, x.args, x.keywords], depth)
            return None if parts is None else functools.partial(parts[0], *parts[1], **parts[2])
        if isinstance(x, _native.Compiled):
            return self.of(x.__wrapped__, depth)
        return self.of_object(x, depth)

    def _of_items(self, items: list[Any], depth: int) -> list[Any] | None:
        changes = [self.of(item, depth) for item in items]
        if all([change is None for change in changes]):
            return None
        return [item if change is None else change for item, change in zip(items, changes, strict=True)]

    def of_object(self, x: Any, depth: int) -> Any:
        """Only an instance that is just its `__dict__` is copied."""
        kind: Any = type(x)
        is_plain = (kind is SimpleNamespace or kind.__new__ is object.__new__) and kind.__module__ != "builtins"
        if not is_plain or hasattr(kind, "__slots__"):
            return None
        attributes = self.of(getattr(x, "__dict__", None), depth)
        if attributes is None:
            return None
        copy = kind.__new__(kind)
        for name, value in attributes.items():
            object.__setattr__(copy, name, value)
        return copy

    def _of_function(self, f: Any, depth: int) -> Any:
        code, by_position, by_name = _parts_of(f)
        cells, variables = f.__closure__ or (), f.__globals__
        contents = [self.of(_contents_of(cell), depth) for cell in cells]
        defaults = self._of_items([by_position, by_name], depth + 1)
        named = [(name, self.of(variables.get(name), depth)) for name in _globals_named(code, variables)]
        changed = {name: value for name, value in named if value is not None}
        if defaults is None and not changed and all([value is None for value in contents]):
            return None
        closure = [cell if value is None else _new_cell(value) for cell, value in zip(cells, contents, strict=True)]
        by_position, by_name = defaults or (by_position, by_name)
        variables = call_outside(_with_globals, variables, changed) if changed else variables
        copy = _new_function(code, variables, None, by_position, tuple(closure))
        if by_name is not None or self._keeps_attributes:
            call_outside(_furnish, copy, by_name, f)
        return copy
