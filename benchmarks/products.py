"""Square matrix products beside NumPy's, in GFLOP/s."""

from __future__ import annotations

import time
import timeit
from typing import Any

import numpy as np
from markdown import ratio

import reprise as rp

SIZES = (8, 32, 100, 256, 513, 1024, 2048)
DTYPES = ("float32", "float64")


def speed(a: Any, b: Any) -> float:
    time.sleep(0.2)  # The other library's threads spin for a while before they sleep.
    timer = timeit.Timer(lambda: a @ b)
    calls = max(1, int(0.02 / min(timer.repeat(2, 1))))
    return 2 * a.shape[0] ** 3 * calls / min(timer.repeat(7, calls)) / 1e9


def main() -> None:
    rng = np.random.default_rng(0)
    print("| Size | dtype | Reprise | NumPy | Reprise / NumPy |\n| ---: | --- | ---: | ---: | ---: |")
    for dtype in DTYPES:
        for size in SIZES:
            a, b = rng.standard_normal((2, size, size)).astype(dtype)
            x, y = rp.asarray(a), rp.asarray(b)
            np.testing.assert_allclose(np.asarray(x @ y), a @ b, atol=1e-3)
            ours, theirs = speed(x, y), speed(a, b)
            print(f"| {size:,} | {dtype} | {ours:.1f} | {theirs:.1f} | {ratio(ours / theirs)} |")


if __name__ == "__main__":
    main()
