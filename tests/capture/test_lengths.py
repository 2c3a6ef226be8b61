"""Lengths that vary: between calls, between trips, and with the data."""

import warnings

import numpy as np
import pytest
from harness import eager_grad, outcome
from scipy import special

import reprise as rp

RNG = np.random.default_rng(0)
WEIGHTS = np.array([0.5, -1.0, 2.0])
LENGTHS = [20, 33, 27, 45, 60, 19, 51, 38, 700, 24, 2000, 41, 57, 30]


def assert_same(seen, wanted):
    assert type(seen) is type(wanted)
    if isinstance(wanted, (tuple, list)):
        assert len(seen) == len(wanted)
        for pair in zip(seen, wanted):
            assert_same(*pair)
    elif isinstance(wanted, Exception):
        assert str(seen) == str(wanted)
    else:
        np.testing.assert_allclose(seen, wanted, rtol=1e-10, atol=1e-12, strict=True)


def masked_update(x):
    y = x.copy()
    y[x > 0] += np.sin(x[x > 0])
    return y


def shifted(x):
    y = np.zeros(len(x))
    y[1:] = x[:-1]
    return y


ANY_LENGTH = {
    "elementwise": lambda x: np.exp(-x * x) + 1,
    "sums": lambda x: (x.sum(), x @ x, np.abs(x).max(), np.linalg.norm(x)),
    "statistics": lambda x: (x.mean(), np.std(x), x.var(ddof=1), np.average(x, weights=x * x)),
    "lengths": lambda x: (x.sum() / len(x), x.size, x.shape, np.exp(x).shape[0]),
    "slices": lambda x: (x[1:] - x[:-1], np.diff(np.sin(x))[:5], np.flip(x) * 2, x[-1], (2 * x)[::2].sum()),
    "rows": lambda x: np.tanh(x.reshape(-1, 1) * WEIGHTS).mean(axis=0) + (np.outer(x, WEIGHTS) @ WEIGHTS).sum(),
    "reshapes": lambda x: (np.outer(x, WEIGHTS).ravel(), np.outer(x, WEIGHTS[:2]).reshape(len(x), -1), x.flatten()),
    "stacks": lambda x: np.vstack([np.column_stack([x, np.ones_like(x), x * x]), WEIGHTS]),
    "softmax": lambda x: (special.logsumexp(x), special.softmax(x)),
    "masks": lambda x: (x[x > 0], x[np.abs(x) < 1].mean()),
    "positions": lambda x: (np.nonzero(x > 0), np.flatnonzero(x < 0), np.where(x > 0.3)[0]),
    "masked update": masked_update,
    "new arrays": lambda x: (shifted(x), np.arange(len(x)) * x, np.ones_like(x), np.append(x, 1.0)),
}


@pytest.mark.parametrize("name", ANY_LENGTH)
def test_a_third_length_is_the_last_to_be_recorded(name):
    f = ANY_LENGTH[name]
    jitted = rp.jit(f, strict=True)
    for n in LENGTHS:
        x = RNG.normal(size=n)
        assert_same(jitted(x), f(x))
    assert jitted.stats.recordings <= 3 and jitted.stats.replays >= len(LENGTHS) - 3, rp.explain(jitted)
    with warnings.catch_warnings(action="ignore"):
        for n in (0, 1, 2, 3, 5):
            x = RNG.normal(size=n)
            assert_same(outcome(jitted, x), outcome(f, x))


