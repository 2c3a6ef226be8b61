"""An ensemble of van der Pol oscillators, each by a hand-written adaptive Bogacki-Shampine integrator."""

import numpy as np

WANT = "vmap"


def integrate(mu, t_end=5.0, tol=1e-4):
    def f(y):
        return np.array([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]])

    t, h, y = 0.0, 0.05, np.array([2.0, 0.0])
    while t < t_end:
        h = min(h, t_end - t)
        k1 = f(y)
        k2 = f(y + h / 2 * k1)
        k3 = f(y + 3 * h / 4 * k2)
        new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        err = np.linalg.norm(h * (-5 * k1 / 72 + k2 / 12 + k3 / 9 - f(new) / 8))
        if err < tol:
            t, y = t + h, new
        h *= min(4.0, max(0.2, 0.9 * (tol / (err + 1e-16)) ** (1 / 3)))
    return y


def make():
    return integrate, (np.linspace(0.5, 4, 32),)
