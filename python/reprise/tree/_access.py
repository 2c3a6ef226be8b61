"""Reads or replaces the part of a tree that a path names."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import Any

from reprise.tree._nodes import build_node, keys_of, open_node
from reprise.tree._plain import IsLeaf

Path = str | Sequence[Any]

_DICTS = (dict, defaultdict, OrderedDict)


def _children(node: Any, is_leaf: IsLeaf) -> dict[Any, Any] | None:
    if is_leaf is not None and is_leaf(node):
        return None
    if type(node) in _DICTS:
        return node
    opened = open_node(node)
    return None if opened is None else dict(zip(keys_of(opened[0]), opened[2], strict=True))


def _spelled_keys(tree: Any, parts: list[str], separator: str, is_leaf: IsLeaf) -> list[Any]:
    """The keys that spell as much of a string path as can be found, then its remaining parts.

    A key may itself hold the separator, so there can be several readings to try.
    """
    best: tuple[list[Any], int] = ([], 0)
    readings: list[tuple[Any, list[Any], int]] = [(tree, [], 0)]
    while readings and best[1] < len(parts):
        node, keys, used = readings.pop()
        if used > best[1]:
            best = (keys, used)
        children = (_children(node, is_leaf) if used < len(parts) else None) or {}
        spellings = {str(key): key for key in children}
        for end in range(len(parts), used, -1):
            text = separator.join(parts[used:end])
            if text in spellings:
                key = text if text in children else spellings[text]
                readings.append((children[key], [*keys, key], end))
    return [*best[0], *parts[best[1] :]]


def _keys(tree: Any, path: Path, separator: str, is_leaf: IsLeaf) -> Sequence[Any]:
    if isinstance(path, (tuple, list)):
        return path
    if not isinstance(path, str):
        raise TypeError(f"a path is a string or a tuple of keys, not {type(path).__name__}")
    text = str(path)
    return _spelled_keys(tree, text.split(separator), separator, is_leaf) if text else ()


def _missing(keys: Sequence[Any], separator: str) -> KeyError:
    return KeyError(separator.join([str(key) for key in keys]))


def get(tree: Any, path: Path, separator: str = "/", is_leaf: IsLeaf = None) -> Any:
    """Return the subtree or leaf at `path`, a string or a tuple of keys. KeyError names the first part not found."""
    keys = _keys(tree, path, separator, is_leaf)
    for depth, key in enumerate(keys):
        children = _children(tree, is_leaf)
        if children is None or key not in children:
            raise _missing(keys[: depth + 1], separator)
        tree = children[key]
    return tree


def _with_child(node: Any, key: Any, child: Any) -> Any:
    if type(node) in _DICTS:
        changed = node.copy()
        changed[key] = child
        return changed
    opened = open_node(node)
    assert opened is not None
    outline, detail, children = opened
    pairs = zip(keys_of(outline), children, strict=True)
    return build_node(outline, detail, [child if other == key else kept for other, kept in pairs])


def set(tree: Any, path: Path, value: Any, separator: str = "/", is_leaf: IsLeaf = None) -> Any:
    """Return a new tree with `value` at `path`, creating missing dict levels. Other subtrees are shared."""
    keys = _keys(tree, path, separator, is_leaf)
    ancestors = []
    for depth, key in enumerate(keys):
        children = _children(tree, is_leaf)
        if children is None or (key not in children and type(tree) not in _DICTS):
            raise _missing(keys[: depth + 1], separator)
        ancestors.append((tree, key))
        tree = children.get(key, {})
    for node, key in reversed(ancestors):
        value = _with_child(node, key, value)
    return value
