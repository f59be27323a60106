"""The plot of simulation-based calibration."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from ..errors import InputError
from .style import BAND_FALSE_ALARM, BLUE, ORANGE, as_typed, axes, legend_above

#: With fewer replications than this, ten bins would expect under 15 ranks each, so there are five.
_ENOUGH_FOR_TEN_BINS = 150


def ranks(table: pd.DataFrame, max_rank: int, component: str | None, ax: Axes | None) -> Axes:
    """A histogram of one column of ranks from 0 to `max_rank`, in a simultaneous band."""
    if table.empty or (component is not None and component not in table):
        raise InputError(f"`component` must be one of the columns of ranks, {list(table)[:12]}.")
    bins = 10 if len(table) >= _ENOUGH_FOR_TEN_BINS else 5
    edges = np.linspace(0, max_rank + 1, bins + 1).round()
    chances = np.diff(edges) / (max_rank + 1)
    counts = {name: np.histogram(table[name], edges)[0] for name in table}
    # Pearson's χ² rises with Σ count² / chance, so this is the least uniform column.
    name = component or max(counts, key=lambda name: np.sum(counts[name] ** 2 / chances))
    level = BAND_FALSE_ALARM / bins / len(counts)
    lower, upper = stats.binom.interval(1 - level, len(table), chances)

    ax = axes(ax)
    ax.stairs(upper, edges, baseline=lower, fill=True, color=BLUE, alpha=0.15, label="99% band")
    ax.stairs(len(table) * chances, edges, baseline=None, color=BLUE, ls=":", label="Uniform")
    ax.stairs(counts[name], edges, color=ORANGE, lw=2, label="Ranks")
    ax.set(xlabel=f"Rank of the true {as_typed(name)} among the draws", ylabel="Replications")
    legend_above(ax)
    return ax
