"""Twenty classic kernels, written element by element.

Each takes `each`, the `range` of a loop whose trips are independent, and returns a function and its arguments. Reprise
and NumPy get `range` itself. The Numba port gets `prange`, where an expert would put it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from workloads import Job

Range = Callable[..., range]


def _uniform(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).uniform(0.1, 1.0, shape)


def _letters(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(4, size=count)


def jacobi(each: Range) -> Job:
    """A five-point stencil between two grids."""

    def run(start, sweeps):
        a, b = start.copy(), start.copy()
        n, m = a.shape
        for _ in range(sweeps):
            for i in each(1, n - 1):
                for j in range(1, m - 1):
                    b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i + 1, j] + a[i - 1, j])
            a, b = b, a
        return a

    return run, (_uniform(200, 200), 10)


def heat_cube(each: Range) -> Job:
    """A seven-point stencil in three dimensions."""

    def run(start, steps):
        u, v = start.copy(), start.copy()
        n = len(u)
        for _ in range(steps):
            for i in each(1, n - 1):
                for j in range(1, n - 1):
                    for k in range(1, n - 1):
                        sides = u[i + 1, j, k] + u[i - 1, j, k] + u[i, j + 1, k] + u[i, j - 1, k]
                        v[i, j, k] = u[i, j, k] + 0.1 * (sides + u[i, j, k + 1] + u[i, j, k - 1] - 6 * u[i, j, k])
            u, v = v, u
        return u

    return run, (_uniform(40, 40, 40), 6)


def gauss_seidel(_: Range) -> Job:
    """A stencil in place, where each point needs the one before."""

    def run(start, sweeps):
        u = start.copy()
        for _ in range(sweeps):
            for i in range(1, u.shape[0] - 1):
                for j in range(1, u.shape[1] - 1):
                    u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j + 1] + u[i, j - 1])
        return u

    return run, (_uniform(150, 150), 10)


def blur(each: Range) -> Job:
    """A convolution with a small window."""

    def run(picture, window):
        size = len(window)
        out = np.zeros((picture.shape[0] - size + 1, picture.shape[1] - size + 1))
        for i in each(out.shape[0]):
            for j in range(out.shape[1]):
                total = 0.0
                for p in range(size):
                    for q in range(size):
                        total += picture[i + p, j + q] * window[p, q]
                out[i, j] = total
        return out

    return run, (_uniform(160, 160), _uniform(5, 5))


def matrix_product(each: Range) -> Job:
    def run(a, b):
        c = np.zeros((a.shape[0], b.shape[1]))
        for i in each(a.shape[0]):
            for j in range(b.shape[1]):
                for k in range(a.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]
        return c

    return run, (_uniform(100, 100), _uniform(100, 100, seed=1))


def normal_product(_: Range) -> Job:
    """`A.T @ (A @ x)`, a row at a time."""

    def run(a, x):
        y = np.zeros(a.shape[1])
        for i in range(a.shape[0]):
            along = 0.0
            for j in range(a.shape[1]):
                along += a[i, j] * x[j]
            for j in range(a.shape[1]):
                y[j] += a[i, j] * along
        return y

    return run, (_uniform(400, 400), _uniform(400))


def covariance(each: Range) -> Job:
    """One triangle of a symmetric product."""

    def run(data):
        count, width = data.shape
        centred = data - data.sum(axis=0) / count
        out = np.zeros((width, width))
        for i in each(width):
            for j in range(i + 1):
                total = 0.0
                for k in range(count):
                    total += centred[k, i] * centred[k, j]
                out[i, j] = out[j, i] = total / (count - 1)
        return out

    return run, (_uniform(200, 80),)


def lu_factors(_: Range) -> Job:
    def run(matrix):
        a = matrix.copy()
        n = len(a)
        for k in range(n):
            for i in range(k + 1, n):
                a[i, k] /= a[k, k]
                for j in range(k + 1, n):
                    a[i, j] -= a[i, k] * a[k, j]
        return a

    return run, (_uniform(120, 120) + 120 * np.eye(120),)


def substitution(_: Range) -> Job:
    """Solves a triangular system."""

    def run(lower, right):
        x = np.zeros(len(right))
        for i in range(len(right)):
            rest = right[i]
            for j in range(i):
                rest -= lower[i, j] * x[j]
            x[i] = rest / lower[i, i]
        return x

    return run, (_uniform(600, 600) + 600 * np.eye(600), _uniform(600))


def gram_schmidt(_: Range) -> Job:
    """Inner products of columns."""

    def run(matrix):
        q = matrix.copy()
        for k in range(q.shape[1]):
            q[:, k] /= np.sqrt(np.sum(q[:, k] * q[:, k]))
            for j in range(k + 1, q.shape[1]):
                q[:, j] -= np.sum(q[:, k] * q[:, j]) * q[:, k]
        return q

    return run, (_uniform(100, 80),)


def floyd_warshall(_: Range) -> Job:
    def run(weights):
        d = weights.copy()
        n = len(d)
        for k in range(n):
            for i in range(n):
                for j in range(n):
                    d[i, j] = min(d[i, j], d[i, k] + d[k, j])
        return d

    return run, (_uniform(90, 90) ** 4,)


def bellman_ford(_: Range) -> Job:
    """Relaxes a list of edges."""

    def run(length, start, end, nodes):
        d = np.full(nodes, 1e6)
        d[0] = 0.0
        for _ in range(30):
            for e in range(len(length)):
                through = d[start[e]] + length[e]
                if through < d[end[e]]:
                    d[end[e]] = through
        return d

    start, end = np.random.default_rng(1).integers(1000, size=(2, 10_000))
    return run, (_uniform(10_000), start, end, 1000)


def global_alignment(_: Range) -> Job:
    """Needleman and Wunsch's score, from a table of substitutions."""

    def run(scores, a, b, gap):
        best = np.zeros((len(a) + 1, len(b) + 1))
        best[:, 0] = -gap * np.arange(len(a) + 1)
        best[0, :] = -gap * np.arange(len(b) + 1)
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                matched = best[i - 1, j - 1] + scores[a[i - 1], b[j - 1]]
                best[i, j] = max(matched, best[i - 1, j] - gap, best[i, j - 1] - gap)
        return best[-1, -1]

    return run, (2 * np.eye(4) - _uniform(4, 4), _letters(400, 1), _letters(400, 2), 0.7)


