"""Warms each entry of the table on harmless values, and holds its replays on awkward ones to NumPy and SciPy."""

import itertools
import platform
import re

import numpy as np
import pytest
from cases import check_each
from scipy import special
from table_cases import CASES, UFUNCS, split_cases
from test_table import compiled, inputs, leaves, outcome

import reprise as rp
from reprise._capture.numpy import reductions

BATCHES = 8
# The dtype of `a`, `v` and `m`, and that of `b`, `w`, `n` and `s`.
DTYPES = ["float64 float64", "float32 float32", "float32 float64", "complex128 complex128", "uint64 int64",
          "int8 uint8", "bool bool"]  # fmt: skip

# Arguments that decide what becomes of an awkward value.
VARIANTS = split_cases("""
    np.mean(m, axis=0, where=n > 1) | np.mean(v > 1, dtype=np.int8) | np.mean(m, 1, where=n != 0, keepdims=True)
    np.mean(v, dtype=v.dtype) | np.sum(v, dtype=bool) | np.std(v, ddof=4) | np.nanvar(v, ddof=3) | np.histogram(v)
    np.histogram(v, 7, (-1, 2.1)) | np.histogram(v, 3, weights=w) | np.histogram(v, np.sort(w))
    np.histogram(v, [0, 0.5, 1, np.inf], weights=w) | np.digitize(v, np.sort(w)[::-1], True)
    np.interp(v, np.arange(4), w) | np.interp(v, np.sort(w), m[0]) | np.interp(v, w, m[0], s, f) | np.gradient(v, w)
    np.gradient(v, w, edge_order=2) | np.gradient(v, f, edge_order=2) | np.gradient(v, np.arange(4.0), edge_order=2)
    np.add.at(v, i, w[:3]) | np.subtract.at(v, i, w[:3]) | np.add.at(v, i, f) | np.add.at(m, (i, i), 1)
    special.logsumexp(m, 0, n) | special.logsumexp(v, b=f) | special.log_softmax(m, 1) | np.logaddexp.accumulate(v)
    np.quantile(v, [0, 0.5, 1]) | np.quantile(v, 1) | np.nanmedian(m, 0) | np.correlate(v[:3], w, "full")
    np.multiply.outer(v, f) | np.asarray(f) * v | np.outer(f, v) | special.xlogy(f, v) | special.xlog1py(v, f)
    np.searchsorted(v, m) | np.searchsorted(v, s, "right") | v.astype(np.uint32) | v.astype(np.uint64) | min(v)
    v[0] <= w[0] | np.cov(m, n, ddof=4)
""")

# Factorisations have tests of their own. Where a transform or an overflowing sum has NaN is up to its algorithm.
ALGORITHMS = re.compile(r"linalg\.(?!norm|vector_norm|matrix_norm|outer|cross|trace|matmul|vecdot)|fft|polyfit")


