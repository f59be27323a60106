"""The plot of a sampler's scoreboard."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .style import BLUE, GREY, ORANGE, as_typed, axes, legend_above

_MARKS = {"pass": (BLUE, "o"), "inconclusive": (GREY, "s"), "fail": (ORANGE, "X")}


def efficiency(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """A row per target. One without a number shows its verdict in words."""
    unit = "gradient" if table["ess_per_gradient"].notna().any() else "second"
    values = table[f"ess_per_{unit}"].to_numpy(float)
    known = values > 0
    rows = np.arange(len(table))
    ax = axes(ax, 1.6 + 0.2 * len(table), table.index)
    for verdict, (colour, marker) in _MARKS.items():
        at = known & (table["verdict"] == verdict).to_numpy()
        if at.any():
            ax.plot(values[at], rows[at], marker, color=colour, label=verdict.capitalize())
    for row in rows[~known]:
        place = ax.get_yaxis_transform()
        ax.text(0.01, row, table["verdict"].iloc[row], transform=place, va="center", color=GREY)
    ax.set_yticks(rows, list(map(as_typed, table.index)))
    ax.set(xlabel=f"Lowest bulk ESS per {unit}", ylim=(len(table) - 0.5, -0.5))
    ax.grid(axis="y", color=GREY, alpha=0.15)
    if known.any():
        ax.set(xscale="log", xlim=(values[known].min() / 10, 10 * values[known].max()))
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        legend_above(ax)
    return ax
