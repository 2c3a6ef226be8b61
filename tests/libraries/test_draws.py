"""Random draws under `jit`: the same stream as plain Python's, and the same state afterwards."""

import contextlib
import pickle
import random
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import reprise as rp
from reprise._capture.numpy.entries import LISTED

P = np.array([0.1, 0.2, 0.3, 0.4])
GRID = np.arange(12.0).reshape(4, 3)
COV = np.array([[2.0, 0.5], [0.5, 1.0]])

# `x` is a float and `n` an int that change between calls.
IN_BOTH = """
    random() | random((2, 3)) | uniform() | uniform(-x, P) | normal(x, 2) | normal(P, x, (2, 4)) | standard_normal(3)
    standard_normal(()) | standard_exponential() | exponential(x) | gamma(x, 2, 9) | standard_gamma(P * x * 3)
    beta(x, P) | chisquare(n) | f(n, 5) | standard_t(x, 3) | standard_cauchy(2) | lognormal(x) | laplace(x, 2)
    logistic(scale=x) | gumbel(size=2) | pareto(x) | weibull(x) | power(x) | rayleigh(x) | triangular(0, x, 9)
    poisson(x) | poisson(P * 90 * x) | binomial(n, P * 2) | geometric(P * 2) | negative_binomial(n, 0.3)
    multinomial(n, P, 2) | dirichlet(P * x * 3, 2) | choice(n) | choice(GRID[0], 5) | choice(4, (2, 2), p=P)
    choice([1.5, x, 3]) | choice(50, 40, replace=False) | permutation(9) | permutation(GRID) | binomial(n * 99, 0.6)
"""
IN_NEW = """
    integers(n) | integers(-3, n, 5, endpoint=True) | integers([0, 1], n * 2**40) | integers(n, dtype=np.int32)
    integers(2**63) | random(3, np.float32) | standard_normal(2, dtype="f4") | wald(x, 2)
    vonmises(x, 2) | hypergeometric(n, 20, 9) | choice(GRID, 2, axis=1) | choice(n + 3, 3, False, shuffle=False)
    choice(20_000, 500, replace=False) | permutation(GRID, axis=1)
"""
IN_OLD = "rand() | rand(2, 2) | randn(3) | random_sample(2) | randint(n) | randint(-3, n, 4) | randint(2**40)"
IN_PYTHON = """
    random() | uniform(0, x) | getrandbits(n * 5) | randrange(n) | randint(-1, n) | randrange(0, 2**50, 3) | gauss(x, 2)
    expovariate(x) | lognormvariate(0, x) | gammavariate(x, 2) | triangular(0, x) | choice([1.5, 2.5, 4.0])
    choices(range(n), k=2) | choices([1, 2], [x, 1])
"""
IN_SCIPY = """
    norm.rvs(x, 2, random_state=rng) | norm(P, x).rvs((2, 4), rng) | uniform.rvs(0, x, 3, random_state=rng)
    gamma.rvs(x, scale=2, random_state=rng) | beta(x, 2).rvs(random_state=rng) | t.rvs(n, size=2, random_state=rng)
    lognorm.rvs(x, random_state=rng) | poisson.rvs(x, random_state=rng) | bernoulli.rvs(P, random_state=rng)
    binom(n, 0.3).rvs(3, rng) | expon.rvs(scale=x, random_state=rng) | weibull_min.rvs(x, size=3, random_state=rng)
    multivariate_normal.rvs([x, 0], COV, random_state=rng) | multivariate_normal([x, 0], COV * x).rvs(3, rng)
"""


def calls_in(*tables):
    return [call.strip() for table in tables for line in table.strip().splitlines() for call in line.split(" | ")]


def state_of(rng):
    if isinstance(rng, random.Random):
        return rng.getstate()
    return pickle.dumps(rng.get_state(False) if hasattr(rng, "get_state") else rng.bit_generator.state)


def compare_calls(call, make, tolerance=0):
    f = eval(f"lambda rng, x, n: {call}")
    jitted, ours, theirs = rp.jit(f, strict=True), make(1), make(1)
    for index in range(8):
        got, wanted = jitted(ours, 0.3 + index / 4, 3 + index), f(theirs, 0.3 + index / 4, 3 + index)
        assert type(got) is type(wanted) and state_of(ours) == state_of(theirs), call
        np.testing.assert_allclose(got, wanted, rtol=tolerance, err_msg=call, strict=True)
    assert jitted.stats.replays > 0, call


@pytest.mark.parametrize(
    ("make", "calls"),
    [
        (np.random.default_rng, calls_in(IN_BOTH, IN_NEW)),
        (np.random.RandomState, calls_in(IN_BOTH, IN_OLD)),
        (random.Random, calls_in(IN_PYTHON)),
    ],
    ids=["Generator", "RandomState", "Random"],
)
def test_each_method_gives_the_same_bits(make, calls):
    for call in calls:
        compare_calls(f"rng.{call}", make)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_draws_that_end_in_arithmetic(make):
    for call in ["rng.multivariate_normal([x, 1], COV * x, 3)", *[f"stats.{call}" for call in calls_in(IN_SCIPY)]]:
        compare_calls(call, make, 1e-12)


