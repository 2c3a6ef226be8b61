"""Each layer against a plain NumPy version, and under the transforms."""

import itertools

import numpy as np
import pytest
from small_models import KEY, build

import reprise as rp
from reprise import nn

RNG = np.random.default_rng(0)


def normal(*shape):
    return rp.asarray(RNG.normal(size=shape))


def randomised(cls, **fields):
    """A float64 layer, with a state in which nothing is zero or one."""
    layer = build(cls, **fields)
    return layer, rp.tree.map(lambda spec: 0.5 * normal(*spec.shape), layer.state_specs())


def apply(layer, state, *inputs, method="forward", is_training=False, **keywords):
    context = nn.InvocationContext("root", None, layer, state, is_training, KEY, nn.OutputCollection({}, {}, {}))
    return context.functional(getattr(layer, method))(*inputs, **keywords)[0]


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12, strict=True)


def arrays(state):
    return rp.tree.map(np.asarray, state)


LAYERS = [
    (nn.Linear, {"input_dim": 4, "output_dim": 2}),
    (nn.Conv1d, {"input_dim": 4, "output_dim": 2, "window": 2, "padding": "causal"}),
    (nn.Conv2d, {"input_dim": 4, "output_dim": 2, "window": 2, "padding": "same", "strides": 2, "groups": 2}),
    (nn.MaxPool2d, {"window": 2, "padding": "same"}),
    (nn.AvgPool1d, {"window": 2, "strides": 1, "padding": 1}),
    (nn.LayerNorm, {"input_dim": 4}),
    (nn.RMSNorm, {"input_dim": 4}),
    (nn.BatchNorm, {"input_dim": 4}),
    (nn.Dropout, {"rate": 0.5}),
    (nn.MultiheadAttention, {"dim": 4, "num_heads": 2, "causal": True}),
    (nn.TransformerBlock, {"dim": 4, "num_heads": 2, "hidden_dim": 3, "dropout_rate": 0.2}),
    (nn.LSTM, {"input_dim": 4, "hidden_dim": 2}),
    (nn.GRU, {"input_dim": 4, "hidden_dim": 2}),
]


@pytest.mark.parametrize(("cls", "fields"), LAYERS, ids=[cls.__name__ for cls, _ in LAYERS])
def test_a_layer_under_the_transforms(cls, fields):
    layer, state = randomised(cls, **fields)
    batch = normal(2, 2, 3, 4)

    def output(state, x):
        return rp.tree.leaves(apply(layer, state, x, is_training=True))[0]

    rp.check_grads(output, (state, batch[0]), atol=1e-5)
    close(rp.vmap(output, (None, 0))(state, batch), rp.stack([output(state, x) for x in batch]))
    assert output(layer.init(KEY), batch[0].astype(rp.float32)).dtype == rp.float32

    gradient = rp.grad(lambda state, x: rp.sin(output(state, x)).sum(), (0, 1))
    jitted = rp.jit(gradient, strict=True)
    for x in batch:
        rp.tree.map(close, jitted(state, rp.copy(x)), gradient(state, x))
    assert jitted.stats == (2, 1, 1, 0) and len(rp.explain(jitted).regions) == 1


def test_linear_and_embedding():
    x = normal(2, 3)
    layer, state = randomised(nn.Linear, input_dim=3, output_dim=5)
    close(apply(layer, state, x), np.asarray(x) @ arrays(state)["weight"] + arrays(state)["bias"])
    assert list(build(nn.Linear, input_dim=3, output_dim=5, bias=False).init(KEY)) == ["weight"]
    layer, state = randomised(nn.Embedding, num_embeddings=4, dim=3)
    close(apply(layer, state, [[3, 0, 3]]), arrays(state)["weight"][np.array([[3, 0, 3]])])
    close(apply(layer, state, x, method="attend"), np.asarray(x) @ arrays(state)["weight"].T)


