"""A two-component bivariate Gaussian mixture, with frozen scipy.stats priors."""

import numpy as np
from scipy import stats
from scipy.special import expit

WANT = "grad"
PRIORS = {
    "w": stats.beta(2, 2),
    "mean": stats.norm(0, 10),
    "sd": stats.halfcauchy(scale=2),
    "rho": stats.uniform(-1, 2),
}


def make():
    rng = np.random.default_rng(7)
    X = np.vstack([rng.normal(-1, 1, (600, 2)), rng.normal(2, 1, (400, 2))])

    def log_post(theta):
        w, means, sd, rho = expit(theta[0]), theta[1:5].reshape(2, 2), np.exp(theta[5]), np.tanh(theta[6])
        cov = sd**2 * np.array([[1, rho], [rho, 1]])
        lp = PRIORS["w"].logpdf(w) + PRIORS["mean"].logpdf(means).sum()
        lp += PRIORS["sd"].logpdf(sd) + PRIORS["rho"].logpdf(rho)
        dens = w * stats.multivariate_normal.pdf(X, means[0], cov)
        dens += (1 - w) * stats.multivariate_normal(means[1], cov).pdf(X)
        return lp + np.log(dens).sum()

    return log_post, (np.array([0.3, -0.8, -1.1, 1.8, 2.1, 0.1, 0.05]),)
