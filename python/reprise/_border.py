"""Lets a transform take NumPy's values and Python's numbers, and give such values back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numpy import generic, memmap, ndarray

from reprise._core import Tensor
from reprise._core import capture as _native


@_native.seal
class Border:
    """The way into and out of one call of a transformed function.

    If none of the transformed `leaves` is a tensor, the function is NumPy code: it gets arrays and scalars whose
    shadows are traced, and runs in the interpreter, which follows those. Otherwise this does nothing.
    """

    __slots__ = ("_leaves", "_scope", "is_numpy")

    def __init__(self, leaves: Sequence[Any]) -> None:
        self._leaves = leaves
        self._scope: Any = None
        has_tensor = False
        for leaf in leaves:
            kind = type(leaf)
            if kind is Tensor:
                has_tensor = True
            elif kind is not ndarray and kind is not memmap and isinstance(leaf, ndarray):
                raise TypeError(
                    f"a transform would take a {kind.__name__} for a plain array, and so change what its operations "
                    "mean. Pass np.asarray of it, and any mask as an argument of its own"
                )
        self.is_numpy = not has_tensor and len(leaves) > 0 and _native.can_follow()

    def enter(self, traced: list[Any], are_examples: bool = False) -> list[Any]:
        """Return what the function gets for the traced leaves. `close` must follow."""
        if not self.is_numpy:
            return traced
        self._scope = _native.Following()
        return [
            _native.to_numpy(tensor, not are_examples and isinstance(self._leaves[index], ndarray), False)
            for index, tensor in enumerate(traced)
        ]

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        return _native.follow(function, *args) if self.is_numpy else function(*args)

    def shadows(self, outputs: list[Any]) -> list[Any]:
        """Return the function's outputs as the transform needs them."""
        if not self.is_numpy:
            return outputs
        has_arrays = any([isinstance(leaf, (ndarray, generic)) for leaf in self._leaves])
        if not has_arrays and any([type(leaf) is Tensor for leaf in outputs]):
            self.is_numpy = False  # Tensor code, which was given Python's numbers.
        return [_native.to_tensor(leaf) for leaf in outputs]

    def close(self) -> None:
        if self._scope is not None:
            self._scope.close()
            self._scope = None

    def leave(self, tensors: list[Any], like: Sequence[Any]) -> list[Any]:
        """Return the transform's results, each as an array if its counterpart is one or it has axes."""
        if not self.is_numpy:
            return tensors
        return [to_numpy_like(tensor, like[index]) for index, tensor in enumerate(tensors)]

    def gradients(self, tensors: list[Any]) -> list[Any]:
        return self.leave(tensors, self._leaves)


def to_numpy_like(tensor: Any, like: Any) -> Any:
    """Only a tensor can carry a gradient to code that does not follow shadows."""
    if type(tensor) is not Tensor or (_native.is_wrapped(tensor) and not _native.is_following()):
        return tensor
    return _native.to_numpy(tensor, isinstance(like, ndarray), True)
