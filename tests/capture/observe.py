"""Describes all that a program can tell about some objects: their values, types and sharing."""

import collections
import contextlib
import enum
import functools
import sys
import traceback
import types
import warnings

import numpy as np

import reprise as rp

DIGITS = 9  # Of the elements of arrays.
_ATOMS = frozenset([int, float, bool, str, types.NoneType])


class Description:
    def __init__(self):
        self.rows = []
        self._numbers = {}
        self._held = []
        self._arrays = []

    def add(self, value, path):
        kind = type(value).__name__
        if type(value) in (list, dict, set) and id(value) not in self._numbers and _is_flat(value):
            self._numbers[id(value)] = path
            self._held.append(value)
            return self.rows.append((path, kind, repr(value)))
        if value is None or isinstance(value, (int, float, complex, str, bytes, range, enum.Enum, np.generic)):
            return self.rows.append((path, kind, repr(value)))
        if isinstance(value, (type, types.ModuleType, types.BuiltinFunctionType)):
            return self.rows.append((path, kind, value.__name__))
        if not isinstance(value, (tuple, frozenset, types.MethodType)):
            if id(value) in self._numbers:
                return self.rows.append((path, "the same as", self._numbers[id(value)]))
            self._numbers[id(value)] = path
            self._held.append(value)
        if isinstance(value, (rp.Tensor, np.ndarray)):
            return self._add_array(np.asarray(value), path, kind)
        parts = _parts(value)
        self.rows.append((path, kind, list(parts)))
        for key, part in parts.items():
            self.add(part, f"{path}.{key}")

    def _add_array(self, array, path, kind):
        overlaps = [other for other, memory in self._arrays if np.may_share_memory(array, memory)]
        self._arrays.append((path, array))
        values = [f"{value:.{DIGITS}g}" for value in array.ravel().tolist()]
        self.rows.append((path, kind, (array.dtype.char, array.shape, overlaps, values)))


def _is_flat(container):
    return _ATOMS.issuperset(map(type, container)) and (type(container) is not dict or _is_flat(container.values()))


def _cell(cell):
    try:
        return {"contents": cell.cell_contents}
    except ValueError:
        return {}


def _parts(value):
    if isinstance(value, types.CellType):
        return _cell(value)
    if isinstance(value, types.FunctionType):
        return {"name": value.__qualname__, "defaults": value.__defaults__, "cells": value.__closure__, **vars(value)}
    if isinstance(value, types.MethodType):
        return {"function": value.__func__, "self": value.__self__}
    if isinstance(value, functools.partial):
        return {"function": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, rp.decorator.Decorator):
        return {}
    parts = dict(getattr(value, "__dict__", {}))
    parts |= {name: getattr(value, name) for name in getattr(value, "__slots__", ()) if hasattr(value, name)}
    if isinstance(value, BaseException):
        codes = [(frame.f_code, line) for frame, line in traceback.walk_tb(value.__traceback__)]
        # Under `jit` a transform needs no layer that finds its recordings.
        frames = [(code.co_name, line) for code, line in codes if not code.co_filename.endswith("_replaying.py")]
        if sys.version_info < (3, 12) and isinstance(value, UnboundLocalError):
            frames = frames[:-1]  # 3.11 may fuse the load with the instruction before, and give that one's line.
        links = {"cause": value.__cause__, "context": value.__context__, "suppress": value.__suppress_context__}
        parts |= {"args": value.args, "frames": str(frames), **links}
    elif isinstance(value, dict):
        parts |= {repr(key): item for key, item in value.items()}
    elif isinstance(value, (list, tuple, set, frozenset, collections.deque)):
        parts |= dict(enumerate(value))
    return parts


class Listener:
    def __init__(self, log):
        self._log = log

    def set_action(self, action):
        if action is not None:
            warnings.simplefilter(action)

    def take(self):
        """The category, text and place of each warning that was shown since the last time."""
        shown = [(entry.category.__name__, str(entry.message), entry.filename, entry.lineno) for entry in self._log]
        self._log.clear()
        return shown


@contextlib.contextmanager
def heard(action):
    """Put one filter in force for all warnings, and listen to those that it shows."""
    with warnings.catch_warnings(record=True, action=action) as log:
        yield Listener(log)


def describe(value):
    description = Description()
    description.add(value, "value")
    return description.rows
