"""The Lorenz-96 ensemble in Numba: RK4 as loops over reused buffers."""

import numba
import numpy as np
import programs.vmap_fixed_step as original

SYSTEM = "numba"
F, DT, STEPS = 8.0, 0.01, 40


@numba.njit(inline="always")
def tendency(x, h, k, ring, out):
    """Write the tendency at x + h * k to out; ring holds that state with its periodic neighbours."""
    n = len(x)
    for i in range(n):
        ring[i + 2] = x[i] + h * k[i]
    ring[0], ring[1], ring[n + 2] = ring[n], ring[n + 1], ring[2]
    for i in range(n):
        out[i] = (ring[i + 3] - ring[i]) * ring[i + 1] - ring[i + 2] + F


def ensemble(x0):
    members, n = x0.shape
    path = np.empty((members, STEPS + 1, n))
    k1, k2, k3, k4, ring = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n + 3)
    for m in range(members):
        x = x0[m].copy()
        path[m, 0] = x
        for step in range(STEPS):
            tendency(x, 0.0, x, ring, k1)
            tendency(x, DT / 2, k1, ring, k2)
            tendency(x, DT / 2, k2, ring, k3)
            tendency(x, DT, k3, ring, k4)
            for i in range(n):
                x[i] += DT / 6 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i])
                path[m, step + 1, i] = x[i]
    return path


def make():
    return numba.njit(ensemble, fastmath=True), original.make()[1]
