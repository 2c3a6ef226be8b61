"""Total-variation deblurring in JAX, with the separable Gaussian filter as two matrix products."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import programs.ndimage_deblur as original
from scipy import ndimage

SYSTEM = "jax"


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    n, seen = data["n"], data["seen"]
    G = ndimage.gaussian_filter1d(np.eye(n), 2.5, axis=0)

    def objective(flat):
        img = flat.reshape(n, n)
        gy, gx = jnp.gradient(img)
        return 0.5 * jnp.sum((G @ img @ G.T - seen) ** 2) + 0.01 * jnp.sum(jnp.sqrt(gx**2 + gy**2 + 1e-4))

    return jax.jit(jax.value_and_grad(objective)), args
