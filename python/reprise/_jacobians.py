"""Jacobians and Hessians, by batches of tangents or of backward passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reprise import _core, _structured, tree
from reprise._border import Border
from reprise._core import Tensor
from reprise._forward import jvp
from reprise._replaying import replaying
from reprise._reverse import Argnums, Derivative, Pullback, finish_sweep, grad, split_aux

Mode = Callable[[Callable[[Any], Any], Any, bool, str], tuple[Any, Any]]

_MAX_BASIS = 1 << 22  # Elements of the cotangents of one batched backward pass.

# A result's size is known only once the function has run, so an argument of few elements is enough to go forwards.
_FEW = 64
_FEW_FOR_PAIRS = 6  # A tangent for each pair of elements then costs less than a tape.
_TALL = 4  # A result that has so many times the argument's elements is worth finding by columns.


def _require_floats(output: Tensor, transform: str) -> None:
    if not _core.is_float(output):
        raise TypeError(f"{transform}: each leaf of the result must hold floats, but one is {output.label}")


def _forwards(f: Callable[[Any], Any], x: Any, has_aux: bool, transform: str) -> tuple[Any, Any]:
    """One pass, with a tangent for each element of `x`."""
    leaves, structure = tree.flatten(x)
    border = Border(leaves)
    arrays = [_core.asarray(leaf) for leaf in leaves]
    starts = [0]
    for array in arrays:
        starts.append(starts[-1] + array.size)
    count, axes, aux = starts[-1], [0] * len(arrays), None
    basis = [
        _core.eye(count, array.size, k=-starts[index], dtype=array.dtype).reshape((count, *array.shape))
        for index, array in enumerate(arrays)
    ]
    batch = _core.Batch(basis, axes)
    scope = _core.Tangents()
    try:
        output = border.call(f, tree.unflatten(structure, border.enter(scope.pair(leaves, batch.wrap(basis, axes)))))
        if has_aux:
            output, aux = split_aux(output, transform)
        outputs, output_structure = tree.flatten(output)
        all_columns = batch.unwrap(scope.split(border.shadows(outputs))[1], [-1] * len(outputs))
    finally:
        scope.close()
        batch.close()
        border.close()
    rows = []
    for columns in all_columns:
        if transform != "jacfwd":
            _require_floats(columns[..., 0], transform)
        blocks = []
        for index, array in enumerate(arrays):
            block = columns[..., starts[index] : starts[index + 1]]
            dtype = block.dtype if transform == "jacfwd" else array.dtype
            blocks.append(block.astype(dtype).reshape(columns.shape[:-1] + array.shape))
        rows.append(tree.unflatten(structure, border.gradients(blocks)))
    return tree.unflatten(output_structure, rows), aux


def _rows(pullback: Pullback, position: int, first: int, count: int) -> list[Tensor]:
    """The gradients of some elements of one output leaf, stacked for each input leaf."""
    output = pullback.outputs[position]
    basis = [_core.eye(count, output.size, k=first, dtype=output.dtype).reshape((count, *output.shape))]
    batch = _core.Batch(basis, [0])
    try:
        cotangents: list[Tensor | None] = [None] * len(pullback.outputs)
        cotangents[position] = batch.wrap(basis, [0])[0]
        return batch.unwrap(finish_sweep(pullback.tape.sweep(cotangents)), [0] * len(pullback.inputs))
    finally:
        batch.close()


def _blocks_of_output(pullback: Pullback, position: int) -> list[Tensor]:
    """The derivative of one output leaf with respect to each input leaf."""
    output = pullback.outputs[position]
    size = output.size
    widest = max([size] + [leaf.size for leaf in pullback.outputs])
    if size * widest <= _MAX_BASIS:
        rows = _rows(pullback, position, 0, size)
    else:
        step = max(_MAX_BASIS // widest, 1)
        parts = [_rows(pullback, position, first, min(step, size - first)) for first in range(0, size, step)]
        rows = [_core.concatenate(blocks) for blocks in zip(*parts, strict=True)]
    return [block.reshape(output.shape + block.shape[1:]) for block in rows]


def _by_rows(pullback: Pullback) -> list[list[Tensor]]:
    return [_blocks_of_output(pullback, position) for position in range(len(pullback.outputs))]


def _by_columns(pullback: Pullback) -> list[list[Tensor]]:
    """A pullback is linear, and its own Jacobian is the transpose."""
    zeros = [_core.zeros_like(output) for output in pullback.outputs]
    columns = _by_rows(Pullback(lambda seeds: finish_sweep(pullback.tape.sweep(seeds)), (zeros,), False, "jacobian"))
    return [
        [
            columns[index][position]
            .reshape(leaf.size, output.size)
            .T.astype(leaf.dtype)
            .reshape(output.shape + leaf.shape)
            for index, leaf in enumerate(pullback.inputs)
        ]
        for position, output in enumerate(pullback.outputs)
    ]


def _pullback(f: Callable[[Any], Any], x: Any, has_aux: bool, transform: str) -> Pullback:
    pullback = Pullback(f, (x,), has_aux, transform)
    for output in pullback.outputs:
        _require_floats(output, transform)
    return pullback


def _assembled(pullback: Pullback, blocks: list[list[Tensor]]) -> tuple[Any, Any]:
    rows = [tree.unflatten(pullback.input_structure, pullback.border.gradients(row))[0] for row in blocks]
    return tree.unflatten(pullback.output_structure, rows), pullback.aux


def _backwards(f: Callable[[Any], Any], x: Any, has_aux: bool, transform: str) -> tuple[Any, Any]:
    pullback = _pullback(f, x, has_aux, transform)
    return _assembled(pullback, _by_rows(pullback))


def _twice(outer: Mode, inner: Mode, f: Callable[[Any], Any], x: Any, has_aux: bool) -> tuple[Any, Any]:
    return outer(lambda x: inner(f, x, has_aux, "hessian"), x, True, "hessian")


def _float_count(x: Any) -> int:
    """How many elements there are, or 0 unless they are all real floats."""
    count = 0
    for leaf in tree.leaves(x):
        if isinstance(leaf, (np.ndarray, np.generic, Tensor)) and leaf.dtype.kind == "f":
            count += leaf.size
        elif type(leaf) is float:
            count += 1
        else:
            return 0
    return count


def _holds_anywhere(x: Any, test: Callable[[Tensor], Tensor]) -> bool:
    """The test takes the magnitudes of a leaf."""
    sizes = [abs(_core.stop_gradient(_core.asarray(leaf))) for leaf in tree.leaves(x)]
    holds = _core.stack([test(size).any() for size in sizes]).any()
    return _structured.holds_anywhere(holds) if _core.capture.is_batched(holds) else bool(holds)


def _is_extreme(size: Tensor) -> Tensor:
    """The product of two tangents by such a value may leave the range of floats, where a tape's terms do not."""
    limit = 2.0**400 if size.dtype == np.float64 else 2.0**50
    return (size > limit) | ((size > 0) & (size < 1 / limit))


