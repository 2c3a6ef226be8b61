"""Holds a line of a program, of the parameters `p` and some data, to plain Python and to finite differences."""

import numpy as np
import pandas as pd
import pytest

import reprise as rp

POINTS = np.array([[0.7, -0.4], [0.9, -0.3], [0.6, -0.5]])


def split_cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(" ¦ ")]


def function_of(case, parameters, **names):
    """Its last statement is its result."""
    *steps, result = case.split("; ")
    scope = {"np": np, "pd": pd, **names}
    exec(f"def case(p, {parameters}): {'; '.join([*steps, f'return ({result})'])}", scope)
    return scope["case"]


def assert_same(got, wanted):
    assert type(got) is type(wanted), (got, wanted)
    if isinstance(wanted, (tuple, list)):
        for each in zip(got, wanted, strict=True):
            assert_same(*each)
    elif isinstance(wanted, pd.Series):
        pd.testing.assert_series_equal(got, wanted, rtol=1e-10)
    elif isinstance(wanted, pd.DataFrame):
        pd.testing.assert_frame_equal(got, wanted, rtol=1e-10)
    elif isinstance(wanted, pd.Index):
        pd.testing.assert_index_equal(got, wanted)
    elif isinstance(wanted, (np.ndarray, np.generic, float, np.poly1d)):
        np.testing.assert_allclose(np.asarray(got), np.asarray(wanted), rtol=1e-9, atol=1e-12, strict=True)
    else:
        assert got == wanted


def total_of(result):
    """A weighted sum of all its floats."""
    if isinstance(result, (tuple, list)):
        return sum([total_of(part) * (1 + k) for k, part in enumerate(result)], 0.0)
    values = np.ravel(np.asarray(result, float))
    return np.sum(np.where(np.isfinite(values), values, 0) * np.cos(np.arange(len(values))))


def check_jit(function, data):
    """`data(k)` gives fresh arguments, with other values for each `k`. What the function does to them counts."""
    jitted = rp.jit(function, strict=True)
    for k in (0, 1, 2, 2):
        ours, theirs = data(k), data(k)
        assert_same((jitted(POINTS[k], *ours), ours), (function(POINTS[k], *theirs), theirs))
    assert jitted.stats.replays > 0, rp.explain(jitted)


def check_derivatives(function, data, maps=True):
    def total(p, *arguments):
        return total_of(function(p, *arguments)) + p[0] * p[1]

    def differences(f, p, k):
        return np.array([(f(p + h, *data(k)) - f(p - h, *data(k))) / 2e-6 for h in 1e-6 * np.eye(2)])

    def near(values):
        return pytest.approx(values, rel=2e-5, abs=1e-6)

    both = rp.jit(rp.value_and_grad(total), strict=True)
    for k in (0, 1, 2):
        value, slope = both(POINTS[k], *data(k))
    assert value == near(total(POINTS[2], *data(2))) and slope == near(differences(total, POINTS[2], 2))
    arguments = data(2)
    assert rp.jvp(lambda p: total(p, *arguments), (POINTS[2],), (POINTS[0],))[1] == near(slope @ POINTS[0])
    bends = differences(lambda *arguments: both(*arguments)[1], POINTS[2], 2)
    assert rp.hessian(total)(POINTS[2], *data(2)) == near(bends)
    if maps:
        arguments = data(2)
        assert rp.vmap(lambda p: total(p, *arguments))(POINTS[1:]) == near([total(POINTS[1], *data(2)), value])
