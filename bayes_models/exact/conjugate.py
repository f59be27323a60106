"""Conjugate pairs: the posterior is the prior's family, with updated parameters.

Each public function takes the arguments of the factory of the same name, which documents them.
Below it stand its likelihood's two parts: how data updates the family, and the predictive.
"""

from typing import Any

import numpy as np
from scipy import stats

from .. import inputs
from ..arrays import Array, DataLike
from ..distributions import Posterior, continuous, discrete
from ..distributions.gaussian import Gaussian
from ..distributions.logarithmic import Exponentiated
from ..distributions.posterior import pooling
from ..inputs.values import columns_like, read
from ..numerics.special import log_gamma_density, log_multinomial, log_poisson, pair
from . import statistics
from .families import (
    Beta,
    Dirichlet,
    Gamma,
    InverseGamma,
    MultivariateNormal,
    Normal,
    NormalInverseGamma,
    NormalInverseWishart,
    NormalMixture,
    Pareto,
)
from .likelihoods import Likelihood


def beta_binomial(
    successes: DataLike, trials: DataLike, *, alpha: float = 1, beta: float = 1
) -> Posterior:
    """p | data ~ Beta(alpha + successes, beta + failures).

    Arrays are pooled into one `p`. To compare arms, give `choose` a posterior for each.

    Returns
    -------
    Posterior
        Over `p`. Its `predictive(trials=1)` is beta-binomial.

    Examples
    --------
    >>> beta_binomial(2, 10)["p"].args
    (3.0, 9.0)
    """
    hits, tries = inputs.binomial_data(successes, trials)
    inputs.warn_if_named_rows(hits)
    posterior = BINOMIAL.posterior(_beta(alpha, beta), hits.array, tries.array)
    return pooling(posterior, hits.array.size, "shrink_proportions")


def _binomial(prior: Beta, successes: DataLike, trials: DataLike) -> tuple[Beta, Array]:
    hits, tries = (values.array for values in inputs.binomial_data(successes, trials))
    rows = np.atleast_2d(pair(hits, tries - hits))
    totals = rows.sum(axis=0).tolist()
    evidence = prior.log_evidence(totals[0], totals[1], lambda p: log_multinomial(rows, p).sum())
    return prior.update(*totals), evidence


def _new_successes(p: Beta, /, trials: DataLike = 1) -> Any:
    n = read("trials", trials, ndim=(0, 1)).counts().array.astype(int)
    return discrete.beta_binomial(n, p.alpha, p.beta)


BINOMIAL = Likelihood("p", _binomial, _new_successes)


def beta_bernoulli(x: DataLike, *, alpha: float = 1, beta: float = 1) -> Posterior:
    """p | x ~ Beta(alpha + Σx, beta + n − Σx).

    Returns
    -------
    Posterior
        Over `p`. Its `predictive(trials=1)` is beta-binomial.

    Examples
    --------
    >>> beta_bernoulli([1, 0, 1])["p"].args
    (3.0, 2.0)
    """
    return BERNOULLI.posterior(_beta(alpha, beta), x)


def _bernoulli(prior: Beta, x: DataLike) -> tuple[Beta, Array]:
    totals = statistics.successes_and_failures(x)
    # log p = −log(1 + odds against), which keeps its digits near p = 1.
    evidence = prior.log_evidence(*totals, lambda p: -np.log1p(p[::-1] / p) @ totals)
    return prior.update(*totals), evidence


BERNOULLI = Likelihood("p", _bernoulli, _new_successes)


def beta_negative_binomial(
    x: DataLike, *, successes: float, alpha: float = 1, beta: float = 1
) -> Posterior:
    """p | x ~ Beta(alpha + n · successes, beta + Σx).

    Returns
    -------
    Posterior
        Over `p`. Its `predictive()` is beta negative binomial.

    Examples
    --------
    >>> beta_negative_binomial([4, 0, 7], successes=1)["p"].args
    (4.0, 12.0)
    """
    return NEGATIVE_BINOMIAL.posterior(_beta(alpha, beta), x, successes=successes)


def _negative_binomial(prior: Beta, x: DataLike, *, successes: float) -> tuple[Beta, Array]:
    failures, r = inputs.counts(x).array, inputs.positive("successes", successes)
    totals = r * len(failures), float(failures.sum())

    def log_likelihood(p: Array) -> float:
        return np.sum(log_multinomial(pair(r, failures), p) - np.log1p(failures / r))

    return prior.update(*totals), prior.log_evidence(*totals, log_likelihood)


def _new_failures(p: Beta, /, *, successes: float) -> Any:
    return discrete.beta_negative_binomial(inputs.positive("successes", successes), p.alpha, p.beta)


