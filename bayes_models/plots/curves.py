"""Plots of expected loss and of risk."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from ..arrays import DataLike
from ..decisions.arguments import read_distribution
from ..decisions.estimates import bayes_estimate, expected_loss
from ..decisions.frequency import Risk
from ..decisions.losses import Loss
from ..errors import InputError
from ..figures.style import LINES, as_typed, axes, from_zero

_MEANINGS = {
    "risk": "Risk",
    "mse": "Mean squared error",
    "prob_reject": "Probability of choosing H=1",
    "type_i": "Type I error rate",
    "type_ii": "Type II error rate",
}


def loss(
    dist: DataLike, losses: Loss | Mapping[str, Loss] = "squared", *, ax: Axes | None = None
) -> Axes:
    """The posterior expected loss of each estimate, with the Bayes estimate marked.

    Parameters
    ----------
    dist
        One component's marginal, or its draws.
    losses
        A loss as for `bayes_estimate`, or a dict that names several.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from scipy import stats
    >>> loss(stats.gamma(2), "absolute").get_legend_handles_labels()[1]
    ['absolute: least at 1.678']
    """
    distribution = read_distribution("dist", dist)
    if distribution.shape:
        raise InputError(
            f"`dist` must be one component, but it has the shape {distribution.shape}."
        )
    if not isinstance(losses, Mapping):
        losses = {losses if isinstance(losses, str) else "loss": losses}
    best = {name: bayes_estimate(dist, function) for name, function in losses.items()}
    ends = [*distribution.quantile([0.02, 0.98]), *best.values()]
    x = np.linspace(min(ends), max(ends), 81)
    ax = axes(ax)
    for (name, function), (colour, style) in zip(losses.items(), cycle(LINES)):
        actions = np.union1d(x, best[name])
        ax.plot(
            actions,
            expected_loss(dist, actions, function),
            color=colour,
            ls=style,
            marker="o",
            markevery=[int(np.searchsorted(actions, best[name]))],
            label=f"{as_typed(name)}: least at {best[name]:.4g}",
        )
    ax.set(xlabel="Estimate", ylabel="Posterior expected loss")
    ax.legend(frameon=False)
    return ax


def risk(
    results: Risk | Mapping[str, Risk], column: str = "risk", *, ax: Axes | None = None
) -> Axes:
    """A column of `risk`'s table against the true value, for one procedure or a dict of them.

    Simulated figures get a band of two standard errors. A vector is placed at its length.

    Parameters
    ----------
    results
        What `bayes_models.risk` returns, or a dict that names several.
    column
        The column of its table to draw.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> from scipy import stats
    >>> raw = bm.risk(lambda x: x / 10, lambda p: stats.binom(10, p), [0.1, 0.5, 0.9])
    >>> risk({"Raw": raw}, "variance").get_ylabel()
    'Variance'
    """
    named = results if isinstance(results, Mapping) else {"": results}
    for result in named.values():
        if column not in result.table:
            raise InputError(f"`column` must be one of {list(result.table)}, but it is {column!r}.")
    ax = axes(ax)
    for (name, result), (colour, style) in zip(named.items(), cycle(LINES)):
        vector = result._grid.ndim > 1
        x = np.linalg.norm(result._grid, axis=1) if vector else result._grid
        order = np.argsort(x)
        y, error = (part[column].to_numpy()[order] for part in (result.table, result.error))
        marker = "o" if len(x) < 8 else None
        ax.plot(x[order], y, color=colour, ls=style, marker=marker, label=as_typed(name))
        ax.fill_between(x[order], y - 2 * error, y + 2 * error, color=colour, alpha=0.15, lw=0)
        ax.set_xlabel("Length of the true vector" if vector else "True value")
    if column != "bias":
        from_zero(ax, "y")
    ax.set_ylabel(_MEANINGS.get(column, column.capitalize()))
    if any(named):
        ax.legend(frameon=False)
    return ax
