"""The supernova chi-square in JAX, by a fixed Gauss-Legendre rule with the 21 points that quad spends here."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import programs.quad_cosmology as original

SYSTEM = "jax"


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    zs, mu = data["zs"], data["mu"]
    nodes, weights = np.polynomial.legendre.leggauss(21)
    a = 1 + np.outer(zs, (nodes + 1) / 2)
    cube, log_a = a**3, np.log(a)

    def chi2(p):
        H0, Om, w = p
        dc = jax.lax.rsqrt(Om * cube + (1 - Om) * jnp.exp(3 * (1 + w) * log_a)) @ weights * zs / 2
        modulus = 5 * jnp.log10((1 + zs) * 299792.458 / H0 * dc) + 25
        return jnp.sum(((modulus - mu) / 0.15) ** 2)

    return jax.jit(jax.value_and_grad(chi2)), args
