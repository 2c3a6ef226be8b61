"""Optimisers, schedules, clipping and masks, against their formulas."""

import numpy as np
import pytest

import reprise as rp
from reprise import optim

START = {"layer": {"weight": [1.0, -2.0], "bias": [0.5]}, "scale": [3.0]}


def parameters(dtype=rp.float64):
    return rp.tree.map(lambda values: rp.asarray(values, dtype), START, is_leaf=lambda node: type(node) is list)


def flat(params):
    return np.concatenate(rp.tree.leaves(params))


def train(optimizer, steps=5, transform=lambda step: step, dtype=rp.float64):
    """Descend a loss whose gradient is the sine of each parameter."""
    step = transform(lambda params, state: optimizer.step(params, rp.tree.map(rp.sin, params), state))
    params = parameters(dtype)
    state = optimizer.init(params)
    for _ in range(steps):
        params, state = step(params, state)
    return params, state, step


@pytest.mark.parametrize(("momentum", "nesterov"), [(0, False), (0.8, False), (0.8, True)])
def test_sgd(momentum, nesterov):
    x, velocity = flat(parameters()), 0
    for count in range(5):
        velocity = momentum * velocity + np.sin(x)
        x = x - 0.1 * 0.5**count * (np.sin(x) + momentum * velocity if nesterov else velocity)
    np.testing.assert_allclose(flat(train(optim.sgd(lambda count: 0.1 * 0.5**count, momentum, nesterov))[0]), x)


@pytest.mark.parametrize(
    ("optimizer", "decay"),
    [
        (optim.adam(0.1, 0.8, 0.9, 0.01), 0),
        (optim.adamw(0.1, 0.8, 0.9, 0.01, weight_decay=0.3), 0.3),
        (optim.adamw(0.1, 0.8, 0.9, 0.01, 0.3, {"layer": True, "scale": False}), np.array([0.3, 0.3, 0.3, 0])),
    ],
)
def test_adam(optimizer, decay):
    x, mean, variance = flat(parameters()), 0, 0
    for t in range(1, 6):
        mean, variance = 0.8 * mean + 0.2 * np.sin(x), 0.9 * variance + 0.1 * np.sin(x) ** 2
        x = x - 0.1 * (mean / (1 - 0.8**t) / (np.sqrt(variance / (1 - 0.9**t)) + 0.01) + decay * x)
    np.testing.assert_allclose(flat(train(optimizer)[0]), x, rtol=1e-12)


def test_a_composed_step_is_recorded_once_and_keeps_float32():
    rate = optim.warmup(optim.cosine_decay(0.1, 10), 2)
    adamw = optim.adamw(rate, mask=lambda params: optim.path_mask(params, "*/bias", invert=True))
    masked = optim.masked(adamw, lambda params: optim.path_mask(params, "layer/*"), optim.sgd(rate, 0.9))
    optimizer = optim.chain(optim.clip(0.9), optim.clip_by_global_norm(1.0), masked)
    params, state, step = train(optimizer, 8, rp.jit(strict=True), rp.float32)
    np.testing.assert_allclose(flat(params), flat(train(optimizer, 8)[0]), rtol=1e-5)
    assert step.stats == (8, 1, 7, 0) and len(rp.explain(step).regions) == 1
    assert {leaf.dtype.name for leaf in rp.tree.leaves((params, state))} == {"float32", "int64"}


def test_a_step_changes_nothing_in_place_and_can_be_differentiated():
    params = parameters()

    def after(rate):
        optimizer = optim.adam(rate)
        return optimizer.step(params, params, optimizer.init(params))[0]["scale"].sum()

    assert float(rp.grad(after)(0.1)) == pytest.approx(-1) and flat(params).tolist() == flat(parameters()).tolist()


