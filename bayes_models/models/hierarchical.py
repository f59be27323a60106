"""The hierarchical normal model: the groups' common prior has priors of its own."""

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import DataLike
from ..errors import InputError
from .groups import covariate_table, degrees_of_freedom
from .support import priors
from .support.containers import fitted
from .support.factory import factory
from .support.parameters import Parameter, is_random, random_or, stand_in


@factory()
def hierarchical_normal(
    x: DataLike,
    se: DataLike,
    *,
    covariates: DataLike = None,
    df: DataLike = None,
    prior_mean: Parameter = 0,
    prior_sd: Parameter = np.inf,
    tau_prior: str = "half-cauchy",
    tau_scale: Parameter = None,
    centered: bool = False,
    name: str | None = None,
) -> pm.Model:
    """Many noisy estimates, from groups whose true values share a normal distribution.

        mu ~ Normal(prior_mean, prior_sd²),  tau ~ tau_prior(tau_scale),
        theta ~ Normal(mu + covariates · slopes, tau²),  x ~ Normal(theta, se²)

    Parameters
    ----------
    x
        One estimate per group. A Series' index names the groups.
    se
        Their standard errors: one number, or one per group.
    covariates
        One predictor of the groups' values, or a table of them. Their `slopes` have flat priors,
        and `mu` is the intercept. They are used as they are: NUTS prefers them centred. Text
        columns are factors.
    df
        The degrees of freedom behind `se`, which make the errors Student-t. The standard errors
        are used as they are; `shrink_means` moderates them first.
    prior_mean, prior_sd
        The prior for `mu`. An infinite `prior_sd` makes it flat.
    tau_prior
        `"half-cauchy"`, `"half-normal"` or `"flat"`.
    tau_scale
        That prior's scale. By default it is the median of `se` when the model is built, so that a
        change of units changes nothing else.
    centered
        Sample `theta` itself, not `z = (theta − mu) / tau`. That suits NUTS when the groups differ
        by far more than their standard errors. Otherwise a small `tau` creates a funnel.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With `mu`, `tau`, any `slopes`, and `theta` over the dim `group`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 5.4.

    Examples
    --------
    >>> hierarchical_normal([28, 8, -3, 7], [15, 10, 16, 11]).free_RVs
    [mu, tau, z]
    """
    data = inputs.estimates(x, se, covariates, df)
    prior = inputs.hyperprior(
        data, stand_in(prior_mean), stand_in(prior_sd), tau_prior, stand_in(tau_scale)
    )
    if prior.flat_mean and is_random(prior_mean):
        raise InputError("A flat prior has no mean. Give a finite `prior_sd` with `prior_mean`.")
    with pm.Model(coords={"group": data.x.index()}) as model:
        if prior.flat_mean:
            mu = priors.Flat("mu", start=data.x.array.mean())
        else:
            mu = pm.Normal("mu", random_or(prior_mean, prior.mean), random_or(prior_sd, prior.sd))

        if tau_prior == "flat":
            tau = priors.PowerLaw("tau", 0, start=prior.tau_scale)
        else:
            scale = tau_scale if is_random(tau_scale) else fitted("tau_scale", prior.tau_scale)
            distribution = pm.HalfCauchy if tau_prior == "half-cauchy" else pm.HalfNormal
            tau = distribution("tau", scale)

        expected = mu
        if data.covariates is not None:
            table = covariate_table(data.covariates)
            expected = mu + (table * pm.Flat("slopes", dims="predictor")).sum(axis=-1)

        if centered:
            theta = pm.Normal("theta", expected, tau, dims="group")
        else:
            z = pm.Normal("z", 0, 1, dims="group")
            theta = pm.Deterministic("theta", expected + tau * z, dims="group")

        observed = pm.Data("x", data.x.array, dims="group")
        se = pm.Data("se", data.se.array, dims=data.se.dims_along("group"))
        if data.df is None:
            pm.Normal("obs", theta, se, observed=observed, dims="group")
        else:
            nu = degrees_of_freedom(data)
            pm.StudentT("obs", nu, mu=theta, sigma=se, observed=observed, dims="group")
    return model
