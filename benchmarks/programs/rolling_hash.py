"""Finds chunk borders in bytes: Python's integers and NumPy's small ones meet in the same variables."""

import numpy as np

WANT = "jit"


def borders(data):
    state, found = 0, []
    for place, byte in enumerate(data):
        for _ in range(4):
            state = (state >> 1) ^ (0xB400 if (state ^ byte) & 1 else 0)
            byte >>= 1
        if state & 0xFF == 0:
            found.append(place)
    return np.array(found)


def make():
    return borders, (np.random.default_rng(3).integers(256, size=10_000, dtype=np.uint16),)
