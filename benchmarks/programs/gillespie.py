"""Gillespie's direct method for gene expression, with the random module."""

import math
import random

import numpy as np

WANT = "jit"


def ssa(rates, t_end=300.0):
    random.seed(11)
    k_m, k_p, g_m, g_p = rates
    t, mrna, protein = 0.0, 0, 0
    times, counts = [t], [protein]
    while t < t_end:
        a = [k_m, k_p * mrna, g_m * mrna, g_p * protein]
        total = sum(a)
        t += -math.log(random.random()) / total
        u = random.uniform(0, total)
        if u < a[0]:
            mrna += 1
        elif u < a[0] + a[1]:
            protein += 1
        elif u < a[0] + a[1] + a[2]:
            mrna -= 1
        else:
            protein -= 1
        times.append(t)
        counts.append(protein)
    return np.average(counts[:-1], weights=np.diff(times))


def make():
    return ssa, (np.array([5.0, 5.0, 1.0, 0.2]),)