def pools(dtype):
    """Sets of awkward values. Those of one set have one scale, so that the order of a sum decides nothing."""
    if dtype == "bool":
        return [[False], [True], [False, True]]
    if np.dtype(dtype).kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return [[0], [0, 1, 2, max(low, -1), max(low, -3)], [high, high - 1, high // 2], [low, high, 0, 1]]
    huge = 1e25 if dtype == "float32" else 1e200
    small = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5]
    scaled = [[scale * x for x in (1, 3, 4, 7)] for scale in (huge, 1 / huge)]
    return [[0.0], [2.0], small, [0.0, -40.0, -60.0], *scaled, *([*small[:4], x] for x in (np.nan, np.inf, -np.inf)),
            [np.inf, -np.inf, np.nan, 1.0], [-np.inf], [np.nan]]  # fmt: skip


def harmless(count, dtypes):
    """Arguments whose numbers change with the count, so that a recording does not take them for constants."""
    (a, _, v, _, m, _, i, *_), (_, b, _, w, _, n, *_) = (inputs(count, size=4, dtype=dtype) for dtype in dtypes)
    is_whole = v.dtype.kind in "biu"
    return a, b, v, w, m, n, i, w.dtype.type(count % 2 if w.dtype == bool else count), count if is_whole else count / 3


def awkward(models, pool_of, rng):
    """Arguments of the same types and shapes, from a pool for each dtype."""

    def like(model):
        values = np.array(pool_of[model.dtype.name], model.real.dtype)
        result = np.array(rng.choice(values, model.shape), model.dtype)
        if model.dtype.kind == "c":
            result.imag = rng.choice(values, model.shape)
        return result

    *arrays, i, s, f = models
    return *map(like, arrays), i, like(s)[()], type(f)(like(s).real)


def copied(arguments):
    return [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]


def assert_alike(got, wanted, is_elementwise=False):
    """A small element is held to its own size if it was computed alone, and otherwise to that of the largest."""
    assert type(got) is type(wanted), (got, wanted)
    if isinstance(wanted, Exception):
        return
    got, wanted = leaves(got), leaves(wanted)
    is_single = any(getattr(leaf, "dtype", None) in (np.float32, np.complex64) for leaf in wanted)
    tolerance = 2e-5 if is_single else 1e-12
    for seen, expected in zip(got, wanted, strict=True):
        assert type(seen) is type(expected), (seen, expected)
        seen, expected = np.asarray(seen), np.asarray(expected)
        assert (seen.dtype, seen.shape) == (expected.dtype, expected.shape), (seen, expected)
        if seen.tobytes() == expected.tobytes():
            continue
        if expected.dtype.kind not in "fc":
            assert np.array_equal(seen, expected), (seen, expected)
            continue
        with np.errstate(all="ignore"):
            size = np.where(np.isfinite(expected), abs(expected), 0)
            room = tolerance * (size if is_elementwise else size.max()) + np.finfo(expected.dtype).tiny
            agrees = (seen == expected) | (abs(seen - expected) <= room) | (np.isnan(seen) & np.isnan(expected))
        if expected.dtype.kind == "c":  # Which part of a complex infinity is NaN depends on the order of the steps.
            agrees = agrees | (~np.isfinite(seen) & ~np.isfinite(expected))
        elif is_elementwise:
            agrees = agrees & ((expected != 0) | (np.signbit(seen) == np.signbit(expected)))
        assert agrees.all(), (seen[~agrees][:6], expected[~agrees][:6], np.argwhere(~agrees)[:6].tolist())


def replays(jitted, arguments):
    """What a call gives, and whether it was a replay."""
    before = jitted.stats.replays
    return outcome(jitted, copied(arguments)), jitted.stats.replays > before


@pytest.mark.parametrize("batch", range(BATCHES))
@pytest.mark.parametrize("dtypes", DTYPES)
def test_a_replay_on_awkward_values_matches_numpy(dtypes, batch):
    dtypes, replayed = dtypes.split(), []

    def check(case):
        function, rng, jitted = compiled(case), np.random.default_rng(batch), None
        if isinstance(outcome(function, harmless(1, dtypes)), Exception):
            return
        for pair in zip(*map(pools, dtypes), strict=True):
            if "cov" in case and any(1e100 < abs(x) < np.inf for x in pair[0] + pair[1]):  # Its sums overflow.
                continue
            if "cov(m, n, ddof=4" in case and any(
                0 < abs(x) < 1e-20 for x in pair[0]
            ):  # Rounding signs its infinities.
                continue
            if jitted is None:
                jitted = rp.jit(function)
                for count in (1, 2):
                    outcome(jitted, harmless(count, dtypes))
            arguments = awkward(harmless(1, dtypes), dict(zip(dtypes, pair, strict=True)), rng)
            got, was_replayed = replays(jitted, arguments)
            try:
                assert_alike(got, outcome(function, copied(arguments)))
            except AssertionError as error:
                raise AssertionError(f"{pair}: {str(error).splitlines()[0]}") from None
            replayed.append(was_replayed)
            jitted = jitted if was_replayed else None

    check_each([case for case in (CASES + VARIANTS)[batch::BATCHES] if not ALGORITHMS.search(case)], check)
    assert np.mean(replayed) > 0.8


def edges(dtype):
    if np.dtype(dtype).kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([x for x in (low, low + 1, -3, -1, 0, 1, 2, 7, 8, 64, high - 1, high) if x >= low], dtype)
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-200, 1e-30, 1e-9, 0.1, 0.5, 0.999, 1, 1.5, 2, 2.5, 3, 4, 5]
    sizes += [20, 27.5, 38, 40, 88, 100, 171, 172.5, 709, 720, 750, 1e7, 1e7 + 0.5, 1e15, 1e30, 1e200]
    sizes += [limits.max, np.inf]
    with np.errstate(all="ignore"):
        return np.array([np.nan, *sizes, *(-float(size) for size in sizes)]).astype(dtype)


