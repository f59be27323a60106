"""Every distribution that we return stays right at extreme but legal parameters."""

import pickle
import tracemalloc

import mpmath
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import bayes_models as bm
from bayes_models import exact

LEVELS = np.array([1e-12, 1e-6, 0.025, 0.3, 0.5, 0.975, 1 - 1e-7])


def powers(low, high):
    return st.floats(low, high).map(lambda power: 10**power)


SHAPES, UNITS = powers(-3, 12), powers(-12, 12)
COUNTS = st.just(0) | st.just(999) | powers(0, 15).map(int)
FEW = st.lists(st.integers(0, 30), min_size=3, max_size=5)
X = np.array([1.0, 2.5, -0.5, 4.0])


def built(function, *arguments, **options):
    fixed = (a if isinstance(a, st.SearchStrategy) else st.just(a) for a in arguments)
    return st.builds(function, *fixed, **options)


CONJUGATE = {
    "beta": built(
        lambda k, rest, **prior: exact.beta_binomial(k, k + rest, **prior),
        *(COUNTS, COUNTS),
        alpha=SHAPES,
        beta=SHAPES,
    ),
    "poisson": built(
        exact.gamma_poisson, st.tuples(COUNTS), alpha=SHAPES, beta=UNITS, exposure=UNITS
    ),
    "exponential": built(exact.gamma_exponential, st.tuples(UNITS), alpha=SHAPES, beta=UNITS),
    "dirichlet": built(
        exact.dirichlet_multinomial, st.lists(COUNTS, min_size=2, max_size=4), alpha=SHAPES
    ),
    "normal": built(exact.normal_normal, X, sigma=UNITS, prior_mean=UNITS, prior_sd=UNITS),
    "normal and scale": built(
        exact.normal_inverse_gamma, X, prior_mean=UNITS, prior_count=UNITS, alpha=SHAPES, beta=UNITS
    ),
    "regression": built(
        exact.linear_regression, [0, 1, 3, 4], X, prior_scale=UNITS, alpha=SHAPES, beta=UNITS
    ),
    "gamma": built(exact.gamma_gamma, st.tuples(UNITS), shape=SHAPES, alpha=SHAPES, beta=UNITS),
    "pareto": built(exact.gamma_pareto, X + 2, minimum=powers(-12, 0), alpha=SHAPES, beta=UNITS),
    "uniform": built(exact.pareto_uniform, st.tuples(UNITS), alpha=SHAPES, minimum=UNITS),
    "variance": built(exact.inverse_gamma_normal, X, mu=UNITS, alpha=SHAPES, beta=UNITS),
    "lognormal": built(
        exact.lognormal_inverse_gamma,
        X + 1,
        prior_mean=st.just(0),
        prior_count=UNITS,
        alpha=SHAPES,
        beta=UNITS,
    ),
    "mixture": built(
        exact.normal_mixture_prior,
        X,
        sigma=UNITS,
        weights=st.just([0.7, 0.3]),
        prior_means=st.tuples(st.just(0), UNITS),
        prior_sds=st.tuples(UNITS, UNITS),
    ),
}
INTEGRATED = {
    "hierarchical normal": built(exact.hierarchical_normal, X, powers(-6, 6)),
    "hierarchical binomial": built(
        lambda k, n: exact.hierarchical_binomial([1, 2, n, *(min(x, n) for x in k)], n),
        *(FEW, powers(0.5, 7).map(int)),
    ),
    "hierarchical poisson": built(
        lambda k, t: exact.hierarchical_poisson([1, 999, *k], t), FEW, UNITS
    ),
    "fitted prior": built(
        lambda n: bm.shrink_proportions([999, 5, n // 2, n], n, method="ml").posterior,
        powers(3.1, 9).map(int),
    ),
    "covariance": built(
        exact.normal_inverse_wishart,
        np.c_[X, X**2],
        prior_mean=st.just(0),
        prior_count=UNITS,
        df=powers(0.01, 8),
        scale=UNITS,
    ),
    "prior shift": built(
        exact.prior_shift, [[0.99, 0.01]] * 50, train_prior=st.just([0.5, 0.5]), alpha=powers(-2, 4)
    ),
    "exponential family": built(
        exact.exponential_family,
        FEW,
        statistic=st.just(np.positive),
        log_partition=st.just(np.exp),
        prior_total=powers(-1, 6),
        prior_count=powers(-3, 3),
    ),
}


def assert_quantiles_match_the_cdf(marginal):
    q = LEVELS.reshape(-1, *[1] * np.ndim(marginal.support()[0] + marginal.median()))
    for x, tail, sign in ((marginal.ppf(q), marginal.cdf, 1), (marginal.isf(q), marginal.sf, -1)):
        with np.errstate(over="ignore"):
            before, after = (tail(np.nextafter(x, side * sign * np.inf)) for side in (-1, 1))
        assert np.all((before - 1e-9 <= q) & (q <= after + 1e-9))


@pytest.mark.parametrize("name", CONJUGATE)
@given(data=st.data())
def test_conjugate_quantiles_match_the_cdf(name, data):
    posterior = data.draw(CONJUGATE[name])
    marginals = [*posterior.values(), *posterior.prior.values()]
    if name not in ("beta", "poisson", "dirichlet"):
        marginals.append(posterior.predictive(*[[2.0]] * (name == "regression")))
    for marginal in marginals:
        assert_quantiles_match_the_cdf(marginal)


@pytest.mark.parametrize("name", INTEGRATED)
@settings(max_examples=4)
@given(data=st.data())
def test_integrated_quantiles_match_the_cdf(name, data):
    for marginal in data.draw(INTEGRATED[name]).values():
        assert_quantiles_match_the_cdf(marginal)


@pytest.mark.parametrize("name", ["beta", "poisson"])
@settings(max_examples=8)
@given(data=st.data(), size=powers(0, 12).map(int))
def test_predicted_counts_have_the_least_quantile_that_reaches_each_level(name, data, size):
    counts, q = data.draw(CONJUGATE[name]).predictive(size), LEVELS[[1, 4, 5]]
    k = counts.ppf(q)
    assert np.all(counts.cdf(np.nextafter(k, -np.inf)) - 1e-9 <= q)
    assert np.all(q <= counts.cdf(k) + 1e-9)


@given(posterior=CONJUGATE["beta"], trials=st.integers(1, 300))
@example(posterior=exact.beta_binomial(5e12, 1e13), trials=1000)
def test_predicted_successes_sum_to_one(posterior, trials):
    counts, k = posterior.predictive(trials), np.arange(trials + 1)
    mass = counts.pmf(k)
    assert mass.sum() == pytest.approx(1, abs=1e-9)
    assert mass @ k == pytest.approx(counts.mean(), rel=1e-9)
    some = k[:: 1 + trials // 10]
    np.testing.assert_allclose(counts.cdf(some), np.cumsum(mass)[some], atol=1e-9)


@given(posterior=CONJUGATE["poisson"], mean=powers(-18, 1))
@example(posterior=exact.gamma_poisson([3], alpha=1, beta=1, exposure=1e16), mean=4e-16)
def test_predicted_events_sum_to_one(posterior, mean):
    counts, k = posterior.predictive(mean / posterior["lam"].mean()), np.arange(200)
    assert counts.pmf(k).sum() + counts.sf(199) == pytest.approx(1, abs=1e-9)
    assert counts.mean() == pytest.approx(mean, rel=1e-12, abs=0)


@given(counts=st.lists(COUNTS, min_size=3, max_size=3), alpha=SHAPES)
def test_predicted_categories_sum_to_one(counts, alpha):
    predicted = exact.dirichlet_multinomial(counts, alpha=alpha).predictive(6)
    outcomes = np.array([(i, j, 6 - i - j) for i in range(7) for j in range(7 - i)])
    mass = predicted.pmf(outcomes)
    assert mass.sum() == pytest.approx(1, abs=1e-9)
    np.testing.assert_allclose(mass @ outcomes, predicted.mean(), rtol=1e-9)
    np.testing.assert_allclose(mass @ (outcomes - mass @ outcomes) ** 2, predicted.var(), 1e-6)


@pytest.mark.parametrize("name", [name for name in CONJUGATE if name != "dirichlet"])
@settings(max_examples=6)
@given(data=st.data())
def test_a_comparison_lies_between_its_riemann_sums(name, data):
    first, second = data.draw(CONJUGATE[name]), data.draw(CONJUGATE[name])
    for a, b in zip(first.values(), second.values(), strict=True):
        # P(a > b) is the integral of b's CDF over a's quantiles, along which that CDF rises.
        levels = np.linspace(0, 1, 501).reshape(-1, *[1] * np.ndim(a.median()))
        quantiles = a.ppf(levels)
        with np.errstate(over="ignore"):
            lower = b.cdf(np.nextafter(quantiles[:-1], -np.inf)).mean(axis=0)
            upper = b.cdf(np.nextafter(quantiles[1:], np.inf)).mean(axis=0)
        found = bm.prob_greater(a, b)
        assert np.all((lower - 1e-6 <= found) & (found <= upper + 1e-6))


def is_beyond_doubles(marginal):
    """Whether over 0.1% of it lies within rounding of one value: a bound, or its median."""
    lower, upper = marginal.support()
    median = marginal.median()
    with np.errstate(over="ignore"):
        masses = (
            marginal.cdf(np.nextafter(lower, upper) + 1e-300),
            marginal.sf(np.nextafter(upper, lower)),
            marginal.cdf(np.nextafter(median, np.inf)) - marginal.cdf(median),
        )
    return np.max(masses) > 0.001


def assert_passes_its_own_draws(posterior, draws):
    report = bm.compare(posterior.draw(draws, random_seed=0), posterior, false_alarm=1e-5)
    if report.verdict != "pass":
        assert report.verdict == "inconclusive", report
        assert any(map(is_beyond_doubles, posterior.values())), report


@settings(max_examples=40)
@given(counts=st.lists(COUNTS, min_size=2, max_size=4), alpha=powers(-2.5, 1), data=st.data())
@pytest.mark.slow
def test_a_dirichlets_own_draws_pass_in_any_order(counts, alpha, data):
    posterior = exact.dirichlet_multinomial(data.draw(st.permutations(counts)), alpha=alpha)
    assert_passes_its_own_draws(posterior, 1000)


@pytest.mark.slow
@pytest.mark.parametrize("name", CONJUGATE | INTEGRATED)
@settings(max_examples=3)
@given(data=st.data())
def test_a_posteriors_own_draws_pass(name, data):
    assert_passes_its_own_draws(data.draw((CONJUGATE | INTEGRATED)[name]), 500)


@pytest.mark.parametrize("counts", [[50, 3, 0], [0, 3, 50], [50, 0, 3], [50, 0], [0, 50]])
def test_a_sparse_dirichlet_passes_its_own_draws(counts):
    posterior = exact.dirichlet_multinomial(counts, alpha=0.1)
    assert bm.compare(posterior.draw(random_seed=0), posterior, false_alarm=1e-4)


def area_below(log_density, x, sd):
    with mpmath.workdps(40):
        ends = [mpmath.mpf(x) - k * sd for k in (25, 10, 5, 2, 1, 0.3, 0)]
        return float(mpmath.quad(lambda t: mpmath.exp(log_density(t)), ends))


def log_beta_density(a, b):
    return lambda t: (
        (a - 1) * mpmath.log(t)
        + (b - 1) * mpmath.log1p(-t)
        + mpmath.loggamma(a + b)
        - mpmath.loggamma(a)
        - mpmath.loggamma(b)
    )


@pytest.mark.parametrize("failures", [9091, 10**9])
def test_intervals_at_a_shape_of_one_thousand(failures):
    b = failures + 1
    ends = [
        exact.beta_binomial(999, 999 + failures)["p"].interval(0.95),
        exact.dirichlet_multinomial([999, failures]).summary().iloc[0][["lower", "upper"]],
        bm.credible_interval(stats.beta(1000, b)),
        np.divide(odds := bm.credible_interval(stats.betaprime(1000, b)), np.add(odds, 1)),
    ]
    for interval in ends:
        areas = [area_below(log_beta_density(1000, b), x, 1000**0.5 / (b + 1000)) for x in interval]
        assert areas == pytest.approx([0.025, 0.975], abs=1e-8)


@pytest.mark.parametrize("events", [10**6, 10**9, 10**14])
def test_a_large_counts_far_lower_tail_and_density(events):
    lam = exact.gamma_poisson([events - 1], alpha=1, beta=0.5, exposure=0.5)["lam"]

    def log_density(t):
        return (events - 1) * mpmath.log(t) - t - mpmath.loggamma(events)

    x = lam.ppf(1e-9)
    assert area_below(log_density, x, events**0.5) == pytest.approx(1e-9, rel=1e-7)
    with mpmath.workdps(40):
        assert lam.logpdf(x) == pytest.approx(float(log_density(mpmath.mpf(x))), abs=1e-8)


def test_the_evidence_of_huge_counts():
    # A uniform prior makes every number of successes, or split into categories, equally likely.
    assert exact.beta_binomial(5e12, 1e13).log_evidence == pytest.approx(
        -np.log(1e13 + 1), abs=1e-9
    )
    splits = (6e12 + 1) * (6e12 + 2) / 2
    found = exact.dirichlet_multinomial([1e12, 2e12, 3e12]).log_evidence
    assert found == pytest.approx(-np.log(splits), abs=1e-9)
    # An exponential prior makes a count geometric.
    found = exact.gamma_poisson([1e13], alpha=1, beta=1e-13).log_evidence
    assert found == pytest.approx(stats.geom.logpmf(1e13 + 1, 1 / (1 + 1e13)), abs=1e-9)
    # A prior this sharp all but fixes sigma at 2.
    sharp = exact.normal_inverse_gamma(X, prior_mean=0, prior_count=4, alpha=1e15, beta=4e15)
    known = stats.multivariate_normal(np.zeros(4), 4 * np.eye(4) + 1)
    assert sharp.log_evidence == pytest.approx(known.logpdf(X), abs=1e-9)


def test_a_billion_predicted_trials_need_little_memory():
    posterior = exact.beta_binomial(2, 10)
    tracemalloc.start()
    interval = posterior.predictive(trials=1e9).interval(0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # So many trials leave only the uncertainty of p.
    assert interval == pytest.approx(1e9 * np.array(stats.beta(3, 9).interval(0.9)), rel=1e-7)
    assert peak < 2e7


@pytest.mark.parametrize("prior_scale", [1e8, 1e15])
def test_a_regression_that_hangs_on_rounding_is_refused(prior_scale):
    x, noise = np.random.default_rng(0).normal(size=(2, 20))
    arguments = {"x": np.c_[x, x], "y": 2 * x + noise, "alpha": 1, "beta": 1}
    with pytest.raises(ValueError, match="collinear"):
        exact.linear_regression(**arguments, prior_scale=prior_scale)
    slopes = exact.linear_regression(**arguments, prior_scale=1e4)["coefficients"].mean()[1:]
    assert slopes == pytest.approx(np.polyfit(x, arguments["y"], 1)[0] / 2, rel=1e-6)


def test_marginals_are_still_scipys_frozen_distributions():
    posterior = pickle.loads(pickle.dumps(exact.beta_binomial(2, 10)))
    assert isinstance(posterior["p"], type(stats.beta(1, 1)))
    assert (posterior["p"].dist.name, posterior.predictive(5).args) == ("beta", (5, 3, 9))
    counts = exact.gamma_poisson([3], alpha=1, beta=2).predictive()
    assert counts.args == (4, 0.75)
    assert counts.stats("mvsk") == pytest.approx(stats.nbinom(4, 0.75).stats("mvsk"))


def test_a_comparison_that_is_all_but_certain_is_not_refused():
    small = exact.gamma_poisson([0], alpha=1, beta=2052)["lam"]
    narrow = exact.gamma_poisson([22 * 10**8], alpha=1, beta=1, exposure=1e10)["lam"]
    # The first is exponential, and the second all but fixed at 0.22.
    assert bm.prob_greater(small, narrow) == pytest.approx(np.exp(-2053 * 0.22), abs=1e-190)
    assert bm.prob_greater(narrow, small) == 1
