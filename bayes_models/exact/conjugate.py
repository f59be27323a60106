"""Conjugate pairs: the posterior is the prior's family, with updated parameters.

Each function takes the arguments of the factory of the same name, which documents them.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp, softmax, xlogy

from .. import inputs
from ..arrays import Array, DataLike
from ..posterior import Conditional, Dirichlet, Posterior, Variable
from ..posterior.factors import log_beta
from ..posterior.marginals import root_inverse_gamma
from ..posterior.mixture import NormalMixture
from . import statistics


def beta_binomial(
    successes: DataLike, trials: DataLike, *, alpha: float = 1, beta: float = 1
) -> Posterior:
    """p | data ~ Beta(alpha + successes, beta + failures).

    Examples
    --------
    >>> beta_binomial(2, 10)["p"].args
    (3.0, 9.0)
    """
    hits, tries = (values.array for values in inputs.binomial_data(successes, trials))
    log_orderings = -np.sum(np.log1p(tries) + betaln(hits + 1, tries - hits + 1))
    return _beta_update(alpha, beta, float(hits.sum()), float(np.sum(tries - hits)), log_orderings)


def beta_bernoulli(x: DataLike, *, alpha: float = 1, beta: float = 1) -> Posterior:
    """p | x ~ Beta(alpha + Σx, beta + n − Σx)."""
    return _beta_update(alpha, beta, *statistics.successes_and_failures(x))


def normal_normal(x: DataLike, *, sigma: float, prior_mean: float, prior_sd: float) -> Posterior:
    """mu | x is normal: precisions add, and they weigh the prior's mean against the data's."""
    data, sigma = statistics.moments(x), inputs.positive("sigma", sigma)
    prior_mean = inputs.finite("prior_mean", prior_mean)
    prior_sd = inputs.positive("prior_sd", prior_sd)

    n, gap = data.count, data.mean_minus(prior_mean)
    error = sigma / np.sqrt(n)
    gap_sd = np.hypot(prior_sd, error)
    mean = _weighted_mean(data, prior_mean, (prior_sd / gap_sd) ** 2, (error / gap_sd) ** 2)
    log_evidence = (
        stats.norm.logpdf(gap, 0, gap_sd)
        - (n - 1) * np.log(sigma * np.sqrt(2 * np.pi))
        - np.log(n) / 2
        - data.sum_squares / (2 * sigma**2)
    )
    mu = stats.norm(mean, error * prior_sd / gap_sd)
    return Posterior({"mu": Variable(mu)}, log_evidence=log_evidence)


def gamma_poisson(x: DataLike, *, alpha: float, beta: float, exposure: DataLike = 1) -> Posterior:
    """lam | x ~ Gamma(alpha + Σx, rate beta + Σ exposure)."""
    counts, exposures = np.broadcast_arrays(*(v.array for v in inputs.poisson_data(x, exposure)))
    log_constant = np.sum(xlogy(counts, exposures) - gammaln(counts + 1))
    return _gamma_update(alpha, beta, float(counts.sum()), float(exposures.sum()), log_constant)


def gamma_exponential(x: DataLike, *, alpha: float, beta: float) -> Posterior:
    """lam | x ~ Gamma(alpha + n, rate beta + Σx)."""
    return _gamma_update(alpha, beta, *statistics.count_and_total(x))


def dirichlet_multinomial(counts: DataLike, *, alpha: DataLike = 1) -> Posterior:
    """p | counts ~ Dirichlet(alpha + counts). Each component's marginal is a Beta."""
    data, concentration = inputs.category_counts(counts, alpha)
    rows = np.atleast_2d(data.array)
    prior = np.broadcast_to(concentration.array, rows.shape[1])
    posterior = prior + rows.sum(axis=0)
    log_orderings = gammaln(rows.sum(axis=1) + 1).sum() - gammaln(rows + 1).sum()
    marginals = stats.beta(posterior, posterior.sum() - posterior)
    return Posterior(
        {"p": Variable(marginals, (data.index(-1),), simplex=True)},
        [Dirichlet("p", posterior)],
        log_evidence=log_orderings + log_beta(posterior) - log_beta(prior),
    )


