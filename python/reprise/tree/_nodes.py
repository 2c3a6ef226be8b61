"""The kinds of tree node: how each is taken apart and put together again.

Opening a node gives its children and two descriptions. The *outline* `(type, keys, static)` is what two equal
structures share, with `keys` a tuple or, for positional children, their count. The *detail* is whatever else
rebuilding needs, such as the insertion order of a dict.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import NoneType
from typing import Any, Self, TypeVar, dataclass_transform

Outline = tuple[type, int | tuple[Any, ...], Any]
Opened = tuple[Outline, Any, Sequence[Any]]
Opener = Callable[[Any], Opened]
Builder = Callable[[Outline, Any, list[Any]], Any]

_Class = TypeVar("_Class", bound=type)
_STATIC = "reprise.static"


def keys_of(outline: Outline) -> Sequence[Any]:
    keys = outline[1]
    return range(keys) if isinstance(keys, int) else keys


def _sorted_keys(node: Mapping[Any, Any]) -> tuple[Any, ...]:
    if all([type(key) is str for key in node]):  # The usual case, which costs a replay no guards.
        return tuple(sorted(node))
    try:
        return tuple(sorted(node, key=lambda key: (type(key).__name__, key)))
    except TypeError:
        return tuple(node)


def _open_dict(node: dict[Any, Any]) -> Opened:
    """The detail lists each key's sorted position in insertion order, or is None if the two orders agree."""
    keys = tuple(node) if type(node) is OrderedDict else _sorted_keys(node)
    positions = None
    if keys != tuple(node):
        position = {key: index for index, key in enumerate(keys)}
        positions = tuple([position[key] for key in node])
    factory = node.default_factory if type(node) is defaultdict else None
    return (type(node), keys, factory), positions, [node[key] for key in keys]


def _build_dict(outline: Outline, positions: tuple[int, ...] | None, children: list[Any]) -> Any:
    cls, keys, factory = outline[0], keys_of(outline), outline[2]
    node = defaultdict(factory) if cls is defaultdict else cls()
    for index in range(len(keys)) if positions is None else positions:
        node[keys[index]] = children[index]
    return node


def _open_sequence(node: Sequence[Any]) -> Opened:
    return (type(node), len(node), None), None, tuple(node)


# The names of each dataclass node's children, and those of its static fields.
DATACLASSES: dict[type, tuple[tuple[str, ...], tuple[str, ...]]] = {}


def _open_dataclass(node: Any) -> Opened:
    dynamic, static = DATACLASSES[type(node)]
    fixed = tuple([(name, getattr(node, name)) for name in static])
    return (type(node), dynamic, fixed), None, [getattr(node, name) for name in dynamic]


def _build_dataclass(outline: Outline, detail: None, children: list[Any]) -> Any:
    node: Any = object.__new__(outline[0])
    for position, name in enumerate(keys_of(outline)):
        object.__setattr__(node, name, children[position])
    for name, value in outline[2]:
        object.__setattr__(node, name, value)
    return node


KINDS: dict[type, tuple[Opener, Builder]] = {
    NoneType: (lambda node: ((NoneType, 0, None), None, ()), lambda outline, detail, children: None),
    list: (_open_sequence, lambda outline, detail, children: list(children)),
    tuple: (_open_sequence, lambda outline, detail, children: tuple(children)),
    dict: (_open_dict, _build_dict),
    defaultdict: (_open_dict, _build_dict),
    OrderedDict: (_open_dict, _build_dict),
}


def open_node(node: Any) -> Opened | None:
    """Take a node apart. Return None for a leaf."""
    cls = type(node)
    if cls in KINDS:
        return KINDS[cls][0](node)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        fields, items = tuple(cls._fields), tuple(node)
        if len(fields) != len(items):
            raise ValueError(f"this {cls.__name__} has {len(items)} items, but its _fields name {len(fields)}")
        return (cls, fields, None), None, items
    return None


def build_node(outline: Outline, detail: Any, children: list[Any]) -> Any:
    cls = outline[0]
    if cls in KINDS:
        return KINDS[cls][1](outline, detail, children)
    return tuple.__new__(cls, children)


def _add_kind(cls: type, opener: Opener, builder: Builder) -> None:
    if cls in KINDS:
        raise ValueError(f"{cls.__name__} is already registered as a tree node")
    KINDS[cls] = opener, builder


def register_node(
    cls: type,
    flatten: Callable[[Any], tuple[Iterable[Any] | Mapping[Any, Any], Any]],
    unflatten: Callable[[Any, Any], Any],
) -> None:
    """Make instances of exactly `cls` tree nodes.

    `flatten(obj)` returns `(children, static)`: a sequence or a name-to-child dict, and a hashable value that becomes
    part of the structure. `unflatten(static, children)` gets the children back in the same form.
    """

    def open_registered(node: Any) -> Opened:
        parts = flatten(node)
        if not isinstance(parts, (tuple, list)) or len(parts) != 2:
            raise TypeError(f"the flatten function of {cls.__name__} must return (children, static), not {parts!r}")
        children, static = parts
        if isinstance(children, dict):
            return (cls, tuple(children), static), dict, tuple(children.values())
        form = list if isinstance(children, list) else tuple
        children = tuple(children)
        return (cls, len(children), static), form, children

    def build_registered(outline: Outline, form: type, children: list[Any]) -> Any:
        return unflatten(outline[2], form(zip(keys_of(outline), children, strict=True) if form is dict else children))

    if not isinstance(cls, type) or not callable(flatten) or not callable(unflatten):
        raise TypeError("register_node: expected a class, a flatten function and an unflatten function")
    _add_kind(cls, open_registered, build_registered)


def field(*, static: bool = False, **options: Any) -> Any:
    """Like `dataclasses.field`. A static field must be hashable: it belongs to the structure and is never a leaf."""
    options["metadata"] = {**(options.get("metadata") or {}), _STATIC: static}
    return dataclasses.field(**options)


@dataclass_transform(field_specifiers=(field, dataclasses.field))
def dataclass(cls: _Class) -> _Class:
    """Make `cls` a frozen dataclass that is a tree node and has `.replace(**changes)`."""
    if cls in KINDS and issubclass(cls, Node):
        return cls
    fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))
    dynamic = tuple(f.name for f in fields if not f.metadata.get(_STATIC))
    static = tuple(f.name for f in fields if f.metadata.get(_STATIC))
    _add_kind(cls, _open_dataclass, _build_dataclass)
    DATACLASSES[cls] = dynamic, static
    if not hasattr(cls, "replace"):
        cls.replace = Node.replace  # type: ignore[attr-defined]
    return cls


@dataclass_transform(field_specifiers=(field, dataclasses.field))
class Node:
    """Each subclass is a frozen dataclass and a tree node."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(cls)

    def replace(self, /, **changes: Any) -> Self:
        """Return a copy with the named fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
