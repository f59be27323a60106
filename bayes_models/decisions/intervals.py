"""Credible intervals: equal-tailed and highest-density."""

from typing import Any

import numpy as np

from .. import inputs
from ..arrays import Array, DataLike, leading, quietly
from ..errors import InputError
from ..numerics.optimize.minimize import at_minimum, local_minima, newton_step
from .arguments import Discrete, Sample, component, plain, read_distribution, warn
from .expectations import Distribution
from .peaks import density_grid, is_bell, log_density, require_density


def credible_interval(dist: DataLike, prob: float = 0.95, kind: str = "eti") -> tuple[Any, Any]:
    """An interval with P(lower ≤ theta ≤ upper) = `prob`, for each component.

    Parameters
    ----------
    dist
        As for `bayes_estimate`.
    prob
        The probability that the interval holds.
    kind
        `"eti"` leaves equal tails. `"hdi"` is the shortest such interval, which for a density with
        one peak is where it is highest. A warning says if that region is not one interval.

    Returns
    -------
    lower, upper : float or ndarray
        The interval's ends.

    Examples
    --------
    >>> from scipy import stats
    >>> np.round(credible_interval(stats.expon(), 0.95, "hdi"), 4)
    array([0.    , 2.9957])
    """
    known, prob = read_distribution("dist", dist), inputs.probability("prob", prob)
    if not isinstance(kind, str) or kind.lower() not in ("eti", "hdi"):
        raise InputError(f"`kind` must be 'eti' or 'hdi', but it is {kind!r}.")
    tail, shortest = (1 - prob) / 2, kind.lower() == "hdi"
    if isinstance(known, Sample):
        ends = _of_draws(known.ordered, prob) if shortest else known.quantile([tail, 1 - tail])
    elif not shortest or is_bell(known):
        ends = known.dist.interval(prob)
    elif isinstance(known, Discrete):
        ends = _of_outcomes(*known.table, prob)
    else:
        require_density(known, "highest-density interval")
        ends = _of_density(known, prob)
    return plain(ends[0]), plain(ends[1])


def _of_draws(ordered: Array, prob: float) -> Array:
    count = int(np.ceil(prob * len(ordered) * (1 - 1e-15)))
    starts, ends = ordered[: len(ordered) - count + 1], ordered[count - 1 :]
    return np.stack([at_minimum(starts, ends - starts), at_minimum(ends, ends - starts)])


def _of_outcomes(values: Array, mass: Array, prob: float) -> Array:
    ends = np.empty((2, *values.shape[1:]))
    for at in np.ndindex(values.shape[1:]):
        x, below = values[:, *at], np.append(0, np.cumsum(mass[:, *at]))
        stop = np.searchsorted(below, below[:-1] + prob * (1 - 1e-12))
        start = np.flatnonzero(stop < len(below))
        stop = stop[start]
        # Among the shortest, the one with the most mass.
        best = np.lexsort([below[start] - below[stop], x[stop - 1] - x[start]])[0]
        ends[:, *at] = x[start[best]], x[stop[best] - 1]
    return ends


def _of_density(known: Distribution, prob: float) -> Array:
    def ends(fraction: Array) -> Array:
        """The interval that leaves this fraction of the outside mass below it."""
        with quietly():
            return np.stack(
                [known.dist.ppf(fraction * (1 - prob)), known.dist.isf((1 - fraction) * (1 - prob))]
            )

    def width(fraction: Array) -> Array:
        return np.nan_to_num(np.diff(ends(fraction), axis=0)[0], nan=np.inf, posinf=np.inf)

    grid = leading(np.linspace(0, 1, 33), known.shape) + np.zeros(known.shape)
    widths = width(grid)
    fractions, least = local_minima(width, grid, widths, most=2)
    fraction = newton_step(width, at_minimum(fractions, least), np.array(1e-3))
    # Rounding must not move an interval off the boundary, or off the middle of a flat density.
    for node in (0, -1, len(grid) // 2):
        fraction = np.where(widths[node] <= least.min(axis=0) * (1 + 1e-14), grid[node], fraction)
    interval = ends(fraction)

    points, logp = density_grid(known)
    inside = (points > interval[0]) & (points < interval[1])
    outside = (points < interval[0]) | (points > interval[1])
    highest_out = np.where(outside, logp, -np.inf).max(axis=0)
    level = np.maximum(highest_out, log_density(known, interval).min(axis=0))
    if (split := np.where(inside, logp, np.inf).min(axis=0) < level - 1e-3).any():
        warn(
            f"The highest-density region of `dist` is not one interval{component(split)}, since "
            "it has several peaks. This is the shortest single interval; plot the density."
        )
    return interval
