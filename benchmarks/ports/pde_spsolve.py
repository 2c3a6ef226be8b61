"""The elliptic inverse problem in JAX: a five-point stencil and conjugate gradients, differentiated implicitly."""

import inspect
import math

import jax
import jax.numpy as jnp
import programs.pde_spsolve as original
from jax.scipy.sparse.linalg import cg

SYSTEM = "jax"


def laplacian(u):
    p = jnp.pad(u, 1)
    return (4 * u - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]) * (len(u) + 1) ** 2


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    n = math.isqrt(data["f"].size)
    source, obs = data["f"].reshape(n, n), data["obs"].reshape(n, n)

    def misfit(m):
        m = m.reshape(n, n)
        reaction = jnp.exp(m)
        u, _ = cg(lambda u: laplacian(u) + reaction * u, source, tol=1e-12)
        return 0.5 * jnp.sum((u - obs) ** 2) + 1e-5 * jnp.sum(m * laplacian(m))

    return jax.jit(jax.value_and_grad(misfit)), args
