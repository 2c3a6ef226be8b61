"""rp.random: keys, and the moments of each distribution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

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


@pytest.mark.parametrize(
    ("name", "parameters", "law"),
    [
        ("exponential", (), stats.expon()),
        ("laplace", (), stats.laplace()),
        ("logistic", (), stats.logistic()),
        ("gumbel", (), stats.gumbel_r()),
        ("cauchy", (), stats.cauchy()),
        ("lognormal", (0.5,), stats.lognorm(0.5)),
        ("gamma", (0.2,), stats.gamma(0.2)),
        ("gamma", (30.0,), stats.gamma(30)),
        ("chisquare", (3,), stats.chi2(3)),
        ("t", (2.5,), stats.t(2.5)),
        ("beta", (0.1, 2.0), stats.beta(0.1, 2)),
        ("truncated_normal", (-1.0, np.inf), stats.truncnorm(-1, np.inf)),
        ("truncated_normal", (9.0, 10.0), stats.truncnorm(9, 10)),
        ("poisson", (3.0,), stats.poisson(3)),
        ("poisson", (400.0,), stats.poisson(400)),
        ("geometric", (0.3,), stats.geom(0.3)),
        ("binomial", (9, 0.2), stats.binom(9, 0.2)),
        ("binomial", (1000, 0.9), stats.binom(1000, 0.9)),
    ],
)
def test_draws_follow_their_law(name, parameters, law):
    def draw(key, *parameters):
        return getattr(rp.random, name)(key, *parameters, (20_000,))

    keys = rp.random.split(rp.random.key(0))
    draws = np.stack([np.asarray(draw(key, *parameters)) for key in keys])
    points = law.ppf(np.linspace(0.02, 0.98, 25))
    np.testing.assert_allclose((draws.reshape(-1, 1) <= points).mean(0), law.cdf(points), atol=0.01)
    jitted = rp.jit(draw, strict=True)
    np.testing.assert_array_equal([jitted(key, *parameters) for key in keys], draws)
    assert jitted.stats.replays == 1
    np.testing.assert_array_equal(rp.vmap(lambda key: draw(key, *parameters))(keys), draws)
    if parameters:
        with pytest.raises(ValueError, match=f"random.{name}"):
            draw(keys[0], np.nan, *parameters[1:])


def test_draws_of_vectors_and_choices():
    key, covariance = rp.random.key(1), [[2, -0.6], [-0.6, 1]]
    points = np.asarray(rp.random.multivariate_normal(key, [1, 2], covariance, (40_000,)))
    np.testing.assert_allclose([points.mean(0), *np.cov(points.T)], [[1, 2], *covariance], atol=0.04)
    shares = np.asarray(rp.random.dirichlet(key, [0.001, 1, 3], (10_000,)))
    np.testing.assert_allclose(shares.mean(0), [0, 0.25, 0.75], atol=0.01)
    chosen = rp.random.choice(key, 3, (20_000,), p=[0.2, 0, 0.8])
    np.testing.assert_allclose(rp.bincount(chosen) / 20_000, [0.2, 0, 0.8], rtol=0.04)
    assert sorted(rp.random.choice(key, [5, 6, 7], (2,), False, [0.5, 0, 0.5]).tolist()) == [5, 7]
    assert sorted(rp.random.choice(key, 9, (9,), replace=False).tolist()) == list(range(9))
    with pytest.raises(ValueError, match="cannot choose 4 of 3"):
        rp.random.choice(key, 3, (4,), replace=False)


def test_draws_are_differentiable_by_their_parameters():
    def mean_of(name, *rest):
        return lambda a: getattr(rp.random, name)(rp.random.key(2), a, *rest, (20_000,)).mean()

    a = rp.asarray(2.0)
    assert rp.grad(mean_of("gamma"))(a).item() == pytest.approx(1, abs=0.02)
    assert rp.grad(mean_of("beta", 2.0))(a).item() == pytest.approx(2 / 16, abs=0.005)
    rp.check_grads(mean_of("truncated_normal", np.inf), (a,))
    with pytest.raises(NotImplementedError, match="no second"):
        rp.grad(rp.grad(mean_of("gamma")))(a)
