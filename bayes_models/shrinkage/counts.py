"""Shrinkage of proportions (beta-binomial) and rates (gamma-Poisson), from their counts."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from .. import inputs
from ..arrays import Array, DataLike
from ..distributions.marginals import PointMass
from ..distributions.variables import describe
from ..exact.hierarchical.count_likelihoods import BetaBinomial, CountLikelihood, GammaPoisson
from ..exact.hierarchical.counts import CountBayes
from ..exact.hierarchical.group_regression.likelihoods import (
    BetaBinomialRegression,
    CountRegression,
    GammaPoissonRegression,
)
from ..exact.hierarchical.plug_in import PlugIn, best_count_prior, count_known
from ..inputs.groups import Counts
from .heavy_tails import HEAVY_TAILED, NO_MAIN_SPREAD, Choice, choose_prior, shrink_with_tails
from .regression import count_summary, shrink_regression
from .report import full_count_summary
from .result import (
    ASKED_FOR,
    TOO_NARROW,
    Shrinkage,
    factory_arguments,
    labelled,
    warn,
    zero_spread_warning,
)
from .tables import Columns, by_counts, describe_many


def shrink_proportions(
    successes: DataLike,
    trials: DataLike,
    *,
    covariates: DataLike = None,
    prior: str = "auto",
    method: str = "full",
    prob: float = 0.95,
) -> Shrinkage:
    """Better proportions for many groups, each of which borrows strength from the rest.

        theta ~ Beta(alpha, beta),  successes ~ Binomial(trials, theta)

    Parameters
    ----------
    successes
        One count per group. A Series' index names the groups.
    trials
        One number, or one per group. A group with none gets the population's distribution.
    covariates
        One predictor of the prior's mean, on the logit scale, or a table of them. An intercept is
        added, and alpha + beta is the same for all groups. Text and categoricals are factors.
    prior
        `"auto"` is `"beta"` unless the data reject that, and then `"heavy-tailed"`: a Beta
        with a few far components added, so that a clear effect is not shrunk away.
    method
        `"full"` is `hierarchical_binomial`, which allows for not knowing alpha and beta. `"ml"`
        fits them and takes them as known.
    prob
        The intervals' probability.

    Returns
    -------
    Shrinkage
        Its `table` has each group's posterior mean, sd and interval. `prior` and `prior_reason`
        say which prior was used, and why.

    References
    ----------
    Gelman, A. et al. (2014). Bayesian Data Analysis, 3rd edition, section 5.3.

    Examples
    --------
    >>> shrink_proportions([0, 9, 50], [2, 20, 200]).table["mean"].round(2).tolist()
    [0.22, 0.4, 0.25]
    """
    data = inputs.proportions(successes, trials, covariates)
    return _shrink(data, True, prior, method, prob, successes, trials, covariates)


def shrink_rates(
    counts: DataLike,
    exposure: DataLike = 1,
    *,
    covariates: DataLike = None,
    prior: str = "auto",
    method: str = "full",
    prob: float = 0.95,
) -> Shrinkage:
    """Better rates for many groups, each of which borrows strength from the rest.

        theta ~ Gamma(alpha, rate beta),  counts ~ Poisson(exposure · theta)

    Parameters
    ----------
    counts
        The events in each group. A Series' index names the groups.
    exposure
        One number, or one per group. A group with none gets the population's distribution.
    covariates
        One predictor of the prior's mean, on the log scale, or a table of them. An intercept is
        added, and alpha is the same for all groups. Text and categoricals are factors.
    prior
        `"auto"` is `"gamma"` unless the data reject that, and then `"heavy-tailed"`: a Gamma
        with a few far components added, so that a clear effect is not shrunk away.
    method
        `"full"` is `hierarchical_poisson`, which allows for not knowing alpha and beta. `"ml"`
        fits them and takes them as known.
    prob
        The intervals' probability.

    Returns
    -------
    Shrinkage
        Its `table` has each group's posterior mean, sd and interval. `prior` and `prior_reason`
        say which prior was used, and why.

    Examples
    --------
    >>> shrink_rates([0, 9, 50], [1, 2, 20]).table["mean"].round(1).tolist()
    [1.1, 3.9, 2.5]
    """
    data = inputs.rates(counts, exposure, covariates)
    return _shrink(data, False, prior, method, prob, counts, exposure, covariates)


def _shrink(
    data: Counts, binomial: bool, prior: str, method: str, prob: float, *given: DataLike
) -> Shrinkage:
    family = "Beta" if binomial else "Gamma"
    prior = inputs.one_of("prior", prior, ("auto", family.lower(), HEAVY_TAILED))
    method = inputs.one_of("method", method, ("full", "ml"))
    full = method == "full"
    prob = inputs.probability("prob", prob)
    regression = BetaBinomialRegression if binomial else GammaPoissonRegression
    model = regression(data)
    choice = Choice(ASKED_FOR) if prior == family.lower() else choose_prior(model, prior, family)
    if choice.tails:
        columns, parts = shrink_with_tails(model, *choice.tails, method, prob)
    elif data.covariates is None:
        likelihood = (BetaBinomial if binomial else GammaPoisson)(data)
        columns, parts = _without_covariates(likelihood, regression, full, prob)
    else:
        columns, parts = shrink_regression(model, method, prob)
    if parts["hyperparameters"]["alpha"] == np.inf:
        warn(NO_MAIN_SPREAD if choice.tails else zero_spread_warning("counts", TOO_NARROW))
    plain: dict[str, Any] = {
        "prior": family.lower(),
        "_title": f"{family} prior, {'full Bayes' if full else 'by ML'}",
        "_model": partial(_model, data, binomial, full),
    }
    return Shrinkage(
        labelled(columns, data.counts, *given),
        prior_reason=choice.reason,
        _prob=prob,
        _raw=data.counts.array / np.where(data.used, data.size, np.nan),
        _raw_interval=partial(_raw_interval, data, binomial),
        **(plain | parts),
    )


def _raw_interval(data: Counts, binomial: bool, prob: float) -> tuple[Array, Array]:
    """Wilson's score interval, and its counterpart for a Poisson count."""
    k, size = data.counts.array, np.where(data.used, data.size, np.nan)
    square = special.ndtri((1 + prob) / 2) ** 2
    reach = np.sqrt(square * (k * (1 - binomial * k / size) + square / 4))
    size = size + binomial * square
    return (k + square / 2 - reach) / size, (k + square / 2 + reach) / size


