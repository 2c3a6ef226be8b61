"""The adaptive van der Pol ensemble in Numba, with each oscillator's state in two scalars."""

import numba
import numpy as np
import programs.vmap_adaptive as original

SYSTEM = "numba"
T_END, TOL = 5.0, 1e-4


@numba.njit
def f(mu, x, v):
    return v, mu * (1 - x**2) * v - x


@numba.njit(fastmath=True, error_model="numpy")
def integrate(mu):
    t, h, x, v = 0.0, 0.05, 2.0, 0.0
    while t < T_END:
        h = min(h, T_END - t)
        a1, b1 = f(mu, x, v)
        a2, b2 = f(mu, x + h / 2 * a1, v + h / 2 * b1)
        a3, b3 = f(mu, x + 3 * h / 4 * a2, v + 3 * h / 4 * b2)
        new_x, new_v = x + h * (2 * a1 + 3 * a2 + 4 * a3) / 9, v + h * (2 * b1 + 3 * b2 + 4 * b3) / 9
        a4, b4 = f(mu, new_x, new_v)
        err = h * np.sqrt(
            (-5 * a1 / 72 + a2 / 12 + a3 / 9 - a4 / 8) ** 2 + (-5 * b1 / 72 + b2 / 12 + b3 / 9 - b4 / 8) ** 2
        )
        if err < TOL:
            t, x, v = t + h, new_x, new_v
        h *= min(4.0, max(0.2, 0.9 * (TOL / (err + 1e-16)) ** (1 / 3)))
    return x, v


def ensemble(mus):
    out = np.empty((len(mus), 2))
    for i in range(len(mus)):
        out[i, 0], out[i, 1] = integrate(mus[i])
    return out


def make():
    return numba.njit(ensemble), original.make()[1]
