"""Shrinks counts with covariates, and estimates with Student-t errors under the normal prior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from ..arrays import Array
from ..distributions.variables import describe
from ..exact.hierarchical.count_families import CountFamily
from ..exact.hierarchical.group_regression.likelihoods import CountRegression
from ..exact.hierarchical.group_regression.maximum import maximum
from ..exact.hierarchical.group_regression.model import Regression
from ..exact.hierarchical.group_regression.posterior import (
    PlugInRegressionFit,
    SampledRegressionFit,
    log_evidence,
)
from ..exact.hierarchical.group_regression.sampling import restricted_maximum
from .fitted import FittedGroups, Hyperparameters
from .regression_report import maximum_summary, sampled_summary
from .report import Rows, printed_coefficients, typical
from .tables import Columns, describe_many, exact_groups, fill, starting_columns

RegressionFit: TypeAlias = PlugInRegressionFit | SampledRegressionFit

#: So many groups of the highest leverage are described apart, as they may need more terms.
_APART = 100
#: Leverages that differ by less are tied, like those of the groups in one level of a factor.
_TIED = 1e-9
#: The table's error, in sds. The draws themselves are little more precise.
_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class RegressionEstimate:
    """A fit, and the typical coefficients `b` and spread `s` by which a result reports it."""

    model: Regression
    fit: RegressionFit
    b: Array
    s: float
    summary: Callable[[float], Rows]

    @property
    def hyperparameters(self) -> Hyperparameters:
        if self.model.p == 1:
            return self._prior
        return {**self._prior, "coefficients": self.model.coefficients(self.b)}

    @property
    def printed(self) -> dict[str, float]:
        model = self.model
        if model.p == 1:
            return self._prior
        return printed_coefficients(model.data, model.coefficients(self.b), model.names[1], self.s)

    @property
    def log_marginal_likelihood(self) -> float:
        if isinstance(self.fit, PlugInRegressionFit):
            return self.fit.log_evidence
        return log_evidence(self.model, self.b, self.s)

    @property
    def _prior(self) -> dict[str, float]:
        if isinstance(self.model, CountRegression):
            return alpha_and_beta(self.model.family, self.b[0], self.s)
        return {"mu": float(self.model.coefficients(self.b)[0]), "tau": self.s}


def alpha_and_beta(family: CountFamily, u: float, s: float) -> dict[str, float]:
    """A count prior's parameters, which are infinite where its spread is zero."""
    if s == 0:
        return {"alpha": np.inf, "beta": np.inf}
    alpha, beta = family.parameters(np.array(u), np.array(s))
    return {"alpha": float(alpha), "beta": float(beta)}


def shrink_regression(model: Regression, method: str, prob: float) -> FittedGroups:
    estimate = fit_regression(model, method)
    fit = estimate.fit
    if isinstance(fit, PlugInRegressionFit):
        columns = describe(fit.posterior["theta"], prob)
    else:
        columns = _describe_sampled(fit, estimate.b, estimate.s, prob)
    return FittedGroups(
        fit=fit,
        columns=columns,
        hyperparameters=estimate.hyperparameters,
        printed=estimate.printed,
        log_marginal_likelihood=estimate.log_marginal_likelihood,
        summary=estimate.summary,
    )


def fit_regression(model: Regression, method: str) -> RegressionEstimate:
    """By full Bayes, REML or ML."""
    if method == "full":
        return _full_bayes(model)
    fit: RegressionFit
    if method == "reml":
        mode = restricted_maximum(model)
        fit = SampledRegressionFit(model, mode.s)
    else:
        mode = maximum(model)
        fit = PlugInRegressionFit(model, mode.b, mode.s)
    summary = partial(maximum_summary, model, mode, fit.population)
    return RegressionEstimate(model, fit, mode.b, mode.s, summary)


def _full_bayes(model: Regression) -> RegressionEstimate:
    fit = SampledRegressionFit(model)
    b = fit.draws.weights @ fit.draws.b
    spread = fit.posterior[model.names[1]]
    # As without covariates: the median for counts, and for tau the mean if it has one.
    s = spread.median() if isinstance(model, CountRegression) else typical(spread)
    return RegressionEstimate(model, fit, b, float(s), partial(sampled_summary, fit))


def _describe_sampled(fit: SampledRegressionFit, b: Array, s: float, prob: float) -> Columns:
    model = fit.model
    used = model.data.used
    leverage = (model.design[:-1] ** 2).sum(axis=1)
    features = [*_data_features(model, b, s), leverage]
    apart = leverage > np.sort(leverage)[-min(_APART, len(used))] + _TIED
    columns = starting_columns(model.data)
    for part in (used & apart, used & ~apart, ~used & ~exact_groups(model.data)):
        rows = np.flatnonzero(part)
        if len(rows):
            described = describe_many(
                fit.theta, fit.cheaper(), rows, features, prob, _TOLERANCE, fit.precise_theta
            )
            fill(columns, rows, described)
    return columns


def _data_features(model: Regression, b: Array, s: float) -> Array:
    """Each group's residual, that in sds, its variance and its predictor. Zeros without data."""
    eta = model.design[model.rows] @ b
    residual = model.raw() - eta
    width, variance = model.widths(eta, s, model.rows)
    features = np.zeros((4, len(model.data.used)))
    features[:, model.rows] = residual, residual / width, variance, eta
    return features
