"""The Poisson HMM's forward algorithm in JAX: lax.scan, in log space."""

import inspect

import jax
import jax.numpy as jnp
import programs.hmm_logaddexp as original
from scipy.special import gammaln

SYSTEM = "jax"


def make():
    f, args = original.make()
    y = inspect.getclosurevars(f).nonlocals["y"].astype(float)[:, None]
    log_factorial = gammaln(y + 1)

    def nll(theta):
        p, q = jax.nn.sigmoid(theta[:2])
        logA = jnp.log(jnp.array([[p, 1 - p], [1 - q, q]]))
        emit = y * theta[2:] - jnp.exp(theta[2:]) - log_factorial

        def step(a, e):
            return jnp.logaddexp(a[0] + logA[0], a[1] + logA[1]) + e, None

        a, _ = jax.lax.scan(step, jnp.log(0.5) + emit[0], emit[1:])
        return -jnp.logaddexp(a[0], a[1])

    return jax.jit(jax.value_and_grad(nll)), args
