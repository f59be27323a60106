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
from ..graph.containers import Tensor, as_trials, container, fitted, new_model, whole
from ..graph.provenance import record


def plug_in_normal(
    x: DataLike, se: DataLike, *, covariates: DataLike = None, restricted: bool
) -> pm.Model:
    """theta ~ Normal(mu + covariates · slopes, tau²). If `restricted`, only `tau` is fitted."""
    data = inputs.estimates(x, se, covariates)
    own, tau = NormalGroups(data).best(restricted=restricted)
    _require_spread(tau)
    with new_model() as model:
        observed, noise = container(data.x, "group"), container(data.se, "group")
        line = priors.flat("mu", start=own[0]) if restricted else fitted("mu", own[0])
        if data.covariates is not None:
            table = container(data.covariates, "group", "predictor")
            if restricted:
                slopes = pm.Flat("slopes", dims="predictor")
            else:
                slopes = pm.Data("slopes", own[1:], dims="predictor")
            line = line + (table * slopes).sum(axis=-1)
        theta = pm.Normal("theta", line, fitted("tau", tau), dims="group")
        pm.Normal("obs", theta, noise, observed=observed, dims="group")
    return record(model, plug_in_normal, twin=plug_in.stored_normal, restricted=restricted)


def plug_in_binomial(successes: DataLike, trials: DataLike) -> pm.Model:
    """theta ~ Beta(alpha, beta),  successes ~ Binomial(trials, theta)"""
    data = inputs.proportions(successes, trials)
    with new_model() as model:
        observed, n = container(data.counts, "group"), container(data.sizes, "group")
        theta = pm.Beta("theta", *_fitted_prior(BetaBinomial(data)), dims="group")
        pm.Binomial("obs", as_trials(n), theta, observed=whole(observed), dims="group")
    return record(model, plug_in_binomial, twin=plug_in.stored_binomial)


def plug_in_poisson(counts: DataLike, exposure: DataLike) -> pm.Model:
    """theta ~ Gamma(alpha, rate beta),  counts ~ Poisson(exposure · theta)"""
    data = inputs.rates(counts, exposure)
    with new_model() as model:
        observed, size = container(data.counts, "group"), container(data.sizes, "group")
        theta = pm.Gamma("theta", *_fitted_prior(GammaPoisson(data)), dims="group")
        pm.Poisson("obs", size * theta, observed=whole(observed), dims="group")
    return record(model, plug_in_poisson, twin=plug_in.stored_poisson)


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