def windows(x, window, strides, pads, dilation=(1, 1), filler=0.0):
    """(batch, rows, columns, channels, window rows, window columns)."""
    padded = np.pad(np.asarray(x), [(0, 0), *pads, (0, 0)], constant_values=filler)
    reach = [(length - 1) * step + 1 for length, step in zip(window, dilation, strict=True)]
    views = np.lib.stride_tricks.sliding_window_view(padded, reach, (1, 2))
    return views[:, :: strides[0], :: strides[1], :, :: dilation[0], :: dilation[1]]


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize(
    ("strides", "dilation", "padding", "pads"),
    [
        ((1, 1), (1, 1), "valid", [(0, 0), (0, 0)]),
        ((1, 1), (2, 1), "same", [(2, 2), (0, 1)]),
        ((2, 3), (1, 1), "same", [(0, 1), (0, 1)]),
        ((2, 1), (1, 3), (1, 2), [(1, 1), (2, 2)]),
        ((1, 2), (2, 1), "causal", [(4, 0), (1, 0)]),
    ],
)
def test_convolution(groups, strides, dilation, padding, pads):
    fields = {"input_dim": 4, "output_dim": 6, "groups": groups}
    layer, state = randomised(nn.Conv2d, window=(3, 2), strides=strides, dilation=dilation, padding=padding, **fields)
    x, (bias, weight) = normal(2, 6, 7, 4), rp.tree.leaves(arrays(state))
    pairs = zip(
        np.split(windows(x, (3, 2), strides, pads, dilation), groups, 3), np.split(weight, groups, 3), strict=True
    )
    close(apply(layer, state, x), np.concatenate([np.einsum("nhwcij,ijco->nhwo", *pair) for pair in pairs], -1) + bias)


def test_a_one_dimensional_convolution_with_no_batch():
    layer, state = randomised(nn.Conv1d, input_dim=1, output_dim=1, window=3, bias=False)
    x = normal(8, 1)
    close(apply(layer, state, x).ravel(), np.correlate(x.ravel(), state["weight"].ravel()))


@pytest.mark.parametrize(("cls", "reduce"), [(nn.MaxPool2d, np.nanmax), (nn.AvgPool2d, np.nanmean)])
def test_pooling_ignores_its_padding(cls, reduce):
    x = normal(2, 5, 6, 3) - 5
    close(apply(build(cls, window=2), {}, x), reduce(windows(x, (2, 2), (2, 2), [(0, 0)] * 2), (4, 5)))
    padded = windows(x, (3, 3), (2, 2), [(1, 1), (0, 1)], filler=np.nan)
    close(apply(build(cls, window=3, strides=2, padding="same"), {}, x), reduce(padded, (4, 5)))


def test_layer_norm_and_rms_norm():
    x = np.asarray(normal(3, 4))
    layer, state = randomised(nn.LayerNorm, input_dim=4, eps=0.1)
    standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.1)
    close(apply(layer, state, x), standard * state["scale"] + state["bias"])
    layer, state = randomised(nn.RMSNorm, input_dim=4, eps=0.1)
    close(apply(layer, state, x), x / np.sqrt((x**2).mean(-1, keepdims=True) + 0.1) * state["scale"])


def test_batch_norm_learns_its_statistics_through_state_updates(run):
    layer, x = build(nn.BatchNorm, input_dim=4, decay=0.75, eps=0, dtype="float64"), normal(3, 5, 4)
    mean, variance = np.asarray(x).mean((0, 1)), np.asarray(x).var((0, 1))

    def train_then_evaluate(state):
        y, outputs = nn.functional(layer, None, state, (x,), is_training=True)
        state = nn.apply_state_updates(state, outputs.state_updates)
        return y, *nn.functional(layer, None, state, (x,), is_training=False)

    trained, evaluated, outputs = run(train_then_evaluate, layer.init(KEY))
    close(trained, (x - mean) / variance**0.5)
    close(evaluated, (x - 0.25 * mean) / (0.75 + 0.25 * variance) ** 0.5)
    assert outputs.state_updates == {}


def test_dropout(run):
    layer, x = build(nn.Dropout, rate=0.25), rp.ones(10_000)
    first, again, other, evaluated = run(
        lambda: [
            nn.functional(layer, key, {}, (x,), is_training=key is not None)[0] for key in (KEY, KEY, KEY + 1, None)
        ]
    )
    assert set(first.tolist()) == {0, 4 / 3} and float(first.mean()) == pytest.approx(1, abs=0.02)
    assert first.tolist() == again.tolist() != other.tolist() and evaluated is x
    with pytest.raises(ValueError, match="prng_key"):
        nn.functional(layer, None, {}, (x,), is_training=True)


