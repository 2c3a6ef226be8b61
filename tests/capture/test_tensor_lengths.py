"""Batch sizes and sequence lengths that vary, in code on tensors."""

import numpy as np
import pytest
from harness import outcome

import reprise as rp
from reprise import nn, optim, tree

RNG = np.random.default_rng(0)
SHAPES = [(3, 9), (5, 17), (4, 13), (2, 20), (6, 4), (1, 15), (3, 1), (4, 4), (7, 30)]


def normal(*shape):
    return rp.asarray(RNG.normal(size=shape))


def assert_same(seen, wanted):
    assert tree.flatten(seen)[1] == tree.flatten(wanted)[1]
    for a, b in zip(tree.flatten(seen)[0], tree.flatten(wanted)[0]):
        assert type(a) is type(b)
        if isinstance(b, Exception):
            assert str(a) == str(b)
        else:
            np.testing.assert_array_equal(np.asarray(a), np.asarray(b), strict=True)


class Tagger(nn.Module):
    def __init__(self, mixer):
        super().__init__()
        self.tokens, self.places = nn.Embedding(11, 8), nn.Embedding(32, 8)
        self.mixer = mixer

    def forward(self, ids):
        x = self.mixer(self.tokens(ids) + self.places(rp.arange(ids.shape[1])))
        return self.tokens.attend(x[0] if isinstance(x, tuple) else x)


MIXERS = {
    "attention": lambda: nn.MultiheadAttention(8, 2, causal=True, dropout_rate=0.1, rotary_base=100),
    "lstm": lambda: nn.LSTM(8, 8),
    "gru": lambda: nn.GRU(8, 8),
    "convolution": lambda: nn.Conv1d(8, 8, 3, padding="causal"),
}


@pytest.mark.parametrize(("name", "as_batch"), [*zip(MIXERS, [rp.asarray, np.asarray] * 2)], ids=list(MIXERS))
def test_a_training_step_is_recorded_once_more_for_all_other_shapes(name, as_batch):
    net, optimizer = Tagger(MIXERS[name]()), optim.sgd(0.1)

    def step(state, moments, key, ids):
        def loss(state):
            logits, _ = nn.functional(net, key, state, (ids[:, :-1],), is_training=True)
            kept = ids[:, 1:] != 0
            return (nn.cross_entropy(logits, ids[:, 1:]) * kept).sum() / (1 + kept.sum())

        return optimizer.step(state, rp.grad(loss)(state), moments)

    jitted = rp.jit(step, strict=True)
    state = net.init(rp.random.key(0))
    carried = state, optimizer.init(state)
    for seed, (batch, length) in enumerate(SHAPES):
        args = *carried, rp.random.key(seed), as_batch(RNG.integers(0, 11, (batch, length + 1)))
        carried = step(*args)
        assert_same(jitted(*args), carried)
    assert jitted.stats.recordings == 3


def pooled(w, x):
    batch, length, width = (x @ w).shape
    return rp.tanh(x @ w).reshape(batch * length, width).sum(0) / length**0.5 + x.mean()


def total(w, x):
    return pooled(w, x).sum()


TRANSFORMS = {
    "grad": rp.grad,
    "grad by the data": lambda f: rp.grad(f, 1),
    "hessian": rp.hessian,
    "jvp": lambda f: lambda w, x: rp.jvp(lambda v: f(v, x), (w,), (w,)),
    "vmap": lambda f: lambda w, x: rp.vmap(lambda row: f(w, row[None]))(x),
}


@pytest.mark.parametrize("is_inside", [True, False])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_serve_any_shape(name, is_inside):
    transform = TRANSFORMS[name]
    jitted = rp.jit(transform(total) if is_inside else total)
    for shape in SHAPES:
        args = normal(3, 2), normal(*shape, 3)
        seen, wanted = (jitted if is_inside else transform(jitted))(*args), transform(total)(*args)
        for a, b in zip(tree.flatten(seen)[0], tree.flatten(wanted)[0]):
            np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-12, atol=1e-13, strict=True)
    assert jitted.stats.recordings == 3


def test_a_shape_that_keeps_coming_takes_new_values_and_numbers():
    def f(w, x, rate):
        return pooled(w, x) * rate, (x + 1)[:, 1:].shape

    jitted = rp.jit(f, strict=True)
    for call, shape in enumerate(SHAPES + [(2, 11), (5, 6)] * 40):
        args = normal(3, 2), normal(*shape, 3), 1 / (call + 2)
        assert_same(jitted(*args), f(*args))
    assert jitted.stats.recordings == 3


def test_the_count_of_a_mask_costs_one_more_recording():
    def f(x):
        chosen = x[x > 0]
        return chosen.mean(), chosen, len(chosen)

    jitted = rp.jit(f, strict=True)
    for _ in range(80):
        x = normal(200)
        assert_same(jitted(x), f(x))
    assert jitted.stats.recordings == 3


