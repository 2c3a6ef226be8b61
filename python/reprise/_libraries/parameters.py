"""Takes the differentiated values out of a callback as one vector, so that native code can call it with any others."""

from __future__ import annotations

from typing import Any

import numpy as np

from reprise._core import capture as _native
from reprise._libraries.substitution import QUICK_DEPTH, Substitution, is_short
from reprise._libraries.values import is_batched, order_of

__tracebackhide__ = True


def is_first_order(x: Any) -> bool:
    """Whether it is of float64, and followed by one derivative and nothing else."""
    is_real = type(x) in (float, np.float64) or (type(x) is np.ndarray and x.dtype == np.float64)
    return is_real and order_of(x) == 1 and not is_batched(x)


class _Slot:
    """Stands for a value, by its place in the vector."""

    def __init__(self, start: int, model: Any) -> None:
        self.start, self.kind = start, type(model)
        self.shape = model.shape if type(model) is np.ndarray else ()
        self.end = start + (model.size if type(model) is np.ndarray else 1)

    def value_in(self, vector: Any) -> Any:
        if self.kind is np.ndarray:
            return vector[self.start : self.end].reshape(self.shape)
        return float(vector[self.start]) if self.kind is float else vector[self.start]


class Gathered:
    """The followed values that a quick look finds in some objects. The `template` is a copy that lacks them."""

    def __init__(self, objects: Any) -> None:
        self._values: list[Any] = []
        self.count, self.are_first_order = 0, True
        changed = Substitution(self._take, is_short, False).of(objects, QUICK_DEPTH) if _native.is_following() else None
        self.template = objects if changed is None else changed

    def _take(self, x: Any) -> _Slot:
        slot = _Slot(self.count, x)
        self._values.append(x)
        self.count, self.are_first_order = slot.end, self.are_first_order and is_first_order(x)
        return slot

    def vector(self) -> Any:
        return np.concatenate([np.ravel(x) for x in self._values]) if self._values else np.zeros(0)


class _Filling(Substitution):
    def __init__(self, vector: Any) -> None:
        super().__init__(lambda _: None, is_short, False)
        self._vector = vector

    def of(self, x: Any, depth: int) -> Any:
        if type(x) is _Slot:
            return x.value_in(self._vector)
        return None if isinstance(x, (float, int, np.ndarray, np.generic)) else super().of(x, depth)


def filled(template: Any, vector: Any) -> Any:
    """A copy of a template that lacks at least one value, with those of this vector."""
    return _Filling(vector).of(template, QUICK_DEPTH + 1)
