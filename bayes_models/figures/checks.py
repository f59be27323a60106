"""Plots that show whether a sampler is right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from ..arrays import Array
from ..distributions import Variable
from ..distributions.draws.sample import Sample
from ..distributions.marginals import atom, reference_ess
from ..errors import InputError
from ..inputs.draws.stored import Draws
from .components import Component, component_of
from .style import (
    BAND_FALSE_ALARM,
    BLUE,
    GREY,
    ORANGE,
    as_typed,
    axes,
    bare,
    from_zero,
    legend_above,
)

_LEVELS = np.linspace(0, 1, 101)[1:-1]
#: Neighbouring levels stray together, so the 99 of them are worth about this many.
_INDEPENDENT_LEVELS = 30
#: A draw with less than this fraction of the mean weight is invisible, so it sets no axis limit.
_INVISIBLE_WEIGHT = 1e-3


class JudgedDraws(Protocol):
    """Draws, the reference's variables, and a table with a row and an ESS for each component."""

    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def chains(self) -> int: ...
    @property
    def draws(self) -> int: ...
    @property
    def _draws(self) -> Draws: ...
    @property
    def _variables(self) -> Mapping[str, Variable]: ...
    def _title(self) -> str: ...


@dataclass(frozen=True, eq=False)
class _ECDFDifferences:
    """Each component's ECDF less its exact CDF at the levels, and its effective sample size."""

    values: Array
    sizes: Array

    def band(self, column: int) -> Array:
        """Where all of a right sampler's curves stay, at this component's sample size."""
        size = max(round(self.sizes[column]), 1)
        level = BAND_FALSE_ALARM / _INDEPENDENT_LEVELS / len(self.sizes)
        return np.array(stats.binom.interval(1 - level, size, _LEVELS)) / size - _LEVELS

    @property
    def worst(self) -> int:
        """The column that strays furthest, in binomial standard errors."""
        z_squared = self.values**2 * self.sizes / (_LEVELS * (1 - _LEVELS))[:, None]
        return int(z_squared.max(axis=0).argmax())


