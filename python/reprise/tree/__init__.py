"""Trees: nested lists, tuples, dicts, dataclass nodes and registered classes, with anything else as their leaves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from reprise._core import flatten_tree as _flatten_tree
from reprise.tree import _structure
from reprise.tree._access import get, set
from reprise.tree._nodes import Node, dataclass, field, register_node
from reprise.tree._plain import IsLeaf
from reprise.tree._structure import Structure, flatten, unflatten

__all__ = [
    "Node",
    "Structure",
    "dataclass",
    "field",
    "flatten",
    "get",
    "items",
    "leaves",
    "map",
    "map_with_path",
    "paths",
    "raise_for_cycles",
    "register_node",
    "set",
    "structure",
    "unflatten",
]


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """Return the leaves of a tree, in order."""
    return _flatten_tree(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: IsLeaf = None) -> Structure:
    """Return the structure of a tree."""
    return flatten(tree, is_leaf)[1]


def raise_for_cycles(tree: Any, is_leaf: IsLeaf = None) -> None:
    """Raise ValueError, with both paths, if a part of the tree contains itself."""
    _flatten_tree(tree, is_leaf)


def map(f: Callable[..., Any], tree: Any, /, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """Return a tree like `tree` whose leaves are `f(leaf, *leaves at the same path in rest)`."""
    first, shape = flatten(tree, is_leaf)
    if not rest:
        return unflatten(shape, [f(leaf) for leaf in first])
    others = [_structure.leaves_like(shape, other, "map: the trees", is_leaf) for other in rest]
    return unflatten(shape, [f(*row) for row in zip(first, *others, strict=True)])


def map_with_path(f: Callable[..., Any], tree: Any, /, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """Like `map`, with the tuple of keys that leads to each leaf as `f`'s first argument."""
    first, shape = flatten(tree, is_leaf)
    others = [_structure.leaves_like(shape, other, "map_with_path: the trees", is_leaf) for other in rest]
    return unflatten(shape, [f(*row) for row in zip(_structure.leaf_keys(shape), first, *others, strict=True)])


def paths(tree: Any, separator: str = "/", is_leaf: IsLeaf = None) -> Any:
    """Return a tree like `tree` in which each leaf is its own path, such as "layers/0/w"."""
    shape = structure(tree, is_leaf)
    return unflatten(shape, _leaf_paths(shape, separator))


def items(tree: Any, separator: str = "/", is_leaf: IsLeaf = None) -> list[tuple[str, Any]]:
    """Return `(path, leaf)` for each leaf, in order."""
    found, shape = flatten(tree, is_leaf)
    return list(zip(_leaf_paths(shape, separator), found, strict=True))


def _leaf_paths(shape: Structure, separator: str) -> list[str]:
    return [separator.join([str(key) for key in keys]) for keys in _structure.leaf_keys(shape)]
