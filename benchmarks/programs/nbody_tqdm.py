"""Leapfrog N-body with a tqdm bar and an occasional print; the loss is where the first body ends."""

import sys

import numpy as np
from tqdm import tqdm

WANT = "grad"


def accel(x, m):
    d = x[None, :, :] - x[:, None, :]
    r2 = (d**2).sum(-1) + 0.05
    return np.einsum("ijk,ij,j->ik", d, r2**-1.5, m)


def make():
    rng = np.random.default_rng(26)
    x0, m = rng.normal(size=(5, 3)), rng.uniform(0.1, 0.3, 5)

    def miss(v0, dt=0.001):
        x, v = x0.copy(), v0.copy()
        for step in tqdm(range(2000), leave=False):
            v += 0.5 * dt * accel(x, m)
            x += dt * v
            v += 0.5 * dt * accel(x, m)
            if step % 500 == 0:
                print(f"step {step}: kinetic energy {0.5 * np.sum(m[:, None] * v**2):.5f}", file=sys.stderr)
        return np.sum((x[0] - 1) ** 2)

    return miss, (0.2 * rng.normal(size=(5, 3)),)
