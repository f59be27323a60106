import functools

import numpy as np
import pytest
from scipy import integrate, stats

import bayes_models as bm


def binomial(p):
    return stats.binom(10, p)


def normal(mu):
    return stats.norm(mu, 1)


def james_stein(x):
    return (1 - (x.shape[-1] - 2) / np.sum(x**2, axis=-1, keepdims=True)) * x


def test_exact_sums_against_the_binomials_moments():
    p = np.array([0, 0.1, 0.5, 0.93])
    result = bm.risk(lambda x: (x + 1) / 12, binomial, p, prior=stats.uniform())
    table = result.table
    assert result.method == "exact"
    assert not result.error.any(axis=None)
    np.testing.assert_allclose(table["bias"], (1 - 2 * p) / 12, atol=1e-14)
    np.testing.assert_allclose(table["variance"], 10 * p * (1 - p) / 144, atol=1e-14)
    np.testing.assert_allclose(table["mse"], table["bias"] ** 2 + table["variance"])
    posterior_variance = np.mean([stats.beta.var(1 + x, 11 - x) for x in range(11)])
    assert result.average == pytest.approx(posterior_variance, rel=1e-9)


def test_samples_of_unbounded_counts_are_summed():
    result = bm.risk(np.mean, stats.poisson, [0.5, 3], n=2)
    assert result.method == "exact"
    np.testing.assert_allclose(result.table["mse"], [0.25, 1.5])


def test_simulation_states_its_error():
    grid = np.linspace(-2, 2, 60)
    settings = {"n": 4, "replications": 2000, "vectorized": True, "random_seed": 0}
    result = bm.risk(lambda x: x.mean(axis=1) / 2, normal, grid, **settings)
    table = result.table
    assert result.method == "simulation"
    np.testing.assert_allclose(table["mse"], table["bias"] ** 2 + table["variance"])
    for name, truth in {"bias": -grid / 2, "variance": 1 / 16, "mse": grid**2 / 4 + 1 / 16}.items():
        scores = (table[name] - truth) / result.error[name]
        assert np.sqrt(np.mean(scores**2)) == pytest.approx(1, abs=0.3)


@pytest.mark.slow
def test_a_credible_interval_covers_on_average_over_its_prior():
    @functools.cache
    def interval(x):
        return bm.credible_interval(bm.exact.beta_binomial(x, 10)["p"], 0.9)

    result = bm.risk(interval, binomial, [0.001, 0.5], prior=stats.uniform())
    assert list(result.table["coverage"]) == [0, pytest.approx(1 - 2 * stats.binom.cdf(2, 10, 0.5))]
    assert result.average == pytest.approx(0.1, abs=1e-6)


def test_error_rates_of_a_rule():
    def rule(x):
        return bm.classify(bm.exact.beta_binomial(x, 10)["p"], null=(0, 0.5), cost_type_i=9)

    settings = {"null": (0, 0.5), "cost_type_i": 9, "prior": stats.uniform()}
    result = bm.risk(rule, binomial, [0.5, 0.8], **settings)
    np.testing.assert_allclose(result.table["type_i"], [stats.binom.sf(7, 10, 0.5), np.nan])
    np.testing.assert_allclose(result.table["type_ii"], [np.nan, stats.binom.cdf(7, 10, 0.8)])
    assert result.average == pytest.approx(np.mean([rule(x).expected_loss for x in range(11)]))


def test_a_simulated_average():
    settings = {"prior": stats.norm(), "replications": 1000, "random_seed": 0}
    result = bm.risk(lambda x: x / 2, normal, [0], **settings)
    assert result.average == pytest.approx(0.5, abs=3 * result.average_error)
    assert result.average_error < 0.03


