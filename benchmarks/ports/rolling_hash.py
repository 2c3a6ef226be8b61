"""The same source under Numba."""

import numba
import programs.rolling_hash as original

SYSTEM = "numba"


def make():
    f, args = original.make()
    return numba.njit(f), args
