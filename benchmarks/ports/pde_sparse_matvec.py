"""Fisher-KPP stepping in JAX: lax.scan, with the Laplacian as a three-point stencil."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import programs.pde_sparse_matvec as original

SYSTEM = "jax"


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    obs, x = data["obs"], inspect.getclosurevars(data["solve"]).nonlocals["x"]
    dx, dt = x[1] - x[0], 0.004

    def loss(p):
        D, r = p

        def step(u, _):
            padded = jnp.pad(u, 1)
            return u + dt * (D / dx**2 * (padded[:-2] - 2 * u + padded[2:]) + r * u * (1 - u)), None

        u, _ = jax.lax.scan(step, np.exp(-((x - 20) ** 2)), length=1000)
        return jnp.mean((u - obs) ** 2)

    forward = jax.jacfwd(lambda p: (loss(p),) * 2, has_aux=True)  # (gradient, value)
    return jax.jit(lambda p: forward(p)[::-1]), args
