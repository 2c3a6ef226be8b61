"""The simulated moments in JAX: lax.scan over the fixed seed's noise, which is drawn once, beforehand."""

import jax
import jax.numpy as jnp
import numpy as np
import programs.sde_simulated_moments as original

SYSTEM = "jax"
STEPS, PATHS, DT = 2000, 16, 0.005


def make():
    args = original.make()[1]
    noise = np.sqrt(DT) * np.random.default_rng(27).standard_normal((STEPS, 2, PATHS))

    def loss(p):
        kappa, mean, xi = p

        def step(h, dw):
            return h + kappa * (mean - h) * DT + xi * dw, h

        h, path = jax.lax.scan(step, jnp.full(PATHS, mean), noise[:, 1])
        x = jnp.sum(jnp.exp(path / 2) * noise[:, 0], axis=0)
        return (x.var() - 2.0) ** 2 + (h.std() - 0.3) ** 2

    return jax.jit(jax.value_and_grad(loss)), args
