"""GARCH(1,1) with Student-t errors; the Hessian is for trust-exact and for standard errors."""

import numpy as np
from scipy.special import gammaln

WANT = "hessian"


def make(T=3000):
    rng = np.random.default_rng(4)
    r, h = np.zeros(T), 1.0
    for t in range(T):
        r[t] = np.sqrt(h * 6 / 8) * rng.standard_t(8)
        h = 0.05 + 0.1 * r[t] ** 2 + 0.85 * h

    def nll(p):
        mu, omega, alpha, beta, nu = p
        e = r - mu
        s2 = np.empty(T)
        s2[0] = e.var()
        for t in range(1, T):
            s2[t] = omega + alpha * e[t - 1] ** 2 + beta * s2[t - 1]
        c = gammaln((nu + 1) / 2) - gammaln(nu / 2) - 0.5 * np.log(np.pi * (nu - 2))
        return -np.sum(c - 0.5 * np.log(s2) - (nu + 1) / 2 * np.log1p(e**2 / (s2 * (nu - 2))))

    return nll, (np.array([0.01, 0.06, 0.09, 0.84, 7.0]),)
