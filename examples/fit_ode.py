"""Fits the Lotka-Volterra equations to the Hudson's Bay Company's counts of pelts, with SciPy and plain NumPy.

The simulation is written as it would be without Reprise: a loop, `np.empty` and item assignment. One line gives SciPy
its exact gradient.
"""

import argparse
import time

import numpy as np
import scipy.optimize
from matplotlib.figure import Figure

import reprise as rp

# Thousands of pelts, for each year from 1900 to 1920.
HARES = [
    30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
    40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6, 14.6, 16.2, 24.7,
]  # fmt: skip
LYNXES = [
    4.0, 6.1, 9.8, 35.2, 59.4, 41.7, 19.0, 13.0, 8.3, 9.1, 7.4,
    8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7, 10.1, 8.6,
]  # fmt: skip
COUNTS = np.column_stack([HARES, LYNXES])
STEPS_PER_YEAR = 10


def slope(state, rates):
    hares, lynxes = state
    change = np.empty(2)
    change[0] = (rates[0] - rates[1] * lynxes) * hares
    change[1] = (rates[3] * hares - rates[2]) * lynxes
    return change


def simulate(log_parameters):
    """Both populations at each step, by the classical Runge-Kutta method."""
    parameters = np.exp(log_parameters)
    rates, h = parameters[:4], 1 / STEPS_PER_YEAR
    path = np.empty(((len(COUNTS) - 1) * STEPS_PER_YEAR + 1, 2))
    path[0] = parameters[4:]
    for t in range(len(path) - 1):
        k1 = slope(path[t], rates)
        k2 = slope(path[t] + h / 2 * k1, rates)
        k3 = slope(path[t] + h / 2 * k2, rates)
        k4 = slope(path[t] + h * k3, rates)
        path[t + 1] = path[t] + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return path


def loss(log_parameters):
    return np.mean((np.log(simulate(log_parameters)[::STEPS_PER_YEAR]) - np.log(COUNTS)) ** 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="fit_ode.png", help="where to save the picture")
    arguments = parser.parse_args()

    start = time.perf_counter()
    guess = np.log([0.5, 0.03, 0.8, 0.03, *COUNTS[0]])
    fit = scipy.optimize.minimize(rp.jit(rp.value_and_grad(loss)), guess, jac=True)
    print(f"Mean squared log error {fit.fun:.4f} after {fit.nfev} evaluations, in {time.perf_counter() - start:.2f} s")
    print(
        "Hares breed at {:.3f} and are caught at {:.4f}; lynxes die at {:.3f} and breed at {:.4f}".format(
            *np.exp(fit.x)
        )
    )

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    path = simulate(fit.x)
    for species, name in enumerate(("hares", "lynxes")):
        (line,) = axes.plot(np.linspace(1900, 1920, len(path)), path[:, species], label=name)
        axes.plot(range(1900, 1921), COUNTS[:, species], "o", color=line.get_color())
    axes.set(xlabel="year", ylabel="thousands of pelts", xticks=range(1900, 1921, 5))
    axes.legend()
    figure.savefig(arguments.plot)
    print(f"Saved {arguments.plot}")


if __name__ == "__main__":
    main()
