"""Heat-bath sweeps of the Ising model in Numba, with its own copy of np.random's global generator."""

import numba
import numpy as np
import programs.gibbs_ising as original

SYSTEM = "numba"
L, SWEEPS = 16, 40


def magnetisation(beta):
    np.random.seed(10)
    s = 2 * np.random.randint(0, 2, (L, L)) - 1
    p_up = 1 / (1 + np.exp(-2 * beta * np.arange(-4, 5)))
    out = np.empty(SWEEPS)
    for sweep in range(SWEEPS):
        for i in range(L):
            for j in range(L):
                h = s[(i + 1) % L, j] + s[i - 1, j] + s[i, (j + 1) % L] + s[i, j - 1]
                s[i, j] = 1 if np.random.rand() < p_up[h + 4] else -1
        out[sweep] = abs(s.mean())
    return out


def make():
    return numba.njit(magnetisation, error_model="numpy"), original.make()[1]
