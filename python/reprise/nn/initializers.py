"""Functions `(key, shape, dtype)` that make a parameter's first value, and factories of them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from numpy.typing import DTypeLike

from reprise import _core, random
from reprise._core import Tensor
from reprise._layers import glorot_normal, glorot_uniform, he_normal, he_uniform, lecun_normal, orthogonal

if TYPE_CHECKING:
    from reprise.nn._module import Initializer

__all__ = [
    "constant",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "lecun_normal",
    "normal",
    "ones",
    "orthogonal",
    "uniform",
    "zeros",
]


def zeros(key: Tensor, shape: Sequence[int], dtype: DTypeLike = "float32") -> Tensor:
    """Return zeros."""
    return _core.zeros(shape, dtype)


def ones(key: Tensor, shape: Sequence[int], dtype: DTypeLike = "float32") -> Tensor:
    """Return ones."""
    return _core.ones(shape, dtype)


def constant(value: float | Tensor) -> Initializer:
    """Return an initializer that broadcasts `value`."""
    return functools.partial(_constant, value)


def normal(stddev: float = 1.0) -> Initializer:
    """Return an initializer that draws from a normal distribution around zero."""
    return functools.partial(_normal, stddev)


def uniform(limit: float = 1.0) -> Initializer:
    """Return an initializer that draws from `-limit` to `limit`."""
    return functools.partial(_uniform, limit)


def _constant(value: float | Tensor, key: Tensor, shape: Sequence[int], dtype: DTypeLike = "float32") -> Tensor:
    return _core.full(shape, value, dtype)


def _normal(stddev: float, key: Tensor, shape: Sequence[int], dtype: DTypeLike = "float32") -> Tensor:
    return stddev * random.normal(key, shape, dtype)


def _uniform(limit: float, key: Tensor, shape: Sequence[int], dtype: DTypeLike = "float32") -> Tensor:
    return random.uniform(key, shape, dtype, -limit, limit)
