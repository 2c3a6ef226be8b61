"""Fit a CubicSpline continuum and the velocity shift of an interp1d template to a spectrum."""

import numpy as np
from scipy.interpolate import CubicSpline, interp1d

WANT = "grad"


def make(n=20000):
    rng = np.random.default_rng(15)
    grid = np.linspace(3900, 7100, 3000)
    template = interp1d(
        grid, 1 - 0.6 * np.exp(-0.5 * ((grid - 6563) / 8) ** 2), kind="cubic", bounds_error=False, fill_value=1.0
    )
    wave, knots = np.linspace(4000, 7000, n), np.linspace(4000, 7000, 8)
    flux = (wave / 5000) ** -1.5 * template(wave / 1.001) + rng.normal(0, 0.02, n)

    def chi2(p):
        continuum = CubicSpline(knots, p[1:], bc_type="natural")(wave)
        return np.sum(((flux - continuum * template(wave / (1 + 1e-3 * p[0]))) / 0.02) ** 2)

    return chi2, (np.r_[0.8, (knots / 5000) ** -1.4],)