# Each is recorded at 20 elements, where it looks as if it took the whole axis or suited any length.
FIXED = np.linspace(0, 1, 20)
LOOKALIKES = {
    "slice of the same length": lambda x: np.sin(x)[:20].sum(),
    "fixed operand": lambda x: (x * FIXED).sum(),
    "repeated operand": lambda x: (x + np.broadcast_to(1.0, 20)).sum(),
    "made operand": lambda x: (x + np.zeros(20)).sum(),
    "reshape": lambda x: x.reshape(20, -1).sum(0),
    "constant result": lambda x: (x.astype(np.int8) == 300).size + np.sum(x**0),
    "median": lambda x: np.median(x) + np.roll(x, 3)[0],
    "no elements": lambda x: x[:, None] * np.zeros(0),
    "fixed mask": lambda x: x[FIXED > 0.5],
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_recording_is_not_replayed_for_a_length_that_it_does_not_hold_for(name):
    f = LOOKALIKES[name]
    jitted = rp.jit(lambda x, other: (other.sum(), f(x)))
    for n, m in [(20, 30), (20, 31), (20, 32), (20, 33), (40, 34), (19, 35), (60, 36), (20, 37), (21, 38)]:
        x = RNG.normal(size=n)
        assert_same(outcome(lambda: jitted(x, np.ones(m))[1]), outcome(f, x))


def test_lengths_that_must_agree_are_compared_in_every_call():
    def f(x, y):
        return (x * y).sum() + x[y > 0].sum()

    jitted = rp.jit(f)
    for n, m in [*zip(LENGTHS, LENGTHS), (30, 31), (30, 1), (1, 30)]:
        x, y = RNG.normal(size=n), RNG.normal(size=m)
        assert_same(outcome(jitted, x, y), outcome(f, x, y))
    assert jitted.stats.replays >= len(LENGTHS) - 3


def test_a_call_that_needs_the_length_runs_for_real_in_the_end():
    def f(x):
        return np.sin(np.fft.rfft(np.exp(x)).real).sum()

    jitted = rp.jit(f, strict=True)
    for n in range(20, 60):
        x = RNG.normal(size=n)
        assert_same(jitted(x), f(x))
    assert jitted.stats.recordings <= 12


def test_a_mask_that_does_not_change_keeps_a_recording_for_each_dtype():
    jitted = rp.jit(lambda x: x[x > 0.5].mean())
    for dtype in [np.float32, np.float64] * 4:
        assert jitted(FIXED.astype(dtype)) == pytest.approx(FIXED[10:].mean())
    assert jitted.stats.recordings == 2


def test_draws_follow_the_length_of_their_parameters():
    def f(rng, x):
        return rng.normal(x).sum()

    jitted, ours, theirs = rp.jit(f), np.random.default_rng(1), np.random.default_rng(1)
    for n in LENGTHS:
        assert_same(jitted(ours, np.ones(n)), f(theirs, np.ones(n)))


def test_large_sums_serve_other_lengths():
    jitted = rp.jit(lambda x: (x * x).sum() + x.max())
    for n in (65_536, 66_000, 64_000, 70_001, 33_333):
        x = RNG.normal(size=n)
        assert_same(jitted(x), (x * x).sum() + x.max())
    assert jitted.stats.recordings == 3


def test_warnings_come_at_any_length():
    jitted = rp.jit(lambda x: np.log(x).sum() + x[x > 9].mean())
    for n in LENGTHS:
        jitted(np.linspace(1, 20, n))
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        jitted(np.linspace(0, 20, 77))
    with pytest.warns(RuntimeWarning) as heard:
        jitted(np.linspace(1, 2, 78))
    assert "Mean of empty slice" in str(heard[0].message)


def likelihood(p, x):
    seen = x[x > -1]
    return np.sum(-0.5 * ((seen - p[0]) / p[1]) ** 2 - np.log(p[1])) + (p[0] + x).sum() + np.mean(p[1] * x)


@pytest.mark.parametrize("outside", [False, True], ids=["jit(grad)", "grad(jit)"])
def test_gradients_serve_any_length(outside):
    jitted, p = rp.jit(likelihood if outside else rp.grad(likelihood)), np.array([0.3, 1.2])
    gradient = rp.grad(jitted) if outside else jitted
    for n in LENGTHS:
        x = RNG.normal(size=n)
        assert_same(gradient(p, x), eager_grad(likelihood)(p, x))
    assert jitted.stats.recordings <= 5 and jitted.stats.replays >= len(LENGTHS) - 5


@pytest.mark.parametrize(("f", "recordings"), [(lambda p, x: np.sin(p[0] * x[x > 0]).mean(), 5), (likelihood, 14)])
def test_tangents_are_right_at_any_length(f, recordings):
    jitted, p = rp.jit(lambda p, x: rp.jvp(lambda q: f(q, x), (p,), (np.ones(2),))[1]), np.array([0.3, 1.2])
    for n in LENGTHS:
        x = RNG.normal(size=n)
        assert_same(jitted(p, x), eager_grad(f)(p, x).sum())
    assert jitted.stats.recordings <= recordings


def test_a_gradient_in_a_loop_counts_the_terms_of_each_slice():
    def slopes(w, x):
        out = np.zeros(len(x))
        for i in range(2, len(x)):
            out[i] = rp.grad(lambda w, part: (w + part).sum())(w, x[:i])
        return out

    assert_same(rp.jit(slopes)(0.5, np.ones(400))[2:], np.arange(2.0, 400))


def binned(p, x):
    total = 0.0
    for k in range(len(x)):
        inside = (p[0] * x)[np.abs(x - k / len(x)) < 0.1]
        total += inside.mean() + p[1] * inside.std()
    return total


def looking_back(p, x):
    y = np.ones(len(x))
    for day in range(1, len(x)):
        past = np.flip(y[:day])
        y[day] = p[0] * np.mean(past * x[:day]) + p[1] * np.tanh(np.linalg.norm(past[:5]))
    return y.sum()


def on_a_graph(p, x):
    links, total = (np.arange(len(x)) * 7) % 400, 0.0
    for node in range(len(x) - 10):
        edges = slice(node, node + 2 + node % 9)
        total += np.average((p[0] * x)[links[edges]], weights=p[1] + x[edges])
    return total


def growing(p, x):
    kept = np.array([])
    for k in range(len(x)):
        kept = np.append(kept, np.sin(p[0] * x[k] + p[1] * kept.sum() / (k + 1)))
    return (kept * kept).sum()


def shrinking(p, x):
    left, total = p[0] * x, 0.0
    while left.min() < 0.15:
        left = left[left > left.min()]
        total += p[1] * left.mean()
    return total


def updating(p, x):
    z, alive = p[0] * x, x > 0
    while alive.sum() > 1300:
        z[alive] += 0.002 * p[1] * np.cos(z[alive])
        alive &= z < 0.7
    return z.sum()


@pytest.mark.parametrize("f", [binned, looking_back, on_a_graph, growing, shrinking, updating])
def test_loops_link_over_lengths_that_vary(f):
    args = np.array([0.7, 0.4]), RNG.random(2000)
    value, gradient = rp.jit(f, strict=True), rp.jit(rp.grad(f))
    for _ in range(2):
        assert_same(value(*args), f(*args))
    step = np.array([1e-7, -2e-7])
    difference = (f(args[0] + step, args[1]) - f(args[0] - step, args[1])) / 2
    assert gradient(*args) @ step == pytest.approx(difference, rel=1e-5)
    for jitted in (value, gradient):
        assert sum(loop.trips for loop in rp.explain(jitted).loops) > 300, rp.explain(jitted)


def test_a_loop_keeps_parts_of_any_length():
    def groups(x, labels):
        parts = []
        for label in range(300):
            parts.append(x[labels == label])
        return parts

    jitted, args = rp.jit(groups), (RNG.random(3000), RNG.integers(300, size=3000))
    assert_same(jitted(*args), groups(*args))
    assert rp.explain(jitted).loops[0].trips > 250


def test_a_loop_over_sequences_of_many_lengths_is_recorded_for_a_few():
    def filtered(x):
        level, y = 0.0, np.empty(len(x))
        for t in range(len(x)):
            level += 0.1 * (x[t] - level)
            y[t] = level
        return y - y.mean()

    jitted = rp.jit(filtered, strict=True)
    for n in range(300, 340):
        x = RNG.random(n)
        assert_same(jitted(x), filtered(x))
    assert jitted.stats.recordings <= 6, rp.explain(jitted)


WHOLE = {
    "spread": lambda p, x: np.sum(p[0] + x) * p[1],
    "mean": lambda p, x: np.mean((np.outer(x, WEIGHTS) @ p - x) ** 2) + np.tanh(p[0] * x).std(),
    "count": lambda p, x: np.sum(np.log1p((x - p[0]) ** 2)) + len(x * p[2]) * p[1],
}


@pytest.mark.parametrize("argnums", [0, 1])
@pytest.mark.parametrize("name", WHOLE)
def test_a_gradient_stays_in_one_region_at_any_length(name, argnums):
    f = WHOLE[name]
    jitted, plain = rp.jit(rp.grad(f, argnums), strict=True), rp.grad(f, argnums)
    for n in LENGTHS:
        x = RNG.normal(size=n)
        assert_same(jitted(WEIGHTS, x), plain(WEIGHTS, x))
    assert jitted.stats.recordings == len(rp.explain(jitted).regions) == 3


@pytest.mark.parametrize(
    "fixed",
    [lambda p: np.broadcast_to(p[0], (27,)), lambda p: p[0] + np.zeros((27, 27)), lambda p: p[0] + np.arange(27.0)],
)
def test_a_fixed_extent_is_not_taken_for_an_equal_length(fixed):
    def f(p, x):
        return fixed(p).sum() + (p[1] + x).sum() + fixed(p).mean()

    jitted = rp.jit(rp.grad(f))
    for n in LENGTHS:
        x = RNG.normal(size=n)
        assert_same(jitted(WEIGHTS, x), eager_grad(f)(WEIGHTS, x))


def test_a_reshape_of_any_length_is_a_view():
    def f(x):
        rows = x.reshape(-1, 2)
        rows[:, 1] += 1
        return rows.ravel()

    jitted = rp.jit(f, strict=True)
    for n in (20, 34, 28, 46, 45, 60):
        x = RNG.normal(size=n)
        y = x.copy()
        seen = outcome(jitted, x)
        assert_same((seen, x), (outcome(f, y), y))
        assert n % 2 or seen.base is x
    assert jitted.stats.replays == 2
