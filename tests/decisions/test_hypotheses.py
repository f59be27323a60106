import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

import bayes_models as bm
from bayes_models.distributions.draws.interpolated import from_proportions
from tests.helpers import SCHOOLS

BELOW_ZERO = (-np.inf, 0)


def test_the_bayes_rule_has_the_lowest_simulated_risk():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=200_000)
    posterior = stats.norm(rng.normal(theta) / 2, np.sqrt(0.5))
    result = bm.classify(posterior, null=BELOW_ZERO, cost_type_i=4)

    def costs(decision):
        return np.where(decision, 4 * (theta <= 0), theta > 0)

    own = costs(result.decision)
    assert own.mean() == pytest.approx(result.expected_loss.mean(), abs=3 * stats.sem(own))
    for threshold in np.arange(0.05, 1, 0.05):
        gaps = costs(result.prob_alternative >= threshold) - own
        assert gaps.mean() >= -3 * stats.sem(gaps)
        assert gaps.mean() > 0 or abs(threshold - 0.8) < 0.06


def test_a_tie_chooses_the_alternative():
    assert bm.classify(stats.norm(), null=BELOW_ZERO).decision == 1
    assert bm.classify(stats.uniform(), null=(0, 0.1), cost_type_i=9).decision == 1
    assert bm.classify(stats.uniform(), null=(0, 0.1), cost_type_i=9.0001).decision == 0
    assert bm.classify([-1, 1, 2, 3], null=BELOW_ZERO, cost_type_i=3).decision == 1


@pytest.mark.parametrize("sign", [-1, 1])
def test_far_tails_keep_their_digits(sign):
    tail = float(mpmath.ncdf(-11.5))
    result = bm.classify(stats.norm(11.5 * sign), null=BELOW_ZERO, prior=stats.norm())
    smaller = min(result.prob_null, result.prob_alternative)
    assert tail < 1e-30
    assert smaller == pytest.approx(tail, rel=1e-10, abs=0)
    assert result.bayes_factor == pytest.approx(tail**-sign, rel=1e-10, abs=0)
    band = bm.classify(stats.norm(), null=sorted([11.5 * sign, 11.6 * sign])).prob_null
    assert band == pytest.approx(tail - float(mpmath.ncdf(-11.6)), rel=1e-9, abs=0)


def test_the_bayes_factor_is_a_ratio_of_averaged_likelihoods():
    prior = stats.beta(2, 3)

    def average(*pieces):
        def total(f):
            return sum(integrate.quad(f, *piece)[0] for piece in pieces)

        return total(lambda p: stats.binom.pmf(7, 9, p) * prior.pdf(p)) / total(prior.pdf)

    posterior = bm.exact.beta_binomial(7, 9, alpha=2, beta=3)["p"]
    result = bm.classify(posterior, null=[(0.7, 1), (0, 0.2), (0.1, 0.3)], prior=prior)
    assert result.bayes_factor == pytest.approx(average((0.3, 0.7)) / average((0, 0.3), (0.7, 1)))


def test_every_group_at_once_from_the_posterior_and_from_draws():
    exact = bm.exact.hierarchical_normal(**SCHOOLS)
    draws = exact.draw(5000, random_seed=0)["theta"]
    first, second = (bm.classify(d, null=(-5, 5), cost_type_i=2) for d in (exact["theta"], draws))
    assert first.prob_null == pytest.approx(second.prob_null, abs=0.012)
    assert list(first.decision) == list(first.prob_alternative >= 2 / 3)
    assert set(first.decision) == {0, 1}


def test_a_discrete_null_includes_its_ends():
    dist = stats.poisson(3)
    assert bm.classify(dist, null=(2, 4)).prob_null == pytest.approx(dist.pmf([2, 3, 4]).sum())
    assert bm.classify(dist, null=(0, 0)).prob_alternative == pytest.approx(1 - np.exp(-3))


def test_a_bayes_factor_from_too_few_draws_warns():
    with pytest.warns(bm.BayesModelsWarning, match="not resolved"):
        bm.classify(np.arange(1, 100), null=BELOW_ZERO, prior=stats.norm())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost_type_i": 0}, "cost_type_i.*positive"),
        ({"cost_type_ii": -1}, "cost_type_ii.*positive"),
        ({"null": (0.6, 0.4)}, "empty"),
        ({"null": []}, "empty"),
        ({"null": (0.5, 0.5)}, "single point"),
        ({"null": (2, 3)}, "null hypothesis is empty"),
        ({"null": [(0, 0.5), (0.5, 1)]}, "alternative is empty"),
        ({"null": 0.5}, "lower, upper"),
        ({"prior": stats.uniform(0.6, 0.2)}, "empty"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        bm.classify(stats.beta(3, 9), **{"null": (0, 0.5)} | options)


def test_an_ab_test_against_a_double_integral():
    a, b = stats.beta(4, 9), stats.beta(6, 7)
    nodes, weights = np.polynomial.legendre.leggauss(40)
    y, share = np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2)
    mass = np.outer(weights, weights) / 4 * y * a.pdf(share * y) * b.pdf(y)
    result = bm.choose(a, b)
    assert result.choice == "b"
    assert bm.prob_greater(b, a) == result.prob_b_better == pytest.approx(mass.sum(), rel=1e-9)
    assert result.loss_a == pytest.approx(np.sum(mass * y * (1 - share)), rel=1e-9)
    assert result.loss_a - result.loss_b == pytest.approx(b.mean() - a.mean())
    assert bm.choose(a, b, higher_is_better=False).loss_b == pytest.approx(result.loss_a)

    x, y = a.rvs(40_000, random_state=0), b.rvs(40_000, random_state=1)
    for other in (bm.choose(x, y), bm.choose(x, y[:30_000]), bm.choose(a, y), bm.choose(x, b)):
        assert other.prob_b_better == pytest.approx(result.prob_b_better, abs=0.008)
        assert other.loss_b == pytest.approx(result.loss_b, abs=0.001)


def test_comparisons_keep_far_tails_and_count_no_ties():
    expected = stats.norm.sf(np.array([0, 16]) / np.sqrt(2))
    found = bm.prob_greater(stats.norm(), stats.norm([0, 16]))
    assert found == pytest.approx(expected, rel=1e-8, abs=0)
    ties = stats.skellam.sf(0, 2, 3)
    assert bm.prob_greater(stats.poisson(2), stats.poisson(3)) == pytest.approx(ties)
    assert bm.prob_greater(stats.norm(), 1) == pytest.approx(stats.norm.sf(1))


def test_joint_draws_are_paired():
    x = np.random.default_rng(0).normal(size=1000)
    assert bm.prob_greater(x + 0.01, x) == 1
    assert bm.prob_greater(x + 0.01, x, paired=False) == pytest.approx(0.5, abs=0.01)


def test_monte_carlo_posteriors_are_independent_though_they_share_a_seed():
    confusion = [[90, 10], [20, 80]]
    a, b = (bm.exact.prior_shift_confusion([n, 300], confusion)["theta"] for n in (720, 700))
    rng = np.random.default_rng(0)
    expected = np.mean(a.rvs((100_000, 2), rng) > b.rvs((100_000, 2), rng), axis=0)
    np.testing.assert_allclose(bm.prob_greater(a, b), expected, atol=0.01)
    first = a.values[:4000]
    shifted = (from_proportions(first + gap, 4000) for gap in (0.001, 0))
    assert np.all(bm.prob_greater(*shifted) < 0.6)
