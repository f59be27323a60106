"""Models with flat and Jeffreys priors. Jeffreys' prior is ∝ √(Fisher information)."""

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import DataLike
from ..graph import likelihoods, priors
from ..graph.containers import fixed, new_model, number
from ..graph.provenance import record


def flat_normal(x: DataLike, *, sigma: float, sufficient: bool = False) -> pm.Model:
    """A mean under a flat prior, which is also Jeffreys' prior here.

        p(mu) ∝ 1,  x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements.
    sigma
        The standard deviation of one measurement.
    sufficient
        Observe only the mean of `x`.

    Examples
    --------
    >>> flat_normal([850, 740, 900], sigma=80).free_RVs
    [mu]
    """
    data, sigma = inputs.measurements(x), inputs.positive("sigma", sigma)
    with new_model() as model:
        mu = priors.flat("mu", start=data.array.mean())
        likelihoods.normal(data, mu, number("sigma", sigma), sufficient=sufficient)
    return record(model, flat_normal, data, sufficient=sufficient)


def jeffreys_normal_scale(x: DataLike, *, mu: float, sufficient: bool = False) -> pm.Model:
    """The spread of measurements about a known mean.

        p(sigma) ∝ 1 / sigma,  x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements. At least one must differ from `mu`, or the posterior is improper.
    mu
        The known mean.
    sufficient
        Observe only Σ(x − mu)². That depends on `mu`, which then has no container.

    Examples
    --------
    >>> jeffreys_normal_scale([850, 740, 900], mu=734.5).free_RVs
    [sigma]
    """
    data, mu = inputs.measurements(x), inputs.finite("mu", mu)
    n, squares = len(data.array), float(np.sum((data.array - mu) ** 2))
    inputs.require_spread_about(squares > 0)
    with new_model() as model:
        sigma = priors.power_law("sigma", power=-1, start=np.sqrt(squares / n))
        if sufficient:
            observed = number("x_sum_squares", squares)
            likelihoods.sum_of_squares("obs", observed, number("x_count", n), sigma)
        else:
            likelihoods.normal(data, number("mu", mu), sigma, sufficient=False)
    return record(model, jeffreys_normal_scale, data, mu=mu, sufficient=sufficient)


def jeffreys_normal(x: DataLike, *, sufficient: bool = False) -> pm.Model:
    """A mean and a spread, each under its own Jeffreys prior.

        p(mu, sigma) ∝ 1 / sigma,  x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements. At least two must differ, or the posterior is improper.
    sufficient
        Observe only the mean and the sum of squares of `x`.

    Examples
    --------
    >>> jeffreys_normal([850, 740, 900, 1070]).free_RVs
    [mu, sigma]
    """
    data = inputs.measurements(x)
    inputs.require_spread(len(data.array), np.ptp(data.array) > 0)
    with new_model() as model:
        mu = priors.flat("mu", start=data.array.mean())
        sigma = priors.power_law("sigma", power=-1, start=data.array.std())
        likelihoods.normal(data, mu, sigma, sufficient=sufficient)
    return record(model, jeffreys_normal, data, sufficient=sufficient)


def jeffreys_poisson(x: DataLike, *, exposure: DataLike = 1, sufficient: bool = False) -> pm.Model:
    """A rate under Jeffreys' prior, from counts of events.

        p(lam) ∝ lam^(−1/2),  x ~ Poisson(lam · exposure)

    Parameters
    ----------
    x
        The counts.
    exposure
        The time, area or population behind each count: one number, or one per count.
    sufficient
        Observe only the total count over the total exposure.

    Examples
    --------
    >>> jeffreys_poisson([0, 2, 2, 1]).free_RVs
    [lam]
    """
    counts, exposures = inputs.poisson_data(x, exposure)
    with new_model() as model:
        start = (counts.array.mean() + 1) / exposures.array.mean()
        lam = priors.power_law("lam", power=-0.5, start=start)
        likelihoods.poisson(counts, exposures, lam, sufficient=sufficient)
    return record(model, jeffreys_poisson, counts, exposures, sufficient=sufficient)


def jeffreys_bernoulli(x: DataLike, *, sufficient: bool = False) -> pm.Model:
    """A probability under Jeffreys' prior, which is proper here.

        p ~ Beta(1/2, 1/2),  x ~ Bernoulli(p)

    Parameters
    ----------
    x
        The outcomes, as 0 and 1 or as booleans.
    sufficient
        Observe only the number of ones.

    Examples
    --------
    >>> jeffreys_bernoulli([0, 0, 1]).free_RVs
    [p]
    """
    data = inputs.outcomes(x)
    with new_model() as model:
        p = pm.Beta("p", fixed(0.5), fixed(0.5))
        likelihoods.bernoulli(data, p, sufficient=sufficient)
    return record(model, jeffreys_bernoulli, data, sufficient=sufficient)
