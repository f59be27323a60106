import mpmath
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_models as bm
from bayes_models.graph.evaluate.compilation import python_mode
from bayes_models.models.support import stable_densities
from bayes_models.validation.density.posterior_density import check_against_posterior

BATTERS, PUMPS = bm.datasets.batters(), bm.datasets.pumps()


def weights_of(log_density):
    return special.softmax(log_density, axis=(0, 1))


@pytest.mark.parametrize(
    ("hits", "tries"),
    [
        (BATTERS["hits"].to_numpy(), np.full(18, 45)),
        # The posterior of the spread has two modes.
        (np.array([300, 300, 300, 1, 17, 2]), np.array([1000, 1000, 1000, 20, 20, 20])),
    ],
)
def test_binomial_agrees_with_a_grid_in_the_textbooks_coordinates(hits, tries):
    # Logit of the mean, and log(alpha + beta), in which the prior is alpha · beta · sum^(−5/2).
    mean = special.expit(np.linspace(-4.5, 3, 751))[:, None, None]
    total = np.exp(np.linspace(-6, 36, 141))[:, None]
    alpha, beta = mean * total, (1 - mean) * total
    near = stats.betabinom.logpmf(hits, tries, alpha, beta)
    likelihood = np.where(total < 1e9, near, stats.binom.logpmf(hits, tries, mean))
    weights = weights_of(
        likelihood.sum(axis=-1, keepdims=True) + np.log(alpha * beta * total**-2.5)
    )
    given = stats.beta(alpha + hits, beta + tries - hits)

    posterior = bm.exact.hierarchical_binomial(hits, tries)
    theta, first = posterior["theta"], (weights * given.mean()).sum(axis=(0, 1))
    np.testing.assert_allclose(theta.mean(), first, rtol=2e-5)
    second = (weights * (given.var() + given.mean() ** 2)).sum(axis=(0, 1))
    np.testing.assert_allclose(theta.var(), second - first**2, rtol=1e-4)
    assert posterior["mu"].mean() == pytest.approx((weights * mean).sum(), rel=1e-5)
    assert posterior["spread"].mean() == pytest.approx((weights * total**-0.5).sum(), rel=1e-4)
    below = special.betainc(alpha + hits[0], beta + tries[0] - hits[0], theta.ppf(0.95)[0])
    assert (weights * below).sum() == pytest.approx(0.95, abs=2e-5)


def test_poisson_agrees_with_a_grid():
    counts, hours = PUMPS["failures"].to_numpy(), PUMPS["thousand_hours"].to_numpy()
    log_mu, cv = np.linspace(-5, 15, 401)[:, None, None], np.geomspace(0.05, 30, 120)[:, None]
    alpha, beta = cv**-2, np.exp(-log_mu) * cv**-2
    likelihood = stats.nbinom.logpmf(counts, alpha, beta / (beta + hours)).sum(-1, keepdims=True)
    weights = weights_of(likelihood + stats.halfcauchy.logpdf(cv) + np.log(cv))
    given = stats.gamma(alpha + counts, scale=1 / (beta + hours))

    posterior = bm.exact.hierarchical_poisson(counts, hours)
    theta = posterior["theta"]
    np.testing.assert_allclose(theta.mean(), (weights * given.mean()).sum(axis=(0, 1)), rtol=1e-6)
    np.testing.assert_allclose(
        (weights * given.cdf(theta.ppf(0.05))).sum(axis=(0, 1)), 0.05, atol=1e-6
    )
    assert posterior["log_mu"].mean() == pytest.approx((weights * log_mu).sum(), abs=1e-5)
    assert posterior["cv"].mean() == pytest.approx((weights * cv).sum(), rel=1e-5)


def test_one_group_of_events_says_nothing_about_the_spread():
    posterior = bm.exact.hierarchical_poisson([7], 2)
    q = np.array([0.01, 0.5, 0.99])
    np.testing.assert_allclose(posterior["cv"].ppf(q), stats.halfcauchy.ppf(q), rtol=1e-6)
    np.testing.assert_allclose(
        posterior["theta"].ppf(q[:, None])[:, 0], stats.gamma.ppf(q, 7) / 2, rtol=1e-6
    )
    assert posterior["cv"].mean() == posterior["log_mu"].mean() == np.inf


@pytest.mark.slow
def test_one_group_of_events_has_joint_draws_despite_its_heavy_tails():
    draws = bm.exact.hierarchical_poisson([7], 2).draw(500, 1, random_seed=0)
    assert stats.kstest(draws["theta"].ravel(), stats.gamma(7, scale=0.5).cdf).pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "arguments"),
    [
        (bm.hierarchical_binomial, ([2, 90, 45, 0, 97, 61, 13], 100)),
        (bm.hierarchical_poisson, ([4, 9, 5, 12, 3, 0, 7], [1, 2, 1, 2, 1, 0, 1.5])),
    ],
)
def test_nuts_passes_in_the_other_parameterisation(factory, arguments):
    # The catalogue's examples are non-centred for the binomial and centred for the Poisson.
    report = bm.validate(factory(*arguments), random_seed=0)
    assert report, report


def test_density_with_very_large_counts():
    model = bm.hierarchical_binomial([1e7, 1.1e7, 1.05e7, 0.9e7], 1e8)
    assert check_against_posterior(
        model, bm.exact_posterior(model), np.random.default_rng(0)
    ).agrees


@pytest.mark.parametrize("shape", [0.01, 3, 101, 1e8, 1e18])
def test_narrow_priors_keep_their_digits(shape):
    x = 0.25 * np.exp(0.7 / np.sqrt(shape + 1))
    with mpmath.workdps(50), python_mode():
        a, t = mpmath.mpf(shape), mpmath.mpf(x)
        gamma = a * mpmath.log(4 * a * t) - 4 * a * t - mpmath.loggamma(a) - mpmath.log(t)
        beta = mpmath.log(t ** (a - 1) * (1 - t) ** (3 * a - 1) / mpmath.beta(a, 3 * a))
        a = pt.constant(shape, dtype="float64")
        dists = (
            stable_densities.StableGamma.dist(a, 4 * a),
            stable_densities.StableBeta.dist(a, 3 * a),
        )
        found = [pm.logp(dist, x).eval() for dist in dists]
    # Rounding log x alone costs about 1e-16 √shape; the textbook formula loses 1e-15 shape.
    assert found == pytest.approx([float(gamma), float(beta)], abs=1e-11 + 1e-14 * shape**0.5)


@pytest.mark.slow
def test_the_density_check_allows_for_a_rare_draw_of_almost_no_spread():
    model = bm.hierarchical_poisson([4, 9, 5, 12, 3, 7], [1, 2, 1, 2, 1, 1.5])
    exact = bm.exact_posterior(model)
    assert all(
        check_against_posterior(model, exact, np.random.default_rng(k)).agrees for k in range(15)
    )
