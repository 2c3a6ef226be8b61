"""Holds every entry of the NumPy table to NumPy itself, and its derivatives to finite differences."""

import cmath
import functools
import math
import os
import pathlib
import re
import runpy
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from cases import check_each
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from table_cases import CASES, LISTED, UFUNCS, WRITES

import reprise as rp

EXAMPLES = int(os.environ.get("REPRISE_TEST_EXAMPLES", "3"))
BATCHES = 32
NAMES = "a, b, v, w, m, n, i, s, f"
DTYPES = ["float64", "float64", "float32", "int64", "int32", "uint8", "bool", "complex128"]
SPECIAL = [0.0, -0.0, np.nan, np.inf, -np.inf, 1.0, -1.0]
ROOT = pathlib.Path(__file__).parents[2]

# What these give for singular or infinite arguments is up to the algorithm.
UNEVEN_AT_INFINITY = re.compile(
    r"linalg\.(inv|det|slogdet|solve|svd|cho|eig|qr|lstsq|pinv|matrix_rank|matrix_power|multi_dot|cond)|fft"
    r"|betaln|polyfit"
)


@functools.cache
def compiled(case):
    """The case as a function that returns its value and the arrays that it may have written to."""
    is_statement = case in WRITES and re.search(r" \S{0,2}= ", case)
    body = f"{case}; return (None, {NAMES})" if is_statement else f"return (({case}), {NAMES})"
    scope = {"np": np, "math": math, "cmath": cmath, "linalg": scipy.linalg, "special": scipy.special}
    exec(f"def case({NAMES}): {body}", scope)
    return scope["case"]


def laid_out(values, layout):
    if layout == "F":
        return np.array(values, order="F")
    if layout == "reversed" and values.ndim:
        return np.flip(np.flip(values).copy())
    if layout == "strided":
        return np.stack([values, values], -1)[..., 0]
    values = values.copy()
    values.flags.writeable = layout != "read-only"
    return values


def inputs(stream, shape=(2, 3), size=3, dtype="float64", layout="C", is_wild=False, overlap=False):
    rng = np.random.default_rng(stream)

    def array(shape, diagonal=0):
        values = rng.uniform(-3 if is_wild else 0.55, 3 if is_wild else 1.45, shape)
        values = values + diagonal * np.eye(size) if diagonal else np.asarray(values)
        if is_wild and dtype.startswith("float"):
            values = np.where(rng.random(shape) < 0.25, rng.choice(SPECIAL, shape), values)
        if dtype.startswith("complex"):
            values = values + 1j * rng.uniform(-1, 1, shape)
        values = np.asarray(values > 0 if dtype == "bool" else abs(values) if dtype == "uint8" else values)
        return laid_out(values.astype(dtype), layout)

    a, v, m = array(shape), array(size), array((size, size), 0 if is_wild else 12)
    b, w, n = (a[::-1] if shape else a, v[::-1], m.T) if overlap else (array(shape[1:]), array(size), array(m.shape))
    i = rng.permutation(size)[[0, 1, 0]] if size > 1 else np.zeros(size, int)
    return a, b, v, w, m, n, i, array(())[()], float(rng.uniform(0.3, 0.9))


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, (tuple, list)) else [value]


def outcome(function, arguments):
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*arguments)
    except Exception as error:
        return error


def form_of(leaf, all_leaves):
    """All that a program can tell about a result, but its values."""
    if not isinstance(leaf, np.ndarray):
        return type(leaf)
    strides = [stride for stride, extent in zip(leaf.strides, leaf.shape, strict=True) if extent > 1 and leaf.size]
    arrays = [other for other in all_leaves[-9:] if isinstance(other, np.ndarray)]
    sharing = [(leaf is other, np.shares_memory(leaf, other)) for other in arrays]
    order = strides if any(shares for _, shares in sharing) else np.argsort(np.abs(strides)).tolist()
    return leaf.dtype, leaf.shape, order, leaf.flags.writeable, sharing


def assert_same(got, wanted, case):
    assert type(got) is type(wanted), (got, wanted)
    if isinstance(wanted, Exception):
        assert str(got) == str(wanted)
        return
    assert type(got[0]) is type(wanted[0])
    got, wanted = leaves(got), leaves(wanted)
    assert [form_of(leaf, got) for leaf in got] == [form_of(leaf, wanted) for leaf in wanted]
    is_single = any(getattr(leaf, "dtype", None) in (np.float32, np.complex64) for leaf in wanted)
    for seen, expected in zip(got, wanted, strict=True):
        kind = np.asarray(expected).dtype.kind
        if kind in "fc" and np.asarray(seen).tobytes() == np.asarray(expected).tobytes():
            continue
        if kind not in "fc":
            assert np.array_equal(seen, expected), (seen, expected)
        elif kind == "f" and case in UFUNCS and case.startswith("np."):
            with np.errstate(all="ignore"):
                is_near = np.abs(seen - expected) <= 4 * np.abs(np.spacing(expected))
            assert np.all(is_near | (seen == expected) | (np.isnan(seen) & np.isnan(expected))), (seen, expected)
        else:
            tolerance = 2e-4 if is_single else 1e-9
            np.testing.assert_allclose(seen, expected, rtol=tolerance, atol=tolerance / 10)


