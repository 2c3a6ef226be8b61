"""A wave on a grid, written element by element as one would in C or for Numba."""

import numpy as np

WANT = "jit"


def ripple(speed, start):
    old, now, new = start.copy(), start.copy(), np.zeros_like(start)
    rows, columns = start.shape
    for _ in range(8):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                bend = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - 4 * now[i, j]
                new[i, j] = 2 * now[i, j] - old[i, j] + speed * bend
        old, now, new = now, new, old
    return now


def make():
    return ripple, (0.2, np.random.default_rng(6).normal(size=(200, 200)))
