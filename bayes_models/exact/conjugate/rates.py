"""Conjugate pairs for rates, tail indices and bounds, under Gamma and Pareto priors."""

import numpy as np
from scipy.stats.distributions import rv_frozen

from ... import inputs
from ...arrays import Array, DataLike
from ...distributions import Posterior
from ...distributions.families import continuous, discrete
from ...distributions.marginals import Marginal
from ...distributions.posterior import pooling
from ...distributions.simple_marginals import Exponentiated
from ...inputs.values import read
from ...numerics.special import log_gamma_density, log_poisson
from .. import statistics
from ..families import Gamma, Pareto
from ..likelihoods import Likelihood


def gamma_poisson(x: DataLike, *, alpha: float, beta: float, exposure: DataLike = 1) -> Posterior:
    """lam | x ~ Gamma(alpha + Σx, rate beta + Σ exposure).

    The parameters are those of the factory, :func:`bayes_models.gamma_poisson`.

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
    rows = len(counts.array) if np.any(exposures.array != 1) else 1
    return pooling(posterior, rows, "shrink_rates")


def _poisson(prior: Gamma, x: DataLike, exposure: DataLike = 1) -> tuple[Gamma, Array]:
    counts, times = np.broadcast_arrays(*(v.array for v in inputs.poisson_data(x, exposure)))
    totals = float(counts.sum()), float(times.sum())
    evidence = prior.log_evidence(*totals, lambda lam: log_poisson(counts, lam * times).sum())
    return prior.update(*totals), evidence


def _new_count(lam: Gamma, /, exposure: DataLike = 1) -> rv_frozen:
    time = read("exposure", exposure, ndim=(0, 1)).positive().array
    total = lam.rate + time
    return discrete.negative_binomial(lam.shape, lam.rate / total, complement=time / total)


POISSON = Likelihood("lam", _poisson, _new_count, is_discrete=True)


def gamma_exponential(x: DataLike, *, alpha: float, beta: float) -> Posterior:
    """lam | x ~ Gamma(alpha + n, rate beta + Σx).

    The parameters are those of the factory, :func:`bayes_models.gamma_exponential`.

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


def _new_waiting_time(lam: Gamma, /) -> Marginal:
    return continuous.lomax(lam.shape, scale=lam.rate)


EXPONENTIAL = Likelihood("lam", _exponential, _new_waiting_time)


def gamma_gamma(x: DataLike, *, shape: float, alpha: float, beta: float) -> Posterior:
    """lam | x ~ Gamma(alpha + n · shape, rate beta + Σx).

    The parameters are those of the factory, :func:`bayes_models.gamma_gamma`.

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
    amounts = inputs.amounts(x).array
    shape = inputs.positive("shape", shape)
    totals = shape * len(amounts), float(amounts.sum())

    def log_likelihood(lam: Array) -> float:
        return np.sum(log_gamma_density(lam * amounts, shape) + np.log(lam))

    return prior.update(*totals), prior.log_evidence(*totals, log_likelihood)


def _new_amount(lam: Gamma, /, *, shape: float) -> Marginal:
    return continuous.beta_prime(inputs.positive("shape", shape), lam.shape, scale=lam.rate)


GAMMA = Likelihood("lam", _gamma_amounts, _new_amount)


def gamma_pareto(x: DataLike, *, minimum: float, alpha: float, beta: float) -> Posterior:
    """shape | x ~ Gamma(alpha + n, rate beta + Σ log(x / minimum)).

    The parameters are those of the factory, :func:`bayes_models.gamma_pareto`.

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


def _new_pareto(shape: Gamma, /, *, minimum: float) -> Marginal:
    return Exponentiated(_new_waiting_time(shape), inputs.positive("minimum", minimum))


PARETO = Likelihood("shape", _pareto, _new_pareto)


def pareto_uniform(x: DataLike, *, alpha: float, minimum: float) -> Posterior:
    """upper | x ~ Pareto(alpha + n, from the larger of `minimum` and max x).

    The parameters are those of the factory, :func:`bayes_models.pareto_uniform`.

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


def _new_uniform(upper: Pareto, /) -> Marginal:
    return continuous.pareto_uniform(upper.shape, scale=upper.minimum)


UNIFORM = Likelihood("upper", _uniform, _new_uniform)


def _gamma(alpha: float, beta: float) -> Gamma:
    return Gamma(inputs.positive("alpha", alpha), inputs.positive("beta", beta))
