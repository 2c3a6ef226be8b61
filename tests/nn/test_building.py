"""Building modules by a call of their class, running them with `infer`, and calling a child again."""

import inspect
import pickle
import pydoc

import numpy as np
import pytest
from small_models import KEY, NET, STATE, Scale, X, build, inside

import reprise as rp
from reprise import nn


class Stack(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.blocks = [nn.Linear(2, 2) for _ in range(depth)]
        self.head = nn.Linear(2, 1)
        self.share(self.head, "tied")

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)


class Flow(nn.Module):
    def __init__(self):
        super().__init__()
        self.field = nn.Sequential([nn.Linear(2, 8), rp.tanh, nn.Dropout(0.25), nn.Linear(8, 2)])

    def forward(self, y, steps):
        for _ in range(steps):
            y = y + 0.01 * self.field(y)
        return y


def test_a_call_builds_what_a_config_does(run):
    def scenario():
        layer = nn.Linear(2, output_dim=3, bias=False)
        return layer.config, nn.infer(layer, layer.init(KEY), X)

    config, y = run(scenario)
    twin = build(nn.Linear, name="linear", input_dim=2, output_dim=3, bias=False)
    assert config == twin.config and y.tolist() == (X @ twin.init(KEY)["weight"]).tolist()


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: nn.Linear(3), "lacks a value for: output_dim"),
        (lambda: nn.Conv2d(3, 2, 3, 2), "by keyword: bias.*strides"),
        (lambda: nn.Linear(3, 2, input_dim=3), "two values"),
        (lambda: nn.Linear(3, 2, bais=False), "Did you mean: bias"),
        (lambda: nn.Sequential(nn.Linear(3, 2)), "must be a list"),
        (lambda: nn.infer(NET, X), "state from init comes before"),
        (lambda: nn.infer(len, STATE), "expected a module"),
    ],
)
def test_a_wrong_call_names_its_fault(action, cause):
    with pytest.raises(TypeError, match=cause):
        action()


def test_built_modules_become_children():
    net = pickle.loads(pickle.dumps(Stack(2)))
    assert sorted(net.children) == ["blocks0", "blocks1", "head"] and net.blocks[1].path() == "stack.blocks1"
    assert nn.infer(net, net.init(KEY), X).shape == (1,)
    with pytest.raises(ValueError, match="already has its place"):
        Stack(0).add_child("stolen", net.head)

    layer = nn.Linear(2, 2, bias=False)
    tied = nn.Sequential([layer, layer, nn.Dropout(0.5, name="noise")])
    state = tied.init(KEY)
    assert list(state) == ["layer0", "noise"] and layer.parent is tied
    assert tied.config.instantiate().state_specs() == tied.state_specs()
    assert nn.infer(tied, state, X).tolist() == (X @ state["layer0"]["weight"] @ state["layer0"]["weight"]).tolist()


def test_constructors_and_attributes_for_configs_keep_their_meaning():
    class Student(nn.Module):
        def __init__(self, cfg, parent=None):
            super().__init__(cfg, parent=parent)
            self.teacher = NET

    student = Student(Student.default_config().set(name="pupil"))
    assert (student.name, student.children, NET.parent) == ("pupil", {}, None)


def test_infer_takes_a_method():
    assert nn.infer(NET.head.scale, STATE["head"], x=X).tolist() == (X * STATE["head"]["w"]).tolist()
    assert nn.infer(NET, STATE, lambda net: (net.is_training, net.prng_key)) == (False, None)


def test_repr_and_help_show_the_fields():
    assert repr(nn.RMSNorm(4)) == "RMSNorm(input_dim=4, eps=1e-06, dtype='float32', name='rmsnorm')"
    assert "RMSNorm(input_dim, *, eps=1e-06, dtype='float32', name='rmsnorm')" in pydoc.render_doc(nn.RMSNorm)
    assert str(inspect.signature(Stack)) == "(depth)" and "width=2" in repr(Scale())


def test_each_call_has_a_fresh_key_and_keeps_its_outputs(run):
    def call(cell, value):
        cell.add_summary("s", value)
        cell.add_module_output("o", value)
        cell.add_state_update("w", value)
        return cell.prng_key

    def script(net):
        keys = [net.body.cell(call, value) for value in (1, 2, 3)]
        pure = nn.current_context().functional(lambda: net.body.cell(call, 4))
        return keys, [pure()[0], pure()[0], net.body.cell(lambda cell: cell.prng_key)]

    (keys, later), outputs = run(lambda: inside(script))
    assert len({int(key) for key in keys + later}) == 4 and len({int(key) for key in later}) == 1
    assert keys[0] == inside(lambda net: net.body.cell(call, 1))[0]
    assert rp.tree.items(outputs.summaries) == [("body/cell/s", 1), ("body#1/cell/s", 2), ("body#2/cell/s", 3)]
    assert rp.tree.leaves(outputs.module_outputs) == rp.tree.leaves(outputs.state_updates) == [1, 2, 3]
    assert nn.apply_state_updates(STATE, outputs.state_updates)["body"]["cell"]["w"] == 3


