"""Gillespie's direct method in Numba, whose random.seed starts another stream than CPython's."""

import math
import random

import numba
import programs.gillespie as original

SYSTEM = "numba"
SAME_VALUES = False
T_END = 300.0


def ssa(rates):
    random.seed(11)
    k_m, k_p, g_m, g_p = rates
    t, mrna, protein, area = 0.0, 0, 0, 0.0
    while t < T_END:
        a1 = k_m + k_p * mrna
        a2 = a1 + g_m * mrna
        total = a2 + g_p * protein
        dt = -math.log(random.random()) / total
        t += dt
        area += protein * dt
        u = total * random.random()
        if u < k_m:
            mrna += 1
        elif u < a1:
            protein += 1
        elif u < a2:
            mrna -= 1
        else:
            protein -= 1
    return area / t


def make():
    return numba.njit(ssa, error_model="numpy"), original.make()[1]
