"""Holds a function of a namespace `xp` to what it does with NumPy: values, dtypes, shapes and exceptions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from operations import numpy

import reprise as rp


def assert_same(actual, expected, scaled=False):
    """With `scaled`, an element may be off by a rounding error of the largest."""
    if isinstance(expected, (list, tuple)):
        assert (isinstance(actual, list), len(actual)) == (isinstance(expected, list), len(expected))
        assert getattr(actual, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, scaled)
        return
    if expected is None:
        assert actual is None
        return
    expected = np.asarray(expected)
    dtype = np.float32 if expected.dtype == np.float16 else expected.dtype  # For maths on the narrowest integers.
    assert isinstance(actual, rp.Tensor) and (actual.shape, actual.dtype) == (expected.shape, dtype)
    if expected.dtype.kind not in "fc":
        assert actual.tolist() == expected.tolist()
        return
    limits = np.finfo(expected.dtype)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0) if scaled else 0
    actual = np.asarray(actual).astype(expected.dtype)
    assert_allclose(
        actual, expected, rtol=32 * float(limits.eps), atol=float(limits.tiny) + 32 * float(limits.eps) * float(scale)
    )


def tensors(arguments):
    return [rp.array(a) if isinstance(a, np.ndarray) else a for a in arguments]


def check(function, *arguments, scaled=False):
    """Reprise gives what NumPy gives, or raises the same kind of exception. Returns whether there was a result."""
    ours = tensors(arguments)
    try:
        expected = function(numpy, *arguments)
    except (TypeError, ValueError, IndexError, ArithmeticError) as error:
        with pytest.raises(next(kind for kind in type(error).__mro__ if "._" not in kind.__module__)):
            function(rp, *ours)
        return False
    assert_same(function(rp, *ours), expected, scaled)
    return True


def calls(text):
    """The expressions in a text, which ends each with a semicolon or a new line."""
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]
