"""Plots that show whether a sampler is right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from ..arrays import Array
from ..distributions.draws.sample import Sample
from ..distributions.marginals import reference_ess
from ..errors import InputError
from ..validation.report import Report
from .components import Component, component_of
from .style import BLUE, GREY, ORANGE, as_typed, axes, bare, from_zero, legend_above

if TYPE_CHECKING:
    from ..validation.sbc.calibration import Calibration

_LEVELS = np.linspace(0, 1, 101)[1:-1]
_FALSE_ALARM = 0.01
#: Neighbouring levels stray together, so the 99 of them are worth about this many.
_INDEPENDENT_LEVELS = 30


@dataclass(frozen=True, eq=False)
class _Gaps:
    """Each component's ECDF less its exact CDF at the levels, and its effective sample size."""

    values: Array
    sizes: Array

    def band(self, column: int) -> Array:
        """Where all of a right sampler's curves stay, at this component's sample size."""
        size = max(round(self.sizes[column]), 1)
        level = _FALSE_ALARM / _INDEPENDENT_LEVELS / len(self.sizes)
        return np.array(stats.binom.interval(1 - level, size, _LEVELS)) / size - _LEVELS

    @property
    def worst(self) -> int:
        z_squared = self.values**2 * self.sizes / (_LEVELS * (1 - _LEVELS))[:, None]
        return int(z_squared.max(axis=0).argmax())


