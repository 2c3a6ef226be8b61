"""The screened potential of 500 charges at 500 points, as two nested loops whose outer trips are independent."""

import math

import numpy as np

WANT = "jit"


def potential(charges, sources, points):
    field = np.zeros(len(points))
    for i in range(len(points)):
        for j in range(len(sources)):
            r = math.hypot(points[i, 0] - sources[j, 0], points[i, 1] - sources[j, 1])
            field[i] += charges[j] * math.exp(-r) / r
    return field


def make():
    rng = np.random.default_rng(7)
    return potential, (rng.normal(size=500), rng.normal(size=(500, 2)), rng.normal(size=(500, 2)))
