"""Results that a function keeps, and finds again by comparing values."""

import collections
import dataclasses
import functools
import hashlib
import heapq
import itertools
import math
import types
import weakref

import numpy as np
import pytest
from derivatives import BACKWARD, X, assert_refused, assert_right, both_forms, each_of, every_way
from scipy.optimize._optimize import MemoizeJac

import reprise as rp


class LastPoint:
    def __init__(self):
        self.x = None

    def __call__(self, x):
        if self.x is None or not np.array_equal(self.x, x):
            self.x, self.y = x.copy(), np.sin(x)
        return self.y.sum() + x[0]


class ByMethods:
    point = np.full(3, np.nan)

    def is_current(self, x):
        return (self.point == x).all()

    def update(self, x):
        self.point, self.result = x.copy(), {"value": np.sin(x).sum()}

    def __call__(self, x):
        if not self.is_current(x):
            self.update(x)
        return self.result["value"] + x[0]


class ByDistance:
    def __call__(self, x):
        last = getattr(self, "last", None)
        if last is None or np.abs(last - x).max() > 1e-14:
            self.last, self.value = x.copy(), np.sin(x).sum()
        return self.value + x[0]


def by_a_closure():
    last, value = None, None

    def f(x):
        nonlocal last, value
        if last is not None and np.allclose(x, last):
            return value + x[0]
        last, value = x.copy(), np.sin(x).sum()
        return value + x[0]

    return f


def by_a_list_key():
    state = {"key": None}

    def f(x):
        key = x.tolist()
        if key != state["key"]:
            state.update(key=key, value=np.sin(x).sum())
        return state["value"] + x[0]

    return f


def by_a_hash():
    state = {"key": 0}

    def f(x):
        key = hash(tuple(x.tolist()))
        if key != state["key"]:
            state["key"], state["value"] = key, np.sin(x).sum()
        return state["value"] + x[0]

    return f


def memo(key_of):
    def make():
        table = {}

        def f(x):
            key = key_of(x)
            if key not in table:
                table[key] = np.sin(x).sum()
            return table[key] + x[0]

        return f

    return make


def by_get():
    table = {}

    def f(x):
        value = table.get(float(x[0]))
        if value is None:
            value = table[float(x[0])] = np.sin(x).sum()
        return value + x[0]

    return f


def by_lru_cache():
    sines = functools.lru_cache(8)(lambda key: np.sin(np.array(key)).sum())
    return lambda x: sines(tuple(x.tolist())) + x[0]


def by_a_helper(is_same):
    def make():
        state = {}

        def f(x):
            if "x" not in state or not is_same(state["x"], x):
                state["x"], state["value"] = x.copy(), np.sin(x).sum()
            return state["value"] + x[0]

        return f

    return make


def by_the_nearest():
    points, values = [], []

    def f(x):
        distances = [np.linalg.norm(x - point) for point in points]
        if distances and min(distances) < 1e-9:
            return values[distances.index(min(distances))] + x[0]
        points.append(x.copy())
        values.append(np.sin(x).sum())
        return values[-1] + x[0]

    return f


def by_records():
    records = collections.deque(maxlen=3)

    def f(x):
        for record in records:
            if np.array_equal(record["x"], x):
                return record["value"] + x[0]
        records.append({"x": x.copy(), "value": np.sin(x).sum()})
        return records[-1]["value"] + x[0]

    return f


class ByAProperty:
    x = None

    @functools.cached_property
    def value(self):
        return np.sin(self.x).sum()

    def __call__(self, x):
        if self.x is None or (x != self.x).any():
            self.x = x.copy()
            vars(self).pop("value", None)
        return self.value + x[0]


class ByABase(ByMethods):
    def update(self, x):
        super().update(x)


@dataclasses.dataclass(frozen=True)
class Point:
    values: tuple


