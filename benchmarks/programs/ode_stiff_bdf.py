"""A stiff Brusselator (method of lines, 40 unknowns) by BDF; its right-hand side is what one jits."""

import numpy as np
from scipy.integrate import solve_ivp

WANT = "jit"
n = 20
dx = 1 / (n + 1)


def rhs(t, y, A=1.0, B=3.0, alpha=0.02):
    u, v = y[:n], y[n:]
    du, dv = np.zeros(n), np.zeros(n)
    for i in range(n):
        ul, vl = (u[i - 1], v[i - 1]) if i > 0 else (1.0, 3.0)
        ur, vr = (u[i + 1], v[i + 1]) if i < n - 1 else (1.0, 3.0)
        du[i] = A + u[i] ** 2 * v[i] - (B + 1) * u[i] + alpha * (ul - 2 * u[i] + ur) / dx**2
        dv[i] = B * u[i] - u[i] ** 2 * v[i] + alpha * (vl - 2 * v[i] + vr) / dx**2
    return np.concatenate([du, dv])


def make():
    x = np.arange(1, n + 1) * dx

    def simulate(y0):
        return solve_ivp(rhs, (0, 10), y0, method="BDF", rtol=1e-6, atol=1e-8).y[:, -1]

    return simulate, (np.r_[1 + np.sin(2 * np.pi * x), np.full(n, 3.0)],)
