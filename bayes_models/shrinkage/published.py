"""Estimates as papers print them: with variances or confidence limits, and perhaps as ratios."""

import numpy as np

from ..arrays import Array, DataLike
from ..errors import Message
from ..inputs.values import Values, read
from ..numerics import student

#: An estimate may lie this share of the way from its limits' midpoint to either, beyond rounding.
#: Exact and profile limits stay within it. Farther out, there is a slip or the wrong scale.
_MOST_ASYMMETRY = 0.5
#: Ratios whose typical asymmetry is below this are about as normal on their own scale.
_SLIGHT_ASYMMETRY = 0.03
#: Limits are taken for those of ratios if the log scale divides their asymmetry by more than this.
_LOG_ADVANTAGE = 2
#: Values with more decimals than this are taken not to be rounded.
_MOST_DECIMALS = 6


def log_ratios(name: str, ratios: DataLike) -> Array:
    """The logarithms of ratios."""
    values = read(name, ratios, ndim=(1,)).finite()
    remedy = Message("{log} is for ratios, and not for their logarithms or for differences.")
    return np.log(values.require(values.array > 0, "be above zero", remedy).array)


def errors_from_variances(variance: DataLike) -> Array:
    """The standard errors."""
    values = read("variance", variance, ndim=(0, 1))
    return np.sqrt(values.require(values.array >= 0, "be zero or more", "Correct it.").array)


def errors_from_limits(
    x: DataLike, lower: DataLike, upper: DataLike, *, level: float, df: DataLike, log: bool
) -> Array:
    """The standard errors behind normal or Student-t limits; with `log`, those of log ratios."""
    estimates = read("x", x, ndim=(1,)).finite()
    low = read("lower", lower, ndim=(1,)).finite()
    high = read("upper", upper, ndim=(1,)).finite()
    high.require(
        high.array > low.array,
        Message("exceed {lower}"),
        "Check that the two are not swapped, or rounded to the same value.",
    )
    given = np.array([estimates.array, low.array, high.array])
    rounding = _rounding(given)
    if log:
        scaled = np.array([log_ratios(v.name, v.array) for v in (estimates, low, high)])
        rounding = rounding / low.array
    else:
        scaled = given
        _require_no_ratios(estimates, given)
    half_width = (scaled[2] - scaled[1]) / 2
    estimates.require(
        _asymmetry(scaled) <= _MOST_ASYMMETRY + rounding / half_width,
        Message("lie near the middle of {lower} and {upper}{on}", on=" on the log scale" * log),
        Message("Correct that row. If its limits are not symmetric, give {se} in place of them."),
    )
    degrees = None
    if df is not None:
        degrees = read("df", df, ndim=(0, 1)).array.clip(1, student.NORMAL_DF)
    return half_width / student.quantile(np.array((1 + level) / 2), degrees)


def _asymmetry(table: Array) -> Array:
    """How far each estimate is from its limits' midpoint, over their half-width."""
    x, lower, upper = table
    return np.abs(2 * x - lower - upper) / (upper - lower)


def _rounding(table: Array) -> Array:
    """The unit of the last decimal that the values were printed with."""
    for decimals in range(_MOST_DECIMALS + 1):
        if np.array_equal(table, table.round(decimals)):
            return np.array(10.0**-decimals)
    return np.array(0.0)


def _require_no_ratios(estimates: Values, table: Array) -> None:
    """Refuse limits that are much more symmetric on the log scale than on their own."""
    if table.min() <= 0:
        return
    asymmetry = _asymmetry(table).mean()
    if asymmetry > max(_SLIGHT_ASYMMETRY, _LOG_ADVANTAGE * _asymmetry(np.log(table)).mean()):
        raise estimates.error(
            "{it} seems to hold ratios: {lower} and {upper} are symmetric about it on the log "
            "scale, and not on its own. Give {log}, or else {se} in place of the limits."
        )
