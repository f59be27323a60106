"""Posteriors under flat and Jeffreys priors.

An improper prior has no normalising constant, so these have no evidence; Jeffreys' prior for a
probability is the exception.
"""

import numpy as np

from .. import inputs
from ..arrays import DataLike
from ..distributions import Posterior
from ..distributions.posterior import pooling
from . import families, statistics
from .conjugate import beta_bernoulli, gamma_poisson, normal_inverse_gamma, normal_normal


def flat_normal(x: DataLike, *, sigma: float) -> Posterior:
    """mu | x ~ Normal(mean of x, sigma² / n)."""
    data, sigma = statistics.moments(x), inputs.positive("sigma", sigma)
    return families.normal(normal_normal, data.mean_minus(0), sigma / np.sqrt(data.count), sigma)


def jeffreys_normal_scale(x: DataLike, *, mu: float) -> Posterior:
    """sigma² | x ~ InvGamma(n / 2, Σ(x − mu)² / 2)."""
    return _scale_update(x, mu=mu, shape=0.0, scale=0.0)


def _scale_update(x: DataLike, *, mu: float, shape: float, scale: float) -> Posterior:
    mu = inputs.finite("mu", mu)
    data = statistics.moments(x, about=mu)
    scale += (data.sum_squares + data.count * data.mean_minus(mu) ** 2) / 2
    inputs.require_spread_about(scale > 0)
    return families.normal_scale(_scale_update, mu, shape + data.count / 2, scale)


def jeffreys_normal(x: DataLike) -> Posterior:
    """sigma² | x ~ InvGamma((n − 1) / 2, S / 2), and mu | x is Student-t with n − 1 degrees."""
    data = statistics.moments(x)
    inputs.require_spread(data.count, data.sum_squares > 0)
    n = data.count
    return families.normal_and_scale(
        normal_inverse_gamma, data.mean_minus(0), n, (n - 1) / 2, data.sum_squares / 2
    )


def jeffreys_poisson(x: DataLike, *, exposure: DataLike = 1) -> Posterior:
    """lam | x ~ Gamma(Σx + 1/2, rate Σ exposure)."""
    counts, exposures = np.broadcast_arrays(*(v.array for v in inputs.poisson_data(x, exposure)))
    posterior = families.gamma(gamma_poisson, families.counts, counts.sum() + 0.5, exposures.sum())
    return pooling(posterior, len(counts) if np.any(exposures != 1) else 1, "shrink_rates")


def jeffreys_bernoulli(x: DataLike) -> Posterior:
    """p | x ~ Beta(Σx + 1/2, n − Σx + 1/2)."""
    return beta_bernoulli(x, alpha=0.5, beta=0.5)
