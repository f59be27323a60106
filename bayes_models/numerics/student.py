"""Standard Student-t errors, which are normal where `df` is `None`."""

import numpy as np
from scipy import special

from ..arrays import Array

#: Stands for infinite degrees of freedom, among finite ones.
NORMAL_DF = 1e12


def log_density(z: Array, df: Array | None) -> Array:
    if df is None:
        return -(z**2 + np.log(2 * np.pi)) / 2
    return -(df + 1) / 2 * np.log1p(z**2 / df) - (special.betaln(df / 2, 0.5) + np.log(df) / 2)


@np.errstate(over="ignore")
def density(z: Array, df: Array | None) -> Array:
    return np.exp(log_density(z, df))


def tail(z: Array, df: Array | None) -> Array:
    """The probability beyond z, on the side away from zero."""
    return special.ndtr(-np.abs(z)) if df is None else special.stdtr(df, -np.abs(z))


def quantile(p: Array, df: Array | None) -> Array:
    return special.ndtri(p) if df is None else special.stdtrit(df, p)


def between(low: Array, high: Array, low_tail: Array, high_tail: Array) -> Array:
    """The probability between two points, from their `tail`s."""
    return np.where((low < 0) & (high > 0), 1 - low_tail - high_tail, np.abs(low_tail - high_tail))


def precision_nodes(df: Array, z: Array, tolerance: float) -> tuple[Array, Array]:
    """The t as a scale mixture of normals: `(node, error)` variances, and their log weights.

    It is the trapezoid rule in the log of the Gamma(df / 2, df / 2) precision. It reaches far
    enough down for errors as large as `z`. Errors with the same `df` share one column.
    """
    if np.ptp(df) == 0:
        df, z = df[:1], np.abs(z).max(keepdims=True)
    digits, shape = -np.log(tolerance / 2), df / 2
    step = 2 * np.pi / np.sqrt(2 * (shape + 0.5) * digits + (0.7 * digits) ** 2)

    def depth(drop: float) -> Array:
        """About how far below its mode the log density has fallen by this much."""
        return np.sqrt(drop / shape * (2 + drop / shape))

    top = np.log1p(digits / shape + np.sqrt(2 * digits / shape))
    with np.errstate(over="ignore"):
        outlier = np.maximum(np.log((df + z**2) / (df + 1)), 0)
    bottom = np.minimum(outlier + depth(digits), np.minimum(depth(700), 600))
    count = int(np.max((top + bottom) / step)) + 2
    u = np.maximum(top - step * np.arange(count)[:, None], -600)
    return np.exp(-u), special.log_softmax(shape * (u - np.expm1(u)), axis=0)
