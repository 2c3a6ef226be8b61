"""Runs a mapped function for one example after another, where they do not all go the same way."""

from __future__ import annotations

from typing import Any

import numpy as np

from reprise import _core, tree
from reprise._border import to_numpy_like
from reprise._core import Tensor
from reprise._reverse import Derivative, grad, split_aux
from reprise.tree._structure import Structure, leaves_like, spread_prefix

_ARRAYS = np.ndarray, np.generic, Tensor, bool, int, float, complex


@_core.capture.seal
class Call:
    """A function with the leaves of its arguments. Calling it puts examples at the `positions`."""

    __slots__ = ("function", "has_keywords", "leaves", "positions", "structure")

    def __init__(
        self, function: Any, leaves: list[Any], structure: Structure, has_keywords: bool, positions: list[int]
    ) -> None:
        self.function = function
        self.leaves = leaves
        self.structure = structure
        self.has_keywords = has_keywords
        self.positions = positions

    def arguments(self, leaves: list[Any]) -> tuple[Any, Any]:
        arguments = tree.unflatten(self.structure, leaves)
        return arguments if self.has_keywords else (arguments, {})

    def __call__(self, examples: list[Any]) -> Any:
        given = list(self.leaves)
        for index, example in enumerate(examples):
            given[self.positions[index]] = example
        args, kwargs = self.arguments(given)
        return self.function(*args, **kwargs)


def _as_array(leaf: Any, is_numpy: bool) -> Any:
    if not isinstance(leaf, _ARRAYS):
        raise TypeError(
            f"vmap: each leaf of the result must be a tensor, an array or a number, not {type(leaf).__name__}"
        )
    if not is_numpy:
        return _core.asarray(leaf)
    return to_numpy_like(leaf, None) if type(leaf) is Tensor else np.asarray(leaf)


def _room_for(value: Any, size: int) -> Any:
    xp: Any = _core if type(value) is Tensor else np
    rows = xp.empty((size, *value.shape), value.dtype)
    rows[0] = value
    return rows


def _widened(rows: Any, value: Any) -> Any:
    """The rows so far, in an array that can hold this one too."""
    if type(value) is Tensor and type(rows) is not Tensor:
        rows = _core.asarray(rows)
    if rows.shape[1:] != value.shape:
        raise ValueError(f"vmap: one example returns the shape {rows.shape[1:]}, and another {value.shape}")
    if rows.dtype == value.dtype:
        return rows
    dtype = np.promote_types(np.dtype(rows.dtype), np.dtype(value.dtype))
    if dtype == rows.dtype:
        return rows
    return rows.astype(dtype)


def _placed(rows: Any, axis: Any) -> Any:
    if axis is not None:
        return np.moveaxis(rows, 0, axis)
    if not ((rows == rows[0]) | ((rows != rows) & (rows[0] != rows[0]))).all():
        raise ValueError("vmap: an output whose `out_axes` is None depends on the mapped arguments")
    return rows[0]


def _with_example(call: Call, batches: list[Any], example: int, structure: Any, results: Any, is_numpy: bool) -> Any:
    output = call([batch[example] for batch in batches])
    if structure is None:
        leaves, structure = tree.flatten(output)
    else:
        leaves = leaves_like(structure, output, "vmap: the results of two examples")
    values = [_as_array(leaf, is_numpy) for leaf in leaves]
    if results is None:
        return structure, [_room_for(value, len(batches[0])) for value in values]
    results = [_widened(rows, values[index]) for index, rows in enumerate(results)]
    for index, rows in enumerate(results):
        rows[example] = values[index]
    return structure, results


def _stacked(call: Call, batches: list[Any], is_numpy: bool) -> Any:
    """Under `jit` this loop is linked with those inside it. It carries only its counter, so threads can share it."""
    structure: Any = None
    results: Any = None
    example, size = 0, len(batches[0])
    try:
        while True:  # CPython would move a condition to the end of the loop, where it shows no count of trips.
            if size <= example:
                break
            structure, results = _with_example(call, batches, example, structure, results, is_numpy)
            example += 1
    except Exception as error:
        error.add_note(f"In example {example} of vmap.")
        raise
    return tree.unflatten(structure, results)


def _stacked_gradients(call: Call, batches: list[Any]) -> Any:
    """One tape serves all the examples, since each has a row of its own. One for each would keep them from linking."""
    derivative, args = call.function, call.arguments(call.leaves)[0]
    places, first = [], 0
    for argument in args:
        count = tree.flatten(argument)[1].num_leaves
        places.append(list(range(first, first + count)))
        first += count
    chosen = tree.flatten(derivative._select(tuple(places)))[0]
    rows = {position: batches[index] for index, position in enumerate(call.positions)}
    for position in chosen:
        if position not in rows:
            rows[position] = np.repeat(np.asarray(call.leaves[position])[None], len(batches[0]), 0)
    undifferentiated = Call(derivative.__wrapped__, call.leaves, call.structure, call.has_keywords, list(rows))

    def total(selected: list[Any]) -> tuple[Any, Any]:
        given = [selected[chosen.index(position)] if position in chosen else rows[position] for position in rows]
        result = _stacked(undifferentiated, given, True)
        values = split_aux(result, derivative.name)[0] if derivative._has_aux else result
        is_scalar = isinstance(values, (np.ndarray, Tensor)) and values.ndim == 1
        return values.sum() if is_scalar else tree.map(lambda leaf: leaf[0], values), result

    gradients, result = grad(total, has_aux=True)([rows[position] for position in chosen])
    gradient = tree.unflatten(tree.flatten(derivative._select(args))[1], gradients)
    if derivative.name == "value_and_grad":
        return result, gradient
    return (gradient, result[1]) if derivative._has_aux else gradient


def _with_a_stand_in(batch: Any) -> Any:
    """An empty batch gains an example of ones, which shows what a result is like."""
    xp: Any = _core if type(batch) is Tensor else np
    return xp.concatenate([batch, xp.ones((1, *batch.shape[1:]), batch.dtype)])


def _without_examples(rows: Any, axis: Any) -> Any:
    return rows if axis is None else rows[(slice(None),) * (axis % rows.ndim) + (slice(0),)]


def map_each_example(call: Call, batches: list[Any], out_axes: Any, is_numpy: bool) -> Any:
    """The examples lie along the first axis of each batch."""
    if len(batches[0]) == 0:
        with np.errstate(all="ignore"):
            stacked = map_each_example(call, [_with_a_stand_in(batch) for batch in batches], out_axes, is_numpy)
        results, structure = tree.flatten(stacked)
        axes = spread_prefix(out_axes, structure, "vmap: out_axes and the result")
        return tree.unflatten(structure, [_without_examples(rows, axes[index]) for index, rows in enumerate(results)])
    is_gradient = isinstance(call.function, Derivative) and call.function.name in ("grad", "value_and_grad")
    if is_gradient and is_numpy and not any([type(leaf) is Tensor for leaf in call.leaves]):
        results, structure = tree.flatten(_stacked_gradients(call, batches))
    else:
        results, structure = tree.flatten(_stacked(call, batches, is_numpy))
    axes = spread_prefix(out_axes, structure, "vmap: out_axes and the result")
    return tree.unflatten(structure, [_placed(rows, axes[index]) for index, rows in enumerate(results)])
