"""`Axis`: one program gives what its function gives at every length, from as few recordings as are right."""

import functools
import math
import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.special

import reprise as rp
from reprise import _programs, nn
from reprise._command import main

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(3, 4))


def recordings(program):
    return _programs.outline(program._native)[1]


def assert_same(found, expected, tolerance=1e-10):
    assert rp.tree.structure(found) == rp.tree.structure(expected)
    for ours, theirs in zip(rp.tree.leaves(found), rp.tree.leaves(expected), strict=True):
        assert type(ours) is type(theirs)
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


def reloaded(program):
    return pickle.loads(pickle.dumps(program))


# NumPy code.


def moments(x, table):
    return {"mean": x.mean(), "spread": table.std(axis=0), "scaled": table / np.sqrt(len(x))}


def chosen(x, table):
    return table[x > 0] @ WEIGHTS, np.cumsum(x[1:] - x[:-1])


def running(x, table):
    level, levels = 0.0, np.zeros(len(x))
    for i in range(len(x)):
        level = 0.9 * level + x[i] if table[i, 0] > 0 else level
        levels[i] = level
    return levels


def iterated(x, table):
    total = 0.0
    for value in x:
        total = 0.5 * total + math.sin(value)
    return total


def by_length(x, table):
    return x * 2 if len(x) == 77 else x[:50] + np.arange(len(x))[:50]


def slope(x, table):
    return rp.grad(lambda w: np.mean((np.tanh(table @ w) - x) ** 2))(WEIGHTS[:, 0])


def in_place(x, table):
    table *= x[:, None]
    return table.max()


@pytest.mark.parametrize("f", [moments, chosen, running, iterated, by_length, slope, in_place])
def test_numpy_code_takes_any_length_from_one_recording(f):
    def data(length):
        rng = np.random.default_rng(length)
        return rng.normal(size=length), rng.normal(size=(length, 3))

    program = reloaded(rp.export(f, *rp.Axis("n", 6000).of(data(40))))
    assert recordings(program) <= 3
    assert [port.shape for port in program.inputs] == [("n",), ("n", 3)]
    for length in (1, 2, 3, 16, 37, 50, 51, 77, 4097, 6000):
        ours, theirs = data(length), data(length)
        assert_same(program(*ours), f(*theirs))
        assert_same(ours, theirs)


def test_two_axes_of_numpy_code_vary_apart():
    def smooth(at, x, y):
        weights = np.exp(-((at[:, None] - x) ** 2))
        return weights @ y / weights.sum(1)

    points, samples = rp.Axis("points", 300), rp.Axis("samples", 500)
    program = rp.export(smooth, points.of(np.ones(2)), *samples.of((np.ones(3), np.ones(3))))
    assert (program.axes, recordings(program)) == ((points, samples), 1)
    for m, n in ((1, 1), (7, 500), (300, 7), (41, 41)):
        arguments = RNG.normal(size=m), RNG.normal(size=n), RNG.normal(size=n)
        assert_same(program(*arguments), smooth(*arguments))


def test_a_call_that_needs_the_length_gets_a_recording_for_each_or_is_named():
    def shifted(x):
        return np.roll(x, 1)

    program = rp.export(shifted, rp.Axis("n", 24).of(np.ones(5)))
    assert recordings(program) == 24 and program.outputs[0].shape == ("n",)
    assert_same(program(np.arange(23.0)), shifted(np.arange(23.0)))
    line = shifted.__code__.co_firstlineno + 1
    with pytest.raises(rp.CaptureError, match=f"5,000 recordings, since test_axes.py:{line} needs the length itself"):
        rp.export(shifted, rp.Axis("n", 5000).of(np.ones(5)))


# Tensor code.


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.block = nn.TransformerBlock(8, 2, causal=True, rotary_base=100)

    def forward(self, ids):
        batch, length = ids.shape
        x = self.block(self.embedding(ids), padding_mask=ids > 0)
        return self.embedding.attend(x.reshape(batch * length, 8)).reshape(batch, length, -1)