CACHES = {
    **{make.__name__: make for make in (by_the_nearest, by_records, ByAProperty, ByABase)},
    "lambda": by_a_helper(lambda a, b: abs(a - b).max() < 1e-9),
    "allclose": by_a_helper(np.allclose),
    "elements": by_a_helper(lambda a, b: all(p == q for p, q in zip(a, b, strict=True))),
    "dist": by_a_helper(lambda a, b: math.dist(a, b) < 1e-9),
    "integers": memo(lambda x: tuple(int(value * 1e6) for value in x)),
    "dataclass": memo(lambda x: Point(tuple(x.tolist()))),
    **{make.__name__: make for make in (LastPoint, ByMethods, ByDistance, by_a_closure, by_a_list_key, by_get)},
    "tuple": memo(lambda x: tuple(x.tolist())),
    "rounded": memo(lambda x: tuple(np.round(x, 10).tolist())),
    "text": memo(lambda x: str(x)),
    "lru_cache": by_lru_cache,
}
NUMPY_CACHES = {
    "scalars": memo(tuple),
    "bytes": memo(lambda x: x.tobytes()),
    "digest": memo(lambda x: hashlib.sha256(x.tobytes()).hexdigest()),
    "hash": memo(lambda x: hash(x.tobytes())),
    "last hash": by_a_hash,
    "scipy's": lambda: (lambda cached: lambda x: cached(x) + x[0])(MemoizeJac(lambda x: (np.sin(x).sum(), None))),
}


@every_way
@both_forms
@each_of(CACHES)
def test_a_result_of_a_plain_call_is_refused_with_the_line(f, form, gradient_of):
    function = f()
    function(form(X))
    assert_refused(gradient_of(function), form, __file__)


@every_way
@each_of(NUMPY_CACHES)
def test_so_it_is_whatever_the_key(f, gradient_of):
    function = f()
    function(X)
    assert_refused(gradient_of(function), np.array, __file__)


@pytest.mark.parametrize("wrap", [rp.grad, lambda f: rp.jit(rp.grad(f)), lambda f: rp.grad(rp.jit(f))])
@both_forms
@each_of({name: make for name, make in CACHES.items() if name != "lru_cache"})
def test_a_miss_is_right_and_a_later_hit_is_refused(f, form, wrap):
    gradient = wrap(f())
    for shift in range(1, 6):
        np.testing.assert_allclose(gradient(form(X + shift)), np.cos(X + shift) + np.eye(3)[0])
    with pytest.raises(TypeError, match="cached earlier"):
        gradient(form(X + 5))


every_backward = pytest.mark.parametrize("gradient_of", BACKWARD.values(), ids=BACKWARD)


@every_backward
@each_of(CACHES)
def test_backward_refuses_a_result_of_a_plain_call(f, gradient_of):
    function = f()
    function(rp.array(X))
    assert_refused(gradient_of(function), rp.array, __file__)


@every_backward
@each_of({name: make for name, make in CACHES.items() if name != "lru_cache"})
def test_backward_refuses_the_result_of_another_leaf(f, gradient_of):
    gradient = gradient_of(f())
    for shift in range(1, 6):
        np.testing.assert_allclose(gradient(X + shift), np.cos(X + shift) + np.eye(3)[0])
    with pytest.raises(TypeError, match="cached earlier"):
        gradient(X + 5)


@pytest.mark.parametrize("wrap", [lambda f: f, rp.jit], ids=["plain", "jit"])
@each_of([LastPoint, ByMethods, by_a_closure, by_a_list_key, memo(lambda x: tuple(x.tolist()))])
def test_a_leaf_may_find_its_own_result_before_and_after_backward(f, wrap):
    function, leaf = wrap(f()), rp.array(X)
    leaf.requires_grad = True
    for _ in range(3):
        (function(leaf) + function(leaf)).backward()
        function(leaf).backward()
        with rp.no_grad():
            np.testing.assert_allclose(leaf.grad, 3 * (np.cos(leaf) + np.eye(3)[0]))
            leaf += 1
        leaf.grad = None


class Plateau:
    def __init__(self):
        self.last, self.waited = math.inf, 0

    def has_stalled(self, loss, weights):
        if abs(loss.item() - self.last) < 1e-6:
            self.waited += 1
        else:
            self.last, self.best = loss.item(), rp.stop_gradient(weights)
        return self.waited > 5


