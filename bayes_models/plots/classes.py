"""Plots of class proportions."""

import numpy as np
from matplotlib.axes import Axes

from ..shift.estimate import Shift
from .style import BLUE, ORANGE, as_typed, axes, from_zero, legend_above


def shares(result: Shift, *, ax: Axes | None = None) -> Axes:
    """Each class's proportion in training or validation, and in the new population.

    Parameters
    ----------
    result
        What `estimate_shift` returns.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> mail = bm.datasets.spam_filter(0.3, 400)
    >>> held, new = mail[:300], mail[300:]
    >>> result = bm.estimate_shift(new["spam"], validation=(held["spam"], held["label"]))
    >>> shares(result).get_xlabel()
    'Proportion'
    """
    table, y = result.table, np.arange(len(result.table))
    ax = axes(ax, 1.8 + 0.2 * min(len(y), 60), table.index)
    interval = f"{100 * result._prob:g}% interval"
    ax.hlines(y, table["lower"], table["upper"], BLUE, alpha=0.5, lw=2, label=interval)
    ax.plot(result._before, y, "x", color=ORANGE, label="Before")
    ax.plot(table["mean"], y, "o", color=BLUE, label="After")
    named = y[:: 1 + (len(y) - 1) // 60]
    ax.set_yticks(named, list(map(as_typed, table.index[named])))
    ax.set(xlabel="Proportion", ylabel="Class", ylim=(len(y) - 0.5, -0.5))
    from_zero(ax, "x")
    legend_above(ax)
    return ax
