"""rp.Function, Tensor.backward and rp.check_grads."""

import dataclasses
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reprise as rp


class Cube(rp.Function):
    def forward(self, x):
        self.save(x)
        return x**3

    def backward(self, g):
        return 3 * self.saved[0] ** 2 * g

    def jvp(self, t):
        return 3 * self.saved[0] ** 2 * t


class SumAndProduct(rp.Function):
    def forward(self, a, b):
        self.save(a, b)
        return a + b, a * b

    def backward(self, g_sum, g_product):
        a, b = self.saved
        return g_sum + g_product * b, g_sum + g_product * a


def custom(forward, backward=None):
    methods = {"forward": staticmethod(forward)} | ({"backward": staticmethod(backward)} if backward else {})
    return type("Custom", (rp.Function,), methods)()


def leaf(value, dtype=None):
    tensor = rp.asarray(value, dtype)
    tensor.requires_grad = True
    return tensor


def test_cube_has_its_own_derivatives_to_any_order():
    assert Cube()(2.0) == 8
    assert rp.grad(Cube())(2.0) == 12
    assert rp.grad(rp.grad(Cube()))(3.0) == 18
    assert rp.grad(rp.grad(rp.grad(Cube())))(3.0) == 6
    assert rp.jvp(Cube(), (2.0,), (0.5,)) == (8, 6)
    assert rp.jvp(rp.grad(Cube()), (3.0,), (1.0,)) == (27, 18)
    assert rp.grad(lambda x: rp.jvp(Cube(), (x,), (1.0,))[1])(3.0) == 18


def test_the_custom_rule_is_used_and_not_the_true_derivative():
    wrong = custom(lambda x: x * x, lambda g: g * 7)
    assert rp.grad(wrong)(2.0) == 7
    assert_array_equal(rp.vmap(rp.grad(wrong))(rp.ones(3)), [7, 7, 7])
    assert_array_equal(rp.grad(lambda x: rp.vmap(wrong)(x).sum())(rp.ones(3)), [7, 7, 7])
    assert_array_equal(rp.jacobian(wrong)(rp.ones(2)), 7 * np.eye(2))


def test_saved_values_follow_a_batch():
    x = rp.asarray([1.0, 2.0, 3.0])
    assert_array_equal(rp.vmap(rp.grad(Cube()))(x), [3, 12, 27])
    assert_array_equal(rp.grad(lambda x: rp.vmap(Cube())(x).sum())(x), [3, 12, 27])


def test_an_instance_is_reusable():
    cube = Cube()
    assert rp.grad(lambda x: cube(cube(x)))(2.0) == 9 * 2**8
    assert cube.saved == ()


def test_the_copy_keeps_slots_and_frozen_fields():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Cube):
        factor: float

        def backward(self, g):
            return self.factor * self.saved[0] * g

    class Slotted(Cube):
        __slots__ = ("factor",)
        backward = Frozen.backward

    slotted = Slotted()
    slotted.factor = 7.0
    assert (rp.grad(Frozen(5.0))(2.0), rp.grad(slotted)(2.0)) == (10, 14)


def test_forward_gets_tensors_and_is_not_tracked():
    seen = []
    custom(lambda *inputs: seen.extend([*inputs, inputs[0] * 2]) or inputs[0])(leaf(1.0), 2.0, np.ones(2))
    assert all(isinstance(value, rp.Tensor) for value in seen)
    assert seen[-1].creator is None


def test_forward_may_use_numpy():
    sine = custom(lambda x: rp.asarray(np.sin(np.asarray(x))), lambda g: g * 5)
    assert rp.value_and_grad(sine)(0.0) == (0, 5)


@pytest.mark.parametrize("result", [1.0, np.ones(2), [rp.ones(2)], (rp.ones(2), None), None], ids=repr)
def test_forward_must_return_tensors(result):
    with pytest.raises(TypeError, match="Custom"):
        custom(lambda x: result)(1.0)


def test_saved_values_survive_later_writes():
    def f(x):
        y = x * 1
        z = Cube()(y)
        y += 10
        return z

    assert rp.grad(f)(2.0) == 12


def test_a_saved_output_is_differentiable_again():
    class Exp(rp.Function):
        def forward(self, x):
            y = rp.exp(x)
            self.save(y)
            return y

        def backward(self, g):
            return g * self.saved[0]

    assert_allclose(rp.grad(rp.grad(Exp()))(1.0), np.e)


def test_label_defaults_to_the_class_name():
    class Named(Cube):
        label = "mine"

    assert (Cube().label, Cube()(leaf(1.0)).creator.label, Named()(leaf(1.0)).creator.label) == ("Cube", "Cube", "mine")


def test_an_unused_output_gets_zeros():
    assert rp.grad(lambda a, b: SumAndProduct()(a, b)[1], (0, 1))(2.0, 5.0) == (5, 2)


def test_none_means_no_gradient():
    assert rp.grad(custom(lambda a, b: a * b, lambda g: (g, None)), (0, 1))(2.0, 5.0) == (1, 0)


def test_a_wrong_count_or_shape_of_gradients_is_refused():
    with pytest.raises(ValueError, match="Custom.*(2.*1|1.*2)"):
        rp.grad(custom(lambda a, b: a * b, lambda g: g))(2.0, 5.0)
    with pytest.raises(ValueError, match=r"Custom.*input 1") as caught:
        rp.grad(custom(lambda a, b: a * b.sum(), lambda g: (g, rp.ones(2))), 1)(2.0, rp.ones(3))
    assert "(2,)" in str(caught.value) and "(3,)" in str(caught.value)


