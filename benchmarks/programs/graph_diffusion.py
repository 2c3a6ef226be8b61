"""Heat spreads on a graph that is kept as offsets into a list of neighbours, so that each node has another count."""

import numpy as np

WANT = "grad"


def warmth(weights, offsets, neighbours):
    heat = np.linspace(0, 1, len(offsets) - 1)
    for _ in range(3):
        new = np.empty_like(heat)
        for node in range(len(heat)):
            edges = slice(offsets[node], offsets[node + 1])
            new[node] = np.average(heat[neighbours[edges]], weights=weights[edges])
        heat = new
    return np.sum(heat**2)


def make():
    rng = np.random.default_rng(2)
    offsets = np.concatenate([[0], np.cumsum(rng.integers(1, 40, 1000))]).astype(np.uint32)
    return warmth, (rng.uniform(0.5, 2, offsets[-1]), offsets, rng.integers(1000, size=offsets[-1]))
