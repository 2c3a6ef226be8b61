"""The frequency response of a damped network: a complex system of 40 equations is solved at each of 100 frequencies."""

import numpy as np

WANT = "grad"


def power(damping, stiffness, loads):
    total = 0.0
    for omega in np.linspace(0.1, 3, 100):
        response = np.linalg.solve(stiffness + np.diag(1j * omega * damping - omega**2), loads)
        total += np.sum(np.abs(response) ** 2)
    return np.log(total)


def make():
    rng = np.random.default_rng(4)
    root = rng.normal(size=(40, 40)) / 6
    return power, (rng.uniform(0.1, 0.5, 40), root @ root.T + np.eye(40), rng.normal(size=(40, 30)))
