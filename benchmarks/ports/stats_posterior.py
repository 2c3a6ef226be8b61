"""The hierarchical Poisson regression in JAX: jax.scipy.stats priors, and the likelihood in terms of the log rate."""

import inspect

import jax
import jax.numpy as jnp
import programs.stats_posterior as original
from jax.scipy import stats
from scipy.special import gammaln

SYSTEM = "jax"


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    X, g, y, J = data["X"], data["g"], data["y"].astype(float), data["J"]
    log_factorials = gammaln(y + 1).sum()

    def log_post(theta):
        beta, a, mu, tau = theta[:3], theta[3 : 3 + J], theta[-2], jnp.exp(theta[-1])
        lp = stats.norm.logpdf(beta, 0, 2.5).sum() + stats.norm.logpdf(mu, scale=5)
        lp += stats.gamma.logpdf(tau, a=2, scale=0.5) + theta[-1]
        lp += stats.norm.logpdf(a, loc=mu, scale=tau).sum()
        eta = X @ beta + a[g]
        return lp + jnp.sum(y * eta - jnp.exp(eta)) - log_factorials

    return jax.jit(jax.value_and_grad(log_post)), args
