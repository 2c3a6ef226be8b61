"""Convolution and pooling over inputs of shape (..., spatial axes, channels)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from reprise import _layers
from reprise._core import Tensor
from reprise.nn._basic import Affine, weight_and_bias
from reprise.nn._config import REQUIRED
from reprise.nn._module import Module, ParameterSpec

Lengths = int | Sequence[int]  # One number for each spatial axis, or one for all.


def _window(module: Module, rank: int) -> tuple[int, ...]:
    window = module._config.window
    lengths = tuple(window) if isinstance(window, (tuple, list)) else (window,) * rank
    if len(lengths) != rank:
        raise ValueError(f"{module.path()}: the window must be one number or {rank}, not {window}")
    return lengths


class _Convolution(Affine):
    _rank: ClassVar[int]

    class Config(Affine.Config):
        window: Lengths = REQUIRED
        strides: Lengths = 1
        padding: str | Lengths = "valid"
        dilation: Lengths = 1
        groups: int = 1

    def param_specs(self) -> dict[str, ParameterSpec]:
        cfg = self._config
        if cfg.groups < 1 or cfg.input_dim % cfg.groups or cfg.output_dim % cfg.groups:
            raise ValueError(f"{self.path()}: groups={cfg.groups} must divide both input_dim and output_dim")
        return self._weight_and_bias_specs(*_window(self, self._rank), cfg.input_dim // cfg.groups)

    def forward(self, x: Tensor) -> Tensor:
        cfg = self._config
        weight, bias = weight_and_bias(self)
        return _layers.convolve(x, weight, bias, cfg.strides, cfg.padding, cfg.dilation, cfg.groups)


class Conv1d(_Convolution):
    """Convolves (..., length, input_dim). `padding` is "valid", "same", "causal" or the zeros at each end."""

    _rank = 1


class Conv2d(_Convolution):
    """Convolves (..., height, width, input_dim). `padding` is "valid", "same" or the zeros at each end."""

    _rank = 2


class _Pool(Module):
    _rank: ClassVar[int]
    _pool: Callable[..., Tensor]

    class Config(Module.Config):
        window: Lengths = REQUIRED
        strides: Lengths | None = None  # By default, the window.
        padding: str | Lengths = "valid"

    def forward(self, x: Tensor) -> Tensor:
        cfg = self._config
        return self._pool(x, _window(self, self._rank), cfg.strides, cfg.padding)


class MaxPool1d(_Pool):
    """Takes the maximum of each window of (..., length, channels)."""

    _rank, _pool = 1, staticmethod(_layers.max_pool)


class MaxPool2d(_Pool):
    """Takes the maximum of each window of (..., height, width, channels)."""

    _rank, _pool = 2, staticmethod(_layers.max_pool)


class AvgPool1d(_Pool):
    """Takes the mean of each window of (..., length, channels). Padding does not count."""

    _rank, _pool = 1, staticmethod(_layers.average_pool)


class AvgPool2d(_Pool):
    """Takes the mean of each window of (..., height, width, channels). Padding does not count."""

    _rank, _pool = 2, staticmethod(_layers.average_pool)
