"""Jacobians and Hessians, by batches of tangents or of backward passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from reprise import _core, _structured, tree
from reprise._border import Border
from reprise._core import Tensor
from reprise._forward import jvp
from reprise._replaying import replaying
from reprise._reverse import Argnums, Derivative, Pullback, finish_sweep, grad, split_aux

Unary = Callable[[Any], Any]
Mode = Callable[[Unary, Any, bool, str], tuple[Any, Any]]

_MAX_BASIS = 1 << 22  # Elements of the cotangents of one batched backward pass.

# A result's size is known only once the function has run, so an argument of few elements is enough to go forwards.
_FEW = 64
_FEW_FOR_PAIRS = 6  # A tangent for each pair of elements then costs less than a tape.
_TALL = 4  # A result that has so many times the argument's elements is worth finding by columns.


def _require_floats(output: Tensor, transform: str) -> None:
    if not _core.is_float(output):
        raise TypeError(f"{transform}: each leaf of the result must hold floats, but one is {output.label}")


def _forwards(f: Unary, x: Any, has_aux: bool, transform: str) -> tuple[Any, Any]:
    """One pass, with a tangent for each element of `x`."""
    leaves, structure = tree.flatten(x)
    border = Border(leaves)
    arrays = [_core.asarray(leaf) for leaf in leaves]
    starts = [0]
    for array in arrays:
        starts.append(starts[-1] + array.size)
    count, aux = starts[-1], None
    basis = [
        _core.eye(count, array.size, k=-starts[index], dtype=array.dtype).reshape((count, *array.shape))
        for index, array in enumerate(arrays)
    ]
    scope = _core.Directions(basis)
    try:
        output = border.call(f, tree.unflatten(structure, border.enter(scope.pair(arrays, basis))))
        if has_aux:
            output, aux = split_aux(output, transform)
        outputs, output_structure = tree.flatten(output)
        all_columns = scope.columns(border.shadows(outputs))
    finally:
        scope.close()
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


def _pullback(f: Unary, x: Any, has_aux: bool, transform: str) -> Pullback:
    pullback = Pullback(f, (x,), has_aux, transform)
    for output in pullback.outputs:
        _require_floats(output, transform)
    return pullback


def _assembled(pullback: Pullback, blocks: list[list[Tensor]]) -> tuple[Any, Any]:
    rows = [tree.unflatten(pullback.input_structure, pullback.border.gradients(row))[0] for row in blocks]
    return tree.unflatten(pullback.output_structure, rows), pullback.aux


def _backwards(f: Unary, x: Any, has_aux: bool, transform: str) -> tuple[Any, Any]:
    pullback = _pullback(f, x, has_aux, transform)
    return _assembled(pullback, _by_rows(pullback))


def _twice(outer: Mode, inner: Mode, f: Unary, x: Any, has_aux: bool) -> tuple[Any, Any]:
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
    return _structured.holds_anywhere(_core.stack([test(size).any() for size in sizes]))


def _is_extreme(size: Tensor) -> Tensor:
    """The product of two tangents by such a value may leave the range of floats, where a tape's terms do not."""
    limit = 2.0**400 if size.dtype == np.float64 else 2.0**50
    return (size > limit) | ((size > 0) & (size < 1 / limit))


def _with_tangents_or_else(x: Any, attempt: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """The attempt may give None, or meet a `Function` that has no `jvp`. Its writes to `x` are then undone."""
    arrays = [leaf for leaf in tree.leaves(x) if isinstance(leaf, (np.ndarray, Tensor))]
    originals = [array.copy() for array in arrays]
    try:
        result = attempt()
    except NotImplementedError:
        result = None
    if result is not None:
        return result
    for array, original in zip(arrays, originals, strict=True):
        if ((array != original) & ((array == array) | (original == original))).any():
            array[...] = original
    return otherwise()


class _Matrix(Derivative):
    """A derivative of each element of the result by each of the argument."""

    _transform: ClassVar[str]

    def __init__(self, target: Callable[..., Any], argnums: Argnums, has_aux: bool) -> None:
        self._has_tangents = True  # Until a `Function` has had none.
        super().__init__(target, self._transform, argnums, has_aux)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._find(lambda x: self._call_with(x, args, kwargs), self._select(args))
        return result if self._has_aux else result[0]

    def _find(self, f: Unary, x: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def _by_tangents(self, f: Unary, x: Any, attempt: Callable[[], tuple[Any, Any]]) -> Any:
        """The attempt's result. If it cannot be made, this and later calls find another way."""

        def without_tangents() -> tuple[Any, Any]:
            self._has_tangents = False
            return self._find(f, x)

        return _with_tangents_or_else(x, attempt, without_tangents)


class _ReverseJacobian(_Matrix):
    _transform = "jacrev"

    def _find(self, f: Unary, x: Any) -> tuple[Any, Any]:
        return _backwards(f, x, self._has_aux, "jacrev")


class _ForwardJacobian(_Matrix):
    _transform = "jacfwd"

    def _find(self, f: Unary, x: Any) -> tuple[Any, Any]:
        return _forwards(f, x, self._has_aux, "jacfwd")


class _Jacobian(_Matrix):
    _transform = "jacobian"
    _is_tall_loop = False

    def _find(self, f: Unary, x: Any) -> Any:
        count = _float_count(x) if self._has_tangents else 0
        if count > 0 and (count <= _FEW or self._is_tall_loop):
            return self._by_tangents(f, x, lambda: _forwards(f, x, self._has_aux, "jacobian"))
        pullback = _pullback(f, x, self._has_aux, "jacobian")
        if 0 < _TALL * count < sum([output.size for output in pullback.outputs]):
            try:
                return _assembled(pullback, _by_columns(pullback))
            except NotImplementedError:  # The backward pass of a linked loop has no derivative.
                self._is_tall_loop = True
        return _assembled(pullback, _by_rows(pullback))


class _Hessian(_Matrix):
    _transform = "hessian"
    _has_tips = False  # Tangents have given NaN at a zero.

    def _find(self, f: Unary, x: Any) -> Any:
        count = _float_count(x) if self._has_tangents else 0
        if not 0 < count <= _FEW or _holds_anywhere(x, _is_extreme):
            return _twice(_backwards, _backwards, f, x, self._has_aux)
        if count > _FEW_FOR_PAIRS:
            return self._by_tangents(f, x, lambda: _twice(_forwards, _backwards, f, x, self._has_aux))
        if not _holds_anywhere(x, lambda size: size == 0):
            return self._by_tangents(f, x, lambda: _twice(_forwards, _forwards, f, x, self._has_aux))
        return self._at_zero(f, x)

    def _at_zero(self, f: Unary, x: Any) -> Any:
        """Only a tape can tell that a penalty such as `abs(x).sum()` has no curvature there. Tangents give NaN."""

        def by_pairs() -> tuple[Any, Any] | None:
            try:
                result = _twice(_forwards, _forwards, f, x, self._has_aux)
            except FloatingPointError:
                return None
            return None if _holds_anywhere(result[0], _core.isnan) else result

        def by_tape() -> Any:
            self._has_tips = True
            return self._by_tangents(f, x, lambda: _twice(_forwards, _backwards, f, x, self._has_aux))

        return by_tape() if self._has_tips else _with_tangents_or_else(x, by_pairs, by_tape)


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
        return None, products[0] if len(primals) == 1 else products

    return _with_tangents_or_else(primals, lambda: jvp(grad(f, argnums), primals, tangents), without_tangents)[1]


def hessian(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Return a function that gives the Hessian of `f`: the Jacobian of its Jacobian."""
    return _Hessian(f, argnums, has_aux)
