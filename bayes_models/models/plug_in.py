"""The models behind shrinkage by ML and REML: a prior is fitted, then stored as data."""

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import DataLike
from ..errors import InputError
from ..exact.hierarchical import plug_in
from ..exact.hierarchical.count_likelihoods import BetaBinomial, CountLikelihood, GammaPoisson
from ..exact.hierarchical.group_regression.likelihoods import (
    BetaBinomialRegression,
    CountRegression,
    GammaPoissonRegression,
    StudentRegression,
)
from ..exact.hierarchical.group_regression.maximum import maximum
from ..exact.hierarchical.group_regression.sampling import restricted_maximum
from ..exact.hierarchical.normal_groups import NormalGroups
from ..graph.tensors import Tensor
from .groups import centred_covariates, covariate_table, degrees_of_freedom
from .support import priors
from .support.containers import as_integers, fitted
from .support.factory import factory


@factory(exact=plug_in.stored_normal)
def plug_in_normal(
    x: DataLike, se: DataLike, *, covariates: DataLike = None, df: DataLike = None, restricted: bool
) -> pm.Model:
    """theta ~ Normal(mu + covariates · slopes, tau²). If `restricted`, only `tau` is fitted."""
    data = inputs.estimates(x, se, covariates, df)
    if data.df is None:
        coefficients, tau = NormalGroups(data).best(restricted=restricted)
    else:
        regression = StudentRegression(data)
        best = (restricted_maximum if restricted else maximum)(regression)
        coefficients = regression.coefficients(best.b)
        tau = best.s
    _require_spread(tau)
    with pm.Model(coords={"group": data.x.index()}) as model:
        intercept = coefficients[0]
        expected = priors.Flat("mu", start=intercept) if restricted else fitted("mu", intercept)
        if data.covariates is not None:
            table = covariate_table(data.covariates)
            if restricted:
                slopes = pm.Flat("slopes", dims="predictor")
            else:
                slopes = pm.Data("slopes", coefficients[1:], dims="predictor")
            expected = expected + (table * slopes).sum(axis=-1)
        theta = pm.Normal("theta", expected, fitted("tau", tau), dims="group")
        observed = pm.Data("x", data.x.array, dims="group")
        se = pm.Data("se", data.se.array, dims=data.se.dims_along("group"))
        if data.df is None:
            pm.Normal("obs", theta, se, observed=observed, dims="group")
        else:
            nu = degrees_of_freedom(data)
            pm.StudentT("obs", nu, mu=theta, sigma=se, observed=observed, dims="group")
    return model


@factory(exact=plug_in.stored_binomial)
def plug_in_binomial(
    successes: DataLike, trials: DataLike, *, covariates: DataLike = None
) -> pm.Model:
    """theta ~ Beta(alpha, beta),  successes ~ Binomial(trials, theta)"""
    data = inputs.proportions(successes, trials, covariates)
    with pm.Model(coords={"group": data.counts.index()}) as model:
        observed = pm.Data("successes", data.counts.array, dims="group")
        n = pm.Data("trials", data.sizes.array, dims=data.sizes.dims_along("group"))
        if data.covariates is None:
            alpha, beta = _fitted_prior(BetaBinomial(data))
        else:
            table = centred_covariates(data.covariates, n)
            alpha, beta, shift = _fitted_regression(BetaBinomialRegression(data), table)
            mean = pm.math.invlogit(pm.math.log(alpha / beta) + shift)
            alpha, beta = (alpha + beta) * mean, (alpha + beta) * (1 - mean)
        theta = pm.Beta("theta", alpha, beta, dims="group")
        pm.Binomial("obs", as_integers(n), theta, observed=observed, dims="group")
    return model


@factory(exact=plug_in.stored_poisson)
def plug_in_poisson(
    counts: DataLike, exposure: DataLike, *, covariates: DataLike = None
) -> pm.Model:
    """theta ~ Gamma(alpha, rate beta),  counts ~ Poisson(exposure · theta)"""
    data = inputs.rates(counts, exposure, covariates)
    with pm.Model(coords={"group": data.counts.index()}) as model:
        observed = pm.Data("counts", data.counts.array, dims="group")
        exposure = pm.Data("exposure", data.sizes.array, dims=data.sizes.dims_along("group"))
        if data.covariates is None:
            alpha, beta = _fitted_prior(GammaPoisson(data))
        else:
            table = centred_covariates(data.covariates, exposure)
            alpha, beta, shift = _fitted_regression(GammaPoissonRegression(data), table)
            beta = beta * pm.math.exp(-shift)
        theta = pm.Gamma("theta", alpha, beta, dims="group")
        pm.Poisson("obs", exposure * theta, observed=observed, dims="group")
    return model


def _fitted_prior(likelihood: CountLikelihood) -> tuple[Tensor, Tensor]:
    u, s = plug_in.best_count_prior(likelihood)
    _require_spread(s)
    alpha, beta = likelihood.parameters(np.array(u), np.array(s))
    return fitted("alpha", float(alpha)), fitted("beta", float(beta))


def _fitted_regression(regression: CountRegression, table: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The prior at the average covariates, and what they add to each group's linear predictor."""
    best = maximum(regression)
    _require_spread(best.s)
    alpha, beta = regression.parameters(best.b[0], np.array(best.s))
    slopes = pm.Data("slopes", regression.coefficients(best.b)[1:], dims="predictor")
    return fitted("alpha", float(alpha)), fitted("beta", float(beta)), (table * slopes).sum(axis=-1)


def _require_spread(spread: float) -> None:
    if spread == 0:
        raise InputError(
            "The fitted spread between groups is zero, so there is nothing to sample. Use "
            "method='full', which allows for not knowing the spread."
        )