@pytest.mark.parametrize("is_checked_first", [False, True])
def test_a_training_loop_may_watch_for_a_plateau(is_checked_first):
    plateau, weights, average = Plateau(), rp.array(X), types.SimpleNamespace(value=rp.zeros(3))
    weights.requires_grad = True
    while plateau.waited < 5:
        loss = 1 + ((weights - 0 * average.value) ** 2).sum()
        is_checked_first and plateau.has_stalled(loss, weights)
        loss.backward()
        is_checked_first or plateau.has_stalled(loss, weights)
        with rp.no_grad():
            weights -= 0.5 * weights.grad
            average.value = (average.value + weights) / 2
        weights.grad = None
    assert weights.tolist() == plateau.best.tolist() == [0, 0, 0]
    assert not plateau.best.requires_grad


def far(function, length=10):
    """The same function behind so many others, all with their own code."""
    for _ in range(length):
        call = (lambda inner: lambda *args: inner(*args))(function)
        function = types.FunctionType(call.__code__.replace(), globals(), closure=call.__closure__)
    return function


def by_a_far_method():
    state = types.SimpleNamespace(x=None)
    is_current = far(lambda x: state.x is not None and bool((state.x == x).all()))

    def f(x):
        if not is_current(x):
            state.x, state.value = x.copy(), np.sin(x).sum()
        return state.value + x[0]

    return f


def by_a_far_key():
    state, key_of = types.SimpleNamespace(key=None), far(lambda x: x.tolist())

    def f(x):
        if (key := key_of(x)) != state.key:
            state.key, state.value = key, np.sin(x).sum()
        return state.value + x[0]

    return f


def by_a_far_lookup():
    table = {}
    find = far(lambda x: table.get(tuple(x.tolist())))

    def f(x):
        if (value := find(x)) is None:
            value = table[tuple(x.tolist())] = np.sin(x).sum()
        return value + x[0]

    return f


FAR = {
    **{make.__name__: make for make in (by_a_far_method, by_a_far_key, by_a_far_lookup)},
    "test": by_a_helper(far(lambda a, b: (a == b).all())),
    "table": memo(far(lambda x: tuple(x.tolist()))),
    "cache": lambda: far(LastPoint()),
}


@every_way
@both_forms
@each_of(FAR)
def test_a_cache_is_found_however_far_its_parts_are(f, form, gradient_of):
    function = f()
    function(form(X))
    assert_refused(gradient_of(function), form, __file__)


@every_way
@both_forms
@pytest.mark.parametrize("is_hit_first", [False, True])
@each_of({name: CACHES[name] for name in ("tuple", "rounded", "text", "integers", "dataclass", "by_get", "by_records")})
def test_an_old_entry_is_refused_among_those_of_the_same_derivative(f, is_hit_first, form, gradient_of):
    function, shifts = f(), itertools.count(1)
    function(form(X))

    def mixed(x):
        if is_hit_first:
            return function(x) + function(x + next(shifts))
        return function(x + next(shifts)) + function(x)

    with pytest.raises(TypeError, match="cached earlier"):
        gradient_of(mixed)(form(X))


class Anchored:
    def __init__(self, form):
        self.start, self.weights, self.calls = form(X), form(np.ones(3)), 0

    def __call__(self, x):
        self.calls += 1
        self.scale = 1.0
        return self.weights @ x**2 * (self.scale if np.array_equal(x, self.start) else 0.0)


class ByCell:
    cell = None

    def __init__(self, form):
        self.table = {0.0: 1.0, 1.0: 5.0}

    def __call__(self, x):
        if int(x[0]) != self.cell:
            self.cell, self.slope = int(x[0]), 1.0
        return x @ x * self.slope * self.table[float(int(x[0]))]


class Neighbours:
    point = None

    def __init__(self, form):
        self.form = form

    def __call__(self, x):
        if self.point is None or abs(x - self.point).max() > 0.1:
            self.point, self.weights = rp.stop_gradient(x), self.form(np.ones(3))
        return self.weights @ x**2


