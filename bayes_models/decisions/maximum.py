"""Which of several independent quantities is the greatest, and by how much each falls short.

    P(i is greatest) = ∫ Π_{j≠i} F_j dF_i,    E[max − x_i] = ∫ F_i (1 − Π_{j≠i} F_j) dx

Both are summed over one grid, which holds the quantiles of every quantity. The losses differ by
the differences of the means, so only the least is taken from the grid, with heavy tails added.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy import special

from ..arrays import Array, quietly, slices
from ..distributions.draws.sample import Sample
from ..distributions.families.spike_and_slab import SpikeAndSlab
from ..errors import NumericalError
from .arguments import DistributionOrSample, is_summed
from .differences import tail_exponent
from .expectations import Distribution
from .tails import excess_beyond, has_heavy_tail, require_summable

#: Expected losses within this share of each other tie, so that rounding makes no choice.
EQUAL_LOSSES = 1e-9

#: The grid's points in all, which bound the work, and the least and the most for each quantity.
_GRID_POINTS = 16_000
_POINTS_EACH = (80, 1000)
#: A quantity's points have the normal scores 2 sinh(t), for t up to this: a tail area of 4e-16.
_REACH = 2.1
#: A discrete quantity's levels stay this far from 0 and 1, where its quantiles may be infinite.
_LEAST_LEVEL = 1e-15
#: Of more draws than this, only evenly spaced ranks join the grid. The CDFs still count them all.
_MOST_DRAWS = 50_000
#: The (cell, quantity) pairs that are evaluated at once, and the fewest cells.
_BLOCK = 2**18
_LEAST_CELLS = 16
#: Stands for the logarithm of zero, so that it can be subtracted again.
_LOG_ZERO = -1e4
#: Mass beyond the last floats of an edge is ignored below this, too little to change a result.
_NEGLIGIBLE_AT_EDGE = 1e-9
#: A power-law tail at an edge is followed in this many steps, from where the fastest has lost
#: 0.1% of its area to where the slowest has only e⁻⁴⁰ of it left.
_EDGE_STEPS = 4000
_LOG_FALLS = (1e-3, 40)
#: The grid's points are under 0.05 apart in each CDF. If the CDFs of several densities still rise
#: by more than this in one step, floats cannot resolve them.
_LARGEST_RISE = 0.1
#: A cell's shares must sum to its known total within this, or the exact rule is used.
_SHARES_TOLERANCE = 1e-11
#: The tails start where no quantity has more than this probability further out.
_TAIL = 1e-3


def greatest(options: Sequence[DistributionOrSample], *, least: bool) -> tuple[Array, Array]:
    """Each one's probability of being the greatest (or `least`), and its expected shortfall."""
    means = np.array([float(option.mean()) for option in options]) * (-1 if least else 1)
    best = int(np.argmax(means))
    x, beyond = _cut_at_edges(options, _grid(options))
    probabilities = np.zeros(len(options))
    loss = _missed_in_tails(options, x, best, least=least)
    for block in slices(len(x), max(_LEAST_CELLS, _BLOCK // len(options))):
        ends = x[block.start : block.stop + 1]
        below, above = np.stack([_tail_areas(option, ends) for option in options], axis=-1)
        _require_resolved(options, below)
        if least:
            below, above = above, below
        probabilities += _probabilities(below[::-1] if least else below)
        with np.errstate(divide="ignore"):
            # A far tail's area, which a wide cell multiplies, would be lost in 1 − area.
            logs = np.maximum(np.where(below < 0.5, np.log(below), np.log1p(-above)), _LOG_ZERO)
        loss += _simpson(ends, -below[:, best] * np.expm1(logs.sum(axis=1) - logs[:, best]))
    for cdfs in _outer_cdfs(options, x, beyond, least=least):
        probabilities += _probabilities(cdfs)
    return probabilities / probabilities.sum(), max(loss, 0) + (means[best] - means)


def _outer_cdfs(
    options: Sequence[DistributionOrSample], x: Array, beyond: list[Array], *, least: bool
) -> tuple[Array, Array]:
    """Tables for `_probabilities` of what lies beyond the grid, with the last point's own atom."""
    below, _ = np.stack([_tail_areas(option, x[[0, 0]]) for option in options], axis=-1)
    _, above = np.stack([_tail_areas(option, x[[-1, -1]]) for option in options], axis=-1)
    low = np.vstack([below[0] * beyond[0][::-1], below[0]])
    high = np.vstack([above[0], above[1] * beyond[1]])
    return (1 - low[::-1], high[::-1]) if least else (low, 1 - high)


def greatest_of_draws(draws: Array) -> tuple[Array, Array]:
    """As `greatest`, for joint draws with a column for each quantity."""
    shortfalls = draws.max(axis=1, keepdims=True) - draws
    wins = shortfalls == 0
    return (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0), shortfalls.mean(axis=0)


def _simpson(ends: Array, rows: Array) -> float:
    """The integral of a function that is given at the rows of `_tail_areas`."""
    return float(np.diff(ends) @ (rows[1:-2:3] + 4 * rows[2::3] + rows[3::3]) / 6)


def _missed_in_tails(
    options: Sequence[DistributionOrSample], x: Array, best: int, *, least: bool
) -> float:
    """The part of the best option's loss that the grid misses in heavy tails.

    Far out, the integrand is a sum of tail areas: the best option's on the bad side, and the
    others' on the good side. The grid's integral of each is replaced by the exact one.
    """
    heavy = [at for at, option in enumerate(options) if has_heavy_tail(option)]
    if not heavy:
        return 0
    limits = np.array([option.quantile([_TAIL, 1 - _TAIL]) for option in options])
    lower_tail = x[: max(np.searchsorted(x, limits.min(), "right"), 1)]
    upper_tail = x[min(int(np.searchsorted(x, limits.max())), len(x) - 1) :]
    missed = 0.0
    for at in heavy:
        upper = (at == best) == least
        ends = upper_tail if upper else lower_tail
        missed += excess_beyond(options[at], ends[0] if upper else ends[-1], upper=upper)
        if len(ends) > 1:
            missed -= _simpson(ends, _tail_areas(options[at], ends)[int(upper)])
    return missed


def _grid(options: Sequence[DistributionOrSample]) -> Array:
    count = int(np.clip(_GRID_POINTS / len(options), *_POINTS_EACH))
    scores = 2 * np.sinh(np.linspace(-_REACH, _REACH, count))
    parts = []
    for option in options:
        if isinstance(option, Sample):
            ranks = np.linspace(0, len(option.values) - 1, _MOST_DRAWS).round().astype(int)
            parts.append(option.ordered[np.unique(ranks)])
        elif is_summed(option):
            require_summable(option)
            parts.append(option.quantile(special.ndtr(scores).clip(_LEAST_LEVEL, 1 - _LEAST_LEVEL)))
        else:
            reach = -special.ndtri(option.smallest_tail)
            parts.append(option.at_scores(scores.clip(-reach, reach)))
            if isinstance(option.dist, SpikeAndSlab):
                parts.append(np.array([option.dist.at]))
    x = np.unique(np.concatenate(parts))
    return x[np.isfinite(x)]


def _cut_at_edges(options: Sequence[DistributionOrSample], x: Array) -> tuple[Array, list[Array]]:
    """The grid, and for each end the fractions of the tail areas at ever further points.

    Where several densities have mass nearer to one bound than floats can follow, the grid stops
    short of it, and their tails are continued as power laws.
    """
    beyond = [np.repeat([[1.0], [0.0]], len(options), axis=1)] * 2
    if not all(option.continuous for option in options):
        return x, beyond
    for side, outermost in enumerate((np.min, np.max)):
        edges = [cast(Distribution, option).edges[side] for option in options]
        bound = outermost([edge.bound for edge in edges])
        shared = [edge.bound == bound and edge.masses[0] > _NEGLIGIBLE_AT_EDGE for edge in edges]
        if sum(shared) > 1:
            powers = np.array(list(map(tail_exponent, edges, map(np.array, shared))))
            fastest, slowest = powers[shared].max(), powers[shared].min()
            depths = np.geomspace(_LOG_FALLS[0] / fastest, _LOG_FALLS[1] / slowest, _EDGE_STEPS)
            beyond[side] = np.exp(-np.outer([0, *depths, np.inf], powers))
            cut = edges[shared.index(True)].points[0]
            x = np.unique(np.minimum(x, cut) if side else np.maximum(x, cut))
    return x, beyond


def _tail_areas(option: DistributionOrSample, ends: Array) -> Array:
    """The probabilities below and above the rows of the cells between these ends.

    A cell has three rows: just below its start, at its start, and at its middle. The first row of
    the next cell closes it. The two rows at a start differ by any atom there.
    """
    points = np.append(np.column_stack([ends[:-1], ends[:-1] / 2 + ends[1:] / 2]), ends[-1])
    with quietly():
        if option.continuous:
            lower = points <= option.quantile(0.5)
            below, above = np.empty((2, len(points)))
            below[lower], above[~lower] = option.below(points[lower]), option.above(points[~lower])
            below[~lower], above[lower] = 1 - above[~lower], 1 - below[lower]
        else:
            below, above = option.below(points), option.above(points)
    rows = np.empty((2, 3 * len(ends) - 2))
    rows[0, ::3], rows[0, 1::3], rows[0, 2::3] = below[::2], 1 - above[:-1:2], below[1::2]
    rows[1, ::3], rows[1, 1::3], rows[1, 2::3] = 1 - below[::2], above[:-1:2], above[1::2]
    if option.continuous:
        rows[0, 1::3], rows[1, ::3] = below[:-1:2], above[::2]
    else:
        # Between neighbouring floats the middle is one of the ends.
        rows[0, 2::3] = np.maximum(rows[0, 2::3], rows[0, 1::3])
        rows[1, 2::3] = np.maximum(rows[1, 2::3], rows[1, 3::3])
    return rows


def _require_resolved(options: Sequence[DistributionOrSample], below: Array) -> None:
    steps = np.diff(below[:, [option.continuous for option in options]], axis=0)
    if np.any((steps > _LARGEST_RISE).sum(axis=1) > 1):
        raise NumericalError(
            "The options cannot be compared in double precision: too much of several lies within "
            "rounding of one value. Centre the data, or compare another scale."
        )


def _probabilities(cdfs: Array) -> Array:
    """The chance that each column is the greatest, within these rising rows of their CDFs.

    From one row to the next the CDFs rise in step, which splits a tie at an atom evenly. With
    F = start + t · rise, the chance for column i in one step is ∫ riseᵢ Π_{j≠i} F_j dt over (0, 1).
    """
    start = cdfs[:-1]
    rise = np.maximum(np.diff(cdfs, axis=0), 0)
    products = cdfs.prod(axis=1)
    total = np.diff(products)
    result = np.zeros(cdfs.shape[1])
    pending = total > 0
    # The second rule is exact, and is needed only where many rise steeply together.
    for count in (2, cdfs.shape[1] // 2 + 1):
        low, step = start[pending], rise[pending]
        shares = np.zeros(low.shape)
        for node, weight in zip(*special.roots_sh_legendre(count), strict=True):
            values = np.maximum(low + node * step, 1e-300)
            shares += weight * step / values * values.prod(axis=1, keepdims=True)
        done = (np.abs(shares.sum(axis=1) - total[pending]) < _SHARES_TOLERANCE) | (count > 2)
        result += shares[done].sum(axis=0)
        pending[pending] = ~done
    return result
