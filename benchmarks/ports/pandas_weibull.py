"""The Weibull regression in JAX; the DataFrame's columns are taken out as arrays at each call."""

import jax
import jax.numpy as jnp
import programs.pandas_weibull as original

SYSTEM = "jax"


def nll(p, age, treated, time, event):
    log_time = jnp.log(time)
    z = jnp.exp(p[0]) * (log_time - (p[1] + p[2] * age + p[3] * treated))
    return -jnp.sum(event * (p[0] + z - log_time) - jnp.exp(z))


def make():
    compiled = jax.jit(jax.value_and_grad(nll))

    def call(p, df):
        return compiled(p, *(df[name].to_numpy() for name in ("age", "treated", "time", "event")))

    return call, original.make()[1]
