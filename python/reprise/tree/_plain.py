"""The plain twins of the two native traversals.

Capture interprets these in place of the native ones, so that it sees every read and every call of user code. The
native `flatten_tree` also hands over to its twin when a tree is unusable, so that errors are worded only here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from reprise import _core
from reprise.tree._nodes import Outline, build_node, keys_of, open_node

IsLeaf = Callable[[Any], Any] | None
Outlines = tuple[Outline | None, ...]  # One per node, parents first. A leaf has None.


def describe_path(keys: Iterable[Any]) -> str:
    parts = [str(key) for key in keys]
    return repr("/".join(parts)) if parts else "the root ('')"


class _Level:
    """A node on the way from the root, with the position of the child being visited."""

    __slots__ = ("children", "keys", "node", "position")

    def __init__(self, node: Any, keys: Sequence[Any], children: Sequence[Any]) -> None:
        self.node, self.keys, self.children, self.position = node, keys, children, -1


def _check_descent(node: Any, levels: list[_Level]) -> None:
    for depth, level in enumerate(levels):
        if level.node is node:
            keys = [above.keys[above.position] for above in levels]
            raise ValueError(
                f"the tree has a cycle: the {type(node).__name__} at {describe_path(keys)} "
                f"is its own ancestor at {describe_path(keys[:depth])}"
            )
    if len(levels) >= _core.MAX_TREE_DEPTH:
        raise ValueError(f"the tree is too deep: its nesting depth is past the limit of {_core.MAX_TREE_DEPTH} levels")


def flatten_tree(node: Any, is_leaf: IsLeaf) -> tuple[list[Any], Outlines, tuple[Any, ...]]:
    """Return the leaves, an outline for every node and a detail for every node that is not a leaf."""
    leaves: list[Any] = []
    outlines: list[Outline | None] = []
    details: list[Any] = []
    levels: list[_Level] = []
    while True:
        opened = None if is_leaf is not None and is_leaf(node) else open_node(node)
        if opened is None:
            leaves.append(node)
            outlines.append(None)
        else:
            _check_descent(node, levels)
            outline, detail, children = opened
            outlines.append(outline)
            details.append(detail)
            levels.append(_Level(node, keys_of(outline), children))
        while levels and levels[-1].position + 1 == len(levels[-1].children):
            levels.pop()
        if not levels:
            return leaves, tuple(outlines), tuple(details)
        level = levels[-1]
        level.position += 1
        node = level.children[level.position]


def unflatten_tree(leaves: list[Any], outlines: Outlines, details: tuple[Any, ...]) -> Any:
    """Undo `flatten_tree`. The number of leaves must be right."""
    next_leaf = next_detail = 0
    children: list[Any] = []
    unfinished: list[tuple[Outline, Any, int, list[Any]]] = []
    for outline in outlines:
        if outline is None:
            children.append(leaves[next_leaf])
            next_leaf += 1
        else:
            unfinished.append((outline, details[next_detail], len(keys_of(outline)), children))
            next_detail += 1
            children = []
        while unfinished and len(children) == unfinished[-1][2]:
            finished, detail, _, siblings = unfinished.pop()
            siblings.append(build_node(finished, detail, children))
            children = siblings
    return children[0]


TWINS: dict[Callable[..., Any], Callable[..., Any]] = {
    _core.flatten_tree: flatten_tree,
    _core.unflatten_tree: unflatten_tree,
}
