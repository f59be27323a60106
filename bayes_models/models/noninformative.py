"""Models with flat and Jeffreys priors. Jeffreys' prior is ∝ √(Fisher information)."""

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import DataLike
from .support import priors, sufficient
from .support.factory import factory


@factory(collapse=sufficient.normal_mean)
def flat_normal(
    x: DataLike, *, sigma: float, sufficient: bool = False, name: str | None = None
) -> pm.Model:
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
    name
        Build the model as a part of the current one, with variables `name::variable`.

    Returns
    -------
    pm.Model
        With the parameter `mu`.

    Examples
    --------
    >>> flat_normal([850, 740, 900], sigma=80).free_RVs
    [mu]
    """
    x = inputs.measurements(x)
    sigma = inputs.positive("sigma", sigma)
    with pm.Model(coords={"observation": x.index()}) as model:
        mu = priors.Flat("mu", start=x.array.mean())
        observed = pm.Data("x", x.array, dims="observation")
        sigma = pm.Data("sigma", np.array(sigma))
        pm.Normal("obs", mu, sigma, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.normal_scale)
def jeffreys_normal_scale(
    x: DataLike, *, mu: float, sufficient: bool = False, name: str | None = None
) -> pm.Model:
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
    name
        Build the model as a part of the current one, with variables `name::variable`.

    Returns
    -------
    pm.Model
        With the parameter `sigma`.

    References
    ----------
    H. Jeffreys (1946), An invariant form for the prior probability in estimation problems,
    Proceedings of the Royal Society A 186, 453-461.

    Examples
    --------
    >>> jeffreys_normal_scale([850, 740, 900], mu=734.5).free_RVs
    [sigma]
    """
    x = inputs.measurements(x)
    mu = inputs.finite("mu", mu)
    mean_square = np.mean((x.array - mu) ** 2)
    inputs.require_spread_about(mean_square > 0)
    with pm.Model(coords={"observation": x.index()}) as model:
        sigma = priors.PowerLaw("sigma", -1, start=np.sqrt(mean_square))
        observed = pm.Data("x", x.array, dims="observation")
        pm.Normal("obs", pm.Data("mu", np.array(mu)), sigma, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.normal)
def jeffreys_normal(x: DataLike, *, sufficient: bool = False, name: str | None = None) -> pm.Model:
    """A mean and a spread, each under its own Jeffreys prior.

        p(mu, sigma) ∝ 1 / sigma,  x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements. At least two must differ, or the posterior is improper.
    sufficient
        Observe only the mean and the sum of squares of `x`.
    name
        Build the model as a part of the current one, with variables `name::variable`.

    Returns
    -------
    pm.Model
        With the parameters `mu` and `sigma`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 3.2.

    Examples
    --------
    >>> jeffreys_normal([850, 740, 900, 1070]).free_RVs
    [mu, sigma]
    """
    x = inputs.measurements(x)
    inputs.require_spread(len(x.array), np.ptp(x.array) > 0)
    with pm.Model(coords={"observation": x.index()}) as model:
        mu = priors.Flat("mu", start=x.array.mean())
        sigma = priors.PowerLaw("sigma", -1, start=x.array.std())
        observed = pm.Data("x", x.array, dims="observation")
        pm.Normal("obs", mu, sigma, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.poisson)
def jeffreys_poisson(
    x: DataLike, *, exposure: DataLike = 1, sufficient: bool = False, name: str | None = None
) -> pm.Model:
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
    name
        Build the model as a part of the current one, with variables `name::variable`.

    Returns
    -------
    pm.Model
        With the parameter `lam`.

    References
    ----------
    H. Jeffreys (1946), An invariant form for the prior probability in estimation problems,
    Proceedings of the Royal Society A 186, 453-461.

    Examples
    --------
    >>> jeffreys_poisson([0, 2, 2, 1]).free_RVs
    [lam]
    """
    x, exposure = inputs.poisson_data(x, exposure)
    with pm.Model(coords={"observation": x.index()}) as model:
        lam = priors.PowerLaw("lam", -0.5, start=(x.array.mean() + 1) / exposure.array.mean())
        observed = pm.Data("x", x.array, dims="observation")
        exposure = pm.Data("exposure", exposure.array, dims=exposure.dims_along("observation"))
        pm.Poisson("obs", lam * exposure, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.bernoulli)
def jeffreys_bernoulli(
    x: DataLike, *, sufficient: bool = False, name: str | None = None
) -> pm.Model:
    """A probability under Jeffreys' prior, which is proper here.

        p ~ Beta(1/2, 1/2),  x ~ Bernoulli(p)

    Parameters
    ----------
    x
        The outcomes, as 0 and 1 or as booleans.
    sufficient
        Observe only the number of ones.
    name
        Build the model as a part of the current one, with variables `name::variable`.

    Returns
    -------
    pm.Model
        With the parameter `p`.

    References
    ----------
    H. Jeffreys (1946), An invariant form for the prior probability in estimation problems,
    Proceedings of the Royal Society A 186, 453-461.

    Examples
    --------
    >>> jeffreys_bernoulli([0, 0, 1]).free_RVs
    [p]
    """
    x = inputs.outcomes(x)
    with pm.Model(coords={"observation": x.index()}) as model:
        p = pm.Beta("p", np.array(0.5), np.array(0.5))
        observed = pm.Data("x", x.array, dims="observation")
        pm.Bernoulli("obs", p, observed=observed, dims="observation")
    return model
