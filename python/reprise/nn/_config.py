"""Configs: mutable, nestable descriptions of how to build something."""

from __future__ import annotations

import copy
import dataclasses
import difflib
import enum
import inspect
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from types import NoneType
from typing import Any, ClassVar, Self

import numpy as np

from reprise._core import Tensor


class _Required(enum.Enum):
    REQUIRED = enum.auto()

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "REQUIRED"

    __str__ = __repr__


REQUIRED: Any = _Required.REQUIRED

_IMMUTABLE = (NoneType, int, float, str, bytes, complex, range, frozenset, enum.Enum, np.dtype, np.generic)


def _copied(value: Any) -> Any:
    """A deep copy that shares functions, classes and modules. Unlike `copy.deepcopy`, capture can follow it."""
    cls = type(value)
    if isinstance(value, _IMMUTABLE) or callable(value):
        return value
    if cls is list or cls is tuple or cls is set:
        return cls([_copied(item) for item in value])
    if cls is dict or cls is OrderedDict or cls is defaultdict:
        mapping = value.copy()
        for key in value:
            mapping[key] = _copied(value[key])
        return mapping
    if cls is Tensor:
        return value.copy()
    if isinstance(value, tuple) and hasattr(cls, "_fields"):
        return tuple.__new__(cls, [_copied(item) for item in value])
    if isinstance(value, Config):
        return value.clone()
    if dataclasses.is_dataclass(value) and not hasattr(cls, "__slots__"):
        record = object.__new__(cls)
        for name, item in vars(value).items():
            object.__setattr__(record, name, _copied(item))
        return record
    return copy.deepcopy(value)


def _annotated_names(cls: type) -> list[str]:
    if sys.version_info >= (3, 14):
        import annotationlib

        annotations = annotationlib.get_annotations(cls, format=annotationlib.Format.STRING)
    else:
        annotations = inspect.get_annotations(cls)
    return [name for name, kind in annotations.items() if name[0] != "_" and "ClassVar" not in str(kind)]


def _declared_default(cls: type, name: str) -> Any:
    default = inspect.getattr_static(cls, name, REQUIRED)
    if not isinstance(default, dataclasses.Field):
        return default
    if default.default_factory is not dataclasses.MISSING:
        return default.default_factory()
    return REQUIRED if default.default is dataclasses.MISSING else default.default


def _lines(path: str, value: Any) -> list[str]:
    if isinstance(value, Config):
        return value._lines(f"{path}.")
    if isinstance(value, (list, tuple, dict)):
        items = list(value.items() if isinstance(value, dict) else enumerate(value))
        if any([isinstance(item, Config) for _, item in items]):
            return [line for key, item in items for line in _lines(f"{path}[{key!r}]", item)]
    if callable(value) and hasattr(value, "__qualname__"):
        return [f"{path}: {value.__qualname__}"]  # Its repr would hold an address.
    return [f"{path}: {value!r}"]


