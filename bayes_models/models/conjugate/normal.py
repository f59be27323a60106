"""Conjugate pairs for the mean and the variance of normal data."""

import numpy as np
import pymc as pm

from ... import inputs
from ...arrays import DataLike
from ..support import parameters, sufficient
from ..support.factory import factory
from ..support.parameters import Parameter, random_or, stand_in


@factory(collapse=sufficient.normal_mean)
def normal_normal(
    x: DataLike,
    *,
    sigma: float,
    prior_mean: Parameter,
    prior_sd: Parameter,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A mean, from measurements whose spread is known.

        mu ~ Normal(prior_mean, prior_sd²),  x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements.
    sigma
        The standard deviation of one measurement.
    prior_mean, prior_sd
        The prior for `mu`.
    sufficient
        Observe only the mean of `x`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `mu`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 2.5.

    Examples
    --------
    >>> normal_normal([850, 740, 900], sigma=80, prior_mean=800, prior_sd=100).free_RVs
    [mu]
    """
    x = inputs.measurements(x)
    sigma = inputs.positive("sigma", sigma)
    [prior_mean] = parameters.real(prior_mean=prior_mean)
    [prior_sd] = parameters.positive(prior_sd=prior_sd)
    with pm.Model(coords={"observation": x.index()}) as model:
        mu = pm.Normal("mu", prior_mean, prior_sd)
        observed = pm.Data("x", x.array, dims="observation")
        sigma = pm.Data("sigma", np.array(sigma))
        pm.Normal("obs", mu, sigma, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.normal_mean)
def normal_mixture_prior(
    x: DataLike,
    *,
    sigma: float,
    weights: Parameter,
    prior_means: Parameter,
    prior_sds: Parameter,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A mean under rival hypotheses, whose posterior can have several modes.

        mu ~ Σₖ weightsₖ Normal(prior_meansₖ, prior_sdsₖ²),  x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements.
    sigma
        The standard deviation of one measurement.
    weights, prior_means, prior_sds
        Each hypothesis's prior probability, and its prior for `mu`.
    sufficient
        Observe only the mean of `x`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `mu`.

    Examples
    --------
    >>> prior = {"weights": [0.5, 0.5], "prior_means": [0, 50], "prior_sds": 3}
    >>> normal_mixture_prior([28], sigma=15, **prior).free_RVs
    [mu]
    """
    x = inputs.measurements(x)
    sigma = inputs.positive("sigma", sigma)
    given = weights, prior_means, prior_sds
    checked = inputs.mixture_prior(*map(stand_in, given))
    weights, means, sds = map(random_or, given, checked)
    with pm.Model(coords={"observation": x.index()}) as model:
        mu = pm.NormalMixture("mu", w=weights, mu=means, sigma=sds)
        observed = pm.Data("x", x.array, dims="observation")
        sigma = pm.Data("sigma", np.array(sigma))
        pm.Normal("obs", mu, sigma, observed=observed, dims="observation")
    return model


@factory()
def inverse_gamma_normal(
    x: DataLike, *, mu: float, alpha: Parameter, beta: Parameter, name: str | None = None
) -> pm.Model:
    """The spread of measurements about a known mean.

        sigma² ~ InvGamma(alpha, beta),  x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements.
    mu
        Their known mean.
    alpha, beta
        The prior, as if 2 · alpha squared deviations had added up to 2 · beta.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `variance`, and its root `sigma`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 2.6.

    Examples
    --------
    >>> inverse_gamma_normal([850, 740, 900], mu=734.5, alpha=2, beta=5000).free_RVs
    [variance]
    """
    x = inputs.measurements(x)
    mu = inputs.finite("mu", mu)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        variance = pm.InverseGamma("variance", alpha, beta)
        sigma = pm.Deterministic("sigma", pm.math.sqrt(variance))
        observed = pm.Data("x", x.array, dims="observation")
        pm.Normal("obs", pm.Data("mu", np.array(mu)), sigma, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.normal)
def normal_inverse_gamma(
    x: DataLike,
    *,
    prior_mean: Parameter,
    prior_count: Parameter,
    alpha: Parameter,
    beta: Parameter,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A mean and a spread, from measurements.

        sigma² ~ InvGamma(alpha, beta),  mu ~ Normal(prior_mean, sigma² / prior_count),
        x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements.
    prior_mean, prior_count
        The prior for `mu`, as if `prior_count` measurements had averaged `prior_mean`.
    alpha, beta
        The shape and scale of the prior for sigma², which the model calls `variance`.
    sufficient
        Observe only the mean and the sum of squares of `x`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameters `mu` and `variance`, and its root `sigma`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 3.3.

    Examples
    --------
    >>> model = normal_inverse_gamma([850, 740], prior_mean=800, prior_count=1, alpha=2, beta=5000)
    >>> model.free_RVs, model.deterministics
    ([variance, mu], [sigma])
    """
    x = inputs.measurements(x)
    [prior_mean] = parameters.real(prior_mean=prior_mean)
    prior_count, alpha, beta = parameters.positive(prior_count=prior_count, alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        variance = pm.InverseGamma("variance", alpha, beta)
        sigma = pm.Deterministic("sigma", pm.math.sqrt(variance))
        mu = pm.Normal("mu", prior_mean, sigma / np.sqrt(prior_count))
        observed = pm.Data("x", x.array, dims="observation")
        pm.Normal("obs", mu, sigma, observed=observed, dims="observation")
    return model


@factory()
def lognormal_inverse_gamma(
    x: DataLike,
    *,
    prior_mean: Parameter,
    prior_count: Parameter,
    alpha: Parameter,
    beta: Parameter,
    name: str | None = None,
) -> pm.Model:
    """The mean and the spread of the logarithms of positive amounts.

        sigma² ~ InvGamma(alpha, beta),  mu ~ Normal(prior_mean, sigma² / prior_count),
        x ~ LogNormal(mu, sigma²)

    Parameters
    ----------
    x
        The amounts.
    prior_mean, prior_count
        The prior for `mu`, as if `prior_count` logarithms had averaged `prior_mean`.
    alpha, beta
        The shape and scale of the prior for sigma², which the model calls `variance`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameters `mu` and `variance`, and its root `sigma`.

    Examples
    --------
    >>> lognormal_inverse_gamma([3, 41], prior_mean=2, prior_count=1, alpha=2, beta=2).free_RVs
    [variance, mu]
    """
    x = inputs.amounts(x)
    [prior_mean] = parameters.real(prior_mean=prior_mean)
    prior_count, alpha, beta = parameters.positive(prior_count=prior_count, alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        variance = pm.InverseGamma("variance", alpha, beta)
        sigma = pm.Deterministic("sigma", pm.math.sqrt(variance))
        mu = pm.Normal("mu", prior_mean, sigma / np.sqrt(prior_count))
        observed = pm.Data("x", x.array, dims="observation")
        pm.LogNormal("obs", mu, sigma, observed=observed, dims="observation")
    return model
