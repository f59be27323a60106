"""Conjugate pairs: the posterior is the prior's family, with updated parameters.

Each function takes the arguments of the factory of the same name, which documents them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

from .. import inputs
from ..arrays import Array, DataLike
from ..distributions import Posterior
from ..distributions.posterior import pooling, with_prior
from ..inputs.values import columns_like
from ..numerics.special import (
    log_dirichlet,
    log_gamma_density,
    log_gamma_integral_ratio,
    log_multinomial,
    log_poisson,
    pair,
    sum_of_others,
)
from . import families, statistics


def beta_binomial(
    successes: DataLike, trials: DataLike, *, alpha: float = 1, beta: float = 1
) -> Posterior:
    """p | data ~ Beta(alpha + successes, beta + failures).

    Arrays are pooled into one `p`. To compare arms, give `choose` a posterior for each.

    Examples
    --------
    >>> beta_binomial(2, 10)["p"].args
    (3.0, 9.0)
    """
    hits, tries = inputs.binomial_data(successes, trials)
    inputs.warn_if_named_rows(hits)
    rows = np.atleast_2d(pair(hits.array, tries.array - hits.array))
    return pooling(_beta_update(beta_binomial, alpha, beta, rows), len(rows), "shrink_proportions")


def beta_bernoulli(x: DataLike, *, alpha: float = 1, beta: float = 1) -> Posterior:
    """p | x ~ Beta(alpha + Σx, beta + n − Σx)."""
    totals = np.array([statistics.successes_and_failures(x)])
    return _beta_update(beta_bernoulli, alpha, beta, totals, ordered=True)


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
    return with_prior(
        families.normal(normal_normal, prior_mean, prior_sd, sigma),
        families.normal(normal_normal, mean, error * prior_sd / gap_sd, sigma),
        log_evidence,
    )


def gamma_poisson(x: DataLike, *, alpha: float, beta: float, exposure: DataLike = 1) -> Posterior:
    """lam | x ~ Gamma(alpha + Σx, rate beta + Σ exposure)."""
    counts, exposures = np.broadcast_arrays(*(v.array for v in inputs.poisson_data(x, exposure)))
    totals = float(counts.sum()), float(exposures.sum())

    def log_likelihood(lam: float) -> float:
        return log_poisson(counts, lam * exposures).sum()

    posterior = _gamma_update(gamma_poisson, families.counts, alpha, beta, *totals, log_likelihood)
    return pooling(posterior, len(counts) if np.any(exposures != 1) else 1, "shrink_rates")


def gamma_exponential(x: DataLike, *, alpha: float, beta: float) -> Posterior:
    """lam | x ~ Gamma(alpha + n, rate beta + Σx)."""
    n, time = statistics.count_and_total(x)

    def log_likelihood(lam: float) -> float:
        return n * np.log(lam) - lam * time

    predictive = families.waiting_time
    return _gamma_update(gamma_exponential, predictive, alpha, beta, n, time, log_likelihood)


def dirichlet_multinomial(counts: DataLike, *, alpha: DataLike = 1) -> Posterior:
    """p | counts ~ Dirichlet(alpha + counts). Each component's marginal is a Beta."""
    data, concentration = inputs.category_counts(counts, alpha)
    prior = concentration.array + np.zeros(data.array.shape[-1])
    posterior = _dirichlet_update(data.array, alpha=prior, labels=data.labels[-1])
    return pooling(posterior, len(np.atleast_2d(data.array)), None)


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
    half_squares = (data.sum_squares + disagreement) / 2
    scale = beta + half_squares
    log_evidence = (
        log_gamma_integral_ratio(alpha, beta, n / 2, half_squares)
        + np.log(prior_count / count) / 2
        - n * np.log(2 * np.pi) / 2
    )
    return with_prior(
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
    return with_prior(
        families.normal_mixture(_mixture_update, log_weights, means, sds, sigma),
        families.normal_mixture(_mixture_update, joint, centres, spreads, sigma),
        logsumexp(joint),
    )


def _dirichlet_update(counts: DataLike, *, alpha: Array, labels: pd.Index | None) -> Posterior:
    rows = np.atleast_2d(columns_like(inputs.category_counts(counts, 1)[0], labels, len(alpha)))
    updated = alpha + rows.sum(axis=0)
    return with_prior(
        families.dirichlet(_dirichlet_update, alpha, labels),
        families.dirichlet(_dirichlet_update, updated, labels),
        _dirichlet_evidence(alpha, rows),
    )


def _weighted_mean(
    data: statistics.NormalStatistics, prior_mean: float, data_weight: float, prior_weight: float
) -> float:
    # Step from the heavier end, so that a distant light one costs no digits.
    gap = data.mean_minus(prior_mean)
    if data_weight < prior_weight:
        return prior_mean + data_weight * gap
    return data.origin + (data.offset - prior_weight * gap)


def _dirichlet_evidence(alpha: Array, rows: Array, *, ordered: bool = False) -> float:
    """The log evidence of rows of counts, or of one `ordered` sequence with those totals.

    It is likelihood × prior / posterior at any point. At the posterior mean no large terms cancel.
    """
    updated = alpha + rows.sum(axis=0)
    p = updated / updated.sum()
    if ordered:
        log_likelihood = -rows[0] @ np.log1p(sum_of_others(updated) / updated)
    else:
        log_likelihood = log_multinomial(rows, p).sum()
    return float(log_likelihood + log_dirichlet(alpha, p) - log_dirichlet(updated, p))


def _beta_update(
    twin: families.Twin, alpha: float, beta: float, rows: Array, *, ordered: bool = False
) -> Posterior:
    """`rows` holds successes and failures side by side."""
    prior = np.array([inputs.positive("alpha", alpha), inputs.positive("beta", beta)])
    return with_prior(
        families.beta(twin, *prior.tolist()),
        families.beta(twin, *(prior + rows.sum(axis=0)).tolist()),
        _dirichlet_evidence(prior, rows, ordered=ordered),
    )


def _gamma_update(
    twin: families.Twin,
    predictive: Callable[..., Any],
    alpha: float,
    beta: float,
    events: float,
    time: float,
    log_likelihood: Callable[[float], float],
) -> Posterior:
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    shape, rate = alpha + events, beta + time
    mean = shape / rate
    log_prior = log_gamma_density(np.array(mean * beta), alpha) + np.log(beta)
    log_posterior = log_gamma_density(np.array(shape), shape) + np.log(rate)
    return with_prior(
        families.gamma(twin, predictive, alpha, beta),
        families.gamma(twin, predictive, shape, rate),
        log_likelihood(mean) + log_prior - log_posterior,
    )
