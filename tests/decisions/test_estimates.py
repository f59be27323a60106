import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import bayes_models as bm
from tests.helpers import SCHOOLS

LAWS = {
    "beta": stats.beta(3, 9),
    "pole": stats.beta(0.5, 10.5),
    "gamma": stats.gamma(2.5, scale=0.3),
    "components": stats.norm([0, 5], [1, 0.1]),
    "quadrature": bm.exact.hierarchical_normal(**SCHOOLS, tau_prior="half-normal")["tau"],
}
TWO_PEAKS = {"x": [0], "sigma": 10, "prior_means": [-5, 5], "prior_sds": 1}


def pinball(theta, estimate):
    return np.where(theta > estimate, 0.9, 0.1) * np.abs(theta - estimate)


def linex(theta, estimate):
    return np.exp(2 * (estimate - theta)) - 2 * (estimate - theta) - 1


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.slow
def test_the_minimiser_recovers_mean_median_and_quantile(name):
    law = LAWS[name]
    for loss, expected in [
        (lambda theta, d: (theta - d) ** 2, law.mean()),
        (lambda theta, d: abs(theta - d), law.median()),
        (pinball, law.ppf(0.9)),
    ]:
        assert bm.bayes_estimate(law, loss) == pytest.approx(expected, abs=1e-6)


def test_the_minimiser_recovers_linex():
    assert bm.bayes_estimate(stats.norm(1, 1.5), linex) == pytest.approx(1 - 1.5**2, abs=1e-6)
    closed_form = 2.5 / 2 * np.log(1 + 2 * 0.3)
    assert bm.bayes_estimate(LAWS["gamma"], linex) == pytest.approx(closed_form, abs=1e-6)


def test_a_loss_written_for_numbers_and_a_discrete_law():
    def loss(theta, estimate):
        return 9 * (theta - estimate) if theta > estimate else estimate - theta

    assert bm.bayes_estimate(stats.poisson(4), loss) == pytest.approx(7, abs=1e-6)


@pytest.mark.slow
def test_draws_and_the_exact_posterior_agree_for_every_group():
    exact = bm.exact.hierarchical_normal(**SCHOOLS)
    theta, draws = exact["theta"], exact.draw(10_000, random_seed=0)["theta"]
    for call, tolerance in [
        (bm.bayes_estimate, 0.15),
        (lambda dist: bm.bayes_estimate(dist, pinball), 0.4),
        (lambda dist: bm.expected_loss(dist, 3, "absolute"), 0.15),
        (bm.map_estimate, 1.5),
        (lambda dist: np.array(bm.credible_interval(dist, 0.8, "hdi")), 1),
    ]:
        assert call(theta).shape[-1] == 8
        assert call(draws) == pytest.approx(call(theta), abs=tolerance)


def test_labelled_draws_in_any_order_of_dims():
    values = np.random.default_rng(0).normal(size=(3, 50, 2))
    draws = xr.DataArray(values, dims=("group", "draw", "chain"))
    assert bm.bayes_estimate(draws) == pytest.approx(values.mean(axis=(1, 2)))


@pytest.mark.parametrize("loss", ["squared", "absolute", pinball])
def test_expected_loss_against_quadrature(loss):
    function = {"squared": lambda t, d: (t - d) ** 2, "absolute": lambda t, d: abs(t - d)}
    function, law = function.get(loss, loss), LAWS["beta"]
    expected = [
        integrate.quad(lambda t, d=d: function(t, d) * law.pdf(t), 0, 1, points=[d])[0]
        for d in (0.1, 0.4)
    ]
    assert bm.expected_loss(law, [0.1, 0.4], loss) == pytest.approx(expected, rel=1e-8)


