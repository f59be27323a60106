"""Credible intervals: equal-tailed and highest-density."""

import numpy as np

from .. import inputs
from ..arrays import Array, DataLike, leading, quietly
from ..distributions.draws.sample import Sample
from ..distributions.families.finite import TIE
from ..errors import InputError
from ..numerics.optimize.minimize import at_minimum, local_minima, newton_step
from .arguments import Discrete, component, plain, read_distribution, warn
from .expectations import Distribution
from .peaks import density_grid, is_symmetric_unimodal, log_density, require_density

#: A count of draws must not be rounded up by the last digit of its probability.
_COUNT_ROUNDING = 1e-15
#: The shares of the outside mass that are tried first below a shortest interval. The middle one is
#: the equal-tailed interval. The `_MOST_MINIMA` shortest are refined, in case of several peaks.
_FRACTIONS = np.linspace(0, 1, 33)
_MOST_MINIMA = 2
#: The step in that share for the finite differences of a last Newton step.
_FRACTION_STEP = 1e-3
#: Widths within this share are equal. Rounding must not move an interval off the boundary, or off
#: the middle of a flat density.
_EQUAL_WIDTHS = 1e-14
#: A dip inside the interval counts if its log density is this far below that of a point outside or
#: at the ends. Less may be the error of a density that was found by quadrature.
_LEAST_DIP = 1e-3


def credible_interval(
    dist: DataLike, prob: float = 0.95, kind: str = "eti"
) -> tuple[float | Array, float | Array]:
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
    known = read_distribution("dist", dist)
    prob = inputs.probability("prob", prob)
    if not isinstance(kind, str) or kind.lower() not in ("eti", "hdi"):
        raise InputError(f"`kind` must be 'eti' or 'hdi', but it is {kind!r}.")
    tail = (1 - prob) / 2
    shortest = kind.lower() == "hdi"
    ends: Array | tuple[Array, Array]
    if isinstance(known, Sample):
        ends = _of_draws(known.ordered, prob) if shortest else known.quantile([tail, 1 - tail])
    elif not shortest or is_symmetric_unimodal(known):
        ends = known.dist.interval(prob)
    elif isinstance(known, Discrete):
        ends = _of_outcomes(*known.table, prob)
    else:
        require_density(known, "highest-density interval")
        ends = _of_density(known, prob)
    return plain(ends[0]), plain(ends[1])


def _of_draws(ordered: Array, prob: float) -> Array:
    count = int(np.ceil(prob * len(ordered) * (1 - _COUNT_ROUNDING)))
    starts, ends = ordered[: len(ordered) - count + 1], ordered[count - 1 :]
    return np.stack([at_minimum(starts, ends - starts), at_minimum(ends, ends - starts)])


def _of_outcomes(values: Array, mass: Array, prob: float) -> Array:
    ends = np.empty((2, *values.shape[1:]))
    for at in np.ndindex(values.shape[1:]):
        x = values[:, *at]
        below = np.append(0, np.cumsum(mass[:, *at]))
        stop = np.searchsorted(below, below[:-1] + prob * (1 - TIE))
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

    grid = leading(_FRACTIONS, known.shape) + np.zeros(known.shape)
    widths = width(grid)
    fractions, least = local_minima(width, grid, widths, most=_MOST_MINIMA)
    fraction = newton_step(width, at_minimum(fractions, least), np.array(_FRACTION_STEP))
    shortest = least.min(axis=0) * (1 + _EQUAL_WIDTHS)
    for node in (0, -1, len(grid) // 2):
        fraction = np.where(widths[node] <= shortest, grid[node], fraction)
    interval = ends(fraction)
    _warn_if_split(known, interval)
    return interval


def _warn_if_split(known: Distribution, interval: Array) -> None:
    points, logp = density_grid(known)
    inside = (points > interval[0]) & (points < interval[1])
    outside = (points < interval[0]) | (points > interval[1])
    highest_out = np.where(outside, logp, -np.inf).max(axis=0)
    level = np.maximum(highest_out, log_density(known, interval).min(axis=0))
    split = np.where(inside, logp, np.inf).min(axis=0) < level - _LEAST_DIP
    if split.any():
        warn(
            f"The highest-density region of `dist` is not one interval{component(split)}, since "
            "it has several peaks. This is the shortest single interval; plot the density.",
            stacklevel=4,
        )
