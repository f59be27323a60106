"""Overdispersion: how much more an experiment's counts vary than binomial or Poisson counts do."""

import numpy as np
from scipy import stats

from ..arrays import Array
from .arm_rows import ArmRows

#: Overdispersion counts if it is at least this large, and significant.
_LEAST = 1.1
#: The levels of those tests. There are few strata, so a strict level would miss too much there.
_WITHIN_LEVEL = 0.01
_BETWEEN_LEVEL = 0.05
#: With fewer degrees of freedom, noise cannot be told from an effect that differs by stratum.
_LEAST_DF = 4
#: Rounds of iterative proportional fitting. A table in which every cell has data needs about ten.
_ROUNDS = 100
#: A fitted rate can pass 1, where a binomial count would have no variance. So a count's variance is
#: at least this, or its mean if that is less.
_LEAST_VARIANCE = 0.5


def within_strata(rows: ArmRows) -> float:
    """The dispersion among the rows that share an arm and a stratum, or 1 if they show none."""
    if rows.are_outcomes:
        return 1
    means = (rows.sums(rows.totals) / rows.sums(rows.sizes))[rows.strata, rows.arms]
    variances = rows.sizes * rows.unit_variance(means)
    varies = variances > 0
    pearson = np.sum((rows.totals - rows.sizes * means)[varies] ** 2 / variances[varies])
    df = int(varies.sum() - np.count_nonzero(rows.sums(varies)))
    return pearson / df if df > 0 and _is_clear(pearson / df, df, _WITHIN_LEVEL) else 1


def between_strata(rows: ArmRows, weights: Array) -> float:
    """The dispersion of the arms' ratios from stratum to stratum, or 1 if they show none.

    It is the only sign of overdispersion where an arm has about one row in each stratum.
    Conversions may instead keep a constant ratio of failures, which for low rates is a constant
    difference. Each stratum counts as much as its weight makes it count in the estimate's variance.
    """
    totals = rows.sums(rows.totals)
    sizes = rows.sums(rows.sizes)
    shares = weights**2 * (1 / sizes).sum(axis=1) * totals.any(axis=1)
    if rows.are_outcomes or len(rows.totals) >= 2 * totals.size or np.count_nonzero(shares) < 2:
        return 1
    shares /= shares.sum()
    contrasts = len(rows.names) - 1
    # Satterthwaite's degrees of freedom, less those that fitting the arms' factors took.
    df = (1 / (shares @ shares) - 1) * contrasts
    if df < _LEAST_DF:
        return 1
    tables = [totals, sizes - totals] if rows.metric == "conversions" else [totals]
    pearson = min(shares @ _pearson(rows, table, sizes) for table in tables)
    factor = pearson / contrasts / (1 - shares @ shares)
    # The factor is itself uncertain, which gives the estimate the variance of Student's t.
    return factor * df / (df - 2) if _is_clear(factor, df, _BETWEEN_LEVEL) else 1


def _pearson(rows: ArmRows, events: Array, sizes: Array) -> Array:
    """Each stratum's Pearson statistic, where rate = the stratum's factor · the arm's factor."""
    rates = np.ones(events.shape)
    for _ in range(_ROUNDS):
        for axis in (0, 1):
            expected = (rates * sizes).sum(axis, keepdims=True)
            rates *= events.sum(axis, keepdims=True) / np.maximum(expected, 1e-300)
    least = np.minimum(rates * sizes, _LEAST_VARIANCE)
    variances = np.maximum(sizes * rows.unit_variance(rates), least)
    return np.sum((events - rates * sizes) ** 2 / np.maximum(variances, 1e-300), axis=1)


def _is_clear(factor: float, df: float, level: float) -> bool:
    return factor > max(stats.chi2.isf(level, df) / df, _LEAST)