def test_what_does_not_exist_is_no_number():
    for law in (stats.cauchy(), bm.exact.jeffreys_normal([1, 2])["mu"], stats.invgamma(0.8)):
        with pytest.raises(ValueError, match="mean of `dist` does not exist"):
            bm.bayes_estimate(law)
        with pytest.raises(ValueError, match="infinite"):
            bm.bayes_estimate(law, lambda theta, d: (theta - d) ** 2)
        assert bm.expected_loss(law, 1) == bm.expected_loss(law, 1, "absolute") == np.inf
    assert bm.bayes_estimate(stats.cauchy(3), "absolute") == 3
    with pytest.raises(ValueError, match="keeps falling"):
        bm.bayes_estimate(stats.norm(), lambda theta, d: -((theta - d) ** 2))


def test_modes():
    assert bm.map_estimate(stats.beta(3, 9)) == pytest.approx(0.2, abs=1e-9)
    assert bm.map_estimate(stats.beta(0.5, 10.5)) == 0
    assert bm.map_estimate(stats.beta(4, 1)) == 1
    assert bm.map_estimate(stats.lognorm(2)) == pytest.approx(np.exp(-4), rel=1e-6)
    assert bm.map_estimate(stats.poisson(3.5)) == 3
    mu = bm.exact.normal_mixture_prior(**TWO_PEAKS, weights=[0.45, 0.55])["mu"]
    assert bm.map_estimate(mu) == pytest.approx(5 / 1.01, abs=1e-6)


@pytest.mark.parametrize(
    "law",
    [
        stats.uniform(),
        stats.beta(0.5, 0.5),
        stats.poisson(3),
        stats.beta([2, 1], [2, 1]),
        bm.exact.normal_mixture_prior(**TWO_PEAKS, weights=[0.5, 0.5])["mu"],
    ],
)
def test_a_mode_that_is_not_unique(law):
    with pytest.raises(ValueError, match="not unique"):
        bm.map_estimate(law)


def test_highest_density_intervals():
    assert bm.credible_interval(stats.expon(), 0.9, "hdi") == (0, pytest.approx(np.log(10)))
    assert bm.credible_interval(stats.beta(0.5, 10.5), kind="hdi")[0] == 0
    assert bm.credible_interval(stats.beta(3, 1), kind="hdi")[1] == 1
    law = stats.beta(3, 9)

    def conditions(ends):
        return np.diff(law.pdf(ends))[0], np.diff(law.cdf(ends))[0] - 0.95

    expected = optimize.fsolve(conditions, [0.04, 0.5], xtol=1e-13)
    assert bm.credible_interval(law, kind="hdi") == pytest.approx(expected, abs=1e-8)
    assert bm.credible_interval(stats.binom(10, 0.1), 0.9, "hdi") == (0, 2)
    with pytest.warns(bm.BayesModelsWarning, match="not one interval"):
        mu = bm.exact.normal_mixture_prior(**TWO_PEAKS, weights=[0.4, 0.6])["mu"]
        bm.credible_interval(mu, kind="hdi")


@given(st.floats(-8, 8))
@pytest.mark.slow
def test_estimates_follow_the_units(power):
    unit = 10**power
    law = stats.gamma(3, scale=unit)
    assert bm.map_estimate(law) / unit == pytest.approx(2, rel=1e-7)
    assert bm.bayes_estimate(law, pinball) == pytest.approx(law.ppf(0.9), rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.credible_interval(stats.norm(), 95), "between 0 and 1"),
        (lambda: bm.credible_interval(stats.norm(), 0), "between 0 and 1"),
        (lambda: bm.credible_interval(stats.norm(), kind="hpd"), "'eti' or 'hdi'"),
        (lambda: bm.bayes_estimate(stats.norm(), "square"), "'squared'"),
        (lambda: bm.bayes_estimate(stats.norm(0, -1)), "invalid parameters"),
        (lambda: bm.bayes_estimate([1, np.nan]), "finite"),
        (lambda: bm.bayes_estimate(np.zeros((100, 3))), "more chains"),
        (lambda: bm.bayes_estimate(bm.exact.beta_binomial(1, 2)), "one variable"),
        (lambda: bm.expected_loss(stats.norm([0, 1]), [1, 2, 3]), "do not match"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
