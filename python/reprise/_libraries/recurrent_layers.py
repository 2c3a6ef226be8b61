"""The bodies of the recurrent layers for long sequences, whose loop over time links like any other."""

from __future__ import annotations

from typing import Any

from reprise import _core, _layers

rp: Any = _core


def _loop(layer: Any, x: Any, carry: Any, mask: Any, input: Any, recurrent: Any, bias: Any, *rest: Any) -> Any:
    # Time comes first, and each step is a sequence of one, whose input has been through the weights.
    steps = _layers.linear(rp.moveaxis(x, -2, 0), input, bias)[..., None, :]
    live = None if mask is None else rp.moveaxis(rp.broadcast_to(mask, x.shape[:-1]), -1, 0)[..., None].copy()
    output, carry = layer(steps[0], carry, None if live is None else live[0], None, recurrent, None, *rest)
    outputs = rp.zeros((len(steps), *output.shape), output.dtype)
    outputs[0] = output
    for time in range(1, len(steps)):
        output, carry = layer(steps[time], carry, None if live is None else live[time], None, recurrent, None, *rest)
        outputs[time] = output
    return rp.moveaxis(outputs[..., 0, :], 0, -2).copy(), carry


def lstm(*args: Any) -> Any:
    return _loop(_layers.lstm, *args)


def gru(*args: Any) -> Any:
    return _loop(_layers.gru, *args)
