import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayes_models as bm
from bayes_models.exact.shift.likelihood import SeriesLikelihood
from bayes_models.exact.shift.monte_carlo import Condensed, Items, draw_proportions
from bayes_models.exact.shift.simplex import resample_simplex


def simulate(n, proportions, means, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(np.take(means, rng.choice(len(proportions), n, p=proportions)))
    return stats.norm.logpdf(x[:, None], means)


def dirichlet_mixture(log_likelihoods, alpha):
    """Multiply the product out: one Dirichlet for each way to count the labels."""
    terms = {(0,) * len(alpha): 0.0}
    for row in log_likelihoods:
        grown = {}
        for (counts, weight), k in itertools.product(terms.items(), range(len(alpha))):
            key = tuple(c + (j == k) for j, c in enumerate(counts))
            grown[key] = np.logaddexp(grown.get(key, -np.inf), weight + row[k])
        terms = grown
    alphas = np.array(list(terms)) + alpha

    def log_beta(a):
        return special.gammaln(a).sum(axis=-1) - special.gammaln(np.sum(a, axis=-1))

    log_weights = np.array(list(terms.values())) + log_beta(alphas) - log_beta(alpha)
    return special.softmax(log_weights), alphas, special.logsumexp(log_weights)


@pytest.mark.parametrize(
    ("n", "proportions", "means", "alpha"),
    [
        (1, [0.5, 0.5], [0, 1], [2, 5]),
        (400, [0.3, 0.7], [0, 1.5], [2, 5]),
        (60, [0, 1], [0, 4], [0.05, 0.05]),
        (40, [0.2, 0.3, 0.5], [0, 1, 2.5], [2, 0.5, 4]),
        (25, [0, 0.5, 0.5], [0, 4, 8], [0.2, 0.2, 0.2]),
    ],
)
def test_agrees_with_the_dirichlet_mixture(n, proportions, means, alpha):
    log_likelihoods = simulate(n, proportions, means)
    posterior = bm.exact.prior_shift(log_likelihoods=log_likelihoods, alpha=alpha)
    weights, alphas, log_evidence = dirichlet_mixture(log_likelihoods, alpha)
    parts = stats.beta(alphas, alphas.sum(axis=1, keepdims=True) - alphas)
    theta, mean = posterior["theta"], weights @ parts.mean()

    assert posterior.log_evidence == pytest.approx(log_evidence, abs=1e-7)
    np.testing.assert_allclose(theta.mean(), mean, rtol=1e-7)
    assert np.all(np.abs(theta.mean() - mean) <= posterior.error * theta.std())
    np.testing.assert_allclose(theta.var(), weights @ parts.moment(2) - mean**2, rtol=1e-6)
    np.testing.assert_allclose(theta.cdf(mean), weights @ parts.cdf(mean), rtol=1e-7)
    np.testing.assert_allclose(theta.pdf(mean), weights @ parts.pdf(mean), rtol=1e-6)
    np.testing.assert_allclose(weights @ parts.cdf(theta.ppf(0.02)), 0.02, rtol=1e-6)

    points = posterior.draw(5, 1, random_seed=0)["theta"][0]
    pit = posterior.conditional_cdfs({"theta": points})["theta"]
    for point, values in zip(points, pit, strict=True):
        assert values[0] == pytest.approx(weights @ parts.cdf(point)[:, 0], abs=1e-7)
        if len(alpha) == 3:
            given = weights * parts.pdf(point)[:, 0]
            second = stats.beta.cdf(point[1] / point[1:].sum(), alphas[:, 1], alphas[:, 2])
            assert values[1] == pytest.approx(given @ second / given.sum(), abs=3e-5)


@pytest.mark.parametrize("counts", [[70_000, 30_000], [60_000, 0, 40_000]])
def test_a_certain_classifier_counts_at_large_n(counts):
    k = len(counts)
    alpha = np.array([2, 0.5, 3])[:k]
    rows = np.repeat(np.eye(k), counts, axis=0)
    posterior = bm.exact.prior_shift(rows, train_prior=np.full(k, 1 / k), alpha=alpha)
    counted = bm.exact.dirichlet_multinomial(counts, alpha=alpha)
    np.testing.assert_allclose(posterior.summary(), counted.summary(), rtol=1e-6)


@pytest.mark.parametrize(
    ("counts", "alpha"),
    [([70_000, 30_000], [2, 0.5]), ([300_000, 0], [1, 1e-3]), ([1, 1], [1e9, 1])],
)
def test_the_error_bounds_that_of_a_mean_that_is_known_to_many_digits(counts, alpha):
    rows = np.repeat(np.eye(2), counts, axis=0)
    posterior = bm.exact.prior_shift(rows, train_prior=[0.5, 0.5], alpha=alpha)
    theta, shapes = posterior["theta"], np.add(counts, alpha)
    actual = np.max(np.abs(theta.mean() - shapes / shapes.sum()) / theta.std())
    assert actual <= posterior.error < 1e-4


class Counts:
    """A multinomial likelihood, whose posterior is a Dirichlet."""

    def __init__(self, counts):
        self.counts = counts

    def log_density(self, proportions):
        return np.log(proportions) @ self.counts

    def gradient(self, proportions):
        return self.counts / proportions


@pytest.mark.parametrize("counts", [[40, 3], [200, 30, 5, 0]])
def test_resampled_means_err_as_their_effective_sample_size_says(counts):
    counts, alpha = np.array(counts), np.ones(len(counts))
    guess = Items(np.eye(len(counts)), counts).peak(alpha)
    exact, rng = stats.dirichlet(counts + alpha), np.random.default_rng(0)
    scores = []
    for _ in range(60):
        draws = resample_simplex(Counts(counts), alpha, guess, 1000, rng)
        scores.append((draws.points.mean(axis=0) - exact.mean()) * np.sqrt(draws.ess / exact.var()))
    assert 0.7 < np.sqrt(np.mean(np.square(scores), axis=0)).max() < 1.4


def test_two_classes_that_look_alike_leave_a_thin_ridge():
    # The items tell class 1 from the rest, and the prior alone divides the rest.
    two = simulate(20_000, [0.7, 0.3], [0, 2])
    merged = bm.exact.prior_shift(log_likelihoods=two, alpha=[5, 1.5])
    posterior = bm.exact.prior_shift(log_likelihoods=two[:, [0, 1, 0]], alpha=[2, 1.5, 3])
    rest, second = merged["theta"].mean()
    np.testing.assert_allclose(
        posterior["theta"].mean(), [0.4 * rest, second, 0.6 * rest], rtol=1e-7
    )
    assert posterior.log_evidence == pytest.approx(merged.log_evidence, abs=1e-6)

    pair = merged.draw(random_seed=1)["theta"]
    part = np.random.default_rng(2).beta(2, 3, pair.shape[:2])
    draws = np.stack([pair[..., 0] * part, pair[..., 1], pair[..., 0] * (1 - part)], axis=-1)
    assert bm.compare({"theta": draws}, posterior)


@pytest.mark.parametrize("alpha", [[2, 0.5, 3], [0.01, 0.01, 0.01]])
def test_three_classes_keep_their_far_tails(alpha):
    counts = np.array([0, 12, 400])
    rows = np.repeat(np.eye(3), counts, axis=0)
    theta = bm.exact.prior_shift(rows, train_prior=[1 / 3] * 3, alpha=alpha)["theta"]
    shapes = counts + alpha
    exact = stats.beta(shapes, shapes.sum() - shapes)
    np.testing.assert_allclose(theta.sf(exact.isf(1e-25))[:2], 1e-25, rtol=1e-6)


def test_series_agrees_with_the_plain_sum():
    ratios = np.exp(simulate(30_000, [0.01, 0.39, 0.6], [0, 2, 4]))
    likelihood = SeriesLikelihood(ratios, np.ones(3))
    for concentration in (3, 1e3, 1e5):
        proportions = np.random.default_rng(0).dirichlet(concentration * likelihood.centre + 1, 5)
        plain = np.log(proportions @ ratios.T).sum(axis=1) - likelihood.log_at_centre
        np.testing.assert_allclose(likelihood(proportions), plain, atol=1e-8)


def test_probabilities_are_weighed_by_the_training_proportions():
    rows, train = np.array([[0.9, 0.1], [0.3, 0.7], [1, 0]]), np.array([0.8, 0.2])

    def density(t):
        return stats.beta.pdf(t, 2, 3) * np.prod(rows / train @ [t, 1 - t])

    total = integrate.quad(density, 0, 1)[0]
    posterior = bm.exact.prior_shift(
        pd.DataFrame(rows, columns=["ham", "spam"]),
        train_prior={"spam": 0.2, "ham": 0.8},
        alpha=pd.Series({"spam": 3, "ham": 2}),
    )
    assert posterior.log_evidence == pytest.approx(np.log(total), abs=1e-9)
    assert posterior.logpdf({"theta": [0.3, 0.7]}) == pytest.approx(np.log(density(0.3) / total))
    assert list(posterior.summary().index) == ["theta[ham]", "theta[spam]"]


@pytest.mark.parametrize("alpha", [[1, 1, 1, 1, 1], [0.3, 2, 0.5, 4, 0.3]])
def test_five_classes_agree_with_the_mixture_of_dirichlets(alpha):
    rows = simulate(12, [0.5, 0.3, 0.2, 0, 0], [0, 1, 2, 3, 4])
    weights, shapes, log_evidence = dirichlet_mixture(rows, np.array(alpha))
    posterior = bm.exact.prior_shift(log_likelihoods=rows, alpha=alpha)
    assert posterior.method.startswith("Monte Carlo")
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=0.02)
    theta, parts = (
        posterior["theta"],
        stats.beta(shapes, shapes.sum(axis=1, keepdims=True) - shapes),
    )
    assert np.all(np.abs(theta.mean() - weights @ parts.mean()) < 0.02 * theta.std())
    for q in (0.025, 0.5, 0.975):
        np.testing.assert_allclose(
            weights @ parts.cdf(theta.ppf(q)), q, atol=0.025 * (q * (1 - q)) ** 0.5
        )