def floats(*shape):
    return rp.asarray(RNG.normal(size=shape), rp.float32)


def flattened(x):
    return x.reshape(len(x), -1)


MODELS = {
    "mlp": (lambda: nn.Sequential([nn.Linear(5, 9), nn.gelu, nn.Linear(9, 2), nn.softmax]), lambda n: floats(n, 5)),
    "convolution": (
        lambda: nn.Sequential(
            [nn.Conv2d(1, 3, 3, padding="same"), nn.BatchNorm(3), nn.MaxPool2d(2), flattened, nn.Linear(12, 2)]
        ),
        lambda n: floats(n, 4, 4, 1),
    ),
    "transformer": (Reader, lambda n: rp.asarray(RNG.integers(0, 11, (n, 3)))),
    "recurrent": (lambda: nn.LSTM(2, 3), lambda n: floats(n, 4, 2)),
}


def inference(name):
    model = MODELS[name][0]()
    return functools.partial(nn.infer, model, model.init(rp.random.key(0)))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_takes_any_batch_from_a_few_recordings(name):
    f, data = inference(name), MODELS[name][1]
    program = reloaded(rp.export(f, rp.Axis("batch", 300).of(data(2))))
    assert recordings(program) == 7 and program.outputs[0].shape[0] == "batch"
    for length in (1, 2, 3, 64, 127, 300):
        x = data(length)
        assert_same(program(x), f(x), 1e-5)


def test_the_batch_and_the_sequence_vary_together():
    f = inference("transformer")
    program = rp.export(f, rp.Axis("time", 3).of(rp.Axis("batch", 12).of(rp.ones((2, 2), rp.int64)), 1))
    assert program.outputs[0].shape == ("batch", "time", 11) and recordings(program) == 4 * 3
    for shape in ((1, 1), (11, 2), (7, 3), (12, 3)):
        ids = rp.asarray(RNG.integers(0, 11, shape))
        assert_same(program(ids), f(ids), 1e-5)


def with_first_rows_cleared(x):
    y = x.copy()
    y[:19] = 0
    return y


ACROSS_ROWS = {
    "mean": lambda x: x - x.mean(0),
    "count": lambda x: x / len(x),
    "count in NumPy": lambda x: x + np.full(3, len(x)),
    "branch": lambda x: x * 2 if len(x) == 13 else x,
    "length of a slice": lambda x: x * len(x[:9]),
    "length as a bound": lambda x: x[:, : len(x)].sum(1),
    "length as a shift": lambda x: rp.roll(x, len(x), 1),
    "sum of ones": lambda x: x * rp.ones(len(x)).sum(),
    "position": lambda x: x + rp.arange(len(x))[:, None],
    "first row": lambda x: x - x[0],
    "reversal": lambda x: x[::-1],
    "scan": lambda x: rp.cumsum(x, 0),
    "sort": lambda x: rp.sort(x, axis=0),
    "product": lambda x: (x @ x.T) @ x,
    "shuffle": lambda x: x.T.reshape(-1, 3),
    "stack": lambda x: rp.concatenate([x, x + 1]),
    "write": with_first_rows_cleared,
    "noise": lambda x: x + rp.random.normal(rp.random.key(0), x.shape),
}


@pytest.mark.parametrize("name", ACROSS_ROWS)
def test_a_batch_is_not_cut_where_its_rows_meet_or_its_length_matters(name):
    f = ACROSS_ROWS[name]
    program = rp.export(f, rp.Axis("batch", 20).of(rp.ones((2, 3))))
    assert recordings(program) == 20
    for length in (1, 3, 13, 20):
        x = rp.asarray(RNG.normal(size=(length, 3)))
        assert_same(program(x), f(x))


