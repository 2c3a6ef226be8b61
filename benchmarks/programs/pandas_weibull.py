"""Weibull survival regression whose data are DataFrame columns."""

import numpy as np
import pandas as pd

WANT = "grad"


def make(n=20000):
    rng = np.random.default_rng(21)
    df = pd.DataFrame({"age": rng.normal(0, 1, n), "treated": rng.integers(2, size=n)})
    life = rng.weibull(1.5, n) * np.exp(1 - 0.3 * df.age + 0.5 * df.treated)
    df["time"], df["event"] = np.minimum(life, 5), life < 5

    def nll(p, df):
        k = np.exp(p[0])
        eta = p[1] + p[2] * df["age"] + p[3] * df["treated"]
        z = k * (np.log(df["time"]) - eta)
        return -(df["event"] * (p[0] + z - np.log(df["time"])) - np.exp(z)).sum()

    return nll, (np.array([0.3, 0.9, -0.2, 0.4]), df)
