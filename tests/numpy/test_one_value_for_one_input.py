"""A function has one value for one input under `jit`: of a constant, a scalar or an element, replayed or linked."""

import math

import numpy as np
import pytest
import scipy.special
from cases import check_each
from table_cases import UFUNCS

import reprise as rp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TRIPS = 3000
ROUNDED = "arc|cbrt|cos|sin|tan|exp|log|pow|hypot|special"
FUNCTIONS = [
    *(case for case in UFUNCS if any(word in case for word in ROUNDED.split("|")) and "logical" not in case),
    *(f"a ** {exponent}" for exponent in (2, 3, -1, -2, 0.5, 1.5, 2.7)),
    "np.sinc(a)",
    "special.polygamma(1, a)",
]


def jitted(source):
    scope = {"np": np, "special": scipy.special}
    exec(source, scope)
    return rp.jit(scope["f"])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_constant_a_scalar_and_an_element_agree(dtype):
    def check(case):
        a = (np.random.default_rng(0).random(TRIPS) + ("arccosh" in case)).astype(dtype)
        b = a[::-1].copy()
        f = jitted(f"def f(a, b): return {case}")
        wanted = f(a, b)
        assert np.array_equal(f(a, b), wanted) and f.stats.replays == 1
        assert np.array_equal([f(a[k], b[k]) for k in range(40)], wanted[:40])

        loop = jitted(
            f"def f(xs, ys, out):\n for k in range(len(xs)):\n  a, b = xs[k], ys[k]\n  out[k] = {case}\n return out"
        )
        assert np.array_equal(loop(a, b, np.empty_like(wanted)), wanted)
        assert sum(each.trips for each in rp.explain(loop).loops) > TRIPS / 2

        if dtype == "float64" and "**" not in case:
            pairs = list(zip(a[:12].tolist(), b[:12].tolist(), strict=True))
            constants = jitted(f"def f(): return [{case} for a, b in {pairs}]")
            assert np.array_equal(constants(), wanted[:12])

    check_each(FUNCTIONS, check)


@pytest.mark.parametrize("base", [2, 3, 5, 7, 10])
def test_digits_are_counted_as_the_c_library_counts_them(base):
    powers = float(base) ** np.arange(40)
    f = rp.jit(lambda n: (np.floor(np.log(n) / np.log(base)), np.floor(np.log(n) / math.log(base))))
    for _ in range(2):
        assert [x.tolist() for x in f(powers)] == [[math.floor(math.log(n, base)) for n in powers]] * 2
    assert f.stats.replays == 1


def test_round_numbers_give_what_numpy_gives():
    def f(sides):
        return np.hypot(sides, 12), 4 * np.arctan(sides[0]), (2 * sides[1]) ** -2, scipy.special.gamma(sides[:3])

    sides = np.array([1.0, 5, 9, 35])
    replayed = rp.jit(f)
    replayed(np.ones(4))
    np.testing.assert_equal(replayed(sides), f(sides))
    assert replayed.stats.replays == 1
