"""Supernova chi-square, with the luminosity distance by scipy.integrate.quad."""

import numpy as np
from scipy.integrate import quad

WANT = "grad"


def modulus(z, H0, Om, w):
    dc, _ = quad(lambda x: 1 / np.sqrt(Om * (1 + x) ** 3 + (1 - Om) * (1 + x) ** (3 * (1 + w))), 0, z)
    return 5 * np.log10((1 + z) * 299792.458 / H0 * dc) + 25


def make(n=300):
    rng = np.random.default_rng(20)
    zs = rng.uniform(0.02, 1.4, n)
    mu = np.array([modulus(z, 70, 0.3, -1) for z in zs]) + rng.normal(0, 0.15, n)

    def chi2(p):
        return np.sum(((np.array([modulus(z, *p) for z in zs]) - mu) / 0.15) ** 2)

    return chi2, (np.array([68.0, 0.35, -0.9]),)
