"""A fitted prior, over the estimates that it was fitted to."""

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Array
from ..distributions.families.spike_and_slab import SpikeAndSlab
from ..distributions.marginals import HasAtoms
from ..figures.style import BLUE, GREY, ORANGE, axes, legend_above
from ..shrinkage.result import Shrinkage


def prior(result: Shrinkage, *, ax: Axes | None = None) -> Axes:
    """The groups' fitted prior over a histogram of their raw estimates, which noise makes wider.

    A point mass is a stem, whose probability is read on the right.

    Parameters
    ----------
    result
        What `shrink_means`, `shrink_proportions` or `shrink_rates` returns.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> prior(bm.shrink_means([-9, 0, 8, 20], 2)).get_ylabel()
    'Density'
    """
    raw = result._raw[np.isfinite(result._raw)]
    population = result.population
    ax = axes(ax)
    ends = [*np.quantile(raw, [0.001, 0.999], method="nearest"), *population.interval(0.9)]
    margin = 0.05 * (np.ptp(ends) or abs(ends[0]) or 1)
    bins = int(np.clip(2 * np.sqrt(len(raw)), 8, 80))
    edges = np.linspace(min(ends) - margin, max(ends) + margin, bins + 1)
    counts = np.histogram(raw, edges)[0]
    heights = counts / len(raw) / np.diff(edges)
    ax.stairs(heights, edges, fill=True, color=GREY, alpha=0.3, label="Raw estimates")

    atoms, masses = _point_masses(result)
    # Unless the point masses hold all of the prior, but for rounding.
    if masses.sum() < 1 - 1e-9:
        _continuous_part(ax, result, edges, atoms, masses)
    if len(atoms):
        _stems(ax, edges, atoms, masses, heights.max())
    hidden = len(raw) - counts.sum()
    ax.set(xlabel=f"Value ({hidden:,} beyond the axis)" if hidden else "Value", ylabel="Density")
    ax.set_ylim(0, ax.get_ylim()[1])
    legend_above(ax)
    return ax


def _continuous_part(
    ax: Axes, result: Shrinkage, edges: Array, atoms: Array, masses: Array
) -> None:
    """The prior's density, as the slope of its CDF without the point masses."""
    label = "Prior at mean covariates" if "coefficients" in result.hyperparameters else "Prior"
    # A mixture's narrowest components would dwarf all else, so it is averaged over the bins.
    is_mixture = "weights" in result.hyperparameters
    x = edges if is_mixture else np.linspace(edges[0], edges[-1], 301)
    density = np.diff(result.population.cdf(x) - (atoms <= x[:, None]) @ masses) / np.diff(x)
    if is_mixture:
        ax.stairs(density, x, color=BLUE, lw=1.5, label=label)
    else:
        ax.plot(x[1:] / 2 + x[:-1] / 2, density, color=BLUE, label=label)


def _stems(ax: Axes, edges: Array, atoms: Array, masses: Array, tallest: float) -> None:
    """The point masses, on an axis of their own that gives the largest the height `tallest`."""
    scale = tallest / masses.max()
    shown = (edges[0] <= atoms) & (atoms <= edges[-1])
    ax.vlines(atoms[shown], 0, scale * masses[shown], ORANGE, lw=2)
    ax.plot(atoms[shown], scale * masses[shown], "o", color=ORANGE, ms=4, label="Point mass")
    right = ax.secondary_yaxis("right", functions=(lambda y: y / scale, lambda p: p * scale))
    right.set_ylabel("Probability of a point mass")


def _point_masses(result: Shrinkage) -> tuple[Array, Array]:
    """The places and the probabilities of the prior's atoms."""
    fitted = result.hyperparameters
    population = result.population
    if "atoms" in fitted:
        return fitted["atoms"][fitted["widths"] == 0], fitted["weights"][fitted["widths"] == 0]
    at = np.atleast_1d(population.at if isinstance(population, SpikeAndSlab) else population.mean())
    if not isinstance(population, HasAtoms):
        return np.zeros(0), np.zeros(0)
    return at, population.atom(at)