def test_gradients_are_cast_to_the_input_dtype():
    gradient = rp.grad(custom(lambda x: x * 2, lambda g: rp.asarray(2, rp.int64)))(rp.asarray(1, rp.float32))
    assert (gradient.dtype, gradient) == (rp.float32, 2)


def test_a_missing_rule_is_named_when_it_is_needed():
    f = custom(lambda x: x * 2)
    assert f(leaf(1.0)) == 2
    with pytest.raises(NotImplementedError, match="Custom"):
        rp.grad(f)(1.0)
    with pytest.raises(NotImplementedError, match="Custom"):
        rp.jvp(f, (1.0,), (1.0,))


def test_an_exception_in_backward_reaches_the_caller_and_leaves_no_trace():
    with pytest.raises(ZeroDivisionError):
        rp.grad(custom(lambda x: x * 2, lambda g: 1 / 0))(1.0)
    assert rp.grad(Cube())(2.0) == 12


def test_an_application_is_freed_with_its_outputs():
    y = Cube()(leaf(2.0))
    application = weakref.ref(y.creator)
    del y
    gc.collect()
    assert application() is None


def test_backward_adds_into_grad_until_it_is_reset():
    x, constant = leaf(3.0), rp.asarray(2.0)
    assert x.grad is None
    (x * x * constant + x).backward()
    assert (x.grad, constant.grad) == (13, None)
    Cube()(x).backward()
    assert x.grad == 40
    x.grad = None
    (x * 2).backward()
    assert x.grad == 2


def test_backward_needs_a_seed_of_the_right_shape():
    x = leaf([1.0, 2.0])
    for seed in (None, rp.ones(3), 1.0):
        with pytest.raises(ValueError, match=r"\(2,\)"):
            (x * x).backward(seed)
    (x * x).backward(grad=np.array([1.0, 10.0]))
    assert_array_equal(x.grad, [2, 40])


def test_a_training_loop_updates_leaves_under_no_grad():
    w = leaf([1.0, -2.0])
    for _ in range(2):
        (w * w).sum().backward()
        with rp.no_grad():
            assert w.requires_grad
            w -= 0.25 * w.grad
        w.grad = None
    assert (w.tolist(), w.requires_grad) == ([0.25, -0.5], True)


def test_depth_is_not_bounded_by_the_call_stack():
    x = y = leaf(1.0)
    for step in range(100_000):
        y = y + x if step % 20 else custom(lambda a: a + 0, lambda g: g)(y) + x
    y.backward()
    del y
    assert x.grad == 100_001


def test_creator_name_and_label():
    x = leaf([1, 2, 3, 4], rp.float32)
    y = rp.tanh(x)
    assert (x.creator, rp.tanh(rp.ones(2)).creator) == (None, None)
    assert (y.creator.label, y.creator is y.creator) == ("tanh", True)
    assert y.creator.inputs[0] is x
    assert isinstance(Cube()(x).creator, Cube) and Cube()(x).creator.inputs[0] is x
    assert (x.name, x.label, x[0].label) == (None, "(4,), float32", "float32")
    x.name = "x"
    assert x.name == "x"


def test_check_grads_passes_right_rules_and_leaves_arguments_alone():
    arguments = ({"w": np.array([0.5, 2.0], np.float32), "n": 3}, rp.asarray(1.5))
    rp.check_grads(lambda p, s: {"y": Cube()(p["w"] * s) * p["n"]}, arguments, order=2)
    rp.check_grads(SumAndProduct(), (1.0, 2.0), order=2)
    assert (arguments[0]["w"].tolist(), arguments[1].item(), arguments[1].creator) == ([0.5, 2.0], 1.5, None)


def test_check_grads_names_the_argument_and_the_error():
    wrong = custom(lambda x: x * 2, lambda g: g * 2.5)
    with pytest.raises(AssertionError, match=r"1/w.*0\.5"):
        rp.check_grads(lambda a, p: a + wrong(p["w"]), (1.0, {"w": 2.0}))
    with pytest.raises(AssertionError, match="nan"):
        rp.check_grads(custom(lambda x: x * 2, lambda g: g * np.nan), (1.0,))


def test_check_grads_finds_a_wrong_second_derivative():
    class Frozen(Cube):
        def backward(self, g):
            return 3 * rp.stop_gradient(self.saved[0]) ** 2 * g

    rp.check_grads(Frozen(), (2.0,))
    with pytest.raises(AssertionError, match="order 2"):
        rp.check_grads(Frozen(), (2.0,), order=2)


def test_check_grads_finds_a_wrong_jvp_and_a_transposed_gradient():
    class WrongTangent(Cube):
        def jvp(self, t):
            return t

    with pytest.raises(AssertionError, match="forward-mode"):
        rp.check_grads(WrongTangent(), (2.0,))
    with pytest.raises(AssertionError, match="'0'"):
        rp.check_grads(custom(lambda x: x.T * 1, lambda g: g), (rp.eye(2),))


def test_forward_cannot_write_to_an_input_that_is_being_differentiated():
    class Double(rp.Function):
        def forward(self, x):
            x *= 2
            return x

    def f(x):
        y = x + 1
        with pytest.raises(ValueError, match="read-only"):
            Double()(y)
        y += x
        return y.sum()

    assert rp.grad(f)(rp.ones(2)).tolist() == [2, 2]
    assert Double()(rp.ones(2)).tolist() == [2, 2]
