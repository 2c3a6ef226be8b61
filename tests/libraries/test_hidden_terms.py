"""What a solver's samples do not show of a derivative: moving jumps and kinks, and values that are hard to nudge."""

import collections
import dataclasses
import math
import types

import numpy as np
import pytest
from scipy import optimize
from scipy.integrate import odeint, quad, solve_ivp

import reprise as rp


def end_of(f, y0=1.0, end=2.0):
    return odeint(f, [y0], [0, end], tfirst=True)[-1, 0]


MOVING = {
    "a small jump in time": (rp.grad, lambda p: end_of(lambda t, y: -y * (1 + 1e-5 * (t > p)))),
    "a small jump in the state": (rp.grad, lambda p: end_of(lambda t, y: -y * (1.0001 if y[0] > p else 1))),
    "a jump by division": (rp.grad, lambda p: end_of(lambda t, y: -1 - 0.1 * (y - p) / abs(y - p))),
    "a kink": (rp.hessian, lambda p: end_of(lambda t, y: -np.maximum(y, p))),
    "a small jump of an integrand": (rp.grad, lambda p: quad(lambda x: np.exp(x) + 1e-5 * (x > p), 0, 1.3)[0]),
    "at the middle": (rp.grad, lambda p: quad(lambda x: 1.0 if x < p else 0.0, 0, 1)[0]),
    "beyond the last point": (rp.grad, lambda p: quad(lambda x: x * (x < p), 0, 0.5005)[0]),
    "a kink at the middle": (rp.hessian, lambda p: quad(lambda x: abs(x - p), 0, 1)[0]),
}


@pytest.mark.parametrize("name", MOVING)
def test_what_moves_is_an_error(name):
    transform, f = MOVING[name]
    with pytest.raises(TypeError, match="moves with a differentiated value"):
        transform(f)(0.5)


def test_a_kink_is_right_for_a_first_derivative_or_if_it_stands_still():
    assert rp.grad(lambda p: end_of(lambda t, y: -np.maximum(y, p)))(0.5) == pytest.approx(-2 + math.log(2), rel=1e-5)
    forced = rp.hessian(lambda p: end_of(lambda t, y: -p * y * np.interp(t, [0, 0.7, 2], [0, 1, 0])))
    assert forced(0.5) == pytest.approx(math.exp(-0.5), rel=1e-4)


class Settings:
    push = 0.0

    def wave(self, t):
        return self.push * np.cos(40 * t)


@dataclasses.dataclass(slots=True)
class Slotted:
    push: float


config = types.ModuleType("config")


def on_a_class(push):
    Settings.push = push
    return lambda t: Settings.push * np.cos(40 * t)


def through_an_instance(push):
    Settings.push = push
    return Settings().wave


def in_a_module(push):
    config.push = push
    return lambda t: config.push * np.cos(40 * t)


def in_objects(push):
    table = collections.OrderedDict(first=Slotted(push))
    return lambda t: table["first"].push * np.cos(40 * t)


@pytest.mark.parametrize("keep", [on_a_class, through_an_instance, in_a_module, in_objects])
def test_the_error_is_controlled_wherever_a_value_is_kept(keep):
    def f(push):
        wave = keep(push)
        return quad(lambda x: 1 + wave(x), 0, 30)[0]

    assert rp.grad(f)(0.0) == pytest.approx(math.sin(1200) / 40)


def test_a_jump_that_a_class_moves_is_an_error():
    def f(onset):
        Settings.push = onset
        return quad(lambda x: 1.0 if x > Settings.push else 0.0, 0, 2)[0]

    with pytest.raises(TypeError, match="moves with a differentiated value"):
        rp.grad(f)(0.5)


def test_a_tiny_value_has_the_derivative_that_zero_has():
    def f(p):
        driven = solve_ivp(lambda t, y: p[0] * np.cos(90 * t) + p[1], (0, 3), [1.0]).y[0, -1]
        return driven + quad(lambda x: p[1] + p[0] * math.sin(200 * x), 0, 1)[0]

    right = [math.sin(270) / 90 + (1 - math.cos(200)) / 200, 4]
    np.testing.assert_allclose(rp.grad(f)(np.array([1e-13, 0.5])), right, atol=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [
        lambda start: optimize.newton(lambda x: x**3 - 2, start, maxiter=2, disp=False),
        lambda start: optimize.minimize(lambda v: (v[0] + v[1]) ** 2, [start, 0.0]).x[0],
    ],
)
def test_a_result_that_depends_on_its_start_is_an_error(f):
    with pytest.raises(TypeError, match="did not converge|singular"):
        rp.grad(f)(5.0)
