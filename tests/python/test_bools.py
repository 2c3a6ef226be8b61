"""A NumPy bool is true for any byte but 0, and some libraries make arrays whose bytes are 255."""

import numpy as np
import pytest

import reprise as rp

CASES = [
    *[f"a {operator} b" for operator in ("==", "!=", "<", "<=", "&", "|", "^", "+", "*", "@")],
    *["~a", "a.sum()", "a.all()", "a.argmax()", "a.argmin()", "a * 1.5", "a.astype(np.int8)", "a[::2] ^ b[1::2]"],
]


@pytest.mark.parametrize("length", [4, 100])
@pytest.mark.parametrize("case", CASES)
def test_any_byte_but_zero_is_true(case, length):
    def in_a_loop(a, b, steps):
        for _ in range(steps):
            result = f(a, b)
        return result

    f = eval(f"lambda a, b: {case}")
    a, b = (np.resize(np.array(values, np.uint8), length).view(bool) for values in ([0, 2, 255, 1], [4, 1, 0, 128]))
    expected = f(a.view(np.uint8) != 0, b.view(np.uint8) != 0).tolist()
    assert f(rp.asarray(a), rp.asarray(b)).tolist() == expected
    jitted = rp.jit(in_a_loop)
    assert [jitted(a, b, steps).tolist() for steps in (1, 1, 100, 100)] == [expected] * 4
    assert jitted.stats.replays > 0
