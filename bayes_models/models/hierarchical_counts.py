"""Hierarchical models for counts: the groups' Beta or Gamma prior has priors of its own."""

import numpy as np
import pymc as pm
from pymc.logprob.transforms import Transform

from .. import inputs
from ..arrays import Array, DataLike
from ..exact.hierarchical.group_regression.likelihoods import (
    BetaBinomialRegression,
    CountRegression,
    GammaPoissonRegression,
)
from ..exact.hierarchical.group_regression.maximum import maximum
from .groups import centred_covariates
from .support import priors, stable_densities
from .support.containers import as_integers
from .support.factory import factory
from .support.non_centred import NonCentredBeta, NonCentredGamma

#: Groups plainly differ if Pearson's statistic shows this many times the variance of sampling
#: alone. Their own data then says at least as much about them as the prior does.
_PLAIN_OVERDISPERSION = 2
#: The statistic must pass that by this many of its sds, so that chance rarely decides.
_MARGIN_IN_SDS = 4


@factory()
def hierarchical_binomial(
    successes: DataLike,
    trials: DataLike,
    *,
    covariates: DataLike = None,
    centered: bool | None = None,
    name: str | None = None,
) -> pm.Model:
    """Many proportions, from groups whose true values share a Beta distribution.

        mu ~ Uniform(0, 1),  spread ~ flat,  alpha = mu / spread²,  beta = (1 − mu) / spread²,
        theta ~ Beta(alpha, beta),  successes ~ Binomial(trials, theta)

    That is the density (alpha + beta)^(−5/2) of Gelman et al., Bayesian Data Analysis, section 5.3.

    Parameters
    ----------
    successes
        One count per group. A Series' index names the groups.
    trials
        One number, or one per group.
    covariates
        Predictors of the logit of the Beta's mean, which is `mu` at their average. Their `slopes`
        have flat priors. Text columns are factors.
    centered
        Whether NUTS samples `theta` itself, or a non-centred parameterisation, which avoids a
        funnel. By default it does the first only if the groups plainly differ.
    name
        Build the model as a part of the current one, with variables `name::variable`.

    Returns
    -------
    pm.Model
        With `mu`, `spread`, any `slopes`, and `theta` over the dim `group`.

    Examples
    --------
    >>> hierarchical_binomial([2, 9, 5, 12], 20).free_RVs
    [mu, spread, theta]
    """
    data = inputs.proportions(successes, trials, covariates)
    hits = data.counts.array[data.used]
    tries = data.size[data.used]
    pooled = hits.sum() / tries.sum() if covariates is None else _fit(BetaBinomialRegression(data))
    transform = _transform(centered, hits, tries * pooled, 1 - pooled, NonCentredBeta())
    with pm.Model(coords={"group": data.counts.index()}) as model:
        mu = pm.Beta("mu", 1, 1)
        spread = priors.PowerLaw("spread", 0, start=0.3)
        observed = pm.Data("successes", data.counts.array, dims="group")
        n = pm.Data("trials", data.sizes.array, dims=data.sizes.dims_along("group"))
        mean = mu
        if data.covariates is not None:
            table = centred_covariates(data.covariates, n)
            shift = (table * pm.Flat("slopes", dims="predictor")).sum(axis=-1)
            mean = pm.math.invlogit(pm.math.logit(mu) + shift)
        alpha, beta = mean / spread**2, (1 - mean) / spread**2
        theta = stable_densities.StableBeta("theta", alpha, beta, dims="group", **transform)
        pm.Binomial("obs", as_integers(n), theta, observed=observed, dims="group")
    return model


@factory()
def hierarchical_poisson(
    counts: DataLike,
    exposure: DataLike = 1,
    *,
    covariates: DataLike = None,
    centered: bool | None = None,
    name: str | None = None,
) -> pm.Model:
    """Many rates, from groups whose true values share a Gamma distribution.

        log_mu ~ flat,  cv ~ HalfCauchy(1),  alpha = 1 / cv²,  beta = alpha / exp(log_mu),
        theta ~ Gamma(alpha, rate beta),  counts ~ Poisson(exposure · theta)

    exp(log_mu) is the rates' mean, and `cv` their sd as a fraction of it.

    Parameters
    ----------
    counts
        The events in each group. A Series' index names the groups.
    exposure
        One number, or one per group.
    covariates
        Predictors of the log of the Gamma's mean, which is `log_mu` at their average. Their
        `slopes` have flat priors. Text columns are factors.
    centered
        Whether NUTS samples `theta` itself, or a non-centred parameterisation, which avoids a
        funnel. By default it does the first only if the groups plainly differ.
    name
        Build the model as a part of the current one, with variables `name::variable`.

    Returns
    -------
    pm.Model
        With `log_mu`, `cv`, any `slopes`, and `theta` over the dim `group`.

    Examples
    --------
    >>> hierarchical_poisson([2, 9, 5, 22], [1, 2, 2, 3]).free_RVs
    [log_mu, cv, theta]
    """
    data = inputs.rates(counts, exposure, covariates)
    events = data.counts.array[data.used]
    sizes = data.size[data.used]
    pooled = events.sum() / sizes.sum()
    rates = pooled if covariates is None else _fit(GammaPoissonRegression(data))
    transform = _transform(centered, events, sizes * rates, 1, NonCentredGamma())
    with pm.Model(coords={"group": data.counts.index()}) as model:
        log_mu = priors.Flat("log_mu", start=np.log(pooled))
        cv = pm.HalfCauchy("cv", 1)
        observed = pm.Data("counts", data.counts.array, dims="group")
        exposure = pm.Data("exposure", data.sizes.array, dims=data.sizes.dims_along("group"))
        log_mean = log_mu
        if data.covariates is not None:
            table = centred_covariates(data.covariates, exposure)
            log_mean = log_mu + (table * pm.Flat("slopes", dims="predictor")).sum(axis=-1)
        alpha, beta = 1 / cv**2, pm.math.exp(-log_mean) / cv**2
        theta = stable_densities.StableGamma("theta", alpha, beta, dims="group", **transform)
        pm.Poisson("obs", exposure * theta, observed=observed, dims="group")
    return model


def _fit(regression: CountRegression) -> Array:
    """Each group's mean, as the covariates predict it."""
    return regression.mean(regression.design[regression.rows] @ maximum(regression).b)


def _transform(
    centered: bool | None,
    counts: Array,
    expected: Array,
    dispersion: Array | float,
    transform: Transform,
) -> dict[str, Transform]:
    """The keyword that gives `theta` a non-centred parameterisation, where it needs one."""
    if centered is None:
        # Where Pearson's statistic leaves room for a spread near zero, `theta` lies in a funnel.
        # With no spread, the statistic of n groups has about the mean n and the variance 2n.
        pearson = np.sum((counts - expected) ** 2 / expected / dispersion)
        n = len(counts)
        centered = pearson > _PLAIN_OVERDISPERSION * n + _MARGIN_IN_SDS * np.sqrt(2 * n)
    return {} if centered else {"default_transform": transform}
