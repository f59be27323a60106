"""Linear regression with a conjugate prior."""

import pymc as pm

from .. import inputs
from ..arrays import DataLike
from .support import parameters
from .support.factory import factory
from .support.parameters import Parameter, random_or, stand_in


@factory()
def linear_regression(
    x: DataLike,
    y: DataLike,
    *,
    prior_scale: Parameter,
    alpha: Parameter,
    beta: Parameter,
    prior_mean: Parameter = 0,
    name: str | None = None,
) -> pm.Model:
    """A straight-line fit, with an intercept.

        sigma² ~ InvGamma(alpha, beta),  coefficients ~ Normal(prior_mean, (prior_scale · sigma)²),
        y ~ Normal(coefficients₀ + x · coefficients₁…, sigma²)

    The predictors are used as they are. Uncentred or collinear ones make this hard to sample.

    Parameters
    ----------
    x
        One predictor, or a table with a column for each. A categorical is a factor.
    y
        The responses.
    prior_mean, prior_scale
        The coefficients' prior means, and their prior sds in units of `sigma`: one number, or one
        per coefficient with the intercept first.
    alpha, beta
        The shape and scale of the prior for sigma², which the model calls `variance`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With `coefficients` over the dim `coefficient`, `variance`, and its root `sigma`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 14.8.

    Examples
    --------
    >>> linear_regression([1, 2, 3], [2.1, 3.9, 6.2], prior_scale=10, alpha=2, beta=1).free_RVs
    [variance, coefficients]
    """
    data = inputs.regression_data(x, y, stand_in(prior_mean), stand_in(prior_scale))
    mean = random_or(prior_mean, data.prior_mean)
    scale = random_or(prior_scale, data.prior_scale)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    coords = {"observation": data.x.index(0), "predictor": data.x.index(1)}
    with pm.Model(coords=coords | {"coefficient": data.coefficients}) as model:
        variance = pm.InverseGamma("variance", alpha, beta)
        sigma = pm.Deterministic("sigma", pm.math.sqrt(variance))
        b = pm.Normal("coefficients", mean, scale * sigma, dims="coefficient")
        x = pm.Data("x", data.x.array, dims=("observation", "predictor"))
        y = pm.Data("y", data.y.array, dims="observation")
        pm.Normal("obs", b[0] + (x * b[1:]).sum(axis=-1), sigma, observed=y, dims="observation")
    return model
