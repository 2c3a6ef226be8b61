"""The SEIR fit in JAX, by diffrax at the same tolerances."""

import inspect

import diffrax
import jax
import jax.numpy as jnp
import programs.ode_odeint_fit as original

SYSTEM = "jax"
N = original.N


def seir(t, y, rates):
    S, E, I, R = y
    beta, sigma, gamma = rates
    new = beta * S * I / N
    return jnp.array([-new, new - sigma * E, sigma * E - gamma * I, gamma * I])


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    days, cases = data["days"], data["cases"]

    def nll(logp):
        sol = diffrax.diffeqsolve(
            diffrax.ODETerm(seir),
            diffrax.Dopri8(),
            days[0],
            days[-1],
            None,
            jnp.array([N - 10, 0, 10, 0]),
            jnp.exp(logp),
            saveat=diffrax.SaveAt(ts=days),
            stepsize_controller=diffrax.PIDController(rtol=1e-10, atol=1e-10),
            adjoint=diffrax.ForwardMode(),
            throw=False,
        )
        mu = -jnp.diff(sol.ys[:, 0])
        return jnp.sum(mu - cases * jnp.log(mu))

    forward = jax.jacfwd(lambda p: (nll(p),) * 2, has_aux=True)  # (gradient, value)
    return jax.jit(lambda p: forward(p)[::-1]), args
