"""Plots of shrunk estimates."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..arrays import Array
from ..shrinkage.result import Shrinkage
from .style import BLUE, GREY, ORANGE, as_typed, axes, legend_above

MOST_NAMES = 40
_MOST_MARKS = 2000


def estimates(table: pd.DataFrame, prob: float, ax: Axes | None) -> Axes:
    """A table's means and intervals, one above the other."""
    rows = table.iloc[spaced(table["mean"].to_numpy())]
    count = len(rows)
    named, y = count <= MOST_NAMES, np.arange(count)
    ax = axes(ax, 1.8 + 0.22 * count, rows.index) if named else axes(ax, 5)
    size, width = (5, 1.5) if named else (1.5, 0.4)
    ax.hlines(
        y, rows["lower"], rows["upper"], BLUE, lw=width, alpha=0.5, label=interval_label(prob)
    )
    ax.plot(rows["mean"], y, "o", color=BLUE, ms=size, label="Mean")
    ax.set_yticks(y if named else [], list(map(as_typed, rows.index)) if named else [])
    ax.set(xlabel="Estimate", ylabel="Component" + sampled(len(table), count), ylim=(-1, count))
    legend_above(ax)
    return ax


def shrinkage(result: Shrinkage, *, ax: Axes | None = None) -> Axes:
    """Shrunk estimates and their intervals against the raw ones.

    Parameters
    ----------
    result
        What `shrink_means`, `shrink_proportions` or `shrink_rates` returns.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> shrinkage(bm.shrink_means([-9, 0, 8, 20], 2)).get_xlabel()
    'Raw estimate'
    """
    seen = np.flatnonzero(np.isfinite(result._raw))
    shown = seen[spaced(result._raw[seen])]
    table, raw, ax = result.table.iloc[shown], result._raw[shown], axes(ax)
    size, alpha = (5, 0.4) if len(shown) <= 100 else (2, 0.12)
    ax.vlines(
        raw,
        table["lower"],
        table["upper"],
        BLUE,
        lw=1,
        alpha=alpha,
        label=interval_label(result._prob),
    )
    ax.plot(raw, table["mean"], "o", color=BLUE, ms=size, label="Shrunk")
    ax.plot(raw[[0, -1]], raw[[0, -1]], color=ORANGE, ls="--", label="No shrinkage")
    ax.axhline(result.population.median(), color=GREY, ls=":", label=_centre_label(result))
    ax.set(xlabel="Raw estimate" + sampled(len(result.table), len(shown)), ylabel="Shrunk estimate")
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    return ax


def spaced(values: Array, *for_ties: Array) -> Array:
    """Positions in order of value: all of them, or evenly spaced ranks with both extremes."""
    ranks = np.unique(np.linspace(0, len(values) - 1, _MOST_MARKS).round().astype(int))
    return np.lexsort([*for_ties, values])[ranks]


def _centre_label(result: Shrinkage) -> str:
    regression = "coefficients" in result.hyperparameters
    return "Median at mean covariates" if regression else "Population median"


def sampled(total: int, count: int) -> str:
    return "" if count == total else f" ({count:,} of {total:,} shown)"


def interval_label(prob: float) -> str:
    return f"{100 * prob:g}% interval"
