"""`Module`: a named part of a model, which holds its config and its children but no tensors."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from numpy.typing import DTypeLike

from reprise import _core, _layers, decorator, tree
from reprise._core import Tensor
from reprise.nn import _config
from reprise.nn._config import REQUIRED
from reprise.nn._construction import FieldSignature, field_names, taking_fields
from reprise.nn._context import context_of, current_context, required_context, route_between, run_below

Initializer = Callable[[Tensor, Any, Any], Any]

_Method = TypeVar("_Method", bound=Callable[..., Any])
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_DEEPEST = 4  # Of containers that are searched for modules. One may hold itself.
_LEFT_ALONE = "__reprise_nowrap__"


@dataclasses.dataclass(frozen=True)
class ParameterSpec:
    """One tensor of a module's state. `initializer(key, shape, dtype)` makes it.

    The default is Glorot uniform, or zeros for fewer than two axes.
    """

    shape: Sequence[int]
    dtype: DTypeLike = "float32"
    initializer: Initializer | None = None


class SharedModule(NamedTuple):
    module: Module
    state: Any


def nowrap(method: _Method) -> _Method:
    """Mark a public method of a module as one that runs as it is, with or without a context."""
    setattr(method, _LEFT_ALONE, True)
    return method


def _in_context(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    def wrapper(self: Module, /, *args: Any, **kwargs: Any) -> Any:
        context = current_context() or required_context(f"{self.path()}.{name}")
        if context.module is self:
            return wrapper.__wrapped__(self, *args, **kwargs)  # type: ignore[attr-defined]
        return run_below(context, self, wrapper.__wrapped__, (self, *args), kwargs)  # type: ignore[attr-defined]

    return decorator.make_decorator(method, wrapper, "in_context")


def _needs_wrapping(member: Any) -> bool:
    if not isinstance(member, (FunctionType, decorator.Decorator)) or hasattr(member, _LEFT_ALONE):
        return False
    if isinstance(member, decorator.Decorator) and decorator._binding(member) in ("class", "static"):
        return False
    layers, _ = decorator.unwrap(member)
    return not layers or layers[0].name != "in_context"


def _initial_value(spec: ParameterSpec, key: Tensor, where: str) -> Tensor:
    shape = tuple(spec.shape)
    if spec.initializer is None:
        return _layers.glorot_uniform(key, shape, spec.dtype) if len(shape) >= 2 else _core.zeros(shape, spec.dtype)
    value = _core.asarray(spec.initializer(key, spec.shape, spec.dtype), spec.dtype)
    if value.shape != shape:
        raise ValueError(f"the initializer of {where} gave shape {value.shape}, not {shape}")
    return value


def is_free(value: Any) -> bool:
    """Whether this is a module that waits to be made a child."""
    return isinstance(value, Module) and value._is_called and value._parent is None


def _modules_in(name: str, value: Any, depth: int = 0) -> list[tuple[str, Module]]:
    """The modules that an attribute holds, alone or in containers, each with the name that it would have as a child."""
    if isinstance(value, Module):
        return [(name, value)]
    if depth == _DEEPEST or not isinstance(value, (list, tuple, dict)):
        return []
    stem = name + "_" if depth > 0 or isinstance(value, dict) else name
    items = value.items() if isinstance(value, dict) else enumerate(value)
    holders = [(key, item) for key, item in items if isinstance(item, (Module, list, tuple, dict))]
    return [found for key, item in holders for found in _modules_in(f"{stem}{key}", item, depth + 1)]


def _shown(value: Any) -> str:
    if type(value) is list:
        return f"[{', '.join([_shown(item) for item in value])}]"
    return value.__qualname__ if callable(value) and hasattr(value, "__qualname__") else repr(value)


class Module:
    """The base of all layers and models. Build one by a call, as in `Linear(3, 2)`, or from its `default_config()`.

    Calling a module calls its `forward`. That method, like every public one that a subclass adds, runs in an invocation
    context, from which it reads `state`, `is_training` and `prng_key`.
    """

    class Config(_config.Config):
        name: str = REQUIRED

    forward: Callable[..., Any]

    __signature__ = FieldSignature()
    _is_called = False  # Built by a call of its class, so that whoever keeps it first becomes its parent.
    _is_named = False  # That call gave a name.
    _is_building = False  # Its `__init__` is running.
    _attribute = ""  # That of its parent from which it was adopted.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            cls.__init__ = taking_fields(vars(cls)["__init__"])  # type: ignore[method-assign]
        for name in dir(cls):
            if name.startswith("_") or hasattr(Module, name):
                continue
            method = inspect.getattr_static(cls, name, None)
            if _needs_wrapping(method):
                setattr(cls, name, _in_context(method, name))

    @classmethod
    def default_config(cls) -> Any:
        """Return a fresh config for this class."""
        cfg = cls.Config()
        object.__setattr__(cfg, "_target", cls)
        return cfg

    @taking_fields
    def __init__(self, cfg: Any, *, parent: Module | None) -> None:
        cfg._require_complete()
        self._config = cfg.clone()
        self._name: str = cfg.name
        self._parent = parent
        self._children: dict[str, Module] = {}
        self._shared_routes: dict[str, list[Module]] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not name.startswith("_") and not self._is_building and current_context() is None:
            self._adopt(name, value)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    @property
    def config(self) -> Any:
        """A copy of the config that this module was built from."""
        return self._config.clone()

    @property
    def name(self) -> str:
        return self._name

    @property
    def parent(self) -> Module | None:
        return self._parent

    @property
    def children(self) -> dict[str, Module]:
        """The children by name, in the order in which they were added."""
        return dict(self._children)

    def path(self) -> str:
        """Return the names from the root to this module, joined by dots."""
        return self._name if self._parent is None else f"{self._parent.path()}.{self._name}"

    def add_child(self, name: str, cfg: _config.Config | Module) -> Any:
        """Build a child from a config, or adopt a module. It becomes `self.<name>`, and is returned."""
        if not isinstance(name, str) or not name or name[0] not in _LETTERS or name.strip(_LETTERS + "0123456789_"):
            raise ValueError(f"{self.path()}: the child name {name!r} does not match [a-z][a-z0-9_]*")
        if name in self._children:
            raise ValueError(f"{self.path()} already has a child called {name!r}")
        if hasattr(type(self), name) or (hasattr(self, name) and getattr(self, name) is not cfg):
            raise ValueError(f"{self.path()}: the child name {name!r} is already that of an attribute")
        if isinstance(cfg, Module):
            if cfg._parent is not None or route_between(cfg, self) is not None:
                raise ValueError(
                    f"{self.path()}: {cfg.path()} already has its place in a model. Build another, or share it"
                )
            child = cfg
            child._parent, child._name, child._config.name = self, name, name
        elif isinstance(cfg, Module.Config):
            child = cfg.clone(name=name).instantiate(parent=self)
        else:
            raise TypeError(
                f"{self.path()}: the child {name!r} needs a module's config or a module, not a {type(cfg).__name__}"
            )
        self._children[name] = child
        setattr(self, name, child)
        return child

    def _adopt_attributes(self) -> None:
        for name, value in list(vars(self).items()):
            self._adopt(name, value)

    def _adopt(self, attribute: str, value: Any) -> None:
        """Make children of the free modules in an attribute. They take the place of those that it held before."""
        kept = _modules_in(attribute, value)
        if not any([is_free(module) and route_between(module, self) is None for _, module in kept]):
            return
        for name, child in list(self._children.items()):
            if attribute in (name, child._attribute):
                self._release(child, any([module is child for _, module in kept]))
        for name, module in kept:
            if is_free(module) and route_between(module, self) is None:
                self.add_child(name, module)._attribute = attribute

    def _release(self, child: Module, is_kept: bool) -> None:
        sharer: Module | None = self
        while sharer is not None and not is_kept:
            if any([module is child for route in sharer._shared_routes.values() for module in route]):
                raise ValueError(
                    f"{child.path()} cannot be replaced, since {sharer.path()} shares it. Build a new model"
                )
            sharer = sharer._parent
        if getattr(self, child._name) is child:
            delattr(self, child._name)
        del self._children[child._name]
        child._parent, child._is_called = None, True

    def share(self, descendant: Module, name: str) -> None:
        """Let every module below this one call `descendant`, and find it with `shared(name)`."""
        self._adopt_attributes()
        route = route_between(self, descendant)
        if route is None:
            raise ValueError(f"{self.path()} cannot share {descendant.path()}, which is not its descendant")
        if name in self._shared_routes:
            raise ValueError(f"{self.path()} already shares a module as {name!r}")
        self._shared_routes[name] = route

    def shared(self, name: str) -> SharedModule:
        """Return `(module, state)` for what the nearest sharing ancestor offers under this name."""
        for offered, module, state in context_of(self, "shared")._shares():
            if offered != name:
                continue
            if not state and tree.leaves(module.state_specs()):
                raise ValueError(
                    f"{module.path()}, which is shared as {name!r}, has parameters, but the state holds none for it. "
                    "Pass the whole tree that init returned"
                )
            return SharedModule(module, state)
        raise ValueError(f"no ancestor of {self.path()} shares a module as {name!r}")

    def param_specs(self) -> dict[str, ParameterSpec]:
        """Return this module's own parameters. Subclasses override it."""
        return {}

    def state_specs(self) -> dict[str, Any]:
        """Return this module's parameters, with its children's nested under their names."""
        return self._own_specs() | {name: child.state_specs() for name, child in self._children.items()}

    def init(self, key: Tensor) -> dict[str, Any]:
        """Return fresh tensors for `state_specs()`. Each depends only on `key` and on its own path."""
        state: dict[str, Any] = {}
        for name, spec in self._own_specs().items():
            state[name] = _initial_value(spec, _layers.derive_key(key, name), f"{self.path()}.{name}")
        for name, child in self._children.items():
            state[name] = child.init(_layers.derive_key(key, name))
        return state

    @property
    def state(self) -> Any:
        """This module's part of the state of the current call."""
        return context_of(self, "state").state

    @property
    def is_training(self) -> bool:
        return context_of(self, "is_training").is_training

    @property
    def prng_key(self) -> Any:
        return context_of(self, "prng_key").prng_key

    def add_summary(self, name: str, value: Any) -> None:
        """Record a value for logging, in place of any earlier one of that name."""
        context_of(self, "add_summary").add_summary(name, value)

    def add_state_update(self, name: str, value: Any) -> None:
        """Ask the caller to replace a part of this module's state. `self.state` does not change."""
        context_of(self, "add_state_update").add_state_update(name, value)

    def add_module_output(self, name: str, value: Any) -> None:
        """Record a value for the modules above. Each name can be used once."""
        context_of(self, "add_module_output").add_module_output(name, value)

    def _own_specs(self) -> dict[str, Any]:
        specs = dict(self.param_specs())
        for name in specs:
            if name in self._children:
                raise ValueError(f"{self.path()} has both a parameter and a child called {name!r}")
        return specs

    def __repr__(self) -> str:
        if not hasattr(self, "_children"):
            return super().__repr__()
        required, optional = field_names(self._config._defaults)
        fields = {name: getattr(self._config, name) for name in required + optional if name != "name"} or self._children
        listed = [f"{name}={_shown(value)}" for name, value in (fields | {"name": self._name}).items()]
        return f"{type(self).__name__}({', '.join(listed)})"

    def __str__(self) -> str:
        rows = self._rows("")
        width = max([len(label) for label, _ in rows])
        digits = len(f"{rows[0][1]:,}")
        return "\n".join([f"{label:<{width}}  {count:>{digits},}" for label, count in rows])

    def _rows(self, indent: str) -> list[tuple[str, int]]:
        """A label and a parameter count for this module, and for each parameter and module below it."""
        total = sum([math.prod(spec.shape) for spec in tree.leaves(self.state_specs())])
        rows = [(f"{indent}{self._name}: {type(self).__name__}", total)]
        for name, spec in self._own_specs().items():
            dtype = _core.result_type(spec.dtype).name
            rows.append((f"{indent}  {name}: {tuple(spec.shape)}, {dtype}", math.prod(spec.shape)))
        for child in self._children.values():
            rows += child._rows(indent + "  ")
        return rows
