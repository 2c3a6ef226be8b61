"""An ensemble of Lorenz-96 forecasts by fixed-step RK4."""

import numpy as np

WANT = "vmap"


def tendency(x, F=8.0):
    return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + F


def forecast(x0, dt=0.01, steps=40):
    path = np.zeros((steps + 1, x0.size))
    path[0] = x = x0
    for k in range(steps):
        k1 = tendency(x)
        k2 = tendency(x + dt / 2 * k1)
        k3 = tendency(x + dt / 2 * k2)
        k4 = tendency(x + dt * k3)
        x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[k + 1] = x
    return path


def make():
    return forecast, (8 + np.random.default_rng(22).standard_normal((24, 40)),)
