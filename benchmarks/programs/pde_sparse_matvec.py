"""Explicit Fisher-KPP stepping with a constant scipy.sparse Laplacian; fit two rates."""

import numpy as np
import scipy.sparse as sp

WANT = "grad"


def make(n=400):
    x = np.linspace(0, 40, n)
    L = sp.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(n, n), format="csr") / (x[1] - x[0]) ** 2

    def solve(D, r, dt=0.004):
        u = np.exp(-((x - 20) ** 2))
        for _ in range(1000):
            u = u + dt * (D * (L @ u) + r * u * (1 - u))
        return u

    obs = solve(0.8, 1.2)
    return (lambda p: np.mean((solve(*p) - obs) ** 2)), (np.array([0.7, 1.0]),)
