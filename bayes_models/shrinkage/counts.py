"""Shrinks proportions and rates, from their counts."""

from functools import partial

import numpy as np

from .. import inputs
from ..arrays import Array, DataLike
from ..exact.count_likelihoods import BetaBinomial, CountLikelihood, GammaPoisson
from ..exact.hierarchical_counts import CountBayes, frozen
from ..exact.plug_in import PlugIn, best_count_prior, count_known
from ..posterior.marginals import PointMass
from .result import TOO_NARROW, Shrinkage, build, labelled, one_of, pooled, warn
from .tables import describe, describe_many, distinct


def shrink_proportions(
    successes: DataLike, trials: DataLike, *, method: str = "full", prob: float = 0.95
) -> Shrinkage:
    """Better proportions for many groups, each of which borrows strength from the rest.

        theta ~ Beta(alpha, beta),  successes ~ Binomial(trials, theta)

    Parameters
    ----------
    successes
        One count per group. A Series' index names the groups.
    trials
        One number, or one per group. A group with none gets the population's distribution.
    method
        `"full"` is `hierarchical_binomial`, which allows for not knowing alpha and beta. `"ml"`
        fits them and takes them as known.
    prob
        The intervals' probability.

    Examples
    --------
    >>> shrink_proportions([0, 9, 50], [2, 20, 200]).table["mean"].round(2).tolist()
    [0.22, 0.4, 0.25]
    """
    likelihood = BetaBinomial(inputs.proportions(successes, trials))
    return _shrink(likelihood, "Beta", "binomial", method, prob, successes, trials)


def shrink_rates(
    counts: DataLike, exposure: DataLike = 1, *, method: str = "full", prob: float = 0.95
) -> Shrinkage:
    """Better rates for many groups, each of which borrows strength from the rest.

        theta ~ Gamma(alpha, rate beta),  counts ~ Poisson(exposure · theta)

    Parameters
    ----------
    counts
        The events in each group. A Series' index names the groups.
    exposure
        One number, or one per group. A group with none gets the population's distribution.
    method
        `"full"` is `hierarchical_poisson`, which allows for not knowing alpha and beta. `"ml"`
        fits them and takes them as known.
    prob
        The intervals' probability.

    Examples
    --------
    >>> shrink_rates([0, 9, 50], [1, 2, 20]).table["mean"].round(1).tolist()
    [1.4, 3.7, 2.5]
    """
    likelihood = GammaPoisson(inputs.rates(counts, exposure))
    return _shrink(likelihood, "Gamma", "poisson", method, prob, counts, exposure)


def _shrink(
    likelihood: CountLikelihood, prior: str, model: str, method: str, prob: float, *given: DataLike
) -> Shrinkage:
    full = one_of("method", method, ("full", "ml")) == "full"
    prob, data = inputs.probability("prob", prob), likelihood.data
    rows, back = distinct(data.counts.array, data.size)
    fit: CountBayes | PlugIn
    if full:
        fit = CountBayes(likelihood)
        middle = np.array(0.5), np.array(False)
        u = likelihood.pooled + float(np.sinh(fit.grid.location[0].quantile(*middle)))
        s = float(fit.grid.scale.value(fit.grid.curve.quantile(*middle)))
        columns, factory = _full_table(fit, rows, u, prob), "hierarchical_counts:hierarchical_"
    else:
        if data.used.sum() < 2:
            raise ValueError(
                f"Fitting the spread needs at least 2 groups with `{data.sizes.name}` above zero, "
                "and there is 1. Give more groups."
            )
        u, s = best_count_prior(likelihood)
        fit, factory = count_known(likelihood, u, s), "plug_in:plug_in_"
        if s == 0:
            warn(pooled("counts", TOO_NARROW))
    alpha, beta = likelihood.parameters(np.array(u), np.array(s)) if s else (np.inf, np.inf)
    if not full:
        gained, lost = (part[rows] for part in likelihood.increments())
        pooled_value = PointMass(np.full(len(rows), likelihood.mean(u)))
        columns = describe(
            frozen(likelihood, alpha + gained, beta + lost) if s else pooled_value, prob
        )

    arguments = {data.counts.name: data.counts, data.sizes.name: data.sizes}
    return Shrinkage(
        table=labelled({k: v[back] for k, v in columns.items()}, data.counts, *given),
        hyperparameters={"alpha": float(alpha), "beta": float(beta)},
        log_marginal_likelihood=float(likelihood(np.array(u), np.array(s))) + likelihood.constant(),
        posterior=fit.posterior,
        population=fit.population,
        _title=f"{prior} prior, {'full Bayes' if full else 'by ML'}",
        _prob=prob,
        _raw=data.counts.array / np.where(data.used, data.size, np.nan),
        _model=partial(build, factory + model, arguments, data.used),
    )


def _full_table(fit: CountBayes, rows: Array, u: float, prob: float) -> dict[str, Array]:
    data = fit.likelihood.data
    counts, size = data.counts.array, np.where(data.used, data.size, 1)
    residual = counts - size * fit.likelihood.mean(u)
    features = [size, residual, residual / np.sqrt(size), counts + 1 / (2 + size)]
    features += [counts - 1 / (2 + size), residual / size]
    used = data.used[rows]
    found = describe_many(fit.theta, fit.cheaper(), rows[used], features, prob, 1e-4)
    new = {} if used.all() else describe(fit.population, prob)
    columns = {name: np.full(len(rows), new.get(name, np.nan)) for name in found}
    for name, values in found.items():
        columns[name][used] = values
    return columns
