"""Standard Student-t errors, which are normal where `df` is `None`."""

import numpy as np
from scipy import special

from ..arrays import Array

#: Stands for infinite degrees of freedom, among finite ones.
NORMAL_DF = 1e12
#: A node whose log weight is this far below the largest would underflow, so none is made.
_UNDERFLOW = 700
#: The largest log variance of a node, which leaves room in a double to scale that variance.
_MOST_LOG_VARIANCE = 600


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

    It is the trapezoid rule in u, the log of the Gamma(a, a) precision, where a = df / 2. The log
    density of u is a · (u − exp(u) + 1), less a constant. The nodes reach far enough down for
    errors as large as `z`. Errors with the same `df` share one column.
    """
    if np.ptp(df) == 0:
        df = df[:1]
        z = np.abs(z).max(keepdims=True)
    shape = df / 2
    nats = -np.log(tolerance / 2)
    # The rule's relative error is 2 |Γ(a + ½ + iω)| / Γ(a + ½), at ω = 2π / step. The two terms
    # under the root make that about `tolerance` at large and at small a.
    step = 2 * np.pi / np.sqrt(2 * (shape + 0.5) * nats + (0.7 * nats) ** 2)

    def depth(drop: float) -> Array:
        """About how far below its mode u must go for the log density to fall by this much."""
        return np.sqrt(drop / shape * (2 + drop / shape))

    top = np.log1p(nats / shape + np.sqrt(2 * nats / shape))
    with np.errstate(over="ignore"):
        # Given an error z, the mode of u lies this far below zero.
        outlier = np.maximum(np.log((df + z**2) / (df + 1)), 0)
    deepest = np.minimum(depth(_UNDERFLOW), _MOST_LOG_VARIANCE)
    bottom = np.minimum(outlier + depth(nats), deepest)
    count = int(np.max((top + bottom) / step)) + 2
    u = np.maximum(top - step * np.arange(count)[:, None], -_MOST_LOG_VARIANCE)
    return np.exp(-u), special.log_softmax(shape * (u - np.expm1(u)), axis=0)