def test_python_sees_each_length():
    def f(x):
        y = rp.diff(x, axis=1)
        if y.shape[1] > 25:
            raise ValueError(f"{y.shape[1]} is too long")
        return y.sum() if y.shape[1] % 2 else -y.sum() * len(y)

    jitted = rp.jit(f)
    for shape in SHAPES * 3:
        x = normal(*shape)
        assert_same(outcome(jitted, x), outcome(f, x))
    assert jitted.stats.replays > 2 * len(SHAPES)


@pytest.mark.parametrize("make", [rp.ones, lambda n: rp.asarray(np.ones(n))], ids=["own memory", "NumPy's memory"])
def test_a_write_is_made_once_if_a_later_call_fails(make):
    def f(counts, x, y):
        counts += x.sum()
        return x * y

    jitted, counts = rp.jit(f), (make(3), make(3))
    for n, m in [(5, 5), (6, 6), (7, 7), (8, 8), (9, 4), (10, 10)]:
        x, y = normal(n), normal(m)
        assert_same(outcome(jitted, counts[0], x, y), outcome(f, counts[1], x, y))
        assert_same(*counts)
    assert jitted.stats.replays == 2


def test_a_failure_inside_a_transform_leaves_it_closed():
    jitted = rp.jit(rp.grad(lambda w, x, y: (w * x * y).sum()))
    for n in (5, 6, 7, 8):
        jitted(normal(), normal(n), normal(n))
    with pytest.raises(ValueError, match="broadcast"):
        jitted(normal(), normal(9), normal(4))
    replays = jitted.stats.replays
    assert float(jitted(normal(), rp.ones(11), rp.ones(11))) == 11
    assert jitted.stats.replays == replays + 1


def rows_first(w, xs):
    h, outputs = rp.zeros(3), []
    for x in xs:
        h = rp.tanh(h @ w + x)
        outputs.append(h)
    return rp.stack(outputs).mean()


def batch_first(w, xs):
    h = rp.zeros((2, 3))
    xs = rp.stack([xs, -xs])
    for t in range(xs.shape[1]):
        h = rp.tanh(h @ w + xs[:, t])
    return h.sum()


@pytest.mark.parametrize("f", [rows_first, batch_first])
def test_a_recurrence_written_in_python_stops_being_recorded(f):
    jitted, counts = rp.jit(rp.grad(f)), []
    for length in RNG.permutation(np.arange(20, 50)):
        args = normal(3, 3), normal(length, 3)
        np.testing.assert_allclose(np.asarray(jitted(*args)), np.asarray(rp.grad(f)(*args)), rtol=1e-9, atol=1e-12)
        counts.append(jitted.stats.recordings)
    assert counts[-1] == counts[14], counts


@pytest.mark.parametrize(("layer", "is_masked"), [(nn.LSTM, False), (nn.GRU, True)])
def test_a_recurrent_layer_loops_over_a_long_sequence(layer, is_masked):
    net = layer(3, 4, dtype="float64")
    state = net.init(rp.random.key(0))

    def run(state, x, mask):
        return nn.functional(net, None, state, {"x": x, "mask": mask}, is_training=False)[0]

    def loss(*args):
        return run(*args)[0].sum()

    jitted, slope = rp.jit(run, strict=True), rp.jit(rp.grad(loss), strict=True)
    for length in (800, 900, 850, 870, 820, 5, 1):
        args = state, normal(2, length, 3), normal(2, length) > -1 if is_masked else None
        assert_same(jitted(*args), run(*args))
        for seen, wanted in zip(tree.flatten(slope(*args))[0], tree.flatten(rp.grad(loss)(*args))[0]):
            np.testing.assert_allclose(np.asarray(seen), np.asarray(wanted), rtol=1e-9, atol=1e-12)
    assert all(rp.explain(f).loops[0].trips > 4000 for f in (jitted, slope))
    with pytest.raises(ValueError, match="mask of shape"):
        jitted(state, normal(2, 830, 3), normal(2, 831) > 0)


class Clipped(rp.Function):
    def forward(self, x):
        return x * 1

    def backward(self, g):
        return rp.clip(g, -1 / len(g) ** 2, 1 / len(g) ** 2)


def test_a_function_follows_its_own_rule_at_any_length():
    def f(w, x):
        return Clipped()(x * w).mean()

    inside, outside = rp.jit(rp.grad(f), strict=True), rp.grad(rp.jit(f))
    for shape in SHAPES:
        args = normal(), normal(*shape)
        assert_same((inside(*args), outside(*args)), (rp.grad(f)(*args),) * 2)
    assert inside.stats.recordings == 3


def test_static_code_runs_at_any_length():
    seen = []
    note = rp.static_code(lambda x: seen.append(x.shape))
    jitted = rp.jit(lambda x: note(x + 1) or x.sum())
    for shape in SHAPES:
        jitted(normal(*shape))
    assert seen == SHAPES
