"""An epidemic's renewal equation: each day looks back over all the days before it, in reverse."""

import numpy as np

WANT = "grad"


def misfit(rates, kernel, seen):
    cases = np.ndarray(len(seen))
    cases[0] = 10.0
    for day in range(1, len(seen)):
        past = np.flip(cases[:day])
        cases[day] = rates[day] * np.mean(past * kernel[:day]) * day + 0.01 * np.linalg.norm(past[:14])
    return np.sum((np.log(cases) - seen) ** 2)


def make():
    kernel = np.exp(-np.arange(800) / 5.0)
    return misfit, (np.full(800, 0.95), kernel / kernel.sum(), np.full(800, 2.0))
