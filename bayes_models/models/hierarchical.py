"""Hierarchical models: the groups' common prior has priors of its own."""

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import DataLike
from ..graph import priors
from ..graph.containers import container, fitted, fixed, new_model
from ..graph.provenance import record


def hierarchical_normal(
    x: DataLike,
    se: DataLike,
    *,
    covariates: DataLike = None,
    prior_mean: float = 0,
    prior_sd: float = np.inf,
    tau_prior: str = "half-cauchy",
    tau_scale: float | None = None,
    centered: bool = False,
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
        and `mu` is the intercept. They are used as they are: NUTS prefers them centred.
    prior_mean, prior_sd
        The prior for `mu`. An infinite `prior_sd` makes it flat.
    tau_prior
        `"half-cauchy"`, `"half-normal"` or `"flat"`.
    tau_scale
        That prior's scale. By default it is the median of `se` when the model is built, so that a
        change of units changes nothing else.
    centered
        Sample `theta` itself, not `z = (theta − mu) / tau`. That suits NUTS when the groups differ
        by far more than their standard errors, and defeats it when they do not.

    Examples
    --------
    >>> hierarchical_normal([28, 8, -3, 7], [15, 10, 16, 11]).free_RVs
    [mu, tau, z]
    """
    data = inputs.estimates(x, se, covariates)
    prior = inputs.hyperprior(data, prior_mean, prior_sd, tau_prior, tau_scale)
    with new_model() as model:
        observed, noise = container(data.x, "group"), container(data.se, "group")

        if prior.flat_mean:
            mu = priors.flat("mu", start=data.x.array.mean())
        else:
            mu = pm.Normal("mu", fixed(prior.mean), fixed(prior.sd))

        if tau_prior == "half-cauchy":
            tau = pm.HalfCauchy("tau", fitted("tau_scale", prior.tau_scale))
        elif tau_prior == "half-normal":
            tau = pm.HalfNormal("tau", fitted("tau_scale", prior.tau_scale))
        else:
            tau = priors.power_law("tau", power=0, start=prior.tau_scale)

        line = mu
        if data.covariates is not None:
            table = container(data.covariates, "group", "predictor")
            line = mu + (table * pm.Flat("slopes", dims="predictor")).sum(axis=-1)

        if centered:
            theta = pm.Normal("theta", line, tau, dims="group")
        else:
            z = pm.Normal("z", 0, 1, dims="group")
            theta = pm.Deterministic("theta", line + tau * z, dims="group")

        pm.Normal("obs", theta, noise, observed=observed, dims="group")
    return record(
        model,
        hierarchical_normal,
        fitted=("tau_scale",) if tau_scale is None else (),
        prior_mean=prior.mean,
        prior_sd=prior.sd,
        tau_prior=tau_prior,
        centered=centered,
    )