NEGATIVE_BINOMIAL = Likelihood("p", _negative_binomial, _new_failures)


def dirichlet_multinomial(counts: DataLike, *, alpha: DataLike = 1) -> Posterior:
    """p | counts ~ Dirichlet(alpha + counts). Each component's marginal is a Beta.

    Returns
    -------
    Posterior
        Over the vector `p`. Its `predictive(trials=1)` is Dirichlet-multinomial.

    Examples
    --------
    >>> dirichlet_multinomial([0, 2, 5])["p"].mean()
    array([0.1, 0.3, 0.6])
    """
    data, concentration = inputs.category_counts(counts, alpha)
    prior = Dirichlet(concentration.array + np.zeros(data.array.shape[-1]), data.labels[-1])
    return pooling(MULTINOMIAL.posterior(prior, data.array), len(np.atleast_2d(data.array)), None)


def _multinomial(prior: Dirichlet, counts: DataLike) -> tuple[Dirichlet, Array]:
    data, _ = inputs.category_counts(counts, 1)
    rows = np.atleast_2d(columns_like(data, prior.labels, len(prior.alpha)))
    totals = rows.sum(axis=0)
    return prior.update(totals), prior.log_evidence(
        totals, lambda p: log_multinomial(rows, p).sum()
    )


def _new_categories(p: Dirichlet, /, trials: int = 1) -> Any:
    return discrete.DirichletMultinomial(p.alpha, inputs.whole_number("trials", trials))


MULTINOMIAL = Likelihood("p", _multinomial, _new_categories)


def gamma_poisson(x: DataLike, *, alpha: float, beta: float, exposure: DataLike = 1) -> Posterior:
    """lam | x ~ Gamma(alpha + Σx, rate beta + Σ exposure).

    Returns
    -------
    Posterior
        Over `lam`. Its `predictive(exposure=1)` is negative binomial.

    Examples
    --------
    >>> float(gamma_poisson([3, 0, 5], alpha=2, beta=1)["lam"].mean())
    2.5
    """
    return pooled_counts(POISSON.posterior(_gamma(alpha, beta), x, exposure), x, exposure)


def pooled_counts(posterior: Posterior, x: DataLike, exposure: DataLike) -> Posterior:
    """Counts with exposures may be arms, so the printout says that they were pooled."""
    counts, exposures = inputs.poisson_data(x, exposure)
    return pooling(
        posterior, len(counts.array) if np.any(exposures.array != 1) else 1, "shrink_rates"
    )


def _poisson(prior: Gamma, x: DataLike, exposure: DataLike = 1) -> tuple[Gamma, Array]:
    counts, times = np.broadcast_arrays(*(v.array for v in inputs.poisson_data(x, exposure)))
    totals = float(counts.sum()), float(times.sum())
    evidence = prior.log_evidence(*totals, lambda lam: log_poisson(counts, lam * times).sum())
    return prior.update(*totals), evidence


def _new_count(lam: Gamma, /, exposure: DataLike = 1) -> Any:
    time = read("exposure", exposure, ndim=(0, 1)).positive().array
    total = lam.rate + time
    return discrete.negative_binomial(lam.shape, lam.rate / total, complement=time / total)


POISSON = Likelihood("lam", _poisson, _new_count)


def gamma_exponential(x: DataLike, *, alpha: float, beta: float) -> Posterior:
    """lam | x ~ Gamma(alpha + n, rate beta + Σx).

    Returns
    -------
    Posterior
        Over `lam`. Its `predictive()` is Lomax.

    Examples
    --------
    >>> float(gamma_exponential([3, 5], alpha=2, beta=8)["lam"].mean())
    0.25
    """
    return EXPONENTIAL.posterior(_gamma(alpha, beta), x)


def _exponential(prior: Gamma, x: DataLike) -> tuple[Gamma, Array]:
    n, time = statistics.count_and_total(x)
    evidence = prior.log_evidence(n, time, lambda lam: n * np.log(lam) - lam * time)
    return prior.update(n, time), evidence


def _new_waiting_time(lam: Gamma, /) -> Any:
    return continuous.lomax(lam.shape, scale=lam.rate)


EXPONENTIAL = Likelihood("lam", _exponential, _new_waiting_time)


def gamma_gamma(x: DataLike, *, shape: float, alpha: float, beta: float) -> Posterior:
    """lam | x ~ Gamma(alpha + n · shape, rate beta + Σx).

    Returns
    -------
    Posterior
        Over `lam`. Its `predictive()` is beta prime.

    Examples
    --------
    >>> float(gamma_gamma([3, 5], shape=3, alpha=2, beta=8)["lam"].mean())
    0.5
    """
    return GAMMA.posterior(_gamma(alpha, beta), x, shape=shape)


