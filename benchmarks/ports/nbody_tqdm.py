"""Leapfrog N-body in JAX: lax.scan with one force evaluation a step, and neither the bar nor the prints."""

import inspect

import jax
import jax.numpy as jnp
import programs.nbody_tqdm as original

SYSTEM = "jax"


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    x0, m, dt = data["x0"], data["m"], 0.001

    def accel(x):
        d = x[None, :, :] - x[:, None, :]
        r2 = (d**2).sum(-1) + 0.05
        return (d * (m / (r2 * jnp.sqrt(r2)))[:, :, None]).sum(1)

    def step(state, _):
        x, v_half = state
        x += dt * v_half
        return (x, v_half + dt * accel(x)), None

    def miss(v0):
        (x, _), _ = jax.lax.scan(step, (x0, v0 + 0.5 * dt * accel(x0)), length=2000)
        return jnp.sum((x[0] - 1) ** 2)

    return jax.jit(jax.value_and_grad(miss)), args