def test_every_entry_has_a_case():
    text = " ".join(CASES)
    entries = [name for name in LISTED if "random." not in name]  # `test_draws.py` has those.
    spelled = {name: re.sub(r"^(ndarray|ufunc|scipy)", "", name).replace("numpy.", "np.") for name in entries}
    assert [name for name, word in spelled.items() if not re.search(re.escape(word.lstrip(".")) + r"\b", text)] == []
    assert len(LISTED) > 250


def test_the_manual_lists_the_table():
    script = runpy.run_path(str(ROOT / "scripts" / "numpy_table.py"))
    listed = set(re.findall(r"[\w.]+", (ROOT / "docs" / "numpy.md").read_text("utf-8")))
    assert set(re.findall(r"[\w.]+", script["listing"]())) <= listed, "run scripts/numpy_table.py"


batches = pytest.mark.parametrize("batch", range(BATCHES))


@batches
def test_plain_arguments_are_captured(batch):
    def check(case):
        function = compiled(case)
        dtype = "int64" if re.search(r"np.(bitwise|\w+_shift|gcd|lcm|invert)", case) else "float64"
        jitted = rp.jit(function, strict=True)
        for each in (0, 1, 1):
            wanted = outcome(function, inputs(each, dtype=dtype))
            assert_same(outcome(jitted, inputs(each, dtype=dtype)), wanted, case)
        if not isinstance(wanted, Exception):
            reasons = [region.end.reason for region in rp.explain(jitted).regions if region.end]
            assert jitted.stats.replays >= 1 and not any("raised" in reason for reason in reasons)

    check_each(CASES[batch::BATCHES], check)


@batches
def test_awkward_arguments_match_numpy(batch):
    @seed(batch)
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(
        first=st.integers(0, 2**16),
        shape=st.sampled_from([(3, 4), (), (0,), (5,), (2, 0), (1, 3), (2, 3, 2), (70,)]),
        size=st.sampled_from([4, 0, 1, 3, 9]),
        dtype=st.sampled_from(DTYPES),
        layout=st.sampled_from(["F", "C", "reversed", "strided", "read-only"]),
        overlap=st.booleans(),
    )
    def run(first, shape, size, dtype, layout, overlap):
        def check(case):
            function = compiled(case)
            jitted = rp.jit(function)
            is_wild = not UNEVEN_AT_INFINITY.search(case)
            for each in (first, first + 1):
                ours, theirs = (inputs(each, shape, size, dtype, layout, is_wild, overlap) for _ in range(2))
                assert_same(outcome(jitted, ours), outcome(function, theirs), case)

        check_each(CASES[batch::BATCHES], check)

    run()


def as_scalar_function(case):
    """The case as a function of its float arguments, which weighs all the floats that it gives or writes."""
    function = compiled(case)
    i = inputs(0)[6]

    def total(floats):
        a, b, v, w, m, n, s, f = floats
        result = 0.0
        value, a, _, v, w, m, *_ = function(a.copy(), b, v.copy(), w.copy(), m.copy(), n, i.copy(), s, f)
        for leaf in leaves([value, a, v, w, m] if case in WRITES else [value, s]):
            if isinstance(leaf, (float, complex, np.inexact, np.ndarray)) and np.result_type(leaf).kind in "fc":
                weights = np.cos(np.arange(np.size(leaf))).reshape(np.shape(leaf))
                result = result + np.sum(np.real(leaf) * weights) + np.sum(np.imag(leaf))
        return result

    return total


def floats_of(stream, case):
    values = inputs(stream)
    scale = 0.6 if re.search(r"arc(sin|cos|tanh)\(|erfinv|logit|ndtri", case) else 2 if "arccosh" in case else 1
    return [values[0] * scale, *values[1:6], *values[7:]]


DIFFERENTIABLE = [case for case in CASES if not re.search(r"float32|complex64|nextafter", case)]


# These branch, make a choice of NumPy's, or give a shape or a Python value that depends on the elements.
NEEDS_ONE_EXAMPLE = re.compile(
    r"\[\w > 1\]|nonzero\(|argwhere|compress|extract|where\(a > 1\)|np\.argm..\(v\)\]|allclose|array_equal| in v$"
    r"|sorted|lstsq|nanarg|eigvals\(|eig\(m\)"
)


@batches
def test_derivatives_match_finite_differences_and_vmap_matches_a_loop(batch):
    def check(case):
        total, floats, direction = as_scalar_function(case), floats_of(0, case), floats_of(1, case)
        examples = [np.stack(parts) for parts in zip(floats, direction, strict=True)]
        value = outcome(total, [floats])
        if isinstance(value, Exception):
            assert type(outcome(rp.grad(total), [floats])) is type(outcome(rp.vmap(total), [examples])) is type(value)
            return
        up, down = ([x + step * d for x, d in zip(floats, direction, strict=True)] for step in (1e-6, -1e-6))
        slope = pytest.approx((outcome(total, [up]) - outcome(total, [down])) / 2e-6, rel=1e-5, abs=1e-5)
        assert sum(np.sum(g * d) for g, d in zip(rp.grad(total)(floats), direction, strict=True)) == slope
        assert rp.jvp(total, (floats,), (direction,)) == (pytest.approx(value), slope)
        if not NEEDS_ONE_EXAMPLE.search(case):
            assert rp.vmap(total)(examples).tolist() == pytest.approx([value, outcome(total, [direction])])

    check_each(DIFFERENTIABLE[batch::BATCHES], check)
