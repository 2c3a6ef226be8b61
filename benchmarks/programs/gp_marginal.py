"""Marginal likelihood of a Gaussian process with an ARD Matern-5/2 kernel, n = 500."""

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.spatial.distance import cdist

WANT = "grad"


def make(n=500):
    rng = np.random.default_rng(8)
    X = rng.uniform(-2, 2, (n, 3))
    y = np.sin(X[:, 0]) * X[:, 1] + 0.1 * rng.standard_normal(n)

    def nlml(theta):
        ell, sf, sn = np.exp(theta[:3]), np.exp(theta[3]), np.exp(theta[4])
        r = np.sqrt(5) * cdist(X / ell, X / ell)
        K = sf**2 * (1 + r + r**2 / 3) * np.exp(-r)
        K[np.diag_indices_from(K)] += sn**2
        L = cholesky(K, lower=True)
        alpha = cho_solve((L, True), y)
        return 0.5 * y @ alpha + np.log(np.diag(L)).sum() + 0.5 * n * np.log(2 * np.pi)

    return nlml, (np.array([0.2, 0.3, 1.0, 0.0, -2.0]),)
