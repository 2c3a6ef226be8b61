"""The GARCH(1,1) likelihood's Hessian in JAX, with lax.scan for the variance."""

import inspect

import jax
import jax.numpy as jnp
import programs.garch_hessian as original
from jax.scipy.special import gammaln

SYSTEM = "jax"


def make():
    f, args = original.make()
    r = inspect.getclosurevars(f).nonlocals["r"]

    def nll(p):
        mu, omega, alpha, beta, nu = p
        e = r - mu
        _, s2 = jax.lax.scan(lambda s2, shock: (shock + beta * s2, s2), e.var(), omega + alpha * e**2)
        c = gammaln((nu + 1) / 2) - gammaln(nu / 2) - 0.5 * jnp.log(jnp.pi * (nu - 2))
        return -jnp.sum(c - 0.5 * jnp.log(s2) - (nu + 1) / 2 * jnp.log1p(e**2 / (s2 * (nu - 2))))

    return jax.jit(jax.hessian(nll)), args
