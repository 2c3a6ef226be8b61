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
