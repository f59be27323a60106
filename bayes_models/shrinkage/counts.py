"""Shrinkage of proportions (beta-binomial) and rates (gamma-Poisson), from their counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from .. import inputs
from ..arrays import Array, DataLike
from ..distributions.marginals import Marginal
from ..distributions.variables import describe
from ..exact.hierarchical.count_families import BetaBinomialFamily
from ..exact.hierarchical.count_likelihoods import BetaBinomial, CountLikelihood, GammaPoisson
from ..exact.hierarchical.counts import CountQuadratureFit
from ..exact.hierarchical.group_regression.likelihoods import (
    BetaBinomialRegression,
    CountRegression,
    GammaPoissonRegression,
)
from ..exact.hierarchical.plug_in import best_count_prior, count_plug_in, count_posteriors
from ..inputs.groups import Counts
from .cautions import warn_of_zero_spread
from .fitted import (
    FittedGroups,
    PriorDescription,
    RawEstimates,
    assemble,
    factory_arguments,
    title,
    users_index,
)
from .heavy_tails import HEAVY_TAILED, HeavyTailedPrior, PlainPrior, choose_prior, shrink_with_tails
from .regression import alpha_and_beta, shrink_regression
from .regression_report import plug_in_count_summary
from .report import full_count_summary
from .result import ASKED_FOR, Shrinkage
from .tables import Columns, by_counts, describe_many, fill

if TYPE_CHECKING:
    import pymc as pm

#: The error, in sds, that a large table may have by full Bayes. It is finer than a table prints.
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class _CountKind:
    """One family's likelihood in its two forms: summed over the groups, and group by group."""

    likelihood: type[CountLikelihood]
    regression: type[CountRegression]

    @property
    def is_binomial(self) -> bool:
        return isinstance(self.likelihood.family, BetaBinomialFamily)


_PROPORTIONS = _CountKind(BetaBinomial, BetaBinomialRegression)
_RATES = _CountKind(GammaPoisson, GammaPoissonRegression)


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
    return _shrink(_PROPORTIONS, data, prior, method, prob, (successes, trials, covariates))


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
    return _shrink(_RATES, data, prior, method, prob, (counts, exposure, covariates))


def _shrink(
    kind: _CountKind,
    data: Counts,
    prior: str,
    method: str,
    prob: float,
    arguments: Sequence[DataLike],
) -> Shrinkage:
    """`arguments` are the data as the user gave them, with their labels."""
    family = kind.likelihood.family
    plain = family.title.lower()
    prior = inputs.one_of("prior", prior, ("auto", plain, HEAVY_TAILED))
    method = inputs.one_of("method", method, ("full", "ml"))
    prob = inputs.probability("prob", prob)
    model = kind.regression(data)
    choice = PlainPrior(ASKED_FOR) if prior == plain else choose_prior(model, prior, family.title)
    if isinstance(choice, HeavyTailedPrior):
        fitted = shrink_with_tails(model, choice, method, prob)
        description = choice.description(method)
    else:
        fitted = _shrink_plain(kind, data, model, method, prob)
        build = partial(_model, kind, data, method)
        description = PriorDescription(plain, choice.reason, title(plain, method), build)
    raw = RawEstimates(
        users_index(data.counts, arguments),
        data.counts.array / np.where(data.used, data.size, np.nan),
        partial(_raw_interval, kind, data),
    )
    return assemble(fitted, description, raw, prob)


def _shrink_plain(
    kind: _CountKind, data: Counts, model: CountRegression, method: str, prob: float
) -> FittedGroups:
    if data.covariates is not None:
        fitted = shrink_regression(model, method, prob)
    elif method == "full":
        fitted = _full_bayes(kind.likelihood(data), prob)
    else:
        fitted = _maximum_likelihood(kind, data, prob)
    if fitted.hyperparameters["alpha"] == np.inf:
        warn_of_zero_spread("counts")
    return fitted


