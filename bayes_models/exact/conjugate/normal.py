"""Conjugate pairs for the mean and the variance of normal data."""

import numpy as np
from scipy import stats

from ... import inputs
from ...arrays import Array, DataLike
from ...distributions import Posterior
from ...distributions.marginals import Marginal
from ...distributions.simple_marginals import Exponentiated
from .. import statistics
from ..families import InverseGamma, Normal, NormalInverseGamma, NormalMixture
from ..likelihoods import Likelihood


def normal_normal(x: DataLike, *, sigma: float, prior_mean: float, prior_sd: float) -> Posterior:
    """mu | x is normal: precisions add, and they weigh the prior's mean against the data's.

    The parameters are those of the factory, :func:`bayes_models.normal_normal`.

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


def _normal_mean(
    prior: Normal | NormalMixture, x: DataLike, *, sigma: float
) -> tuple[Normal | NormalMixture, Array]:
    data = statistics.moments(x)
    sigma = inputs.positive("sigma", sigma)
    return prior.update(data, sigma), prior.log_evidence(data, sigma)


def _new_measurement(mu: Normal | NormalMixture, /, *, sigma: float) -> Marginal:
    sigma = inputs.positive("sigma", sigma)
    if isinstance(mu, NormalMixture):
        return mu.marginal(sigma)
    return stats.norm(mu.mean, np.hypot(mu.sd, sigma))


NORMAL_MEAN = Likelihood("mu", _normal_mean, _new_measurement)


def normal_mixture_prior(
    x: DataLike, *, sigma: float, weights: DataLike, prior_means: DataLike, prior_sds: DataLike
) -> Posterior:
    """mu | x mixes each hypothesis's posterior, weighted by its prior probability and its evidence.

    The parameters are those of the factory, :func:`bayes_models.normal_mixture_prior`.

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

    The parameters are those of the factory, :func:`bayes_models.inverse_gamma_normal`.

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


def _new_deviation(sigma: InverseGamma, /, *, mu: float) -> Marginal:
    return sigma.student_t(inputs.finite("mu", mu), 1)


NORMAL_VARIANCE = Likelihood("sigma", _normal_variance, _new_deviation)


def normal_inverse_gamma(
    x: DataLike, *, prior_mean: float, prior_count: float, alpha: float, beta: float
) -> Posterior:
    """sigma² | x is inverse-gamma, mu | sigma, x is normal, and so mu | x is Student-t.

    The parameters are those of the factory, :func:`bayes_models.normal_inverse_gamma`.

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


def _new_normal(both: NormalInverseGamma, /) -> Marginal:
    return both.variance.student_t(both.mean, np.sqrt(1 + 1 / both.count))


NORMAL = Likelihood("mu", _normal, _new_normal)


def lognormal_inverse_gamma(
    x: DataLike, *, prior_mean: float, prior_count: float, alpha: float, beta: float
) -> Posterior:
    """The posterior of `normal_inverse_gamma` for log x.

    The parameters are those of the factory, :func:`bayes_models.lognormal_inverse_gamma`.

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


def _new_lognormal(both: NormalInverseGamma, /) -> Marginal:
    return Exponentiated(_new_normal(both))


LOGNORMAL = Likelihood("mu", _lognormal, _new_lognormal)


def _inverse_gamma(alpha: float, beta: float) -> InverseGamma:
    return InverseGamma(inputs.positive("alpha", alpha), inputs.positive("beta", beta))


def _normal_inverse_gamma(
    prior_mean: float, prior_count: float, alpha: float, beta: float
) -> NormalInverseGamma:
    mean = inputs.finite("prior_mean", prior_mean)
    count = inputs.positive("prior_count", prior_count)
    return NormalInverseGamma(mean, count, _inverse_gamma(alpha, beta))