@pytest.mark.parametrize("counts", [[30_000, 9000, 900, 12, 0], [60, 0, 0, 3, 9] * 10])
def test_a_certain_classifier_gives_a_dirichlet_however_many_items_or_classes(counts):
    k = len(counts)
    rows = np.repeat(np.eye(k), counts, axis=0)
    with pytest.warns(bm.BayesModelsWarning, match="trusted"):
        theta = bm.estimate_shift(rows, train_prior=np.full(k, 1 / k), random_seed=0).posterior[
            "theta"
        ]
    exact = stats.beta(np.add(counts, 1), sum(counts) + k - 1 - np.array(counts))
    assert np.all(np.abs(theta.mean() - exact.mean()) < 0.12 * exact.std())
    np.testing.assert_allclose(theta.std(), exact.std(), rtol=0.15)


def test_the_condensed_likelihood_is_the_whole_one_where_the_posterior_lies():
    ratios, alpha = np.exp(simulate(40_000, [0.6, 0.39, 0.01, 0, 0], [0, 1, 2, 3, 4])), np.ones(5)
    points = draw_proportions(ratios, alpha, 1000, np.random.default_rng(0)).points[::20]
    condensed = Condensed(ratios, *Items(ratios).peak(alpha), 500)
    assert len(condensed.whole) + len(condensed.sample) < 600
    gap = condensed.log_density(points) - np.log(points @ ratios.T).sum(axis=1)
    assert gap.std() < 0.005


