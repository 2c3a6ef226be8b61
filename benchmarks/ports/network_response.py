"""The frequencies as a mapped loop."""

import jax
import jax.numpy as jnp
import programs.network_response as original

SYSTEM = "jax"


def power(damping, stiffness, loads):
    def one(omega):
        response = jnp.linalg.solve(stiffness + jnp.diag(1j * omega * damping - omega**2), loads.astype(complex))
        return jnp.sum(response.real**2 + response.imag**2)

    return jnp.log(jax.lax.map(one, jnp.linspace(0.1, 3, 100)).sum())


def make():
    return jax.jit(jax.value_and_grad(power)), original.make()[1]
