"""Fit Lotka-Volterra rates to noisy counts, through scipy.integrate.solve_ivp."""

import numpy as np
from scipy.integrate import solve_ivp

WANT = "grad"


def rhs(t, y, a, b, c, d):
    prey, pred = y
    return [a * prey - b * prey * pred, d * prey * pred - c * pred]


def make():
    rng = np.random.default_rng(0)
    ts = np.linspace(0, 15, 40)
    truth = solve_ivp(rhs, (0, 15), [10.0, 5.0], args=(1.1, 0.4, 0.4, 0.1), t_eval=ts, rtol=1e-9).y
    data = truth * rng.lognormal(0, 0.05, truth.shape)

    def loss(theta):
        sol = solve_ivp(rhs, (0, 15), [10.0, 5.0], args=tuple(theta), t_eval=ts, rtol=1e-8, atol=1e-10)
        if not sol.success:
            return np.inf
        return np.sum((np.log(sol.y) - np.log(data)) ** 2)

    return loss, (np.array([1.0, 0.38, 0.42, 0.11]),)
