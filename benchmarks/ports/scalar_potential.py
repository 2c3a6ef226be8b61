"""The outer loop as a prange."""

import math

import numba
import numpy as np
import programs.scalar_potential as original

SYSTEM = "numba"


@numba.njit(parallel=True)
def potential(charges, sources, points):
    field = np.zeros(len(points))
    for i in numba.prange(len(points)):
        for j in range(len(sources)):
            r = math.hypot(points[i, 0] - sources[j, 0], points[i, 1] - sources[j, 1])
            field[i] += charges[j] * math.exp(-r) / r
    return field


def make():
    return potential, original.make()[1]
