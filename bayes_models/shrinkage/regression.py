"""Shrinks counts with covariates, and estimates with Student-t errors under the normal prior."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from ..arrays import Array
from ..distributions.variables import describe
from ..exact.hierarchical.group_regression.likelihoods import CountRegression
from ..exact.hierarchical.group_regression.maximum import Expansion, climb, inverse, maximum
from ..exact.hierarchical.group_regression.model import Regression
from ..exact.hierarchical.group_regression.posterior import Known, Sampled, evidence
from ..exact.hierarchical.group_regression.sampling import restricted_maximum
from ..exact.hierarchical.plug_in import FITTED_METHOD
from ..formatting import IN_UNITS
from ..inputs.groups import Estimates
from .report import (
    Rows,
    from_interval,
    hyperparameter_rows,
    i_squared,
    row,
    shape_rows,
    slope_names,
)
from .tables import Columns, describe_many

#: So many groups of the highest leverage are described apart, as they may need more terms.
_APART = 100
#: Of an sd, for the table. The draws themselves are little more precise.
_TOLERANCE = 0.02


def shrink_regression(
    model: Regression, method: str, prob: float
) -> tuple[Columns, dict[str, Any]]:
    """The table's columns, and most of the rest of the result."""
    fit, b, s, parts = fit_regression(model, method)
    parts["log_marginal_likelihood"] = evidence(model, b, s)
    if isinstance(fit, Known):
        return describe(fit.posterior["theta"], prob), parts
    return _describe(fit, b, s, prob), parts


def fit_regression(
    model: Regression, method: str
) -> tuple[Known | Sampled, Array, float, dict[str, Any]]:
    """The fit, its typical coefficients and spread, and the parts of the result that follow."""
    fit: Known | Sampled
    if method == "full":
        fit = Sampled(model)
        b, spread = fit.draws.weights @ fit.draws.b, fit.posterior[model.names[1]]
        # As without covariates: the median for counts, and for tau the mean if it has one.
        median = isinstance(model, CountRegression) or not np.isfinite(spread.mean())
        s = float(spread.median() if median else spread.mean())
        summary = partial(_sampled_summary, fit)
    else:
        mode = restricted_maximum(model) if method == "reml" else maximum(model)
        b, s = mode.b, mode.s
        fit = Sampled(model, s) if method == "reml" else Known(model, b, s, FITTED_METHOD)
        summary = partial(_fitted_summary, model, mode, fit.population)

    beta = model.coefficients(b)
    hyperparameters: dict[str, Any] = {"mu": float(beta[0]), "tau": s}
    if isinstance(model, CountRegression):
        shapes = model.parameters(b[0], np.array(s)) if s else (np.inf, np.inf)
        hyperparameters = dict(zip(("alpha", "beta"), map(float, shapes), strict=True))
    parts = {
        "hyperparameters": hyperparameters,
        "posterior": fit.posterior,
        "population": fit.population,
        "_summary": summary,
    }
    if model.p > 1:
        hyperparameters["coefficients"] = beta
        names = ["intercept", *slope_names(model.data), f"residual {model.names[1]}"]
        parts["_printed"] = dict(zip(names, [*beta, s], strict=True))
    return fit, b, s, parts


def _describe(fit: Sampled, b: Array, s: float, prob: float) -> Columns:
    model, used, data = fit.model, fit.model.data.used, fit.model.data
    eta, features = model.design[model.rows] @ b, np.zeros((5, len(used)))
    width, variance = model.widths(eta, s, model.rows)
    features[:4, used] = model.raw() - eta, (model.raw() - eta) / width, variance, eta
    features[4] = (model.design[:-1] ** 2).sum(axis=1)
    apart = features[4] > np.sort(features[4])[-min(_APART, len(used))] + 1e-9
    columns = {name: np.zeros(len(used)) for name in IN_UNITS}
    known = np.zeros(len(used), dtype=bool)
    if isinstance(data, Estimates):
        known = data.errors == 0
        for name in ("mean", "lower", "upper"):
            columns[name][known] = data.x.array[known]
    for part in (used & apart, used & ~apart, ~used & ~known):
        if len(rows := np.flatnonzero(part)):
            found = describe_many(
                fit.theta, fit.cheaper(), rows, list(features), prob, _TOLERANCE, fit.reference
            )
            for name, values in found.items():
                columns[name][rows] = values
    return columns