def _with_tangents_or_else(x: Any, attempt: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """A `Function` need not have a `jvp`. If the attempt meets such a one, its writes to `x` are undone."""
    arrays = [leaf for leaf in tree.leaves(x) if isinstance(leaf, (np.ndarray, Tensor))]
    originals = [array.copy() for array in arrays]
    try:
        return attempt()
    except NotImplementedError:
        pass
    for array, original in zip(arrays, originals, strict=True):
        if ((array != original) & ((array == array) | (original == original))).any():
            array[...] = original
    return otherwise()


class _Jacobian(Derivative):
    def __init__(self, target: Callable[..., Any], argnums: Argnums, has_aux: bool) -> None:
        self._has_tangents = True  # Until a `Function` has had none.
        self._is_tall_loop = False
        super().__init__(target, "jacobian", argnums, has_aux)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        x = self._select(args)
        count = _float_count(x)

        def f(x: Any) -> Any:
            return self._call_with(x, args, kwargs)

        def without_tangents() -> tuple[Any, Any]:
            self._has_tangents = False
            return self._from_tape(f, x, count)

        if self._has_tangents and count > 0 and (count <= _FEW or self._is_tall_loop):
            result = _with_tangents_or_else(x, lambda: _forwards(f, x, self._has_aux, "jacobian"), without_tangents)
        else:
            result = self._from_tape(f, x, count)
        return result if self._has_aux else result[0]

    def _from_tape(self, f: Callable[[Any], Any], x: Any, count: int) -> tuple[Any, Any]:
        pullback = _pullback(f, x, self._has_aux, "jacobian")
        if self._has_tangents and 0 < _TALL * count < sum([output.size for output in pullback.outputs]):
            try:
                return _assembled(pullback, _by_columns(pullback))
            except NotImplementedError:  # The backward pass of a linked loop has no derivative.
                self._is_tall_loop = True
        return _assembled(pullback, _by_rows(pullback))


class _ReverseJacobian(Derivative):
    def __init__(self, target: Callable[..., Any], argnums: Argnums, has_aux: bool) -> None:
        super().__init__(target, "jacrev", argnums, has_aux)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = _backwards(lambda x: self._call_with(x, args, kwargs), self._select(args), self._has_aux, "jacrev")
        return result if self._has_aux else result[0]


class _ForwardJacobian(Derivative):
    def __init__(self, target: Callable[..., Any], argnums: Argnums, has_aux: bool) -> None:
        super().__init__(target, "jacfwd", argnums, has_aux)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = _forwards(lambda x: self._call_with(x, args, kwargs), self._select(args), self._has_aux, "jacfwd")
        return result if self._has_aux else result[0]


class _Hessian(Derivative):
    def __init__(self, target: Callable[..., Any], argnums: Argnums, has_aux: bool) -> None:
        self._has_tangents = True
        super().__init__(target, "hessian", argnums, has_aux)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        x = self._select(args)
        count = _float_count(x)

        def f(x: Any) -> Any:
            return self._call_with(x, args, kwargs)

        def without_tangents() -> tuple[Any, Any]:
            self._has_tangents = False
            return _twice(_backwards, _backwards, f, x, self._has_aux)

        if self._has_tangents and 0 < count <= _FEW and not _holds_anywhere(x, _is_extreme):
            # Only a tape can tell that a penalty such as `abs(x).sum()` has no curvature at zero.
            goes_by_pairs = count <= _FEW_FOR_PAIRS
            inner = _forwards if goes_by_pairs else _backwards
            result = _with_tangents_or_else(x, lambda: _twice(_forwards, inner, f, x, self._has_aux), without_tangents)
        else:
            result = _twice(_backwards, _backwards, f, x, self._has_aux)
        return result if self._has_aux else result[0]


def jacobian(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Return a function that gives the Jacobian of `f`, by the mode that suits the shapes. The options are `grad`'s.

    The result is a tree like `f`'s output, holding trees like the argument. Each block has the shape
    `output.shape + argument.shape`.
    """
    return _Jacobian(f, argnums, has_aux)


def jacrev(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Like `jacobian`, by reverse mode: the work grows with the size of the result."""
    return _ReverseJacobian(f, argnums, has_aux)


def jacfwd(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Like `jacobian`, by forward mode: the work grows with the size of the argument."""
    return _ForwardJacobian(f, argnums, has_aux)


@replaying
def hvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """Return the Hessian of `f` at `primals` times `tangents`, without forming it. The arguments are those of `jvp`.

    The result is a tree like the one argument or, if there are several, a tuple of such trees.
    """
    argnums = 0 if len(primals) == 1 else tuple(range(len(primals)))

    def without_tangents() -> Any:
        direction = tangents[0] if len(primals) == 1 else tuple(tangents)
        products = Pullback(grad(f, argnums), tuple(primals), False, "hvp")(direction)
        return products[0] if len(primals) == 1 else products

    return _with_tangents_or_else(primals, lambda: jvp(grad(f, argnums), primals, tangents)[1], without_tangents)


def hessian(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Return a function that gives the Hessian of `f`: the Jacobian of its Jacobian."""
    return _Hessian(f, argnums, has_aux)
