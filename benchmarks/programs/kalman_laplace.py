"""A local linear trend with missing data; Laplace standard errors come from the Hessian."""

import numpy as np

WANT = "hessian"


def make(T=400):
    rng = np.random.default_rng(5)
    y = np.cumsum(np.cumsum(rng.normal(0, 0.05, T)) + rng.normal(0, 0.3, T)) + rng.normal(0, 1, T)
    y[rng.random(T) < 0.05] = np.nan

    def nll(theta):
        F = np.array([[1.0, 1.0], [0.0, 1.0]])
        H = np.array([[1.0, 0.0]])
        Q = np.diag(np.exp(2 * theta[:2]))
        R = np.array([[np.exp(2 * theta[2])]])
        m, P, ll = np.zeros(2), 100 * np.eye(2), 0.0
        for obs in y:
            m = F @ m
            P = F @ P @ F.T + Q
            if np.isnan(obs):
                continue
            v = obs - H @ m
            S = H @ P @ H.T + R
            K = P @ H.T @ np.linalg.inv(S)
            m = m + K @ v
            P = (np.eye(2) - K @ H) @ P
            ll -= 0.5 * (np.log(np.linalg.det(2 * np.pi * S)) + v @ np.linalg.solve(S, v))
        return -ll

    return nll, (np.log([0.3, 0.05, 1.0]),)
