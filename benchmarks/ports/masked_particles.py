"""One loop over the particles in place of the masks."""

import numba
import numpy as np
import programs.masked_particles as original

SYSTEM = "numba"


@numba.njit
def survival(speed, start, heading):
    z, alive, left = start.copy(), np.ones(len(start), np.bool_), np.zeros(120)
    for step in range(120):
        total, count = 0.0, 0
        for k in range(len(z)):
            if alive[k]:
                z[k] += speed * heading[k] * np.exp(-0.1 * abs(z[k]))
                size = abs(z[k])
                alive[k] = size < 3.0
                if alive[k]:
                    total, count = total + size, count + 1
        left[step] = total / count
    return left, z


def make():
    return survival, original.make()[1]
