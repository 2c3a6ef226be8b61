"""Residuals of a spectrum fit for least_squares: 20,000 residuals, 11 parameters."""

import numpy as np

WANT = "jacobian"


def pseudo_voigt(x, amp, cen, wid, eta=0.3):
    z = (x - cen) / wid
    return amp * (eta / (1 + z**2) + (1 - eta) * np.exp(-np.log(2) * z**2))


def model(x, *p):
    y = np.polyval(p[:2], x)
    for amp, cen, wid in np.reshape(p[2:], (-1, 3)):
        y += pseudo_voigt(x, amp, cen, wid)
    return y


def make(n=20000):
    rng = np.random.default_rng(2)
    x = np.linspace(0, 10, n)
    true = np.array([0.02, 0.5, 3, 2.5, 0.3, 1.5, 5, 0.6, 2, 7.5, 0.4])
    y = model(x, *true) + 0.05 * rng.standard_normal(n)

    def residuals(p):
        return (model(x, *p) - y) / 0.05

    return residuals, (true * 1.03,)
