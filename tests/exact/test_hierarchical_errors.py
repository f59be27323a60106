"""`Posterior.error` bounds the error of every mean, in posterior sds, against plain fine grids."""

import numpy as np
import pytest
from scipy import special, stats

import bayes_models as bm
from tests.helpers import SCHOOLS


def assert_within_error(posterior, weights, values):
    """`values` holds each variable's conditional mean, with the grid's axes first."""
    for name, at_nodes in values.items():
        exact = np.tensordot(weights, at_nodes, weights.ndim)
        errors = np.abs(posterior[name].mean() - exact) / posterior[name].std()
        assert np.max(errors) <= posterior.error, name


@pytest.mark.parametrize(
    ("x", "se"),
    [
        (SCHOOLS["x"], SCHOOLS["se"]),
        # The likelihood of tau has two modes.
        ([4, 3.9, -1.1, 4, -1.1, -1.1], [1.4, 5.6, 0.1, 1, 0.1, 0.1]),
        (np.random.default_rng(0).normal(0, 3, 200), np.geomspace(0.01, 10, 200)),
    ],
)
def test_normal(x, se):
    posterior = bm.exact.hierarchical_normal(x, se, tau_scale=3)
    # The trapezoid rule in log(tau) converges geometrically.
    tau = np.exp(np.arange(-40, 12, 0.02))
    precisions = 1 / (np.square(se) + tau[:, None] ** 2)
    total = precisions.sum(axis=1)
    mu = precisions @ x / total
    residuals = np.array(x) - mu[:, None]
    log_likelihood = (np.log(precisions) - precisions * residuals**2).sum(axis=1) / 2
    log_prior = np.log(tau) - np.log1p((tau / 3) ** 2)
    weights = special.softmax(log_likelihood - np.log(total) / 2 + log_prior)
    theta = x - np.square(se) * precisions * residuals
    assert_within_error(posterior, weights, {"mu": mu, "tau": tau, "theta": theta})
    assert posterior.error < 1e-9


def log_rising_factorial(a, k):
    """As a plain sum, which keeps its digits however large `a` is."""
    return sum(np.log(a + j) for j in range(k))


def grid(largest_location):
    """Locations and spreads, evenly spaced in sinh⁻¹(u) and log(s), and the log Jacobian."""
    reach = np.arcsinh(largest_location)
    w, log_s = np.meshgrid(np.arange(-reach, reach, 0.04), np.arange(-24, 5, 0.1))
    return np.sinh(w), np.exp(log_s), np.log(np.cosh(w)) + log_s


@pytest.mark.parametrize("hits", [[2, 9, 5, 12, 4, 7], [0, 1, 1, 2, 0, 3, 19, 1]])
def test_binomial(hits):
    posterior = bm.exact.hierarchical_binomial(hits, 20)
    u, s, log_density = grid(30)
    alpha, beta = special.expit(u) / s**2, special.expit(-u) / s**2
    log_density += stats.logistic.logpdf(u) - len(hits) * log_rising_factorial(alpha + beta, 20)
    for k in hits:
        log_density += log_rising_factorial(alpha, k) + log_rising_factorial(beta, 20 - k)
    theta = (alpha[..., None] + hits) / ((alpha + beta)[..., None] + 20)
    values = {"mu": special.expit(u), "spread": s, "theta": theta}
    assert_within_error(posterior, special.softmax(log_density), values)
    assert posterior.error < 1e-6


@pytest.mark.parametrize("counts", [[2, 9, 5, 22, 4, 7, 3, 1], [0, 1, 1, 2, 0, 3, 40, 1, 2, 1]])
def test_poisson(counts):
    posterior = bm.exact.hierarchical_poisson(counts)
    u, s, log_density = grid(500)
    alpha, beta = s**-2, np.exp(-u) / s**2
    log_density += stats.halfcauchy.logpdf(s)
    for k in counts:
        log_density += log_rising_factorial(alpha, k)
        log_density -= alpha * np.log1p(1 / beta) + k * np.log1p(beta)
    theta = (alpha[..., None] + counts) / (beta[..., None] + 1)
    values = {"log_mu": u, "cv": s, "theta": theta}
    assert_within_error(posterior, special.softmax(log_density), values)
    assert posterior.error < 1e-6


@pytest.mark.parametrize("prior", ["normal", "sparse"])
def test_a_fitted_prior_with_student_errors(prior):
    x = np.array([-3, -1, 0.2, 0.5, 2, 4, 9])
    result = bm.shrink_means(x, 1, df=3, prior=prior, method="ml")
    fit = result.hyperparameters
    sds = fit.get("sds", np.array([fit["tau"]]))
    weights = fit.get("weights", np.ones(1))
    z = np.arange(-10, 10, 0.005)
    # The axes are the prior's component, the standard normal within it, and the group.
    theta = fit["mu"] + np.outer(sds, z)[..., None]
    joint = np.outer(weights, stats.norm.pdf(z))[..., None] * stats.t.pdf(x - theta, 3)
    exact = (joint * theta).sum(axis=(0, 1)) / joint.sum(axis=(0, 1))
    marginal = result.posterior["theta"]
    assert np.max(np.abs(marginal.mean() - exact) / marginal.std()) < result.posterior.error < 1e-6
