"""Plots of class proportions."""

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from ..arrays import Array
from ..shift.results import Shift, Shifts
from .style import BLUE, LINES, ORANGE, as_typed, axes, from_zero, legend_above


def shares(result: Shift | Shifts, *, ax: Axes | None = None) -> Axes:
    """Each class's proportion in training or validation, and in the new population.

    For many batches, it is each class's proportion over the batches.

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
    if isinstance(result, Shifts):
        return over_batches(result, ax)
    table, y = result.table, np.arange(len(result.table))
    ax = axes(ax, 1.8 + 0.2 * min(len(y), 60), table.index)
    interval = f"{100 * result._setting.prob:g}% interval"
    ax.hlines(y, table["lower"], table["upper"], BLUE, alpha=0.5, lw=2, label=interval)
    if (before := result._setting.before) is not None:
        ax.plot(before, y, "x", color=ORANGE, label="Before")
    ax.plot(table["mean"], y, "o", color=BLUE, label="After")
    named = y[:: 1 + (len(y) - 1) // 60]
    ax.set_yticks(named, list(map(as_typed, table.index[named])))
    ax.set(xlabel="Proportion", ylabel="Class", ylim=(len(y) - 0.5, -0.5))
    from_zero(ax, "x")
    legend_above(ax)
    return ax


def over_batches(result: Shifts, ax: Axes | None = None) -> Axes:
    """The five largest classes, or one of two. Batches that have an order are joined by lines."""
    ids, classes, ax = result._ids, result._setting.classes, axes(ax, width=8)
    mean, lower, upper = (
        result.batch_table[name].to_numpy().reshape(len(ids), -1)
        for name in ("mean", "lower", "upper")
    )
    shown = np.sort(np.argsort(-mean.mean(axis=0), kind="stable")[: len(LINES)])
    if len(classes) == 2:
        shown = shown[[1 if result._setting.single is None else result._setting.single]]
    x = _positions(ids)
    for place, (k, (colour, dashes)) in enumerate(zip(shown, LINES, strict=False)):
        # Matplotlib hides a label that starts with an underscore.
        label = " " + as_typed(classes[k])
        if x is not None and len(ids) > 12:
            ax.fill_between(x, lower[:, k], upper[:, k], color=colour, alpha=0.25, lw=0)
            ax.plot(x, mean[:, k], ls=dashes, lw=1, color=colour, label=label)
        else:
            at = np.arange(len(ids)) + 0.12 * (place - (len(shown) - 1) / 2)
            ax.vlines(at, lower[:, k], upper[:, k], colour, alpha=0.5)
            ax.plot(at, mean[:, k], "osD^v"[place], ms=4, color=colour, label=label)
    if x is None or len(ids) <= 12:
        named = np.arange(len(ids))[:: 1 + (len(ids) - 1) // 50]
        ax.set_xticks(
            named, list(map(as_typed, ids.astype(str)[named])), rotation=90 * (len(ids) > 6)
        )
    elif x.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    some = f" ({len(shown)} of {len(classes)} classes)" * (2 < len(shown) < len(classes))
    interval = f"{100 * result._setting.prob:g}% interval"
    ax.set(xlabel=as_typed(ids.name), ylabel=f"Proportion, with its {interval}{some}")
    from_zero(ax, "y")
    legend_above(ax, len(LINES))
    return ax


def _positions(ids: pd.Index) -> Array | None:
    """The batches as numbers or times, if they are such."""
    if isinstance(ids, pd.PeriodIndex):
        return ids.to_timestamp().to_numpy()
    if ids.inferred_type in ("date", "datetime", "datetime64", "string"):
        times = pd.to_datetime(ids, errors="coerce", utc=True, format="ISO8601")
        return None if times.hasnans else times.tz_localize(None).to_numpy()
    return ids.to_numpy() if pd.api.types.is_numeric_dtype(ids) else None
