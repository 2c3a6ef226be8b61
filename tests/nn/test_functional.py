"""Pure calls: `context.functional` and `functional`."""

import numpy as np
import pytest
from small_models import KEY, NET, STATE, X, inside, message

import reprise as rp
from reprise import nn

W = STATE["head"]["w"]


def head_context(key=None, **summaries):
    return nn.InvocationContext("head", None, NET.head, {"w": W}, True, key, nn.OutputCollection(summaries, {}, {}))


def test_a_pure_call_runs_in_a_copy_of_its_context(run):
    def method(x):
        y = NET.head.scale(x)
        NET.head.add_module_output("once", 1)
        NET.head.state["w"] = None
        return y

    def scenario():
        context = head_context(earlier=1)
        call = context.functional(method)
        return call(X), call(x=X), context

    first, second, context = run(scenario)
    for y, outputs in (first, second):
        assert y.tolist() == (X * W).tolist() and outputs == ({"earlier": 1, "total": 3}, {}, {"once": 1})
    assert context.output_collection == ({"earlier": 1}, {}, {}) and context.state["w"] is W


def test_each_call_checks_for_cycles(run):
    loop = []
    loop.append(loop)

    @run
    def _():
        for copying in (True, False):
            call = head_context().functional(lambda *args, **kwargs: None, copy_args_tree=copying)
            assert "args/0/0" in message(ValueError, lambda call=call: call(loop))
            assert "kwargs/k/0" in message(ValueError, lambda call=call: call(k=loop))
        assert "cycle" in message(ValueError, head_context(bad=loop).functional(lambda: None))


@pytest.mark.parametrize("copying", [True, False])
def test_argument_containers_are_copied_but_not_their_leaves(run, copying):
    def append(net, batch):
        batch["rows"].append(1)
        return batch["rows"][0] is X

    @run
    def _():
        batch = {"rows": [X]}
        assert head_context().functional(append, copy_args_tree=copying)(NET, batch=batch)[0]
        assert nn.functional(NET, KEY, STATE, (append, batch), is_training=True, copy_args_tree=copying)[0]
        assert len(batch["rows"]) == (1 if copying else 3)


def test_require_parent(run):
    def script(net):
        with nn.child_context("head") as context:
            strict, lax = context.functional(net.head.scale, require_parent=True), context.functional(net.head.scale)
            assert "parent" in message(ValueError, lambda: strict(X))
        assert (strict(X)[0] == lax(X)[0]).all()
        assert "cannot nest" in message(ValueError, lambda: inside(lambda net: None))
        return strict, lax

    (strict, lax), _ = run(lambda: inside(script))
    assert lax(X)[0].tolist() == (X * W).tolist() and "parent" in message(ValueError, lambda: strict(X))


def test_a_required_parent_is_known_again_after_a_transform(run):
    def script(net):
        with nn.child_context("head") as context:
            call = context.functional(net.head.scale, require_parent=True)
        apply = rp.vmap(lambda call, x: call(x)[0], in_axes=(None, 0))
        assert (apply(call, rp.stack([X, X])) == X * W).all()
        with nn.child_context("again", module=net.head):
            assert "parent" in message(ValueError, lambda: rp.tree.map(lambda leaf: leaf, call)(X))

    run(lambda: inside(script))


def test_a_pure_callable_passes_through_transforms(run):
    call = head_context().functional(NET.head.scale)
    assert [path for path, _ in rp.tree.items(call)] == ["context/state/w"]

    def total(call):
        return call(X)[0].sum()

    stacked = rp.tree.map(lambda leaf: rp.stack([leaf, 2 * leaf]), head_context(KEY).functional(NET.head.scale))
    value, gradient, batch = run(
        lambda call: (rp.jit(total)(call), rp.grad(total)(call), rp.vmap(total)(stacked)), call
    )
    assert gradient.context.state["w"].tolist() == X.tolist()
    np.testing.assert_allclose([float(value), *batch.tolist()], float((X * W).sum()) * np.array([1, 1, 2]), rtol=1e-6)


def test_functional_takes_positions_or_keywords_and_drops_collections(run):
    def add_all(net):
        net.add_summary("s", 1)
        net.add_state_update("u", 2)
        net.add_module_output("o", 3)

    @run
    def _():
        for inputs in ((X,), [X], {"x": X}):
            y, outputs = nn.functional(NET.head, None, STATE["head"], inputs, method="scale", is_training=False)
            assert (y == X * W).all() and outputs.summaries["total"] == 3
        assert nn.functional(NET, KEY, STATE, (add_all,), is_training=True)[1] == ({"s": 1}, {"u": 2}, {})
        dropped = nn.functional(NET, KEY, STATE, (add_all,), is_training=True, drop_output_collections=["summaries"])
        assert dropped[1] == ({}, {"u": 2}, {"o": 3})


def test_functional_refuses_bad_arguments():
    with pytest.raises(TypeError, match=r"\(x,\)"):
        nn.functional(NET, KEY, STATE, X, is_training=True)
    with pytest.raises(ValueError, match="'summary'"):
        nn.functional(NET, KEY, STATE, (len,), is_training=True, drop_output_collections=["summary"])


def test_a_whole_call_is_one_region_with_a_schedule_for_each_mode():
    def script(net, x):
        return net.body.cell(lambda cell: cell.shared("tied")[0].scale(x)) * (2 if net.is_training else 1)

    @rp.jit(strict=True)
    def call(state, x, is_training):
        return nn.functional(NET, KEY, state, (script, x), is_training=is_training)

    for step in range(6):
        state, training = NET.init(rp.random.key(step)), step % 2 == 0
        y, outputs = call(state, X + step, training)
        assert y.tolist() == ((X + step) * state["table"]["w"] * (1 + training)).tolist()
        assert float(outputs.summaries["body"]["cell"]["tied"]["total"]) == 3 + 2 * step
    assert call.stats == (6, 2, 4, 0) and len(rp.explain(call).regions) == 2
