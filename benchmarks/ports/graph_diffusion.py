"""Segment sums in place of the loop over nodes."""

import jax
import jax.numpy as jnp
import numpy as np
import programs.graph_diffusion as original

SYSTEM = "jax"


def make():
    args = original.make()[1]
    count = len(args[1]) - 1
    owner = np.repeat(np.arange(count), np.diff(args[1]))

    def warmth(weights, offsets, neighbours):
        heat, total = jnp.linspace(0, 1, count), jax.ops.segment_sum(weights, owner, count, indices_are_sorted=True)
        for _ in range(3):
            heat = jax.ops.segment_sum(weights * heat[neighbours], owner, count, indices_are_sorted=True) / total
        return jnp.sum(heat**2)

    return jax.jit(jax.value_and_grad(warmth)), args
