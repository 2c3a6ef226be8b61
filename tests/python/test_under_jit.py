"""Trees, decorators, Functions and hooks behave under jit as they do without it."""

from collections import OrderedDict, defaultdict

import pytest
from numpy.testing import assert_array_equal
from test_function import Cube
from test_tree import TRAVERSALS, Bag, Layer, Pair, Side

import reprise as rp
from reprise import tree

NESTS = {
    "containers": lambda x: {"b": [x, (x + 1, None)], "a": Pair(x + 2, {2: x + 3, 1: x + 4})},
    "dicts": lambda x: {"b": OrderedDict(z=x, y=x + 1), "a": defaultdict(list, {"q": x + 2, 5: x + 3, Side.LEFT: x})},
    "nodes": lambda x: {"b": Layer(x, Layer(x + 1), "wide"), "a": Bag({"y": x + 2, "x": Bag([x + 3], "in")}, "out")},
}
USES = {
    **TRAVERSALS,
    "round_trip": lambda t: tree.unflatten(*reversed(tree.flatten(t))),
    "map_two": lambda t: tree.map(lambda a, b: a * b, t, {"a": t["a"], "b": t["b"]}),
    "is_leaf": lambda t: tree.leaves(t, is_leaf=lambda node: node is None or isinstance(node, Layer)),
    "get": lambda t: [tree.get(t, path) for path, _ in tree.items(t)],
    "set": lambda t: tree.set(tree.set(t, "c/d", 1), tree.items(t)[-1][0], 2),
    "equality": lambda t: tree.structure(t) == tree.structure({"a": t["a"], "b": t["b"]}),
    "replace": lambda t: Layer(t).replace(bias=t["a"]),
    "grad": rp.grad(lambda t: sum(leaf * leaf for leaf in tree.leaves(t))),
}


@pytest.mark.parametrize("nest", NESTS.values(), ids=NESTS)
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_tree_functions_cause_no_break(use, nest):
    jitted = rp.jit(use, strict=True)
    for value in (1.0, 10.0, 100.0):
        assert repr(jitted(nest(rp.asarray(value)))) == repr(use(nest(rp.asarray(value))))
    assert (jitted.stats.replays, jitted.stats.breaks) == (2, 0)


def test_a_cycle_is_found_after_a_recording():
    jitted, nest = rp.jit(tree.leaves), [rp.ones(1), []]
    assert len(jitted(nest)) == len(jitted(nest)) == jitted.stats.replays == 1
    nest[1].append(nest)
    with pytest.raises(ValueError, match="cycle"):
        jitted(nest)


def test_registering_a_node_after_a_recording_takes_effect():
    class Late:
        pass

    count, late = rp.jit(lambda t: len(tree.leaves(t))), Late()
    assert (count(late), count(late), count.stats.replays) == (1, 1, 1)
    tree.register_node(Late, lambda node: ((), None), lambda static, children: Late())
    assert count(late) == 0


def test_rewrap_drops_recorded_schedules():
    f, x = rp.jit(rp.grad(rp.sin)), rp.zeros(())
    assert (f(x), f(x), f.stats.replays) == (1, 1, 1)
    assert rp.decorator.rewrap(f, rp.sin, rp.cos)(x) == 0


def test_the_rules_of_a_function_are_captured_with_their_effects():
    calls = []

    class Logged(Cube):
        def backward(self, g):
            calls.append(self.label)
            return super().backward(g)

    f = rp.jit(rp.vmap(rp.grad(Logged())), strict=True)
    for value in (1.0, 2.0, 3.0):
        assert_array_equal(f(rp.full(2, value)), [3 * value**2] * 2)
    assert (calls, f.stats.replays) == (["Logged"] * 3, 2)


def test_a_jvp_rule_reads_the_present_state():
    class Scaled(Cube):
        def jvp(self, t):
            return t * factors.pop()

    factors, f = [3.0, 2.0, 1.0], rp.jit(lambda x: rp.jvp(Scaled(), (x,), (x,))[1])
    assert [f(rp.ones(())).item() for _ in range(3)] == [1, 2, 3]
    assert f.stats.calls == 3


def test_a_hook_sees_the_operations_of_a_recorded_function():
    f, x = rp.jit(lambda x: rp.exp(x) * x), rp.ones(2)
    f(x), f(x)
    with rp.TimerHook() as timer:
        f(x)
    assert (list(timer.summary()), f.stats.replays) == (["exp", "multiply"], 1)


@pytest.mark.parametrize(
    ("good", "bad", "kind"), [(1, 2**31, OverflowError), (1.5, 3e9, OverflowError), (1.5, rp.nan, ValueError)]
)
@pytest.mark.parametrize(
    "convert",
    [
        lambda k: rp.asarray(k, rp.int32),
        lambda k: rp.asarray([1, k], rp.int32),
        lambda k: rp.zeros(1, rp.int32).__setitem__(0, k),
    ],
    ids=["number", "list", "element"],
)
def test_a_changing_number_must_still_fit_its_dtype(convert, good, bad, kind):
    jitted = rp.jit(convert)
    for step in (0, 1, 2, 2):
        assert repr(jitted(good + step)) == repr(convert(good + step))
    assert jitted.stats.replays >= 1
    for f in (convert, jitted):
        with pytest.raises(kind):
            f(bad)