def edit_distance(_: Range) -> Job:
    def run(a, b):
        d = np.zeros((len(a) + 1, len(b) + 1), np.int64)
        for i in range(len(a) + 1):
            for j in range(len(b) + 1):
                if i == 0 or j == 0:
                    d[i, j] = i + j
                else:
                    cost = 0 if a[i - 1] == b[j - 1] else 1
                    d[i, j] = min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + cost)
        return d[-1, -1]

    return run, (_letters(400, 1), _letters(400, 2))


def gravity(each: Range) -> Job:
    """The pull of every body on every other."""

    def run(position, mass):
        n = len(mass)
        pull = np.zeros((n, 3))
        for i in each(n):
            ax, ay, az = 0.0, 0.0, 0.0
            for j in range(n):
                dx = position[j, 0] - position[i, 0]
                dy = position[j, 1] - position[i, 1]
                dz = position[j, 2] - position[i, 2]
                square = dx * dx + dy * dy + dz * dz + 0.01
                strength = mass[j] / (square * math.sqrt(square))
                ax += strength * dx
                ay += strength * dy
                az += strength * dz
            pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az
        return pull

    return run, (_uniform(400, 3), _uniform(400))


def pair_energy(each: Range) -> Job:
    """Lennard-Jones atoms with a cut-off, each pair once."""

    def run(position, reach):
        n = len(position)
        energy = np.zeros(n)
        for i in each(n):
            for j in range(i + 1, n):
                square = 0.0
                for axis in range(3):
                    gap = position[i, axis] - position[j, axis]
                    square += gap * gap
                if square < reach * reach:
                    sixth = 1 / (square * square * square)
                    energy[i] += 4 * sixth * (sixth - 1)
        return energy.sum()

    lattice = np.indices((8, 8, 8)).reshape(3, -1).T
    return run, (1.1 * lattice + 0.1 * _uniform(512, 3), 4.0)


def sparse_rows(each: Range) -> Job:
    """Powers of a matrix in compressed rows."""

    def run(values, columns, starts, x):
        for _ in range(10):
            y = np.zeros(len(x))
            for i in each(len(x)):
                total = 0.0
                for k in range(starts[i], starts[i + 1]):
                    total += values[k] * x[columns[k]]
                y[i] = total
            x = y
        return x

    rng = np.random.default_rng(2)
    starts = np.cumsum(np.append(0, rng.integers(2, 20, size=4000)))
    return run, (0.2 * _uniform(starts[-1]), rng.integers(4000, size=starts[-1]), starts, _uniform(4000))


def julia_set(each: Range) -> Job:
    """Escape times, on complex numbers."""

    def run(size, c, limit):
        counts = np.zeros((size, size), np.int64)
        for row in each(size):
            for column in range(size):
                z = complex(3.0 * column / size - 1.5, 3.0 * row / size - 1.5)
                count = 0
                while count < limit and z.real * z.real + z.imag * z.imag <= 4.0:
                    z = z * z + c
                    count += 1
                counts[row, column] = count
        return counts

    return run, (160, -0.8 + 0.156j, 200)


def cloud_in_cell(_: Range) -> Job:
    """Bins each particle's weight into its two nearest cells."""

    def run(place, weight, cells):
        density = np.zeros(cells + 1)
        for p in range(len(place)):
            along = place[p] * cells
            cell = int(along)
            density[cell] += weight[p] * (1 - (along - cell))
            density[cell + 1] += weight[p] * (along - cell)
        return density

    return run, (_uniform(200_000), _uniform(200_000, seed=1), 64)


def nearest_centre(each: Range) -> Job:
    """The assignment step of k-means."""

    def run(points, centres):
        nearest, distance = np.zeros(len(points), np.int64), np.zeros(len(points))
        for i in each(len(points)):
            least = math.inf
            for c in range(len(centres)):
                square = 0.0
                for axis in range(points.shape[1]):
                    gap = points[i, axis] - centres[c, axis]
                    square += gap * gap
                if square < least:
                    least = square
                    nearest[i] = c
            distance[i] = least
        return distance, nearest

    return run, (_uniform(4000, 6), _uniform(16, 6, seed=1))


_KERNELS = (
    jacobi, heat_cube, gauss_seidel, blur, matrix_product, normal_product, covariance, lu_factors, substitution,
    gram_schmidt, floyd_warshall, bellman_ford, global_alignment, edit_distance, gravity, pair_energy, sparse_rows,
    julia_set, cloud_in_cell, nearest_centre,
)  # fmt: skip
KERNELS = {kernel.__name__: kernel for kernel in _KERNELS}
WITHOUT_GRADIENT = {"edit_distance", "julia_set"}  # Their results are integers.