def test_pieces_take_other_inputs_whole_and_may_be_none():
    def f(weights, x, scale):
        return {"flat": rp.tanh(x @ weights).reshape(-1) * scale, "slopes": rp.vmap(rp.grad(rp.linalg.norm))(x)}

    weights = rp.asarray(WEIGHTS)
    program = rp.export(f, weights, rp.Axis("batch", 100, least=0).of(rp.ones((2, 3))), 1.0)
    assert [port.shape for port in program.outputs] == [(None,), ("batch", 3)] and recordings(program) == 8
    for length in (0, 5, 99):
        x = rp.asarray(RNG.normal(size=(length, 3)))
        assert_same(program(2 * weights, x, 0.5), f(2 * weights, x, 0.5))


def test_the_recordings_share_their_constants(tmp_path, capsys):
    table = rp.ones((100, 100))
    rp.export(lambda x: table @ x, rp.Axis("n", 10).of(rp.ones((100, 2)), 1)).save(tmp_path / "program")
    assert (tmp_path / "program").stat().st_size < 1.1 * table.size * 8
    assert main(["inspect", str(tmp_path / "program")]) == 0
    listing = capsys.readouterr().out
    assert "n  1 to 10" in listing and "(100, 'n')" in listing and "of 10 recordings" in listing


# What is refused.


def special(x):
    return scipy.special.jv(0.5, x)


def integral(x):
    return x * scipy.integrate.quad(math.cos, 0, x[0])[0]


def eigenvalues(x):
    return np.linalg.eigvals(np.outer(x, x)).real


@pytest.mark.parametrize("f", [special, integral, eigenvalues])
@pytest.mark.parametrize("mark", [np.asarray, rp.Axis("n", 100).of])
def test_a_step_that_only_numpy_or_scipy_can_run_is_refused_with_its_line(f, mark):
    with pytest.raises(rp.CaptureError, match=f"test_axes.py:{f.__code__.co_firstlineno + 1}"):
        rp.export(f, mark(np.ones(3)))


def test_that_refusal_names_the_call():
    with pytest.raises(rp.CaptureError, match="eigvals, which is left to its library"):
        rp.export(eigenvalues, np.ones(3))


N = rp.Axis("n", 4, least=2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rp.Axis(64, "batch"), TypeError, "give a name"),
        (lambda: rp.Axis("n", 1, least=2), ValueError, "least <= most"),
        (lambda: N.of(1.0), TypeError, "only an array"),
        (lambda: N.of(np.ones(2), 1), ValueError, "out of bounds"),
        (lambda: N.of(N.of(np.ones(2))), ValueError, "already 'n'"),
        (lambda: N.of(np.ones(0)), ValueError, "at least one row"),
        (lambda: rp.export(np.sum, N.of(np.ones(5))), ValueError, "length 5, which is outside"),
        (lambda: rp.export(np.dot, N.of(np.ones(2)), N.of(np.ones(3))), ValueError, "is 2 at '0', but 3 at '1'"),
        (lambda: rp.export(np.dot, N.of(np.ones(2)), rp.Axis("n", 9).of(np.ones(2))), ValueError, "two axes are named"),
        (
            lambda: rp.export(rp.squeeze, rp.Axis("n", 2).of(rp.ones(2))),
            rp.CaptureError,
            "n = 2 its result has another",
        ),
        (lambda: rp.export(lambda x: x[2], N.of(np.ones(3))), IndexError, "with n = 2"),
        (lambda: rp.export(np.sum, N.of(np.ones(2))).function_pointer(), TypeError, "fixed shapes"),
    ],
)
def test_a_wrong_axis_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (((5,), (5, 3)), "'n' takes lengths from 2 to 4, but is 5 in the input '0'"),
        (((2,), (3, 3)), "'n' is 2 in the input '0', but 3 in '1'"),
        (((2,), (2, 4)), r"must have shape \(n, 3\), not \(2, 4\)"),
        (((), (2, 3)), r"must have shape \(n,\), not \(\)"),
    ],
)
def test_a_call_with_wrong_lengths_is_named(shapes, message):
    program = rp.export(np.dot, *N.of((np.ones(2), np.ones((2, 3)))))
    with pytest.raises(ValueError, match=message):
        program(*map(np.ones, shapes))
