"""The distribution of a − b for independent a and b: its sign, and the mean of each side."""

from typing import TypeGuard, cast

import numpy as np
from scipy import stats

from ..arrays import Array, Function, Shape, leading, quietly
from ..distributions.draws.sample import Sample
from ..distributions.families import continuous
from ..errors import NumericalError
from .arguments import Discrete, DistributionOrSample, component, is_summed
from .expectations import EDGE_RATIO, Distribution, Edge

#: How far the two probabilities, each from a separate integral, may miss a sum of one.
_DISAGREEMENT = 1e-5
#: An error that is always allowed: in a probability, or in a loss as a fraction of the spread.
_ATOL = 1e-10
#: The levels at which an integral is split for the other quantity's CDF. If that is narrow, it is a
#: step between the outer two. Draws and outcomes have no tails to follow, so theirs are nearer.
_DENSITY_KNOTS = [1e-9, 0.5, 1 - 1e-9]
_ATOM_KNOTS = [0.001, 0.5, 0.999]
#: The chance that both lie beyond the last floats of one edge is ignored below this, which is far
#: less than `_ATOL`.
_NEGLIGIBLE_AT_EDGE = 1e-14
#: A tail at an edge is a power law if its two measured exponents agree to this share. One that is
#: not is refused if its mass could use up a tenth of `_DISAGREEMENT`.
_STRAIGHT = 0.01
_MOST_IN_CURVED_TAIL = 1e-6


def probabilities(
    a: DistributionOrSample, b: DistributionOrSample, shape: Shape
) -> tuple[Array, Array]:
    """P(a > b) and P(b > a)."""
    if not (_is_density(a) and _is_density(b)):
        return _prob_greater(a, b, shape), _prob_greater(b, a, shape)
    a, b = _near_zero(a, b, shape)
    first, second = (
        dist.expect(other.below, shape, other.knots, atol=_ATOL)
        for dist, other in ((a, _TailAreas(b, a)), (b, _TailAreas(a, b)))
    )
    wrong = ~(np.abs(first + second - 1) <= _DISAGREEMENT)
    if wrong.any():
        raise _unresolved(wrong)
    return first / (first + second), second / (first + second)


def excess(a: DistributionOrSample, b: DistributionOrSample, shape: Shape) -> Array:
    """The mean of max(a − b, 0)."""
    with quietly():
        spread = np.maximum(*(np.ptp(x.quantile([0.25, 0.75]), axis=0) for x in (a, b)))
    atol = _ATOL * np.nan_to_num(spread, posinf=0)
    if isinstance(b, Sample) and len(b.values) == 1:
        [point] = b.values
        return a.expect(lambda x: np.maximum(x - point, 0), shape, [point], atol=atol)
    if isinstance(a, Sample) and len(a.values) == 1:
        [point] = a.values
        return b.expect(lambda x: np.maximum(point - x, 0), shape, [point], atol=atol)
    for dist, other, sign in ((a, b, 1), (b, a, -1)):
        if not is_summed(dist) and isinstance(other, Sample | Discrete):
            if not np.isfinite(dist.mean()).all():
                raise NumericalError(
                    "The expected loss is infinite, because a mean does not exist."
                )
            ends = list(other.quantile(_ATOM_KNOTS))
            return dist.expect(_mean_gap(other, sign), shape, ends, atol=atol)
    return _excess_by_parts(a, b, shape, atol)


def _excess_by_parts(
    a: DistributionOrSample, b: DistributionOrSample, shape: Shape, atol: Array
) -> Array:
    """E[(a − c) P(b < a)] − E[(b − c) P(a > b)], where a central c keeps the two terms small."""
    if _is_density(a) and _is_density(b):
        a, b = _near_zero(a, b, shape)
        tails = _TailAreas(b, a), _TailAreas(a, b)
        below = tails[0].below
        above = tails[1].above
        knots = [t.knots for t in tails]
    else:
        below = b.below
        above = a.above
        knots = [[b.quantile(0.5)], [a.quantile(0.5)]]
    centre = a.quantile(0.5) / 2 + b.quantile(0.5) / 2
    gain = a.expect(lambda x: _times(x - centre, below(x)), shape, knots[0], atol=atol)
    cost = b.expect(lambda x: _times(x - centre, above(x)), shape, knots[1], atol=atol)
    with np.errstate(invalid="ignore"):
        return np.maximum(gain - cost, 0)


