import pickle
from functools import cache

import numpy as np
import pytest
from scipy import stats

from bayes_models.numerics.quadrature.log_density import bracket_support, fit_log_density
from bayes_models.targets.catalogue import CATALOGUE

SLOW = dict.fromkeys(["hierarchical_binomial", "normal_inverse_wishart"], pytest.mark.slow)
every_model = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=SLOW.get(name, ())) for name in CATALOGUE]
)


@cache
def example(name):
    return CATALOGUE[name].exact(**CATALOGUE[name].example())


@every_model
def test_marginals_behave_like_scipys(name):
    for marginal in example(name).values():
        shape = np.shape(marginal.median())
        q = np.array([0.001, 0.3, 0.9]).reshape(3, *[1] * len(shape)) + np.zeros(shape)
        x, step = marginal.ppf(q), 1e-6 * (marginal.ppf(0.75) - marginal.ppf(0.25))
        np.testing.assert_allclose(marginal.cdf(x), q, rtol=1e-8)
        np.testing.assert_allclose(marginal.sf(x), 1 - q, rtol=1e-8)
        slope = (marginal.cdf(x + step) - marginal.cdf(x - step)) / (2 * step)
        np.testing.assert_allclose(marginal.pdf(x), slope, rtol=1e-3)
        np.testing.assert_allclose(marginal.cdf(marginal.median()), 0.5)
        np.testing.assert_array_equal([marginal.ppf(0), marginal.ppf(1)], marginal.support())
        assert np.isnan([marginal.ppf(1.5), marginal.cdf(np.nan)]).all()
        np.testing.assert_allclose(marginal.cdf(np.inf) - marginal.cdf(-np.inf), 1)

        draws = marginal.rvs(size=(2000, *shape), random_state=0)
        for pit in marginal.cdf(draws).reshape(2000, -1).T:
            assert stats.kstest(pit, "uniform").pvalue > 1e-4


@every_model
def test_joint_draws_follow_the_marginals_and_the_chain(name):
    posterior = example(name)
    draws = posterior.draw(1000, 2, random_seed=0)
    columns = [posterior[k].cdf(v).reshape(2000, -1) for k, v in draws.items()]
    if not posterior.method.startswith("Monte Carlo"):
        chain = np.concatenate(list(posterior.conditional_cdfs(draws).values()), axis=-1)
        columns.append(chain.reshape(2000, -1))
        correlation = np.atleast_2d(np.corrcoef(columns[-1].T))
        assert np.abs(correlation - np.eye(len(correlation))).max() < 0.1
    for pit in np.hstack(columns).T:
        assert stats.kstest(pit, "uniform").pvalue > 1e-4
    assert posterior.logpdf(draws).shape == (2, 1000)


@every_model
def test_survives_pickling(name):
    posterior = example(name)
    copy = pickle.loads(pickle.dumps(posterior))
    np.testing.assert_equal(copy.draw(5, random_seed=1), posterior.draw(5, random_seed=1))
    assert repr(copy) == repr(posterior)


def test_is_read_only():
    posterior = example("beta_binomial")
    with pytest.raises(TypeError):
        posterior["p"] = None
    with pytest.raises(AttributeError):
        posterior.log_evidence = 0


def test_density_is_zero_outside_the_support():
    assert example("jeffreys_normal").logpdf({"mu": 900, "sigma": -1}) == -np.inf
    assert example("prior_shift").logpdf({"theta": [0.5, 0.6]}) == -np.inf


@pytest.mark.parametrize("prob", [0, 1, 95, np.nan])
def test_summary_refuses_a_bad_probability(prob):
    with pytest.raises(ValueError, match="prob"):
        example("beta_binomial").summary(prob)


def test_quadrature_finds_a_narrow_distant_peak_and_keeps_its_tails():
    target = stats.norm(37.3, 1e-4)
    curve = fit_log_density(target.logpdf, bracket_support(target.logpdf, np.zeros(1), 1.0))
    assert curve.log_normalizer == pytest.approx(0, abs=1e-8)
    far = np.array([target.isf(1e-30)])
    np.testing.assert_allclose(curve.tail(far, upper=True), 1e-30, rtol=1e-6)


def test_quadrature_refuses_an_improper_density():
    with pytest.raises(ValueError, match="too slowly"):
        bracket_support(np.zeros_like, np.zeros(1), 1.0)
