"""The spectrum fit's Jacobian in JAX: one residual's gradient, mapped over the points."""

import inspect

import jax
import jax.numpy as jnp
import programs.lsq_peaks as original

SYSTEM = "jax"


def residual(p, x, y):
    model = p[0] * x + p[1]
    for amp, cen, wid in zip(p[2::3], p[3::3], p[4::3]):
        z2 = ((x - cen) / wid) ** 2
        model += amp * (0.3 / (1 + z2) + 0.7 * jnp.exp(-jnp.log(2) * z2))
    return (model - y) / 0.05


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    rows = jax.vmap(jax.grad(residual), (None, 0, 0))
    return jax.jit(lambda p: jnp.stack(rows(list(p), data["x"], data["y"]), axis=1)), args
