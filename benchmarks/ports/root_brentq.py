"""The diode fit in JAX: Newton's method on all voltages at once, differentiated by lax.custom_root."""

import inspect

import jax
import jax.numpy as jnp
import programs.root_brentq as original

SYSTEM = "jax"


def newton(g, x0):
    def step(state):
        x, _, count = state
        value, slope = jax.jvp(g, (x,), (jnp.ones_like(x),))
        return x - value / slope, jnp.abs(value / slope).max(), count + 1

    return jax.lax.while_loop(lambda s: (s[1] > 1e-15) & (s[2] < 100), step, (x0, jnp.inf, 0))[0]


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    volts, seen = data["volts"], data["seen"]

    def loss(p):
        logIs, n, Rs = p

        def balance(I):  # convex and falling, so Newton's method converges from 0
            return jnp.exp(logIs) * (jnp.exp((volts - I * Rs) / (n * 0.02585)) - 1) - I

        model = jax.lax.custom_root(balance, jnp.zeros(len(volts)), newton, lambda g, y: y / g(jnp.ones_like(y)))
        return jnp.sum(jnp.log(model / seen) ** 2)

    return jax.jit(jax.value_and_grad(loss)), args
