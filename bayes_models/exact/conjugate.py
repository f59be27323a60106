"""Conjugate pairs: the posterior is the prior's family, with updated parameters.

Each function takes the arguments of the factory of the same name, which documents them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp, xlogy

from .. import inputs
from ..arrays import Array, DataLike
from ..inputs.values import columns_like
from ..posterior import Posterior
from ..posterior.core import following
from ..posterior.factors import log_beta, log_gamma_integral
from . import families, statistics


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
    totals = float(hits.sum()), float(np.sum(tries - hits))
    return _beta_update(beta_binomial, alpha, beta, *totals, log_orderings)


def beta_bernoulli(x: DataLike, *, alpha: float = 1, beta: float = 1) -> Posterior:
    """p | x ~ Beta(alpha + Σx, beta + n − Σx)."""
    return _beta_update(beta_bernoulli, alpha, beta, *statistics.successes_and_failures(x))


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
    return following(
        families.normal(normal_normal, prior_mean, prior_sd, sigma),
        families.normal(normal_normal, mean, error * prior_sd / gap_sd, sigma),
        log_evidence,
    )


def gamma_poisson(x: DataLike, *, alpha: float, beta: float, exposure: DataLike = 1) -> Posterior:
    """lam | x ~ Gamma(alpha + Σx, rate beta + Σ exposure)."""
    counts, exposures = np.broadcast_arrays(*(v.array for v in inputs.poisson_data(x, exposure)))
    log_constant = np.sum(xlogy(counts, exposures) - gammaln(counts + 1))
    totals = float(counts.sum()), float(exposures.sum())
    return _gamma_update(gamma_poisson, families.counts, alpha, beta, *totals, log_constant)


def gamma_exponential(x: DataLike, *, alpha: float, beta: float) -> Posterior:
    """lam | x ~ Gamma(alpha + n, rate beta + Σx)."""
    totals = statistics.count_and_total(x)
    return _gamma_update(gamma_exponential, families.waiting_time, alpha, beta, *totals)


def dirichlet_multinomial(counts: DataLike, *, alpha: DataLike = 1) -> Posterior:
    """p | counts ~ Dirichlet(alpha + counts). Each component's marginal is a Beta."""
    data, concentration = inputs.category_counts(counts, alpha)
    prior = concentration.array + np.zeros(data.array.shape[-1])
    return _dirichlet_update(data.array, alpha=prior, labels=data.labels[-1])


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
        log_gamma_integral(shape, scale)
        - log_gamma_integral(alpha, beta)
        + np.log(prior_count / count) / 2
        - n * np.log(2 * np.pi) / 2
    )
    return following(
        families.normal_and_scale(normal_inverse_gamma, prior_mean, prior_count, alpha, beta),
        families.normal_and_scale(normal_inverse_gamma, mean, count, shape, scale),
        log_evidence,
    )


def normal_mixture_prior(
    x: DataLike, *, sigma: float, weights: DataLike, prior_means: DataLike, prior_sds: DataLike
) -> Posterior:
    """mu | x mixes each hypothesis's own posterior, weighted by its prior and its evidence."""
    prior_weights, means, sds = inputs.mixture_prior(weights, prior_means, prior_sds)
    return _mixture_update(x, sigma=sigma, log_weights=np.log(prior_weights), means=means, sds=sds)


def _mixture_update(
    x: DataLike, *, sigma: float, log_weights: Array, means: Array, sds: Array
) -> Posterior:
    parts = [
        normal_normal(x, sigma=sigma, prior_mean=mean, prior_sd=sd)
        for mean, sd in zip(means, sds, strict=True)
    ]
    joint = log_weights + np.array([part.log_evidence for part in parts])
    centres, spreads = np.transpose([part["mu"].args for part in parts])
    return following(
        families.normal_mixture(_mixture_update, log_weights, means, sds, sigma),
        families.normal_mixture(_mixture_update, joint, centres, spreads, sigma),
        logsumexp(joint),
    )


def _dirichlet_update(counts: DataLike, *, alpha: Array, labels: pd.Index | None) -> Posterior:
    rows = np.atleast_2d(columns_like(inputs.category_counts(counts, 1)[0], labels, len(alpha)))
    updated = alpha + rows.sum(axis=0)
    log_orderings = gammaln(rows.sum(axis=1) + 1).sum() - gammaln(rows + 1).sum()
    return following(
        families.dirichlet(_dirichlet_update, alpha, labels),
        families.dirichlet(_dirichlet_update, updated, labels),
        log_orderings + log_beta(updated) - log_beta(alpha),
    )


def _weighted_mean(
    data: statistics.NormalStatistics, prior_mean: float, data_weight: float, prior_weight: float
) -> float:
    # Step from the heavier end, so that a distant light one costs no digits.
    gap = data.mean_minus(prior_mean)
    if data_weight < prior_weight:
        return prior_mean + data_weight * gap
    return data.origin + (data.offset - prior_weight * gap)


def _beta_update(
    twin: families.Twin,
    alpha: float,
    beta: float,
    successes: float,
    failures: float,
    log_constant: float = 0.0,
) -> Posterior:
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    a, b = alpha + successes, beta + failures
    log_evidence = log_constant + betaln(a, b) - betaln(alpha, beta)
    return following(families.beta(twin, alpha, beta), families.beta(twin, a, b), log_evidence)


def _gamma_update(
    twin: families.Twin,
    predictive: Callable[..., Any],
    alpha: float,
    beta: float,
    events: float,
    time: float,
    log_constant: float = 0.0,
) -> Posterior:
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    shape, rate = alpha + events, beta + time
    log_ratio = log_gamma_integral(shape, rate) - log_gamma_integral(alpha, beta)
    return following(
        families.gamma(twin, predictive, alpha, beta),
        families.gamma(twin, predictive, shape, rate),
        log_constant + log_ratio,
    )
