"""The value and gradient of a Runge-Kutta simulation in plain NumPy, beside NumPy's value alone."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from markdown import number, table

import reprise as rp


def rates(y: np.ndarray, p: np.ndarray) -> np.ndarray:
    change = np.zeros(2)
    change[0] = p[0] * y[0] - p[1] * y[0] * y[1]
    change[1] = p[2] * y[0] * y[1] - p[3] * y[1]
    return change


def loss(p: np.ndarray, steps: int) -> Any:
    y, h, path = np.array([1.0, 0.5]), 10 / steps, np.empty((steps, 2))
    for t in range(steps):
        k1 = rates(y, p)
        k2 = rates(y + h / 2 * k1, p)
        k3 = rates(y + h / 2 * k2, p)
        k4 = rates(y + h * k3, p)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[t] = y
    return np.mean(path**2)


def milliseconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def row(steps: int) -> list[str]:
    p, jitted = np.array([1.1, 0.4, 0.1, 0.4]), rp.jit(rp.value_and_grad(loss), strict=True)
    first = sum(milliseconds(lambda: jitted(p, steps)) for _ in range(3))
    steady = float(np.median([milliseconds(lambda: jitted(p, steps)) for _ in range(9)]))
    plain = min(milliseconds(lambda: loss(p, steps)) for _ in range(9 if steps < 10_000 else 1))
    slope = (loss(p + 1e-6, steps) - loss(p - 1e-6, steps)) / 2e-6
    np.testing.assert_allclose(jitted(p, steps)[1].sum(), slope, rtol=1e-5)
    return [f"{steps:,}", number(plain), number(steady), f"{steady / plain:.3f}", number(max(first - 3 * steady, 0))]


if __name__ == "__main__":
    heads = ["Steps", "NumPy's value, ms", "Value and gradient, ms", "Share of NumPy's time", "Compiling, ms"]
    print(table(heads, [row(steps) for steps in (20, 200, 2000, 200_000)]))
