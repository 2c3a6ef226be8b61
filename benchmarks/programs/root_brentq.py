"""Fit a diode's I-V curve; the current is implicit, and is found by brentq."""

import numpy as np
from scipy.optimize import brentq

WANT = "grad"


def current(V, logIs, n, Rs):
    return brentq(lambda I: np.exp(logIs) * (np.exp((V - I * Rs) / (n * 0.02585)) - 1) - I, 0, V / Rs, xtol=1e-15)


def make():
    volts = np.linspace(0.4, 1.0, 100)
    seen = np.array([current(V, -18.0, 1.6, 2.0) for V in volts]) * np.random.default_rng(18).lognormal(0, 0.02, 100)

    def loss(p):
        model = np.array([current(V, *p) for V in volts])
        return np.sum(np.log(model / seen) ** 2)

    return loss, (np.array([-17.5, 1.7, 2.2]),)