class Config:
    """Named fields with defaults. A subclass declares fields by annotating them; one with no default is `REQUIRED`."""

    _class_defaults: ClassVar[dict[str, Any]] = {}
    _defaults: dict[str, Any]
    _target: Any  # What `instantiate` calls.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        names = [name for base in reversed(cls.__mro__) for name in _annotated_names(base)]
        cls._class_defaults = {name: _declared_default(cls, name) for name in names}

    def __init__(self, **values: Any) -> None:
        self._start(None, self._class_defaults)
        self.set(**values)

    def _start(self, target: Any, defaults: dict[str, Any]) -> None:
        object.__setattr__(self, "_target", target)
        object.__setattr__(self, "_defaults", defaults)
        for name, default in defaults.items():
            if hasattr(Config, name) or name in ("_target", "_defaults"):
                raise ValueError(f"a config cannot have a field called {name!r}, which it uses itself")
            object.__setattr__(self, name, _copied(default))

    def set(self, /, **values: Any) -> Self:
        """Change fields, and return this config."""
        for name, value in values.items():
            setattr(self, name, value)
        return self

    def clone(self, /, **values: Any) -> Self:
        """Return a deep copy, with some fields changed."""
        twin = object.__new__(type(self))
        object.__setattr__(twin, "_target", self._target)
        object.__setattr__(twin, "_defaults", self._defaults)
        for name in self._defaults:
            object.__setattr__(twin, name, _copied(getattr(self, name)))
        return twin.set(**values)

    def instantiate(self, parent: Any = None) -> Any:
        """Build the module that this config describes."""
        if self._target is None:
            raise TypeError(f"this {self._title()} belongs to no module. Get it from the module's default_config()")
        self._require_complete()
        return self._target(self, parent=parent)

    def debug_string(self) -> str:
        """Return sorted lines like `head.width: 8`, without the fields left at a default of None or `REQUIRED`."""
        return "\n".join(sorted(self._lines("")))

    def _lines(self, prefix: str) -> list[str]:
        lines = []
        for name, default in self._defaults.items():
            value = getattr(self, name)
            if value is not default or (default is not None and default is not REQUIRED):
                lines += _lines(prefix + name, value)
        return lines

    def _title(self) -> str:
        name = getattr(self._target, "__name__", None)
        return type(self).__qualname__ if name is None else f"config of {name}"

    def _require_complete(self) -> None:
        missing = [name for name in self._defaults if getattr(self, name) is REQUIRED]
        if missing:
            raise ValueError(f"the {self._title()} lacks a value for: {', '.join(missing)}. Give it with .set()")

    def _unknown(self, name: str) -> AttributeError:
        fields = sorted(self._defaults)
        close = [field for field in fields if difflib.SequenceMatcher(None, field, name).ratio() >= 0.6]
        hint = f"Did you mean: {', '.join(close)}?" if close else f"Its fields are: {', '.join(fields)}"
        return AttributeError(f"the {self._title()} has no field {name!r}. {hint}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_defaults", "_target"):  # Asked of a blank instance by pickle and copy.
            raise AttributeError(name)
        raise self._unknown(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._defaults:
            raise self._unknown(name)
        object.__setattr__(self, name, _copied(value))

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if type(other) is type(self) else NotImplemented

    def __repr__(self) -> str:
        return f"<{self._title()}: {', '.join(sorted(self._lines('')))}>"


class _FunctionConfig(Config):
    def __init__(self, function: Callable[..., Any]) -> None:
        defaults = {}
        for name, parameter in inspect.signature(function).parameters.items():
            absent: Any = {"VAR_POSITIONAL": (), "VAR_KEYWORD": {}}.get(parameter.kind.name, REQUIRED)
            defaults[name] = absent if parameter.default is parameter.empty else parameter.default
        self._start(_Caller(function), defaults)

    def instantiate(self, parent: Any = None) -> Any:
        """Call the function."""
        self._require_complete()
        return self._target({name: _copied(getattr(self, name)) for name in self._defaults})


@dataclasses.dataclass
class _Caller:
    """Calls a function with one value per parameter, whatever the parameters' kinds."""

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        self.__name__ = getattr(self.function, "__name__", type(self.function).__name__)
        parameters = inspect.signature(self.function).parameters
        self.kinds = {name: parameter.kind.name for name, parameter in parameters.items()}

    def __call__(self, values: dict[str, Any]) -> Any:
        args, kwargs = [], {}
        by_position = bool([name for name, kind in self.kinds.items() if kind == "VAR_POSITIONAL" and values[name]])
        for name, kind in self.kinds.items():
            if kind == "VAR_POSITIONAL":
                args.extend(values[name])
            elif kind == "VAR_KEYWORD":
                kwargs.update(values[name])
            elif kind == "POSITIONAL_ONLY" or (kind == "POSITIONAL_OR_KEYWORD" and by_position):
                args.append(values[name])
            else:
                kwargs[name] = values[name]
        return self.function(*args, **kwargs)


def config_for_function(fn: Callable[..., Any]) -> Config:
    """Return a config with a field for each parameter of `fn`. Its `instantiate()` calls `fn`."""
    return _FunctionConfig(fn)
