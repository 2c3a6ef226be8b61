"""Python's float arithmetic is CPython's to the bit, and a result has the floating-point mode of its call."""

import contextlib
import ctypes
import ctypes.util
import math
import operator
import platform
import random
import struct

import numpy as np
import pytest

import reprise as rp

COUNT = 6000
REAL = [
    *(f"a {sign} b" for sign in "+ - * / // % **".split()),
    *"a**4 a**7 a**16".split(),
    *"a**2 a**2.0 a**3 a**-1 abs(a)**0.5 2**b a/3 a*k a/k k/a k/7 a**k pow(a,2) math.pow(a,2) divmod(a,b)[0]".split(),
    *"-a abs(a) round(a)*0.1 math.floor(a)/3 min(a,b) max(a,b) a*b+a".split(),
    *(f"math.{name}(a)" for name in "exp expm1 sin cos tan atan sinh cosh tanh asinh erf erfc fabs".split()),
    *(f"math.{name}(abs(a) + 1)" for name in "sqrt log log1p log2 log10 acosh".split()),
    *(f"math.{name}(a % 1 / 2)" for name in "asin acos atanh".split()),
    *(f"math.{name}(abs(a), b)" for name in "pow atan2 fmod copysign nextafter".split()),
    *(f"math.{name}(a)" for name in "cbrt exp2 degrees radians hypot".split()),
    *"math.hypot(a,b) math.hypot(a,k,b) math.hypot(a*1e300,b*1e299) math.hypot(a*1e-290,b*1e-291)".split(),
    "math.log(abs(a) + 1, abs(b) + 2)",
]
COMPLEX = "z+w z-w z*w z/w z**2 z+a a-z a*z z/b a/w z/k abs(z) -z".split()
LOOP = """
def f(first, second, out):
    for i in range(len(first)):
        a, b, k = float(first[i]), float(second[i]), i % 5 + 1
        z, w = complex(a, b), complex(b, a * 0.7)
        result = complex({})
        out[i, 0], out[i, 1] = result.real, result.imag
"""


def operands(expression):
    rng = random.Random(expression)
    draw = lambda: rng.uniform(-8, 8) * rng.choice([1, 1, 1, 1e-3, 9])
    first, second = (np.array([draw() for _ in range(COUNT)]) for _ in range(2))
    if expression == "a ** b":
        return abs(first), second
    if not any(text in expression for text in ("/a", "**-1")):
        first[100:104] = 0.0, -0.0, 0.0, -0.0
    return first, second


@pytest.mark.parametrize("expression", REAL + COMPLEX)
def test_a_linked_loop_has_cpythons_bits(expression):
    world = {"math": math}
    exec(LOOP.format(expression), world)
    jitted = rp.jit(world["f"])
    wanted, seen = np.zeros((2, COUNT, 2))
    world["f"](*operands(expression), wanted)
    jitted(*operands(expression), seen)
    np.testing.assert_array_equal(seen.view(np.int64), wanted.view(np.int64))
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > 0.9 * COUNT


def test_a_linked_hypot_has_cpythons_bits_at_the_edges():
    def f(pairs, out):
        for i in range(len(pairs)):
            out[i] = math.hypot(float(pairs[i, 0]), float(pairs[i, 1]))

    edges = [0.0, -0.0, 5e-324, 1e-310, 2.3e-308, 1e-160, 3.0, -4.0, 1e160, 1.2e308, 1.7e308, math.inf, math.nan]
    pairs = np.random.default_rng(0).normal(size=(20 * COUNT, 2))
    pairs[COUNT::100][: len(edges) ** 2] = [(a, b) for a in edges for b in edges]
    wanted, seen = np.zeros((2, len(pairs)))
    jitted = rp.jit(f)
    f(pairs, wanted)
    jitted(pairs, seen)
    np.testing.assert_array_equal(seen.view(np.int64), wanted.view(np.int64))
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > 0.9 * len(pairs)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("reduction", ["sum", "prod"])
def test_a_short_reduction_in_a_linked_loop_has_the_kernels_bits(dtype, reduction):
    views = [*(f"x[0, :{length}]" for length in range(2, 17)), "x[0, ::2]", "x[0, 8::-1]", "x[:, 3]", "x[:, :4]"]
    views += ["x[:3, :5].T", "x[:2, :8]", "x[:3, :9:2]", "rp.broadcast_to(x[0, :5], (3, 5))"]
    calls = [f"rp.{reduction}({view})" for view in views]
    calls += [f"rp.{reduction}({view}, {axis})[1]" for view in ("x[:2, :8]", "x[:, :4]") for axis in (0, 1)]
    body = "".join(f"  out[i, {column}] = {call}\n" for column, call in enumerate(calls))
    world = {"rp": rp}
    exec(f"def f(all, out):\n for i in range(len(all)):\n  x = all[i]\n{body}", world)
    parts = np.random.default_rng(0).normal(size=(2, 1000, 4, 16))
    terms = rp.asarray(parts[0] + 1j * parts[1] if dtype == "complex128" else parts[0].astype(dtype))
    wanted, seen = (rp.zeros((len(terms), len(calls)), dtype) for _ in range(2))
    jitted = rp.jit(world["f"])
    world["f"](terms, wanted)
    jitted(terms, seen)
    np.testing.assert_array_equal(np.asarray(seen), np.asarray(wanted))
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > 0.9 * len(terms)