class WarmStart:
    def __init__(self, form):
        self.state = form(np.zeros(3))

    def __call__(self, x):
        assert abs(self.state - x).max() < 10
        self.state = self.state - (self.state - x)
        return self.state @ self.state


class Nodes:
    def __init__(self, form):
        self.form, self.table = form, {}

    def __call__(self, x):
        count = int(x.max() * 3)
        if count not in self.table:
            self.table[count] = self.form(np.ones(count) / count)
        return (x @ x * self.table[count]).sum()


@every_way
@both_forms
@each_of([Anchored, ByCell, Neighbours, WarmStart, Nodes])
def test_what_is_compared_but_is_no_cache_of_a_value_is_free(f, form, gradient_of):
    function = f(form)
    function(form(X))
    assert_right(gradient_of(function), form, 2 * X)


@every_backward
@each_of([Anchored, ByCell, Neighbours, WarmStart, Nodes])
def test_so_it_is_for_backward(f, gradient_of):
    function = f(rp.array)
    function(rp.array(X))
    assert_right(gradient_of(function), rp.array, 2 * X)


@every_way
@both_forms
@each_of([LastPoint, memo(lambda x: tuple(x.tolist()))])
def test_a_cache_that_is_filled_by_the_same_derivative_is_free(f, form, gradient_of):
    def twice(x):
        function = f()
        return function(x) + function(x)

    assert_right(gradient_of(twice), form, 2 * (np.cos(X) + np.eye(3)[0]))


@every_way
@both_forms
def test_a_result_that_another_variable_of_the_same_value_left_is_refused(form, gradient_of):
    def f(x):
        table = {}

        def square(value):
            key = float(value)
            if key not in table:
                table[key] = value * value
            return table[key]

        return square(x[0]) + square(x[1]) + square(x[0])

    gradient = gradient_of(f)
    assert_right(gradient, form, X * [4, 2, 0])
    with pytest.raises(TypeError, match="cached earlier"):
        gradient(form([1.0, 1.0, 2.0]))


def test_looking_for_a_cache_keeps_no_variable_alive():
    leaf, array = rp.ones(2), np.arange(3.0)
    leaf.requires_grad = True
    alive, view = weakref.ref(array), rp.asarray(array)[1:]
    del array
    assert (alive() is not None, view.tolist()) == (True, [1, 2])
    del view
    assert alive() is None


def shortest_paths(weights, edges):
    distances, done, heap = {0: 0.0}, set(), [(0.0, 0)]
    while heap:
        distance, node = heapq.heappop(heap)
        if node in done:
            continue
        done.add(node)
        for other, edge in edges[node]:
            further = distance + weights[edge]
            if other not in distances or further < distances[other]:
                distances[other] = further
                heapq.heappush(heap, (further, other))
    return sum(distances.values())


def test_an_integer_that_is_only_kept_beside_a_value_finds_no_cache():
    generator, count = np.random.default_rng(0), 400
    edges = [[(b, 3 * a + k) for k, b in enumerate(generator.integers(count, size=3).tolist())] for a in range(count)]
    weights, way = generator.uniform(1, 2, (2, 3 * count))
    slope = rp.jit(rp.grad(shortest_paths))
    wanted = (shortest_paths(weights + 1e-8 * way, edges) - shortest_paths(weights - 1e-8 * way, edges)) / 2e-8
    assert slope(weights, edges) @ way == pytest.approx(wanted, rel=1e-5)
    assert sum(loop.trips for loop in rp.explain(slope).loops) > count


def test_an_integer_that_was_made_of_a_value_is_still_a_key_after_a_queue():
    results = {}

    def loss(x):
        heap = []
        for value in x:
            heapq.heappush(heap, (value, int(value * 1e9)))
        point, key = heapq.heappop(heap)
        if key not in results:
            results[key] = np.sin(point)
        return results[key] + x[1]

    loss(X)
    with pytest.raises(TypeError, match="cached earlier"):
        rp.grad(loss)(X)
