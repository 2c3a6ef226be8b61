"""The same expression under JAX."""

import jax
import jax.numpy as jnp
import programs.integer_image as original

SYSTEM = "jax"


def sharpen(picture):
    p = picture.astype(jnp.int32)
    edge = 4 * p[1:-1, 1:-1] - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]
    return jnp.clip(p[1:-1, 1:-1] + (3 * edge >> 2), 0, 255).astype(jnp.uint8) // 5


def make():
    return jax.jit(sharpen), original.make()[1]
