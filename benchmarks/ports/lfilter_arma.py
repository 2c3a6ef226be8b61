"""The ARMA(2,1) likelihood in JAX: slices for the AR part and lax.scan for the MA part."""

import inspect

import jax
import jax.numpy as jnp
import programs.lfilter_arma as original

SYSTEM = "jax"


def make():
    f, args = original.make()
    y = inspect.getclosurevars(f).nonlocals["y"]

    def nll(p):
        mu, ar1, ar2, ma = p
        x = jnp.pad(y - mu, (2, 0))

        def step(e, w):
            e = w - ma * e
            return e, e

        _, e = jax.lax.scan(step, 0.0, x[2:] - ar1 * x[1:-1] - ar2 * x[:-2], unroll=4)
        return 0.5 * len(y) * (jnp.log(2 * jnp.pi * jnp.mean(e**2)) + 1)

    return jax.jit(jax.value_and_grad(nll)), args
