"""Jacobians and Hessians, by batched backward passes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from reprise import _core, tree
from reprise._core import Tensor
from reprise._reverse import Argnums, Derivative, Pullback, finish_sweep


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