def _full_bayes(likelihood: CountLikelihood, prob: float) -> FittedGroups:
    fit = CountQuadratureFit(likelihood)
    u, s = fit.grid.medians()
    prior = alpha_and_beta(likelihood.family, u, s)
    describe_groups = partial(_describe_mixtures, fit, prior["alpha"], prior["beta"], prob)
    return FittedGroups(
        fit=fit,
        columns=_columns(likelihood, describe_groups, fit.population, prob),
        hyperparameters=prior,
        printed=prior,
        log_marginal_likelihood=likelihood.log_evidence(u, s),
        summary=partial(full_count_summary, fit),
    )


def _maximum_likelihood(kind: _CountKind, data: Counts, prob: float) -> FittedGroups:
    if data.used.sum() < 2:
        raise data.sizes.error(
            "Fitting the spread needs at least 2 groups with {it} above zero, "
            "and there is 1. Give more groups."
        )
    likelihood = kind.likelihood(data)
    u, s = best_count_prior(likelihood)
    fit = count_plug_in(likelihood, u, s)
    prior = alpha_and_beta(likelihood.family, u, s)

    def describe_groups(to_alpha: Array, to_beta: Array) -> Columns:
        return describe(count_posteriors(likelihood.family, u, s, to_alpha, to_beta), prob)

    return FittedGroups(
        fit=fit,
        columns=_columns(likelihood, describe_groups, fit.population, prob),
        hyperparameters=prior,
        printed=prior,
        log_marginal_likelihood=likelihood.log_evidence(u, s),
        summary=partial(plug_in_count_summary, kind.regression, data, u, s, fit.population),
    )


def _columns(
    likelihood: CountLikelihood,
    describe_groups: Callable[[Array, Array], Columns],
    population: Marginal,
    prob: float,
) -> Columns:
    """The table, in which a group without data has the population's distribution."""
    used = likelihood.data.used
    to_alpha, to_beta = likelihood.increments()
    with_data = by_counts(describe_groups, to_alpha[used], to_beta[used])
    if used.all():
        return with_data
    without_data = describe(population, prob)
    columns = {name: np.full(len(used), value) for name, value in without_data.items()}
    fill(columns, used, with_data)
    return columns


def _describe_mixtures(
    fit: CountQuadratureFit, alpha: float, beta: float, prob: float, to_alpha: Array, to_beta: Array
) -> Columns:
    """`alpha` and `beta` are those of a typical prior, against which a group may be extreme."""
    expected = to_beta * alpha / beta
    excess = to_alpha - expected
    # The small terms break ties in the count, by the size in each direction.
    tie_breaker = 1 / (2 + to_beta)
    features = [
        to_alpha + tie_breaker,
        to_alpha - tie_breaker,
        to_beta,
        (alpha + to_alpha) / (beta + to_beta) - alpha / beta,
        excess,
        excess / np.sqrt(to_alpha + expected),
    ]
    cheaper = (fit.mixture(nodes, to_alpha, to_beta) for nodes in fit.grid.cheaper())
    full = fit.mixture(fit.grid.nodes, to_alpha, to_beta)
    return describe_many(full, cheaper, full.rows, features, prob, _TOLERANCE)


def _raw_interval(kind: _CountKind, data: Counts, prob: float) -> tuple[Array, Array]:
    """Wilson's score interval, and its counterpart for a Poisson count."""
    k = data.counts.array
    size = np.where(data.used, data.size, np.nan)
    z_squared = special.ndtri((1 + prob) / 2) ** 2
    variance = k * (1 - k / size) if kind.is_binomial else k
    divisor = size + z_squared if kind.is_binomial else size
    middle = k + z_squared / 2
    margin = np.sqrt(z_squared * (variance + z_squared / 4))
    return (middle - margin) / divisor, (middle + margin) / divisor


def _model(kind: _CountKind, data: Counts, method: str) -> "pm.Model":
    # PyMC is slow to import, and only `Shrinkage.model` needs it.
    from ..models.hierarchical_counts import hierarchical_binomial, hierarchical_poisson
    from ..models.plug_in import plug_in_binomial, plug_in_poisson

    given = {values.name: values for values in (data.counts, data.sizes, data.covariates) if values}
    arguments = factory_arguments(given, data.used)
    if method == "full":
        return (hierarchical_binomial if kind.is_binomial else hierarchical_poisson)(**arguments)
    return (plug_in_binomial if kind.is_binomial else plug_in_poisson)(**arguments)
