"""Decisions where floats, integrators or a misread argument could give a confident wrong answer."""

import mpmath
import numpy as np
import pytest
import xarray as xr
from scipy import integrate, special, stats

import bayes_models as bm
from bayes_models import exact
from tests.helpers import markov_draws


def prob_beta_greater(first, second):
    """P(Beta(a, b) > Beta(c, d)) for a whole a, by Miller's finite sum."""
    (a, b), (c, d) = first, second
    i = np.arange(a)
    logs = special.betaln(c + i, b + d) - special.betaln(1 + i, b) - special.betaln(c, d)
    return np.sum(np.exp(logs) / (b + i))


@pytest.mark.parametrize(
    "arms",
    [
        [exact.beta_binomial(k, 10090)["p"] for k in (999, 1050)],
        [stats.beta(1000, 9092), stats.beta(1051, 9041)],
    ],
)
def test_an_ab_test_at_a_shape_of_one_thousand(arms):
    result, expected = bm.choose(*arms), prob_beta_greater((1051, 9041), (1000, 9092))
    assert result.choice == "b"
    assert (result.prob_a_better, result.prob_b_better) == pytest.approx((1 - expected, expected))
    assert result.loss_a - result.loss_b == pytest.approx(51 / 10092)


@pytest.mark.parametrize(
    ("shapes", "rates"),
    [((0.001, 0.001), (1, 1)), ((0.001, 0.001), (10, 1000)), ((0.003, 0.0005), (1e9, 1e-9))],
)
def test_rates_that_underflow(shapes, rates):
    a, b = (
        exact.gamma_poisson([0], alpha=shape, beta=rate / 2, exposure=rate / 2)["lam"]
        for shape, rate in zip(shapes, rates, strict=True)
    )
    # Of two Gammas with unit rate, one's share of the sum is Beta.
    with mpmath.workdps(40):
        share = mpmath.mpf(rates[1]) / (mpmath.mpf(rates[0]) + rates[1])
        expected = float(mpmath.betainc(*shapes[::-1], 0, share, regularized=True))
    result = bm.choose(a, b)
    assert (result.prob_a_better, result.prob_b_better) == pytest.approx((expected, 1 - expected))
    assert result.loss_b - result.loss_a == pytest.approx(a.mean() - b.mean(), rel=1e-6)


@pytest.mark.parametrize("scale", [1, 3])
@pytest.mark.parametrize("shapes", [((10, 0.01), (10, 0.01)), ((10, 0.01), (4, 0.03))])
def test_probabilities_that_round_to_one(shapes, scale):
    options = {} if scale == 1 else {"scale": scale}
    found = bm.prob_greater(*(stats.beta(*own, **options) for own in shapes))
    assert found == pytest.approx(prob_beta_greater(*shapes), abs=1e-9 if scale == 1 else 1e-5)


def test_tails_that_overflow():
    # log(1 + x) is exponential for a Lomax.
    assert bm.prob_greater(stats.lomax(0.001), stats.lomax(0.003)) == pytest.approx(0.75)


def test_a_loss_that_hangs_on_values_beyond_floats_is_refused():
    with pytest.raises(ValueError, match="within rounding of a bound"):
        bm.expected_loss(stats.gamma(0.001), 1, lambda theta, d: np.log(theta / d) ** 2)


@pytest.mark.parametrize("band", [(0.5, 0.6), (-2.31, -2.3), (1.2, 1.2011), (4.01, 4.02)])
@pytest.mark.parametrize("background", [0, 1])
def test_a_loss_with_a_narrow_band(band, background):
    def loss(theta, d):
        return background * abs(theta - d) + ((band[0] < theta) & (theta < band[1]))

    expected = background * np.sqrt(2 / np.pi) + np.diff(stats.norm.cdf(band))[0]
    assert bm.expected_loss(stats.norm(), 0, loss) == pytest.approx(expected, rel=1e-7)


def test_an_estimate_under_a_loss_with_a_costly_band():
    def loss(theta, d):
        return (theta - d) ** 2 * (1 + 50 * ((theta > 0.5) & (theta < 0.6)))

    mass, moment = np.diff(stats.norm.cdf([0.5, 0.6])), -np.diff(stats.norm.pdf([0.5, 0.6]))
    assert bm.bayes_estimate(stats.norm(), loss) == pytest.approx(50 * moment / (1 + 50 * mass))


@pytest.mark.slow
def test_a_risk_with_a_narrow_band_averaged_over_a_prior():
    def loss(theta, d):
        return (theta > 0.61) & (theta < 0.62)

    result = bm.risk(np.mean, stats.bernoulli, [0.5], loss=loss, prior=stats.uniform())
    assert result.average == pytest.approx(0.01)


@pytest.mark.parametrize("band", [(0.5, 0.6), (0.5, 0.505)])
def test_a_weight_that_forbids_a_band(band):
    def weight(theta):
        return (theta < band[0]) | (theta > band[1])

    result = bm.weighted_estimate(stats.norm, [0], weight=weight, replications=100, random_seed=0)
    mass, moment = np.diff(stats.norm.cdf(band))[0], -np.diff(stats.norm.pdf(band))[0]
    assert result.estimate == pytest.approx(-moment / (1 - mass))


def test_distant_cauchy_data():
    # The estimate from two values is their midpoint, which is itself Cauchy.
    with pytest.warns(bm.BayesModelsWarning, match="infinite"):
        result = bm.weighted_estimate(stats.cauchy, [0, 1000], random_seed=0)
    assert (result.estimate, result.se) == (pytest.approx(500), np.inf)


