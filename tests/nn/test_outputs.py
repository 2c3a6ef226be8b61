"""Output collections and weighted summaries."""

import pytest
from small_models import STATE, X, inside, message

import reprise as rp
from reprise import nn

ADDERS = ["add_summary", "add_state_update", "add_module_output"]


def test_outputs_nest_by_context_name_and_updates_leave_the_state(run):
    def script(cell):
        for value in (1, 2):
            cell.add_summary("s", value)
            cell.add_state_update("w", value)
        cell.add_module_output("o", 3)
        assert "'o'" in message(nn.OutputConflictError, lambda: cell.add_module_output("o", 4))
        assert cell.state["w"] is STATE["body"]["cell"]["w"]

    _, outputs = run(lambda: inside(lambda net: net.body.cell(script)))
    assert outputs._fields == ("summaries", "state_updates", "module_outputs")
    assert outputs == tuple({"body": {"cell": leaf}} for leaf in ({"s": 2}, {"w": 2}, {"o": 3}))


@pytest.mark.parametrize("adder", ADDERS)
def test_an_output_cannot_have_a_childs_name(run, adder):
    def script(net):
        add = getattr(net, adder)
        net.head.scale(X)
        with nn.child_context("first", module=net):
            add("first", 1)
        add("second", 1)
        actions = (lambda: add("head", 1), lambda: add("first", 1), nn.child_context("second", module=net).__enter__)
        return [message(nn.OutputConflictError, action) for action in actions]

    texts, _ = run(lambda: inside(script))
    assert "'head'" in texts[0] and "'first'" in texts[1] and "'second'" in texts[2]


def test_weighted_summaries_add_up(run):
    total = run(lambda: nn.WeightedSummary(1, 3) + nn.WeightedSummary(5, 1))
    assert isinstance(total, rp.tree.Node) and (total.mean, total.weight) == (2, 4)
    single = run(lambda: nn.WeightedSummary(X[0], 3) + nn.WeightedSummary(X[1], 1))
    assert (float(single.mean), single.mean.dtype) == (1.25, rp.float32)


def test_no_weight_gives_a_mean_of_zero_and_finite_gradients(run):
    empty = nn.WeightedSummary(rp.asarray(7.0), rp.asarray(0.0))
    mean, gradient = run(rp.value_and_grad(lambda summary: (summary + summary).mean), empty)
    assert (float(mean), float(gradient.mean), float(gradient.weight)) == (0, 0, 0)


def test_accumulate_adds_path_by_path(run):
    trees = [
        {"a": {"loss": nn.WeightedSummary(mean, weight)}, "n": weight} for mean, weight in ((1, 3), (5, 1), (8, 2))
    ]
    total = run(nn.accumulate, trees)
    assert (total["a"]["loss"].mean, total["a"]["loss"].weight, total["n"]) == (4, 6, 6)
    assert nn.accumulate([]) == {} and nn.accumulate(iter(trees[:1])) == trees[0]
    with pytest.raises(ValueError, match="differ"):
        nn.accumulate([trees[0], {"n": 1}])


def test_state_updates_are_applied_to_a_copy(run):
    state = {"a": {"w": 1, "v": 2}, "b": {"w": 3}}
    assert run(nn.apply_state_updates, state, {"a": {"v": 5}, "b": {}, "again": {}}) == {
        "a": {"w": 1, "v": 5},
        "b": {"w": 3},
    }
    assert state["a"]["v"] == 2
    with pytest.raises(ValueError, match="'a/again'"):
        nn.apply_state_updates(state, {"a": {"again": {"w": 1}}})
