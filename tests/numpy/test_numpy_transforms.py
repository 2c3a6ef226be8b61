"""`grad`, `jvp` and `vmap` through NumPy code, with and without `jit`."""

import array
import cmath
import functools
import math
import operator
import os
import queue
import statistics
import threading

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.special

import reprise as rp

X = np.array([0.3, 0.8, 1.7])
WAYS = {
    "grad": rp.grad,
    "jit(grad)": lambda f: rp.jit(rp.grad(f)),
    "grad(jit)": lambda f: rp.grad(rp.jit(f)),
    "jvp": lambda f: lambda x: np.array([rp.jvp(f, (x,), (row,))[1] for row in np.eye(len(x))]),
}
every_way = pytest.mark.parametrize("gradient_of", WAYS.values(), ids=WAYS)


def differences(f, x):
    return np.array([(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))])


def writes_through_views(x):
    grid = np.zeros((2, 3))
    row = grid[1]
    print(end="")
    row[1:] = x[:2]
    row += x
    grid[0] = row[::-1] ** 2
    return grid.T.ravel() @ np.arange(6.0)


def overwrites_what_the_tape_saved(x):
    y = np.exp(x)
    z = y * y
    print(end="")
    y[:] = 0
    return np.sum(z + y)


def uses_python_floats(x):
    a, b, c = x.tolist()
    return math.fsum([math.sin(a) / b, max(0, c) ** 1.5, sum([float(x[0]), x[1].item()]), min([a, b])])


def branches(x):
    total = np.zeros(())
    for value in x:
        total += value**2 if value > 0.5 else -value
    while total > 1:
        total *= 0.6
    return total


def changes_a_shape_on_each_step(x):
    return sum(np.sum(np.sin(np.tile(x, k)[: k + 1])) for k in range(1, 14))


def masks(x):
    return np.sum(x[x > 0.5] ** 2)


class State:
    def __init__(self, x):
        self.values = {"x": x, "first": x[0]}

    def __call__(self, k):
        return self.values["x"][k] * self.values["first"]


def keeps_state(x):
    return np.stack(list(map(State(x), range(3)))).prod()


def logs_what_it_cannot_differentiate(x):
    print(f"{x} {x[0]:.2f} {round(float(x[1]), 2)}", np.i0(x), int(x[2]))
    return x @ x


def uses_python_complex_numbers(x):
    return np.exp(1j * x[0]).real + abs(complex(x[1], float(x[2]))) + ((1 + 2j) / float(x[0])).imag


def wants_errors(x):
    with np.errstate(all="raise"):
        return np.sum(np.log(x))


PROGRAMS = [
    writes_through_views, overwrites_what_the_tape_saved, uses_python_floats, branches, changes_a_shape_on_each_step,
    masks, keeps_state, uses_python_complex_numbers, wants_errors,
]  # fmt: skip


