"""The Lotka-Volterra fit in JAX, by diffrax at the same tolerances."""

import inspect

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import programs.ode_solve_ivp_fit as original

SYSTEM = "jax"


def rhs(t, y, theta):
    prey, pred = y
    a, b, c, d = theta
    return jnp.array([a * prey - b * prey * pred, d * prey * pred - c * pred])


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    ts, log_data = data["ts"], np.log(data["data"].T)

    def loss(theta):
        sol = diffrax.diffeqsolve(
            diffrax.ODETerm(rhs),
            diffrax.Tsit5(),
            0.0,
            15.0,
            None,
            jnp.array([10.0, 5.0]),
            theta,
            saveat=diffrax.SaveAt(ts=ts),
            stepsize_controller=diffrax.PIDController(rtol=1e-8, atol=1e-10),
            adjoint=diffrax.ForwardMode(),
            throw=False,
        )
        return jnp.sum((jnp.log(sol.ys) - log_data) ** 2)

    forward = jax.jacfwd(lambda p: (loss(p),) * 2, has_aux=True)  # (gradient, value)
    return jax.jit(lambda p: forward(p)[::-1]), args
