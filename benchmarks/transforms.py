"""Trees, per-example gradients, recorded backward passes and long tapes, each beside a baseline in the same run.

PEER_PYTHON names a Python that has jax and optree; `make bench` sets one up. Each system runs in a process of its own.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from markdown import ratio

Seconds = dict[str, float]

TAPE_LENGTH = 1_000_000


def best_seconds(action: Callable[[], object]) -> float:
    for _ in range(3):
        action()
    timer = timeit.Timer(action)
    calls = max(1, int(0.02 / timer.timeit(1)))
    return min(timer.repeat(25, calls)) / calls


def random_arrays(convert: Callable[[np.ndarray], Any]) -> Callable[..., Any]:
    rng = np.random.default_rng(0)
    return lambda *shape: convert((0.1 * rng.standard_normal(shape)).astype(np.float32))


def time_trees(flatten: Callable, unflatten: Callable, map_leaves: Callable) -> Seconds:
    def layer() -> dict[str, Any]:
        return {"weight": np.zeros(1), "bias": np.zeros(1), "moments": (np.zeros(1), np.zeros(1))}

    tree = {f"block{k}": [layer() for _ in range(10)] for k in range(25)}
    leaves, structure = flatten(tree)
    return {
        "flatten, 1,000 leaves": best_seconds(lambda: flatten(tree)),
        "unflatten, 1,000 leaves": best_seconds(lambda: unflatten(structure, leaves)),
        "map, 1,000 leaves": best_seconds(lambda: map_leaves(lambda leaf: leaf, tree)),
    }


def time_per_example_gradients(xp: Any, transforms: Any, wait: Callable[[Any], Any]) -> Seconds:
    def loss(layers: list[tuple[Any, Any]], x: Any, y: Any) -> Any:
        for weight, bias in layers[:-1]:
            x = xp.tanh(x @ weight + bias)
        error = x @ layers[-1][0] + layers[-1][1] - y
        return xp.mean(error * error)

    random = random_arrays(xp.asarray)
    layers = [(random(rows, columns), random(columns)) for rows, columns in ((16, 64), (64, 64), (64, 4))]
    x, y = random(128, 16), random(128, 4)
    gradients = transforms.jit(transforms.vmap(transforms.grad(loss), (None, 0, 0)))
    looped = transforms.grad(loss)(layers, x[5], y[5])[0][0]
    np.testing.assert_allclose(gradients(layers, x, y)[0][0][5], looped, rtol=1e-3, atol=1e-8)
    return {"jit(vmap(grad(loss))), 128 examples": best_seconds(lambda: wait(gradients(layers, x, y)))}


def time_lstm(rp: Any) -> tuple[float, float]:
    """Seconds for `grad(jit(f))` and for `jit(grad(f))`."""
    n = 64

    def sigmoid(x: Any) -> Any:
        return 1 / (1 + rp.exp(-x))

    def loss(p: dict[str, Any], xs: Any, h: Any, target: Any) -> Any:
        c = h
        for t in range(xs.shape[0]):
            z = xs[t] @ p["wx"] + h @ p["wh"] + p["b"]
            c = sigmoid(z[:, :n]) * c + sigmoid(z[:, n : 2 * n]) * rp.tanh(z[:, 2 * n : 3 * n])
            h = sigmoid(z[:, 3 * n :]) * rp.tanh(c)
        return rp.mean((h - target) * (h - target))

    random = random_arrays(rp.asarray)
    parameters = {"wx": random(32, 4 * n), "wh": random(n, 4 * n), "b": random(4 * n)}
    arguments = parameters, random(32, 16, 32), random(16, n), random(16, n)
    outside, inside = rp.grad(rp.jit(loss)), rp.jit(rp.grad(loss))
    seconds = best_seconds(lambda: outside(*arguments)), best_seconds(lambda: inside(*arguments))
    np.testing.assert_allclose(outside(*arguments)["wh"], inside(*arguments)["wh"], rtol=1e-3, atol=1e-8)
    return seconds


def time_long_tape(rp: Any) -> str:
    x = rp.ones(())
    x.requires_grad = True
    start = time.perf_counter()
    y = x
    for _ in range(TAPE_LENGTH):
        y = y + x
    built = time.perf_counter()
    y.backward()
    swept = time.perf_counter()
    del y
    freed = time.perf_counter()
    np.testing.assert_equal(float(x.grad), TAPE_LENGTH + 1)
    return f"{built - start:.2f} s to build, {swept - built:.2f} s to run backward, {freed - swept:.2f} s to free"


def measure(system: str) -> Seconds:
    if system == "optree":
        import optree

        return time_trees(optree.tree_flatten, optree.tree_unflatten, optree.tree_map)
    if system == "jax":
        import jax

        jax.config.update("jax_cpu_enable_async_dispatch", False)  # Its fastest setting for short calls.
        trees = time_trees(jax.tree.flatten, jax.tree.unflatten, jax.tree.map)
        return trees | time_per_example_gradients(jax.numpy, jax, lambda result: result[0][0].block_until_ready())
    import reprise as rp

    trees = time_trees(rp.tree.flatten, rp.tree.unflatten, rp.tree.map)
    return trees | time_per_example_gradients(rp, rp, lambda result: result)


def measure_peer(system: str) -> Seconds:
    done = subprocess.run([os.environ.get("PEER_PYTHON", sys.executable), __file__, system], capture_output=True)
    if done.returncode != 0:
        sys.exit(f"{system} did not run; set PEER_PYTHON to a Python that has it:\n{done.stderr.decode()}")
    return json.loads(done.stdout)


def main() -> None:
    import reprise as rp

    def row(case: str, ours: float, baseline: str, theirs: float) -> None:
        print(f"| {case} | {ours * 1e6:,.0f} | {baseline} | {theirs * 1e6:,.0f} | {ratio(theirs / ours)} |")

    peers = {system: measure_peer(system) for system in ("optree", "jax")}
    print("| Case | Reprise (us) | Baseline | Baseline (us) | Speed-up |\n| --- | ---: | --- | ---: | ---: |")
    for case, seconds in measure("reprise").items():
        for system, figures in peers.items():
            if case in figures:
                row(case, seconds, system, figures[case])
    outside, inside = time_lstm(rp)
    row("grad(jit(loss)), LSTM", outside, "jit(grad(loss))", inside)
    print(f"\nA tape of {TAPE_LENGTH:,} operations: {time_long_tape(rp)}.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1])))
    else:
        main()
