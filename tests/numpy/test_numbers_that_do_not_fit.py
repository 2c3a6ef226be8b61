"""Each way to put a number into an integer array refuses or wraps it on a replay as it does in NumPy."""

import functools

import numpy as np
import pytest
from cases import check_each
from table_cases import split_cases
from test_awkward_replays import assert_alike
from test_table import outcome

import reprise as rp

# `x` is the number, `t` the dtype, and `v` and `m` are a vector and a matrix of it.
STATEMENTS = split_cases("""
    v[0] = x | v[:] = x | v[:2] = x, 1 | v[:2] = [1, x] | v[[0, 2]] = x | v[[0, 2]] = [x, x] | v[v > 1] = x | v[...] = x
    m[0] = [x, 1] | m[:] = [[x, 1], [2, x]] | m[0, 1] = x | v += x | v[0] += x | v[1:] *= x | v //= x
""")
EXPRESSIONS = split_cases("""
    np.array(x, t) | np.array([x, 1], t) | np.asarray([[1, x], [x, 2]], dtype=t) | np.asanyarray((x,), t) | t(x)
    t([x, 1]) | np.ascontiguousarray([x], t) | np.array([v[0], x], t) | np.array([x, 1]) | np.full(2, x, t)
    np.full(2, [x, 1], t) | np.full_like(v, x) | np.full_like(v[:2], [x, 1]) | v.fill(x) | np.insert(v, 1, x)
    np.insert(v, [0, 1], [x, 1]) | np.put(v, [0], x) | v.put([0, 1], [1, x]) | np.fill_diagonal(m, x)
    np.fill_diagonal(m, [1, x]) | np.put_along_axis(m, np.array([[0], [1]]), x, 1) | np.copyto(v, x)
    np.copyto(v, x, where=v > 1) | np.copyto(v[:2], [x, 1], "unsafe") | np.copyto(v, x, "unsafe") | v + x | x - v
    v[0] * x | v % x | v << x | v & x | v < x | v == x | np.add(v, x, dtype=t) | np.add(v, x, dtype=np.int32)
    np.multiply(x, x, dtype=t) | np.add(v, x, out=v) | np.maximum(v, x) | np.where(v > 1, v, x) | np.clip(v, x, 100)
    np.clip(v, 0, x) | np.select([v > 1], [v], x) | np.pad(v, 1, constant_values=x) | np.append(v, x)
    np.pad(v, 1, constant_values=(x, 1)) | v.max(initial=x) | np.min(v, initial=x) | np.add.at(v, [0, 0], x)
    np.subtract.at(v, [1], x) | np.diff(v, prepend=x) | np.r_[v, x] | np.concatenate([v, [x]], dtype=t)
    np.sum([x, 1], dtype=t) | np.cumsum([x, 1], dtype=t) | np.linspace(0, x, 3, dtype=t) | np.searchsorted(v, x)
    np.isin(v, [x]) | np.dot(v, x) | np.add.outer(v, x) | np.hstack([v, x]) | np.asarray(x).astype(t) | divmod(v, x)
""")
INTEGERS = [-1, 127, 128, 300, -200, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), 2**63, 2**64, -(2**70)]
FLOATS = [-0.5, -1.5, 127.5, 255.5, 300.0, 3e9, 2.0**63, 1e30, np.inf, np.nan]
NUMBERS = {int: INTEGERS, float: FLOATS, np.int64: INTEGERS[:-3], np.float64: FLOATS}
TRIPS = 3000


@functools.cache
def compiled(case, in_loop):
    step = case if case in STATEMENTS else f"result = {case}"
    scope = {"np": np}
    loop = "for x in xs: " if in_loop else "x = xs; "
    exec(f"def case(xs, t, v, m):\n result = None\n {loop}{step}\n return result", scope)
    return scope["case"]


def observed(function, xs, dtype):
    v, m = np.arange(1, 4, dtype=dtype), np.eye(2, dtype=dtype)
    return outcome(function, [xs, dtype, v, m]), v, m


def assert_same_effects(got, wanted):
    for ours, theirs in zip(got, wanted, strict=True):
        assert_alike(ours, theirs)


def is_left_to_the_cpu(function, number, dtype):
    """C does not say what integer a float becomes that is out of range, and NumPy only warns."""
    with np.errstate(invalid="raise"):
        return isinstance(observed(function, number, dtype)[0], FloatingPointError)


@pytest.mark.parametrize("kind", NUMBERS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.uint64])
def test_in_a_region(dtype, kind):
    def check(case):
        function = compiled(case, False)
        if isinstance(observed(function, kind(2), dtype)[0], Exception):
            return
        for number in map(kind, NUMBERS[kind]):
            jitted = rp.jit(function)
            for harmless in (1, 2, 3):
                observed(jitted, kind(harmless), dtype)
            if not is_left_to_the_cpu(function, number, dtype):
                try:
                    assert_same_effects(observed(jitted, number, dtype), observed(function, number, dtype))
                except AssertionError as error:
                    raise AssertionError(f"{number}: {str(error).splitlines()[0]}") from None

    check_each(STATEMENTS + EXPRESSIONS, check)


@pytest.mark.parametrize(("harmless", "awkward"), [(1, 300), (1.0, np.nan)])
@pytest.mark.parametrize("case", ["v[0] = x", "v[:2] = x, 1", "np.array([x, 1], t)", "np.insert(v, 1, x)", "v.fill(x)"])
def test_in_a_linked_loop(case, harmless, awkward):
    function = compiled(case, True)
    jitted = rp.jit(function)
    numbers = [harmless * (k % 100) for k in range(TRIPS)]
    assert_same_effects(observed(jitted, numbers, np.int8), observed(function, numbers, np.int8))
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > TRIPS / 2
    numbers[-10] = awkward
    wanted = observed(function, numbers, np.int8)
    assert isinstance(wanted[0], (ValueError, OverflowError))
    assert_same_effects(observed(jitted, numbers, np.int8), wanted)
