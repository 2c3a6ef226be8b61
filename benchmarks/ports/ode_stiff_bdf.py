"""The stiff Brusselator in JAX, at the same tolerances, by diffrax's implicit Kvaerno5 (it has no BDF)."""

import diffrax
import jax
import jax.numpy as jnp
import optimistix
import programs.ode_stiff_bdf as original

SYSTEM = "jax"
n, dx = original.n, original.dx
A, B, ALPHA = 1.0, 3.0, 0.02


def diffusion(u, edge):
    padded = jnp.pad(u, 1, constant_values=edge)
    return ALPHA * (padded[:-2] - 2 * u + padded[2:]) / dx**2


def rhs(t, y, _):
    u, v = y[:n], y[n:]
    return jnp.concatenate([A + u**2 * v - (B + 1) * u + diffusion(u, 1.0), B * u - u**2 * v + diffusion(v, 3.0)])


def simulate(y0):
    solver = diffrax.Kvaerno5(root_finder=optimistix.Chord(rtol=1e-6, atol=1e-8))
    return diffrax.diffeqsolve(
        diffrax.ODETerm(rhs),
        solver,
        0.0,
        10.0,
        None,
        y0,
        stepsize_controller=diffrax.PIDController(rtol=1e-6, atol=1e-8),
        adjoint=diffrax.ForwardMode(),
        throw=False,
    ).ys[-1]


def make():
    return jax.jit(simulate), original.make()[1]