def test_clipping():
    grads = {"a": rp.asarray([3e20, 0], rp.float32), "b": rp.asarray([-4e20], rp.float32)}
    assert float(optim.global_norm(grads)) == pytest.approx(5e20)
    for optimizer, expected in [(optim.clip_by_global_norm(10), [6, 0, -8]), (optim.clip(2), [2, 0, -2])]:
        np.testing.assert_allclose(flat(optimizer.update(grads, (), None)[0]), expected, rtol=1e-6)
    for small in ([0.0, 0.0], [3.0, 4.0]):
        assert optim.clip_by_global_norm(10).update(rp.asarray(small), (), None)[0].tolist() == small


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (optim.linear_decay(4, 4, 2), [4, 3.5, 3, 2.5, 2, 2]),
        (optim.cosine_decay(4, 3), [4, 3, 1, 0, 0, 0]),
        (optim.exponential_decay(1, 2, 0.25), [1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]),
        (optim.exponential_decay(4, 2, 0.5, staircase=True), [4, 4, 2, 2, 1, 1]),
        (optim.warmup(optim.linear_decay(4, 2), 2), [0, 2, 4, 2, 0, 0]),
        (optim.warmup(3, 0), [3] * 6),
    ],
)
def test_schedules(schedule, expected):
    np.testing.assert_allclose([float(schedule(count)) for count in range(6)], expected, atol=1e-15)


def test_a_masked_optimizer_leaves_the_rest_and_keeps_no_state_for_it():
    mask = optim.path_mask(parameters(), "*/w*", "scale")
    assert mask == {"layer": {"weight": True, "bias": False}, "scale": True}
    params, state, _ = train(optim.masked(optim.adamw(0.1), mask))
    assert flat(params).tolist() == [0.5, *flat(train(optim.adamw(0.1))[0])[1:]]
    assert not any("bias" in path for path, _ in rp.tree.items(state))


def test_an_integer_leaf_can_be_masked_out():
    params, optimizer = {"w": rp.ones(1), "n": rp.asarray(7)}, optim.masked(optim.sgd(0.5), {"w": True, "n": False})
    changed, _ = optimizer.step(params, params, optimizer.init(params))
    assert (changed["w"].tolist(), changed["n"].item(), changed["n"].dtype) == ([0.5], 7, rp.int64)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: optim.path_mask(parameters(), "*/bais"), "'\\*/bais' fits no path"),
        (lambda: train(optim.adamw(0.1, mask="*/bias")), "path_mask"),
        (lambda: train(optim.masked(optim.sgd(0.1), {"layer": True})), "the mask and the parameters differ"),
        (lambda: optim.adam(0.1).init({"n": rp.arange(2)}), "'n' holds none"),
        (lambda: optim.clip(1).step({"w": rp.ones(3)}, {"w": rp.ones(1)}, ()), r"'w' has shape \(3,\)"),
        (lambda: optim.adam(0.1).step(1.0, 1.0, optim.sgd(0.1).init(1.0)), "the state has no 'mean'"),
        (lambda: optim.sgd(-0.1), "learning rate"),
        (lambda: optim.adam(0.1, b2=1), "b2"),
        (lambda: optim.cosine_decay(0.1, 0), "steps"),
    ],
)
def test_a_mistake_is_named(action, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        action()


def test_adamw_decays_all_but_running_statistics(run):
    statistics = {"moving_mean": rp.ones(1), "moving_variance": rp.ones(1)}
    params = {"layers": [{"scale": rp.ones(1), **statistics}], "norm.moving_mean": rp.ones(1)}
    optimizer = optim.chain(optim.clip(1.0), optim.adamw(0.5, weight_decay=0.5))
    stepped, _ = run(optimizer.step, params, rp.tree.map(rp.zeros_like, params), optimizer.init(params))
    assert [(path, leaf.item()) for path, leaf in rp.tree.items(stepped) if leaf != 1] == [("layers/0/scale", 0.75)]


@pytest.mark.parametrize(
    "wrap", [optim.chain, optim.averaged, lambda o: optim.accumulate(o, 2), lambda o: optim.masked(o, True)]
)
def test_what_is_no_optimizer_is_refused_at_once(wrap):
    with pytest.raises(TypeError, match=r"expected an optimiser.*not a function"):
        wrap(optim.adam)
