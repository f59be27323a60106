"""Checks how an experiment's traffic was split among the arms: over time, and against the plan."""

import numpy as np
import pandas as pd
from scipy import stats

from ..arrays import Array, quietly
from .arm_rows import ArmRows

#: The p-value below which a split is taken to have changed, or to miss its plan.
LEVEL = 0.001
#: Real traffic is noisier than a multinomial, so a significant change must also matter. It does if
#: χ² / n passes this, as it does when a share of 50% becomes 66% halfway through.
_LARGE_CHANGE = 0.025
#: Rows that are paired by their rank in size show only a small part of a change.
_RANKED_CHANGE = _LARGE_CHANGE / 5
#: A change also matters if it moves an arm's pooled mean by this many standard errors, which
#: moves the difference of two arms by half of one.
_LARGE_BIAS = 0.35
#: A column that gives this much of the arm away, as χ² / n, is another name for the arm.
_SAME_AS_ARM = 0.9
#: Rows without dates say nothing of a change, unless each arm has this many.
_LEAST_PERIODS = 4
#: Arms ran for different spans if one has less than this fraction of another's rows.
_SHORTER_RUN = 0.85
#: Daily traffic typically changes by less than this from day to day, on the log scale.
_STEADY = 0.25


def split_differs(rows: ArmRows, groups: Array, traffic: Array, *, are_times: bool) -> bool:
    """Whether the arms' shares of the `traffic` differ between groups of rows within a stratum."""
    # A cell is one group within one stratum.
    cells, pairs = pd.factorize(rows.strata * (groups.max() + 1) + groups)
    strata = pairs // (groups.max() + 1)
    observed = rows.sums(traffic, cells)
    expected = _proportional(observed, rows.sums(traffic)[strata])
    used = expected > 0
    pearson = np.sum((observed - expected)[used] ** 2 / expected[used])
    df = (used.any(axis=1).sum() - (rows.strata.max() + 1)) * (len(rows.names) - 1)
    if df < 1 or stats.chi2.sf(pearson, df) > LEVEL:
        return False
    change = (pearson - df) / observed.sum()
    if not are_times and change > _SAME_AS_ARM * (len(rows.names) - 1):
        return False
    return bool(change > _LARGE_CHANGE or _bias(rows, cells, strata) > _LARGE_BIAS)


def split_changes_down_the_rows(rows: ArmRows, traffic: Array) -> bool:
    """The same for rows that name no day, where each arm's rows are taken to be in time's order.

    They may instead be unrelated groups of users, whose sizes differ at random. So the change must
    also be one that random sizes would not show.
    """
    series = [traffic[(rows.arms == arm) & (traffic > 0)] for arm in range(len(rows.names))]
    lengths = np.array(list(map(len, series)))
    if lengths.min() < _LEAST_PERIODS:
        return False
    if lengths.min() < _SHORTER_RUN * lengths.max():
        return any(np.median(np.abs(np.diff(np.log(sizes)))) < _STEADY for sizes in series)
    table = np.column_stack([sizes[: lengths.min()] for sizes in series])
    if _spreads_differ(table):
        return True
    periods = pd.Series(rows.arms).groupby(rows.arms).cumcount().to_numpy()
    paired = periods < lengths.min()
    return _is_systematic(table) and split_differs(
        rows.take(paired), periods[paired], traffic[paired], are_times=True
    )


def mismatch_p_value(observed: Array, planned: Array) -> float:
    """Pearson's test for a sample ratio mismatch: of the arms' users against the planned shares."""
    return float(stats.chisquare(observed, observed.sum() * planned / planned.sum()).pvalue)


def _proportional(table: Array, shares: Array) -> Array:
    """Each row's total, split as that row of `shares` is."""
    return table.sum(axis=1, keepdims=True) * shares / shares.sum(axis=1, keepdims=True)


def _bias(rows: ArmRows, cells: Array, strata: Array) -> float:
    """The most that an arm's pooled mean gains from where its traffic fell, in standard errors."""
    sizes = rows.sums(rows.sizes, cells)
    surplus = sizes - _proportional(sizes, rows.sums(rows.sizes)[strata])
    means = rows.sums(rows.totals, cells).sum(axis=1) / np.maximum(sizes.sum(axis=1), 1e-300)
    errors = np.sqrt(rows.unit_variance(rows.mean) * sizes.sum(axis=0))
    return float(np.max(np.abs(means @ surplus) / np.maximum(errors, 1e-300)))


def _spreads_differ(table: Array) -> bool:
    """Whether no order of each arm's rows gives a constant split, by more than chance."""
    ranked = np.sort(table, axis=0)
    expected = stats.contingency.expected_freq(ranked)
    pearson = np.sum((ranked - expected) ** 2 / expected)
    df = (len(table) - 1) * (table.shape[1] - 1)
    if (pearson - df) / table.sum() < _RANKED_CHANGE or stats.chi2.sf(pearson, df) > LEVEL:
        return False
    with quietly():
        return bool(stats.levene(*np.log(table).T, center="mean").pvalue < LEVEL)


def _is_systematic(table: Array) -> bool:
    """Whether an arm's share has a change point, or the arms' traffic moves in opposition."""
    count, arms = table.shape
    shares = table / table.sum(axis=1, keepdims=True)
    shares -= shares.mean(axis=0)
    # An F test of the shares before each row against those after, with Bonferroni's correction.
    before = np.arange(1, count)[:, None]
    between = np.cumsum(shares, axis=0)[:-1] ** 2 * count / (before * (count - before))
    within = np.maximum((shares**2).sum(axis=0) - between, 1e-300) / (count - 2)
    change_point = stats.f.sf((between / within).max(), 1, count - 2) * (count - 1) * arms
    # Independent sizes would give their sum the sum of their variances.
    steadiness = table.var(axis=0).sum() / max(table.sum(axis=1).var(), 1)
    return bool(min(change_point, stats.f.sf(steadiness, count - 1, count - 1)) < LEVEL)
