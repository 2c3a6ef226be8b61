"""The engine's solvers of differential equations: they take SciPy's steps, and leave no trace where they decline."""

import math
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.integrate import odeint, solve_ivp
from solver_checks import assert_close, differences

import reprise as rp
from reprise._libraries.scipy.integrate import engine, equations

P = np.array([1.3, 0.7])
TIMES = np.linspace(0, 2, 5)


@pytest.fixture
def solved(monkeypatch):
    """For each call of the engine, whether it has solved the problem."""
    outcomes, solve = [], engine._native.solve_equation

    def noting(*args):
        outcome = solve(*args)
        outcomes.append(outcome is not None)
        return outcome

    monkeypatch.setattr(engine._native, "solve_equation", noting)
    return outcomes


def oscillator(t, y, mu):
    return [y[1], mu * (1 - y[0] * y[0]) * y[1] - y[0] + t / 100]


def oscillators_jacobian(t, y, mu):
    return [[0, 1], [-2 * mu * y[0] * y[1] - 1, mu * (1 - y[0] * y[0])]]


def crossing(t, y, mu):
    return y[0]


def turning(t, y, mu):
    return y[1] + 0.1


turning.terminal, turning.direction = 2, -1


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "BDF", "Radau", "LSODA"])
def test_solve_ivp_has_scipys_steps_and_results(method, solved):
    is_implicit = not method.startswith(("RK", "DOP"))
    cases = [
        ((0, 4), 1.0, {}),
        ((0.5, -0.5), 1.0, {"t_eval": [0, -0.5], "first_step": 0.01, "atol": [1e-7, 1e-5]}),
        ((0, 20), 1.0, {"t_eval": range(20), "events": [crossing, turning], "max_step": 0.7}),
        ((0, 9), 40.0, {"t_eval": [9.0], "rtol": 1e-5} | ({"jac": oscillators_jacobian} if is_implicit else {})),
    ]
    for span, mu, options in cases:
        result = rp.jit(solve_ivp, strict=True)(oscillator, span, [2.0, 0], method, args=(mu,), **options)
        plain = solve_ivp(oscillator, span, [2.0, 0], method, args=(mu,), **options)
        assert type(result) is type(plain) and list(result) == list(plain)
        for name in ("nfev", "njev", "nlu", "status", "message", "success", "sol"):
            assert result[name] == plain[name] and type(result[name]) is type(plain[name])
        arrays = [[r.t, r.y, *(r.t_events or ()), *(r.y_events or ())] for r in (result, plain)]
        for seen, right in zip(*arrays, strict=True):
            np.testing.assert_allclose(seen, right, rtol=0, atol=1e-5, strict=True)
    assert solved == [True] * len(cases)


def test_odeint_has_scipys_results(solved):
    def f(mu, times, **options):
        return odeint(oscillator, [2, 0], times, (mu,), tfirst=True, **options)

    cases = [
        (1.0, [0, 0, 1, 1, 9], {}),
        (1.0, [0, -1], {"hmax": 0.1, "rtol": 1e-4}),
        (40.0, np.linspace(0, 70, 8), {"mxstep": 5000}),
        (40.0, [0, 9], {"Dfun": oscillators_jacobian, "rtol": 1e-4, "atol": 1e-4}),
    ]
    for mu, times, options in cases:
        np.testing.assert_allclose(rp.jit(f)(mu, times, **options), f(mu, times, **options), atol=1e-7, strict=True)
    assert solved == [True] * len(cases)


def test_a_change_to_what_the_function_reads_is_seen(solved):
    settings, table = {"rate": 1.0, "sign": -1}, np.ones(2)

    def f():
        return odeint(lambda y, t: settings["sign"] * settings["rate"] * table * y, [1.0, 1.0], [0, 1])[-1]

    jitted = rp.jit(f)
    for rate, sign in [(1.0, -1), (2.0, -1), (2.0, 1), (1.0, -1)]:
        settings.update(rate=rate, sign=sign)
        table[1] += 0.5
        assert_close(jitted(), f(), 1e-12)
    assert solved == [True] * 4


def counting(seen):
    return lambda t, y: seen.append(t) or -y


def counting_late(seen):
    return lambda t, y: -y if t < 1 else seen.append(len(seen)) or -y


def drawing(seen):
    rng = np.random.default_rng(0)
    seen.append(rng.bit_generator)
    return lambda t, y: -y + 1e-9 * rng.random()


def clipping(seen):
    def slope(t, y):
        y[y < 0.5] = 0.5
        return -y

    return slope


def filling(seen):
    out = np.zeros(1)
    seen.append(out)

    def slope(t, y):
        rate = 1.0 if t < 1 else 2.0
        out[:] += 1e-9
        return out - rate * y

    return slope


@pytest.mark.parametrize("make", [counting, counting_late, drawing, clipping, filling])
def test_a_function_with_effects_has_just_those_of_scipys_calls(make, solved):
    def outcome(solve):
        seen = []
        y = solve(make(seen), (0, 2), [1.0], "LSODA", [2]).y
        return y.round(12).tolist(), [getattr(x, "state", None) or np.asarray(x).tolist() for x in seen]

    jitted = rp.jit(solve_ivp)
    assert outcome(jitted) == outcome(jitted) == outcome(solve_ivp) and solved == [False, False]


