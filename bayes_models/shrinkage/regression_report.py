"""The rows of `summary()` for a regression: from its draws, or from its likelihood's maximum."""

import numpy as np
from scipy import optimize, special, stats

from ..arrays import Array, Function
from ..distributions.marginals import Marginal
from ..exact.hierarchical.group_regression.likelihoods import CountRegression, StudentRegression
from ..exact.hierarchical.group_regression.maximum import Expansion, climb, inverse
from ..exact.hierarchical.group_regression.model import Regression
from ..exact.hierarchical.group_regression.posterior import SampledRegressionFit
from ..inputs.groups import Counts
from .report import (
    Rows,
    from_interval,
    hyperparameter_rows,
    i_squared,
    row,
    shape_rows,
    slope_names,
)
from .tables import LOCATED

#: The search for an end of a profile interval triples its step, up to so many times. By then it
#: has gone 1e18 sds.
_MOST_TRIPLINGS = 39
#: The end is then found to this share of the last step, which is finer than a summary prints.
_PROFILE_TOLERANCE = 1e-5


def sampled_summary(fit: SampledRegressionFit, prob: float) -> Rows:
    model = fit.model
    b, s = fit.draws.b, fit.draws.s
    rows = hyperparameter_rows(fit.posterior, prob)
    if isinstance(model, CountRegression):
        alpha, beta = model.parameters(b[:, 0], s)
        rows |= shape_rows(fit.marginal(alpha), fit.marginal(beta), prob)
        rows["intercept"] = row(fit.marginal(b @ model.to_beta[0]), prob)
    elif isinstance(model, StudentRegression):
        rows["I2"] = row(fit.marginal(i_squared(model.data)(s)), prob)
    rows["pooled"] = row(fit.marginal(model.mean(b[:, 0]).clip(max=1e300)), prob)
    rows["new_group"] = row(fit.population, prob)
    return rows


def plug_in_count_summary(
    regression: type[CountRegression],
    data: Counts,
    u: float,
    s: float,
    population: Marginal,
    prob: float,
) -> Rows:
    """For a count model without covariates, whose best location and spread are given."""
    model = regression(data)
    mode = climb(model, np.array([u, s**2]), prior=False, spread=False)
    return maximum_summary(model, mode, population, prob)


def maximum_summary(model: Regression, mode: Expansion, population: Marginal, prob: float) -> Rows:
    """Wald intervals on the link's scale, and the spread's profile likelihood interval."""
    z = special.ndtri((1 + prob) / 2)
    covariance = _coefficient_covariance(mode)

    def wald(contrast: Array, inverse_link: Function = np.asarray) -> Array:
        middle = contrast @ mode.b
        ends = middle + np.array([-z, z]) * np.sqrt(contrast @ covariance @ contrast)
        with np.errstate(over="ignore"):
            return from_interval(float(inverse_link(middle)), inverse_link(ends), prob)

    location, spread = model.names
    rows = {location: wald(model.located, model.location.forward)}
    rows[location][LOCATED] += model.origin
    for name, contrast in zip(slope_names(model.data), model.to_beta[1:], strict=True):
        rows[name] = wald(contrast)
    spread_ends = _profile_interval(model, mode, z)
    rows[spread] = from_interval(mode.s, spread_ends, prob)
    if isinstance(model, CountRegression):
        if model.p > 1:
            rows["intercept"] = wald(model.to_beta[0])
        rows |= _alpha_and_beta_rows(model, mode, z * np.sqrt(covariance[0, 0]), spread_ends, prob)
    elif isinstance(model, StudentRegression):
        share = i_squared(model.data)
        rows["I2"] = from_interval(float(share(mode.s)), share(spread_ends), prob)
        if not model.tails:
            # The prediction interval allows for the error of the mean.
            population = stats.norm(model.mean(mode.b[0]), np.sqrt(mode.s**2 + covariance[0, 0]))
    rows["pooled"] = wald(model.design[-1], model.mean)
    rows["new_group"] = row(population, prob)
    return rows


def _coefficient_covariance(mode: Expansion) -> Array:
    """It allows for the error of the spread, unless that lies on its bound of zero."""
    if mode.s == 0:
        return inverse(mode.curvature[:-1, :-1])
    return inverse(mode.curvature)[:-1, :-1]


@np.errstate(all="ignore")
def _alpha_and_beta_rows(
    model: CountRegression, mode: Expansion, margin: float, spread_ends: Array, prob: float
) -> Rows:
    """Each is f(location) / s², so the errors that the two give its logarithm add in square.

    `margin` is half the width of the location's interval.
    """
    log_factors = np.log(model.parameters(mode.b[0] + np.array([0, margin]), np.ones(1)))
    rows = {}
    for name, (log_factor, moved) in zip(("alpha", "beta"), log_factors, strict=True):
        estimate = log_factor - 2 * np.log(mode.s)
        ends = log_factor - 2 * np.log(spread_ends[::-1])
        if mode.s > 0:
            ends = estimate + np.array([-1, 1]) * np.hypot(ends - estimate, moved - log_factor)
        rows[name] = from_interval(np.exp(estimate), np.exp(ends), prob)
    return rows


def _profile_interval(model: Regression, mode: Expansion, z: float) -> Array:
    """The spreads at which the profile log-likelihood has fallen by z² / 2, or else zero."""

    def excess(s: float) -> float:
        value = climb(model, np.append(mode.b, s**2), prior=False, spread=False).value
        return np.sqrt(2 * max(mode.value - value, 0)) - z

    def end(step: float) -> float:
        outer = mode.s
        for power in range(1, _MOST_TRIPLINGS + 1):
            inner = outer
            outer = np.sqrt(max(mode.s**2 + step * 3**power, 0))
            if excess(outer) > 0:
                tolerance = _PROFILE_TOLERANCE * abs(outer - inner)
                return optimize.brentq(excess, inner, outer, xtol=tolerance)
            if outer == 0:
                break
        return outer

    # About an sd of s². At a maximum on the bound, the slope sets that scale too.
    sd = (abs(mode.curvature[-1, -1]) + mode.gradient[-1] ** 2) ** -0.5
    return np.array([end(-sd), end(sd)])
