"""Compares arms within strata (days or segments), by direct standardisation.

    an arm's mean = Σ weight of the stratum · the arm's mean in that stratum

Every arm gets the same weights, so a base rate that differs between the strata cancels.
"""

import numpy as np
from scipy import special

from ..arrays import Array
from ..errors import Message
from .arguments import warn
from .arm_rows import ArmRows

#: The p-value below which the choice of weights is taken to change the comparison.
_LEVEL = 0.001


def stratum_weights(rows: ArmRows, dispersion: float = 1) -> Array:
    """Mantel–Haenszel weights, unless the arms' effect depends on the stratum.

    Those are the most precise, and favour the strata with an even split. If the effect differs
    there, only the strata's sizes give the mean that an arm would have with all the traffic.
    """
    sizes = rows.sums(rows.sizes)
    precise = 1 / (1 / sizes).sum(axis=1)
    precise /= precise.sum()
    by_size = sizes.sum(axis=1) / sizes.sum()
    if rows.metric == "estimates" or np.allclose(precise, by_size):
        return precise
    means = stratum_means(rows)
    # An effect may be constant as a difference, or as a ratio.
    scales = np.ones(len(means)), np.divide(1, means, out=np.zeros(len(means)), where=means > 0)
    contrasts = [_contrast(rows, precise, by_size, scale) for scale in scales if scale.any()]
    if 2 * special.ndtr(-min(contrasts) / np.sqrt(dispersion)) * len(rows.names) > _LEVEL:
        return precise
    warn(
        Message(
            "How the arms compare depends on {by}. Each arm's mean is that for the whole traffic, "
            "so the best arm overall may not be the best everywhere."
        )
    )
    return by_size


def stratum_means(rows: ArmRows) -> Array:
    """Each stratum's mean, over all the arms."""
    return rows.sums(rows.totals).sum(axis=1) / rows.sums(rows.sizes).sum(axis=1)


def standardised_means(rows: ArmRows, weights: Array) -> Array:
    """Each arm's mean under these weights of the strata."""
    return weights @ (rows.sums(rows.totals) / rows.sums(rows.sizes))


def effective_sizes(rows: ArmRows, weights: Array) -> Array:
    """For each arm, the size of a simple sample that is as precise as its standardised mean."""
    sizes = rows.sums(rows.sizes)
    if len(weights) == 1:
        return sizes[0]
    overall = rows.unit_variance(weights @ stratum_means(rows))
    relative = _variances(rows) / overall if overall > 0 else 1
    return 1 / ((weights**2 * relative) @ (1 / sizes))


def _variances(rows: ArmRows) -> Array:
    """The variance of a total of size 1 in each stratum.

    Where it is estimated from the stratum's own spread, one pseudo-observation with the overall
    variance replaces the degree of freedom that the stratum's mean took.
    """
    means = stratum_means(rows)
    if rows.metric in ("counts", "estimates"):
        return rows.unit_variance(means)
    sizes = np.bincount(rows.strata, rows.sizes)
    if rows.metric == "amounts":
        squares = np.bincount(rows.strata, (rows.totals - means[rows.strata]) ** 2)
    else:
        squares = sizes * rows.unit_variance(means)
    return (squares + rows.unit_variance(rows.mean)) / sizes


def _contrast(rows: ArmRows, first: Array, second: Array, scale: Array) -> float:
    """The largest z-score for the change in an arm's scaled effect between two sets of weights."""
    sizes = rows.sums(rows.sizes)
    means = rows.sums(rows.totals) / sizes
    first, second = (w * (scale > 0) / (w @ (scale > 0)) for w in (first, second))
    change = (first - second) * scale
    effects = means - means.mean(axis=1, keepdims=True)
    arms = len(rows.names)
    # The variance of an arm's mean less the average of all the arms' means, for a unit variance.
    noise = (1 - 2 / arms) / sizes + (1 / sizes).sum(axis=1, keepdims=True) / arms**2
    errors = np.sqrt((change**2 * _variances(rows)) @ noise)
    return float(np.max(np.abs(change @ effects) / np.maximum(errors, 1e-300)))