def test_warnings_and_errors_are_scipys(solved):
    def outcome(f, *args):
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            try:
                result = f(*args).round(9).tolist()
            except (ValueError, RuntimeError) as error:
                result = repr(error)
        return result, [str(warning.message) for warning in heard]

    def f(slope, times, steps):
        return odeint(slope, [1.0], times, mxstep=steps)[:1]

    for args in [
        (lambda y, t: -y + 1 / (1 + np.exp(900 * np.float64(t))), [0, 1], 0),
        (lambda y, t: -y * math.sqrt(1 - t), [0, 2], 0),
        (lambda y, t: -y, [0, 2, 1], 0),
        (lambda y, t: -y, [0, 9], 3),
        (lambda y, t: [1.0, 2.0], [0, 1], 0),
    ]:
        assert outcome(rp.jit(f), *args) == outcome(f, *args)
    assert solved == [False] * 5


class Model:
    def __init__(self, p):
        self.p, self.rates = p, {"loss": float(p[1])}

    def slope(self, t, y):
        rates = np.zeros(2)
        for i in range(2):
            rates[i] = self.p[i] * y[1 - i] * (0.5 if t > 1 else 1.0) - self.rates["loss"] * y[i]
        return rates


def landing(p, **options):
    def ground(t, y):
        return y[0] + 0.1 * p[1]

    ground.terminal = True
    result = solve_ivp(lambda t, y: [y[1], -p[0] * y[0] - 1], (0, 9), [1, p[1]], events=ground, **options)
    return result.t[-1] + result.y[1, -1] * result.t_events[0][0] + result.y_events[0][0, 1]


def stiff(p, **options):
    slope = lambda t, y: [-p[0] * y[0] + y[1], 1e5 * (np.sin(p[1] * y[0]) - y[1])]
    return solve_ivp(slope, (0, 2), [1.0, 0.0], "LSODA", TIMES, **options).y.sum()


FITS = {
    "an instance": lambda p, **options: solve_ivp(Model(p).slope, (0, 2), [p[0], 1], t_eval=TIMES, **options).y.sum(),
    "the times": lambda p, **options: odeint(lambda y, t: np.sin(t) - y * y, 1.0, p[0] * TIMES + p[1], **options).sum(),
    "a kink": lambda p, **options: odeint(lambda y, t: -p[0] * max(y[0], p[1]), 1.0, TIMES, **options).sum(),
    "an event": landing,
    "stiff": stiff,
}


@pytest.mark.parametrize("name", FITS)
def test_a_derivative_comes_from_the_engine(name, solved):
    f = lambda p: FITS[name](p, rtol=1e-7, atol=1e-9)
    right = differences(lambda p: FITS[name](p, rtol=1e-11, atol=1e-12), P, 1e-3)
    fit = rp.jit(rp.value_and_grad(f), strict=True)
    fit(1.1 * P)
    value, gradient = fit(P)
    assert_close(gradient, right, 1e-5)
    assert_close(rp.jacfwd(f)(P), right, 1e-5)
    assert value == pytest.approx(f(P), rel=1e-7) and solved == [True] * 3


MOVING_JUMPS = {
    "on a path that SciPy steps over": lambda t, y, p: (1.0 if t > 5 + p / 10 else 2.0) if 4.8 < t < 5.4 else 0.0,
    "of a pole and a kink": lambda t, y, p: 1 + 1e-3 * np.sqrt((t - p) ** 2) * (1 / (t - p)),
    "of a pole that levels off": lambda t, y, p: 1 + 1e-3 * np.arctan(1 / (y[0] - 101 - p)),
    "of a remainder": lambda t, y, p: 1e-3 * ((t + p) % 7),
}


@pytest.mark.parametrize("name", MOVING_JUMPS)
def test_the_engine_declines_a_jump_that_moves(name, solved, monkeypatch):
    def stop(*args):
        raise NotImplementedError

    monkeypatch.setattr(equations, "_followed_solve", stop)
    f = lambda p: solve_ivp(MOVING_JUMPS[name], (0, 10), [100.0], args=(p,)).y[0, -1]
    with pytest.raises(NotImplementedError):
        rp.grad(f)(0.5)
    assert solved == [False]


def test_threads_share_the_recordings_of_a_function():
    def f(rate):
        return odeint(lambda y, t: -rate * y * (1.0 if t < 1 else 2.0), 1.0, [0, 2])[-1, 0]

    with ThreadPoolExecutor(3) as pool:
        assert_close(list(pool.map(rp.jit(f), TIMES.tolist() * 2)), np.exp(-3 * np.tile(TIMES, 2)), 1e-6)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
def test_a_long_solve_takes_signals():
    def ring(*_):
        raise TimeoutError

    forever = rp.jit(lambda end: solve_ivp(lambda t, y: [y[1], -y[0]], (0, end), [1, 0], t_eval=[end], max_step=0.1))
    forever(1.0)
    before = signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(TimeoutError):
            forever(1e12)
    finally:
        signal.signal(signal.SIGALRM, before)
