"""Each closed form against numerical integration of prior × likelihood."""

import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

import bayes_models as bm

X = np.array([1.2, -0.4, 2.9, 0.7, 1.6, 2.2, 0.1])
OUTCOMES = [1, 0, 0, 1, 1, 1, 0, 1]
COUNTS, EXPOSURE = [3, 0, 7, 2], np.array([1.5, 0.2, 4.0, 1.0])
TIMES = [0.3, 1.9, 0.8, 2.4]

# name: (arguments, prior × likelihood, range, whether the prior is proper)
SCALAR = {
    "beta_binomial": (
        {"successes": [3, 9], "trials": [10, 14], "alpha": 2.5, "beta": 4},
        lambda p: stats.beta.pdf(p, 2.5, 4) * stats.binom.pmf([3, 9], [10, 14], p).prod(),
        (0, 1),
        True,
    ),
    "beta_bernoulli": (
        {"x": OUTCOMES, "alpha": 0.7, "beta": 3},
        lambda p: stats.beta.pdf(p, 0.7, 3) * stats.bernoulli.pmf(OUTCOMES, p).prod(),
        (0, 1),
        True,
    ),
    "normal_normal": (
        {"x": X, "sigma": 1.3, "prior_mean": -1, "prior_sd": 0.8},
        lambda mu: stats.norm.pdf(mu, -1, 0.8) * stats.norm.pdf(X, mu, 1.3).prod(),
        (-6, 6),
        True,
    ),
    "gamma_poisson": (
        {"x": COUNTS, "alpha": 2.5, "beta": 3, "exposure": EXPOSURE},
        lambda r: (
            stats.gamma.pdf(r, 2.5, 0, 1 / 3) * stats.poisson.pmf(COUNTS, r * EXPOSURE).prod()
        ),
        (0, 15),
        True,
    ),
    "gamma_exponential": (
        {"x": TIMES, "alpha": 2.5, "beta": 3},
        lambda r: stats.gamma.pdf(r, 2.5, 0, 1 / 3) * stats.expon.pdf(TIMES, 0, 1 / r).prod(),
        (0, 15),
        True,
    ),
    "normal_mixture_prior": (
        {
            "x": X,
            "sigma": 3,
            "weights": [0.3, 0.7],
            "prior_means": [-1, 3],
            "prior_sds": [0.5, 0.3],
        },
        lambda mu: (
            stats.norm.pdf(mu, [-1, 3], [0.5, 0.3]) @ [0.3, 0.7] * stats.norm.pdf(X, mu, 3).prod()
        ),
        (-6, 7),
        True,
    ),
    "flat_normal": (
        {"x": X, "sigma": 1.3},
        lambda mu: stats.norm.pdf(X, mu, 1.3).prod(),
        (-6, 8),
        False,
    ),
    "jeffreys_normal_scale": (
        {"x": X, "mu": 0.5},
        lambda sigma: stats.norm.pdf(X, 0.5, sigma).prod() / sigma,
        (0, np.inf),
        False,
    ),
    "jeffreys_poisson": (
        {"x": COUNTS, "exposure": EXPOSURE},
        lambda rate: stats.poisson.pmf(COUNTS, rate * EXPOSURE).prod() / np.sqrt(rate),
        (0, 15),
        False,
    ),
    "jeffreys_bernoulli": (
        {"x": OUTCOMES},
        lambda p: stats.bernoulli.pmf(OUTCOMES, p).prod() / (np.pi * np.sqrt(p * (1 - p))),
        (0, 1),
        True,
    ),
}


def area(function, start, end):
    return integrate.quad(function, start, end, epsabs=0, epsrel=1e-11)[0]


@pytest.mark.parametrize("name", SCALAR)
def test_one_parameter(name):
    arguments, density, (start, end), proper = SCALAR[name]
    posterior = getattr(bm.exact, name)(**arguments)
    [(variable, marginal)] = posterior.items()
    total = area(density, start, end)
    mean = area(lambda t: t * density(t), start, end) / total
    variance = area(lambda t: (t - mean) ** 2 * density(t), start, end) / total

    assert marginal.mean() == pytest.approx(mean, rel=1e-9)
    assert marginal.var() == pytest.approx(variance, rel=1e-9)
    assert area(density, start, marginal.ppf(0.1)) / total == pytest.approx(0.1, rel=1e-9)
    assert posterior.logpdf({variable: mean}) == pytest.approx(
        np.log(density(mean) / total), abs=1e-9
    )
    assert posterior.log_evidence == (pytest.approx(np.log(total), abs=1e-9) if proper else None)


def nig_prior(mu, sigma):
    variance = stats.invgamma.pdf(sigma**2, 2.5, scale=3) * 2 * sigma
    return variance * stats.norm.pdf(mu, -1, sigma / np.sqrt(0.6))


