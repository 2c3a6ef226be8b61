"""The same source under Numba, whose compiler vectorises the inner loop."""

import numba
import programs.scalar_stencil as original

SYSTEM = "numba"


def make():
    f, args = original.make()
    return numba.njit(f), args
