"""NumPy's calls that call back or give objects, and `copy`, held to plain Python and to finite differences."""

import collections
import copy
import dataclasses
import math

import numpy as np
import pytest
from cases import check_each
from expression_checks import POINTS, assert_same, check_derivatives, check_jit, function_of, split_cases

import reprise as rp

BATCHES = 3


@dataclasses.dataclass
class State:
    x: object
    history: list


Pair = collections.namedtuple("Pair", "a b")


def data(k):
    rng = np.random.default_rng(k)
    return rng.permutation(np.linspace(-1, 1, 6)) + rng.uniform(0, 0.01, 6), rng.normal(size=(3, 2))


def compiled(case):
    names = {"math": math, "copy": copy, "State": State, "Pair": Pair, "collections": collections, "P": np.polynomial}
    return function_of(case, "v, m", **names)


CASES = split_cases("""
    np.vectorize(lambda x, a: math.erf(a * x))(v, p[0]) ¦ np.vectorize(lambda x: x * x if x > 0.1 else -x)(v * p[0])
    np.vectorize(lambda x, k: (x**k, k + 1))(m * p, [1, 2]) ¦ np.vectorize(lambda x: 1, otypes=[float])(v) * p[0]
    np.vectorize(lambda x, c: c[0] * x + c[1], excluded={"c"})(v, c=p), np.vectorize(math.exp)(p[0])
    np.piecewise(v * p[0], [v < -0.5, v > 0.5], [lambda x: x**2, p[1], np.sin]), np.piecewise(p[0], [True], [np.exp])
    x = v * p[0]; np.piecewise(x, [x < 0, x >= 0], [lambda x, a: a * x, lambda x, a: np.sqrt(abs(x))], p[1])
    np.piecewise(v * p[0], v > 0, [lambda x: x / x.sum()]) ¦ np.unwrap(np.cumsum(abs(v)) * p[0] * 5 % 6.0, period=6.0)
    np.partition(v * p[0], 2), np.partition(m * p, [0, 1], axis=0), np.argpartition(v * p[1], 1), np.partition(m * p, 3, None)
    x = v * p[0]; x.partition(4); x ¦ np.poly1d(p)(v), np.poly1d([1, *p]).deriv()(p[0]), np.poly1d(p, True).coeffs
    q = np.poly1d(p); (q * q + 2 * q - [1, 0])(v), (q**3 / 2).integ(k=1)(v), (-q)[1], q.order, np.polyval(q, m), np.polyder(q).c
    np.poly1d(np.polyfit(v * p[0], np.sin(v + p[1]), 2))(0.3) ¦ np.poly1d([0, 0, p[0], p[1]])(v), np.poly1d([0 * p[0]])(v)
    P.chebyshev.chebval(v * p[0], [1, *p]), P.legendre.legval(p[0], v), P.laguerre.lagval(v, m * p), P.polynomial.polyval(v, m * p)
    P.hermite.hermval(v, p), P.hermite_e.hermeval(p, v), P.polynomial.polyval2d(v, v * p[0], m), P.legendre.leggrid2d(p, v, m)
    P.chebyshev.chebvander(v * p[0], 3), P.legendre.legder(v * p[0]), P.polynomial.polyvalfromroots(v, p), P.polynomial.polyvander2d(p, p, [1, 2])
    P.Polynomial(p)(v), P.Chebyshev([*p, 1], domain=[0, p[0]]).deriv()(v) ¦ P.polynomial.polyfit(v, np.exp(p[0] * v), 2)
    P.Legendre.fit(v, np.exp(p[0] * v), 2)(p[1]) ¦ x = m * p; x.flat[1], x.T.flat[-2], x.flat[::2], x.T.flat[[0, 3]], len(x.flat)
    x = np.outer(p, p); x.flat[::3] += p[0]; x.T.flat[1] = p[1]; x.flat[[0, 2]] = v[:1]; x ¦ x = (m * p).T; sum(x.flat), np.sum(x.flat), list(x.flat), v * x.flat
    a = State(p * v[:2], [p, {"k": Pair(p[0], [1])}]); b = copy.deepcopy(a); b.x *= 2; b.history[1]["k"].b.append(p[1]); a.x, b.x, a.history[1]["k"].b, b.history[1]["k"].b
    x = p * 1; a = [x, x, collections.deque([x])]; a.append(a); b = copy.deepcopy(a); b[0] *= p; b[1], b[2][0], b[3] is b, x
    a = State(p * 1, []); b = copy.copy(a); b.x *= p; b.history = 1; a.x, len(a.history)
""")
batches = pytest.mark.parametrize("batch", range(BATCHES))


