"""The models behind shrinkage by ML and REML: a prior is fitted, then stored as data."""

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import DataLike
from ..errors import InputError
from ..exact import plug_in
from ..exact.count_likelihoods import BetaBinomial, CountLikelihood, GammaPoisson
from ..exact.normal_groups import NormalGroups
from ..graph import priors
from ..graph.containers import Tensor, as_integers, fitted
from ..graph.factory import factory


@factory(exact=plug_in.stored_normal)
def plug_in_normal(
    x: DataLike, se: DataLike, *, covariates: DataLike = None, restricted: bool
) -> pm.Model:
    """theta ~ Normal(mu + covariates · slopes, tau²). If `restricted`, only `tau` is fitted."""
    data = inputs.estimates(x, se, covariates)
    coefficients, tau = NormalGroups(data).best(restricted=restricted)
    _require_spread(tau)
    with pm.Model(coords={"group": data.x.index()}) as model:
        intercept = coefficients[0]
        expected = priors.Flat("mu", start=intercept) if restricted else fitted("mu", intercept)
        if data.covariates is not None:
            model.add_coord("predictor", data.covariates.index(1))
            table = pm.Data("covariates", data.covariates.array, dims=("group", "predictor"))
            if restricted:
                slopes = pm.Flat("slopes", dims="predictor")
            else:
                slopes = pm.Data("slopes", coefficients[1:], dims="predictor")
            expected = expected + (table * slopes).sum(axis=-1)
        theta = pm.Normal("theta", expected, fitted("tau", tau), dims="group")
        observed = pm.Data("x", data.x.array, dims="group")
        se = pm.Data("se", data.se.array, dims=data.se.dims_along("group"))
        pm.Normal("obs", theta, se, observed=observed, dims="group")
    return model


@factory(exact=plug_in.stored_binomial)
def plug_in_binomial(successes: DataLike, trials: DataLike) -> pm.Model:
    """theta ~ Beta(alpha, beta),  successes ~ Binomial(trials, theta)"""
    data = inputs.proportions(successes, trials)
    with pm.Model(coords={"group": data.counts.index()}) as model:
        theta = pm.Beta("theta", *_fitted_prior(BetaBinomial(data)), dims="group")
        observed = pm.Data("successes", data.counts.array, dims="group")
        n = pm.Data("trials", data.sizes.array, dims=data.sizes.dims_along("group"))
        pm.Binomial("obs", as_integers(n), theta, observed=observed, dims="group")
    return model


@factory(exact=plug_in.stored_poisson)
def plug_in_poisson(counts: DataLike, exposure: DataLike) -> pm.Model:
    """theta ~ Gamma(alpha, rate beta),  counts ~ Poisson(exposure · theta)"""
    data = inputs.rates(counts, exposure)
    with pm.Model(coords={"group": data.counts.index()}) as model:
        theta = pm.Gamma("theta", *_fitted_prior(GammaPoisson(data)), dims="group")
        observed = pm.Data("counts", data.counts.array, dims="group")
        exposure = pm.Data("exposure", data.sizes.array, dims=data.sizes.dims_along("group"))
        pm.Poisson("obs", exposure * theta, observed=observed, dims="group")
    return model


def _fitted_prior(likelihood: CountLikelihood) -> tuple[Tensor, Tensor]:
    u, s = plug_in.best_count_prior(likelihood)
    _require_spread(s)
    alpha, beta = likelihood.parameters(np.array(u), np.array(s))
    return fitted("alpha", float(alpha)), fitted("beta", float(beta))


def _require_spread(spread: float) -> None:
    if spread == 0:
        raise InputError(
            "The fitted spread between groups is zero, so there is nothing to sample. Use "
            "method='full', which allows for not knowing the spread."
        )
