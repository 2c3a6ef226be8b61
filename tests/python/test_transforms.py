"""The transforms' options, trees, errors and nesting. `test_rules` checks each operation's own rules."""

import inspect
import itertools
import os
import pickle
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reprise as rp

Point = namedtuple("Point", "x y")


class Layer(rp.tree.Node):
    weight: rp.Tensor
    power: int = rp.tree.field(static=True, default=2)


def plain(result):
    return rp.tree.map(lambda leaf: leaf.tolist() if isinstance(leaf, rp.Tensor) else leaf, result)


def energy(x, scale=1.0):
    """A quartic."""
    return (scale * x**4).sum()


def test_gradients_have_the_structure_and_dtypes_of_the_argument():
    def f(p):
        return p["z"].x * p["z"].y + (p["a"][0].weight ** p["a"][0].power).sum()

    gradient = rp.grad(f)({"z": Point(2.0, np.array(3.0)), "a": [Layer(rp.ones(2, rp.float32)), None, 7.0]})
    assert plain(gradient) == {"z": Point(3, 2), "a": [Layer([2, 2]), None, 0]}
    assert (list(gradient), gradient["a"][0].weight.dtype) == (["z", "a"], rp.float32)


def test_argnums_keywords_and_aux():
    def f(a, label, b, *, scale):
        return a * b * scale, {"label": label, "sum": a + b}

    aux = {"label": "text", "sum": 5}
    assert plain(rp.grad(f, 2, has_aux=True)(2.0, "text", 3.0, scale=10)) == (20, aux)
    assert plain(rp.value_and_grad(f, (-1, 0), True)(2.0, "text", 3.0, scale=10)) == ((60, aux), (20, 30))
    assert np.asarray(rp.grad(f, has_aux=True)(2.0, "", 3.0, scale=1)[1]["sum"]) == 5


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: rp.grad(rp.sin)(rp.ones(2)), TypeError, r"scalar.*\(2,\)"),
        (lambda: rp.grad(lambda x: x > 0)(1.0), TypeError, "float scalar.*bool"),
        (lambda: rp.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: rp.grad(lambda x: None)(1.0), TypeError, "NoneType"),
        (lambda: rp.grad(rp.sin, has_aux=True)(1.0), TypeError, r"\(output, aux\)"),
        (lambda: rp.grad(rp.sin)(1), TypeError, "int64"),
        (lambda: rp.grad(lambda p: p[0])([1.0, "text"]), TypeError, "str"),
        (lambda: rp.grad(energy)(x=1.0), TypeError, "keyword"),
        (lambda: rp.grad(energy, (0, -1))(1.0), ValueError, "twice"),
        (lambda: rp.grad(energy, "x"), TypeError, "argnums"),
        (lambda: rp.grad(3), TypeError, "callable"),
        (lambda: rp.vjp(lambda x: [x], 1.0)[1]((1.0,)), ValueError, "cotangent.*list.*tuple"),
        (lambda: rp.vjp(rp.sin, rp.ones(2))[1](rp.ones(3)), ValueError, r"\(3,\)"),
        (lambda: rp.jvp(rp.sin, 1.0, 1.0), TypeError, "tuples"),
        (lambda: rp.jvp(rp.sin, (1.0,), (1.0, 2.0)), ValueError, "length 1.*length 2"),
        (lambda: rp.jvp(rp.sin, (rp.ones(2),), (rp.ones(3),)), ValueError, r"\(3,\)"),
        (lambda: rp.jvp(rp.sin, (rp.ones(2),), (rp.ones(2) * 1j,)), TypeError, "complex tangent"),
        (lambda: rp.vjp(rp.sin, rp.ones(2))[1](rp.ones(2) * 1j), TypeError, "is complex"),
        (lambda: rp.grad(np.sum)(np.ma.array([1.0, 2.0], mask=[0, 1])), TypeError, "MaskedArray.*np.asarray"),
        (lambda: rp.vmap(rp.add)(rp.ones(2), np.ma.array([1.0, 2.0])), TypeError, "MaskedArray"),
        (lambda: rp.vmap(rp.add)(rp.ones(2), rp.ones(3)), ValueError, "2.*3"),
        (lambda: rp.vmap(rp.add)(rp.ones(2), 1.0), ValueError, "None in in_axes"),
        (lambda: rp.vmap(rp.add, (0,))(rp.ones(2), rp.ones(2)), ValueError, "in_axes"),
        (lambda: rp.vmap(rp.sin, None)(rp.ones(2)), ValueError, "nothing to map"),
        (lambda: rp.vmap(rp.sin, "0"), TypeError, "in_axes"),
        (lambda: rp.vmap(rp.sin, out_axes=None)(rp.ones(2)), ValueError, "vmap"),
        (lambda: rp.vmap(rp.sin, out_axes=2)(rp.ones(2)), ValueError, "axis 2"),
        (lambda: rp.jacobian(rp.argmax)(rp.ones(2)), TypeError, "floats.*int64"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_trace(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()
    assert np.asarray(rp.grad(rp.sin)(0.0)) == 1


def test_a_constant_has_zero_derivatives():
    assert plain(rp.value_and_grad(lambda x: 2.0)(rp.ones(2))) == (2, [0, 0])
    assert plain(rp.jvp(lambda x: 2.0, (1.0,), (1.0,))) == (2, 0)


def test_nested_derivatives_do_not_confuse_their_variables():
    assert rp.grad(lambda x: x * rp.grad(lambda y: x + y)(x))(1.0) == 1
    assert rp.grad(lambda x: x * rp.jvp(lambda y: x * y, (x,), (1.0,))[1])(3.0) == 6
    assert_allclose(rp.grad(rp.grad(rp.grad(rp.grad(rp.sin))))(0.5), np.sin(0.5))


def test_gradients_do_not_share_memory():
    a, b = rp.grad(lambda a, b: (a + b).sum(), (0, 1))(rp.ones(2), rp.ones(2))
    a += 1
    assert plain((a, b)) == ([2, 2], [1, 1])


def test_a_pullback_is_reusable_and_keeps_its_values():
    x = rp.asarray([1.0, 2.0])
    output, pullback, aux = rp.vjp(lambda x, y: ({"p": x * x * y, "q": y}, "aux"), x, 3.0, has_aux=True)
    x += 100
    assert (plain(output), aux) == ({"p": [3, 12], "q": 3}, "aux")
    assert plain(pullback({"q": 1.0, "p": rp.ones(2)})) == ([6, 12], 6)
    assert plain(pullback({"q": 0.0, "p": np.array([1.0, 0.0])})) == ([6, 0], 1)


def test_jvp_takes_and_returns_trees():
    result = rp.jvp(lambda p: ([p["a"] * p["b"]], p["a"]), [{"a": 2.0, "b": 3.0}], [{"b": 10.0, "a": 1.0}], True)
    assert plain(result) == ([6], [23], 2)
    assert rp.jvp(rp.sin, (rp.ones((), rp.float32),), (1.0,))[1].dtype == rp.float32


def test_vmap_runs_its_function_once():
    shapes = []
    rp.vmap(rp.vmap(lambda x: shapes.append((x.shape, repr(x))) or x))(rp.ones((5, 4, 3)))
    assert shapes == [((3,), "Tensor(<batched>, shape=(3,), dtype=float64)")]


def test_vmap_axes_may_be_trees():
    def f(p, label, *, shift):
        return {"sum": p["w"] + p["b"] + shift, "shared": p["b"], "constant": 1.0, "label": label}

    mapped = rp.vmap(f, ({"w": 1, "b": None}, None), {"sum": -1, "shared": None, "constant": 0, "label": None})
    result = mapped({"w": np.arange(6).reshape(2, 3), "b": rp.asarray([10, 20])}, "text", shift=rp.arange(3))
    assert plain(result) == {
        "sum": [[10, 12, 14], [23, 25, 27]],
        "shared": [10, 20],
        "constant": [1] * 3,
        "label": "text",
    }


def test_vmap_over_no_examples():
    assert rp.vmap(rp.grad(energy))(rp.ones((0, 2))).shape == (0, 2)


def test_jacobian_and_hessian():
    x, w = rp.asarray([1.0, 2.0]), rp.arange(6.0).reshape(3, 2)
    assert_array_equal(rp.jacobian(lambda x: w @ x)(x), w)
    assert_array_equal(rp.jacobian(lambda w: w @ x)(w), np.einsum("ij,k->ijk", np.eye(3), x))
    assert plain(rp.hessian(energy)(x)) == [[12, 0], [0, 48]]
    assert rp.hessian(lambda x: w @ x**2)(x).shape == (3, 2, 2)


def test_jacobian_and_hessian_of_trees():
    def f(a, p):
        return {"u": a * a * p["b"], "v": a}, "aux"

    assert plain(rp.jacobian(f, (0, 1), True)(2.0, {"b": 3.0})) == ({"u": (12, {"b": 4}), "v": (1, {"b": 0})}, "aux")
    assert plain(rp.hessian(f, 0, True)(2.0, {"b": 3.0})) == ({"u": 6, "v": 0}, "aux")
    assert plain(rp.hessian(lambda p: p.x**2 * p.y)(Point(2.0, 3.0))) == Point(Point(6, 4), Point(4, 0))


LAYERS = {
    "grad": lambda f: rp.grad(lambda x: f(x).sum()),
    "jvp": lambda f: lambda x: rp.jvp(f, (x,), (rp.ones_like(x),))[1],
    "vmap": rp.vmap,
    "jit": rp.jit,
    "checkpoint": rp.checkpoint,
}


@pytest.mark.parametrize("order", list(itertools.permutations(LAYERS, 4)), ids="-".join)
def test_transforms_nest_in_any_order(order):
    f = lambda x: rp.exp(2 * x) * 3
    for name in order:
        f = LAYERS[name](f)
    for shift in range(3):
        x = np.array([0.1, 0.2]) + shift
        assert_allclose(f(rp.asarray(x)), 3 * 2 ** len({"grad", "jvp"} & set(order)) * np.exp(2 * x))


def test_stop_gradient():
    assert rp.grad(lambda x: x * rp.stop_gradient({"x": x, "n": 1})["x"])(3.0) == 3
    assert rp.jvp(lambda x: x * rp.stop_gradient(x), (3.0,), (1.0,))[1] == 3


def test_no_grad():
    def f(x):
        with rp.no_grad():
            constant = x * rp.grad(rp.square)(1.0)
        return constant * x + rp.no_grad()(rp.square)(x)

    assert rp.value_and_grad(f)(3.0) == (27, 6)
    x = rp.ones(())
    x.requires_grad = True
    with pytest.raises(KeyError), rp.no_grad():
        assert (x * x).creator is None
        raise KeyError
    assert (x * x).creator is not None


def test_checkpoint_runs_the_python_once():
    calls = []

    def block(x):
        calls.append(1)
        return rp.sin(rp.tanh(rp.exp(x)))

    assert (rp.grad(rp.checkpoint(block))(0.3), len(calls)) == (rp.grad(block)(0.3), 1)


PEAK_MEMORY = """
import resource, reprise as rp

def block(x):
    for _ in range(10):
        x = rp.sin(x)
    return x

def peak(block):
    def deep(x):
        for _ in range(10):
            x = block(x)
        return x.sum()

    rp.grad(deep)(rp.ones(200_000))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

print(peak(lambda x: x), peak(rp.checkpoint(block)), peak(block))
"""


@pytest.mark.skipif("REPRISE_SANITIZED" in os.environ, reason="a sanitizer keeps freed memory")
def test_checkpoint_saves_memory():
    # The shell's fork keeps this process's own peak out of the figures.
    printed = subprocess.check_output(["sh", "-c", '"$0" -c "$1"; exit', sys.executable, PEAK_MEMORY])
    idle, checkpointed, stored = map(int, printed.split())
    assert checkpointed - idle < (stored - idle) / 2


@pytest.mark.parametrize("name", "jit grad value_and_grad vmap jacobian hessian checkpoint".split())
def test_each_transform_is_a_decorator(name):
    transformed = getattr(rp, name)(energy)
    layers, target = rp.decorator.unwrap(transformed)
    assert ([layer.name for layer in layers], target) == ([name], energy)
    assert (transformed.__name__, transformed.__doc__) == ("energy", "A quartic.")
    assert inspect.signature(transformed) == inspect.signature(energy)
    assert plain(pickle.loads(pickle.dumps(transformed))(rp.arange(2.0))) == plain(transformed(rp.arange(2.0)))


def test_a_stack_of_transforms_keeps_its_options_and_can_be_a_method():
    stack = pickle.loads(pickle.dumps(rp.jit(rp.vmap(rp.grad(energy, 1), (None, 0)))))
    assert [layer.name for layer in rp.decorator.unwrap(stack)[0]] == ["jit", "vmap", "grad"]
    assert plain(stack(rp.arange(3.0), rp.ones(2))) == [17, 17]

    class Spring:
        stiffness = 3.0
        force = rp.jit(rp.grad(lambda self, x: -self.stiffness * x * x / 2, 1))

    assert (Spring().force(2.0), str(inspect.signature(Spring().force))) == (-6, "(x)")
