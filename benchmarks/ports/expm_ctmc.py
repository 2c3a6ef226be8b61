"""The Markov chain's panel likelihood in JAX: jax.scipy.linalg.expm, mapped over the visits."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import programs.expm_ctmc as original
from jax.scipy.linalg import expm

SYSTEM = "jax"


def make():
    f, args = original.make()
    i, j, dt = map(np.array, zip(*inspect.getclosurevars(f).nonlocals["visits"]))

    def nll(logq):
        Q = jnp.zeros((3, 3)).at[np.nonzero(1 - np.eye(3))].set(jnp.exp(logq))
        Q -= jnp.diag(Q.sum(axis=1))
        P = jax.vmap(lambda dt: expm(Q * dt, max_squarings=4))(dt)
        return -jnp.log(P[np.arange(len(dt)), i, j]).sum()

    return jax.jit(jax.value_and_grad(nll)), args
