"""A replayed training step written with `rp.nn` and `rp.optim`, beside the same step written with bare dicts."""

from __future__ import annotations

import time
import timeit
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

import reprise as rp
from reprise import nn, optim

Step = Callable[[], rp.Tensor]

CASES = [(16, (8, 16, 4)), (32, (64, 64, 64, 10)), (32, (32,) * 12 + (10,)), (128, (784, 256, 256, 10))]
RATE = 1e-3


def build(widths: tuple[int, ...]) -> nn.Module:
    layers: list[Any] = []
    for number, (inputs, outputs) in enumerate(pairwise(widths)):
        layers += [nn.Linear.default_config().set(name=f"dense{number}", input_dim=inputs, output_dim=outputs), rp.tanh]
    return nn.Sequential.default_config().set(name="net", layers=layers[:-1]).instantiate()


def with_modules(model: nn.Module, params: Any, x: rp.Tensor, y: rp.Tensor) -> Step:
    optimizer = optim.adam(RATE)
    state = optimizer.init(params)

    @rp.value_and_grad
    def loss(params: Any) -> rp.Tensor:
        return nn.squared_error(nn.functional(model, None, params, (x,), is_training=True)[0], y).mean()

    def step() -> rp.Tensor:
        nonlocal params, state
        value, grads = loss(params)
        params, state = optimizer.step(params, grads, state)
        return value

    return step


def with_dicts(params: Any, x: rp.Tensor, y: rp.Tensor) -> Step:
    """Like the other, it keeps a dict for each layer and makes new trees, leaving the old ones as they were."""
    means, variances, count = rp.tree.map(rp.zeros_like, params), rp.tree.map(rp.zeros_like, params), 0

    @rp.value_and_grad
    def loss(params: Any) -> rp.Tensor:
        h = x
        for number, layer in enumerate(params.values()):
            h = (rp.tanh(h) if number else h) @ layer["weight"] + layer["bias"]
        return rp.square(h - y).mean()

    def step() -> rp.Tensor:
        nonlocal params, means, variances, count
        count += 1
        value, grads = loss(params)
        warmth = (1 - 0.999**count) ** 0.5
        rate, floor = RATE * warmth / (1 - 0.9**count), 1e-8 * warmth
        means = rp.tree.map(lambda mean, g: 0.9 * mean + 0.1 * g, means, grads)
        variances = rp.tree.map(lambda variance, g: 0.999 * variance + 0.001 * (g * g), variances, grads)
        params = rp.tree.map(lambda p, m, v: p - rate * m / (rp.sqrt(v) + floor), params, means, variances)
        return value

    return step


def measure(batch: int, widths: tuple[int, ...]) -> tuple[float, float, float]:
    """Seconds per replay with modules and with dicts, taking turns, and for the first call with modules."""
    model, keys = build(widths), rp.random.split(rp.random.key(0), 3)
    params = model.init(keys[0])
    x, y = (
        rp.random.normal(key, (batch, width), rp.float32)
        for key, width in zip(keys[1:], (widths[0], widths[-1]), strict=True)
    )
    steps = [rp.jit(step, strict=True) for step in (with_modules(model, params, x, y), with_dicts(params, x, y))]
    start = time.perf_counter()
    steps[0]()
    first = time.perf_counter() - start
    steps[1]()
    losses = np.array([[float(step()) for step in steps] for _ in range(10)])
    np.testing.assert_allclose(losses[:, 0], losses[:, 1], rtol=1e-3)
    calls = max(1, int(2e-4 / min(timeit.repeat(steps[1], number=1))))
    rounds = np.array([[timeit.timeit(step, number=calls) / calls for step in steps] for _ in range(400)])
    assert all(step.stats.recordings <= 2 for step in steps)
    return *rounds.min(axis=0), first


def main() -> None:
    print("| Batch | Layers | Widest | Modules, us | Dicts, us | Modules / dicts | First call, ms |")
    print("| ---: " * 7 + "|")
    for batch, widths in CASES:
        modules, dicts, first = measure(batch, widths)
        times = f"{modules * 1e6:,.1f} | {dicts * 1e6:,.1f} | {modules / dicts:.2f}x | {first * 1e3:.0f}"
        print(f"| {batch} | {len(widths) - 1} | {max(widths)} | {times} |")


if __name__ == "__main__":
    main()
