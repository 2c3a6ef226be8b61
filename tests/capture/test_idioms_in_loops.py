"""Statements that researchers write in loops link, and keep Python's values and derivatives."""

import cmath
import math
import random

import numpy as np
import pytest
from harness import outcome, same_as_python
from numpy.testing import assert_allclose

import reprise as rp

N = 1200
POINT = np.array([0.7, 0.4, 0.2])
LOOP = """
def f(p):
    s, out, past, line, chooser = 0.0, [], [0.0] * 5, list(LONG), random.Random(0)
    named, three = {{key: np.ones(3) for key in "AB"}}, [np.zeros(3) for _ in range(3)]
    for i, x in enumerate(X):
        {}
    return s + np.sum(np.array(out) ** 2)
"""
DIFFERENTIATED = [
    "z = complex(x, p[0]); s += abs(z * z + 1)",
    "s -= (1 / (p[0] - x + 0.1j)).imag",
    "s += cmath.exp(1j * x * p[0]).real",
    "s += math.dist((x, 0), (p[0], p[1])) + math.fsum([x, p[0], p[1]])",
    "s += 0 if math.isclose(x, 0.5) else p[0] * x",
    "s += sorted([x, p[0], p[1]])[1]",
    "s += max(0, x - p[0], p[1] - x, float(x) / 9)",
    "out.append(p[0] * x)",
    "past.append(p[0] * x); s += sum(past[-5:])",
    "s += named['AB'[i % 2]][0] * p[0]",
    "named['AB'[i % 2]][i % 3] += p[0] * x; s += named['A'][0]",
    "three[i % 3] = three[i % 3] / 2 + p * x; s += three[0][0]",
    "s += (ROWS[i % 20] * p).sum()",
    "s += p[0] if TEXT[i] == TEXT[i + 1] else p[1] * x",
    "a, b = chooser.sample(range(40), 2); s += (a - b) * p[0]",
]
VALUES_ONLY = [
    "s += math.lgamma(1 + x * p[0])",
    "line[i % 100] = float(x); s += sum(line) + max(line) - min(line)",
    "a = i % 50; line[a : a + i % 9] = line[a : a + i % 9][::-1]; s += line[7]",
]


def loop_of(statement):
    rng = np.random.default_rng(0)
    world = {"np": np, "math": math, "cmath": cmath, "random": random, "X": rng.random(N)}
    world |= {"ROWS": list(rng.random((20, 3))), "LONG": rng.random(100).tolist()}
    world["TEXT"] = "".join(rng.choice(list("ACGT"), N + 1))
    exec(LOOP.format(statement), world)
    return world["f"]


def trips(function):
    return sum(loop.trips for loop in rp.explain(function).loops)


@pytest.mark.parametrize("statement", DIFFERENTIATED + VALUES_ONLY)
def test_the_value_is_pythons(statement):
    f = loop_of(statement)
    jitted = rp.jit(f)
    for call in range(8):
        assert_allclose(jitted(POINT + call / 100), f(POINT + call / 100), rtol=1e-12)
    assert trips(jitted) > 2 * N


@pytest.mark.parametrize("statement", DIFFERENTIATED)
def test_the_gradient_is_that_of_differences(statement):
    f = loop_of(statement)
    jitted = rp.jit(rp.grad(f))
    slopes = [(f(POINT + step) - f(POINT - step)) / 2e-7 for step in np.eye(3) * 1e-7]
    for _ in range(5):
        assert_allclose(jitted(POINT), slopes, rtol=1e-5, atol=1e-3)
    assert trips(jitted) > 2 * N


@pytest.mark.parametrize(("length", "count"), [(3, 3), (5, 5), (21, 4), (22, 1), (22, 5), (1000, 2)])
def test_a_sample_takes_the_same_draws(length, count):
    def scenario(jit):
        def f(chooser, population):
            total = 0
            for _ in range(N):
                for item in chooser.sample(population, count):
                    total = (3 * total + item) % 1009
            return total

        chooser, jitted = random.Random(1), jit(f)
        return [jitted(chooser, list(range(length))) for _ in range(4)], chooser.getstate()

    (jitted,) = same_as_python(scenario)
    assert trips(jitted) > N


