"""Random-walk Metropolis for a logistic regression, drawing from a Generator inside the loop."""

import numpy as np

WANT = "jit"


def make():
    rng = np.random.default_rng(9)
    X = rng.normal(size=(50, 3))
    y = rng.random(50) < 1 / (1 + np.exp(-X @ [1.0, -1.0, 0.5]))

    def logp(b):
        eta = X @ b
        return np.sum(y * eta - np.log1p(np.exp(eta))) - 0.05 * b @ b

    def sample(b0, steps=5000, seed=0):
        rng = np.random.default_rng(seed)
        b, lp, accepted = b0.copy(), logp(b0), 0
        chain = np.empty((steps, len(b0)))
        for i in range(steps):
            prop = b + rng.normal(scale=0.4, size=b.shape)
            lp_prop = logp(prop)
            if np.log(rng.uniform()) < lp_prop - lp:
                b, lp = prop, lp_prop
                accepted += 1
            chain[i] = b
        return chain, accepted / steps

    return sample, (np.zeros(3),)
