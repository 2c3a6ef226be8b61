"""Pharmacokinetic likelihood over 300 subjects, each with another number of samples; some are censored."""

import numpy as np
from scipy.special import log_ndtr

WANT = "grad"
LOQ = 0.3


def subject_nll(p, t, conc):
    ka, ke, V, sigma = np.exp(p)
    pred = np.log(100 * ka / (V * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t)))
    seen = conc > LOQ
    r = (np.log(conc[seen]) - pred[seen]) / sigma
    return 0.5 * np.sum(r**2) + seen.sum() * np.log(sigma) - np.sum(log_ndtr((np.log(LOQ) - pred[~seen]) / sigma))


def make():
    rng = np.random.default_rng(25)
    subjects = []
    for _ in range(300):
        t = np.sort(rng.uniform(0.2, 24, rng.integers(5, 200)))
        subjects.append((t, 5.8 * (np.exp(-0.2 * t) - np.exp(-1.5 * t)) * rng.lognormal(0, 0.2, t.size)))
    return (lambda p: sum(subject_nll(p, t, c) for t, c in subjects)), (np.log([1.3, 0.21, 21, 0.25]),)