@pytest.mark.parametrize("engine", [np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937])
def test_long_draws_agree_on_their_rare_steps(engine):
    """A replay is not compared with NumPy, as a recording is."""

    def draw(rng):
        count = 100_000
        reals = rng.normal(0.3, 1.7, count), rng.standard_normal(count), rng.exponential(0.3, count)
        wholes = [rng.integers(-5, high, 999) for high in (-4, 6, 3 * 2**30, 2**32 - 6, 2**32 - 5, 2**32 - 4)]
        return np.concatenate([*reals, rng.standard_exponential(count), *wholes])

    jitted, ours, theirs = rp.jit(draw, strict=True), np.random.Generator(engine(1)), np.random.Generator(engine(1))
    for _ in range(3):
        assert jitted(ours).tobytes() == draw(theirs).tobytes()
    assert state_of(ours) == state_of(theirs) and jitted.stats.replays == 2


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_uniform_number_is_taken_back_at_any_place_in_the_stream(make):
    def walk(rng, scales):
        total = 0.0
        for scale in scales:
            total += rng.uniform(-1, 2) * rng.random() + rng.exponential(scale)
        return total

    jitted = rp.jit(walk)
    for place in range(205, 210):  # A twister's table ends at about the trip that fails.
        for skipped in range(4):
            ours, theirs = make(3), make(3)
            scales = np.where(np.arange(300) == place, -1.0, 1.0)
            for function, rng in ((jitted, ours), (walk, theirs)):
                rng.bytes(4 * skipped)
                with pytest.raises(ValueError, match="scale"):
                    function(rng, scales)
            assert state_of(ours) == state_of(theirs)
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > 3000


def test_the_old_algorithms_agree_on_their_rare_steps():
    def many(rng):
        count = 10_000
        gammas = rng.gamma([0.01, 0.7, 1, 1.01, 40], 1, (count, 5))
        counts = rng.binomial([60, 60, 60, 60, 90, 1000, 10**6], [0, 0.02, 0.5, 1, 0.4, 0.7, 0.1], (count, 7))
        return gammas, rng.beta([1e-3, 0.9, 2], 1e-3, (count, 3)), counts, rng.multinomial(900, [0.3, 0.7, 0], count)

    jitted, ours, theirs = rp.jit(many, strict=True), np.random.RandomState(0), np.random.RandomState(0)
    for _ in range(2):
        np.testing.assert_equal(jitted(ours), many(theirs))
    assert jitted.stats.replays == 1


def walk(rng, table, steps):
    x = 0.0
    for step in range(steps):
        z = rng.normal(size=3)
        x += z[0] if rng.random() < 0.5 else table[step]
    return x


def is_linked(jitted, trips):
    return sum(loop.trips for loop in rp.explain(jitted).loops) > 0.9 * trips


