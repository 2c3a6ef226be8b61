"""Forward mode, batching, and the Jacobians that batching gives. Like `_reverse`, these are written for capture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from reprise import _core, tree
from reprise._border import Border
from reprise._core import Tensor
from reprise._reverse import Argnums, Derivative, Pullback, finish_sweep, split_aux
from reprise.decorator import _Transform
from reprise.tree._structure import leaves_like, spread_prefix


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """Return `f(*primals)` and its derivative in the direction `tangents`; with `has_aux`, `aux` comes third."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        found = f"{type(primals).__name__} and {type(tangents).__name__}"
        raise TypeError(f"jvp: primals and tangents must be tuples with an entry per argument, not {found}")
    leaves, structure = tree.flatten(tuple(primals))
    directions = leaves_like(structure, tuple(tangents), "jvp: the primals and the tangents")
    aux = None
    border = Border(leaves)
    scope = _core.Tangents()
    try:
        output = border.call(f, *tree.unflatten(structure, border.enter(scope.pair(leaves, directions))))
        if has_aux:
            output, aux = split_aux(output, "jvp")
        leaves, structure = tree.flatten(output)
        values, derivatives = scope.split(border.shadows(leaves))
    finally:
        scope.close()
        border.close()
    values, derivatives = border.leave(values, leaves), border.leave(derivatives, leaves)
    output, derivative = tree.unflatten(structure, values), tree.unflatten(structure, derivatives)
    return (output, derivative, aux) if has_aux else (output, derivative)


class _Vmap(_Transform):
    def __init__(self, target: Callable[..., Any], in_axes: Any, out_axes: Any) -> None:
        if not (in_axes is None or isinstance(in_axes, (int, tuple, list))):
            raise TypeError(
                f"vmap: in_axes must be an int, None or a tuple with an entry per argument, not {in_axes!r}"
            )
        self._in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        self._out_axes = out_axes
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
        batch = _core.Batch(mapped, axes)
        try:
            for index, example in enumerate(border.enter(batch.wrap(mapped, axes), True)):
                leaves[positions[index]] = example
            arguments = tree.unflatten(structure, leaves)
            output = border.call(self._call, *arguments) if kwargs else border.call(self.__wrapped__, *arguments)
            leaves, structure = tree.flatten(output)
            axes = spread_prefix(self._out_axes, structure, "vmap: out_axes and the result")
            results = batch.unwrap(border.shadows(leaves), axes)
        finally:
            batch.close()
            border.close()
        return tree.unflatten(structure, border.leave(results, leaves))

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.__wrapped__(*args, **kwargs)


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Return a function that applies `f` to a whole batch of examples at once. `f` runs once, not in a loop.

    `in_axes` says which axis of each positional argument holds the batch: an int, None for an argument that all
    examples share, or a tuple with such an entry, or a tree of them, per argument. Keyword arguments are mapped over
    axis 0. `out_axes` says where the batch goes in the result.
    """
    return _Vmap(f, in_axes, out_axes)


def _jacobian_blocks(pullback: Pullback, position: int) -> list[Any]:
    """The derivative of one output leaf with respect to each input leaf, from one batched backward pass."""
    output = pullback.outputs[position]
    basis = [_core.eye(output.size, dtype=output.dtype).reshape((output.size, *output.shape))]
    batch = _core.Batch(basis, [0])
    try:
        cotangents: list[Tensor | None] = [None] * len(pullback.outputs)
        cotangents[position] = batch.wrap(basis, [0])[0]
        rows = batch.unwrap(finish_sweep(pullback.tape.sweep(cotangents)), [0] * len(pullback.inputs))
    finally:
        batch.close()
    return pullback.border.gradients([block.reshape(output.shape + block.shape[1:]) for block in rows])


def _jacobian_and_aux(f: Callable[[Any], Any], x: Any, has_aux: bool, transform: str) -> tuple[Any, Any]:
    pullback = Pullback(f, (x,), has_aux, transform)
    blocks = []
    for position, output in enumerate(pullback.outputs):
        if not _core.is_float(output):
            raise TypeError(f"{transform}: each leaf of the result must hold floats, but one is {output.label}")
        blocks.append(tree.unflatten(pullback.input_structure, _jacobian_blocks(pullback, position))[0])
    return tree.unflatten(pullback.output_structure, blocks), pullback.aux


class _Jacobian(Derivative):
    def __init__(self, target: Callable[..., Any], argnums: Argnums, has_aux: bool) -> None:
        super().__init__(target, "jacobian", argnums, has_aux)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = _jacobian_and_aux(
            lambda x: self._call_with(x, args, kwargs), self._select(args), self._has_aux, "jacobian"
        )
        return result if self._has_aux else result[0]


class _Hessian(Derivative):
    def __init__(self, target: Callable[..., Any], argnums: Argnums, has_aux: bool) -> None:
        super().__init__(target, "hessian", argnums, has_aux)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        def first_derivative(x: Any) -> tuple[Any, Any]:
            return _jacobian_and_aux(lambda x: self._call_with(x, args, kwargs), x, self._has_aux, "hessian")

        result = _jacobian_and_aux(first_derivative, self._select(args), True, "hessian")
        return result if self._has_aux else result[0]


def jacobian(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Return a function that gives the Jacobian of `f`, by reverse mode. The options are those of `grad`.

    The result is a tree like `f`'s output, holding trees like the argument. Each block has the shape
    `output.shape + argument.shape`.
    """
    return _Jacobian(f, argnums, has_aux)


def hessian(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Return a function that gives the Hessian of `f`: the Jacobian of its Jacobian."""
    return _Hessian(f, argnums, has_aux)
