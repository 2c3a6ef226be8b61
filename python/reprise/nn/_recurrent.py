"""Recurrent layers over inputs of shape (..., time, features)."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from reprise import _core, _layers
from reprise._core import Tensor
from reprise.nn._basic import Layer, parameters
from reprise.nn._config import REQUIRED
from reprise.nn._module import Initializer, ParameterSpec


def _open_forget_gate(key: Tensor, shape: Sequence[int], dtype: DTypeLike) -> Tensor:
    return _core.repeat(_core.asarray([0, 1, 0, 0], dtype), shape[0] // 4)


class _Recurrent(Layer):
    class Config(Layer.Config):
        input_dim: int = REQUIRED
        hidden_dim: int = REQUIRED

    def _gate_specs(self, gates: int, bias: Initializer | None = None) -> dict[str, ParameterSpec]:
        cfg = self._config
        return {
            "input_weight": self._spec(cfg.input_dim, gates * cfg.hidden_dim),
            "recurrent_weight": self._spec(cfg.hidden_dim, gates * cfg.hidden_dim, initializer=_layers.orthogonal),
            "bias": self._spec(gates * cfg.hidden_dim, initializer=bias),
        }


class LSTM(_Recurrent):
    """A long short-term memory. Its gates lie side by side: input, forget, candidate, output."""

    def param_specs(self) -> dict[str, ParameterSpec]:
        return self._gate_specs(4, _open_forget_gate)

    def forward(
        self, x: Tensor, carry: tuple[Tensor, Tensor] | None = None, *, mask: Tensor | None = None
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return every step's output, and the last carry `(hidden, cell)`. The first is zeros by default.

        Where the (..., time) `mask` is false, the carry stays as it was and the output is zero.
        """
        weights = parameters(self, "input_weight", "recurrent_weight", "bias")
        return _layers.lstm(x, () if carry is None else carry, mask, *weights)


class GRU(_Recurrent):
    """A gated recurrent unit. Its gates lie side by side: reset, update, candidate."""

    def param_specs(self) -> dict[str, ParameterSpec]:
        return self._gate_specs(3) | {"candidate_bias": self._spec(self._config.hidden_dim)}

    def forward(self, x: Tensor, carry: Tensor | None = None, *, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return every step's output, and the last carry. The first is zeros by default.

        Where the (..., time) `mask` is false, the carry stays as it was and the output is zero.
        """
        weights = parameters(self, "input_weight", "recurrent_weight", "bias", "candidate_bias")
        outputs, (hidden,) = _layers.gru(x, () if carry is None else (carry,), mask, *weights)
        return outputs, hidden
