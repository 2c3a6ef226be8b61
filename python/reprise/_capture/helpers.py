"""Everything that the C++ half of capture asks for by name."""

from __future__ import annotations

import builtins
import cmath
import collections
import enum
import functools
import math
import opcode
import operator
import threading
import types
from typing import Any

import numpy as np

from reprise import _core, _lazy
from reprise._capture import (
    arithmetic,
    backward_rules,
    error,
    forecast,
    functions,
    hearing,
    numpy,
    objects,
    sources,
    statements,
    support,
)
from reprise._capture.numpy import bodies
from reprise._capture.numpy.doubts import DOUBTS
from reprise._capture.numpy.entries import Deferred
from reprise._capture.numpy.lengths import STRETCHERS, UNCUT
from reprise.tree._nodes import KINDS


def counterpart_of(function: Any, count: int, keywords: tuple[str, ...] | None) -> Any:
    """The function to which NumPy sends this call when it is given a tensor, or None."""
    from reprise._arrays import protocols

    if "out" in (keywords or ()):
        return None
    if isinstance(function, np.ufunc):
        return protocols.counterpart(function) if count == function.nin else None
    return protocols.counterpart(function) if type(function) is type(np.sum) else None


def objects_in(array: np.ndarray) -> list[Any]:
    return np.ndarray.ravel(array.view(np.ndarray)).tolist() if array.dtype.hasobject else []


def _returned_value_has_context() -> bool:
    """Whether the StopIteration with a generator's value is chained. That changed within CPython 3.12 and 3.13."""

    def returning() -> Any:
        yield from ()
        return 1

    try:
        try:
            raise KeyError
        except KeyError:
            return bool(next(returning()))
    except StopIteration as stop:
        return stop.__context__ is not None


def _public(module: types.ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


BY_NAME: dict[str, Any] = {
    **_public(operator),
    **_public(builtins),
    **_public(hearing),
    **_public(objects),
    **_public(sources),
    **_public(statements),
    **_public(support),
    "pow": operator.pow,
    "CONVERTERS": bodies.CONVERTERS,
    "SUMMARIES": bodies.SUMMARIES,
    "call_on_followed": bodies.call_on_followed,
    "call_on_numbers": bodies.call_on_numbers,
    "DOUBTS": DOUBTS,
    "STRETCHERS": STRETCHERS,
    "UNCUT": UNCUT,
    "elastic_operations": (
        _core.Tape.watch,
        _core.Tape.finish,
        _core.Tape.sweep,
        _core.Tangents.pair,
        _core.Tangents.split,
        _core.capture.is_wrapped,
    ),
    "KINDS": KINDS,
    "MEANINGS": arithmetic.MEANINGS,
    "consumers": (sum, min, max, sorted, any, all, list.sort, math.fsum, math.prod),
    "forecast": forecast.forecast,
    "asarray": _core.asarray,
    "build_class": builtins.__build_class__,
    "capture_error": error.capture_error,
    "replay_error": error.replay_error,
    "enum_hash": enum.Enum.__hash__,
    "extreme_by_branching": functions.extreme_by_branching,
    "import_names_in": _lazy.import_names_in,
    "opname": opcode.opname,
    "returned_value_has_context": _returned_value_has_context(),
    "run_backward": backward_rules.run_backward,
    "dict_setitem": dict.__setitem__,
    "list_append": list.append,
    "list_setitem": list.__setitem__,
    "deque_state": _core.capture.deque_state,
    "sum_numbers": functions.sum_numbers,
    "sum_exactly": functions.sum_exactly,
    # These read NumPy's double as the float that it is, and call none of its methods.
    "takes_floats": (
        math.isclose,
        math.gamma,
        math.lgamma,
        math.modf,
        math.frexp,
        math.ldexp,
        math.remainder,
        *filter(callable, _public(cmath).values()),
    ),
    "set_add": set.add,
    "set_update": set.update,
    "str_join": str.join,
    "tuple_getitem": tuple.__getitem__,
    "SimpleNamespace": types.SimpleNamespace,
    "defaultdict": collections.defaultdict,
    "deque": collections.deque,
    "lazy_import": getattr(types, "LazyImportType", None),
    "local": threading.local,
    "method_wrapper": types.MethodWrapperType,
    "partial": functools.partial,
    "tuple_getter": type(functools._CacheInfo.hits),
    "Deferred": Deferred,
    "adapter_for": numpy.adapter_for,
    "counterpart_of": counterpart_of,
    "extend_numpy_table": numpy.extend,
    "objects_in": objects_in,
    "ndarray": np.ndarray,
    "nditer": np.nditer,
    "numpy_dispatcher": type(np.sum),
    "numpy_bool": np.bool_,
    "numpy_floating": np.floating,
    "numpy_integer": np.integer,
    "numpy_number": np.number,
}
