"""The log-density that one hands to emcee: box priors, then a damped-oscillation likelihood for 32 walkers."""

import numpy as np

WANT = "jit"


def log_prior(theta):
    amp, tau, freq, log_jit = theta
    if 0 < amp < 10 and 0 < tau < 50 and 0.5 < freq < 2 and -8 < log_jit < 1:
        return -np.log(tau)
    return -np.inf


def log_prob(theta, t, y, err):
    lp = log_prior(theta)
    if not np.isfinite(lp):
        return -np.inf
    amp, tau, freq, log_jit = theta
    var = err**2 + np.exp(2 * log_jit)
    return lp - 0.5 * np.sum((y - amp * np.exp(-t / tau) * np.cos(freq * t)) ** 2 / var + np.log(var))


def make():
    rng = np.random.default_rng(24)
    t = np.sort(rng.uniform(0, 30, 200))
    err = rng.uniform(0.1, 0.3, 200)
    y = 2 * np.exp(-t / 12) * np.cos(1.1 * t) + rng.normal(0, err)
    walkers = np.array([2, 12, 1.1, -3]) + [0.1, 6, 0.01, 2] * rng.standard_normal((128, 4))
    return (lambda ws, t, y, err: np.array([log_prob(w, t, y, err) for w in ws])), (walkers, t, y, err)