def _sampled_summary(fit: Sampled, prob: float) -> Rows:
    model, b, s = fit.model, fit.draws.b, fit.draws.s
    if isinstance(model, CountRegression):
        derived = {"intercept": b @ model.to_beta[0]}
    else:
        derived = {"I2": i_squared(model.data)(s)}
    derived["pooled"] = model.mean(b[:, 0]).clip(max=1e300)
    rows = {name: row(fit.marginal(values), prob) for name, values in derived.items()}
    if isinstance(model, CountRegression):
        rows = shape_rows(map(fit.marginal, model.parameters(b[:, 0], s)), prob) | rows
    return (
        hyperparameter_rows(fit.posterior, prob) | rows | {"new_group": row(fit.population, prob)}
    )


def count_summary(
    make: Callable[[], CountRegression], b: float, s: float, population: Any, prob: float
) -> Rows:
    """The summary of a count model without covariates, whose maximum is known."""
    model = make()
    mode = climb(model, np.array([b, s**2]), prior=False, spread=False)
    return _fitted_summary(model, mode, population, prob)


def _fitted_summary(model: Regression, mode: Expansion, population: Any, prob: float) -> Rows:
    """Wald intervals on the link's scale, and the spread's profile likelihood interval."""
    z, covariance = special.ndtri((1 + prob) / 2), np.zeros_like(mode.curvature)
    free = slice(None if mode.s else -1)
    covariance[free, free] = inverse(mode.curvature[free, free])

    def wald(weights: Array, inverse_link: Any) -> Array:
        gradient, middle = np.append(weights, 0), weights @ mode.b
        ends = middle + np.array([-z, z]) * np.sqrt(gradient @ covariance @ gradient)
        with np.errstate(over="ignore"):
            return from_interval(float(inverse_link(middle)), inverse_link(ends), prob)

    location, spread = model.names
    ends, first = _profile_interval(model, mode, z), model.design[-1]
    rows = {
        location: wald(model.located, model.location.forward)
        + model.origin * np.array([1, 0, 1, 1])
    }
    rows |= {
        name: wald(x, np.array)
        for name, x in zip(slope_names(model.data), model.to_beta[1:], strict=True)
    }
    rows[spread] = from_interval(mode.s, ends, prob)
    if isinstance(model, CountRegression):
        if model.p > 1:
            rows["intercept"] = wald(model.to_beta[0], np.array)
        rows |= _fitted_shapes(model, mode, z * np.sqrt(covariance[0, 0]), ends, prob)
    else:
        share = i_squared(model.data)
        rows["I2"] = from_interval(float(share(mode.s)), share(ends), prob)
        if not model.tails:
            sd = np.sqrt(mode.s**2 + covariance[0, 0])
            population = stats.norm(model.mean(mode.b[0]), sd)
    return rows | {"pooled": wald(first, model.mean), "new_group": row(population, prob)}


@np.errstate(all="ignore")
def _fitted_shapes(
    model: CountRegression, mode: Expansion, reach: float, ends: Array, prob: float
) -> Rows:
    """Alpha and beta, whose logs have the location's and the spread's errors added in square."""
    located = np.log(model.parameters(mode.b[0] + np.array([0, reach]), np.ones(1)))
    rows = {}
    for name, (middle, moved) in zip(("alpha", "beta"), located, strict=True):
        at_estimate, *at_ends = middle - 2 * np.log([mode.s, ends[1], ends[0]])
        logs = at_estimate + [-1, 1] * np.hypot(at_ends - at_estimate, moved - middle)
        rows[name] = from_interval(np.exp(at_estimate), np.exp(logs if mode.s else at_ends), prob)
    return rows


def _profile_interval(model: Regression, mode: Expansion, z: float) -> Array:
    def excess(s: float) -> float:
        value = climb(model, np.append(mode.b, s**2), prior=False, spread=False).value
        return np.sqrt(2 * max(mode.value - value, 0)) - z

    step = (abs(mode.curvature[-1, -1]) + mode.gradient[-1] ** 2) ** -0.5
    ends = []
    for side in (-1, 1):
        inner = outer = mode.s
        for power in range(1, 40):
            inner, outer = outer, np.sqrt(max(mode.s**2 + side * step * 3**power, 0))
            if excess(outer) > 0:
                outer = optimize.brentq(excess, inner, outer, xtol=1e-5 * abs(outer - inner))
                break
            if outer == 0:
                break
        ends.append(outer)
    return np.array(ends)
