"""rp.random: keys, and the moments of each distribution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reprise as rp

COUNT = 40_000


def test_a_key_decides_the_numbers():
    key = rp.random.key(1)
    assert_array_equal(rp.random.normal(key, (5,)), rp.random.normal(rp.random.key(1), 5))
    keys = [key, rp.random.key(2), *rp.random.split(key), rp.random.fold_in(key, 7), *rp.random.split(key + 1, 3)[2:]]
    assert len({float(rp.random.uniform(key)) for key in keys}) == len(keys)
    assert rp.random.split(key, (2, 3)).shape == (2, 3)


@pytest.mark.parametrize(
    ("draw", "dtype", "mean", "variance"),
    [
        (lambda key: rp.random.uniform(key, (COUNT,), minval=2, maxval=5), "float64", 3.5, 0.75),
        (lambda key: rp.random.uniform(key, (COUNT,), rp.float32), "float32", 0.5, 1 / 12),
        (lambda key: rp.random.normal(key, (COUNT,)), "float64", 0, 1),
        (lambda key: rp.random.normal(key, (COUNT,), rp.float32), "float32", 0, 1),
        (lambda key: rp.random.randint(key, (COUNT,), -1, 3), "int64", 0.5, 1.25),
        (lambda key: rp.random.bernoulli(key, 0.2, (COUNT,)), "bool", 0.2, 0.16),
        (lambda key: rp.random.categorical(key, np.log([0.25, 0.25, 0.5]), shape=(COUNT,)), "int64", 1.25, 0.6875),
    ],
    ids="uniform uniform32 normal normal32 randint bernoulli categorical".split(),
)
def test_moments(draw, dtype, mean, variance):
    sample = np.asarray(draw(rp.random.key(0)))
    assert (sample.shape, sample.dtype) == ((COUNT,), dtype)
    assert_allclose([sample.mean(), sample.var()], [mean, variance], atol=0.03 * variance**0.5)


def test_permutation():
    shuffled = rp.random.permutation(rp.random.key(0), 50).tolist()
    assert shuffled != sorted(shuffled) == list(range(50))
    rows = rp.random.permutation(rp.random.key(0), rp.arange(10).reshape(5, 2))
    assert sorted(rows.tolist()) == np.arange(10).reshape(5, 2).tolist()


def test_keys_can_be_mapped_over():
    keys = rp.random.split(rp.random.key(0), 4)
    assert_array_equal(rp.vmap(lambda key: rp.random.normal(key, 3))(keys), [rp.random.normal(key, 3) for key in keys])


def test_what_is_not_a_key_is_refused():
    for key in (rp.asarray(1.0), rp.random.split(rp.random.key(0))):
        with pytest.raises((TypeError, ValueError), match="key"):
            rp.random.normal(key)
