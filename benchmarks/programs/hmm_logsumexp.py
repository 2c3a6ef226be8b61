"""Forward algorithm of a 3-state Gaussian HMM, with scipy.special.logsumexp."""

import numpy as np
from scipy.special import log_softmax, logsumexp

WANT = "grad"


def make(T=1000, K=3):
    rng = np.random.default_rng(12)
    y = np.repeat(rng.choice([-2.0, 0.0, 2.0], T // 20), 20) + rng.normal(0, 0.7, T)

    def nll(theta):
        logA = log_softmax(theta[: K * K].reshape(K, K), axis=1)
        mu, sd = theta[K * K : K * K + K], np.exp(theta[-K:])
        logB = -0.5 * ((y[:, None] - mu) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
        alpha = np.full(K, -np.log(K)) + logB[0]
        for t in range(1, T):
            alpha = logsumexp(alpha[:, None] + logA, axis=0) + logB[t]
        return -logsumexp(alpha)

    return nll, (np.r_[3 * np.eye(K).ravel(), -1.8, 0.1, 1.9, np.full(K, -0.3)],)
