"""Estimates the least time that each workload could take on this machine, from its measured peak rates."""

from __future__ import annotations

import os
import subprocess
import tempfile
import timeit
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import reprise as rp

# What these cost, in vector multiply-adds.
ELEMENTARY, DIVISION = 12, 6
ADAM = 10 + 2 * DIVISION


@dataclass(frozen=True)
class Work:
    operations: float  # On single float32 numbers; a multiply-add is one, and one in float64 is two.
    moved_bytes: float = 0
    shareable: bool = True  # Its steps are long enough for threads.


def _mlp(batch: int, widths: list[int], shareable: bool) -> Work:
    weights = [rows * columns for rows, columns in pairwise(widths)]
    products = batch * (3 * sum(weights) - weights[0])
    activations = batch * sum(widths[1:-1]) * (ELEMENTARY + DIVISION + 5)
    return Work(products + activations + ADAM * sum(weights), 24 * sum(weights), shareable)


def _lstm(steps: int = 32, batch: int = 16, inputs: int = 32, n: int = 64) -> Work:
    products = steps * batch * 4 * n * (2 * inputs + 3 * n)
    gates = steps * batch * n * 5 * (ELEMENTARY + DIVISION + 5)
    return Work(products + gates + ADAM * (inputs + n) * 4 * n, shareable=False)


def _transformer(tokens: int = 512, length: int = 64, width: int = 128, heads: int = 4) -> Work:
    weights = 12 * width * width
    products = 2 * 3 * tokens * (weights + 2 * length * width) - 3 * tokens * width * width
    functions = 2 * tokens * (4 * width + heads * length) * (ELEMENTARY + DIVISION + 15)
    return Work(products + functions + ADAM * 2 * weights)


WORK = {
    "gelu": Work(2**20 * (8 + ELEMENTARY + DIVISION), 8 * 2**20),
    "norm_softmax": Work(2**20 * (7 + ELEMENTARY + 2 * DIVISION), 8 * 2**20),
    "log_density": Work(2 * 200 * (2 * 10 + 2 * ELEMENTARY + 2 * DIVISION + 6), shareable=False),
    "ode": Work(2 * 16 * 50 * 58 * 3, shareable=False),
    "mlp_small": _mlp(32, [16, 64, 64, 4], shareable=False),
    "mlp_large": _mlp(256, [784, 512, 512, 10], shareable=True),
    "lstm": _lstm(),
    "transformer": _transformer(),
}


def measure_peaks() -> dict[bool, list[float]]:
    """Multiply-adds and bytes per second, by whether all threads work."""
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "peaks"), Path(__file__).with_name("peaks.cpp")
        flags = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        return {
            shared: [float(rate) for rate in subprocess.check_output([program, str(threads)]).split()]
            for shared, threads in ((False, 1), (True, rp.get_num_threads()))
        }


def seconds_to_make_results() -> dict[str, float]:
    """What it takes CPython to call a function that only makes as many empty objects."""
    keys = [f"p{i}" for i in range(100)]
    makers = {"call": lambda: object(), "tree_call": lambda: {key: object() for key in keys}}
    return {name: min(timeit.repeat(make, number=1000, repeat=20)) / 1000 for name, make in makers.items()}


def find_limits() -> tuple[dict[str, tuple[float, str]], str]:
    """By workload, the least seconds and what sets them; and a sentence on the machine's rates."""
    peaks = measure_peaks()
    limits = {name: (seconds, "objects") for name, seconds in seconds_to_make_results().items()}
    for name, work in WORK.items():
        operations, moved_bytes = peaks[work.shareable]
        arithmetic = "arithmetic" if work.shareable else "one core's arithmetic"
        limits[name] = max((work.operations / operations, arithmetic), (work.moved_bytes / moved_bytes, "memory"))
    rates = (
        f"The peaks were {2 * peaks[False][0] / 1e9:.0f} GFLOP/s on one core, and {2 * peaks[True][0] / 1e9:.0f} "
        f"GFLOP/s and {peaks[True][1] / 1e9:.0f} GB/s on all {rp.get_num_threads()}."
    )
    return limits, rates
