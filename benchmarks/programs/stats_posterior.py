"""A hierarchical Poisson regression, written with scipy.stats."""

import numpy as np
from scipy import stats

WANT = "grad"


def make():
    rng = np.random.default_rng(6)
    n, J = 5000, 12
    X, g = rng.normal(size=(n, 3)), rng.integers(J, size=n)
    y = rng.poisson(np.exp(X @ [0.3, -0.2, 0.1] + rng.normal(0.5, 0.4, J)[g]))

    def log_post(theta):
        beta, a, mu, tau = theta[:3], theta[3 : 3 + J], theta[-2], np.exp(theta[-1])
        lp = stats.norm.logpdf(beta, 0, 2.5).sum() + stats.norm.logpdf(mu, scale=5)
        lp += stats.gamma.logpdf(tau, a=2, scale=0.5) + theta[-1]
        lp += stats.norm.logpdf(a, loc=mu, scale=tau).sum()
        return lp + stats.poisson.logpmf(y, np.exp(X @ beta + a[g])).sum()

    return log_post, (rng.normal(0, 0.2, J + 5),)
