"""The backward pass of a linked loop retraces its branches and counters, and reads or computes values again."""

import math

import numpy as np
import pytest
from harness import eager_grad
from numpy.testing import assert_allclose, assert_array_equal
from test_loops import trips

import reprise as rp

RNG = np.random.default_rng(0)
X = RNG.uniform(0.2, 1.0, 48)
PLACES = RNG.integers(-48, 48, size=400)
STARTS = np.cumsum(np.append(0, RNG.integers(0, 9, size=48)))


def triangle(x, n):
    y = np.zeros(48)
    for i in range(n - 1, -1, -1):
        rest = x[i]
        for j in range(i + 1, n, 1 + i % 3):
            rest -= 0.1 * x[j - i] * y[j]
        y[i] = rest / (1 + x[i])
    return np.sum(y * y)


def overwriting(x, n):
    a = x.reshape(6, 8).copy()
    for t in range(3 * n):
        i, j, k = t % 6, t % 8, t * t % 8  # Sometimes all three name one element.
        a[i, j] -= 0.05 * a[i, k] * a[k % 6, j]
        a[i, k] += 0.01 * a[i, j]
    return np.sum(a**2)


def skipping(x, n):
    total, best, previous = 0.0, x[0], x[1]
    for t in range(4 * n):
        k = t
        while PLACES[k] % 3:  # No gradient passes through this loop.
            k += 1
        if t % 5 == 0:
            continue
        value = x[PLACES[k]] * math.sqrt(previous)
        if value > best:
            best = previous = value
        elif value < 0.25:
            previous = x[t % 48]
        total += best * previous
        if total > 2 * n:
            break
    return total + best


def exchanging(x, n):
    a, b, rate = x[0], x[1], x[2]
    old, new = x.copy(), x[::-1].copy()
    for _ in range(n // 8):
        for i in range(1, n - 1):
            new[i] = old[i] + rate * (old[i - 1] - old[i + 1]) * a
            a, b = b, 0.5 * (a + b * old[i])
        old, new = new, old
    return np.sum(old * old) + a * rate


def smoothing(x, n):
    u, v, before = x * 1, x * 1, x[0]
    for _ in range(n // 8):
        for i in range(2, n - 2):
            v[i] = u[i - 2] - 0.3 * u[i + 1] + 0.2 * u[i] * u[i - 1] + 0.1 * u[i + 2]
        for i in range(n - 2, 0, -1):
            u[i] = 0.3 * (v[i - 1] + v[i] + u[i + 1]) - 0.1 * before
            before = v[i]
        for i in range(1, n - 1):
            u[i - 1] += 0.1 * x[i]
            u[i] *= 0.9
            u[i + 1] -= x[i] * x[i]
    return np.sum(u * u)


def changing_indices(x, n):
    order, y = np.arange(48), x * 1
    for t in range(3 * n):
        i, j = order[t % 48], order[(7 * t + 1) % 48]
        y[i] = 0.9 * y[i] + 0.1 * y[j] * x[j]
        order[t % 48], order[(7 * t + 1) % 48] = j, i
    return np.sum(y * y)


def ragged(x, n):
    y = x * 1
    for row in range(n):
        picks = PLACES[STARTS[row] : STARTS[row + 1]]
        past = y[:row][::-1]
        y[picks] += 0.01 * x[picks] * np.sum(past * x[:row])
    return np.sum(y * y)


def particles(x, n):
    r = x[:21].reshape(7, 3)
    for _ in range(n):
        d = r[None] - r[:, None]
        r = r + 0.01 * (d / (1 + (d * d).sum(-1))[..., None]).sum(0)
    return np.sum(r**3)


def single(x, n):
    x, total = x.astype(np.float32), np.float32(0)
    for t in range(3 * n):
        total = total * x[t % 48] + np.tanh(total - x[t % 7])
    return total


def rotating(x, n):
    z, turn = x[0] + 0j, x[1] + 0.3j
    for t in range(3 * n):
        z = z * turn + x[t % 48]
    return z.real * z.imag


def all_but_itself(x, n):
    pull = np.zeros(48)
    for i in range(n):
        for j in range(n):
            if i != j:
                pull[i] += x[j] / np.sqrt(1 + (x[i] - x[j]) ** 2)
    return np.sum(pull**2)


def periodic(x, n):
    u, v = x.astype(np.float32), np.zeros(48, np.float32)
    for _ in range(n):
        for i in range(48):
            v[i] = u[i] + (u[(i - 1) % 48] - u[(i + 1) % 48]) * u[i] / 64
        u, v = v, u
    return np.sum(u**2)


PROGRAMS = [
    all_but_itself,
    periodic,
    triangle,
    overwriting,
    skipping,
    exchanging,
    smoothing,
    changing_indices,
    ragged,
    particles,
    single,
    rotating,
]


def linked_gradient(f, x):
    jitted = rp.jit(rp.grad(f))
    gradients = [jitted(x, n) for n in (45, 46, 47, 48, 48)]
    assert trips(jitted) > 40, rp.explain(jitted)
    return gradients[-1]


@pytest.mark.parametrize("f", PROGRAMS)
def test_both_tiers_give_the_gradient_of_eager_code(f, monkeypatch):
    native = linked_gradient(f, X)
    assert_allclose(native, eager_grad(f)(X, 48), rtol=1e-4 if f in (single, periodic) else 1e-11, atol=1e-13)
    monkeypatch.setenv("REPRISE_NATIVE", "0")
    assert_array_equal(native, linked_gradient(f, X))


def test_a_masked_element_adds_nothing_to_an_adjoint_in_a_register():
    def f(x, n):
        total = 0.0
        for i in range(n):
            root = np.sqrt(x[i])
            if root > 0.5:
                total += root * x[0]
        return total

    x = np.where(np.arange(48) % 5 == 4, 0.0, X)
    wanted = np.where(x > 0.25, 0.5 * x[0] / np.sqrt(X), 0)
    wanted[0] += np.sum(np.sqrt(x[x > 0.25]))
    assert_allclose(linked_gradient(f, x), wanted, rtol=1e-13)


def test_elements_that_are_read_again_are_those_that_the_loop_saw():
    def f(x, weights):
        total = 0.0
        for i in range(3000):
            total += x[i % 48] * x[i % 5] * weights[i]
        return total

    weights, jitted = np.cos(np.arange(3000.0)), rp.jit(f)
    wanted = np.bincount(np.arange(3000) % 48, X[np.arange(3000) % 5] * weights)
    wanted[:5] += np.bincount(np.arange(3000) % 5, X[np.arange(3000) % 48] * weights)
    for _ in range(3):
        x, given = X.copy(), weights.copy()
        _, pull = rp.vjp(lambda x, given=given: jitted(x, given), x)
        x[:] = given[:] = 0
        assert_allclose(pull(1.0)[0], wanted, rtol=1e-10)
    assert trips(jitted) > 8000


def test_an_index_out_of_range_in_a_scatter_has_changed_nothing():
    def f(y, places, starts):
        for row in range(len(starts) - 1):
            y[places[starts[row] : starts[row + 1]]] = row

    places, starts = PLACES.copy(), np.cumsum(np.arange(27))
    places[340] = 48
    jitted, wanted, y = rp.jit(f), np.zeros(48), np.zeros(48)
    for _ in range(4):
        jitted(np.zeros(48), PLACES, starts)
    for function, array in ((f, wanted), (jitted, y)):
        with pytest.raises(IndexError):
            function(array, places, starts)
    assert_array_equal(y, wanted)
    assert trips(jitted) > 40
