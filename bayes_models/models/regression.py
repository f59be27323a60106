"""Linear regression with a conjugate prior."""

import pymc as pm
import pytensor.tensor as pt

from .. import inputs
from ..arrays import DataLike
from ..graph.containers import container, fixed, new_model
from ..graph.provenance import record


def linear_regression(
    x: DataLike,
    y: DataLike,
    *,
    prior_scale: DataLike,
    alpha: float,
    beta: float,
    prior_mean: DataLike = 0,
) -> pm.Model:
    """A straight-line fit, with an intercept.

        sigma² ~ InvGamma(alpha, beta),  coefficients ~ Normal(prior_mean, (prior_scale · sigma)²),
        y ~ Normal(coefficients₀ + x · coefficients₁…, sigma²)

    The predictors are used as they are. Uncentred or collinear ones make this hard to sample.

    Parameters
    ----------
    x
        One predictor, or a table with a column for each.
    y
        The responses.
    prior_mean, prior_scale
        The coefficients' prior means, and their prior sds in units of `sigma`: one number, or one
        per coefficient with the intercept first.
    alpha, beta
        The shape and scale of the prior for sigma², which the model calls `variance`.

    Examples
    --------
    >>> linear_regression([1, 2, 3], [2.1, 3.9, 6.2], prior_scale=10, alpha=2, beta=1).free_RVs
    [variance, coefficients]
    """
    data = inputs.regression_data(x, y, prior_mean, prior_scale)
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    with new_model() as model:
        predictors = container(data.x, "observation", "predictor")
        model.add_coord("coefficient", data.coefficients)
        variance = pm.InverseGamma("variance", fixed(alpha), fixed(beta))
        sigma = pm.Deterministic("sigma", pt.sqrt(variance))
        b = pm.Normal(
            "coefficients",
            fixed(data.prior_mean),
            fixed(data.prior_scale) * sigma,
            dims="coefficient",
        )
        line = b[0] + (predictors * b[1:]).sum(axis=-1)
        pm.Normal("obs", line, sigma, observed=container(data.y, "observation"), dims="observation")
    return record(
        model,
        linear_regression,
        given={"prior_mean": prior_mean, "prior_scale": prior_scale},
        prior_mean=data.prior_mean,
        prior_scale=data.prior_scale,
        alpha=alpha,
        beta=beta,
    )
