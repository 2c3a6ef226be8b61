"""The mean and spread of a signal in each of 200 bins of depth, picked out by masks, and a weighted histogram."""

import numpy as np

WANT = "jit"


def profile(signal, depth):
    edges = np.linspace(0, 10, 201)
    rows = []
    for low, high in zip(edges[:-1], edges[1:]):
        inside = signal[(depth >= low) & (depth < high)]
        rows.append((inside.mean(), inside.std()))
    return np.array(rows), np.histogram(depth, 200, weights=signal)[0]


def make():
    rng = np.random.default_rng(1)
    return profile, (rng.normal(size=100_000), rng.uniform(0, 10, 100_000))
