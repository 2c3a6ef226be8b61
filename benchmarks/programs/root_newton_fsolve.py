"""Radial-velocity fit: Kepler's equation by scipy.optimize.newton on arrays."""

import numpy as np
from scipy import optimize

WANT = "grad"


def velocity(p, t):
    K, P, e, w, t0 = p
    M = np.mod(2 * np.pi * (t - t0) / P, 2 * np.pi)
    E = optimize.newton(lambda E: E - e * np.sin(E) - M, M, fprime=lambda E: 1 - e * np.cos(E), tol=1e-12)
    nu = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
    return K * (np.cos(nu + w) + e * np.cos(w))


def make(n=4000):
    rng = np.random.default_rng(19)
    t = np.sort(rng.uniform(0, 100, n))
    rv = velocity([50, 12.3, 0.3, 1.0, 2.0], t) + rng.normal(0, 3, n)
    return (lambda p: np.sum((velocity(p, t) - rv) ** 2) / 9), (np.array([48, 12.28, 0.27, 1.1, 2.1]),)
