"""The Gaussian HMM's forward algorithm in JAX: lax.scan, in log space."""

import inspect

import jax
import jax.numpy as jnp
import programs.hmm_logsumexp as original
from jax.scipy.special import logsumexp

SYSTEM = "jax"


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    y, K = data["y"], data["K"]

    def nll(theta):
        logA = jax.nn.log_softmax(theta[: K * K].reshape(K, K), axis=1)
        mu, sd = theta[K * K : K * K + K], jnp.exp(theta[-K:])
        logB = -0.5 * ((y[:, None] - mu) / sd) ** 2 - jnp.log(sd * jnp.sqrt(2 * jnp.pi))

        def step(alpha, b):
            return logsumexp(alpha[:, None] + logA, axis=0) + b, None

        alpha, _ = jax.lax.scan(step, logB[0] - jnp.log(K), logB[1:])
        return -logsumexp(alpha)

    return jax.jit(jax.value_and_grad(nll)), args
