"""Integrals and differential equations by `scipy.integrate`. Their derivatives are those of the true solutions."""

import math
import warnings

import numpy as np
import pytest
from scipy import integrate, special
from scipy.integrate import odeint, quad, solve_ivp
from solver_checks import assert_close, check_gradient, check_jit, check_others

import reprise as rp

P = np.array([1.3, 0.7])
TIMES = np.linspace(0.1, 1, 4)
GRID = np.linspace(0, 1, 8) ** 2


def logistic(t, y, rate):
    return rate * y * (1 - y)


def solved(t, p):
    return 1 / (1 + (1 / p[1] - 1) * np.exp(-p[0] * t))


def crossing(t, y, rate):
    return y[0] - 0.85


def stopping(t, y, rate):
    return y[0] - 0.8


stopping.terminal = True


def time_of(level, p):
    return np.log((1 / p[1] - 1) / (1 / level - 1)) / p[0]


def run(p, span=(0, 1), **options):
    return solve_ivp(logistic, span, [p[1]], args=(p[0],), **options)


def at_times(p):
    return solved(TIMES, p).sum()


EQUATIONS = {
    **{
        method: (lambda p, method=method: run(p, method=method, t_eval=TIMES).y.sum(), at_times)
        for method in ("RK45", "RK23", "DOP853", "Radau", "BDF", "LSODA")
    },
    "both ends": (lambda p: run(p, (p[1] - 1, p[0])).y[0, -1], lambda p: solved(p[0] - p[1] + 1, p)),
    "backwards": (lambda p: run(p, (0, -1), t_eval=-TIMES * p[1]).y.sum(), lambda p: solved(-TIMES * p[1], p).sum()),
    "dense": (lambda p: run(p, dense_output=True, vectorized=True).sol(TIMES).sum(), at_times),
    "event": (lambda p: run(p, events=crossing, t_eval=TIMES, rtol=1e-8).t_events[0][0], lambda p: time_of(0.85, p)),
    "terminal": (lambda p: run(p, events=[crossing, stopping], rtol=1e-8).t[-1], lambda p: time_of(0.8, p)),
    "odeint": (lambda p: odeint(lambda y, t: logistic(t, y, p[0]), p[1], np.r_[0, TIMES])[1:].sum(), at_times),
}


@pytest.mark.parametrize("name", EQUATIONS)
def test_an_equation(name):
    f, exact = EQUATIONS[name]
    check_jit(f, P)
    check_gradient(f, P, 1e-5, exact)
    if name in ("RK45", "both ends", "dense", "terminal", "odeint"):
        check_others(f, P, 1e-5, exact)


def test_the_result_is_scipys():
    def parts(p):
        result = run(p, t_eval=TIMES)
        return result.y.sum(), result

    plain = run(P, t_eval=TIMES)
    for result in (rp.jit(parts)(P)[1], rp.grad(parts, has_aux=True)(P)[1]):
        assert type(result) is type(plain) and result.keys() == plain.keys()
        assert (result.nfev, result.message, result.status) == (plain.nfev, plain.message, plain.status)
        np.testing.assert_allclose(result.y, plain.y, rtol=1e-12)


class Settings:
    push = 0.0


def kept_on_a_class(push):
    Settings.push = push
    return lambda t, y: Settings.push * np.cos(40 * t)


AT_REST = {
    "RK45": (lambda p: solve_ivp(lambda t, y: p - 5 * y, (0, 10), [0.0]).y[0, -1], 0.2),
    "odeint": (lambda p: odeint(lambda y, t: p * np.cos(40 * t), [0.0], [0, 3])[-1, 0], math.sin(120) / 40),
    "the start": (lambda p: solve_ivp(lambda t, y: [y[1], -400 * y[0]], (0, 2), [p, 0]).y[0, -1], math.cos(40)),
    "unstable": (lambda p: solve_ivp(logistic, (0, 20), [p], args=(1.0,), method="BDF").y[0, -1], math.exp(20)),
    "on a class": (lambda p: odeint(kept_on_a_class(p), [0.0], [0, 3], tfirst=True)[-1, 0], math.sin(120) / 40),
    "an integrand": (lambda p: quad(lambda x: 1 + p * math.sin(200 * x), 0, 1)[0], (1 - math.cos(200)) / 200),
}