def normal_inverse_gamma(
    x: DataLike, *, prior_mean: float, prior_count: float, alpha: float, beta: float
) -> Posterior:
    """sigma² | x is inverse-gamma, mu | sigma, x is normal, and so mu | x is Student-t."""
    data, prior_mean = statistics.moments(x), inputs.finite("prior_mean", prior_mean)
    prior_count = inputs.positive("prior_count", prior_count)
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)

    n, count = data.count, prior_count + data.count
    mean = _weighted_mean(data, prior_mean, n / count, prior_count / count)
    shape = alpha + n / 2
    disagreement = prior_count * n / count * data.mean_minus(prior_mean) ** 2
    scale = beta + (data.sum_squares + disagreement) / 2
    log_evidence = (
        _log_gamma_integral(shape, scale)
        - _log_gamma_integral(alpha, beta)
        + np.log(prior_count / count) / 2
        - n * np.log(2 * np.pi) / 2
    )
    return normal_and_scale(mean, count, shape, scale, log_evidence)


def normal_mixture_prior(
    x: DataLike, *, sigma: float, weights: DataLike, prior_means: DataLike, prior_sds: DataLike
) -> Posterior:
    """mu | x mixes each hypothesis's own posterior, weighted by its prior and its evidence."""
    prior_weights, means, sds = inputs.mixture_prior(weights, prior_means, prior_sds)
    parts = [
        normal_normal(x, sigma=sigma, prior_mean=mean, prior_sd=sd)
        for mean, sd in zip(means, sds, strict=True)
    ]
    log_weights = np.log(prior_weights) + np.array([part.log_evidence for part in parts])
    centres, spreads = np.transpose([part["mu"].args for part in parts])
    origin = centres[np.argmax(log_weights)]
    mu = NormalMixture(softmax(log_weights), centres - origin, spreads, origin)
    return Posterior({"mu": Variable(mu)}, log_evidence=logsumexp(log_weights))


def normal_and_scale(
    mean: float, count: float, shape: float, scale: float, log_evidence: float | None
) -> Posterior:
    """sigma² ~ InvGamma(shape, scale), and mu | sigma ~ Normal(mean, sigma² / count)."""
    sigma = root_inverse_gamma(shape, scale=np.sqrt(scale))
    mu = stats.t(2 * shape, mean, np.sqrt(scale / (shape * count)))
    return Posterior(
        {"mu": Variable(mu), "sigma": Variable(sigma)},
        [
            Conditional("sigma", sigma),
            Conditional("mu", partial(_mu_given_sigma, mean, count), given=("sigma",)),
        ],
        log_evidence=log_evidence,
    )


def _mu_given_sigma(mean: float, count: float, sigma: Array) -> Any:
    return stats.norm(mean, sigma / np.sqrt(count))


def _weighted_mean(
    data: statistics.Moments, prior_mean: float, data_weight: float, prior_weight: float
) -> float:
    # Step from the heavier end, so that a distant light one costs no digits.
    gap = data.mean_minus(prior_mean)
    if data_weight < prior_weight:
        return prior_mean + data_weight * gap
    return data.origin + (data.offset - prior_weight * gap)


def _beta_update(
    alpha: float, beta: float, successes: float, failures: float, log_constant: float = 0.0
) -> Posterior:
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    a, b = alpha + successes, beta + failures
    log_evidence = log_constant + betaln(a, b) - betaln(alpha, beta)
    return Posterior({"p": Variable(stats.beta(a, b))}, log_evidence=log_evidence)


def _gamma_update(
    alpha: float, beta: float, events: float, time: float, log_constant: float = 0.0
) -> Posterior:
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    shape, rate = alpha + events, beta + time
    log_ratio = _log_gamma_integral(shape, rate) - _log_gamma_integral(alpha, beta)
    lam = stats.gamma(shape, scale=1 / rate)
    return Posterior({"lam": Variable(lam)}, log_evidence=log_constant + log_ratio)


def _log_gamma_integral(shape: float, rate: float) -> float:
    """log ∫ t^(shape − 1) exp(−rate t) dt."""
    return gammaln(shape) - shape * np.log(rate)
