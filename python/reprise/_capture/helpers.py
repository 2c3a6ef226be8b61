"""Everything that the C++ half of capture asks for by name."""

from __future__ import annotations

import builtins
import collections
import enum
import functools
import opcode
import operator
import threading
import types
from typing import Any

import numpy as np

from reprise import _core
from reprise._capture import arithmetic, forecast, objects, report, sources, statements, support
from reprise.tree._nodes import KINDS


def select_view(tensor: _core.Tensor, key: Any) -> _core.Tensor:
    """What a basic index selects, as a view even if that is one element."""
    parts = key if type(key) is tuple else (key,)
    return tensor[parts if any(part is ... for part in parts) else (*parts, ...)]


def _public(module: types.ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


BY_NAME: dict[str, Any] = {
    **_public(operator),
    **_public(builtins),
    **_public(objects),
    **_public(sources),
    **_public(statements),
    **_public(support),
    "pow": operator.pow,
    "KINDS": KINDS,
    "MEANINGS": arithmetic.MEANINGS,
    "forecast": forecast.forecast,
    "asarray": _core.asarray,
    "build_class": builtins.__build_class__,
    "capture_error": report.capture_error,
    "enum_hash": enum.Enum.__hash__,
    "opname": opcode.opname,
    "select_view": select_view,
    "dict_setitem": dict.__setitem__,
    "list_append": list.append,
    "list_setitem": list.__setitem__,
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
    "ndarray": np.ndarray,
    "numpy_bool": np.bool_,
    "numpy_floating": np.floating,
    "numpy_integer": np.integer,
    "numpy_number": np.number,
}
