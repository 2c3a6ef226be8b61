"""The Kalman likelihood's Hessian in JAX: lax.scan, the 2 x 2 algebra written out, and a mask for missing data."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import programs.kalman_laplace as original

SYSTEM = "jax"


def make():
    f, args = original.make()
    y = inspect.getclosurevars(f).nonlocals["y"]
    seen, y = 1.0 - np.isnan(y), np.nan_to_num(y)

    def nll(theta):
        q_level, q_slope, r = jnp.exp(2 * theta)

        def step(state, row):
            level, slope, a, b, c = state  # the covariance is [[a, b], [b, c]]
            obs, weight = row
            level += slope
            a, b, c = a + 2 * b + c + q_level, b + c, c + q_slope
            v, S = obs - level, a + r
            k0, k1 = weight * a / S, weight * b / S
            return jnp.array([level + k0 * v, slope + k1 * v, a - k0 * a, b - k0 * b, c - k1 * b]), (v, S)

        _, (v, S) = jax.lax.scan(step, jnp.array([0.0, 0.0, 100.0, 0.0, 100.0]), (y, seen))
        return 0.5 * jnp.sum(seen * (jnp.log(2 * jnp.pi * S) + v**2 / S))

    return jax.jit(jax.jacfwd(jax.jacfwd(nll))), args