def _gamma_amounts(prior: Gamma, x: DataLike, *, shape: float) -> tuple[Gamma, Array]:
    amounts, shape = inputs.amounts(x).array, inputs.positive("shape", shape)
    totals = shape * len(amounts), float(amounts.sum())

    def log_likelihood(lam: Array) -> float:
        return np.sum(log_gamma_density(lam * amounts, shape) + np.log(lam))

    return prior.update(*totals), prior.log_evidence(*totals, log_likelihood)


def _new_amount(lam: Gamma, /, *, shape: float) -> Any:
    return continuous.beta_prime(inputs.positive("shape", shape), lam.shape, scale=lam.rate)


GAMMA = Likelihood("lam", _gamma_amounts, _new_amount)


def gamma_pareto(x: DataLike, *, minimum: float, alpha: float, beta: float) -> Posterior:
    """shape | x ~ Gamma(alpha + n, rate beta + Σ log(x / minimum)).

    Returns
    -------
    Posterior
        Over `shape`. Under its `predictive()`, log(x / minimum) is Lomax, and x has no mean.

    Examples
    --------
    >>> round(float(gamma_pareto([1, np.e], minimum=1, alpha=2, beta=1)["shape"].mean()), 6)
    2.0
    """
    return PARETO.posterior(_gamma(alpha, beta), x, minimum=minimum)


def _pareto(prior: Gamma, x: DataLike, *, minimum: float) -> tuple[Gamma, Array]:
    data, minimum = inputs.at_least(x, minimum)
    # The logarithms are exponential.
    posterior, evidence = _exponential(prior, np.log1p((data.array - minimum) / minimum))
    return posterior, evidence - np.log(data.array).sum()


def _new_pareto(shape: Gamma, /, *, minimum: float) -> Any:
    return Exponentiated(_new_waiting_time(shape), inputs.positive("minimum", minimum))


PARETO = Likelihood("shape", _pareto, _new_pareto)


def pareto_uniform(x: DataLike, *, alpha: float, minimum: float) -> Posterior:
    """upper | x ~ Pareto(alpha + n, from the larger of `minimum` and max x).

    Returns
    -------
    Posterior
        Over `upper`. Its `predictive()` is flat up to that bound, with a Pareto tail beyond.

    Examples
    --------
    >>> float(pareto_uniform([19, 40, 42, 60], alpha=1, minimum=10)["upper"].mean())
    75.0
    """
    prior = Pareto(inputs.positive("alpha", alpha), inputs.positive("minimum", minimum))
    return UNIFORM.posterior(prior, x)


def _uniform(prior: Pareto, x: DataLike) -> tuple[Pareto, Array]:
    data = inputs.durations(x).array
    return prior.update(len(data), data.max()), prior.log_evidence(len(data), data.max())


def _new_uniform(upper: Pareto, /) -> Any:
    return continuous.pareto_uniform(upper.shape, scale=upper.minimum)


UNIFORM = Likelihood("upper", _uniform, _new_uniform)


def normal_normal(x: DataLike, *, sigma: float, prior_mean: float, prior_sd: float) -> Posterior:
    """mu | x is normal: precisions add, and they weigh the prior's mean against the data's.

    Returns
    -------
    Posterior
        Over `mu`. Its `predictive()` is normal.

    Examples
    --------
    >>> round(float(normal_normal([4], sigma=1, prior_mean=0, prior_sd=1)["mu"].mean()), 6)
    2.0
    """
    prior = Normal(inputs.finite("prior_mean", prior_mean), inputs.positive("prior_sd", prior_sd))
    return NORMAL_MEAN.posterior(prior, x, sigma=sigma)


def _normal_mean(prior: Normal | NormalMixture, x: DataLike, *, sigma: float) -> tuple[Any, Array]:
    data, sigma = statistics.moments(x), inputs.positive("sigma", sigma)
    return prior.update(data, sigma), prior.log_evidence(data, sigma)


def _new_measurement(mu: Normal | NormalMixture, /, *, sigma: float) -> Any:
    sigma = inputs.positive("sigma", sigma)
    return (
        stats.norm(mu.mean, np.hypot(mu.sd, sigma))
        if isinstance(mu, Normal)
        else mu.marginal(sigma)
    )


NORMAL_MEAN = Likelihood("mu", _normal_mean, _new_measurement)


