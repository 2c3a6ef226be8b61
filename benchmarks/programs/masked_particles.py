"""Particles drift and decay until they leave a box: the mask of those alive shrinks on every trip."""

import numpy as np

WANT = "jit"


def survival(speed, start, heading):
    z, alive = start.copy(), np.ones(len(start), bool)
    left = np.zeros(120)
    for step in range(120):
        z[alive] += speed * heading[alive] * np.exp(-0.1 * np.abs(z[alive]))
        alive &= np.abs(z) < 3.0
        left[step] = np.abs(z[alive]).mean()
    return left, z


def make():
    rng = np.random.default_rng(0)
    return survival, (0.04, rng.normal(size=10_000) + 1j * rng.normal(size=10_000), np.exp(6.28j * rng.random(10_000)))