def draws(report: JudgedDraws, component: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A histogram of one component's draws over its exact density."""
    _require_draws(report)
    label = component or report.table.index[_ecdf_differences(report).worst]
    shown = component_of(report._variables, label)
    values = np.moveaxis(report._draws.points[shown.name], 0, -1)[shown.at]
    plot = _probabilities if report._variables[shown.name].has_atoms else _densities
    return plot(shown, values, report._draws.point_weights, axes(ax))


def ecdf(report: JudgedDraws, component: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The draws' ECDF minus the exact CDF, in a simultaneous band."""
    return _ecdf(report, _ecdf_differences(report), component, ax)


def both(
    report: JudgedDraws, component: str | None, given: Sequence[Axes] | None
) -> tuple[Axes, Axes]:
    """`draws` and `ecdf`, side by side."""
    differences = _ecdf_differences(report)
    label = _label(report, differences, component)
    if given is None:
        figure, pair = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
        figure.suptitle(report._title())
        given = list(map(bare, pair))
    if isinstance(given, Axes) or len(given) != 2:
        raise InputError("`axes` must be a pair. For one, use `plots.draws` or `plots.ecdf`.")
    return draws(report, label, ax=given[0]), _ecdf(report, differences, label, given[1])


def _label(report: JudgedDraws, differences: _ECDFDifferences, component: str | None) -> str:
    """The label of the component that was asked for, or else of the one that differs most."""
    return component_of(report._variables, component or report.table.index[differences.worst]).label


def _visible(values: Array, weights: Array) -> Array:
    return values[np.isfinite(values) & (weights > _INVISIBLE_WEIGHT / len(values))]


def _densities(component: Component, values: Array, weights: Array, ax: Axes) -> Axes:
    """The draws' histogram, under the exact density."""
    span = component.span()
    x = np.linspace(span[0], span[1], 301)
    visible = _visible(values, weights)
    if len(visible):
        # The axis takes in the draws too, but only up to 0.7 interdecile ranges beyond each decile.
        low, high = np.quantile(visible, [0.1, 0.9])
        reach = np.clip(
            [visible.min(), visible.max()], 1.7 * low - 0.7 * high, 1.7 * high - 0.7 * low
        )
        span = np.array([min(span[0], reach[0]), max(span[1], reach[1])])
    counts, edges = np.histogram(values, np.linspace(span[0], span[1], 51), weights=weights)
    # Draws beyond the picture count too, so that the bars and the curve share one scale.
    heights = counts / np.diff(edges)
    x = np.union1d(x, edges)
    density = component("pdf", x)

    ax.stairs(heights, edges, fill=True, color=ORANGE, alpha=0.55, label="Draws")
    top = max(ax.dataLim.y1, component.max_density(x, density))
    ax.plot(x, density, color=BLUE, label="Exact")
    exact_bars = np.diff(component("cdf", edges)) / np.diff(edges)
    ax.dataLim.y1 = max(top, min(np.nanmax(density), 1.5 * exact_bars.max()))
    from_zero(ax, "y")
    ax.set(xlabel=as_typed(component.label), ylabel="Density")
    ax.locator_params(axis="x", nbins=6)
    legend_above(ax)
    return ax


def _probabilities(component: Component, values: Array, weights: Array, ax: Axes) -> Axes:
    """The draws' and the reference's probability in each bin, which suits atoms too."""
    visible = _visible(values, weights)
    are_whole = bool(np.all(visible % 1 == 0))
    ends = list(component("ppf", np.array([0.002, 0.998])))
    if len(visible):
        ends += list(np.quantile(visible, [0.1, 0.9]))
    low, high = min(ends), max(ends)
    if are_whole:
        step = np.ceil((high - low + 1) / 50)
        edges = np.arange(np.floor(low) - 0.5, high + step, step)
    else:
        edges = np.histogram_bin_edges([low, high], 40)
        edges[0] = np.nextafter(edges[0], -np.inf)
    # A bin holds its upper edge, as a difference of the CDF does.
    heights = np.histogram(-values, -edges[::-1], weights=weights)[0][::-1]
    centres = (edges[1:] + edges[:-1]) / 2
    exact = np.diff(component("cdf", edges))

    ax.stairs(heights, edges, fill=True, color=ORANGE, alpha=0.55, label="Draws")
    ax.plot(centres, exact, "o", color=BLUE, ms=4, label="Reference")
    from_zero(ax, "y")
    ax.set(xlabel=as_typed(component.label), ylabel="Probability")
    ax.locator_params(axis="x", nbins=6, integer=are_whole)
    legend_above(ax)
    return ax


def _require_draws(report: JudgedDraws) -> None:
    if not report.chains * report.draws:
        raise InputError("This report has no draws to plot.")


def _ecdf_differences(report: JudgedDraws) -> _ECDFDifferences:
    _require_draws(report)
    columns = []
    reference_variances = []
    for name, variable in report._variables.items():
        sample = Sample(report._draws, name)
        marginal = variable.marginal
        levels = _LEVELS.reshape(-1, *[1] * len(variable.shape))
        points = marginal.ppf(levels)
        ecdf = sample.cdf(points)
        if variable.has_atoms:
            # Across an atom, the ECDF rises in step with the CDF.
            beyond = (marginal.cdf(points) - levels) / np.maximum(atom(marginal, points), 1e-300)
            ecdf = ecdf - sample.atom(points) * beyond.clip(0, 1)
        columns += list((variable.varying * (ecdf - levels)).reshape(len(_LEVELS), -1).T)
        reference_variances += [1 / reference_ess(marginal)] * variable.varying.size
    count = report.chains * report.draws
    sizes = report.table[["ess_bulk", "ess_tail"]].min(axis=1).fillna(count).clip(1, count)
    # The variances of the draws' ECDF and of the reference's CDF add, and each goes as 1 / ESS.
    combined = 1 / (1 / sizes.to_numpy() + reference_variances)
    return _ECDFDifferences(np.transpose(columns), combined)


def _ecdf(
    report: JudgedDraws, differences: _ECDFDifferences, component: str | None, ax: Axes | None
) -> Axes:
    label = _label(report, differences, component)
    column = report.table.index.get_loc(label)
    rescaled = differences.values * np.sqrt(differences.sizes / differences.sizes[column])
    others = np.delete(rescaled, column, axis=1)

    ax = axes(ax)
    band = differences.band(column)
    ax.fill_between(_LEVELS, *band, color=BLUE, alpha=0.15, lw=0, label="99% band")
    if others.size:
        alpha = float(np.clip(4 / others.shape[1] ** 0.7, 0.04, 0.5))
        ax.plot(_LEVELS, others, color=GREY, lw=0.6, alpha=alpha)
        rest = report.table.index.delete(column)
        name = as_typed(rest[0]) if len(rest) == 1 else f"{len(rest):,} other parameters"
        ax.plot([], [], color=GREY, lw=0.6, label=name)
    ax.plot(_LEVELS, differences.values[:, column], color=ORANGE, lw=2, label=as_typed(label))
    ax.set(xlabel="Exact CDF", ylabel="ECDF − exact CDF", xlim=(0, 1))
    legend_above(ax)
    return ax