def test_batch_norm_averages_over_all_its_calls(run):
    norm = nn.BatchNorm(1, decay=0.5)
    block = nn.Sequential([lambda x: x + 8, norm, lambda x: x + 4, norm])
    net = nn.Sequential([block, block])
    state = net.init(KEY)
    _, outputs = run(lambda: nn.functional(net, None, state, (rp.asarray([[-1.0], [1.0]]),), is_training=True))
    mean = nn.apply_state_updates(state, outputs.state_updates)["layer0"]["layer1"]["moving_mean"]
    np.testing.assert_allclose(mean, [8 / 16 + 4 / 8 + 8 / 4 + 4 / 2], rtol=1e-6)


def test_a_loop_of_calls_links_with_the_eager_draws():
    net = Flow()
    state = net.init(KEY)

    def slope(state, key, steps):
        return rp.grad(lambda s: nn.functional(net, key, s, (X, steps), is_training=True)[0].sum())(state)

    jitted = rp.jit(slope, strict=True)
    for seed, steps in ((1, 300), (2, 310), (3, 320)):
        ours = jitted(state, rp.random.key(seed), steps)
    assert max(loop.trips for loop in rp.explain(jitted).loops) > 600
    for a, b in zip(rp.tree.leaves(ours), rp.tree.leaves(slope(state, rp.random.key(3), 320)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("layer", [nn.Linear(2, 2), nn.LSTM(2, 2), nn.Conv1d(2, 2, 1), nn.TransformerBlock(2, 1)])
def test_explain_points_out_data_that_widens_a_model(layer):
    for dtype in (np.float64, np.float32):
        f = rp.jit(lambda state, x: nn.infer(layer, state, x))
        result = rp.tree.leaves(f(layer.init(KEY), np.ones((1, 3, 2), dtype)))[0]
        sources = [note.source for note in rp.explain(f).notes if note.name == "widened"]
        assert result.dtype == dtype and ["nn.infer" in source for source in sources] == [True] * (dtype is np.float64)


def test_modules_in_dicts_and_nested_lists_become_children():
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.heads = {"mean": nn.Linear(2, 3), "rate": 0.5}
            self.grid = [[nn.Linear(2, 2)], (nn.relu, nn.Linear(2, 2))]
            self.ring = []
            self.ring.append(self.ring)

        def forward(self, x):
            return self.heads["mean"](self.grid[1][1](x))

    net = Heads()
    assert list(net.children) == ["heads_mean", "grid0_0", "grid1_1"]
    assert nn.infer(net, net.init(KEY), X).shape == (3,)


def test_an_assigned_module_replaces_the_child():
    net = Flow().field
    old, f = net.layer3, rp.jit(lambda state: nn.infer(net, state, X))
    assert [f(net.init(KEY)).shape for _ in range(3)] == [(2,)] * 3 and f.stats.replays > 0
    net.layer3 = nn.Linear(8, 7)
    assert f(net.init(KEY)).shape == (7,) and net.layer3.path() == "flow.field.layer3" and old.parent is None

    stack = Stack(3)
    stack.blocks = [stack.blocks[2], nn.Linear(2, 2, bias=False)]
    assert [block.name for block in stack.blocks] == ["blocks0", "blocks1"] and not hasattr(stack, "blocks2")
    assert rp.tree.leaves(rp.tree.paths(stack.init(KEY)))[:4] == [
        "blocks0/bias",
        "blocks0/weight",
        "blocks1/weight",
        "head/bias",
    ]
    with pytest.raises(ValueError, match=r"stack\.head cannot be replaced, since stack shares it"):
        stack.head = nn.Linear(2, 1)


def test_a_subclass_can_change_inherited_layers():
    class Wider(Flow):
        def __init__(self):
            super().__init__()
            self.field = nn.Linear(2, 2, bias=False)

    class Deeper(Stack):
        def __init__(self):
            super().__init__(1)
            self.blocks.insert(0, nn.Dropout(0.5))

    assert rp.tree.leaves(rp.tree.paths(Wider().init(KEY))) == ["field/weight"]
    assert [(block.name, type(block)) for block in Deeper().blocks] == [("blocks0", nn.Dropout), ("blocks1", nn.Linear)]


def test_a_module_that_is_no_child_is_explained():
    class Forgetful(nn.Module):
        def __init__(self):
            self.head = nn.Linear(2, 2)

    with pytest.raises(TypeError, match=r"must call super"):
        Forgetful()
    net = Stack(0)
    net.blocks.append(nn.Linear(2, 2))
    with pytest.raises(ValueError, match="has no parent"):
        nn.infer(net, net.init(KEY), X)
    with pytest.raises(ValueError, match="belongs to another model"):
        nn.infer(nn.Sequential([net.head]), {}, X)
