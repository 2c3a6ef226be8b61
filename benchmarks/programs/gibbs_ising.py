"""Heat-bath (Gibbs) sweeps of a 2-D Ising model, with np.random's global functions."""

import numpy as np

WANT = "jit"


def magnetisation(beta, L=16, sweeps=40):
    np.random.seed(10)
    s = np.random.choice([-1, 1], size=(L, L))
    out = []
    for _ in range(sweeps):
        for i in range(L):
            for j in range(L):
                h = s[(i + 1) % L, j] + s[i - 1, j] + s[i, (j + 1) % L] + s[i, j - 1]
                s[i, j] = 1 if np.random.rand() < 1 / (1 + np.exp(-2 * beta * h)) else -1
        out.append(abs(s.mean()))
    return np.array(out)


def make():
    return magnetisation, (0.42,)