@pytest.mark.parametrize("name", AT_REST)
def test_a_derivative_is_right_where_the_value_needs_few_steps(name):
    f, right = AT_REST[name]
    assert rp.jit(rp.grad(f))(0.0) == pytest.approx(right, rel=2e-2 if name == "unstable" else 1e-4)


def test_a_stiff_equation():
    def robertson(p, **options):
        def rates(t, y):
            slow, fast = p[0] * 0.03 * y[0] - 1e4 * y[1] * y[2], p[1] * 4e7 * y[1] ** 2
            return [-slow, slow - fast, fast]

        return solve_ivp(rates, (0, 1e3), [1, 0, 0], method="LSODA", t_eval=[1, 1e3], **options).y[0].sum()

    check_gradient(lambda p: robertson(p, atol=1e-9), P, 1e-4, lambda p: robertson(p, rtol=1e-12, atol=1e-14))


@pytest.fixture
def declined(monkeypatch):
    """The engine's solvers decline every problem, as they do one whose function has effects."""
    monkeypatch.setattr(rp._core.capture, "solve_equation", lambda *args: None)


@pytest.mark.parametrize("name", ["RK45", "DOP853", "backwards", "terminal"])
def test_an_equation_that_the_engine_declines(name, declined):
    f, exact = EQUATIONS[name]
    check_gradient(f, P, 1e-5, exact)


def test_the_steps_of_a_fit_link(declined):
    slope = rp.jit(rp.grad(lambda p: run(p, (0, 9), t_eval=TIMES, rtol=1e-10, atol=1e-12).y.sum()), strict=True)
    for _ in range(4):
        slope(P)
    assert sorted(loop.trips for loop in rp.explain(slope).loops)[-2] > 100


def switched(p, at):
    return solve_ivp(lambda t, y: -y * (p if t < at else 0.2), (0, 2), [1.0]).y[0, -1]