POLYGAMMAS = [f"special.polygamma({order}, a)" for order in (0, 1, 2, 3, 10)]
POWERS = [f"a ** {exponent}" for exponent in (0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, 1.5, -1.5, 2.5, -2.5)]


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int8", "uint64"])
def test_elementwise_entries_match_at_every_pair_of_edges(dtype):
    def check(case):
        function, values = compiled(case), edges(dtype)
        if "betaln" in case:  # The test below has the large numbers, for which the terms cancel.
            values = values[~(abs(values) > 1000) | (values == 1e15) | np.isinf(values)]
        a, b = (grid.ravel() for grid in np.meshgrid(values, values)) if "b)" in case else (values, values)
        rest = [None] * 7
        jitted = rp.jit(function)
        outcome(jitted, [np.ones_like(a), np.ones_like(b), *rest])
        (got, was_replayed), wanted = replays(jitted, [a, b, *rest]), outcome(function, [a, b, *rest])
        if case == POLYGAMMAS[0] and dtype == "int8":  # SciPy may compute it in float32, and give it as float64.
            got, wanted = (np.float32(result[0]) for result in (got, wanted))
        if re.match(r"np\.(maximum|minimum|fmax|fmin)\(", case) and platform.machine() != "x86_64":
            got, wanted = (
                result[0] + 0 for result in (got, wanted)
            )  # Elsewhere NumPy breaks a tie of zeros otherwise.
        assert_alike(got, wanted, is_elementwise=True)
        is_left_to_library = "betaln" in case or ("reciprocal" in case and values.dtype.kind != "f")
        assert was_replayed or is_left_to_library or isinstance(wanted, Exception)

    cases = [*UFUNCS, *POLYGAMMAS, *POWERS, "np.sinc(a)", "np.round(a, 2)", "np.isclose(a, b)"]
    check_each(cases, check)


def test_betaln_is_scipys_but_for_the_rounding_of_its_terms():
    values, jitted = edges("float64").tolist(), rp.jit(lambda x: special.betaln(x[0], x[1]))
    for pair in itertools.product(values, repeat=2):
        got, wanted = jitted(np.array(pair)), special.betaln(*pair)
        terms = [abs(term) for term in special.gammaln([*map(abs, pair), sum(pair)]) if np.isfinite(term)]
        np.testing.assert_allclose(got, wanted, 1e-12, 1e-15 * max(terms, default=0), err_msg=str(pair))
    ordinary = rp.jit(lambda x: special.betaln(x, x[::-1]))
    for x in ([1.0, 2.0], [1e7, 0.5], [0.0, -3.0]):
        np.testing.assert_allclose(ordinary(np.array(x)), special.betaln(x, x[::-1]))
    assert ordinary.stats.replays == 2


@pytest.mark.parametrize("follows_steps", [True, False], ids=["by its steps", "left to NumPy"])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("length", "count"), [(1, 3), (7, 1), (7, 20), (300, 1), (300, 4), (300, 50)])
def test_searchsorted_matches_numpy_on_any_table(monkeypatch, follows_steps, side, length, count):
    monkeypatch.setattr(reductions, "_SEARCHES_ALIKE", reductions._SEARCHES_ALIKE and follows_steps)
    rng, jitted = np.random.default_rng(length), rp.jit(lambda a, v: a.searchsorted(v, side))
    for trial in range(40):
        a, v = (rng.choice([*range(9), np.nan if trial % 3 == 2 else 9.0], size) for size in (length, count))
        a = np.sort(a) if trial < 6 else a
        assert np.array_equal(jitted(a, v), a.searchsorted(v, side))
    assert jitted.stats.replays >= (39 if reductions._SEARCHES_ALIKE else 5)
