"""Conditional likelihood of an ARMA(2,1), by scipy.signal.lfilter."""

import numpy as np
from scipy import signal

WANT = "grad"


def make(n=200000):
    rng = np.random.default_rng(16)
    y = 3 + signal.lfilter([1, 0.4], [1, -0.6, 0.2], rng.standard_normal(n))

    def nll(p):
        mu, ar, ma = p[0], p[1:3], p[3:]
        e = signal.lfilter(np.r_[1, -ar], np.r_[1, ma], y - mu)
        return 0.5 * n * (np.log(2 * np.pi * np.mean(e**2)) + 1)

    return nll, (np.array([2.9, 0.5, -0.1, 0.3]),)
