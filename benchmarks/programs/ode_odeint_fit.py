"""Fit an SEIR model to daily incidence, through scipy.integrate.odeint."""

import numpy as np
from scipy.integrate import odeint

WANT = "grad"
N = 1e5


def seir(y, t, beta, sigma, gamma):
    S, E, I, R = y
    new = beta * S * I / N
    return -new, new - sigma * E, sigma * E - gamma * I, gamma * I


def incidence(beta, sigma, gamma, days):
    y = odeint(seir, [N - 10, 0, 10, 0], days, args=(beta, sigma, gamma), rtol=1e-10, atol=1e-10)
    return -np.diff(y[:, 0])


def make():
    days = np.arange(0.0, 150)
    cases = np.random.default_rng(1).poisson(incidence(0.5, 0.25, 0.2, days))

    def nll(logp):
        mu = incidence(*np.exp(logp), days)
        return np.sum(mu - cases * np.log(mu))

    return nll, (np.log([0.48, 0.27, 0.19]),)
