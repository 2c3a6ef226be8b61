"""Building a module by calling its class with the fields of its config, as in `Linear(3, 2, bias=False)`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from reprise import decorator
from reprise.nn._config import REQUIRED, Config

_LAST = ("dtype", "name")


def field_names(defaults: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The fields that a call may give by position, which are the required ones, and the rest."""
    required = [name for name in defaults if defaults[name] is REQUIRED and name != "name"]
    optional = [name for name in defaults if name not in required and name not in _LAST]
    return required, optional + [name for name in _LAST if name in defaults and name not in required]


def config_of_call(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    cfg, title = cls.default_config(), cls.__name__
    required, optional = field_names({name: getattr(cfg, name) for name in cfg._defaults})
    if len(args) > len(required):
        raise TypeError(
            f"{title} takes {', '.join(required) or 'nothing'} by position, and got {len(args)} values. "
            f"Give these by keyword: {', '.join(optional)}"
        )
    fields = dict(zip(required, args, strict=False))
    for name in kwargs:
        if name not in cfg._defaults:
            raise TypeError(str(cfg._unknown(name)))
        if name in fields:
            raise TypeError(f"{title} got two values for {name!r}")
    fields |= kwargs
    missing = [name for name in required if name not in fields]
    if missing:
        raise TypeError(f"{title} lacks a value for: {', '.join(missing)}")
    if cfg.name is REQUIRED:
        cfg.name = title.lower()
    return cfg.set(**fields)


def _takes_config(init: Callable[..., None]) -> bool:
    parameters = inspect.signature(init).parameters
    return "parent" in parameters and (parameters["parent"].default is inspect.Parameter.empty or "cfg" in parameters)


def _is_config_call(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    first = args[0] if args else kwargs.get("cfg")
    return "parent" in kwargs or (isinstance(first, Config) and first._target in (None, *type(module).__mro__))


def taking_fields(init: Callable[..., None]) -> Callable[..., None]:
    """Wrap an `__init__`. If it is `(self, cfg, *, parent)`, a call may give fields instead."""
    takes_config = _takes_config(init)

    def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> None:
        is_outermost, self._is_building = not self._is_building, True
        if takes_config and not _is_config_call(self, args, kwargs):
            self._is_called, self._is_named = True, "name" in kwargs
            init(self, config_of_call(type(self), args, kwargs), parent=None)
        else:
            init(self, *args, **kwargs)
        if is_outermost and not hasattr(self, "_children"):
            raise TypeError(f"{type(self).__name__}.__init__ must call super().__init__()")
        self._adopt_attributes()
        self._is_building = not is_outermost

    return decorator.make_decorator(init, wrapper, "taking_fields")


class FieldSignature:
    """The `__signature__` of a module's class, which `help` shows."""

    def __get__(self, instance: Any, cls: Any) -> inspect.Signature | None:
        if instance is not None or not _takes_config(cls.__init__):
            return None
        cfg = cls.default_config()
        defaults = {name: getattr(cfg, name) for name in cfg._defaults}
        required, optional = field_names(defaults)
        if defaults["name"] is REQUIRED:
            defaults["name"] = cls.__name__.lower()
        parameter = inspect.Parameter
        return inspect.Signature(
            [parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in required]
            + [parameter(name, parameter.KEYWORD_ONLY, default=defaults[name]) for name in optional]
        )
