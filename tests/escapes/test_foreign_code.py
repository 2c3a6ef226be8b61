"""Followed values that foreign code gets at without being handed them."""

import contextvars
import dataclasses
import sys
import threading
import types
import weakref

import numpy as np
import pytest
from derivatives import X, assert_refused, assert_right, each_of, every_way
from scipy.integrate import quad, quad_vec
from scipy.optimize import brentq

import reprise as rp

settings = sys.modules["escaped_settings"] = types.ModuleType("escaped_settings")
variable, local = contextvars.ContextVar("rate"), threading.local()
rate = total = 0.0


class Base:
    rate, fixed = 0.0, 2.0


class Model(Base):
    def __call__(self, t):
        return self.slope() * t

    def slope(self):
        return self.rate

    @classmethod
    def line(cls, t):
        return cls.rate * t


class ReadsGlobal:
    def __call__(self, t):
        return rate * t


class Holder:
    pass


holder = Holder()
reference = weakref.ref(holder)


def imports(t):
    import escaped_settings

    return escaped_settings.rate * t


def has_attribute(t):
    return has_attribute.rate * t


def set_global(value):
    global rate
    rate = value


PLACES = {
    "class": (lambda k: setattr(Base, "rate", k), lambda t: Base.rate * t),
    "base class": (lambda k: setattr(Base, "rate", k), Model()),
    "class method": (lambda k: setattr(Base, "rate", k), Model.line),
    "computed name": (lambda k: setattr(Base, "rate", k), lambda t: getattr(Base, "RATE".lower()) * t),
    "module": (lambda k: setattr(settings, "rate", k), lambda t: settings.rate * t),
    "import": (lambda k: setattr(settings, "rate", k), imports),
    "global of a method": (set_global, ReadsGlobal()),
    "globals()": (set_global, lambda t: globals()["RATE".lower()] * t),
    "context variable": (variable.set, lambda t: variable.get() * t),
    "thread-local": (lambda k: setattr(local, "rate", k), lambda t: local.rate * t),
    "function attribute": (lambda k: setattr(has_attribute, "rate", k), has_attribute),
    "weak reference": (lambda k: setattr(holder, "rate", k), lambda t: reference().rate * t),
}


@every_way
@each_of(PLACES)
def test_a_callback_that_reads_a_followed_value_is_refused(f, gradient_of):
    keep, callback = f
    assert_refused(gradient_of(lambda x: (keep(x[0]), quad_vec(callback, 0, 1)[0] + x[1])[1]), np.array, __file__)


@each_of(PLACES)
def test_vmap_runs_it_for_each_example_or_refuses_the_write(f):
    keep, callback = f
    mapped = rp.vmap(lambda k: (keep(k), quad_vec(callback, 0, 1)[0])[1])
    try:
        np.testing.assert_allclose(mapped(X), X / 2)
    except ValueError as error:
        assert "the examples go different ways" in str(error)


def test_a_callback_that_is_copied_with_other_globals_can_be_made_again():
    keep, callback = PLACES["global of a method"]
    slope = rp.jit(rp.grad(lambda k: (keep(k), quad(callback, 0, np.float64(2))[0])[1]))
    assert [slope(3.0), slope(4.0)] == pytest.approx([2, 2])
    assert not [note for note in rp.explain(slope).notes if "made again" in note.reason]


UNCOPIED = ("import", "globals()", "context variable", "thread-local", "function attribute", "weak reference")


@pytest.mark.parametrize("place", PLACES)
def test_a_solver_with_a_rule_finds_it_there_or_says_that_it_cannot_copy_it(place):
    keep, callback = PLACES[place]
    slope = rp.grad(lambda k: (keep(k), quad(callback, 0, np.float64(2))[0])[1])
    if place in UNCOPIED:
        with pytest.raises(TypeError, match="cannot be copied"):
            slope(3.0)
    else:
        assert slope(3.0) == pytest.approx(2)


@every_way
def test_a_callback_that_reads_other_attributes_is_free(gradient_of):
    def f(x):
        Base.rate = settings.rate = x[0]
        settings.fixed = 0.5
        return x @ x * brentq(lambda t: t - Base.fixed * settings.fixed, 0, 2)

    assert_right(gradient_of(f), np.array, 2 * X)


def callback_stores(x):
    def callback(t):
        Base.rate = x[0] * t
        return t

    quad_vec(callback, 0, 1)
    return Base.rate


def squares_in_place(x):
    y = x.copy()
    with np.nditer(y, op_flags=["readwrite"]) as items:
        for item in items:
            item[...] = item * item
    return y.sum()


def writes_what_was_there(x):
    y = X.copy()
    for index, item in enumerate(np.nditer(y, op_flags=["readwrite"])):
        item[...] = x[index]
    return y @ x


def allocates(x):
    with np.nditer([x, None]) as items:
        for source, target in items:
            target[...] = source**2
        return items.operands[1].sum()


def buffers(x):
    y = np.zeros(3, np.float32)
    with np.nditer(y, ["buffered", "external_loop"], ["readwrite"], ["f8"], casting="same_kind") as items:
        for chunk in items:
            chunk[...] = x
    return y.sum()


def writes_by_position(x):
    y = np.zeros(3)
    items = np.nditer(y, ["c_index"], ["writeonly"])
    while not items.finished:
        items[0] = x[items.index]
        items.iternext()
    return y.sum()


def class_body(x):
    class Derived:
        double = 2 * x[0]

    return Derived.double


def dataclass_body(x):
    @dataclasses.dataclass
    class Derived:
        squares: tuple = tuple(value * value for value in x)

    return Derived().squares[0]


@every_way
@each_of([callback_stores, buffers, writes_by_position, class_body, dataclass_body])
def test_what_foreign_code_stores_is_refused(f, gradient_of):
    assert_refused(gradient_of(lambda x: f(x) + x[1]), np.array, __file__)


def class_with_methods(x):
    class Energy:
        weights = np.ones(3)

        def __call__(self):
            return self.weights @ x**2

    return Energy()()


def class_with_constants(x):
    class Parameters:
        point, one, pi = x, 1.0, np.pi

    return Parameters.point @ x * Parameters.one * (Parameters.pi / np.pi)


def iterates_for_indices(x):
    items = np.nditer(x, ["multi_index"])
    return sum(x[items.multi_index] ** 2 for _ in items)


@every_way
@each_of([class_with_methods, class_with_constants, iterates_for_indices])
def test_what_foreign_code_only_passes_on_is_free(f, gradient_of):
    assert_right(gradient_of(f), np.array, 2 * X)


@every_way
@each_of([squares_in_place, writes_what_was_there, allocates])
def test_the_items_of_an_iterator_are_followed(f, gradient_of):
    assert_right(gradient_of(f), np.array, 2 * X)


@every_way
def test_the_elements_that_do_not_reach_the_result_need_no_derivative(gradient_of):
    assert_right(gradient_of(lambda x: np.concatenate([np.i0(x), x * x])[3:].sum()), np.array, 2 * X)
    with pytest.raises(TypeError, match="i0"):
        gradient_of(lambda x: np.concatenate([np.i0(x), x * x])[2:].sum())(X)
