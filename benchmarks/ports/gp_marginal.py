"""The Gaussian process's marginal likelihood in JAX, by a Cholesky factor."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import programs.gp_marginal as original
from jax.scipy.linalg import solve_triangular

SYSTEM = "jax"


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    X, y, n = data["X"], data["y"], data["n"]

    def nlml(theta):
        ell, sf, sn = jnp.exp(theta[:3]), jnp.exp(theta[3]), jnp.exp(theta[4])
        r2 = sum((z[:, None] - z) ** 2 for z in (X / ell).T)
        r = jnp.sqrt(5 * jnp.maximum(r2, 1e-36))
        K = sf**2 * (1 + r + r**2 / 3) * jnp.exp(-r) + sn**2 * jnp.eye(n)
        L = jax.lax.linalg.cholesky(K, symmetrize_input=False)
        z = solve_triangular(L, y, lower=True)
        return 0.5 * z @ z + jnp.log(jnp.diag(L)).sum() + 0.5 * n * np.log(2 * np.pi)

    return jax.jit(jax.value_and_grad(nlml)), args
