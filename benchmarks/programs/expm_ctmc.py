"""Panel likelihood of a continuous-time Markov chain, by scipy.linalg.expm."""

import numpy as np
from scipy.linalg import expm

WANT = "grad"


def make(n=300):
    rng = np.random.default_rng(14)
    visits = list(
        zip(rng.integers(3, size=n).tolist(), rng.integers(3, size=n).tolist(), rng.uniform(0.2, 3, n).tolist())
    )

    def nll(logq):
        Q = np.zeros((3, 3))
        Q[~np.eye(3, dtype=bool)] = np.exp(logq)
        np.fill_diagonal(Q, -Q.sum(axis=1))
        return -sum(np.log(expm(Q * dt)[i, j]) for i, j, dt in visits)

    return nll, (rng.normal(-1, 0.3, 6),)
