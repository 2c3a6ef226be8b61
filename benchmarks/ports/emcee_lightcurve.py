"""The walkers' log-density in JAX: vmap over the walkers, with a mask for the box prior."""

import jax
import jax.numpy as jnp
import programs.emcee_lightcurve as original

SYSTEM = "jax"


def log_prob(theta, t, y, err):
    amp, tau, freq, log_jit = theta
    inside = jnp.all((theta > jnp.array([0, 0, 0.5, -8])) & (theta < jnp.array([10, 50, 2, 1])))
    var = err**2 + jnp.exp(2 * log_jit)
    total = jnp.sum((y - amp * jnp.exp(-t / tau) * jnp.cos(freq * t)) ** 2 / var + jnp.log(var))
    return jnp.where(inside, -jnp.log(tau) - 0.5 * total, -jnp.inf)


def make():
    return jax.jit(jax.vmap(log_prob, (0, None, None, None))), original.make()[1]
