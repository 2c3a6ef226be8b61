"""Samples the posterior of a logistic regression by Hamiltonian Monte Carlo, in plain NumPy.

The data are scikit-learn's measurements of breast tumours. `rp.grad` supplies the force, and `rp.jit` fuses a whole
trajectory, gradients and all, into one schedule.
"""

import argparse
import time

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

import reprise as rp

DATA = load_breast_cancer()
FEATURES = np.column_stack([(DATA.data - DATA.data.mean(0)) / DATA.data.std(0), np.ones(len(DATA.data))])
LABELS = DATA.target.astype(float)
LEAPS = 20


def energy(weights):
    """The negative log posterior, with a standard normal prior."""
    logits = FEATURES @ weights
    return np.sum(np.logaddexp(0, logits) - LABELS * logits) + 0.5 * weights @ weights


force = rp.grad(lambda weights: -energy(weights))


@rp.jit
def propose(weights, momentum, step):
    """Follow one leapfrog trajectory. Return its end, and how much the total energy fell."""
    before = energy(weights) + 0.5 * momentum @ momentum
    momentum = momentum + 0.5 * step * force(weights)
    for leap in range(LEAPS):
        weights = weights + step * momentum
        momentum += (step if leap < LEAPS - 1 else 0.5 * step) * force(weights)
    return weights, before - energy(weights) - 0.5 * momentum @ momentum


def sample(count, rng):
    """Return the draws, and the share of proposals that were accepted. A third as many come first, to tune the step."""
    weights, step, warm_up = np.zeros(FEATURES.shape[1]), 0.01, count // 3
    draws, accepted = np.empty((count, len(weights))), 0
    for index in range(-warm_up, count):
        proposal, gain = propose(weights, rng.standard_normal(len(weights)), step * rng.uniform(0.8, 1.2))
        is_accepted = np.log(rng.random()) < gain
        weights = proposal if is_accepted else weights
        if index < 0:
            step *= 1.02 if is_accepted else 0.9
        else:
            draws[index] = weights
            accepted += is_accepted
    return draws, accepted / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=3000)
    parser.add_argument("--plot", default="hmc.png", help="where to save the picture")
    arguments = parser.parse_args()
    if arguments.draws < 1:
        parser.error("--draws must be at least 1")

    start = time.perf_counter()
    draws, acceptance = sample(arguments.draws, np.random.default_rng(0))
    print(f"{len(draws)} draws in {time.perf_counter() - start:.2f} s, {acceptance:.0%} accepted; {propose.stats}")
    accuracy = np.mean((FEATURES @ draws.mean(0) > 0) == LABELS)
    print(f"The posterior mean classifies {accuracy:.1%} of the tumours rightly")

    low, middle, high = np.percentile(draws[:, :-1], [5, 50, 95], axis=0)
    order = np.argsort(middle)
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.subplots()
    axes.errorbar(
        middle[order], DATA.feature_names[order], xerr=[(middle - low)[order], (high - middle)[order]], fmt="o"
    )
    axes.axvline(0, color="grey", linewidth=0.5)
    axes.set(xlabel="weight towards benign: median and 90% interval")
    figure.savefig(arguments.plot)
    print(f"Saved {arguments.plot}")


if __name__ == "__main__":
    main()