def test_attention_to_a_masked_source():
    layer, state = randomised(nn.MultiheadAttention, dim=6, num_heads=2, source_dim=5)
    x, source, mask = normal(2, 3, 6), normal(2, 4, 5), np.array([[1, 1, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]], bool)

    def project(name, values):
        return np.asarray(values @ state[name]["weight"] + state[name]["bias"])

    q, k, v = (project(name, y).reshape(2, -1, 2, 3) for name, y in (("query", x), ("key", source), ("value", source)))
    weights = np.exp(np.einsum("nqhd,nkhd->nhqk", q, k) / 3**0.5) * mask
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    y, pullback = rp.vjp(lambda x: apply(layer, state, x, source, mask=mask), x)
    close(y, project("output", np.einsum("nhqk,nkhd->nqhd", weights, v).reshape(2, 3, 6)))
    assert np.isfinite(pullback(y)[0]).all()


@pytest.mark.parametrize(("causal", "masks"), [(True, {}), (False, {"padding_mask": np.arange(4) < 2})])
def test_hidden_positions_may_hold_nan(causal, masks, run):
    layer, state = randomised(nn.TransformerBlock, dim=6, num_heads=2, causal=causal)
    step = rp.value_and_grad(lambda state, x: (apply(layer, state, x, **masks)[:, :2] ** 2).sum())
    x = normal(3, 4, 6)
    holed = rp.where(rp.arange(4)[:, None] < 2, x, np.nan)
    for seen, wanted in zip(rp.tree.leaves(run(step, state, holed)), rp.tree.leaves(step(state, x)), strict=True):
        assert np.isfinite(seen).all()
        close(seen, wanted)


@pytest.mark.parametrize("cls", [nn.MultiheadAttention, nn.TransformerBlock])
def test_a_padding_mask_hides_each_examples_own_keys(cls, run):
    layer, state = randomised(cls, dim=6, num_heads=3)
    x, lengths = normal(3, 3, 6), [3, 1, 2]
    real = rp.arange(3) < rp.asarray(lengths)[:, None]
    y = run(lambda x, real: apply(layer, state, x, padding_mask=real), x, real)
    for example, length in enumerate(lengths):
        close(y[example, :length], apply(layer, state, x[example, :length]))
    close(rp.vmap(lambda x, real: apply(layer, state, x, padding_mask=real))(x, real), y)
    causal = rp.tri(3, dtype=rp.bool)[None, None]
    both = apply(layer, state, x, mask=causal, padding_mask=real)
    close(both, apply(layer, state, x, mask=causal & real[:, None, None]))


def test_a_mask_is_refused_if_one_of_its_axes_could_be_the_batch():
    layer, state = randomised(nn.MultiheadAttention, dim=6, num_heads=3)
    for batch, shape in [(3, (3, 1, 4)), (3, (3, 4, 4)), (2, (2, 1, 4)), (2, (2, 4)), (4, (4, 4))]:
        with pytest.raises(ValueError, match="ambiguous.*padding_mask"):
            apply(layer, state, normal(batch, 4, 6), mask=rp.ones(shape, rp.bool))
    for batch, shape in [(2, (3, 4, 4)), (3, (4, 4)), (4, (4,)), (4, (1, 4, 4)), (3, (3, 1, 1, 4))]:
        x = normal(batch, 4, 6)
        close(apply(layer, state, x, mask=rp.ones(shape, rp.bool)), apply(layer, state, x))
    with pytest.raises(ValueError, match=r"padding_mask must have the shape .*\(3, 4\)"):
        apply(layer, state, normal(3, 4, 6), padding_mask=rp.ones((3, 1, 4), rp.bool))


def test_decoding_with_a_cache_gives_what_one_causal_call_gives():
    layer, state = randomised(nn.TransformerBlock, dim=6, num_heads=3, causal=True, dtype="float64")
    x = normal(2, 7, 6)

    def extend(x, cache):
        return apply(layer, state, x, cache, method="extend")

    jitted, cache, parts = rp.jit(extend, strict=True), layer.init_cache((2,), 8), []
    for start, stop in itertools.pairwise([0, 3, 4, 5, 6, 7]):
        y, cache = jitted(rp.copy(x[:, start:stop]), cache)
        parts.append(y)
    close(rp.concatenate(parts, 1), apply(layer, state, x))
    close(rp.vmap(extend, (0, None))(x, layer.init_cache((), 8))[0], apply(layer, state, x))
    assert (int(cache.length), jitted.stats.recordings) == (7, 2)
    with pytest.raises(ValueError, match="8 positions has no room"):
        jitted(rp.copy(x[:, :3]), cache)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_lstm():
    layer, state = randomised(nn.LSTM, input_dim=3, hidden_dim=2)
    x, carry, p = normal(4, 5, 3), (normal(4, 2), normal(4, 2)), arrays(state)
    outputs, last = apply(layer, state, x, carry)
    hidden, cell = arrays(carry)
    for t in range(5):
        i, f, g, o = np.split(
            np.asarray(x)[:, t] @ p["input_weight"] + hidden @ p["recurrent_weight"] + p["bias"], 4, -1
        )
        cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
        hidden = sigmoid(o) * np.tanh(cell)
        close(outputs[:, t], hidden)
    close(rp.stack(last), np.stack([hidden, cell]))
    assert layer.init(KEY)["bias"].tolist() == [0, 0, 1, 1, 0, 0, 0, 0]


