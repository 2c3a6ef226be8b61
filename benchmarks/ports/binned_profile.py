"""The same masks under Numba, with the bins shared between threads."""

import numba
import numpy as np
import programs.binned_profile as original

SYSTEM = "numba"


@numba.njit(parallel=True)
def profile(signal, depth):
    edges, rows, sums = np.linspace(0, 10, 201), np.empty((200, 2)), np.zeros(200)
    for k in numba.prange(200):
        inside = signal[(depth >= edges[k]) & (depth < edges[k + 1])]
        rows[k, 0], rows[k, 1] = inside.mean(), inside.std()
    low, high = depth.min(), depth.max()
    for k in range(len(depth)):
        sums[min(int((depth[k] - low) / (high - low) * 200), 199)] += signal[k]
    return rows, sums


def make():
    return profile, original.make()[1]
