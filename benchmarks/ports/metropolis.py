"""Random-walk Metropolis in Numba, drawing from a Generator that is passed in."""

import inspect

import numba
import numpy as np
import programs.metropolis as original

SYSTEM = "numba"
STEPS = 5000


def make():
    f, args = original.make()
    data = inspect.getclosurevars(inspect.getclosurevars(f).nonlocals["logp"]).nonlocals
    X, y = data["X"], data["y"].astype(float)

    @numba.njit(fastmath=True)
    def logp(b):
        total = 0.0
        for i in range(X.shape[0]):
            eta = 0.0
            for j in range(X.shape[1]):
                eta += X[i, j] * b[j]
            total += y[i] * eta - np.log1p(np.exp(eta))
        for value in b:
            total -= 0.05 * value**2
        return total

    @numba.njit
    def sample(b0, rng):
        b, prop, lp, accepted = b0.copy(), np.empty_like(b0), logp(b0), 0
        chain = np.empty((STEPS, len(b0)))
        for i in range(STEPS):
            for j in range(len(b)):
                prop[j] = b[j] + 0.4 * rng.standard_normal()
            lp_prop = logp(prop)
            if np.log(rng.random()) < lp_prop - lp:
                b, prop, lp = prop, b, lp_prop
                accepted += 1
            for j in range(len(b)):
                chain[i, j] = b[j]
        return chain, accepted / STEPS

    return (lambda b0: sample(b0, np.random.default_rng(0))), args