def test_different_posteriors_draw_independently_under_one_seed():
    a, b = (exact.beta_binomial(k, 1000).draw(random_seed=0)["p"] for k in (30, 35))
    expected = prob_beta_greater((36, 966), (31, 971))
    assert bm.prob_greater(b, a) == pytest.approx(expected, abs=0.025)
    for first, second in (
        [exact.flat_normal([1e9 + gap], sigma=1e-3) for gap in (0, 1e-3)],
        [exact.beta_binomial(5e8 + gap, 1e9) for gap in (0, 1)],
    ):
        [x], [y] = (p.draw(random_seed=np.random.default_rng(1)).values() for p in (first, second))
        assert abs(stats.spearmanr(x.ravel(), y.ravel()).statistic) < 0.06


def test_arms_with_equal_counts_are_a_toss_up():
    a, b = (exact.beta_binomial(30, 1000).draw(random_seed=0)["p"] for _ in range(2))
    result = bm.choose(a, b)
    assert (result.prob_a_better, result.prob_b_better) == pytest.approx((0.5, 0.5), abs=0.001)
    assert result.loss_a == pytest.approx(stats.beta(31, 971).std() / np.sqrt(np.pi), rel=0.05)
    both = bm.prob_greater(np.stack([a, a + 1e-9], axis=-1), np.stack([b, b], axis=-1))
    assert both == pytest.approx([0.5, 1], abs=0.03)
    assert bm.prob_greater(a, b, paired=True) == 0


@pytest.mark.parametrize("function", [bm.choose, bm.prob_greater])
@pytest.mark.parametrize(
    ("data", "call"),
    [
        ((30, 1000), "beta_binomial"),
        (np.arange(1000) < 30, "beta_bernoulli"),
        ([0, 1, 1] * 50, "beta_bernoulli"),
        ([4.2, 5.1, 3.9], "jeffreys_normal"),
    ],
)
def test_data_in_place_of_a_posterior_is_refused_with_the_call(function, data, call):
    with pytest.raises(bm.InputError, match=f"`b` .* seems to be data.*bm.exact.{call}"):
        function(stats.beta(1, 1), data)


def test_two_correlated_runs_of_one_variable_must_be_called_joint_or_separate():
    noise = np.random.default_rng(0).normal(size=(2, 2000))
    a, b = (xr.DataArray(noise + shift, dims=["chain", "draw"], name="p") for shift in (1, 0))
    with pytest.raises(bm.InputError, match="same name and are correlated"):
        bm.prob_greater(a, b)
    assert bm.prob_greater(a, b, paired=True) == 1
    assert bm.prob_greater(a, b, paired=False) == pytest.approx(stats.norm.cdf(0.5**0.5), abs=0.01)


def test_draws_that_look_like_data_can_be_asserted():
    outcomes = [0, 1, 1] * 50
    assert bm.prob_greater(outcomes, 0.5, assume_draws=True) == pytest.approx(2 / 3)
    assert bm.choose(outcomes, 0.5, assume_draws=True).loss_a == pytest.approx(1 / 6)
    assert bm.choose_best({"a": outcomes, "b": 0.5}, assume_draws=True).choice == "a"


@pytest.mark.parametrize("other", [np.random.default_rng(0).normal(85, 1, 4000), stats.poisson(85)])
def test_a_heavy_tail_counts_against_draws_or_outcomes(other):
    heavy = stats.lognorm(3)
    x, mass = (other, 1 / 4000) if np.ndim(other) else (k := np.arange(1, 300), other.pmf(k))
    # The Black–Scholes formula gives the mean excess of a lognormal.
    excess = np.exp(4.5) * stats.norm.cdf(3 - np.log(x) / 3) - x * heavy.sf(x)
    result = bm.choose(heavy, other)
    assert result.choice == "a"
    assert result.loss_b == pytest.approx(np.sum(mass * excess), rel=1e-6)
    assert result.loss_b - result.loss_a == pytest.approx(np.exp(4.5) - np.sum(mass * x), rel=1e-5)


@pytest.mark.parametrize(
    ("dist", "mode"),
    [(stats.lognorm(2), np.exp(-4)), (stats.invgamma(0.5), 2 / 3), (stats.gamma(1.5), 0.5)],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_the_mode_of_skewed_draws(dist, mode, sign):
    found = [sign * bm.map_estimate(sign * markov_draws(dist, 0.3, seed)) for seed in range(20)]
    assert np.median(found) == pytest.approx(mode, rel=0.08)
    assert np.abs(np.log(np.divide(found, mode))).max() < np.log(1.5)


def test_the_mode_of_draws_is_the_higher_peak_not_the_heavier():
    rng = np.random.default_rng(0)
    draws = np.append(rng.normal(0, 1, 2800), rng.normal(30, 0.2, 1200))
    assert bm.map_estimate(draws) == pytest.approx(30, abs=0.1)


def test_scipys_newer_distributions():
    assert bm.credible_interval(stats.Normal(mu=1, sigma=2)) == stats.norm(1, 2).interval(0.95)
    expected = integrate.quad(stats.norm.cdf, 0, 1)[0]
    assert bm.prob_greater(stats.Uniform(a=0, b=1), stats.Normal()) == pytest.approx(expected)