def test_gru_skips_masked_steps():
    layer, state = randomised(nn.GRU, input_dim=3, hidden_dim=2)
    x, mask, p, hidden = normal(5, 3), [True, False, True, True, False], arrays(state), np.zeros(2)
    outputs, last = apply(layer, state, x, mask=mask)
    for t in np.flatnonzero(mask):
        fresh, kept = (
            np.split(np.asarray(x)[t] @ p["input_weight"] + p["bias"], 3),
            np.split(hidden @ p["recurrent_weight"], 3),
        )
        reset, update = sigmoid(fresh[0] + kept[0]), sigmoid(fresh[1] + kept[1])
        hidden = (1 - update) * np.tanh(fresh[2] + reset * (kept[2] + p["candidate_bias"])) + update * hidden
        close(outputs[t], hidden)
    close(last, hidden)
    assert outputs[1].tolist() == outputs[4].tolist() == [0, 0]


def test_sequential_mixes_modules_and_functions():
    linear = nn.Linear.default_config().set(input_dim=3, output_dim=3, bias=False)
    layer, state = randomised(nn.Sequential, layers=[linear, rp.tanh, linear])
    x = normal(2, 3)
    close(apply(layer, state, x), np.tanh(x @ state["layer0"]["weight"]) @ state["layer2"]["weight"])


CONVOLUTION = {"input_dim": 4, "output_dim": 2, "window": 2}


@pytest.mark.parametrize(
    ("cls", "fields", "cause"),
    [
        (nn.Linear, {"input_dim": 5, "output_dim": 2}, r"expected 5 features .* \(2, 3, 4\)"),
        (nn.LayerNorm, {"input_dim": 1}, "expected 1 features"),
        (nn.Embedding, {"num_embeddings": 3, "dim": 2}, "must be integers"),
        (nn.Dropout, {"rate": 1}, "below 1"),
        (nn.Conv1d, CONVOLUTION | {"window": 4}, "does not fit"),
        (nn.Conv1d, CONVOLUTION | {"window": (2, 2)}, "one number or 1"),
        (nn.Conv1d, CONVOLUTION | {"strides": 0}, "strides must"),
        (nn.Conv1d, CONVOLUTION | {"padding": "full"}, "'full'"),
        (nn.Conv2d, CONVOLUTION | {"groups": 4}, "must divide"),
        (nn.MaxPool1d, {"window": 2, "padding": 2}, "shorter than the window"),
        (nn.MultiheadAttention, {"dim": 4, "num_heads": 3}, "must divide"),
        (nn.GRU, {"input_dim": 3, "hidden_dim": 2}, "expected 3 features"),
        (nn.Sequential, {"layers": [nn.Linear]}, "layer 0 must be"),
    ],
)
def test_a_wrong_setting_is_named(cls, fields, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        apply(*randomised(cls, **fields), normal(2, 3, 4), is_training=True)


def test_a_missing_parameter_is_named():
    with pytest.raises(ValueError, match="state of net has no 'weight'"):
        apply(build(nn.Linear, input_dim=1, output_dim=1), {}, normal(1))


@pytest.mark.parametrize("cls", [nn.LSTM, nn.GRU])
def test_a_replayed_gradient_has_the_bits_of_the_recorded_one(cls):
    """Resuming a run exactly depends on it, since the first step after a restart is recorded."""
    layer, x = build(cls, input_dim=8, hidden_dim=16), normal(40, 6, 8).astype(rp.float32)
    gradient = rp.jit(rp.grad(lambda state: rp.sin(apply(layer, state, x)[0]).mean()), strict=True)
    recorded, replayed = (rp.tree.map(rp.Tensor.tolist, gradient(layer.init(KEY))) for _ in range(2))
    assert recorded == replayed and gradient.stats.replays == 1