def normal_mixture_prior(
    x: DataLike, *, sigma: float, weights: DataLike, prior_means: DataLike, prior_sds: DataLike
) -> Posterior:
    """mu | x mixes each hypothesis's posterior, weighted by its prior probability and its evidence.

    Returns
    -------
    Posterior
        Over `mu`. Its `predictive()` is a mixture of normals.

    Examples
    --------
    >>> prior = {"weights": [0.5, 0.5], "prior_means": [-5, 5], "prior_sds": 1}
    >>> float(normal_mixture_prior([0], sigma=1, **prior)["mu"].cdf(0).round(6))
    0.5
    """
    probabilities, means, sds = inputs.mixture_prior(weights, prior_means, prior_sds)
    prior = NormalMixture(np.log(probabilities), Normal(means, sds))
    return NORMAL_MEAN.posterior(prior, x, sigma=sigma)


def inverse_gamma_normal(x: DataLike, *, mu: float, alpha: float, beta: float) -> Posterior:
    """sigma² | x ~ InvGamma(alpha + n / 2, beta + Σ(x − mu)² / 2).

    Returns
    -------
    Posterior
        Over `sigma`. Its `predictive()` is Student-t.

    Examples
    --------
    >>> round(float(inverse_gamma_normal([-2, 2], mu=0, alpha=2, beta=4)["sigma"].moment(2)), 6)
    4.0
    """
    return NORMAL_VARIANCE.posterior(_inverse_gamma(alpha, beta), x, mu=mu)


def _normal_variance(prior: InverseGamma, x: DataLike, *, mu: float) -> tuple[InverseGamma, Array]:
    totals = statistics.count_and_squares(x, inputs.finite("mu", mu))
    return prior.update(*totals), prior.log_evidence(*totals)


def _new_deviation(sigma: InverseGamma, /, *, mu: float) -> Any:
    return sigma.student_t(inputs.finite("mu", mu), 1)


NORMAL_VARIANCE = Likelihood("sigma", _normal_variance, _new_deviation)


def normal_inverse_gamma(
    x: DataLike, *, prior_mean: float, prior_count: float, alpha: float, beta: float
) -> Posterior:
    """sigma² | x is inverse-gamma, mu | sigma, x is normal, and so mu | x is Student-t.

    Returns
    -------
    Posterior
        Over `mu` and `sigma`. Its `predictive()` is Student-t.

    Examples
    --------
    >>> posterior = normal_inverse_gamma([2, 4], prior_mean=0, prior_count=1, alpha=2, beta=1)
    >>> float(posterior["mu"].mean())
    2.0
    """
    return NORMAL.posterior(_normal_inverse_gamma(prior_mean, prior_count, alpha, beta), x)


def _normal(prior: NormalInverseGamma, x: DataLike) -> tuple[NormalInverseGamma, Array]:
    data = statistics.moments(x)
    return prior.update(data), prior.log_evidence(data)


def _new_normal(both: NormalInverseGamma, /) -> Any:
    return both.variance.student_t(both.mean, np.sqrt(1 + 1 / both.count))


NORMAL = Likelihood("mu", _normal, _new_normal)


def lognormal_inverse_gamma(
    x: DataLike, *, prior_mean: float, prior_count: float, alpha: float, beta: float
) -> Posterior:
    """The posterior of `normal_inverse_gamma` for log x.

    Returns
    -------
    Posterior
        Over `mu` and `sigma`, with the evidence of x itself. Under its `predictive()`, log x is
        Student-t, and x has no mean.

    Examples
    --------
    >>> prior = {"prior_mean": 0, "prior_count": 1, "alpha": 2, "beta": 1}
    >>> round(float(lognormal_inverse_gamma([2, 4], **prior).predictive().median()), 6)
    2.0
    """
    return LOGNORMAL.posterior(_normal_inverse_gamma(prior_mean, prior_count, alpha, beta), x)


def _lognormal(prior: NormalInverseGamma, x: DataLike) -> tuple[NormalInverseGamma, Array]:
    logs = np.log(inputs.amounts(x).array)
    posterior, evidence = _normal(prior, logs)
    return posterior, evidence - logs.sum()


def _new_lognormal(both: NormalInverseGamma, /) -> Any:
    return Exponentiated(_new_normal(both))


LOGNORMAL = Likelihood("mu", _lognormal, _new_lognormal)


