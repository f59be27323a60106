import numpy as np
import pytest
from scipy import special, stats

from bayes_models.numerics.quadrature.log_density import bracket_support, fit_log_density
from bayes_models.numerics.quadrature.nested import InnerDistribution, NestedQuadrature


def log_gammas(outer, inner):
    """t = log Gamma(outer), and u = t + log Gamma(inner). A small shape has a cliff and a tail."""

    @np.errstate(over="ignore")
    def log_joint(t, u):
        return outer * t - np.exp(t) + inner * (u - t) - np.exp(u - t)

    return NestedQuadrature(log_joint, lambda t: (t, np.ones_like(t)), 1e-8)


@pytest.mark.parametrize("inner", [1e-4, 0.05, 1, 1e4])
def test_the_inner_integral(inner):
    t = np.linspace(-3, 3, 7)
    expected = 2 * t - np.exp(t) + special.gammaln(inner)
    np.testing.assert_allclose(log_gammas(2, inner).log_marginal(t), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("outer", "inner"), [(3, 2), (0.05, 0.5)])
def test_the_conditional_distribution_holds_in_both_tails_of_the_marginal(outer, inner):
    quadrature = log_gammas(outer, inner)
    edges = bracket_support(quadrature.log_marginal, np.zeros(1), 0.5)
    given = InnerDistribution(quadrature, fit_log_density(quadrature.log_marginal, edges))
    rng = np.random.default_rng(0)
    t, q = stats.loggamma(outer).ppf(special.ndtr(rng.uniform(-5, 5, 300))), rng.random(300)
    u = t + stats.loggamma(inner).ppf(q)
    np.testing.assert_allclose(given.cdf(t, u), q, atol=3e-5)
    found = given.quantile(t, special.ndtri(q))
    np.testing.assert_allclose(stats.loggamma(inner).cdf(found - t), q, atol=3e-5)
