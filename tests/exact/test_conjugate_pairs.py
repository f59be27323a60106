"""The conjugate pairs and their families, against quadrature and simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayes_models as bm
from bayes_models.distributions.joint.gaussian import Gaussian
from bayes_models.exact import families
from bayes_models.exact.statistics import moments
from tests.helpers import shuffled, significant

X = np.array([2.0, 3.0, 7.0, 1.0, 4.0])
AB = {"alpha": 2.5, "beta": 1.5}
ROWS = np.array([[1.0, 2.0, 0.5], [2.5, 2.9, -1], [0.2, 0.4, 0.1], [3.1, 4.4, 0], [1, 1.5, 2]])
SCALE = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
WISHART = {"prior_mean": [0, 1, 0], "prior_count": 0.7, "df": 5.5, "scale": SCALE}
MEAN = {"cov": SCALE, "prior_mean": [0, 1, 0], "prior_cov": SCALE[::-1, ::-1]}
LOGNORMAL = {"prior_mean": 1, "prior_count": 0.7, **AB}

# The arguments, the parameter with its range, the prior's density, and the likelihood.
SCALAR = {
    "beta_negative_binomial": (
        {"successes": 2.5, **AB},
        ("p", 0, 1),
        stats.beta(2.5, 1.5).pdf,
        lambda p: stats.nbinom(2.5, p).pmf,
    ),
    "gamma_gamma": (
        {"shape": 3, **AB},
        ("lam", 0, 20),
        stats.gamma(2.5, scale=1 / 1.5).pdf,
        lambda lam: stats.gamma(3, scale=1 / lam).pdf,
    ),
    "gamma_pareto": (
        {"minimum": 0.8, **AB},
        ("shape", 0, 20),
        stats.gamma(2.5, scale=1 / 1.5).pdf,
        lambda shape: stats.pareto(shape, scale=0.8).pdf,
    ),
    "pareto_uniform": (
        {"alpha": 2.5, "minimum": 3},
        ("upper", 7, 3000),
        stats.pareto(2.5, scale=3).pdf,
        lambda upper: stats.uniform(0, upper).pdf,
    ),
    "inverse_gamma_normal": (
        {"mu": 3, **AB},
        ("sigma", 0.1, 500),
        lambda sigma: 2 * sigma * stats.invgamma.pdf(sigma**2, 2.5, scale=1.5),
        lambda sigma: stats.norm(3, sigma).pdf,
    ),
}
EVERY = {name: (X, case[0]) for name, case in SCALAR.items()} | {
    "lognormal_inverse_gamma": (X, LOGNORMAL),
    "multivariate_normal_mean": (ROWS, MEAN),
    "normal_inverse_wishart": (ROWS, WISHART),
}


@pytest.mark.parametrize("name", SCALAR)
def test_posterior_evidence_and_predictive_by_quadrature(name):
    arguments, (variable, low, high), prior, likelihood = SCALAR[name]
    posterior = getattr(bm.exact, name)(X, **arguments)

    def integral(function, start=low, end=high):
        def integrand(t):
            return prior(t) * likelihood(t)(X[:, None, None]).prod(axis=0) * function(t)

        edges = np.geomspace(max(start, 1e-9), end, 200)[:, None]
        nodes, weights = np.polynomial.legendre.leggauss(30)
        halves = np.diff(edges, axis=0) / 2
        return np.sum(integrand(edges[:-1] + halves * (nodes + 1)) * weights * halves)

    evidence = integral(np.ones_like)
    assert posterior.log_evidence == pytest.approx(np.log(evidence), abs=1e-7)
    assert posterior[variable].mean() == pytest.approx(integral(np.positive) / evidence)
    assert integral(np.ones_like, end=posterior[variable].ppf(0.3)) / evidence == pytest.approx(0.3)

    predicted = posterior.predictive()
    density = getattr(predicted, "pmf", None) or predicted.pdf
    for new in (2, 9):
        start = max(low, new) if name == "pareto_uniform" else low
        expected = integral(lambda t, new=new: likelihood(t)(new), start) / evidence
        assert density(new) == pytest.approx(expected)
    if hasattr(predicted, "pmf"):
        below = predicted.pmf(np.arange(10)).sum()
    else:
        below = integrate.quad(density, max(predicted.support()[0], -1e4), 9, points=[1, 7])[0]
    assert (predicted.cdf(9), predicted.sf(9)) == pytest.approx((below, 1 - below))
    draws = predicted.rvs(size=4000, random_state=0)
    assert np.mean(draws <= 9) == pytest.approx(below, abs=0.025)
    assert predicted.ppf(below) == pytest.approx(9, rel=1e-5)


def test_lognormal_by_quadrature():
    mu, log_sigma = np.meshgrid(np.linspace(-9, 11, 1200), np.linspace(-3, 4, 400))
    sigma, cell = np.exp(log_sigma), 20 / 1199 * 7 / 399
    prior = 2 * sigma**2 * stats.invgamma.pdf(sigma**2, 2.5, scale=1.5)
    prior *= stats.norm.pdf(mu, 1, sigma / np.sqrt(0.7))
    new = stats.lognorm(sigma, scale=np.exp(mu))
    mass = prior * new.pdf(X[:, None, None]).prod(axis=0) * cell
    posterior = bm.exact.lognormal_inverse_gamma(X, **LOGNORMAL)
    assert posterior.log_evidence == pytest.approx(np.log(mass.sum()), abs=1e-6)
    found = [
        *posterior.summary()["mean"],
        posterior.predictive().cdf(5),
        posterior.predictive().pdf(5),
    ]
    expected = [np.average(v, weights=mass) for v in (mu, sigma, new.cdf(5), new.pdf(5))]
    assert found == pytest.approx(expected, rel=1e-5)
    assert posterior.predictive().mean() == np.inf


def test_multivariate_mean_by_conditioning_the_joint_normal():
    prior, mean, n = MEAN["prior_cov"], np.array(MEAN["prior_mean"]), len(ROWS)
    joint, cross = np.kron(np.ones((n, n)), prior) + np.kron(np.eye(n), SCALE), np.tile(prior, n)
    gain = np.linalg.solve(joint, cross.T).T
    centre, cov = mean + gain @ (ROWS - mean).ravel(), prior - gain @ cross.T
    posterior = bm.exact.multivariate_normal_mean(ROWS, **MEAN)
    evidence = stats.multivariate_normal(np.tile(mean, n), joint).logpdf(ROWS.ravel())
    assert posterior.log_evidence == pytest.approx(evidence)
    np.testing.assert_allclose(posterior.summary()[["mean", "sd"]].T, [centre, np.diag(cov) ** 0.5])
    assert posterior.logpdf({"mu": ROWS}) == pytest.approx(
        stats.multivariate_normal(centre, cov).logpdf(ROWS)
    )
    np.testing.assert_allclose(posterior.predictive().cov, cov + SCALE)


def test_normal_inverse_wishart_obeys_bayes_theorem_at_any_point():
    posterior = bm.exact.normal_inverse_wishart(ROWS, **WISHART)
    draws = posterior.draw(5, 1, random_seed=0)
    for mu, cov in zip(draws["mu"][0], draws["cov"][0], strict=True):
        joint = stats.invwishart(5.5, SCALE).logpdf(cov)
        joint += stats.multivariate_normal([0, 1, 0], cov / 0.7).logpdf(mu)
        joint += stats.multivariate_normal(mu, cov).logpdf(ROWS).sum()
        assert posterior.logpdf({"mu": mu, "cov": cov}) + posterior.log_evidence == pytest.approx(
            joint
        )
    gain = posterior.update([[1, 0, 2]]).log_evidence - posterior.log_evidence
    assert posterior.predictive().logpdf([1, 0, 2]) == pytest.approx(gain)


@pytest.mark.parametrize(("df", "correlation"), [(2.3, 0.5), (12, -0.999), (1e6, 0.01)])
def test_a_covariance_matrixs_marginals_against_scipys_draws(df, correlation):
    scale = np.array([[4, 6 * correlation, 0], [6 * correlation, 9, 0], [0, 0, 1e-6]])
    prior = bm.exact.normal_inverse_wishart(ROWS, **WISHART | {"df": df, "scale": scale}).prior
    draws = stats.invwishart(df, scale).rvs(40_000, random_state=0)
    marginal, q = prior["cov"], np.array([0.01, 0.3, 0.9]).reshape(3, 1, 1)
    x = marginal.ppf(q)
    assert np.all(np.abs((draws[:, None] < x).mean(axis=0) - q) < 4 * np.sqrt(q * (1 - q) / 40_000))
    # An entry and its mirror image are integrated over different variances.
    np.testing.assert_allclose(marginal.cdf(np.swapaxes(x, 1, 2)), q + 0 * x, atol=1e-7)
    step = 1e-6 * (marginal.ppf(0.6) - marginal.ppf(0.4))
    slope = (marginal.cdf(x[1] + step) - marginal.cdf(x[1] - step)) / (2 * step)
    np.testing.assert_allclose(marginal.pdf(x[1]), slope, rtol=1e-4)
    if df > 10:
        np.testing.assert_allclose(marginal.std(), draws.std(axis=0), rtol=0.08)
        assert np.all(np.abs(marginal.mean() - draws.mean(axis=0)) < marginal.std() / 50)


@pytest.mark.slow
def test_the_verdict_on_a_covariance_matrix():
    prior = bm.exact.normal_inverse_wishart(ROWS, **WISHART).prior

    def verdict(cov):
        return bm.compare(
            {"cov": cov.reshape(4, -1, 3, 3)}, prior, var_names="cov", false_alarm=1e-4
        )

    right = stats.invwishart(5.5, SCALE).rvs(4000, random_state=0)
    assert verdict(right)
    assert verdict(significant(right))
    assert verdict(stats.invwishart(6, SCALE).rvs(4000, random_state=0)).verdict == "fail"
    assert "outside its support" in verdict(np.tril(right)).reasons[0]
    draws = prior.draw(random_seed=0)
    assert bm.compare(draws, prior, false_alarm=1e-4)
    assert "dependence" in bm.compare(draws | {"mu": shuffled(draws["mu"])}, prior).reasons[0]


@pytest.mark.parametrize("name", EVERY)
def test_updating_in_steps_equals_pooling(name):
    (x, arguments), function = EVERY[name], getattr(bm.exact, name)
    first = pickle.loads(pickle.dumps(function(x[:2], **arguments)))
    pooled, point = function(x, **arguments), function(x, **arguments).draw(3, 1, random_seed=0)
    for stepwise in (first.update(x[2:]), pooled.prior.update(x)):
        assert stepwise.log_evidence == pytest.approx(pooled.log_evidence)
        np.testing.assert_allclose(stepwise.logpdf(point), pooled.logpdf(point))
    with pytest.raises(ValueError, match="takes only the data"):
        first.update(x, prior_count=3)


@pytest.mark.parametrize(
    ("name", "matrix"), [("normal_inverse_wishart", "scale"), ("multivariate_normal_mean", "cov")]
)
def test_labelled_vectors_and_matrices_match_by_label(name, matrix):
    function, arguments, order = getattr(bm.exact, name), EVERY[name][1], ["c", "a", "b"]
    table, square = pd.DataFrame(ROWS, columns=list("abc")), pd.DataFrame(SCALE, *[list("abc")] * 2)
    labelled = {matrix: square.loc[order, order[::-1]], "prior_mean": {"b": 1, "c": 0, "a": 0}}
    found = function(table[:2], **arguments | labelled).update(table[2:][order])
    assert found.log_evidence == pytest.approx(function(ROWS, **arguments).log_evidence)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("gamma_pareto", {"minimum": 1.5}, "not lie below `minimum`"),
        ("gamma_gamma", {"x": [1, 0]}, "positive"),
        ("lognormal_inverse_gamma", {"x": [1, 0]}, "positive"),
        ("pareto_uniform", {"x": [-1]}, "not be negative"),
        ("beta_negative_binomial", {"x": [0.5]}, "whole numbers"),
        ("normal_inverse_wishart", {"df": 2}, "above 2"),
        ("normal_inverse_wishart", {"scale": np.ones((3, 3))}, "positive definite"),
        ("normal_inverse_wishart", {"scale": np.linalg.cholesky(SCALE)}, "symmetric"),
        ("normal_inverse_wishart", {"x": X}, "table"),
        ("multivariate_normal_mean", {"cov": np.eye(2)}, "3 × 3"),
        ("multivariate_normal_mean", {"prior_mean": [0, 1]}, "lengths must match"),
    ],
)
@pytest.mark.parametrize("side", [bm, bm.exact], ids=["factory", "exact"])
def test_refusals(side, name, changes, message):
    with pytest.raises(bm.InputError, match=message):
        getattr(side, name)(**{"x": EVERY[name][0], **EVERY[name][1], **changes})


def test_families_take_arrays():
    a, b = np.array([0.5, 2, 9]), np.array([3, 1, 0.2])

    # One success and two failures, in that order, are a third of a beta-binomial probability.
    sequence = families.Beta(a, b).log_evidence(1, 2, lambda p: np.log(p) @ [1, 2])
    assert np.exp(sequence) == pytest.approx(stats.betabinom.pmf(1, 3, a, b) / 3)
    wait = families.Gamma(a, b).log_evidence(1, 4, lambda lam: np.log(lam) - 4 * lam)
    assert wait == pytest.approx(stats.lomax.logpdf(4, a, scale=b))
    uniform = [
        stats.pareto(shape, scale=least).expect(lambda upper: upper**-2.0, lb=max(least, 2.5))
        for shape, least in zip(a, b, strict=True)
    ]
    assert np.exp(families.Pareto(a, b).log_evidence(2, 2.5)) == pytest.approx(uniform, rel=1e-5)
    variance = families.InverseGamma(a, b)
    residual = stats.t.logpdf(3, 2 * a, scale=np.sqrt(b / a))
    assert variance.log_evidence(1, 9) == pytest.approx(residual)
    joint = [
        stats.multivariate_t(np.full(len(X), k), (np.eye(len(X)) + 1 / n) * n / k, 2 * k).logpdf(X)
        for k, n in zip(a, b, strict=True)
    ]
    both = families.NormalInverseGamma(a, b, variance)
    assert both.log_evidence(moments(X)) == pytest.approx(joint)

    many = families.NormalInverseWishart(ROWS[:3], a, 4 + a, SCALE * b[:, None, None])
    each = [
        bm.exact.normal_inverse_wishart(ROWS[3:4], prior_mean=m, prior_count=k, df=4 + k, scale=s)
        for m, k, s in zip(many.mean, a, many.scale, strict=True)
    ]
    assert many.log_evidence(1, ROWS[3], 0) == pytest.approx([x.log_evidence for x in each])

    priors = Gaussian(np.zeros(3), np.eye(3) * a[:, None, None])
    ridge = [np.linalg.solve(ROWS.T @ ROWS + k**2 * np.eye(3), ROWS.T @ X) for k in a]
    np.testing.assert_allclose(priors.update(ROWS, X)[0].mean, ridge)


@pytest.mark.parametrize("columns", [pd.RangeIndex(3), ["a", "b", "c"]])
@pytest.mark.parametrize(
    ("name", "prior"), [("multivariate_normal_mean", MEAN), ("normal_inverse_wishart", WISHART)]
)
def test_an_update_matches_columns_by_label_even_if_they_are_numbered(name, prior, columns):
    fit, table = getattr(bm.exact, name), pd.DataFrame(ROWS, columns=columns)
    first = fit(table[:2], **prior)
    found = first.update(table.iloc[2:, ::-1])
    assert found["mu"].mean() == pytest.approx(fit(ROWS, **prior)["mu"].mean())
    with pytest.raises(ValueError, match="label"):
        first.update(pd.DataFrame(ROWS, columns=[1, 2, 3]))


def test_predicted_failures_are_drawn_right_or_refused_beyond_the_integers():
    counts = bm.exact.beta_negative_binomial(X, successes=2.5, **AB).predictive()
    drawn, k = counts.rvs(40_000, random_state=0), np.array([0, 2, 5, 12])
    assert (drawn[:, None] <= k).mean(axis=0) == pytest.approx(counts.cdf(k), abs=0.01)
    vague = bm.exact.beta_negative_binomial([3], successes=1, alpha=0.1, beta=0.1)
    with pytest.raises(ValueError, match="too large for a 64-bit integer"):
        vague.prior.predictive().rvs(10_000, random_state=1)
