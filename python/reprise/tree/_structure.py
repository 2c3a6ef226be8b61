"""The shape of a tree without its leaves, and the pairing of one tree's leaves with another's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from types import NoneType
from typing import Any

from reprise._core import flatten_tree, unflatten_tree
from reprise.tree._nodes import Outline, keys_of
from reprise.tree._plain import IsLeaf, Outlines, describe_path

Keys = tuple[Any, ...]


class Structure:
    """A tree with its leaves taken out. Hashable; equality ignores key order, except in an OrderedDict."""

    __slots__ = ("_details", "_outlines", "num_leaves")

    def __init__(self, outlines: Outlines, details: tuple[Any, ...]) -> None:
        self._outlines = outlines
        self._details = details
        self.num_leaves = len(outlines) - len(details)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Structure):
            return NotImplemented
        if len(self._outlines) != len(other._outlines):
            return False
        return self._outlines == other._outlines or self._unordered() == other._unordered()

    def __hash__(self) -> int:
        return hash((self.num_leaves, frozenset([_unordered(outline) for outline in self._outlines if outline])))

    def __repr__(self) -> str:
        return f"Structure({unflatten(self, [_Star()] * self.num_leaves)!r})"

    def _unordered(self) -> dict[Keys, Any]:
        return {keys: outline and _unordered(outline) for keys, outline in walk(self)}


class _Star:
    def __repr__(self) -> str:
        return "*"


def _unordered(outline: Outline) -> tuple[Any, ...]:
    cls, _, static = outline
    return (cls, frozenset(keys_of(outline)), static) if cls is dict or cls is defaultdict else outline


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], Structure]:
    """Return the leaves of a tree, in order, and its structure."""
    leaves, outlines, details = flatten_tree(tree, is_leaf)
    return leaves, Structure(outlines, details)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """Build the tree that has this structure and these leaves."""
    if not isinstance(structure, Structure):
        raise TypeError(f"unflatten: the first argument must be a Structure, not {type(structure).__name__}")
    if type(leaves) is not list:
        leaves = list(leaves)
    if len(leaves) != structure.num_leaves:
        raise ValueError(f"unflatten: the structure has {structure.num_leaves} leaves, but {len(leaves)} were given")
    return unflatten_tree(leaves, structure._outlines, structure._details)


def walk(structure: Structure) -> list[tuple[Keys, Outline | None]]:
    """Every node's keys from the root and its outline, parents first."""
    nodes = []
    waiting: list[Keys] = [()]
    for outline in structure._outlines:
        keys = waiting.pop()
        nodes.append((keys, outline))
        if outline is not None:
            waiting.extend([(*keys, key) for key in reversed(keys_of(outline))])
    return nodes


def leaf_keys(structure: Structure) -> list[Keys]:
    return [keys for keys, outline in walk(structure) if outline is None]


def _describe(outline: Outline | None) -> str:
    if outline is None:
        return "a leaf"
    cls, keys, static = outline
    if cls is NoneType:
        return "None"
    content = f"of length {keys}" if isinstance(keys, int) else f"with keys {list(keys)}"
    return f"{cls.__name__} {content}" + ("" if static is None or static == () else f" and static data {static!r}")


def _check_match(context: str, keys: Keys, ours: Outline | None, theirs: Outline | None) -> None:
    if ours is None or theirs is None:
        matches = ours is theirs
    else:
        matches = ours[0] is theirs[0] and (ours[2] is theirs[2] or ours[2] == theirs[2])
        matches = matches and set(keys_of(ours)) == set(keys_of(theirs))
    if not matches:
        raise ValueError(f"{context} differ at {describe_path(keys)}: {_describe(ours)} against {_describe(theirs)}")


def leaves_like(structure: Structure, tree: Any, context: str, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves of `tree`, in the order of `structure`. `context` names the two trees in the error if they differ."""
    leaves, actual = flatten(tree, is_leaf)
    if actual._outlines == structure._outlines:
        return leaves
    outlines = dict(walk(actual))
    for keys, outline in walk(structure):
        _check_match(context, keys, outline, outlines[keys])
    by_keys = dict(zip(leaf_keys(actual), leaves, strict=True))
    return [by_keys[keys] for keys in leaf_keys(structure)]


def spread_prefix(prefix: Any, structure: Structure, context: str) -> list[Any]:
    """One value per leaf of `structure`: the leaf of `prefix`, None included, that stands at it or above it."""
    values, prefix_structure = flatten(prefix, lambda node: node is None)
    if prefix_structure._outlines == (None,):
        return values * structure.num_leaves
    outlines = dict(walk(structure))
    for keys, outline in walk(prefix_structure):
        if outline is not None:
            _check_match(context, keys, outline, outlines[keys])
    by_keys = dict(zip(leaf_keys(prefix_structure), values, strict=True))
    spread = []
    for keys in leaf_keys(structure):
        while keys not in by_keys:
            keys = keys[:-1]
        spread.append(by_keys[keys])
    return spread
