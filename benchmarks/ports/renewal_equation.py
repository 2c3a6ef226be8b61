"""A scan that carries the past in reverse, padded with zeros."""

import jax
import jax.numpy as jnp
import programs.renewal_equation as original

SYSTEM = "jax"


def misfit(rates, kernel, seen):
    def day(past, rate):
        today = rate * (past @ kernel) + 0.01 * jnp.linalg.norm(past[:14])
        return jnp.concatenate([today[None], past[:-1]]), None

    past, _ = jax.lax.scan(day, jnp.zeros(len(seen)).at[0].set(10.0), rates[1:])
    return jnp.sum((jnp.log(past[::-1]) - seen) ** 2)


def make():
    return jax.jit(jax.value_and_grad(misfit)), original.make()[1]
