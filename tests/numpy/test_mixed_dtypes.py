"""Fused expressions of any dtypes give the bits that NumPy gives, and so do the loops that work on whole vectors."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import reprise as rp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::numpy.exceptions.ComplexWarning")

INTEGERS = "int8 uint8 int16 uint16 int32 uint32 int64 uint64".split()
FLOATS = ["float32", "float64"]
COMPLEXES = ["complex64", "complex128"]
SHAPES = [(259,), (4103,), (9, 37), (70, 131), (300, 3)]

COMMON = "{} + {} | {} * {} | np.where({} != {}, {}, {}) | {} == {} | {}.astype('{dtype}')"
ORDERED = "np.maximum({}, {}) | np.minimum({}, {}) | {} < {} | {} <= {} | abs({})"
BITS = "np.bitwise_or({}, {}) | {} & {} | {} ^ {} | ~{}"
NUMBERS = "{} - {} | -{} | {} * {small} | {} + {small}"
WHOLE = "{} >> {shift} | {} << {shift} | {} // {divisor} | {} % {divisor} | {} & {divisor} | np.sign({})"
FORMS = {
    "b": f"{COMMON} | {BITS}",
    "i": f"{COMMON} | {ORDERED} | {BITS} | {NUMBERS} | {WHOLE} | {WHOLE}",
    "f": f"{COMMON} | {ORDERED} | {NUMBERS} | np.floor({{}})",
    "c": f"{COMMON} | {NUMBERS} | {{}}.conj() | {{}} < {{}} | np.maximum({{}}, {{}})",
}
FORMS["u"] = FORMS["i"]
ENDS = "{} | {} | {} | {}.max() | {}.min(-1) | {}.sum() | {}.sum(-1) | {}.any() | {}.all(-1)"


def values(rng, dtype, shape):
    """Integers of every length. Inexact numbers are short, so that no product is rounded."""
    if dtype not in INTEGERS:
        real, imaginary = rng.integers(-6, 7, (2, *shape)) / 2
        return real > 0 if dtype == "bool" else (real + 1j * imaginary).astype(dtype)
    limits = np.iinfo(dtype)
    numbers = rng.integers(limits.min, limits.max, shape, dtype, True)
    numbers >>= rng.integers(limits.bits, size=shape, dtype=dtype)
    numbers.flat[:3] = limits.min, limits.max, 0
    return numbers


def is_portable(source, scope):
    """What a float becomes in an integer that cannot hold it depends on how NumPy was compiled."""
    name, _, dtype = source.partition(".astype('")
    if dtype[:-2] not in INTEGERS or scope[name].dtype.kind not in "fc":
        return True
    return dtype.startswith("int") and bool(np.all(abs(scope[name]) < 100))


def random_program(seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    dtypes = [*choose.sample(INTEGERS, 2), "bool", *choose.sample(FLOATS + COMPLEXES, seed % 3)]
    shape = choose.choice(SHAPES)
    shapes = [shape, shape, shape, choose.choice([shape, shape[-1:], (*shape[:-1], 1)])]
    scope = {f"x{k}": values(rng, choose.choice(dtypes), each) for k, each in enumerate(shapes)}
    arguments, lines = dict(scope), []
    while len(lines) < 9:
        first = choose.choice(list(scope)[-2:])
        dtype = scope[first].dtype
        alike = [name for name in scope if scope[name].dtype == dtype or choose.random() < 0.2]
        source = choose.choice(FORMS[dtype.kind].split(" | ")).format(
            first, *choose.choices(alike, k=3), dtype=choose.choice(dtypes), small=choose.choice([2, 3, 100]),
            shift=choose.randrange(8 * dtype.itemsize), divisor=choose.choice([1, 3, 7, 16, 127, 10**3, 2**31 - 1]),
        )  # fmt: skip
        try:
            result = eval(source, {"np": np}, scope)
        except (TypeError, OverflowError):
            continue
        is_short = result.dtype.kind != "c" or np.all(abs(result) < 2**10)
        if is_short and is_portable(source, scope) and not (source.startswith("abs") and dtype.kind == "c"):
            scope[name := f"t{len(lines)}"] = result
            lines.append(f"{name} = {source}")
    ends = [
        choose.choice(ENDS.split(" | ")).format(name) if scope[name].dtype.kind in "biu" else name
        for name in (f"t{choose.randrange(8)}", "t8")
    ]
    return f"def f({', '.join(arguments)}): {'; '.join(lines)}; return {', '.join(ends)}", list(arguments.values())


def check_program(seed):
    source, arguments = random_program(seed)
    exec(source, scope := {"np": np})
    jitted, wanted = rp.jit(scope["f"]), scope["f"](*arguments)
    for _ in range(3):
        for actual, expected in zip(jitted(*arguments), wanted, strict=True):
            assert_array_equal(actual, expected, f"{source}\n{[(x.dtype, x.shape) for x in arguments]}", strict=True)
    assert jitted.stats.replays > 0 and jitted.stats.breaks == 0, source


@pytest.mark.parametrize("batch", range(4))
def test_random_expressions(batch):
    for seed in range(batch, 240, 4):
        check_program(seed)


def replayed(function, *arguments):
    jitted = rp.jit(function, strict=True)
    results = [jitted(*(x.copy() for x in arguments)) for _ in range(3)]
    assert jitted.stats.replays > 0
    return results[-1]


def test_a_stencil_converts_each_part_of_a_picture():
    def sharpen(picture):
        p = picture.astype(np.int32)
        edge = 4 * p[1:-1, 1:-1] - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]
        return np.clip(p[1:-1, 1:-1] + (3 * edge >> 2), 0, 255).astype(np.uint8) // 5

    picture = values(np.random.default_rng(0), "uint8", (150, 203))
    assert_array_equal(replayed(sharpen, picture), sharpen(picture), strict=True)
    jitted = rp.jit(sharpen)
    jitted(picture)
    assert rp.explain(jitted).details().count("tile program") == 1


def test_a_conversion_keeps_the_values_from_before_a_write():
    def f(a):
        wide = a.astype(np.int64)
        a += 1
        return wide[1:] - wide[:-1] + a[1:]

    a = values(np.random.default_rng(0), "int16", (20_000,))
    assert_array_equal(replayed(f, a), f(a.copy()))


def test_memory_that_is_written_twice_may_grow():
    def f(a, out):
        out[:] = a & 7
        small = out // 3
        out[:] = a + small
        return out // 3, out

    a = values(np.random.default_rng(0), "int64", (1000,))
    assert_array_equal(replayed(f, a, 0 * a), f(a, 0 * a))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_divisions_and_conversions_of_short_and_long_integers(dtype):
    rng = np.random.default_rng(0)
    a, b = (values(rng, dtype, (400,)) for _ in range(2))
    a[200:], b[200:] = rng.integers(-(2**29), 2**29, 200).astype(dtype), rng.integers(-9, 9, 200).astype(dtype) | 1
    for divisor in (b, 1, 7, 64):
        assert_array_equal([rp.floor_divide(a, divisor), rp.remainder(a, divisor)], np.divmod(a, divisor))
    for real in FLOATS:
        assert_array_equal(rp.asarray(a).astype(real), a.astype(real))
        floats = a.astype(real) * 0.49
        assert_array_equal(rp.asarray(floats).astype(dtype), floats.astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_powers_and_their_inverses_are_exact(dtype):
    bases, exponents = np.meshgrid(np.arange(-30, 31), np.arange(60))
    exact = bases.astype(object) ** exponents.astype(object)
    fits = abs(exact) < 2 ** np.finfo(dtype).nmant
    assert_array_equal(rp.power(bases[fits].astype(dtype), exponents[fits].astype(dtype)), exact[fits].astype(dtype))
    counts = np.arange(-100, 100, dtype=dtype)
    assert_array_equal(rp.log2(rp.exp2(counts)), counts)
    assert_array_equal(rp.cbrt(counts**3), counts)
    assert_array_equal(rp.log10(np.array([10**k for k in range(11)], dtype)), range(11))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
def test_divisions_of_floats_have_numpys_bits(name, dtype):
    b = np.array([0.1, -0.1, 3, -3, 1e-9, 0, np.inf, 1e30], dtype)
    multiples = np.arange(-40, 41, dtype=dtype)[:, None] * b[:5].repeat(2)[:8]
    a = np.concatenate([multiples, np.nextafter(multiples, 99), np.nextafter(multiples, -99), -0 * multiples[-1:]])
    for divisor in (b, b[::-1], b[0]):
        actual, expected = np.asarray(getattr(rp, name)(a, divisor)), getattr(np, name)(a, divisor)
        assert_array_equal(actual, expected)
        assert_array_equal(np.signbit(actual)[expected == 0], np.signbit(expected)[expected == 0])


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_complex_numbers_are_ordered_and_exponentiated_as_in_numpy(dtype):
    parts = [0, 1, -2, 800, np.inf, np.nan]
    z = np.array([complex(x, y) for x in parts for y in parts] * 2, dtype)
    assert_array_equal(rp.argsort(z), np.argsort(z, kind="stable"))
    for name in ("less", "less_equal", "equal", "not_equal", "maximum", "minimum"):
        assert_array_equal(getattr(rp, name)(z[:, None], z), getattr(np, name)(z[:, None], z), name)
    np.testing.assert_allclose(rp.exp(z), np.exp(z), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("share", [0, 0.01, 0.2, 0.9, 1])
def test_masks_of_any_density_choose_what_numpy_does(share):
    rng = np.random.default_rng(0)
    a, mask = rng.normal(size=(3, 23, 29)), rng.random((23, 29)) < share
    assert_array_equal(rp.nonzero(mask), np.nonzero(mask))
    for f in (lambda a, mask: a[:, mask], lambda a, mask: a[0].T[mask.T], lambda a, mask: a[1, ::-1][mask]):
        assert_array_equal(replayed(f, a, mask), f(a, mask))


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64", "bool"])
def test_products_of_integer_matrices_wrap_as_numpys_do(dtype):
    rng = np.random.default_rng(0)
    a, b = values(rng, dtype, (3, 530)), values(rng, dtype, (530, 515))
    for left, right in ((a, b), (b.T.copy(), a.T), (a[0], a[1])):
        assert_array_equal(rp.matmul(left, right), left @ right)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_powers_of_integers_wrap_as_numpys_do(dtype):
    bases, exponents = (values(np.random.default_rng(seed), dtype, (100,)) for seed in range(2))
    exponents &= np.iinfo(dtype).max
    assert_array_equal([rp.power(bases, exponents), rp.power(3, exponents)], [bases**exponents, 3**exponents])