@batches
def test_jit_gives_what_python_does(batch):
    check_each(CASES[batch::BATCHES], lambda case: check_jit(compiled(case), data))


@batches
def test_derivatives_match_finite_differences_and_vmap_matches_a_loop(batch):
    check_each(CASES[batch::BATCHES], lambda case: check_derivatives(compiled(case), data))


def test_vectorize_with_a_signature():
    lengths = np.vectorize(lambda a, b: (a @ b, a * b), signature="(n),(n)->(),(n)")
    check_jit(lambda p, v, m: lengths(m, p), data)
    check_derivatives(lambda p, v, m: lengths(m, p), data)


def test_vectorize_links():
    soft = np.vectorize(lambda x, a: a * x if x > 0 else math.expm1(x))
    x = np.linspace(-1, 1, 5000)
    slope = rp.jit(rp.grad(lambda a: soft(x, a).sum()), strict=True)
    assert slope(2.0) == pytest.approx(x[x > 0].sum()) and rp.explain(slope).loops[0].trips > 4900


def test_odd_uses_are_as_in_python():
    def outcome(function, *args):
        try:
            return function(*args)
        except Exception as error:
            return type(error), str(error)

    def check(case):
        function = compiled(case)
        jitted = rp.jit(function)
        for k in (0, 1):
            assert_same(outcome(jitted, POINTS[k], *data(k)), outcome(function, POINTS[k], *data(k)))

    cases = """
        v.flat[6] ¦ v.flat[...] ¦ v.flat[9] = 1; v ¦ it = m.flat; next(it); it.index, it.coords, it[3], it.index ¦ m.flat == m[0, 0]
        type(v.flat) is np.flatiter, isinstance(v.flat, np.flatiter) ¦ v.flat[:] = []; v ¦ v.flat[v > 0] = [1, 2]; v
        np.vectorize(lambda x: 0 if x < 9 else 0.5)([1.0, 10.0]) ¦ np.vectorize(abs)(v[:0]) ¦ np.vectorize(abs)([1, -2.5])
        np.vectorize(lambda x: "ab")(v).tolist() ¦ np.vectorize(min)(v, m) ¦ np.piecewise(v, [v > 0], [1, 2, 3]) ¦ np.partition(v, 9)
        np.poly1d(m) ¦ str(np.poly1d([0, 1.5, 0], variable="t")) ¦ np.poly1d(v)(np.poly1d(p)) ¦ np.poly1d([3]).deriv(2) ¦ np.poly1d(p) / np.poly1d(p)
        q = np.poly1d(v); v[0] = 7; q.c ¦ p[0] * np.poly1d(v) ¦ copy.deepcopy([np.random.default_rng(0)])[0].random()
    """
    check_each(split_cases(cases), check)


def test_a_polynomial_has_a_derivative_by_leading_coefficients_that_are_zero():
    x, zeros = np.array([2.0, 3.0]), np.zeros(3)
    slope = rp.jit(rp.grad(lambda c: (np.poly1d(c) * np.poly1d([1.0, 0.0]))(x).sum()))
    for c in (zeros + 1, zeros, np.array([0.0, 1.0, 0.0]), zeros):
        assert slope(c).tolist() == [35, 13, 5]
    with pytest.raises(TypeError, match="dropped leading coefficients"):
        rp.grad(lambda c: np.polyval(np.poly1d(c).coeffs, x).sum())(zeros)
    with pytest.raises(TypeError, match="polymul"):
        rp.grad(lambda c: np.polymul(c, x).sum())(zeros)


def test_vmap_gives_each_piece_only_its_own_elements():
    centred = rp.vmap(lambda x: np.piecewise(x, [x > 0], [lambda y: y - y.mean()]))
    assert centred(np.array([[1.0, -2.0, 3.0], [2.0, 4.0, 9.0]])).tolist() == [[-1, 0, 1], [-3, -1, 4]]