def test_the_verdict_allows_for_a_sampled_references_error_and_still_sees_faults():
    counts, rng = np.array([40, 25, 9, 3]), np.random.default_rng(0)
    rows = np.repeat(np.eye(4), counts, axis=0)
    with pytest.warns(bm.BayesModelsWarning, match="trusted"):
        rough = bm.estimate_shift(rows, train_prior=[0.25] * 4, random_seed=0).posterior
    # So many right draws would expose the reference's parts noise.
    assert bm.compare({"theta": rng.dirichlet(counts + 1, (4, 40_000))}, rough)
    reference = bm.exact.prior_shift(rows, train_prior=[0.25] * 4)
    wrong = rng.dirichlet(counts + np.array([1, 1, 1.6, 1]), (4, 1000))
    assert bm.compare({"theta": wrong}, reference).verdict == "fail"


@pytest.mark.slow
def test_nuts_on_four_classes():
    report = bm.validate(
        bm.prior_shift(log_likelihoods=simulate(300, [0.5, 0.3, 0.2, 0], [0, 1, 2, 3])),
        random_seed=0,
    )
    assert report, report
    assert "density matches" in str(report)


def test_the_confusion_model_agrees_with_a_grid():
    counts, confusion, alpha = [700, 300], np.array([[45, 5], [6, 24]]), [2, 3]
    theta, first, second = np.meshgrid(
        *[(np.arange(150) + 0.5) / 150] * 3, sparse=True, indexing="ij"
    )
    density = stats.beta.pdf(theta, *alpha) * stats.binom.pmf(
        700, 1000, theta * first + (1 - theta) * second
    )
    density = density * stats.binom.pmf(45, 50, first) * stats.binom.pmf(6, 30, second)
    posterior = bm.exact.prior_shift_confusion(counts, confusion, alpha=alpha)
    assert posterior.log_evidence == pytest.approx(np.log(density.mean()), abs=0.02)
    density /= density.sum()
    mean = (density * theta).sum()
    assert posterior["theta"].mean()[0] == pytest.approx(mean, abs=0.001)
    assert posterior["theta"].var()[0] == pytest.approx(
        (density * (theta - mean) ** 2).sum(), rel=0.04
    )
    assert posterior["rates"].mean()[1, 0] == pytest.approx((density * second).sum(), abs=0.0015)