def test_james_stein_dominates_in_ten_dimensions():
    grid = np.outer([0, 0.5, 1, 3], np.ones(10))
    settings = {"vectorized": True, "random_seed": 0}
    result = bm.dominates(james_stein, lambda x: x, normal, grid, **settings)
    assert result
    assert "this grid" in result.reason
    expected = [
        -64 * stats.ncx2(10, max(sum(row**2), 1e-9)).expect(lambda s: 1 / s) for row in grid
    ]
    assert np.all(np.abs(result.table["difference"] - expected) < 3.5 * result.table["error"])
    assert bm.dominates(lambda x: x, james_stein, normal, grid, **settings).dominates is False


def test_dominance_is_not_claimed_for_equal_or_unresolved_risks():
    assert bm.dominates(lambda x: x / 10, lambda x: 0.1 * x, binomial, [0.3]).dominates is False
    result = bm.dominates(lambda x: x[0], lambda x: x[1], normal, [0], n=2, random_seed=0)
    assert result.dominates is None
    assert not result


def test_an_infinite_risk_warns():
    with pytest.warns(bm.BayesModelsWarning, match="rare data"):
        bm.risk(lambda x: x, stats.cauchy, [0], vectorized=True, random_seed=0)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (lambda x: x, {"null": (0, 0.5)}, "0 or 1"),
        (lambda x: x > 5, {"null": (0, 0.5), "cost_type_i": 0}, "positive"),
        (lambda x: np.nan, {}, "finite"),
        (lambda x: (1, 0), {}, "in order"),
        (lambda x: (1, 2, 3), {}, "shape"),
        (lambda x: x, {"grid": [1.5]}, "invalid parameters"),
    ],
)
def test_refusals(estimator, options, message):
    with pytest.raises(ValueError, match=message):
        bm.risk(estimator, binomial, **{"grid": [0.5]} | options)


def rate(lam):
    return stats.expon(scale=1 / lam)


def test_the_same_maximum_gives_different_weighted_estimates():
    result = bm.weighted_estimate(normal, [1.2], random_seed=0)
    assert result.estimate == pytest.approx(1.2, abs=1e-9)
    assert result.se == pytest.approx(1, abs=3 * result.se_error)
    # The estimate is 2 / x, which has no variance.
    with pytest.warns(bm.BayesModelsWarning, match="infinite"):
        other = bm.weighted_estimate(rate, [1 / 1.2], random_seed=0)
    assert (other.estimate, other.se) == (pytest.approx(2.4, abs=1e-9), np.inf)
    for found in (result, other):
        assert bm.map_estimate(found.distribution) == pytest.approx(1.2, abs=1e-6)


def test_the_standard_error_is_the_estimates_own():
    x = stats.expon.rvs(size=12, random_state=0)
    result = bm.weighted_estimate(rate, x, weight=lambda lam: lam**2, random_seed=0)
    assert result.estimate == pytest.approx(15 / x.sum())
    sampling = stats.invgamma(12, scale=15 * result.estimate)
    assert result.se == pytest.approx(sampling.std(), abs=3 * result.se_error)


def test_a_weighted_estimate_with_several_peaks_against_quadrature():
    x, weight = np.array([-4, 3, 3.5]), stats.laplace(1, 3)

    def moment(power):
        def integrand(t):
            return t**power * weight.pdf(t) * stats.cauchy.pdf(x, t).prod()

        return integrate.quad(integrand, -200, 200, points=[-4, 1, 3], epsabs=0)[0]

    result = bm.weighted_estimate(stats.cauchy, x, weight=weight, random_seed=0)
    assert result.estimate == pytest.approx(moment(1) / moment(0), rel=1e-7)


@pytest.mark.parametrize(
    ("family", "x", "options", "message"),
    [
        (stats.cauchy, [1], {}, "no mean"),
        (lambda s: stats.norm(0, s), [1], {}, "improper"),
        (lambda s: stats.norm(0, s), [1, 2], {}, "no mean"),
        (normal, [1], {"weight": lambda mu: mu}, "negative"),
        (binomial, [11], {}, "zero or undefined"),
    ],
)
def test_weighted_estimate_refusals(family, x, options, message):
    with pytest.raises(ValueError, match=message):
        bm.weighted_estimate(family, x, **options)
