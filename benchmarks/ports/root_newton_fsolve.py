"""The radial-velocity fit in JAX: Kepler's equation by Newton's method, differentiated by lax.custom_root."""

import inspect

import jax
import jax.numpy as jnp
import programs.root_newton_fsolve as original

SYSTEM = "jax"


def newton(g, x0):
    def step(state):
        x, _, count = state
        value, slope = jax.jvp(g, (x,), (jnp.ones_like(x),))
        new = x - value / slope
        return new, jnp.abs(new - x).max(), count + 1

    return jax.lax.while_loop(lambda s: (s[1] > 1e-12) & (s[2] < 50), step, (x0, jnp.inf, 0))[0]


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    t, rv = data["t"], data["rv"]

    def chi2(p):
        K, P, e, w, t0 = p
        M = jnp.mod(2 * jnp.pi * (t - t0) / P, 2 * jnp.pi)
        E = jax.lax.custom_root(lambda E: E - e * jnp.sin(E) - M, M, newton, lambda g, y: y / g(jnp.ones_like(y)))
        nu = 2 * jnp.arctan2(jnp.sqrt(1 + e) * jnp.sin(E / 2), jnp.sqrt(1 - e) * jnp.cos(E / 2))
        return jnp.sum((K * (jnp.cos(nu + w) + e * jnp.cos(w)) - rv) ** 2) / 9

    return jax.jit(jax.value_and_grad(chi2)), args
