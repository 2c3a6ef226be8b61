"""The bucket model's Jacobian in JAX: jacfwd of a lax.scan."""

import inspect

import jax
import jax.numpy as jnp
import programs.lsq_loop_model as original

SYSTEM = "jax"


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals

    def residuals(p):
        cap, beta, kf, ks = p

        def step(state, weather):
            soil, fast, slow = state
            rain, pet = weather
            recharge = rain * (soil / cap) ** beta
            soil += rain - recharge
            soil -= jnp.minimum(soil, pet * soil / cap)
            fast += 0.6 * recharge
            slow += 0.4 * recharge
            return jnp.array([soil, fast * (1 - kf), slow * (1 - ks)]), kf * fast + ks * slow

        _, q = jax.lax.scan(step, jnp.array([0.5 * cap, 0.0, 0.0]), (data["rain"], data["pet"]))
        return q - data["obs"]

    return jax.jit(jax.jacfwd(residuals)), args