def multivariate_normal_mean(
    x: DataLike, *, cov: DataLike, prior_mean: DataLike, prior_cov: DataLike
) -> Posterior:
    """mu | x is multivariate normal, with the precision prior_cov⁻¹ + n · cov⁻¹.

    Returns
    -------
    Posterior
        Over the vector `mu`. Its `predictive()` is SciPy's `multivariate_normal`.

    Examples
    --------
    >>> multivariate_normal_mean([[2, 4]], cov=1, prior_mean=0, prior_cov=1)["mu"].mean().round(6)
    array([1., 2.])
    """
    data = inputs.vectors(x)
    mean, labels = inputs.mean_vector("prior_mean", prior_mean, data), data.index(1)
    root = np.linalg.cholesky(inputs.covariance("prior_cov", prior_cov, data))
    prior = MultivariateNormal(Gaussian.from_cholesky(mean, root), labels)
    return VECTOR_MEAN.posterior(prior, data.array, cov=inputs.covariance("cov", cov, data))


def _vector_mean(prior: MultivariateNormal, x: DataLike, *, cov: DataLike) -> tuple[Any, Array]:
    data = inputs.vectors(x, like=prior.labels)
    n, mean = len(data.array), data.array.mean(axis=0)
    noise = Gaussian.from_cholesky(mean, np.linalg.cholesky(inputs.covariance("cov", cov, data)))
    # The update is about the data's mean, so that a distant origin costs no digits.
    before = Gaussian(prior.gaussian.mean - mean, prior.gaussian.whitening)
    after, squares = before.update(np.sqrt(n) * noise.whitening, np.zeros(len(mean)))
    evidence = noise.logpdf(data.array).sum() - squares / 2
    evidence += after.log_normalizer() - before.log_normalizer()
    return MultivariateNormal(Gaussian(mean + after.mean, after.whitening), prior.labels), evidence


def _new_vector(mu: MultivariateNormal, /, *, cov: DataLike) -> Any:
    noise = inputs.covariance("cov", cov, inputs.vectors([mu.gaussian.mean], like=mu.labels))
    total = np.linalg.cholesky(noise + mu.gaussian.cholesky @ mu.gaussian.cholesky.T)
    return stats.multivariate_normal(mu.gaussian.mean, stats.Covariance.from_cholesky(total))


VECTOR_MEAN = Likelihood("mu", _vector_mean, _new_vector)


def normal_inverse_wishart(
    x: DataLike, *, prior_mean: DataLike, prior_count: float, df: float, scale: DataLike
) -> Posterior:
    """cov | x is inverse-Wishart with df + n degrees of freedom, and mu | cov, x is normal.

    Returns
    -------
    Posterior
        Over the vector `mu` and the matrix `cov`. Its `predictive()` is SciPy's `multivariate_t`.

    Examples
    --------
    >>> x = [[1, 2], [-1, -2]]
    >>> normal_inverse_wishart(x, prior_mean=0, prior_count=1, df=3, scale=2)["cov"].mean()
    array([[2., 2.],
           [2., 5.]])
    """
    data = inputs.vectors(x)
    prior = NormalInverseWishart(
        inputs.mean_vector("prior_mean", prior_mean, data),
        inputs.positive("prior_count", prior_count),
        inputs.wishart_df(df, data),
        inputs.covariance("scale", scale, data),
        data.index(1),
    )
    return VECTOR.posterior(prior, data.array)


def _vector(prior: NormalInverseWishart, x: DataLike) -> tuple[NormalInverseWishart, Array]:
    rows = inputs.vectors(x, like=prior.labels).array
    mean = rows.mean(axis=0)
    totals = len(rows), mean, (rows - mean).T @ (rows - mean)
    posterior = prior.update(*totals)
    inputs.require_positive_definite(
        posterior.scale,
        "The columns of `x` are collinear, or nearly, and `scale` is too small to make up for it.",
    )
    return posterior, prior.log_evidence(*totals)


def _new_row(both: NormalInverseWishart, /) -> Any:
    degrees = both.df - len(both.mean) + 1
    return stats.multivariate_t(both.mean, both.scale * (1 + 1 / both.count) / degrees, degrees)


VECTOR = Likelihood("mu", _vector, _new_row)


def _beta(alpha: float, beta: float) -> Beta:
    return Beta(inputs.positive("alpha", alpha), inputs.positive("beta", beta))


def _gamma(alpha: float, beta: float) -> Gamma:
    return Gamma(inputs.positive("alpha", alpha), inputs.positive("beta", beta))


def _inverse_gamma(alpha: float, beta: float) -> InverseGamma:
    return InverseGamma(inputs.positive("alpha", alpha), inputs.positive("beta", beta))


def _normal_inverse_gamma(
    prior_mean: float, prior_count: float, alpha: float, beta: float
) -> NormalInverseGamma:
    mean, count = (
        inputs.finite("prior_mean", prior_mean),
        inputs.positive("prior_count", prior_count),
    )
    return NormalInverseGamma(mean, count, _inverse_gamma(alpha, beta))