@pytest.mark.parametrize("expression", REAL)
def test_a_replay_has_cpythons_bits_on_computed_floats(expression):
    world = {"math": math}
    exec(f"def f(x, k):\n a, b = float(x[0] + 0), float(x[1] + 0)\n return {expression}", world)
    jitted = rp.jit(world["f"])
    for x in np.stack(operands(expression), 1)[:150]:
        assert repr(jitted(x, 3)) == repr(world["f"](x, 3))
    assert jitted.stats.replays > 100


def test_a_square_is_pows_at_every_scale():
    def squares(x, out):
        for i in range(len(x)):
            out[i] = float(x[i]) ** 2

    rng, count = np.random.default_rng(0), 200_000
    x = rng.uniform(-2, 2, count) * 2.0 ** rng.integers(-540, 500, count) ** rng.integers(0, 2, count)
    jitted, seen = rp.jit(squares), np.zeros(count)
    jitted(x, seen)
    assert seen.tolist() == [value**2 for value in x.tolist()]
    assert rp.explain(jitted).loops[0].trips > 0.99 * count


@contextlib.contextmanager
def control_bits(bits):
    """Set bits of x86's MXCSR, which lies at byte 28 of a `fenv_t`."""
    library, saved = ctypes.CDLL(ctypes.util.find_library("m")), ctypes.create_string_buffer(32)
    library.fegetenv(saved)
    changed = ctypes.create_string_buffer(saved.raw, 32)
    struct.pack_into("I", changed, 28, struct.unpack_from("I", saved, 28)[0] | bits)
    library.fesetenv(changed)
    try:
        yield
    finally:
        library.fesetenv(saved)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets a register of x86")
@pytest.mark.parametrize("bits", [0x8040, 0x4000], ids=["flush to zero", "round up"])
def test_workers_and_constants_follow_the_callers_mode(bits):
    def f(x, tiny):
        return x * 1e-15 / 3, tiny * 1e-15 / 3

    x, jitted, threads = np.linspace(1e-300, 1e-299, 1_000_000), rp.jit(f), rp.get_num_threads()
    rp.set_num_threads(3)
    try:
        for mode in (bits, 0, bits, 0):
            with control_bits(mode):
                pairs = [(jitted(x, 1e-300), f(x, 1e-300)) for _ in range(3)]
            for seen, wanted in pairs:
                assert np.array_equal(seen[0], wanted[0]) and seen[1] == wanted[1]
    finally:
        rp.set_num_threads(threads)
    assert jitted.stats.replays >= 10


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [2, 3, 4, -1, -2, 0.5, -0.5, 1.5, -1.5, -2.5, 1.7])
def test_a_power_of_an_array_has_the_same_bits_in_a_loop(exponent, dtype):
    def f(rows, out):
        for i in range(len(rows)):
            out[i] = rows[i] ** exponent

    odd = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, 1e30, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal]
    rows = np.random.default_rng(0).normal(size=(COUNT, 9)).astype(dtype)
    rows[-1], seen, jitted = odd, np.empty_like(rows), rp.jit(f)
    with np.errstate(all="ignore"):
        jitted(rows, seen)
        np.testing.assert_array_equal(seen, rp.jit(lambda x: x**exponent)(rows))
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > 0.9 * COUNT


@pytest.mark.parametrize("power", [operator.pow, np.power, lambda x, p: operator.ipow(x.copy(), p)])
def test_an_exponent_that_has_changed_to_a_half_takes_numpys_square_root(power):
    jitted, x = rp.jit(lambda x, p: power(x, p)), np.array([-np.inf, -0.0, 4.0])
    with np.errstate(all="ignore"):
        for p in (0.7, 0.8, 0.9, 0.5, 0.5, 0.5):
            assert repr(jitted(x, p)) == repr(power(x, p))
    assert jitted.stats.replays >= 3
