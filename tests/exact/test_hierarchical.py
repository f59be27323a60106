import numpy as np
import pytest
from scipy import integrate, stats

import bayes_models as bm
from tests.helpers import SCHOOLS

PRIORS = {
    "half-cauchy": stats.halfcauchy(scale=3).pdf,
    "half-normal": stats.halfnorm(scale=3).pdf,
    "flat": lambda tau: 1,
}


def test_eight_schools():
    posterior = bm.exact.hierarchical_normal(**SCHOOLS, prior_sd=5, tau_scale=5)
    means = posterior.summary()["mean"][["mu", "tau", "theta[0]"]]
    np.testing.assert_allclose(means, [4.396821, 3.597705, 6.211884], atol=1e-6)
    assert posterior.log_evidence == pytest.approx(-31.311347, abs=1e-6)
    assert posterior.method.startswith("quadrature (error")


@pytest.mark.parametrize("tau_prior", PRIORS)
@pytest.mark.parametrize(
    ("x", "se"),
    [
        (SCHOOLS["x"], SCHOOLS["se"]),
        # The likelihood of tau has two modes.
        ([4, 3.9, -1.1, 4, -1.1, -1.1], [1.4, 5.6, 0.1, 1, 0.1, 0.1]),
    ],
)
def test_agrees_with_multivariate_normal_conditioning(x, se, tau_prior):
    x, se, k = np.array(x, float), np.array(se, float), len(x)
    scale = {} if tau_prior == "flat" else {"tau_scale": 3}
    posterior = bm.exact.hierarchical_normal(
        x, se, prior_mean=2, prior_sd=6, tau_prior=tau_prior, **scale
    )
    points = np.append(posterior["mu"].ppf(0.1), posterior["theta"].ppf(0.9))

    def terms(tau):
        # (mu, theta) and x are jointly normal given tau.
        prior = 36 + np.diag([0, *[tau**2] * k])
        data = prior[1:, 1:] + np.diag(se**2)
        gain = prior[:, 1:] @ np.linalg.inv(data)
        mean, variance = 2 + gain @ (x - 2), np.diag(prior - gain @ prior[1:])
        weight = PRIORS[tau_prior](tau) * stats.multivariate_normal.pdf(x, np.full(k, 2), data)
        below = stats.norm.cdf(points, mean, np.sqrt(variance))
        return weight * np.concatenate([[1, tau, tau**2], mean, variance + mean**2, below])

    def integral(end):
        breaks = [point for point in (0.1, 1, 10, 100, 1000) if point < end]
        return integrate.quad_vec(terms, 0, end, epsabs=0, epsrel=1e-9, points=breaks)[0]

    sums = integral(3e4)
    tau, (mean, square, below) = sums[1:3] / sums[0], sums[3:].reshape(3, -1) / sums[0]
    summary = posterior.summary()
    np.testing.assert_allclose(summary["mean"].drop("tau"), mean, rtol=1e-7)
    np.testing.assert_allclose(summary["sd"].drop("tau"), np.sqrt(square - mean**2), rtol=1e-7)
    np.testing.assert_allclose(
        summary.loc["tau", ["mean", "sd"]], [tau[0], np.sqrt(tau[1] - tau[0] ** 2)], rtol=1e-7
    )
    np.testing.assert_allclose(below, [0.1, *[0.9] * k], rtol=1e-7)
    assert integral(posterior["tau"].ppf(0.3))[0] / sums[0] == pytest.approx(0.3, rel=1e-7)
    evidence = None if tau_prior == "flat" else pytest.approx(np.log(sums[0]), abs=1e-7)
    assert posterior.log_evidence == evidence


def test_flat_mean_is_the_limit_of_a_wide_prior():
    flat, wide = (bm.exact.hierarchical_normal(**SCHOOLS, prior_sd=sd) for sd in (np.inf, 1e7))
    np.testing.assert_allclose(flat.summary(), wide.summary(), rtol=1e-8)
    assert flat.log_evidence is None


def test_one_group_says_nothing_about_tau():
    posterior = bm.exact.hierarchical_normal([3], [2])
    q = np.array([1e-9, 0.2, 0.5, 0.999])
    np.testing.assert_allclose(posterior["tau"].ppf(q), stats.halfcauchy.ppf(q, scale=2), rtol=1e-6)
    assert posterior["tau"].sf(1e25) == pytest.approx(4 / np.pi * 1e-25, rel=1e-6, abs=0)
    assert posterior["tau"].pdf(0) == pytest.approx(1 / np.pi)
    np.testing.assert_allclose(
        np.ravel(posterior["theta"].interval(0.9)), stats.norm(3, 2).interval(0.9)
    )


@pytest.mark.parametrize(("groups", "moments"), [(3, 0), (4, 1), (5, 2)])
def test_heavy_tails_lose_their_moments(groups, moments):
    summary = bm.exact.hierarchical_normal(SCHOOLS["x"][:groups], 10, tau_prior="flat").summary()
    for name in ("mu", "tau"):
        assert np.isfinite(summary.loc[name, ["mean", "sd"]].to_numpy()).sum() == moments
    assert np.isfinite(summary.drop(["mu", "tau"])).all(axis=None)


@pytest.mark.parametrize("tau", [0, 0.3, 1000])
def test_many_groups_against_the_chi_squared_form(tau):
    # With equal errors and flat priors, 1 / (1 + tau²) has a truncated gamma-like density.
    x = np.random.default_rng(0).normal(0, np.hypot(1, tau), 5000)
    marginal = bm.exact.hierarchical_normal(x, 1, tau_prior="flat")["tau"]
    grid = np.linspace(
        max(marginal.mean() - 12 * marginal.std(), 0), marginal.mean() + 12 * marginal.std(), 4001
    )
    log_density = stats.chi2.logpdf(5000 * x.var() / (1 + grid**2), 4999) - np.log1p(grid**2)
    density = np.exp(log_density - log_density.max())
    mean = integrate.simpson(grid * density, x=grid) / integrate.simpson(density, x=grid)
    assert marginal.mean() == pytest.approx(mean, rel=1e-7)
