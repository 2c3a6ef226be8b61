"""Residuals of a rainfall-runoff bucket model: a 3,000-step loop, 4 parameters."""

import numpy as np

WANT = "jacobian"


def runoff(p, rain, pet):
    cap, beta, kf, ks = p
    soil, fast, slow = 0.5 * cap, 0.0, 0.0
    q = np.zeros(len(rain))
    for t in range(len(rain)):
        recharge = rain[t] * (soil / cap) ** beta
        soil += rain[t] - recharge
        soil -= min(soil, pet[t] * soil / cap)
        fast += 0.6 * recharge
        slow += 0.4 * recharge
        q[t] = kf * fast + ks * slow
        fast *= 1 - kf
        slow *= 1 - ks
    return q


def make(n=3000):
    rng = np.random.default_rng(3)
    rain = rng.gamma(0.4, 8, n)
    pet = 2 + np.sin(np.arange(n) * 2 * np.pi / 365)
    obs = runoff([200, 2.0, 0.3, 0.02], rain, pet) + rng.normal(0, 0.05, n)
    return (lambda p: runoff(p, rain, pet) - obs), (np.array([180, 1.8, 0.25, 0.03]),)