@pytest.mark.parametrize("name", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
@pytest.mark.parametrize("cls", [np.random.Generator, np.random.RandomState])
def test_a_loop_links_and_an_exception_leaves_the_state_of_its_trip(cls, name):
    jitted, table = rp.jit(walk, strict=True), np.arange(2000.0)
    ours, theirs = [cls(getattr(np.random, name)(5)) for _ in range(2)]
    assert jitted(ours, table, 2000) == walk(theirs, table, 2000) and is_linked(jitted, 2000)
    for f, rng in ((jitted, ours), (walk, theirs)):
        with pytest.raises(IndexError):
            f(rng, table, 3000)
    assert state_of(ours) == state_of(theirs)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("width", [3, 700, 5000])
def test_a_bad_parameter_takes_back_the_earlier_draws_of_its_trip(make, width):
    def shrink(rng, total):
        for step in range(500):
            total += rng.standard_normal(width) * rng.exponential(60.0 - step)

    ours, theirs = [(make(2), np.zeros(width)) for _ in range(2)]
    for f, arguments in ((jitted := rp.jit(shrink), ours), (shrink, theirs)):
        with pytest.raises(ValueError, match="scale < 0"):
            f(*arguments)
    assert state_of(ours[0]) == state_of(theirs[0]) and np.array_equal(ours[1], theirs[1])
    assert is_linked(jitted, 40)


def test_a_search_for_a_warning_loses_no_draw():
    def logs(rng):
        total = 0.0
        for _ in range(3000):
            total += max(np.log(np.floor(rng.random() * 900)), 0.0) // 1
        return total

    results, jitted = [], rp.jit(logs)
    for f in (jitted, logs):
        with pytest.warns(RuntimeWarning, match="divide by zero") as heard:
            results.append((f(rng := np.random.default_rng(3)), state_of(rng), len(heard)))
    assert results[0] == results[1] and is_linked(jitted, 3000)


def test_generators_that_are_seeded_inside():
    def simulate(seed):
        np.random.seed(seed)
        random.seed(seed)
        rng, own, order, total = np.random.default_rng(seed), random.Random(seed), np.arange(5), 0.0
        for _ in range(1500):
            np.random.default_rng(rng).shuffle(order)
            total += order[0] * np.random.randn() + random.gauss(0, 1) * own.randint(1, 6) + stats.norm.rvs()
        return total, np.random.rand(), random.random()

    jitted = rp.jit(simulate, strict=True)
    for seed in range(3):
        assert jitted(seed) == simulate(seed)
    assert is_linked(jitted, 2000) and rp.explain(jitted).loops[0].entries < 50


def test_two_names_for_one_stream():
    def both(a, b):
        return a.random(2), b.random(2), a.random()

    jitted, results = rp.jit(both, strict=True), []
    for f in (jitted, both):
        first, second = np.random.default_rng(0), np.random.default_rng(1)
        pairs = [(first, second), (first, first), (np.random.Generator(second.bit_generator), second)]
        results.append([f(*pair) for pair in pairs * 2])
    np.testing.assert_equal(*results)
    assert jitted.stats.replays >= 3


class Loaded(np.random.Generator):
    pass


class Counting(np.random.PCG64):
    pass


class Halves(random.Random):
    def random(self):
        return super().random() / 2


@pytest.mark.parametrize(
    ("make", "f"),
    [
        (lambda: Loaded(np.random.PCG64(0)), lambda rng: rng.normal()),
        (lambda: np.random.Generator(Counting(0)), lambda rng: rng.normal()),
        (lambda: Halves(0), lambda rng: rng.uniform(0, 4)),
        (lambda: np.random.default_rng(0), lambda rng: rng.integers(9, size=5, dtype=np.int8)),
        (lambda: np.random.default_rng(0), lambda rng: rng.choice(4, 2, replace=False, p=P)),
        (lambda: np.random.default_rng(0), lambda rng: rng.normal(0, np.nan)),
    ],
)
def test_what_is_not_reproduced_is_a_break(make, f):
    jitted, ours, theirs = rp.jit(f), make(), make()
    np.testing.assert_equal([jitted(ours) for _ in range(3)], [f(theirs) for _ in range(3)])
    assert jitted.stats.breaks == 3 and state_of(ours) == state_of(theirs)


def test_a_stream_that_differs_from_the_clones_is_a_break(monkeypatch):
    f = rp.jit(lambda rng: rng.random(3))
    draw = rp._core.capture.draw
    monkeypatch.setattr(
        rp._core.capture, "draw", lambda kind, states, _, *rest: draw(kind, states, "standard_normal", *rest)
    )
    assert np.array_equal(f(np.random.default_rng(0)), np.random.default_rng(0).random(3)) and f.stats.breaks == 1


@contextlib.contextmanager
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_thread_that_shares_the_generator_loses_no_draw(make):
    @rp.jit
    def fill(rng, out):
        for i in range(len(out)):
            out[i] = rng.random()

    fill(make(1), np.empty(2000))
    rng, ours, others = make(0), np.empty((30, 2000)), []
    thread = threading.Thread(target=lambda: others.extend(rng.random(20_000) for _ in range(30)))
    with frequent_switches():
        thread.start()
        for row in ours:
            fill(rng, row)
        thread.join()
    drawn = np.concatenate([*ours, *others])
    assert np.array_equal(np.sort(drawn), np.sort(make(0).random(len(drawn)))) and is_linked(fill, 2000)


@pytest.mark.parametrize("first", [0.5, np.float64(2), 3, True, 2**70, np.float32(1)])
def test_a_summary_of_a_long_list_needs_no_recording_for_new_draws(first):
    def summarise(rng):
        floats, counts = [first], [first]
        for _ in range(3000):
            floats.append(rng.random())
            counts.append(rng.poisson(3))
        return np.array(floats), np.diff(counts), np.average(floats, weights=counts)

    jitted, ours, theirs = rp.jit(summarise, strict=True), np.random.default_rng(0), np.random.default_rng(0)
    for _ in range(4):
        for got, wanted in zip(jitted(ours), summarise(theirs), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
    assert max(region.guards for region in rp.explain(jitted).regions) < 200 and jitted.stats.replays >= 2


def test_every_entry_has_a_case():
    called = set(re.findall(r"(\w+)\(", Path(__file__).read_text()))
    assert [name for name in LISTED if "random." in name and name.rpartition(".")[2] not in called] == []


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_probability_of_zero_that_the_recording_never_saw(make):
    def f(rng, pvals):
        return rng.multinomial(900, pvals, 2), rng.random()

    jitted, ours, theirs = rp.jit(f), make(0), make(0)
    for pvals in (P, P[::-1].copy(), P, np.array([0.3, 0, 0.7, 0])):
        np.testing.assert_equal(jitted(ours, pvals), f(theirs, pvals))
    assert jitted.stats.replays > 0
