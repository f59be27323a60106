"""Plots of class proportions."""

from typing import Protocol

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from ..arrays import Array
from .style import BLUE, LINES, ORANGE, as_typed, axes, from_zero, interval_label, legend_above

#: Beyond these numbers of classes and of batches, names would overlap, so only some are shown.
_MOST_CLASS_NAMES = 60
_MOST_BATCH_NAMES = 50
#: More batches than this are joined by lines, if they have an order.
_MOST_SEPARATE_BATCHES = 12


class ClassSetting(Protocol):
    """The classes, any earlier proportions, and the class of a lone column of probabilities."""

    @property
    def classes(self) -> pd.Index: ...
    @property
    def before(self) -> Array | None: ...
    @property
    def single(self) -> int | None: ...
    @property
    def prob(self) -> float: ...


class OneBatchResult(Protocol):
    """A table of `mean`, `lower` and `upper`, with a row per class."""

    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def _setting(self) -> ClassSetting: ...


class ManyBatchesResult(Protocol):
    """The same table with a row per batch and class, and the batches' ids."""

    @property
    def batch_table(self) -> pd.DataFrame: ...
    @property
    def _ids(self) -> pd.Index: ...
    @property
    def _setting(self) -> ClassSetting: ...


def shares(result: OneBatchResult, *, ax: Axes | None = None) -> Axes:
    """Each class's proportion before the shift and after it."""
    table = result.table
    setting = result._setting
    y = np.arange(len(table))
    ax = axes(ax, 1.8 + 0.2 * min(len(y), _MOST_CLASS_NAMES), table.index)
    interval = interval_label(setting.prob)
    ax.hlines(y, table["lower"], table["upper"], BLUE, alpha=0.5, lw=2, label=interval)
    if setting.before is not None:
        ax.plot(setting.before, y, "x", color=ORANGE, label="Before")
    ax.plot(table["mean"], y, "o", color=BLUE, label="After")
    named = _named(len(y), _MOST_CLASS_NAMES)
    ax.set_yticks(named, list(map(as_typed, table.index[named])))
    ax.set(xlabel="Proportion", ylabel="Class", ylim=(len(y) - 0.5, -0.5))
    from_zero(ax, "x")
    legend_above(ax)
    return ax


def over_batches(result: ManyBatchesResult, ax: Axes | None = None) -> Axes:
    """The five largest classes, or one of two. Batches that have an order are joined by lines."""
    ids = result._ids
    setting = result._setting
    classes = setting.classes
    mean, lower, upper = (
        result.batch_table[name].to_numpy().reshape(len(ids), -1)
        for name in ("mean", "lower", "upper")
    )
    shown = np.sort(np.argsort(-mean.mean(axis=0), kind="stable")[: len(LINES)])
    if len(classes) == 2:
        shown = shown[[1 if setting.single is None else setting.single]]
    x = _positions(ids) if len(ids) > _MOST_SEPARATE_BATCHES else None

    ax = axes(ax, width=8)
    for place, (k, (colour, dashes)) in enumerate(zip(shown, LINES, strict=False)):
        # Matplotlib hides a label that starts with an underscore.
        label = " " + as_typed(classes[k])
        if x is not None:
            ax.fill_between(x, lower[:, k], upper[:, k], color=colour, alpha=0.25, lw=0)
            ax.plot(x, mean[:, k], ls=dashes, lw=1, color=colour, label=label)
        else:
            at = np.arange(len(ids)) + 0.12 * (place - (len(shown) - 1) / 2)
            ax.vlines(at, lower[:, k], upper[:, k], colour, alpha=0.5)
            ax.plot(at, mean[:, k], "osD^v"[place], ms=4, color=colour, label=label)
    _label_batches(ax, ids, x)
    ylabel = f"Proportion, with its {interval_label(setting.prob)}"
    if 2 < len(shown) < len(classes):
        ylabel += f" ({len(shown)} of {len(classes)} classes)"
    ax.set(xlabel=as_typed(ids.name), ylabel=ylabel)
    from_zero(ax, "y")
    legend_above(ax, len(LINES))
    return ax


def _label_batches(ax: Axes, ids: pd.Index, x: Array | None) -> None:
    """Ticks with the batches' names, or else for their positions `x`: times or numbers."""
    if x is None:
        named = _named(len(ids), _MOST_BATCH_NAMES)
        rotation = 90 if len(ids) > 6 else 0
        ax.set_xticks(named, list(map(as_typed, ids.astype(str)[named])), rotation=rotation)
    elif x.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))


def _named(count: int, most: int) -> Array:
    """The evenly spaced positions that get a name."""
    return np.arange(0, count, 1 + (count - 1) // most)


def _positions(ids: pd.Index) -> Array | None:
    """The batches as numbers or times, if they are such."""
    if isinstance(ids, pd.PeriodIndex):
        return ids.to_timestamp().to_numpy()
    if ids.inferred_type in ("date", "datetime", "datetime64", "string"):
        times = pd.to_datetime(ids, errors="coerce", utc=True, format="ISO8601")
        return None if times.hasnans else times.tz_localize(None).to_numpy()
    return ids.to_numpy() if pd.api.types.is_numeric_dtype(ids) else None
