"""The plot of a choice among options."""

import numpy as np
from matplotlib.axes import Axes

from ..decisions.best import BestChoice
from .style import BLUE, GREY, ORANGE, as_typed, axes, legend_above

_MOST_OPTIONS = 40


def options(result: BestChoice, ax: Axes | None = None) -> Axes:
    """Each option's mean and interval, from the top down in the order given."""
    table, rows = result.table, result._estimates
    shown = np.sort(np.argsort(table["expected_loss"].to_numpy(), kind="stable")[:_MOST_OPTIONS])
    table, rows, y = table.iloc[shown], rows.iloc[shown], np.arange(len(shown))[::-1]
    ax = axes(ax, 1.8 + 0.3 * len(shown), rows.index)
    label = f"{100 * result._prob:g}% interval"
    ax.hlines(y, rows["lower"], rows["upper"], BLUE, lw=2, alpha=0.5, label=label)
    ax.plot(rows["mean"], y, "o", color=BLUE, label="Mean")
    chosen = np.array([name == result.choice for name in rows.index])
    ax.plot(rows["mean"][chosen], y[chosen], "D", color=ORANGE, ms=8, label="Choice")
    if result._baseline is not None:
        at = result._estimates["mean"].iloc[list(result.table.index).index(result._baseline)]
        ax.vlines(at, -0.7, len(y) - 0.6, GREY, ":", label="Baseline")
    ax.set_yticks(y, list(map(as_typed, rows.index)))
    left_out = f" (the best {len(y)} of {len(result.table):,})" * (len(y) < len(result.table))
    ax.set(xlabel="Value", ylabel="Option" + left_out, ylim=(-0.7, len(y) - 0.3))
    right = ax.secondary_yaxis("right")
    right.set_yticks(y, [f"{p:.1%}" for p in table["prob_best"]])
    right.set_ylabel("Probability of being best")
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
    legend_above(ax)
    return ax