def _without_covariates(
    likelihood: CountLikelihood, regression: type[CountRegression], full: bool, prob: float
) -> tuple[Columns, dict[str, Any]]:
    data = likelihood.data
    fit: CountBayes | PlugIn
    if full:
        fit = CountBayes(likelihood)
        summary = partial(full_count_summary, fit)
        middle = np.array(0.5), np.array(False)
        u = likelihood.pooled + float(np.sinh(fit.grid.location[0].quantile(*middle)))
        s = float(fit.grid.transform.forward(fit.grid.curve.quantile(*middle)))
    else:
        if data.used.sum() < 2:
            raise data.sizes.error(
                "Fitting the spread needs at least 2 groups with {it} above zero, "
                "and there is 1. Give more groups."
            )
        u, s = best_count_prior(likelihood)
        fit = count_known(likelihood, u, s)
        summary = partial(count_summary, partial(regression, data), u, s, fit.population)
    alpha, beta = likelihood.parameters(np.array(u), np.array(s)) if s else (np.inf, np.inf)

    def describe_groups(gained: Array, lost: Array) -> Columns:
        if isinstance(fit, CountBayes):
            return _describe_mixtures(fit, gained, lost, float(alpha), float(beta), prob)
        if s == 0:
            return describe(PointMass(np.full(len(gained), likelihood.mean(u))), prob)
        return describe(likelihood.family(alpha, beta).update(gained, lost).marginal(), prob)

    columns = by_counts(describe_groups, *(part[data.used] for part in likelihood.increments()))
    if not data.used.all():
        for name, value in describe(fit.population, prob).items():
            fitted, columns[name] = columns[name], np.full(len(data.used), value)
            columns[name][data.used] = fitted
    return columns, {
        "hyperparameters": {"alpha": float(alpha), "beta": float(beta)},
        "log_marginal_likelihood": float(likelihood(np.array(u), np.array(s)))
        + likelihood.constant(),
        "posterior": fit.posterior,
        "population": fit.population,
        "_summary": summary,
    }


def _model(data: Counts, binomial: bool, full: bool) -> Any:
    # PyMC is slow to import, and only `Shrinkage.model` needs it.
    from ..models.hierarchical_counts import hierarchical_binomial, hierarchical_poisson
    from ..models.plug_in import plug_in_binomial, plug_in_poisson

    arguments = factory_arguments(
        {v.name: v for v in (data.counts, data.sizes, data.covariates) if v}, data.used
    )
    if full:
        return (hierarchical_binomial if binomial else hierarchical_poisson)(**arguments)
    return (plug_in_binomial if binomial else plug_in_poisson)(**arguments)


def _describe_mixtures(
    fit: CountBayes, gained: Array, lost: Array, alpha: float, beta: float, prob: float
) -> Columns:
    # What a group says of the prior's location, with and without regard to its size.
    shift = (alpha + gained) / (beta + lost) - alpha / beta
    excess = gained - lost * alpha / beta
    features = [gained + 1 / (2 + lost), gained - 1 / (2 + lost), lost, shift, excess]
    features.append(excess / np.sqrt(gained + lost * alpha / beta))
    cheaper = (fit.mixture(nodes, gained, lost) for nodes in fit.grid.cheaper())
    full = fit.mixture(fit.grid.nodes, gained, lost)
    return describe_many(full, cheaper, full.rows, features, prob, 1e-4)
