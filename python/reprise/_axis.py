"""`Axis`: a length that each call of an exported program chooses."""

from __future__ import annotations

import dataclasses
import operator
from typing import Any

import numpy as np

from reprise import _core, tree

_LONGEST = 1 << 22


class Marked:
    """An example array, and the axes that some of its extents are."""

    __slots__ = ("array", "axes")

    def __init__(self, array: Any, axes: dict[int, Axis]) -> None:
        self.array = array
        self.axes = axes


@dataclasses.dataclass(frozen=True)
class Axis:
    """A length from `least` to `most` that each call of an exported program chooses, such as the size of a batch."""

    name: str
    most: int
    least: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"Axis: give a name and the greatest length, as in Axis('batch', 64), not {self.name!r}")
        if not 0 <= operator.index(self.least) <= operator.index(self.most) <= _LONGEST:
            raise ValueError(f"Axis: the lengths must keep to 0 <= least <= most <= {_LONGEST}, but got {self}")

    def of(self, example: Any, axis: int = 0) -> Any:
        """Mark that `axis` of an example for `export` has this length. It may be an array, or a tree of them."""

        def mark(leaf: Any) -> Marked:
            array, axes = (leaf.array, leaf.axes) if isinstance(leaf, Marked) else (leaf, {})
            if not isinstance(array, (_core.Tensor, np.ndarray)):
                raise TypeError(f"Axis.of: only an array has an axis {self.name!r}, but got a {type(array).__name__}")
            position = np.lib.array_utils.normalize_axis_index(axis, array.ndim, "Axis.of")
            if position in axes:
                raise ValueError(f"Axis.of: axis {axis} of the example is already {axes[position].name!r}")
            if array.shape[position] == 0:
                raise ValueError(f"Axis.of: the example is empty along {self.name!r}. Give it at least one row")
            return Marked(array, {**axes, position: self})

        return tree.map(mark, example)
