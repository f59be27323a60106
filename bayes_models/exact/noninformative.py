"""Posteriors under flat and Jeffreys priors.

An improper prior has no normalising constant, so these have no evidence; Jeffreys' prior for a
probability is the exception.
"""

import numpy as np
from scipy import stats

from .. import inputs
from ..arrays import DataLike
from ..posterior import Posterior, Variable
from ..posterior.marginals import root_inverse_gamma
from . import statistics
from .conjugate import beta_bernoulli, normal_and_scale


def flat_normal(x: DataLike, *, sigma: float) -> Posterior:
    """mu | x ~ Normal(mean of x, sigma² / n)."""
    data, sigma = statistics.moments(x), inputs.positive("sigma", sigma)
    mu = stats.norm(data.mean_minus(0), sigma / np.sqrt(data.count))
    return Posterior({"mu": Variable(mu)}, log_evidence=None)


def jeffreys_normal_scale(x: DataLike, *, mu: float) -> Posterior:
    """sigma² | x ~ InvGamma(n / 2, Σ(x − mu)² / 2)."""
    mu = inputs.finite("mu", mu)
    data = statistics.moments(x, about=mu)
    sum_squares = data.sum_squares + data.count * data.mean_minus(mu) ** 2
    inputs.require_spread_about(sum_squares > 0)
    sigma = root_inverse_gamma(data.count / 2, scale=np.sqrt(sum_squares / 2))
    return Posterior({"sigma": Variable(sigma)}, log_evidence=None)


def jeffreys_normal(x: DataLike) -> Posterior:
    """sigma² | x ~ InvGamma((n − 1) / 2, S / 2), and mu | x is Student-t with n − 1 degrees."""
    data = statistics.moments(x)
    inputs.require_spread(data.count, data.sum_squares > 0)
    n = data.count
    return normal_and_scale(data.mean_minus(0), n, (n - 1) / 2, data.sum_squares / 2, None)


def jeffreys_poisson(x: DataLike, *, exposure: DataLike = 1) -> Posterior:
    """lam | x ~ Gamma(Σx + 1/2, rate Σ exposure)."""
    counts, exposures = np.broadcast_arrays(*(v.array for v in inputs.poisson_data(x, exposure)))
    lam = stats.gamma(counts.sum() + 0.5, scale=1 / exposures.sum())
    return Posterior({"lam": Variable(lam)}, log_evidence=None)


def jeffreys_bernoulli(x: DataLike) -> Posterior:
    """p | x ~ Beta(Σx + 1/2, n − Σx + 1/2)."""
    return beta_bernoulli(x, alpha=0.5, beta=0.5)
