"""Compares derivatives with central differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reprise import _core, tree
from reprise._core import Tensor
from reprise._forward import jvp
from reprise._reverse import grad

Point = list[np.ndarray]  # A value for each float leaf.


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, float) or (isinstance(leaf, (Tensor, np.ndarray, np.generic)) and leaf.dtype.kind == "f")


def _weights(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Uneven weights, under which errors do not cancel. A lone number keeps the weight 1, and so its error's size."""
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape) if seed or np.prod(shape) != 1 else np.ones(shape)


def _weighted_sum(f: Callable[[Any], Any], copy: Callable[[Any], Any]) -> Callable[[Any], Tensor]:
    def total(point: Any) -> Tensor:
        # Copies, because `f` may write to its arguments.
        outputs = [_core.asarray(leaf) for leaf in tree.leaves(f([copy(x) for x in point])) if _is_float(leaf)]
        if not outputs:
            raise TypeError("check_grads: the function returns no floats, so it has no derivative to check")
        return _core.stack([(output * _weights(output.shape, seed)).sum() for seed, output in enumerate(outputs)]).sum()

    return total


def _central_differences(f: Callable[[Point], Tensor], point: Point, position: int, eps: float) -> np.ndarray:
    x = point[position]
    slopes = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        centre = x[index]
        x[index] = above = centre + eps
        high = float(f(point))
        x[index] = below = centre - eps
        slopes[index] = (high - float(f(point))) / (above - below)
        x[index] = centre
    return slopes


def _forward_slope(f: Callable[[Point], Tensor], point: Point, position: int, direction: np.ndarray) -> float | None:
    """None if a Function on the way has no `jvp`, which it need not have."""
    try:
        return float(
            jvp(lambda x: f([*point[:position], x, *point[position + 1 :]]), (point[position],), (direction,))[1]
        )
    except NotImplementedError:
        return None


def _compare(actual: Any, expected: np.ndarray, tolerance: np.ndarray, what: str) -> None:
    errors = np.abs(np.asarray(actual) - expected)
    if not np.all(errors <= tolerance):
        worst = np.unravel_index(np.argmax(errors), errors.shape)
        place = f" at {[int(index) for index in worst]}" if worst else ""
        raise AssertionError(
            f"check_grads: {what} is wrong: the largest error is {errors[worst]:.6g}{place}, "
            f"where the rules give {np.asarray(actual)[worst]:.6g} and central differences {expected[worst]:.6g}"
        )


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 1,
    eps: float = 1e-6,
    rtol: float = 1e-4,
    atol: float = 1e-6,
) -> None:
    """Check the derivatives of `f(*args)`, up to `order`, against float64 central differences.

    Each float leaf of `args` is checked, in reverse mode and, where there are rules for it, in forward mode. Several
    outputs are checked as one weighted sum. A mismatch raises AssertionError with the argument's path.
    """
    if not isinstance(args, (tuple, list)):
        raise TypeError(f"check_grads: args must be a tuple of arguments, not {type(args).__name__}")
    if order < 1 or not eps > 0:
        raise ValueError(f"check_grads: order must be at least 1 and eps above 0, not {order} and {eps}")
    leaves, structure = tree.flatten(tuple(args))
    paths = {index: path for index, (path, leaf) in enumerate(tree.items(tuple(args))) if _is_float(leaf)}
    if not paths:
        raise ValueError("check_grads: args holds no floats to differentiate by")
    point = [np.array(_core.stop_gradient(leaves[index]), np.float64) for index in paths]

    def call(floats: Sequence[Tensor]) -> Any:
        changed = [leaf.copy() if isinstance(leaf, (Tensor, np.ndarray)) else leaf for leaf in leaves]
        for index, value in zip(paths, floats, strict=True):
            changed[index] = value
        return f(*tree.unflatten(structure, changed))

    is_numpy = _core.capture.has_decoder and not any(isinstance(leaves[index], Tensor) for index in paths)
    copy: Any = np.array if is_numpy else _core.array
    derivative: Callable[..., Any] = call
    for level in range(1, order + 1):
        scalar = _weighted_sum(derivative, copy)
        derivative = grad(scalar)
        for position, (path, gradient) in enumerate(zip(paths.values(), derivative(point), strict=True)):
            what = f"derivative of order {level} for the argument {path!r}"
            slopes = _central_differences(scalar, point, position, eps)
            tolerance = atol + rtol * np.abs(slopes)
            _compare(gradient, slopes, tolerance, f"the {what}")
            direction = _weights(slopes.shape, 0)
            if (slope := _forward_slope(scalar, point, position, direction)) is not None:
                _compare(slope, np.sum(slopes * direction), np.sum(tolerance * direction), f"the forward-mode {what}")
