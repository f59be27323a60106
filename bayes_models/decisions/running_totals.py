"""Tells running totals from rows that stand alone, whatever the order of the rows.

An arm's rows are sorted by size, and two accounts of them are compared by a Bayes factor: the rows
are independent, or their increments are. Running totals show in two ways. They grow by steps that
are alike, and their rates agree better than those of independent rows could.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import signal, special

from ..arrays import Array
from .arm_rows import ArmRows

#: The log Bayes factor, about 150, above which rows are taken for running totals.
_THRESHOLD = 5
#: Traffic may grow steadily or erratically by itself. So where there are rates to judge by, the
#: steps count only within these limits, and the rates can overrule them.
_STEP_EVIDENCE = (-2, _THRESHOLD + 3)
#: Files are often sorted by a column, so rising in the file's own order counts for 20 to 1 at most.
_FILE_ORDER = 3
#: The log prior probability that traffic grows so fast that every day beats the one before.
_GROWTH = np.log(0.01)
#: A total starts from zero. Its first value, with a launch's rush, is at most this many steps.
_FIRST_STEP = 5
#: No real traffic is steadier than this, as the sd of its logarithm.
_LEAST_SD = 0.05
#: The log probability that a running total is revised downwards on any one day.
_REVISION = np.log(0.01)
#: The overdispersions that the rates may have, and their prior probabilities.
_DISPERSIONS = np.geomspace(1, 1000, 7)
_DISPERSION_PRIOR = np.array([6, 1, 1, 1, 1, 1, 1]) / 12
#: The increments' rates vary by at most about this fraction. Differences of independent rows would
#: vary by far more.
_MOST_VARIATION = 0.5
#: A count is a whole number, so even a tiny increment is uncertain by about a half. This is the
#: square of that.
_ROUNDING_VARIANCE = 0.25
#: Two rows can always be read either way.
_LEAST_ROWS = 3
#: More series than this add time, but no certainty.
_MOST_SERIES = 100


def are_running_totals(rows: ArmRows, segments: Array, times: Sequence[Array]) -> bool:
    """Whether each arm's rows within each of the `segments` accumulate.

    Each of the `times` is a number for every row that may put it in its order in time.
    """
    if rows.are_outcomes:
        return False
    has_sizes = np.ptp(rows.sizes) > 0
    growing = rows.sizes if has_sizes else rows.totals
    if not segments.any() and not _may_be_sorted(rows, growing):
        positions = np.arange(len(growing))
        times = [*times, positions, -positions]
    keys = pd.Series(segments * len(rows.names) + rows.arms)
    series = [at for at in keys.groupby(keys).indices.values() if len(at) >= _LEAST_ROWS]
    series = series[:_MOST_SERIES]
    steps: list[float] = []
    rates = 0.0
    for at in series:
        ordered = _rising(at, growing, rows.totals)
        if len(ordered) < max(_LEAST_ROWS, len(at) / 2):
            continue
        order = _order_evidence(growing, at, len(ordered), times)
        # Without sizes or an order to go by, repeated values are those of small counts.
        if not has_sizes and not order and len(ordered) < len(at):
            continue
        steps.append(_step_evidence(growing[ordered], order))
        rates += _rate_evidence(rows, ordered) if has_sizes else 0
    if not steps or len(steps) < len(series) / 2:
        return False
    # The arms share their traffic, so its steps count once.
    shared = np.mean(steps)
    evidence = np.clip(shared, *_STEP_EVIDENCE) + rates if has_sizes else shared
    return bool(evidence > _THRESHOLD)


def _may_be_sorted(rows: ArmRows, values: Array) -> bool:
    """Whether the file may have been sorted by these values, or by arm and then by them."""
    in_blocks = np.count_nonzero(np.diff(rows.arms)) < len(rows.names)
    return bool(in_blocks or _is_monotonic(values))


def _is_monotonic(values: Array) -> bool:
    changes = np.diff(values)
    return bool(np.all(changes >= 0) or np.all(changes <= 0))


def _rising(at: Array, growing: Array, totals: Array) -> Array:
    """These rows from the smallest to the largest, without those that add nothing."""
    ordered = at[np.lexsort([totals[at], growing[at]])]
    values = growing[ordered]
    return ordered[(values > 0) & (np.diff(values, append=np.inf) > 0)]


def _order_evidence(growing: Array, at: Array, distinct: int, times: Sequence[Array]) -> float:
    """The log Bayes factor from rising with time, as one of m! orders of m distinct values does."""
    orders = float(special.gammaln(distinct + 1))
    for time in times:
        order = np.argsort(time[at])
        if np.all(np.diff(time[at][order]) > 0) and np.all(np.diff(growing[at][order]) >= 0):
            return orders
    return min(orders, _FILE_ORDER) if _is_monotonic(growing[at]) else 0


def _step_evidence(values: Array, order_evidence: float) -> float:
    """The log Bayes factor of lognormal increments, against the best account of separate values.

    Those may be lognormal or uniform. If they rise in order, they may also grow exponentially.
    """
    steps = np.diff(values, prepend=0)
    uniform = -len(values) * np.log(values[-1])
    any_order = max(_log_lognormal(values), uniform) + special.gammaln(len(values) + 1)
    separate = any_order - order_evidence
    if order_evidence:
        separate = max(separate, _log_lognormal(values, trend=True) + _GROWTH)
    evidence = _log_lognormal(steps) - separate
    return evidence if steps[0] <= _FIRST_STEP * np.median(steps) else min(evidence, 0)


def _log_lognormal(values: Array, *, trend: bool = False) -> float:
    """The log likelihood of a fitted lognormal distribution, less the optimism of fitting it."""
    logs = np.log(values)
    residuals = signal.detrend(logs, type="linear" if trend else "constant")
    poisson_sd = 0 if np.any(values % 1) else np.median(values) ** -0.5
    sd = max(residuals.std(ddof=1 + trend), poisson_sd, _LEAST_SD)
    return float(-logs.sum() - len(logs) * np.log(sd * np.sqrt(2 * np.pi * np.e)))


def _rate_evidence(rows: ArmRows, ordered: Array) -> float:
    """The log Bayes factor of independent increments against independent rows, given the sizes."""
    totals = rows.totals[ordered]
    sizes = rows.sizes[ordered]
    variance = float(rows.unit_variance(totals.sum() / sizes.sum()))
    if variance <= 0:
        return 0
    rounding = 0 if rows.metric == "estimates" else _ROUNDING_VARIANCE
    gains = np.diff(totals, prepend=0)
    steps = np.diff(sizes, prepend=0)
    revisions = 0 if rows.metric == "estimates" else np.sum(gains < 0)
    most = _MOST_VARIATION**2 * np.median(gains) ** 2 / (variance * np.median(steps))
    cumulative = _log_marginal(gains, steps, variance * steps + rounding, most)
    independent = _log_marginal(totals, sizes, variance * sizes + rounding)
    return cumulative + revisions * _REVISION - independent


def _log_marginal(totals: Array, sizes: Array, variances: Array, most: float = np.inf) -> float:
    """The log marginal likelihood of totals ~ Normal(rate · sizes, dispersion · variances).

    The rate has a flat prior. Dispersions above `most` are ruled out, except for the two smallest.
    """
    precision = np.sum(sizes**2 / variances)
    rate = np.sum(totals * sizes / variances) / precision
    squares = np.sum((totals - rate * sizes) ** 2 / variances)
    deviances = squares / _DISPERSIONS + (len(totals) - 1) * np.log(_DISPERSIONS)
    deviances += np.log(variances).sum() + np.log(precision)
    allowed = max(most, _DISPERSIONS[1]) >= _DISPERSIONS
    return float(special.logsumexp(-deviances[allowed] / 2, b=_DISPERSION_PRIOR[allowed]))
