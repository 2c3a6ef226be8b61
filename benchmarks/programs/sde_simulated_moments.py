"""Calibrate a stochastic-volatility SDE by simulated moments; the noise is drawn inside the loop, from a fixed seed."""

import numpy as np

WANT = "grad"


def loss(p, steps=2000, paths=16, dt=0.005):
    rng = np.random.default_rng(27)
    kappa, mean, xi = p
    x, h = np.zeros(paths), np.full(paths, mean)
    for _ in range(steps):
        x = x + np.exp(h / 2) * np.sqrt(dt) * rng.standard_normal(paths)
        h = h + kappa * (mean - h) * dt + xi * np.sqrt(dt) * rng.standard_normal(paths)
    return (x.var() - 2.0) ** 2 + (h.std() - 0.3) ** 2


def make():
    return loss, (np.array([1.5, -1.0, 0.5]),)
