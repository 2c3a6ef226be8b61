"""Loops over single numbers keep Python's results through what makes them quick."""

import math

import numpy as np
import pytest
from harness import outcome, same_as_python

import reprise as rp


def uniform(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape)


def links_and_agrees(function, *arguments, least=900):
    (jitted,) = same_as_python(lambda jit: outcome(jit(function), *arguments))
    trips = sum(loop.trips for loop in rp.explain(jitted).loops)
    assert trips >= least, rp.explain(jitted)
    return trips


@pytest.mark.parametrize(("width", "closes"), [(16, False), (17, True), (100, True)])
def test_an_inner_loop_over_many_elements_is_not_unrolled(width, closes):
    def row_sums(a, x):
        y = np.zeros(len(a))
        for i in range(len(a)):
            for k in range(a.shape[1]):
                y[i] += abs(a[i, k]) * x[k]
        return y

    assert (links_and_agrees(row_sums, uniform(1000, width), uniform(width)) > 10_000) == closes


def test_an_inner_loop_that_needs_its_counter_as_a_constant_is_unrolled():
    def series(x, weights):
        total = 0.0
        for i in range(len(x)):
            for k in range(20):
                total += x[i] * weights[k][0] / math.factorial(k)
        return total

    assert links_and_agrees(series, uniform(1000), [np.full(2, k) for k in range(20)]) < 1001


def test_products_of_pythons_complex_numbers_overflow_in_a_linked_loop():
    def grow(count):
        z, seen = 1.5 + 0.5j, []
        for i in range(count):
            z = z * z + 0.25j if i % 20 else complex(1 + i / count, 0.5)
            seen.append(repr(z) if i == count - 1 else z.real > 1e300 or z.imag != z.imag)
        return seen

    links_and_agrees(grow, 2000)


def integers(low, high, *shape, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape)


def distance(a, b):
    d = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            d[i, j] = min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + cost)
    return d


def local_score(a, b):
    best = np.zeros((len(a) + 1, len(b) + 1), np.float32)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            gain = 2.5 if a[i - 1] == b[j - 1] else -1.25
            best[i, j] = max(best[i - 1, j - 1] + gain, best[i - 1, j] - 1, best[i, j - 1] - 1)
    return best


def tallies(a, b):
    counts, largest, place, flips = np.zeros((2, 4), np.int64), -1, -1, 0
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] < b[j]:
                counts[0, a[i]] += 1
            else:
                counts[1, b[j]] += 2
            score = int(a[i]) * j
            if score > largest:
                largest, place = score, i
            if score % 3 == 0:
                flips, place = place, flips
    return counts, largest, place, flips


def either_array(a, b):
    x, y, out = uniform(len(a)), uniform(len(a)) * 3, np.zeros((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            out[i, j] = x[i] * 2 if x[j] < 0.1 else y[j] * 3
    return out


@pytest.mark.parametrize("function", [distance, local_score, tallies, either_array])
def test_sides_that_differ_in_their_operands_keep_their_results(function):
    links_and_agrees(function, integers(0, 4, 40), integers(0, 4, 40, seed=1))


@pytest.mark.parametrize(
    "operation", ["x + y", "x - y", "x * y", "x + 5", "x - 5", "x + -5", "5 - x", "x * 3", "y - -5"]
)
def test_elements_that_overflow_after_linking_warn(operation):
    combine = eval(f"lambda x, y: {operation}")

    def apply(a, b):
        out = np.zeros_like(a)
        for i in range(len(a)):
            out[i] = combine(a[i], b[i])
        return out

    a, b = integers(-9, 9, 1500), integers(-9, 9, 1500, seed=1)
    ends = [2**63 - 1, -(2**63), 2**63 - 6, -(2**63) + 5, 2**32, -1, 0]
    pairs = np.array([(x, y) for x in ends for y in ends])
    a[1000::10][: len(pairs)], b[1000::10][: len(pairs)] = pairs.T
    (jitted,) = same_as_python(lambda jit: jit(apply)(a, b), action="always")
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > 900


@pytest.mark.parametrize("divisor", [1, -1, 7, -7, 2**62 + 1, 2**63 - 1, -(2**63)])
def test_remainders_by_a_number_that_is_known_only_during_the_run(divisor):
    def remainders(values, divisor):
        found = []
        for value in values:
            found.append(value % divisor)
        return found

    ends = [2**63 - 1, -(2**63), 2**62, -(2**62)]
    links_and_agrees(remainders, [*range(-20, 20), *ends] * 60, divisor)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inner_products_of_rows_and_columns(dtype):
    def products(a):
        growing, whole = np.zeros((len(a), 3), a.dtype), np.zeros(len(a), a.dtype)
        for i in range(len(a)):
            growing[i] = a[i, :i] @ a[-i, :i], np.dot(a[:i, i], a[i, :i]), a[i, i::-1] @ a[: i + 1, 0]
            whole[i] = a[i] @ a[-i]
        return growing, whole

    a = uniform(200, 200).astype(dtype)
    jitted = rp.jit(products)
    growing, whole = jitted(a)
    np.testing.assert_allclose(growing, products(a)[0], atol=500 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(whole, [rp.asarray(a[i]) @ rp.asarray(a[-i]) for i in range(len(a))])
    assert rp.explain(jitted).loops[0].trips > 150


def test_appended_numbers_keep_their_order_among_other_items():
    def record(x):
        mixed, narrow = [], []
        for i in range(len(x)):
            mixed.append(i)
            narrow.append(x[i])
            if i % 100 == 1:
                mixed.append((i, 0.5 * i))
            mixed.append((-i,) if i % 2 else i % 3 == 0)
            narrow.append(complex(i, 1))
        return mixed, narrow

    links_and_agrees(record, uniform(1500).astype(np.float32))


@pytest.mark.parametrize("exp", [np.exp, math.exp])
def test_exponentials_of_a_few_energies_follow_the_temperature(exp):
    def anneal(levels):
        rng, heat, odds = np.random.default_rng(0), 30.0, np.zeros(len(levels))
        for i in range(len(levels)):
            odds[i] = exp(-levels[i] / heat)
            if rng.random() < 0.02:
                heat *= 0.99
        return odds

    levels = integers(-3, 3, 2000) * 32 + integers(0, 2, 2000, seed=1)
    jitted = rp.jit(anneal)
    for _ in range(2):
        np.testing.assert_allclose(jitted(levels), anneal(levels), rtol=0 if exp is math.exp else 1e-15)
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > 3000


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_and_extremes_under_a_condition_skip_what_would_warn(dtype):
    def summary(x):
        total, least, place, zero = dtype(0), dtype(9), -1, dtype(-0.0)
        for i in range(len(x)):
            if abs(x[i]) < 2:
                total += x[i]
            if x[i] < least:
                least, place = x[i], i
            if x[i] == 7:
                zero -= x[i]
        return total, least, place, zero

    x = uniform(2000).astype(dtype)
    x[1::5], x[2::5], x[3::7] = np.inf, np.nan, np.finfo(dtype).max
    links_and_agrees(summary, x, least=1900)
    x[1::100] = 7
    links_and_agrees(summary, x, least=1900)