class _TailAreas:
    """One density's tail areas, at values of another that may be too near an edge for a float.

    Past the last floats both tails are power laws. The logarithm of the distance is then
    exponential, so the two exponents alone give the chance that each lies further out.
    """

    def __init__(self, dist: Distribution, other: Distribution) -> None:
        self.dist = dist
        # For the lower and the upper edge: where it starts, and the chance that `dist` lies further
        # out than a value of `other` that is beyond that start.
        self.cuts = []
        self.further = []
        for never, edge, theirs in zip((-np.inf, np.inf), dist.edges, other.edges, strict=True):
            shared = (edge.bound == theirs.bound) & (
                edge.masses[0] * theirs.masses[0] > _NEGLIGIBLE_AT_EDGE
            )
            ours, others = tail_exponent(edge, shared), tail_exponent(theirs, shared)
            self.cuts.append(np.where(shared, edge.points[0], never))
            self.further.append(edge.masses[0] * others / (ours + others))

    @property
    def knots(self) -> list[Array]:
        # A narrow distribution is a step between its outer quantiles, and a bound is a kink.
        points = [*self.dist.quantile(_DENSITY_KNOTS), *self.cuts]
        return [point for point in points if np.isfinite(point).any()]

    def below(self, x: Array) -> Array:
        return self._area(x, self.dist.below, self.further[0], 1 - self.further[1])

    def above(self, x: Array) -> Array:
        return self._area(x, self.dist.above, 1 - self.further[0], self.further[1])

    def _area(self, x: Array, inside: Function, low: Array, high: Array) -> Array:
        with quietly():
            return np.where(x <= self.cuts[0], low, np.where(x >= self.cuts[1], high, inside(x)))


def tail_exponent(edge: Edge, needed: Array) -> Array:
    """The power by which a tail area falls towards this edge."""
    with quietly():
        inner, outer = -np.diff(np.log(edge.masses), axis=0) / np.log(EDGE_RATIO)
        curved = ~(np.abs(inner - outer) <= _STRAIGHT * outer) & (
            edge.masses[0] > _MOST_IN_CURVED_TAIL
        )
    if np.any(needed & curved):
        raise _unresolved(needed & curved)
    return np.where(needed & (inner > 0) & np.isfinite(inner), inner, 1.0)


def _near_zero(a: Distribution, b: Distribution, shape: Shape) -> tuple[Distribution, Distribution]:
    """Two Betas near 1 become 1 − b and 1 − a, which have the same difference and more digits."""
    first, second = _beta_shapes(a), _beta_shapes(b)
    if not (first and second):
        return a, b
    high = a.mean() + b.mean() > 1
    if not np.any(high):
        return a, b

    def reflected(kept: tuple[Array, Array], other: tuple[Array, Array]) -> Distribution:
        return Distribution(continuous.beta(*map(np.where, (high, high), other[::-1], kept)), shape)

    return reflected(first, second), reflected(second, first)


def _beta_shapes(known: Distribution) -> tuple[Array, Array] | None:
    """The two shapes of a Beta distribution that was given nothing else."""
    is_beta = isinstance(getattr(known.dist, "dist", None), type(continuous.beta))
    frozen = cast(stats.distributions.rv_frozen, known.dist)
    return frozen.args if is_beta and not frozen.kwds and len(frozen.args) == 2 else None


def _prob_greater(a: DistributionOrSample, b: DistributionOrSample, shape: Shape) -> Array:
    # A sum over one's values is exact, where an integral over the other's would meet steps.
    if is_summed(b) and not is_summed(a):
        return np.clip(b.expect(a.above, shape), 0, 1)
    return np.clip(a.expect(b.below, shape, [b.quantile(0.5)], atol=_ATOL), 0, 1)


def _mean_gap(steps: Sample | Discrete, sign: int) -> Function:
    """The piecewise-linear x ↦ mean of max(sign · (x − y), 0), over draws or outcomes y."""
    values, mass = np.broadcast_arrays(*steps.table)
    values, mass = sign * values[::sign], mass[::sign]
    slopes = np.cumsum(mass, axis=0)
    at_values = np.cumsum(np.diff(values, axis=0, prepend=values[:1]) * (slopes - mass), axis=0)
    ordered = Sample(values)

    def mean_gap(x: Array) -> Array:
        last = ordered.count_below(sign * x) - 1
        value, slope, start = (
            np.take_along_axis(leading(table, last.shape[1:]), np.maximum(last, 0), axis=0)
            for table in (values, slopes, at_values)
        )
        return np.where(last < 0, 0, start + slope * (sign * x - value))

    return mean_gap


def _times(distance: Array, probability: Array) -> Array:
    """The product, which is zero without probability even at an infinite distance."""
    return np.where(probability > 0, distance * probability, 0)


def _is_density(known: DistributionOrSample) -> TypeGuard[Distribution]:
    return known.continuous


def _unresolved(where: Array) -> NumericalError:
    return NumericalError(
        f"`a` and `b` cannot be compared in double precision{component(where)}: too much of both "
        "lies within rounding of one value. Centre the data, or compare another scale."
    )