def test_extremes_of_several_types_keep_the_type_of_the_first_that_wins():
    def scenario(jit):
        def f(values):
            picked = []
            for i in range(N):
                picked.append(max(0, values[i], float(i % 3), i % 5 - 2))
                picked.append(min(values[i], 1, i % 2 * 1.0))
            return [repr(each) for each in picked]

        values, jitted = np.random.default_rng(0).choice([-1.0, 0.0, 1.0, 2.0, np.nan], N), jit(f)
        return [jitted(values) for _ in range(4)]

    (jitted,) = same_as_python(scenario, strict=False)
    assert trips(jitted) > N


# Lists of arrays.


def table():
    return list(np.random.default_rng(0).random((200, 3)))


def test_a_row_that_is_picked_is_the_lists_own_object():
    def nearest(rows, point):
        best, least, seen = rows[0], 9.0, []
        for i in range(N):
            row = rows[i * 7 % len(rows)]
            if (gap := float(abs(row - point).sum())) < least:
                best, least = row, gap
            seen.append(row)
        return best, seen

    jitted, rows = rp.jit(nearest), table()
    for _ in range(4):
        (best, seen), (wanted, all_wanted) = jitted(rows, POINT), nearest(rows, POINT)
        assert best is wanted and [id(row) for row in seen] == [id(row) for row in all_wanted]
    assert trips(jitted) > N


def test_a_view_of_a_row_keeps_that_row_alive():
    def tails(rows):
        return [rows[i % 20][1:] for i in range(N)]

    jitted, rows = rp.jit(tails), [row.copy() for row in table()]
    for _ in range(6):
        assert all(view.base is rows[i % 20] for i, view in enumerate(jitted(rows)))
    assert trips(jitted) > N


def reads(rows, other):
    total = 0.0
    for i in range(N):
        other[i % 3] += 0.25
        total += rows[i * 7 % len(rows)][1]
    return total


def writes(rows, other):
    for i in range(N):
        rows[i * 7 % len(rows)][1] += other[0]


CHANGES = {
    "a row is also written to": lambda rows, other: rows.__setitem__(7, other),
    "a row is a view of what is written to": lambda rows, other: rows.__setitem__(14, other[:]),
    "a row has changed": lambda rows, other: rows[21].fill(5),
    "a row is twice in the list": lambda rows, other: rows.__setitem__(0, rows[7]),
    "a row is too short": lambda rows, other: rows.__setitem__(70, np.ones(1)),
    "a row has another dtype": lambda rows, other: rows.__setitem__(70, np.ones(3, int)),
    "the list has grown": lambda rows, other: rows.append(np.ones(3)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("f", [reads, writes])
def test_a_list_of_arrays_is_seen_as_it_is_in_each_call(f, change):
    def scenario(jit):
        jitted, rows, other = jit(f), table(), np.ones(3)
        results = [jitted(rows, other) for _ in range(3)]
        CHANGES[change](rows, other)
        return results, [outcome(jitted, rows, other) for _ in range(2)], rows, other

    (jitted,) = same_as_python(scenario, strict=False)
    assert f is writes or trips(jitted) > N


def test_a_gradient_passes_through_a_list_of_arrays():
    def f(p):
        rows, total = [p * k for k in range(20)], 0.0
        for i in range(10 * N):
            total += np.sin(rows[i * 7 % 20]).sum()
        return total

    jitted = rp.jit(rp.grad(f))
    for _ in range(4):
        assert_allclose(jitted(POINT), N / 2 * sum(k * np.cos(POINT * k) for k in range(20)), rtol=1e-11)
    assert trips(jitted) > N


# Lists of followed numbers.


@pytest.mark.parametrize("count", [20, 1023, 1025, 5000])
@pytest.mark.parametrize("read", [np.sum, sum, lambda x: np.array(x[::-1])[3], lambda x: x[0] * x[-1] + np.mean(x)])
def test_numbers_that_a_loop_appends_keep_their_derivatives(count, read):
    def f(rate, count):
        level, levels = 1.0, [rate, 2.0]
        for i in range(count):
            level = level * rate + 0.5
            levels.append(level)
            if i % 7 == 0:
                levels.append(math.sin(level) if i % 2 else 3.0)
        return read(levels)

    jitted = rp.jit(rp.grad(f))
    for length in (3000, count, count, count + 1):
        assert_allclose(jitted(0.6, length), (f(0.6 + 1e-6, length) - f(0.6 - 1e-6, length)) / 2e-6, 1e-6, 1e-6)
    assert trips(jitted) > 2500
