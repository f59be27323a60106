"""Conjugate pairs for rates, tail indices and bounds, under Gamma and Pareto priors."""

import numpy as np
import pymc as pm

from ... import inputs
from ...arrays import DataLike
from ..support import parameters, priors, sufficient
from ..support.factory import factory
from ..support.parameters import Parameter


@factory(collapse=sufficient.poisson)
def gamma_poisson(
    x: DataLike,
    *,
    alpha: Parameter,
    beta: Parameter,
    exposure: DataLike = 1,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A rate, from counts of events.

        lam ~ Gamma(alpha, rate beta),  x ~ Poisson(lam · exposure)

    Parameters
    ----------
    x
        The counts.
    alpha, beta
        The prior, as if `alpha` events had been seen in an exposure of `beta`.
    exposure
        The time, area or population behind each count: one number, or one per count.
    sufficient
        Observe only the total count over the total exposure.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `lam`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 2.6.

    Examples
    --------
    >>> gamma_poisson([3, 0, 5], alpha=2, beta=1, exposure=[2, 0.5, 4]).free_RVs
    [lam]
    """
    x, exposure = inputs.poisson_data(x, exposure)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        lam = pm.Gamma("lam", alpha, beta)
        observed = pm.Data("x", x.array, dims="observation")
        exposure = pm.Data("exposure", exposure.array, dims=exposure.dims_along("observation"))
        pm.Poisson("obs", lam * exposure, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.exponential)
def gamma_exponential(
    x: DataLike,
    *,
    alpha: Parameter,
    beta: Parameter,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A rate, from the times between events.

        lam ~ Gamma(alpha, rate beta),  x ~ Exponential(rate lam)

    Parameters
    ----------
    x
        The waiting times.
    alpha, beta
        The prior, as if `alpha` events had been seen in a time of `beta`.
    sufficient
        Observe only the number of events and their total time.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `lam`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 2.6.

    Examples
    --------
    >>> gamma_exponential([3, 5, 7, 18], alpha=2, beta=100).free_RVs
    [lam]
    """
    x = inputs.durations(x)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        lam = pm.Gamma("lam", alpha, beta)
        observed = pm.Data("x", x.array, dims="observation")
        pm.Exponential("obs", lam, observed=observed, dims="observation")
    return model


@factory()
def gamma_gamma(
    x: DataLike, *, shape: float, alpha: Parameter, beta: Parameter, name: str | None = None
) -> pm.Model:
    """A rate, from positive amounts whose shape is known.

        lam ~ Gamma(alpha, rate beta),  x ~ Gamma(shape, rate lam)

    Parameters
    ----------
    x
        The amounts.
    shape
        Their known shape. Their coefficient of variation is 1 / √shape.
    alpha, beta
        The prior, as if alpha / shape amounts had added up to `beta`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `lam`.

    Examples
    --------
    >>> gamma_gamma([3.1, 5.2, 4.4], shape=4, alpha=2, beta=2).free_RVs
    [lam]
    """
    x = inputs.amounts(x)
    shape = inputs.positive("shape", shape)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        lam = pm.Gamma("lam", alpha, beta)
        observed = pm.Data("x", x.array, dims="observation")
        shape = pm.Data("shape", np.array(shape))
        pm.Gamma("obs", shape, lam, observed=observed, dims="observation")
    return model


@factory()
def gamma_pareto(
    x: DataLike, *, minimum: float, alpha: Parameter, beta: Parameter, name: str | None = None
) -> pm.Model:
    """The index of a power-law tail, from the values above a threshold.

        shape ~ Gamma(alpha, rate beta),  x ~ Pareto(shape, minimum)

    Parameters
    ----------
    x
        The values, none of which is below `minimum`.
    minimum
        The threshold.
    alpha, beta
        The prior, as if `alpha` values of log(x / minimum) had added up to `beta`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `shape`.

    Examples
    --------
    >>> gamma_pareto([1.2, 3.5, 19], minimum=1, alpha=2, beta=2).free_RVs
    [shape]
    """
    x, minimum = inputs.at_least(x, minimum)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        shape = pm.Gamma("shape", alpha, beta)
        observed = pm.Data("x", x.array, dims="observation")
        minimum = pm.Data("minimum", np.array(minimum))
        pm.Pareto("obs", shape, minimum, observed=observed, dims="observation")
    return model


@factory()
def pareto_uniform(
    x: DataLike, *, alpha: Parameter, minimum: Parameter, name: str | None = None
) -> pm.Model:
    """The upper end of a range, from values spread evenly over it.

        upper ~ Pareto(alpha, minimum),  x ~ Uniform(0, upper)

    The posterior drops to zero at the largest value. NUTS reports each step past that edge as a
    divergence and mixes slowly, but its draws are right.

    Parameters
    ----------
    x
        The values.
    alpha, minimum
        The prior, as if the largest of `alpha` values had been `minimum`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `upper`.

    Examples
    --------
    >>> pareto_uniform([19, 40, 42, 60], alpha=1, minimum=10).free_RVs
    [upper]
    """
    x = inputs.durations(x)
    alpha, minimum = parameters.positive(alpha=alpha, minimum=minimum)
    with pm.Model(coords={"observation": x.index()}) as model:
        observed = pm.Data("x", x.array, dims="observation")
        # Samplers jitter the start, which must stay above the data.
        upper = priors.Pareto("upper", alpha, minimum, start=10 * observed.max())
        pm.Uniform("obs", 0, upper, observed=observed, dims="observation")
    return model