def draws(report: Report, component: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A histogram of the draws over the exact density.

    Parameters
    ----------
    report
        What `compare` or `validate` returns.
    component
        A row of the report's table; by default, the one that differs most.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> exact = bm.exact.beta_binomial(2, 10)
    >>> draws(bm.compare(exact.draw(random_seed=0), exact)).get_xlabel()
    'p'
    """
    _require_draws(report)
    one = component_of(report._variables, component or report.table.index[_gaps(report).worst])
    values = np.moveaxis(report._draws.points[one.name], 0, -1)[one.at]
    weights = report._draws.point_weights
    if report._variables[one.name].has_atoms:
        return _bars(one, values, weights, axes(ax))
    span, finite = one.span(), values[np.isfinite(values) & (weights > 1e-3 / len(values))]
    x = np.linspace(span[0], span[1], 301)
    if len(finite):
        low, high = np.quantile(finite, [0.1, 0.9])
        reach = np.clip(
            [finite.min(), finite.max()], 1.7 * low - 0.7 * high, 1.7 * high - 0.7 * low
        )
        span = np.array([min(span[0], reach[0]), max(span[1], reach[1])])
    counts, edges = np.histogram(values, np.linspace(span[0], span[1], 51), weights=weights)
    # Draws beyond the picture count too, so that the bars and the curve share one scale.
    heights, x = counts / np.diff(edges), np.union1d(x, edges)
    density, ax = one("pdf", x), axes(ax)
    ax.stairs(heights, edges, fill=True, color=ORANGE, alpha=0.55, label="Draws")
    top = max(ax.dataLim.y1, one.max_density(x, density))
    ax.plot(x, density, color=BLUE, label="Exact")
    exact_bars = np.diff(one("cdf", edges)) / np.diff(edges)
    ax.dataLim.y1 = max(top, min(np.nanmax(density), 1.5 * exact_bars.max()))
    from_zero(ax, "y")
    ax.set(xlabel=as_typed(one.label), ylabel="Density")
    ax.locator_params(axis="x", nbins=6)
    legend_above(ax)
    return ax


def ecdf(report: Report, component: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The draws' empirical CDF (ECDF) minus the exact CDF, in a simultaneous 99% band.

    The band allows for autocorrelation and for the number of components. The other components are
    rescaled to the same band. It shows marginals alone, so it is the report that decides.

    Parameters
    ----------
    report
        What `compare` or `validate` returns.
    component
        A row of the report's table; by default, the one that differs most.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> exact = bm.exact.beta_binomial(2, 10)
    >>> ecdf(bm.compare(exact.draw(random_seed=0), exact)).get_xlabel()
    'Exact CDF'
    """
    return _ecdf(report, _gaps(report), component, ax)


def both(report: Report, component: str | None, given: Sequence[Axes] | None) -> tuple[Axes, Axes]:
    """`draws` and `ecdf`, side by side."""
    gaps = _gaps(report)
    label = component_of(report._variables, component or report.table.index[gaps.worst]).label
    if given is None:
        figure, pair = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
        figure.suptitle(report._title())
        given = list(map(bare, pair))
    if isinstance(given, Axes) or len(given) != 2:
        raise InputError("`axes` must be a pair. For one, use `plots.draws` or `plots.ecdf`.")
    return draws(report, label, ax=given[0]), _ecdf(report, gaps, label, given[1])


def ranks(result: "Calibration", component: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A histogram of the ranks from `sbc`, in a simultaneous 99% band.

    A slope means that the fits are off centre, a U that they are too narrow, and a hump that they
    are too wide.

    Parameters
    ----------
    result
        What `sbc` (simulation-based calibration) returns.
    component
        A column of its ranks; by default, the least uniform.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes
    """
    table, values = result.ranks, result.max_rank + 1
    if table.empty or (component is not None and component not in table):
        raise InputError(f"`component` must be one of the columns of ranks, {list(table)[:12]}.")
    edges = np.linspace(0, values, 11 if len(table) >= 150 else 6).round()
    chances = np.diff(edges) / values
    counts = {name: np.histogram(table[name], edges)[0] for name in table}
    name = component or max(counts, key=lambda name: np.sum(counts[name] ** 2 / chances))
    level = _FALSE_ALARM / len(chances) / len(counts)
    lower, upper = stats.binom.interval(1 - level, len(table), chances)
    ax = axes(ax)
    ax.stairs(upper, edges, baseline=lower, fill=True, color=BLUE, alpha=0.15, label="99% band")
    ax.stairs(len(table) * chances, edges, baseline=None, color=BLUE, ls=":", label="Uniform")
    ax.stairs(counts[name], edges, color=ORANGE, lw=2, label="Ranks")
    ax.set(xlabel=f"Rank of the true {as_typed(name)} among the draws", ylabel="Replications")
    legend_above(ax)
    return ax


def _bars(one: Component, values: Array, weights: Array, ax: Axes) -> Axes:
    """The draws' and the reference's probability in each bin, which suits atoms too."""
    finite = values[np.isfinite(values) & (weights > 1e-3 / len(values))]
    ends = list(one("ppf", np.array([0.002, 0.998])))
    ends += list(np.quantile(finite, [0.1, 0.9])) if len(finite) else []
    low, high = min(ends), max(ends)
    if np.all(finite % 1 == 0):
        step = np.ceil((high - low + 1) / 50)
        edges = np.arange(np.floor(low) - 0.5, high + step, step)
    else:
        edges = np.histogram_bin_edges([low, high], 40)
        edges[0] = np.nextafter(edges[0], -np.inf)
    # A bin holds its upper edge, as a difference of the CDF does.
    heights = np.histogram(-values, -edges[::-1], weights=weights)[0][::-1]
    ax.stairs(heights, edges, fill=True, color=ORANGE, alpha=0.55, label="Draws")
    centres, exact = (edges[1:] + edges[:-1]) / 2, np.diff(one("cdf", edges))
    ax.plot(centres, exact, "o", color=BLUE, ms=4, label="Reference")
    from_zero(ax, "y")
    ax.set(xlabel=as_typed(one.label), ylabel="Probability")
    ax.locator_params(axis="x", nbins=6, integer=bool(np.all(finite % 1 == 0)))
    legend_above(ax)
    return ax


def _require_draws(report: Report) -> None:
    if not report.chains * report.draws:
        raise InputError("This report has no draws to plot.")


def _gaps(report: Report) -> _Gaps:
    _require_draws(report)
    gaps, errors, count = [], [], report.chains * report.draws
    for name, variable in report._variables.items():
        sample, marginal = Sample(report._draws, name), variable.marginal
        levels = _LEVELS.reshape(-1, *[1] * len(variable.shape))
        ecdf = sample.cdf(points := marginal.ppf(levels))
        if variable.has_atoms:
            # Across an atom, the ECDF rises in step with the CDF.
            beyond = (marginal.cdf(points) - levels) / np.maximum(marginal.atom(points), 1e-300)
            ecdf = ecdf - sample.atom(points) * beyond.clip(0, 1)
        gaps += list((variable.varying * (ecdf - levels)).reshape(len(_LEVELS), -1).T)
        errors += [1 / reference_ess(marginal)] * variable.varying.size
    sizes = report.table[["ess_bulk", "ess_tail"]].min(axis=1).fillna(count).clip(1, count)
    return _Gaps(np.transpose(gaps), 1 / (1 / sizes.to_numpy() + errors))


def _ecdf(report: Report, gaps: _Gaps, component: str | None, ax: Axes | None) -> Axes:
    label = component_of(report._variables, component or report.table.index[gaps.worst]).label
    column, ax = report.table.index.get_loc(label), axes(ax)
    ax.fill_between(_LEVELS, *gaps.band(column), color=BLUE, alpha=0.15, lw=0, label="99% band")
    others = np.delete(gaps.values * np.sqrt(gaps.sizes / gaps.sizes[column]), column, axis=1)
    if others.size:
        alpha = float(np.clip(4 / others.shape[1] ** 0.7, 0.04, 0.5))
        ax.plot(_LEVELS, others, color=GREY, lw=0.6, alpha=alpha)
        rest = report.table.index.delete(column)
        name = as_typed(rest[0]) if len(rest) == 1 else f"{len(rest):,} other parameters"
        ax.plot([], [], color=GREY, lw=0.6, label=name)
    ax.plot(_LEVELS, gaps.values[:, column], color=ORANGE, lw=2, label=as_typed(label))
    ax.set(xlabel="Exact CDF", ylabel="ECDF − exact CDF", xlim=(0, 1))
    legend_above(ax)
    return ax