def test_a_jump_is_right_if_it_stands_still_and_an_error_if_it_moves():
    assert rp.jit(rp.grad(switched))(0.5, 0.7) == pytest.approx(-0.7 * math.exp(-0.35 - 0.26), rel=1e-3)
    for rate in (0.5, 0.205):
        with pytest.raises(TypeError, match="right-hand side jumps"):
            rp.jit(rp.grad(switched, 1))(rate, 0.7)
    with pytest.raises(TypeError, match="right-hand side jumps"):
        rp.jit(rp.grad(lambda p: odeint(lambda y, t: np.where(y < 1, p, 1.0), [0.0], [0, 2])[-1, 0]))(1.5)
    with pytest.raises(TypeError, match="moves with a differentiated value"):
        rp.jit(rp.grad(lambda p: quad(lambda x: x if x < p else 2.0, 0, 1)[0]))(0.3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_failure_is_an_error_only_if_it_reaches_the_result():
    def f(p, checks):
        result = solve_ivp(lambda t, y: p * y * y, (0, 2), [1.0], method="DOP853", rtol=0.1)
        return 2 * p if checks and not result.success else result.y[0, -1]

    slope = rp.jit(rp.grad(f))
    assert slope(1.0, True) == 2
    with pytest.raises(TypeError, match="failed before the end"):
        slope(1.0, False)


def test_what_no_second_integration_can_repeat_is_an_error():
    def by_hand(push):
        solver = integrate.RK45(lambda t, y: push - 5 * y, 0, [0.0], 10)
        while solver.status == "running":
            solver.step()
        return solver.y[0]

    def with_memory(rate):
        latest = [0.0]

        def slope(y, t):
            latest[0] = max(latest[0], float(t))
            return rate * latest[0]

        return odeint(slope, [0.0], [0, 1])[-1, 0]

    with pytest.raises(TypeError, match="Use solve_ivp"):
        rp.grad(by_hand)(0.0)
    with pytest.raises(TypeError, match="keep a state"):
        rp.grad(with_memory)(1.0)


def test_the_examples_of_vmap_take_steps_of_their_own():
    f, rates = lambda rate: np.sum(run([rate, 0.1], (0, 9)).y), np.array([0.1, 9.0])
    assert_close(rp.vmap(f)(rates), [f(rate) for rate in rates], 1e-9)


INTEGRALS = {
    "one step": lambda p: quad(lambda x, k: np.exp(-k * x * x), p[0], p[1] / 2, args=p[1])[0],
    "many steps": lambda p: quad(lambda x: math.cos(15 * p[0] * x) / (p[1] + x), 0, 3, epsabs=1e-12)[0],
    "infinite": lambda p: quad(lambda x: np.exp(-p[0] * x * x), -np.inf, p[1], epsabs=1e-12)[0],
    "singular ends": lambda p: quad(lambda x: x * x / np.sqrt(p[0] ** 2 - x * x), -p[0], p[0])[0] * p[1],
    "a fixed jump": lambda p: quad(lambda x: p[1] * x if x < 0.4 else np.sin(x), 0, p[0], epsabs=1e-13, epsrel=1e-13)[
        0
    ],
    "points": lambda p: quad(lambda x: p[0] * x if x < p[1] else 2.0, 0, 1, points=[p[1]], full_output=1)[0],
    "weight": lambda p: quad(lambda x: x ** p[1], 1, 2, weight="sin", wvar=3 * p[0])[0],
    "dblquad": lambda p: integrate.dblquad(lambda y, x: np.exp(p[0] * x * y), 0, 1, 0, lambda x: p[1] * x)[0],
    "fixed_quad": lambda p: integrate.fixed_quad(lambda x, k: np.exp(k * x), 0, p[0], args=(p[1],), n=4)[0],
    "trapezoid": lambda p: integrate.trapezoid(np.exp(np.outer(GRID, p)), GRID * p[0], axis=0).prod(),
    "cumulative": lambda p: integrate.cumulative_trapezoid(np.exp(np.outer(GRID, p)), dx=p[1], axis=0, initial=0)[
        3:
    ].sum(),
    "simpson": lambda p: (
        integrate.simpson(np.exp(p[0] * GRID), x=GRID * p[1]) * integrate.simpson(GRID[1:] * p[0], dx=p[1])
    ),
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_an_integral(name):
    check_jit(INTEGRALS[name], P)
    check_gradient(INTEGRALS[name], P)
    if name in ("one step", "infinite", "fixed_quad", "trapezoid", "cumulative", "simpson"):
        check_others(INTEGRALS[name], P)


def test_a_tail_that_overflows():
    planck = lambda t: quad(lambda x: x**3 / np.expm1(x / t), 0, np.inf)[0]
    with np.errstate(over="ignore"):
        assert rp.jit(rp.grad(planck))(1.0) == pytest.approx(4 * math.pi**4 / 15)
    gamma = lambda s: quad(lambda x: x ** (s - 1) * math.exp(-x), 0, np.inf)[0]
    assert rp.jit(rp.grad(gamma))(0.4) == pytest.approx(special.gamma(0.4) * special.digamma(0.4), rel=1e-5)


def test_quad_samples_and_warns_as_scipy_does():
    def f(k, a, b):
        tried = []
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            result = quad(lambda x: tried.append(x) or math.sin(k * x * x), a, b)
        return result, tried, [(warning.category, warning.lineno) for warning in heard]

    jitted = rp.jit(f)
    for args in [(1.0, 0, 1), (1.0, 1, 0), (0.0, 0, 1), (1.0, 2, 2), (9.0, 0, 3), (900.0, 0, 3), (math.nan, 0, 1)]:
        (result, *rest), (plain, *plain_rest) = jitted(*args), f(*args)
        np.testing.assert_allclose(result, plain, rtol=1e-13, atol=1e-15)
        assert rest == plain_rest and type(result[0]) is float


ADAPTIVE = [
    (lambda x, p: math.cos(30 * p * x) / (0.1 + x), 3, 0),
    (lambda x, p: x ** (p - 1) * math.exp(-x), 0, math.inf),
    (lambda x, p: 1 / (1 + abs(x) ** (1 + 3 * p)), -math.inf, 1),
    (lambda x, p: math.exp(-p * x * x) * math.cos(x + p), -math.inf, math.inf),
    (lambda x, p: (1 - x * x) ** (p - 0.9), -1, 1),
    (lambda x, p: x * (x < p), 0, 1),
    (lambda x, p: x ** (-2 * p), 0, 1),
    (lambda x, p: math.sin(9 * p * x) / x, 0, math.inf),
]


@pytest.mark.parametrize(("integrand", "a", "b"), ADAPTIVE)
def test_adaptive_quad_has_scipys_points_results_and_warnings(integrand, a, b):
    def f(p, tried):
        return quad(lambda x: tried.append(x) or integrand(x, p), a, b)

    def outcome(f, p):
        tried = []
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            return f(p, tried), tried, [str(warning.message) for warning in heard]

    jitted = rp.jit(f, strict=True)
    for p in np.random.default_rng(0).uniform(0.05, 1, 4).tolist():
        (result, *rest), (plain, *plain_rest) = outcome(jitted, p), outcome(f, p)
        assert rest == plain_rest and result == (pytest.approx(plain[0], rel=1e-13), pytest.approx(plain[1], rel=1e-6))


def test_a_loop_of_adaptive_integrals_links():
    rates = np.linspace(1, 2, 60)
    total = rp.jit(
        lambda k: sum([quad(lambda x, r: math.exp(-k * r * x), 0, np.inf, r)[0] for r in rates]), strict=True
    )
    for k in (1.0, 1.1, 1.2):
        assert total(k) == pytest.approx(np.sum(1 / (k * rates)))
    assert sum(region.runs for region in rp.explain(total).regions) < 100


def test_an_integral_over_a_dense_output():
    def f(p):
        path = solve_ivp(lambda t, y: -p * y, (1, 0), [1.0], "BDF", dense_output=True, rtol=1e-6, atol=1e-9).sol
        return quad(lambda t: path(t)[0], 0, 1, epsabs=1e-5)[0] + path(1.0)[0]

    value, slope = rp.value_and_grad(f)(1.0)
    assert value == pytest.approx(f(1.0), rel=1e-12) and slope == pytest.approx(1, rel=1e-5)


def test_a_long_list_of_followed_floats_becomes_an_array():
    def f(p):
        terms = [float(p) * k if k % 3 else 1.0 for k in range(300)]
        return np.array(terms) @ np.asarray(terms) + np.sum(terms * np.ones(300, np.float32))

    for x in (1.0, 2.0, 3.0):
        right = sum(2 * x * k * k + k for k in range(300) if k % 3)
        assert rp.grad(f)(x) == right and rp.jvp(f, (x,), (1.0,)) == (f(x), right)


def test_a_loop_of_integrals_links():
    ends = np.linspace(0.1, 1, 50)
    slope = rp.jit(rp.grad(lambda k: sum([quad(lambda x: np.exp(k * x), 0, end)[0] for end in ends])), strict=True)
    for _ in range(3):
        assert_close(slope(1.0), np.sum(np.exp(ends) * (ends - 1) + 1), 1e-12)
    assert rp.explain(slope).loops[0].trips > 100


def test_the_steps_of_a_fit_stay_linked_as_its_parameters_move(declined):
    def rates(t, z, a, b, c, d):
        return [a * z[0] - b * z[0] * z[1], d * z[0] * z[1] - c * z[1]]

    def misfit(p):
        return np.sum(solve_ivp(rates, (0, 15), [10.0, 5.0], args=tuple(p), t_eval=range(15), rtol=1e-8).y ** 2)

    fit, runs = rp.jit(rp.value_and_grad(misfit)), []
    for step in range(8):
        p = np.array([1.0, 0.1, 1.5, 0.075]) * (1 + step / 1e4)
        assert fit(p)[0] == pytest.approx(misfit(p))
        runs.append(sum(region.runs for region in rp.explain(fit).regions))
    assert sum(loop.trips for loop in rp.explain(fit).loops) > 1000 and 0 < runs[-1] - runs[-2] < 100
