"""The Gaussian mixture's posterior in JAX: jax.scipy.stats priors, and the bivariate density written out."""

import inspect

import jax
import jax.numpy as jnp
import programs.stats_frozen_mvn as original
from jax.scipy import stats

SYSTEM = "jax"


def make():
    f, args = original.make()
    x, y = inspect.getclosurevars(f).nonlocals["X"].T

    def log_post(theta):
        w, means, sd, rho = jax.nn.sigmoid(theta[0]), theta[1:5].reshape(2, 2), jnp.exp(theta[5]), jnp.tanh(theta[6])

        def pdf(mean):
            u, v = x - mean[0], y - mean[1]
            q = (u**2 - 2 * rho * u * v + v**2) / (sd**2 * (1 - rho**2))
            return jnp.exp(-0.5 * q) / (2 * jnp.pi * sd**2 * jnp.sqrt(1 - rho**2))

        lp = stats.beta.logpdf(w, 2, 2) + stats.norm.logpdf(means, 0, 10).sum()
        lp += jnp.log(2) + stats.cauchy.logpdf(sd, scale=2) + stats.uniform.logpdf(rho, -1, 2)
        return lp + jnp.log(w * pdf(means[0]) + (1 - w) * pdf(means[1])).sum()

    return jax.jit(jax.value_and_grad(log_post)), args
