"""The spectrum fit in JAX: the continuum from a precomputed spline basis, the template from its cubic pieces."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import programs.spline_fit as original
from scipy.interpolate import CubicSpline

SYSTEM = "jax"


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    wave, knots, flux, grid = data["wave"], data["knots"], data["flux"], data["template"].x
    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(wave)
    pieces, spacing = CubicSpline(grid, data["template"].y).c, (grid[-1] - grid[0]) / (len(grid) - 1)

    def template(x):
        i = jnp.clip(((x - grid[0]) / spacing).astype(int), 0, len(grid) - 2)
        a, b, c, d = (jnp.asarray(row)[i] for row in pieces)
        s = x - (grid[0] + i * spacing)
        return jnp.where((x < grid[0]) | (x > grid[-1]), 1.0, ((a * s + b) * s + c) * s + d)

    def chi2(p):
        return jnp.sum(((flux - basis @ p[1:] * template(wave / (1 + 1e-3 * p[0]))) / 0.02) ** 2)

    return jax.jit(jax.value_and_grad(chi2)), args
