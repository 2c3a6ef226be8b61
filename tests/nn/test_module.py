"""Modules: children, parameters, initialisation and printing."""

import numpy as np
import pytest
from small_models import KEY, NET, STATE, Net, Scale, build, inside, message

import reprise as rp
from reprise import nn


def test_children_are_attributes_with_dotted_paths(run):
    @run
    def _():
        net = build(Net)
        assert list(net.children) == ["head", "body", "table"] and net.children["head"] is net.head
        assert (net.path(), net.body.cell.path()) == ("net", "net.body.cell") and net.body.parent is net


@pytest.mark.parametrize("name", ["head", "Head", "1a", "_a", "a-b", "a.b", "aB", "aBc", "a\n", "é", "", "state"])
def test_a_child_needs_a_free_and_plain_name(run, name):
    assert repr(name) in run(lambda: message(ValueError, lambda: build(Net).add_child(name, Scale.default_config())))


def test_specs_nest_and_init_follows_them(run):
    specs, state = run(lambda: (NET.state_specs(), NET.init(KEY)))
    assert NET.param_specs() == {} and nn.ParameterSpec((1,)) == nn.ParameterSpec((1,), "float32", None)
    assert [path for path, _ in rp.tree.items(specs)] == ["body/cell/w", "head/w", "table/w"]
    assert rp.tree.map(lambda spec, value: value.label, specs, state)["head"] == {"w": "(2,), float32"}
    assert len({tuple(leaf.tolist()) for leaf in rp.tree.leaves(state)}) == 3
    assert not any(isinstance(value, rp.Tensor) for value in vars(NET.head).values())


class Declared(nn.Module):
    class Config(nn.Module.Config):
        specs: dict = {}

    def param_specs(self):
        return self.config.specs


def test_the_default_initializer_is_glorot_uniform_or_zeros(run):
    specs = {
        "w": nn.ParameterSpec((3, 40, 60)),
        "b": nn.ParameterSpec([4], "float64"),
        "n": nn.ParameterSpec((), "int32"),
    }
    state = run(build(Declared, specs=specs).init, KEY)
    limit = (6 / (3 * 40 + 3 * 60)) ** 0.5
    assert 0.99 * limit < float(abs(state["w"]).max()) <= limit
    assert float(state["w"].std()) == pytest.approx(limit / 3**0.5, rel=0.03)
    assert (state["b"].tolist(), state["b"].dtype, state["n"].dtype) == ([0] * 4, rp.float64, rp.int32)


def test_an_initializer_gets_a_key_that_depends_only_on_its_path(run):
    spec = nn.ParameterSpec((), "int64", lambda key, shape, dtype: rp.full(shape, key, dtype))
    alone, beside = build(Declared, specs={"head": spec}), build(Declared, specs={"a": spec, "head": spec})
    keys = run(lambda: (alone.init(KEY), beside.init(KEY), inside(lambda net: net.head(lambda head: head.prng_key))[0]))
    assert int(keys[0]["head"]) == int(keys[1]["head"]) == int(keys[2]) != int(keys[1]["a"])


def test_seeded_values_never_change():
    np.testing.assert_allclose(STATE["body"]["cell"]["w"], [-0.0208222, -0.9237051], rtol=1e-4)


def test_wrong_specs_are_refused():
    with pytest.raises(ValueError, match=r"net.w gave shape \(3,\)"):
        build(Declared, specs={"w": nn.ParameterSpec((2,), initializer=lambda *_: rp.ones(3))}).init(KEY)
    clashing = build(Declared, specs={"w": nn.ParameterSpec((2,))})
    clashing.add_child("w", Scale.default_config())
    with pytest.raises(ValueError, match="both a parameter and a child called 'w'"):
        clashing.state_specs()


def test_printing_shows_the_tree_the_shapes_and_the_counts():
    linear = nn.Linear.default_config().set(input_dim=100, output_dim=20)
    assert str(build(nn.Sequential, layers=[linear, nn.relu, Scale.default_config().set(name="last")])) == (
        "net: Sequential                 2,022\n"
        "  layer0: Linear                2,020\n"
        "    weight: (100, 20), float32  2,000\n"
        "    bias: (20,), float32           20\n"
        "  last: Scale                       2\n"
        "    w: (2,), float32                2"
    )
