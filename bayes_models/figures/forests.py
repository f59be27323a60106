"""The forest plot of a meta-analysis or a league table."""

from collections.abc import Callable

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from ..arrays import Array
from ..errors import InputError, Message
from ..formatting import at_precision_of
from ..shrinkage.result import Shrinkage
from .groups import MOST_NAMES, interval_label, sampled, spaced
from .style import BLUE, GREY, ORANGE, as_typed, axes, legend_above

#: The rows of the pooled value and of the prediction interval, below those of the groups.
_POOLED, _NEW = -1.4, -2.4


def forest(
    result: Shrinkage, *, ax: Axes | None = None, ratios: bool = False, sort: bool = True
) -> Axes:
    """Raw and shrunk intervals, the pooled value as a diamond, and the prediction interval.

    A raw interval is normal or Student-t for an estimate, and the score interval for a count.

    Parameters
    ----------
    result
        What `shrink_means`, `shrink_proportions` or `shrink_rates` returns.
    ax
        Where to draw; by default, a new figure.
    ratios
        For estimates that are log ratios: show the ratios, on a log axis.
    sort
        Order the groups by their shrunk estimates. Otherwise they run down in the order given.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> forest(bm.shrink_means([-9, 0, 8, 20], 2)).get_ylabel()
    'Group'
    """
    table, summary = result.table, result.summary()
    if ratios and ("alpha" in result.hyperparameters or table["mean"].abs().max() > 50):
        raise InputError(Message("{ratios} is for estimates that are logarithms of ratios."))
    scaled: Callable[[Array], Array] = (
        (lambda x: np.exp(np.clip(x, -200, 200))) if ratios else np.asarray
    )
    shown = spaced(table["mean"].to_numpy(), result._raw)
    shown = shown if sort else np.sort(shown)[::-1]
    columns, count = ["mean", "lower", "upper"], len(shown)
    shrunk = scaled(table[columns].to_numpy()[shown])
    raw = scaled(np.column_stack([result._raw, *result._raw_interval(result._prob)])[shown])
    pooled, new = scaled(summary.loc[["pooled", "new_group"], columns].to_numpy(copy=True))
    # With very few groups there is no mean.
    pooled[0], new[0] = np.where(
        np.isfinite([pooled[0], new[0]]), [pooled[0], new[0]], scaled(result.population.median())
    )

    named, y, names = count <= MOST_NAMES, np.arange(count), table.index[shown]
    unit, offset = (1, 0.17) if named else (count / 25, 0)
    size, width = (5, 1.5) if named else (1.5, 0.4)
    ax = axes(ax, 2.4 + 0.3 * count, names, 8) if named else axes(ax, 5.5)
    for values, at, mark, colour, label in (
        (raw, y + offset, "x", ORANGE, "Raw"),
        (shrunk, y - offset, "o", BLUE, "Shrunk"),
    ):
        seen = np.isfinite(values).all(axis=1)
        ax.hlines(at[seen], values[seen, 1], values[seen, 2], colour, lw=width, alpha=0.6)
        ax.plot(values[:, 0], at, mark, color=colour, ms=size, label=label)
    _overall(ax, pooled, new, unit, count)

    regression = "coefficients" in result.hyperparameters
    outliers = "tail_weights" in result.hyperparameters
    overall = [
        "Pooled" + " less outliers" * outliers + " (mean covariates)" * regression,
        "New group",
    ]
    ax.set_yticks(y if named else [], list(map(as_typed, names)) if named else [])
    ax.set_yticks(unit * np.array([_POOLED, _NEW]), overall, minor=True, fontweight="bold")
    ax.set(
        xlabel=f"{'Ratio' if ratios else 'Estimate'}, with its {interval_label(result._prob)}",
        ylabel="Group" + sampled(len(table), count),
        ylim=(unit * (_NEW - 0.7), count - 0.3),
    )
    if ratios:
        _ratio_axis(ax)
    if named:
        _print_values(ax, np.append(y, [_POOLED, _NEW]), np.vstack([shrunk, pooled, new]))
    legend_above(ax)
    return ax


def _overall(ax: Axes, pooled: Array, new: Array, unit: float, count: int) -> None:
    ax.vlines(pooled[0], unit * _POOLED, count - 0.5, GREY, ":", lw=1)
    if np.isfinite(pooled).all():
        corners = unit * (_POOLED + np.array([0, 0.35, 0, -0.35]))
        ax.fill(pooled[[1, 0, 2, 0]], corners, color="black", lw=0.5, label="Pooled")
    else:
        ax.plot(pooled[0], unit * _POOLED, "D", color="black", label="Pooled")
    ax.plot(new[1:], [unit * _NEW] * 2, "|-", color=GREY, lw=2, label="Prediction interval")


def _ratio_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.vlines(1, ax.get_ylim()[0], ax.get_ylim()[1], "black", lw=0.6)
    low, high = ax.get_xlim()
    if high / low < 10:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6))
    elif high / low < 1e3:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def _print_values(ax: Axes, y: Array, rows: Array) -> None:
    """The shrunk estimates and their intervals, as a column on the right."""
    spread = 3 * float(np.nanmedian(rows[:, 2] - rows[:, 1]))
    cells = [[at_precision_of(x, spread) for x in row[np.isfinite(row)]] for row in rows]
    right = ax.secondary_yaxis("right")
    right.set_yticks(y, [f"{c[0]} [{c[1]}, {c[2]}]" if len(c) == 3 else c[0] for c in cells])
    right.tick_params(length=0, labelsize="small", labelcolor=BLUE)
    right.spines["right"].set_visible(False)