@pytest.mark.parametrize(
    ("posterior", "prior"),
    [
        (
            bm.exact.normal_inverse_gamma(X, prior_mean=-1, prior_count=0.6, alpha=2.5, beta=3),
            nig_prior,
        ),
        (bm.exact.jeffreys_normal(X), lambda mu, sigma: 1 / sigma),
    ],
)
def test_mean_and_spread(posterior, prior):
    def expect(function, mu_end=None, sigma_end=1e4):
        # Gauss rules in log sigma, and in mu on a range that widens with sigma.
        nodes, weights = np.polynomial.legendre.leggauss(300)
        half = (np.log(sigma_end) + 3) / 2
        sigma = np.exp(-3 + half * (nodes + 1))[:, None]
        start = X.mean() - 8 * sigma
        end = X.mean() + 8 * sigma if mu_end is None else np.maximum(start, mu_end)
        mu = start + (end - start) * (nodes + 1) / 2
        likelihood = stats.norm.pdf(X, mu[..., None], sigma[..., None]).prod(axis=-1)
        values = function(mu, sigma) * prior(mu, sigma) * likelihood * sigma * (end - start) / 2
        return half * weights @ values @ weights

    total = expect(lambda mu, sigma: 1)
    for name, value in (("mu", lambda mu, sigma: mu), ("sigma", lambda mu, sigma: sigma)):
        mean = expect(value) / total
        square = expect(lambda mu, sigma, value=value: value(mu, sigma) ** 2) / total
        assert posterior[name].mean() == pytest.approx(mean, rel=1e-9)
        assert posterior[name].var() == pytest.approx(square - mean**2, rel=1e-9)
        below = expect(lambda mu, sigma: 1, **{f"{name}_end": posterior[name].ppf(0.2)})
        assert below / total == pytest.approx(0.2, rel=1e-9)
    joint = prior(0.9, 1.4) * stats.norm.pdf(X, 0.9, 1.4).prod() / total
    assert posterior.logpdf({"mu": 0.9, "sigma": 1.4}) == pytest.approx(np.log(joint), abs=1e-9)
    if prior is nig_prior:
        assert posterior.log_evidence == pytest.approx(np.log(total), abs=1e-9)
    else:
        assert posterior.log_evidence is None


def test_dirichlet():
    counts, alpha = [[3, 0, 5], [1, 2, 2]], [2, 1, 4]
    # The integrand is a polynomial, so this rule over the triangle is exact.
    nodes, weights = np.polynomial.legendre.leggauss(16)
    u, v = (grid.ravel() for grid in np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2))
    p = np.stack([u, (1 - u) * v, (1 - u) * (1 - v)], axis=1)
    density = stats.dirichlet.pdf(p.T, alpha)
    for row in counts:
        density *= [stats.multinomial.pmf(row, sum(row), point) for point in p]
    mass = density * (1 - u) * np.outer(weights, weights).ravel() / 4

    posterior = bm.exact.dirichlet_multinomial(counts, alpha=alpha)
    mean = mass @ p / mass.sum()
    np.testing.assert_allclose(posterior["p"].mean(), mean, rtol=1e-10)
    np.testing.assert_allclose(
        posterior["p"].var(), mass @ (p - mean) ** 2 / mass.sum(), rtol=1e-10
    )
    np.testing.assert_allclose(posterior.logpdf({"p": p}), np.log(density / mass.sum()), atol=1e-9)
    assert posterior.log_evidence == pytest.approx(np.log(mass.sum()), abs=1e-10)


def test_evidence_of_large_counts():
    # Under a uniform prior every number of successes is equally likely.
    evidence = bm.exact.beta_binomial(241_945, 493_472).log_evidence
    assert evidence == pytest.approx(-math.log(493_473), abs=1e-8)


@pytest.mark.parametrize("n", [4, 40, 110, 10_000, 1_000_000])
def test_spread_keeps_its_digits_at_any_n(n):
    x = np.resize([-1.0, 1.0], n)
    with mpmath.workdps(50):
        half = mpmath.mpf(n) / 2
        mean = mpmath.sqrt(half) * mpmath.gamma(half - 0.5) / mpmath.gamma(half)
        variance = float(half / (half - 1) - mean**2)
    sigma = bm.exact.jeffreys_normal_scale(x, mu=0)["sigma"]
    assert sigma.mean() == pytest.approx(float(mean), rel=1e-10)
    assert sigma.var() == pytest.approx(variance, rel=1e-9, abs=0)


def test_moments_that_do_not_exist_are_not_numbers():
    two, three = (bm.exact.jeffreys_normal(X[:n]).summary() for n in (2, 3))
    assert np.isnan(two.loc["mu", "mean"])
    assert two.loc["sigma", "mean"] == np.inf
    assert np.isfinite(three["mean"]).all()
    assert (three["sd"] == np.inf).all()
