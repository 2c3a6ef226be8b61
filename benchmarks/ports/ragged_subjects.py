"""The pharmacokinetic likelihood in JAX: all subjects' samples joined, then split into seen and censored."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import programs.ragged_subjects as original
from jax.scipy.special import log_ndtr

SYSTEM = "jax"
LOQ = original.LOQ


def make():
    f, args = original.make()
    t, conc = map(np.concatenate, zip(*inspect.getclosurevars(f).nonlocals["subjects"]))
    seen = conc > LOQ
    t_seen, t_censored, log_conc = t[seen], t[~seen], np.log(conc[seen])

    def nll(p):
        ka, ke, V, sigma = jnp.exp(p)

        def pred(t):
            return jnp.log(100 * ka / (V * (ka - ke)) * (jnp.exp(-ke * t) - jnp.exp(-ka * t)))

        r = (log_conc - pred(t_seen)) / sigma
        return 0.5 * jnp.sum(r**2) + r.size * p[3] - jnp.sum(log_ndtr((np.log(LOQ) - pred(t_censored)) / sigma))

    return jax.jit(jax.value_and_grad(nll)), args
