import numpy as np
import pytest
from scipy import integrate, stats

import bayes_models as bm
from tests.helpers import SCHOOLS


def fit_normal_prior(x, se):
    model = bm.empirical_bayes_normal(x, se)
    return model["prior_mean"].get_value().item(), model["prior_sd"].get_value().item()


def test_bcg_fit_agrees_with_metafor():
    # Values from metafor 4.8, method "ML".
    trials = bm.datasets.bcg()
    x, se = trials["log_risk_ratio"], trials["se"]
    mean, sd = fit_normal_prior(x.to_numpy(), se.to_numpy())
    assert (mean, sd**2) == pytest.approx((-0.7111991354741812, 0.28002813726864445), abs=1e-10)
    posterior = bm.exact.empirical_bayes_normal(x, se)
    assert posterior.log_evidence == pytest.approx(-12.66507634827681, abs=1e-10)
    np.testing.assert_allclose(
        posterior["theta"].mean()[:2], [-0.7935560782812093, -1.226986931263718], atol=1e-10
    )


def test_posterior_agrees_with_quadrature():
    x, se = np.array([4, 3.9, -1.1, 4]), np.array([1.4, 5.6, 0.1, 1])
    mean, sd = fit_normal_prior(x, se)
    theta = bm.exact.empirical_bayes_normal(x, se)["theta"]
    grid = np.linspace(-25, 25, 20_001)[:, None]
    density = stats.norm.pdf(grid, mean, sd) * stats.norm.pdf(x, grid, se)
    total, first, second = (integrate.trapezoid(grid**k * density, grid, axis=0) for k in range(3))
    np.testing.assert_allclose(theta.mean(), first / total, rtol=1e-9)
    np.testing.assert_allclose(theta.var(), second / total - (first / total) ** 2, rtol=1e-9)


@pytest.mark.parametrize("unit", [1e-8, 0.01, 1, 1e8])
def test_finds_the_global_maximum_in_any_units(unit):
    # This likelihood has a lower mode at zero.
    x, se = np.array([4, 3.9, -1.1, 4]), np.array([1.4, 5.6, 0.1, 1])
    assert (fit_normal_prior(unit * x, unit * se)[1] / unit) ** 2 == pytest.approx(5.445, abs=1e-3)


@pytest.mark.parametrize(
    ("x", "se"), [([-0.5, 0, 0.5], 1), ([-1, 1], 1), ([3], 2), (SCHOOLS["x"], SCHOOLS["se"])]
)
def test_no_spread_gives_a_point_mass(x, se):
    with pytest.warns(bm.BayesModelsWarning, match="hierarchical_normal"):
        posterior = bm.exact.empirical_bayes_normal(x, se)
    pooled = np.average(x, weights=np.ones(len(x)) / np.square(se))
    summary = posterior.summary()
    np.testing.assert_allclose(summary[["mean", "lower", "upper"]], pooled, atol=1e-12)
    assert (summary["sd"] == 0).all()
    draws = posterior.draw(random_seed=0)
    assert bm.compare(draws, posterior).passed
    assert bm.compare({"theta": draws["theta"] + 0.01}, posterior).verdict == "fail"
    with pytest.raises(ValueError, match="hierarchical_normal"):
        bm.empirical_bayes_normal(x, se)
