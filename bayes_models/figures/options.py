"""The plot of a choice among options."""

from typing import Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .style import BLUE, GREY, ORANGE, as_typed, axes, interval_label, legend_above

#: A figure has room for the names of this many options. Those of least expected loss are shown.
_MOST_OPTIONS = 40


class ComparedOptions(Protocol):
    """Each option's `prob_best` and `expected_loss` in `table`, and its own mean and interval."""

    @property
    def choice(self) -> object: ...
    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def _estimates(self) -> pd.DataFrame: ...
    @property
    def _baseline(self) -> object: ...
    @property
    def _prob(self) -> float: ...


def options(result: ComparedOptions, ax: Axes | None = None, noun: str = "Option") -> Axes:
    """Each option's mean and interval, from the top down in the order given."""
    by_loss = np.argsort(result.table["expected_loss"].to_numpy(), kind="stable")
    shown = np.sort(by_loss[:_MOST_OPTIONS])
    table = result.table.iloc[shown]
    rows = result._estimates.iloc[shown]
    y = np.arange(len(shown))[::-1]
    ax = axes(ax, 1.8 + 0.3 * len(shown), rows.index)
    label = interval_label(result._prob)
    ax.hlines(y, rows["lower"], rows["upper"], BLUE, lw=2, alpha=0.5, label=label)
    ax.plot(rows["mean"], y, "o", color=BLUE, label="Mean")
    chosen = np.array([name == result.choice for name in rows.index])
    ax.plot(rows["mean"][chosen], y[chosen], "D", color=ORANGE, ms=8, label="Choice")
    if result._baseline is not None:
        at = result._estimates["mean"].iloc[list(result.table.index).index(result._baseline)]
        ax.vlines(at, -0.7, len(y) - 0.6, GREY, ":", label="Baseline")
    ax.set_yticks(y, list(map(as_typed, rows.index)))
    left_out = f" (the best {len(y)} of {len(result.table):,})" if len(y) < len(by_loss) else ""
    ax.set(xlabel="Value", ylabel=noun + left_out, ylim=(-0.7, len(y) - 0.3))
    ax.locator_params(axis="x", nbins=6)
    right = ax.secondary_yaxis("right")
    right.set_yticks(y, [f"{p:.1%}" for p in table["prob_best"]])
    right.set_ylabel("Probability of being best")
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
    legend_above(ax)
    return ax