@every_way
@pytest.mark.parametrize("f", PROGRAMS)
def test_gradients_match_differences(f, gradient_of):
    gradient = gradient_of(f)
    for x in (X, X, X + 0.25, X[::-1], X * 0.9):
        found = gradient(x)
        assert type(found) is np.ndarray
        np.testing.assert_allclose(found, differences(f, x), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("f", [writes_through_views, branches, masks])
def test_regions_under_a_tape_are_replayed(f):
    outer, inner = rp.jit(rp.grad(f)), rp.jit(f)
    for _ in range(6):
        outer(X), rp.grad(inner)(X)
    assert outer.stats.replays >= 2 and inner.stats.replays >= 2


def test_gradients_survive_the_bounds_on_recordings():
    gradient = rp.jit(rp.grad(branches)), rp.grad(rp.jit(branches))
    for size in range(1, 40):
        for each in gradient:
            np.testing.assert_allclose(each(np.full(size, -0.01)), -np.ones(size))


def test_a_long_list_of_followed_values():
    def f(x):
        values = [x[0] * 2] * 60_000
        print(end="")
        return np.array(values).sum()

    assert rp.grad(rp.jit(f))(X).tolist() == [120_000, 0, 0]


def test_results_have_the_form_of_the_arguments():
    def f(p):
        assert (type(p["w"]), type(p["b"]), type(p["c"])) == (np.ndarray, np.float64, np.float32)
        return np.sum(p["w"] * p["b"]) * p["c"], p["w"] + 1

    for transform in (lambda g: g, rp.jit):
        function = transform(rp.value_and_grad(f, has_aux=True))
        for _ in range(3):
            (value, aux), gradient = function({"w": X, "b": 2.0, "c": np.float32(1)})
            assert type(value) is np.float64 and aux.tolist() == (X + 1).tolist()
            assert [type(gradient[key]) for key in "wbc"] == [np.ndarray, np.float64, np.float32]
            assert gradient["w"].flags.owndata and gradient["w"].tolist() == [2, 2, 2]


def test_tensor_code_keeps_working():
    assert type(rp.grad(rp.sin)(0.0)) is rp.Tensor
    np.testing.assert_allclose(rp.grad(lambda x: rp.sum(rp.sin(x) * x.T))(X), np.sin(X) + X * np.cos(X))
    outer = rp.grad(lambda t: rp.grad(lambda x: rp.sum(x * x * t))(X).sum())(rp.asarray(1.0))
    assert outer.item() == pytest.approx(2 * X.sum())
    weight = rp.ones(3)
    weight.requires_grad = True
    rp.vmap(lambda x: x * weight)(X).sum().backward()
    np.testing.assert_allclose(weight.grad, np.full(3, X.sum()))


def filled(x):
    y = np.zeros(2)
    y[0] = x[0] * math.exp(x[1])
    y[1:] += np.sin(x[2]) * y[0]
    return y


@pytest.mark.parametrize("wrap", [lambda f: f, rp.jit], ids=["plain", "jit"])
def test_transforms_nest(wrap):
    total, batch = lambda x: filled(x).sum(), np.stack([X, -X])
    hessian, jacobian = wrap(rp.hessian(total)), wrap(rp.jacobian(wrap(filled)))
    per_example, of_batch = wrap(rp.vmap(rp.grad(total))), wrap(rp.grad(lambda b: rp.vmap(wrap(total))(b).sum()))
    for _ in range(3):
        np.testing.assert_allclose(hessian(X), differences(rp.grad(total), X), atol=1e-8)
        np.testing.assert_allclose(jacobian(X), differences(filled, X).T, atol=1e-8)
        np.testing.assert_allclose(per_example(batch), [differences(total, x) for x in batch], atol=1e-8)
        np.testing.assert_allclose(of_batch(batch), per_example(batch))
        assert wrap(rp.grad(rp.grad(math.sin)))(0.5) == pytest.approx(-math.sin(0.5))


def test_a_pullback_keeps_its_values_when_numpy_overwrites_them():
    x = X.copy()
    y, pullback = rp.vjp(lambda x: np.exp(x) * x, x)
    x[:], y[:] = 0, 0
    np.testing.assert_allclose(pullback(np.ones(3))[0], np.exp(X) * (1 + X))


def test_vmap_gives_each_example_its_own_arrays():
    def f(x, shared, k):
        y = np.ones(3)
        tail = y[1:]
        print(end="")
        tail *= x * shared[k]
        return y, type(shared) is np.ndarray

    mapped = rp.vmap(f, (0, None, 0), (1, None))
    for function in (mapped, rp.jit(mapped)):
        y, got_an_array = function(X[:2], X, np.array([2, 0]))
        np.testing.assert_allclose(y, [[1, 1], *[X[:2] * X[[2, 0]]] * 2])
        assert got_an_array is True


def test_an_empty_batch_of_large_examples_reads_no_memory_and_adds_no_gradient():
    def f(x, w):
        y = np.ones(x.shape)
        y[1:] = np.log(x[1:]) * w
        return y.sum() + np.sort(y)[-1] + float(x[-1])

    mapped, x = rp.vmap(f, (0, None)), np.zeros((0, 2_000_000))
    with np.errstate(all="ignore"):
        for function in (mapped, rp.jit(mapped)):
            assert function(x, 2.0).shape == function(x, 2.0).shape == (0,)
        assert rp.grad(lambda w: mapped(x[:, :5], w).sum() + w)(2.0) == 1
        assert rp.vmap(mapped, (0, None))(np.zeros((3, 0, 5)), 2.0).shape == (3, 0)
        assert rp.vmap(mapped, (0, None))(np.zeros((0, 3, 5)), 2.0).shape == (0, 3)


class Keeper:
    def __init__(self):
        self.log, self.total, self.calls = [], 0.0, 0

    def array(self, x):
        self.h = np.tanh(x)[1:]
        return x.sum()

    def label(self, x):
        self.log.append({"label": np.argmax(x)})
        return x.sum()

    def running_sum(self, x):
        self.total += float(x[0])
        return x.sum()

    def after_a_break(self, x):
        os.getpid()
        self.last = x[0]
        os.getpid()
        return x.sum()

    def shared_values(self, x):
        self.calls += 1
        self.h = np.ones(2)
        return x.sum()


def mapped_in_gradient(f):
    return rp.grad(lambda x: rp.vmap(f)(x).sum())


@pytest.mark.parametrize("method", ["array", "label", "running_sum", "after_a_break"])
@pytest.mark.parametrize("outer", [lambda f: f, rp.jit])
@pytest.mark.parametrize("transform", [rp.vmap, mapped_in_gradient])
def test_vmap_refuses_to_keep_one_example(method, outer, transform):
    with pytest.raises(ValueError, match="Return it from the mapped function"):
        outer(transform(getattr(Keeper(), method)))(np.stack([X, -X]))


def test_vmap_may_keep_what_all_examples_share():
    keeper, x = Keeper(), np.stack([X, -X])
    jitted = rp.jit(rp.vmap(keeper.shared_values))
    for function in (rp.vmap(keeper.shared_values), jitted, jitted, jitted, jitted):
        np.testing.assert_array_equal(function(x), x.sum(1))
    assert keeper.calls == 5
    assert rp.explain(jitted).stats.replays > 0
    assert not rp.explain(jitted).breaks
    products = rp.vmap(lambda a: rp.vmap(lambda b: a * b)(X))(X)
    np.testing.assert_array_equal(products, np.outer(X, X))


@pytest.mark.parametrize("f", [branches, np.i0, lambda x: int(x[0] * 9), lambda x: [1, 2, 4][np.argmax(x)]])
def test_vmap_never_takes_one_example_for_all(f):
    for function in (rp.vmap(f), rp.jit(rp.vmap(f))):
        np.testing.assert_allclose(function(np.stack([X, -X])), [f(X), f(-X)])


def writes_in_an_unknown_call(x):
    y = np.zeros(3)
    rp.opaque(operator.setitem)(y, ..., x)
    return y.sum()


def writes_through_flat(x):
    y = np.zeros(3)
    y.flat[...] = x[0]
    return y.sum()


UNKNOWN = {
    "i0": lambda x: np.i0(x).sum(),
    "ellip_harm": lambda x: scipy.special.ellip_harm(5, 8, 2, 2, x[0]),
    "quad_vec": lambda x: scipy.integrate.quad_vec(lambda t: x[0] * t, 0, 1)[0],
    "romb": lambda x: scipy.integrate.romb(x),
    "Krogh": lambda x: scipy.interpolate.KroghInterpolator([0, 1, 2], x)(0.5) + 0,
    "cmath": lambda x: cmath.atan(x[0]).real + x[2],
    "rect": lambda x: (cmath.rect(x[0], 1.0) * np.ones(2)).real.sum() + x[2],
    "acos": lambda x: cmath.phase(cmath.acos(x[0]) + x[1]) + x[2],
    "asin": lambda x: abs(cmath.asin(x[0])) + x[2],
    "longdouble": lambda x: float(np.longdouble(x[0]) * 2) + x[2],
    "flatiter": writes_through_flat,
    "setitem": writes_in_an_unknown_call,
    "round": lambda x: round(float(x[0]), 2),
    "astype": lambda x: x.astype(np.float16).astype(float).sum(),
    "operator": lambda x: (np.array([x[0]], object) * 2)[0],
}


@every_way
@pytest.mark.parametrize("name", UNKNOWN)
def test_a_gradient_across_an_unknown_call_is_an_error(name, gradient_of):
    gradient = gradient_of(UNKNOWN[name])
    for _ in range(4):
        with pytest.raises(
            TypeError, match=r"test_numpy_transforms.py:\d+, which Reprise cannot see into. \w"
        ) as caught:
            gradient(X)
        assert caught.match(f"{name}|__call__|sum|array|abs|float|complex.real|as a constant")


@pytest.mark.parametrize("way", ["grad", "jit(grad)", "grad(jit)"])
def test_an_unknown_call_that_no_gradient_crosses_is_fine(way):
    gradient = WAYS[way](logs_what_it_cannot_differentiate)
    for _ in range(4):
        np.testing.assert_allclose(gradient(X), 2 * X)


class Bessel(rp.Function):
    def forward(self, x):
        self.save(x)
        return rp.asarray(scipy.special.j0(np.asarray(x)))

    def backward(self, gradient):
        return -gradient * scipy.special.j1(np.asarray(self.saved[0]))

    jvp = backward


@every_way
def test_the_ways_across_an_unknown_call(gradient_of):
    def f(x):
        y = np.zeros(3)
        y[:] = Bessel()(2 * x)
        return np.sum(y * np.i0(rp.stop_gradient(x)))

    gradient = gradient_of(f)
    for _ in range(4):
        np.testing.assert_allclose(gradient(X), -2 * scipy.special.j1(2 * X) * np.i0(X))


def test_an_exception_leaves_no_transform_open():
    with pytest.raises(IndexError):
        rp.grad(lambda x: x[3])(X)
    jitted = rp.jit(np.sum)
    assert jitted(X) == jitted(X) and jitted.stats.replays == 1


@every_way
def test_no_grad_and_checkpoint(gradient_of):
    def f(x):
        with rp.no_grad():
            scale = np.exp(x) * np.i0(x)
        return np.sum(rp.checkpoint(filled)(x)) + scale @ x

    gradient = gradient_of(f)
    for _ in range(4):
        np.testing.assert_allclose(gradient(X), differences(filled, X).sum(1) + np.exp(X) * np.i0(X))


def test_check_grads_takes_numpy_code():
    rp.check_grads(filled, (X,), order=2)
    with pytest.raises(AssertionError):
        rp.check_grads(lambda x: filled(x) * rp.stop_gradient(x[0]), (X,))


@pytest.mark.parametrize(
    "statement",
    [
        "z = np.zeros(2, complex); z.imag[1] = x[0]; y = abs(z)",
        "z = x + 0j; z.real[0] = 0; y = z.real",
        "np.lib.stride_tricks.as_strided(y, (3,), (8,))[:] = x",
        "np.ma.array(y)[0] = x[0]",
        "y[:] = x; y.flat[...] = 0",
        "z = array.array('d', [0]); z[0] = x[0]; y = z[0]",
        "z = np.zeros(2, np.longdouble); z[0] = x[0]; y = float(z.sum())",
        "y = np.frombuffer(x.tobytes())",
        "y = statistics.mean(x)",
    ],
)
@pytest.mark.parametrize("way", ["grad", "jit(grad)"])
def test_what_no_shadow_can_follow_is_an_error_and_not_a_zero(statement, way):
    scope = {"np": np, "array": array, "statistics": statistics}
    exec(f"def f(x): y = np.zeros(3); {statement}; return np.sum(y) + x[2]", scope)
    gradient = WAYS[way](scope["f"])
    for _ in range(3):
        with pytest.raises((TypeError, ValueError), match=r"a derivative|read-only"):
            gradient(X)


@pytest.mark.parametrize("wrap", [lambda f: f, rp.jit])
def test_a_scalar_keeps_its_gradient_through_an_outside_list(wrap):
    kept = []

    def f(x):
        kept.extend((x, 2 * x))
        return kept.pop() * kept.pop()

    slope = wrap(rp.grad(f))
    assert [slope(x) for x in (1.0, 2.0, 3.0, 4.0)] == [4, 8, 12, 16]


def function_of(body):
    scope = {"np": np, "rp": rp, "math": math}
    exec(f"def f(x, k=0): {body}", scope)
    return scope["f"]


@every_way
@pytest.mark.parametrize(
    "statement",
    [
        "m[:, k] = m[1]",
        "m[k] = m[:, 1]",
        "m[::-1, k] = m[1:2, ::-1]",
        "np.copyto(m[:, k], m[1])",
        "v = m.ravel(); v[k : k + 8 : 2] = v[2:6]",
    ],
)
def test_a_copy_between_crossing_vectors_goes_in_numpys_order(statement, gradient_of):
    f = function_of(f"m = np.outer(x, x + 1); {statement}; return np.sin(m).ravel() @ np.arange(16.0)")
    x, column = np.append(X, -0.4), [0]
    gradient = gradient_of(lambda x: f(x, column[0]))
    for column[0] in (0, 2, 3, 1, 2):
        np.testing.assert_allclose(gradient(x), differences(lambda x: f(x, column[0]), x), rtol=1e-6)
    np.testing.assert_allclose(rp.vmap(f, (0, None))(np.stack([x, -x]), 2), [f(x, 2), f(-x, 2)])


@pytest.mark.parametrize(
    "statement",
    [
        "np.fill_diagonal(m, m[0, ::-1])",
        "np.concatenate([m[1:], m[:1]], out=m)",
        "np.stack([m[2], m[1], m[0]], out=m)",
        "np.copyto(m[:, 2], m[1], where=x > 0)",
    ],
)
def test_other_writes_that_read_what_they_wrote_are_left_to_numpy(statement):
    f = function_of(f"m = np.outer(x, x + 1); {statement}; return m.ravel() @ np.arange(9.0)")
    jitted = rp.jit(f, strict=True)
    assert [jitted(X) for _ in range(3)] == pytest.approx([f(X)] * 3) and jitted.stats.replays > 0
    with pytest.raises(TypeError, match="copy the source first"):
        rp.grad(f)(X)
    rows = np.array([[0, 0, 0], [1, 2, 3]])
    assert rp.vmap(f)(rows).tolist() == [f(row) for row in rows]


@every_way
@pytest.mark.parametrize(
    "statement",
    [
        "y.flat = x",
        "np.putmask(y, y == 0, np.ma.array(x))",
        "np.choose([0, 1, 0], [x, x], out=y)",
        "np.ldexp(x, 1, y)",
        "y.flat.__setitem__(..., x[0])",
        "y.put([5], x[0], 0)",
        "np.ndarray.put(y, [5], x[0], 0)",
        "np.put(y, [5], x[0], 0)",
        "np.maximum.at(y, [0], x[0])",
        "np.place(*(y, np.ma.array(y == 0), x))",
        "np.ma.array(y)[0] = x[0]",
        "z = y + 0j; z.imag = x; y = z.imag",
        "rp.opaque(lambda a, b: b.fill(a[0]))(x, y)",
    ],
)
def test_an_unknown_call_that_writes_the_same_values_is_still_an_error(statement, gradient_of):
    gradient = gradient_of(function_of(f"y = np.zeros(3); {statement}; return np.sum(y) + x[2]"))
    for _ in range(3):
        with pytest.raises(TypeError, match="a derivative has to pass"):
            gradient(np.zeros(3))


@every_way
def test_looking_at_a_blank_array_leaves_it_alone(gradient_of):
    f = function_of("y = np.zeros(3); print(x, y); np.testing.assert_array_less(y, x); y += x; return y @ x")
    np.testing.assert_allclose(gradient_of(f)(X), 2 * X)


@every_way
def test_a_call_that_only_has_the_name_of_a_writer_leaves_its_argument_alone(gradient_of):
    outbox = queue.SimpleQueue()

    @rp.opaque
    def at(grid, value):
        return int(np.searchsorted(grid, value))

    def f(x):
        grid = np.arange(1.0, 4.0)
        outbox.put(x)
        return grid[at(grid, x[0])] * (x @ x)

    gradient = gradient_of(f)
    for _ in range(3):
        np.testing.assert_allclose(gradient(X), 2 * X)


@every_way
def test_a_result_that_was_cached_by_a_followed_key_is_an_error(gradient_of):
    sine = functools.cache(math.sin)
    sine(X[0])
    with pytest.raises(TypeError, match="a derivative has to pass"):
        gradient_of(lambda x: sine(x[0]) + x[1])(X)


def parts_follow_their_array(x):
    z = x * (1 + 2j)
    re, im = z.real, np.imag(z)[1:]
    z *= np.exp(1j * x)
    first = re @ x
    print(end="")
    for k in range(12):
        z[k % 3] += 0.1j * re[k % 3]
    return first + im.sum()


@every_way
def test_the_parts_of_a_complex_array_see_writes_to_it(gradient_of):
    gradient = gradient_of(parts_follow_their_array)
    for x in (X, X, -X, X):
        np.testing.assert_allclose(gradient(x), differences(parts_follow_their_array, x), rtol=1e-6)
    found = rp.vmap(function_of("z = x + 0j; re = z.real; z *= 2 + 1j; return re"))(np.stack([X, -X]))
    np.testing.assert_allclose(found, [2 * X, -2 * X])


def test_a_part_that_outlives_its_array_is_replayed():
    jitted = rp.jit(lambda x: np.fft.ifft(np.fft.fft(x) ** 2).real)
    for _ in range(4):
        np.testing.assert_allclose(rp.grad(lambda x: jitted(x).sum())(X), np.full(3, 2 * X.sum()))
    assert jitted.stats.replays == 3


def test_a_write_to_a_part_names_the_way_out():
    with pytest.raises(ValueError, match="Write to the array itself"):
        rp.grad(function_of("z = x + 0j; z.real[1:] *= 2; return abs(z).sum()"))(X)


def test_a_root_of_a_negative_float_is_not_taken_for_nan():
    with pytest.raises(TypeError, match="a derivative has to pass"):
        rp.grad(lambda x: abs(float(-x) ** 0.5))(2.0)


@every_way
def test_a_loop_that_is_linked_before_its_variable_is_bound(gradient_of):
    gradient = gradient_of(lambda x: sum({value: 1 for value in x.tolist()}))
    for _ in range(4):
        np.testing.assert_allclose(gradient(X), 1)


def test_a_thread_that_could_write_later_is_refused():
    def f(x):
        y = np.zeros(3)
        worker = threading.Thread(target=lambda: go.wait() and np.copyto(y, x))
        try:
            worker.start()
        finally:
            go.set()
            worker.join()
        return y.sum() + x[0]

    go = threading.Event()
    with pytest.raises(TypeError, match="another thread"):
        rp.grad(f)(X)


@pytest.mark.parametrize(("shape", "window"), [((3,), (2,)), ((3000,), (40,)), ((50,), (45,)), ((9, 8), (3, 2))])
def test_each_of_the_windows_that_overlap_adds_to_a_gradient(shape, window):
    places = np.lib.stride_tricks.sliding_window_view(np.arange(np.prod(shape)).reshape(shape), window)
    weights = np.cos(np.arange(places.size)).reshape(places.shape)
    wanted = np.bincount(places.ravel(), weights.ravel()).reshape(shape)

    def f(x):
        return np.sum(np.lib.stride_tricks.sliding_window_view(x * x / 2, window) * weights)

    x, inside = np.ones(shape), rp.jit(rp.grad(f))
    for gradient in (rp.grad(f), inside, rp.grad(rp.jit(f))):
        for _ in range(4):
            np.testing.assert_allclose(gradient(x), wanted, atol=1e-12)
    np.testing.assert_allclose(rp.grad(lambda y: rp.grad(f)(y).sum())(x), wanted, atol=1e-12)
    assert inside.stats.replays >= 2
