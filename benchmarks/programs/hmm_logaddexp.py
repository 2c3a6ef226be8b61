"""Forward algorithm of a 2-state Poisson HMM, with np.logaddexp."""

import numpy as np
from scipy.special import expit, gammaln

WANT = "grad"


def make(T=5000):
    rng = np.random.default_rng(13)
    y = rng.poisson(np.repeat(rng.choice([2.0, 9.0], T // 25), 25))

    def nll(theta):
        p, q = expit(theta[:2])
        logA = np.log([[p, 1 - p], [1 - q, q]])
        lam = np.exp(theta[2:])
        emit = np.outer(y, np.log(lam)) - lam - gammaln(y + 1)[:, None]
        a = np.log(0.5) + emit[0]
        for e in emit[1:]:
            a = np.logaddexp(a[0] + logA[0], a[1] + logA[1]) + e
        return -np.logaddexp.reduce(a)

    return nll, (np.array([2.5, 2.5, 0.6, 2.1]),)
