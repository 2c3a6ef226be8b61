"""`vmap`, which runs a function once for a whole batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from reprise import _core, tree
from reprise._border import Border
from reprise._capture import rules
from reprise._examples import Call, map_each_example
from reprise._replaying import Replaying
from reprise.tree._structure import Structure, spread_prefix


class _Vmap(Replaying):
    def __init__(self, target: Callable[..., Any], in_axes: Any, out_axes: Any) -> None:
        if not (in_axes is None or isinstance(in_axes, (int, tuple, list))):
            raise TypeError(
                f"vmap: in_axes must be an int, None or a tuple with an entry per argument, not {in_axes!r}"
            )
        self._in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        self._out_axes = out_axes
        self._diverges = False  # Its examples have gone different ways.
        super().__init__(target, "vmap", in_axes=in_axes, out_axes=out_axes)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten(args)
        axes = spread_prefix(self._in_axes, structure, "vmap: in_axes and the positional arguments")
        if kwargs:
            leaves, structure = tree.flatten((args, kwargs))
            axes = axes + [0] * (len(leaves) - len(axes))
        positions = [position for position, axis in enumerate(axes) if axis is not None]
        mapped, axes = [leaves[position] for position in positions], [axes[position] for position in positions]
        border = Border(mapped)
        call = Call(self.__wrapped__, leaves, structure, bool(kwargs), positions)
        roots = self.__wrapped__, args, kwargs
        if not self._diverges or not _are_batches(mapped, axes):
            result = self._all_at_once(call, mapped, axes, border, roots)
            if result is not None:
                return tree.unflatten(*result)
        self._diverges = True
        batches: list[Any] = [leaf if border.is_numpy else _core.asarray(leaf) for leaf in mapped]
        batches = [np.moveaxis(batch, axes[index], 0) if axes[index] else batch for index, batch in enumerate(batches)]
        surroundings = _survey(roots, mapped)
        try:
            result = map_each_example(call, batches, self._out_axes, border.is_numpy)
        except Exception:
            self._diverges = False  # It may have been only this error that parted the examples.
            raise
        _refuse_changes(surroundings, self)
        return result

    def _all_at_once(
        self, call: Call, mapped: list[Any], axes: list[Any], border: Border, roots: Any
    ) -> tuple[Structure, list[Any]] | None:
        """None if the examples go different ways."""
        batch = _core.Batch(mapped, axes)
        try:
            examples = batch.wrap(mapped, axes)
            leaves, structure = tree.flatten(border.call(call, border.enter(examples, True)))
            out_axes = spread_prefix(self._out_axes, structure, "vmap: out_axes and the result")
            results = batch.unwrap(border.shadows(leaves), out_axes)
            if border.is_numpy:
                _core.capture.refuse_kept_examples(examples[0], roots)
        except Exception:
            if _are_batches(mapped, axes) and batch.give_up():
                return None
            raise
        finally:
            batch.close()
            border.close()
        return structure, border.leave(results, leaves)


def _are_batches(mapped: list[Any], axes: list[Any]) -> bool:
    """Whether they are arrays of one length. If not, `Batch` has the error."""
    sizes = []
    for index, leaf in enumerate(mapped):
        if not isinstance(leaf, (np.ndarray, _core.Tensor)) or not -leaf.ndim <= axes[index] < leaf.ndim:
            return False
        sizes.append(leaf.shape[axes[index]])
    return len(sizes) > 0 and sizes.count(sizes[0]) == len(sizes)


def _survey(roots: tuple[Any, ...], mapped: list[Any]) -> Any:
    from reprise._escapes.effects import Surroundings

    return Surroundings(roots, mapped)


def _refuse_changes(surroundings: Any, layer: _Vmap) -> None:
    layer._diverges = False  # Another call may have no branch, and then its effects happen once.
    surroundings.refuse_changes()
    layer._diverges = True


rules.rule(_survey, "outside_state")
rules.rule(_refuse_changes, "outside_state")


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Return a function that applies `f` to a whole batch of examples at once.

    `f` runs once. If it needs the one value of a mapped array, as a branch does, it runs for each example instead, and
    may then have no side effects.

    `in_axes` says which axis of each positional argument holds the batch: an int, None for an argument that all
    examples share, or a tuple with such an entry, or a tree of them, per argument. Keyword arguments are mapped over
    axis 0. `out_axes` says where the batch goes in the result.
    """
    return _Vmap(f, in_axes, out_axes)
