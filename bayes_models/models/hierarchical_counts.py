"""Hierarchical models for counts: the groups' Beta or Gamma prior has priors of its own."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .. import inputs
from ..arrays import Array, DataLike
from ..graph import priors, stable_densities
from ..graph.containers import as_trials, container, new_model, whole
from ..graph.non_centred import NonCentredBeta, NonCentredGamma
from ..graph.provenance import record


def hierarchical_binomial(
    successes: DataLike, trials: DataLike, *, centered: bool | None = None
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
    centered
        Whether NUTS moves `theta` itself, or its distance from `mu` in units of the spread. By
        default it does the first only if the groups plainly differ. The posterior is the same.

    Examples
    --------
    >>> hierarchical_binomial([2, 9, 5, 12], 20).free_RVs
    [mu, spread, theta]
    """
    data = inputs.proportions(successes, trials)
    hits, tries = data.counts.array[data.used], data.size[data.used]
    pooled = hits.sum() / tries.sum()
    moves = _moves(centered, hits, tries * pooled, 1 - pooled, NonCentredBeta())
    with new_model() as model:
        observed, n = container(data.counts, "group"), container(data.sizes, "group")
        mu = pm.Beta("mu", 1, 1)
        spread = priors.power_law("spread", power=0, start=0.3)
        theta = stable_densities.Beta(
            "theta", mu / spread**2, (1 - mu) / spread**2, dims="group", **moves
        )
        pm.Binomial("obs", as_trials(n), theta, observed=whole(observed), dims="group")
    return record(model, hierarchical_binomial, centered=centered)


def hierarchical_poisson(
    counts: DataLike, exposure: DataLike = 1, *, centered: bool | None = None
) -> pm.Model:
    """Many rates, from groups whose true values share a Gamma distribution.

        log_mu ~ flat,  cv ~ HalfCauchy(1),  alpha = 1 / cv²,  beta = alpha / exp(log_mu),
        theta ~ Gamma(alpha, rate beta),  counts ~ Poisson(exposure · theta)

    exp(log_mu) is the rates' mean, and `cv` their sd as a share of it.

    Parameters
    ----------
    counts
        The events in each group. A Series' index names the groups.
    exposure
        One number, or one per group.
    centered
        Whether NUTS moves `theta` itself, or its distance from the mean in units of the spread. By
        default it does the first only if the groups plainly differ. The posterior is the same.

    Examples
    --------
    >>> hierarchical_poisson([2, 9, 5, 22], [1, 2, 2, 3]).free_RVs
    [log_mu, cv, theta]
    """
    data = inputs.rates(counts, exposure)
    events, sizes = data.counts.array[data.used], data.size[data.used]
    pooled = events.sum() / sizes.sum()
    moves = _moves(centered, events, sizes * pooled, 1, NonCentredGamma())
    with new_model() as model:
        observed, size = container(data.counts, "group"), container(data.sizes, "group")
        log_mu = priors.flat("log_mu", start=np.log(pooled))
        cv = pm.HalfCauchy("cv", 1)
        theta = stable_densities.Gamma(
            "theta", 1 / cv**2, pt.exp(-log_mu) / cv**2, dims="group", **moves
        )
        pm.Poisson("obs", size * theta, observed=whole(observed), dims="group")
    return record(model, hierarchical_poisson, centered=centered)


def _moves(
    centered: bool | None, counts: Array, expected: Array, dispersion: float, transform: Any
) -> dict[str, Any]:
    """The keyword that sets how NUTS moves `theta`."""
    if centered is None:
        # Where Pearson's statistic leaves room for a spread near zero, `theta` lies in a funnel.
        pearson = np.sum((counts - expected) ** 2 / expected) / dispersion
        centered = pearson > 2 * len(counts) + 4 * np.sqrt(2 * len(counts))
    return {} if centered else {"default_transform": transform}
