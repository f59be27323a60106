"""Empirical Bayes: fit the prior by maximum marginal likelihood, then treat it as known."""

import warnings
from typing import Any

import numpy as np
from scipy import optimize, stats

from .. import inputs
from ..arrays import Array, DataLike
from ..errors import BayesModelsWarning
from ..posterior import Posterior, Variable
from ..posterior.marginals import PointMass

NO_SPREAD = (
    "The estimates in `x` vary no more than their standard errors explain, so the fitted spread "
    "between groups is zero and every group gets the pooled mean, with no uncertainty. "
    "Use `hierarchical_normal`, which allows for not knowing the spread."
)


def empirical_bayes_normal(x: DataLike, se: DataLike) -> Posterior:
    """theta | x is normal, each estimate shrunk towards the fitted mean.

    The evidence is the marginal likelihood at the fitted prior. Where the fitted spread is zero,
    the posterior is a point mass and a warning says so.

    Examples
    --------
    >>> empirical_bayes_normal([1, 4, 7], 1)["theta"].mean().round(6)
    array([1.5, 4. , 6.5])
    """
    estimates, errors = inputs.group_estimates(x, se)
    prior_mean, prior_sd = fit_normal_prior(estimates.array, errors.array)
    if prior_sd == 0:
        warnings.warn(NO_SPREAD, BayesModelsWarning, stacklevel=2)
    return _plug_in(estimates, errors.array, prior_mean, prior_sd)


def with_fitted_prior(x: DataLike, se: DataLike, prior_mean: float, prior_sd: float) -> Posterior:
    """The posterior under the prior that a model stored when it was built."""
    estimates, errors = inputs.group_estimates(x, se)
    mean, sd = inputs.finite("prior_mean", prior_mean), inputs.positive("prior_sd", prior_sd)
    return _plug_in(estimates, errors.array, mean, sd)


def fit_normal_prior(x: Array, se: Array) -> tuple[float, float]:
    """The mean and sd that maximise the likelihood of x ~ Normal(mean, sd² + se²).

    With unequal standard errors the likelihood can have several modes, so all are compared.
    """
    origin, unit = np.median(x), np.min(se)
    y, variances = (x - origin) / unit, np.broadcast_to((se / unit) ** 2, x.shape)

    def profile(spread: float) -> tuple[float, float, float]:
        """At this prior variance: the best mean, and twice the log-likelihood and its slope."""
        weights = 1 / (variances + spread)
        mean = weights @ y / weights.sum()
        squares = weights * (y - mean) ** 2
        return mean, np.log(weights).sum() - squares.sum(), weights @ (squares - 1)

    def slope(spread: float) -> float:
        return profile(spread)[2]

    # The slope is negative once the prior's sd passes the range of the data.
    grid = np.sinh(np.arange(0, np.arcsinh(np.ptp(y)) + 0.1, 0.05)) ** 2
    rising = np.array([slope(spread) > 0 for spread in grid])
    peaks = [
        optimize.brentq(slope, grid[i], grid[i + 1], xtol=1e-15)
        for i in np.flatnonzero(rising[:-1] & ~rising[1:])
    ]
    # Below 1e-12 a root is rounding error about a maximum at zero.
    best = max([0.0, *(peak for peak in peaks if peak > 1e-12)], key=lambda s: profile(s)[1])
    return float(origin + unit * profile(best)[0]), float(unit * np.sqrt(best))


def _plug_in(estimates: inputs.Values, se: Array, prior_mean: float, prior_sd: float) -> Posterior:
    x, total_sd = estimates.array, np.hypot(prior_sd, se)
    theta: Any
    if prior_sd == 0:
        theta = PointMass(np.full(len(x), prior_mean))
    else:
        mean = x + (se / total_sd) ** 2 * (prior_mean - x)
        theta = stats.norm(mean, np.broadcast_to(prior_sd * se / total_sd, x.shape))
    return Posterior(
        {"theta": Variable(theta, (estimates.index(),))},
        log_evidence=stats.norm.logpdf(x, prior_mean, total_sd).sum(),
        method=f"closed form, with the fitted prior Normal({prior_mean:.6g}, {prior_sd:.6g}²)",
    )
