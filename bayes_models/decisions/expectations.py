"""`Distribution`: a frozen distribution, and the mean of a function under it.

The integral runs over the quantiles' normal scores, so that neither a pole of the density nor its
scale matters, and far tails keep their digits.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from ..arrays import Array, DataLike, Function, Shape, leading, quietly
from ..distributions.marginals import HasAtoms, Marginal, atom, smallest_tail_of
from ..errors import NumericalError
from ..numerics.quadrature.adaptive import NODES_PER_PANEL, AdaptiveIntegral, integrate

#: The normal scores at which an integral's first panels end. The last is a tail area of 1e-197,
#: about as far as closed forms are trusted.
_SCORES = np.array([0, 1.5, 3, 4.5, 6, 8, 10, 12, 15, 18, 22, 26, 30])
#: Quantiles are always used out to this score, a tail area of 1e-9. Further out, a quantile is used
#: only if the CDF takes it back to within `_ROUND_TRIP` of its score.
_ALWAYS_TRUSTED = 6
_ROUND_TRIP = 0.1
#: The integrand at each end is compared with that at this share of its score, to see if it falls.
_INNER_SHARE = 0.9
#: At the ends, the integrand may keep this share of the integral of its absolute value. Where the
#: tails are trusted less far, it may keep `_END_MARGIN` · √(smallest tail), since the part of a
#: mean in a tail is at most the function's root mean square times the root of the tail's area.
_MOST_AT_END = 1e-8
_END_MARGIN = 10
#: A result is refused if the quadrature's estimated error is more than this share of it.
_MOST_ERROR = 1e-3
#: The same for the part that lies beyond the last floats, which is a guess and so gets less room.
_MOST_BEYOND_FLOATS = 1e-6
#: Mass beyond the last floats is ignored below this, where it is no more than rounding errors.
_NEGLIGIBLE_MASS = 1e-12

#: The ratio of the distances of an `Edge`'s points. The nearest is this many floats from the bound,
#: so that rounding moves it by under 1% of its distance.
EDGE_RATIO = 64.0
#: The extreme magnitudes of an `Edge`, which leave room for a scale before a double underflows or
#: overflows.
_TINIEST = 1e-295
_LARGEST = 1e295

#: Points in the scan of a user's function, for up to `_FULLY_SCANNED` components, which keeps its
#: table to 16 MB. More components get fewer points, down to `_LEAST_SCAN_POINTS`.
SCAN_POINTS = 2**14
_FULLY_SCANNED = 128
_LEAST_SCAN_POINTS = 2**10
#: The scan ends at this normal score, beyond which lies a probability of 1e-15.
_SCAN_REACH = 8
#: A point is rough if its differences exceed this share of the scan's absolute sum, which is well
#: above their rounding errors, and its sixth difference is at least this share of its fourth.
_LEAST_ROUGHNESS = 1e-11
_SLOW_DECAY = 0.1
#: Each rough point adds a panel, so this limits the work on a function that is rough everywhere.
_MOST_ROUGH_POINTS = 4000
#: The scan can contradict an integral only if it holds nearly all of it: the integrand at its ends
#: is below the first share of the integral, and its own absolute sum is above the second.
_MOST_AT_SCAN_END = 1e-7
_COVERED = 0.999


@dataclass(frozen=True, eq=False)
class Edge:
    """One end of a support, which floats cannot follow all the way.

    `points` are three of the last floats before `bound`, `EDGE_RATIO` times apart in their distance
    from it (or from zero, if it is infinite). `masses` are the probabilities beyond each.
    """

    bound: Array
    points: Array
    masses: Array


@dataclass(frozen=True, eq=False)
class Distribution:
    """A frozen distribution that is continuous, or continuous but for an `atom`.

    It keeps the quantiles that every integral uses.
    """

    dist: Marginal
    shape: Shape
    _quantiles: dict[tuple[Shape, bytes], Array] = field(default_factory=dict)

    @property
    def continuous(self) -> bool:
        return not self._has_atoms

    @cached_property
    def _has_atoms(self) -> bool:
        return isinstance(self.dist, HasAtoms)

    @property
    def smallest_tail(self) -> float:
        return smallest_tail_of(self.dist)

    def mean(self) -> Array:
        with quietly():
            return np.asarray(self.dist.mean())

    def quantile(self, q: DataLike) -> Array:
        return self.dist.ppf(np.reshape(q, np.shape(q) + (1,) * len(self.shape)))

    def atom(self, x: Array) -> Array:
        """The probability of exactly x."""
        if self.continuous:
            return np.zeros(np.broadcast_shapes(np.shape(x), self.shape))
        with quietly():
            mass = self._mass(x)
        return np.where(np.isinf(x), 0, mass)

    def _mass(self, x: Array) -> Array:
        return atom(self.dist, x)

    def below(self, x: Array) -> Array:
        return self.dist.cdf(x if self.continuous else np.nextafter(x, -np.inf))

    def above(self, x: Array) -> Array:
        return self.dist.sf(x)

    def at_scores(self, z: Array) -> Array:
        """The quantiles with these normal scores, kept strictly inside the support."""
        tail = special.ndtr(-np.abs(z))
        lower, upper = self.dist.support()
        with quietly():
            left = self.dist.ppf(np.where(z <= 0, tail, 0.5)) if np.any(z <= 0) else 0
            right = self.dist.isf(np.where(z > 0, tail, 0.5)) if np.any(z > 0) else 0
            inside = np.nextafter(lower, np.inf) + 1e-300, np.nextafter(upper, -np.inf) - 1e-300
        return np.clip(np.where(z > 0, right, left), *inside)

    @cached_property
    def edges(self) -> tuple[Edge, Edge]:
        """The lower and the upper end of the support."""
        steps = leading(EDGE_RATIO ** np.array([3, 2, 1]), self.shape)
        edges = []
        areas = self.dist.cdf, self.dist.sf
        for inwards, end, area in zip((1, -1), self.dist.support(), areas, strict=True):
            bound = end + np.zeros(self.shape)
            with quietly():
                near = bound + inwards * steps * np.maximum(np.spacing(np.abs(bound)), _TINIEST)
                points = np.where(np.isinf(bound), -inwards * _LARGEST / steps, near)
                edges.append(Edge(bound, points, np.nan_to_num(area(points))))
        return edges[0], edges[1]

    def expect(
        self,
        function: Function,
        shape: Shape,
        knots: Iterable[Array] = (),
        scan: int = 0,
        atol: DataLike = 0,
    ) -> Array:
        """The mean of a function, which is infinite if its integrand does not die away.

        `knots` are its known kinks and jumps. If it may have others, a `scan` of up to that many
        points finds them, and gives the integral a second time. Errors are judged against the
        mean's own size, unless they are below `atol`.
        """

        def integrand(z: Array, remember: bool = False) -> Array:
            x = self._remembered(z) if remember else self.at_scores(z)
            with np.errstate(all="ignore"):
                return function(x) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)

        def on_panels(z: Array) -> Array:
            # Every integral starts from the same nodes, whose quantiles are costly.
            return integrand(z, remember=len(z) == first_nodes and z.size == len(z))

        panels = leading(self._panel_edges, shape)
        first_nodes = NODES_PER_PANEL * (len(panels) - 1)
        scores = [self._score(knot) for knot in knots]
        shares = leading(np.array([1, 1, _INNER_SHARE, _INNER_SHARE]), shape)
        ends = integrand(panels[[0, -1, 0, -1]] * shares, remember=True)
        if scan:
            z = leading(self._scan_scores(scan, shape), shape)
            scanned = _Scan(z, integrand(z, remember=True))
            panels = scanned.split(panels, scores)
        found = integrate(on_panels, panels, scores)

        with np.errstate(invalid="ignore"):
            outer, inner = np.abs(ends[:2]), np.abs(ends[2:])
            allowed = max(_MOST_AT_END, _END_MARGIN * self.smallest_tail**0.5) * found.size + atol
            diverges = np.isinf(outer) | ((outer > allowed) & (outer >= inner))
            unsure = (outer > allowed).any(axis=0) | (found.error > _MOST_ERROR * found.size + atol)
            unsure |= self._beyond_floats(function, shape) > _MOST_BEYOND_FLOATS * found.size + atol
            if scan:
                unsure |= scanned.contradicts(found, allowed)
            limit = np.where(diverges, ends[:2] * np.inf, 0).sum(axis=0)
        if np.any(unsure & ~diverges.any(axis=0)):
            raise NumericalError(
                "An expectation could not be computed: it depends on tails further out than this "
                "distribution can be followed, or on values within rounding of a bound, or the "
                "function is too rough."
            )
        return np.where(diverges.any(axis=0), limit, found.value)

    def _remembered(self, z: Array) -> Array:
        key = (z.shape, z.tobytes())
        if key not in self._quantiles:
            self._quantiles[key] = self.at_scores(z)
        return self._quantiles[key]

    def _scan_scores(self, most: int, shape: Shape) -> Array:
        affordable = _FULLY_SCANNED * SCAN_POINTS // np.prod(shape, dtype=int)
        count = np.clip(affordable, _LEAST_SCAN_POINTS, most)
        lowest, highest = np.clip(self._panel_edges[[0, -1]], -_SCAN_REACH, _SCAN_REACH)
        # An even count keeps the scan off zero, which is the end of a panel.
        return np.linspace(lowest, highest, count // 2 * 2)

    def _beyond_floats(self, function: Function, shape: Shape) -> Array:
        """How much the function still changes at the last floats, times the mass beyond them."""
        total = np.zeros(shape)
        for edge in self.edges:
            matters = edge.masses[2] > _NEGLIGIBLE_MASS
            if np.any(matters):
                with np.errstate(all="ignore"):
                    change = np.ptp(function(leading(edge.points[1:], shape)), axis=0)
                    total = total + np.where(matters, change * edge.masses[2], 0)
        return total

    def _score(self, x: Array) -> Array:
        with quietly():
            below = self.dist.cdf(x)
            return np.where(below < 0.5, special.ndtri(below), -special.ndtri(self.dist.sf(x)))

    @cached_property
    def _panel_edges(self) -> Array:
        """Normal scores, as far out on each side as the quantile function can be trusted."""
        scores = np.unique(np.minimum(_SCORES, -special.ndtri(self.smallest_tail)))
        sides = []
        for sign, edge in zip((-1, 1), self.edges, strict=True):
            z = leading(scores, self.shape)
            x = self.at_scores(sign * z)
            # Next to a bound, rounding spoils the round trip of a quantile that is right.
            at_edge = np.isfinite(edge.bound) & np.isfinite(x)
            at_edge = at_edge | (edge.masses[2] > _NEGLIGIBLE_MASS)
            with quietly():
                close = at_edge | (np.abs(self._score(x) - sign * z) < _ROUND_TRIP)
            trusted = close.reshape(len(z), -1).all(axis=1) | (scores <= _ALWAYS_TRUSTED)
            sides.append(sign * scores[np.logical_and.accumulate(trusted)])
        return np.union1d(*sides)


@dataclass(frozen=True, eq=False)
class _Scan:
    """An integrand at evenly spaced normal scores. Fourth differences show where it is rough."""

    z: Array
    values: Array

    @property
    def step(self) -> float:
        return float(np.ptp(self.z)) / (len(self.z) - 1)

    @cached_property
    def roughness(self) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.nan_to_num(np.abs(np.diff(self.values, 4, axis=0)), posinf=0)

    def split(self, panels: Array, knots: list[Array]) -> Array:
        """The panels' edges, with one more at each rough point that no knot explains."""
        with np.errstate(invalid="ignore", over="ignore"):
            sizes = np.abs(self.values)
            # A smooth integrand's differences shrink with each order, and a rough one's grow.
            sixth = np.abs(np.diff(self.values, 6, axis=0))
            sixth = np.concatenate([sixth[:1], sixth, sixth[-1:]])
            rough = np.minimum(self.roughness, sixth) > _LEAST_ROUGHNESS * sizes.sum(axis=0)
            rough &= sixth > _SLOW_DECAY * self.roughness
        z = self.z[2:-2]
        for knot in knots:
            rough &= ~(np.abs(z - knot) < 2 * self.step)
        count = min(int(rough.sum(axis=0).max()), _MOST_ROUGH_POINTS)
        if not count:
            return panels
        roughest = np.argpartition(-self.roughness * rough, count - 1, axis=0)[:count]
        added = z.ravel()[roughest]
        return np.sort(np.concatenate([panels + np.zeros_like(added[:1]), added]), axis=0)

    def contradicts(self, found: AdaptiveIntegral, allowed: Array) -> Array:
        """Whether the trapezoid rule differs from `found` by more than their errors explain."""
        with np.errstate(invalid="ignore", over="ignore"):
            gap = np.abs(self.step * self.values.sum(axis=0) - found.value)
            # Where the integrand lives beyond the scan, the scan has nothing to say.
            outside = np.abs(self.values[[0, -1]]).sum(axis=0) > _MOST_AT_SCAN_END * found.size
            error = self.step * self.roughness.sum(axis=0) + found.error + allowed
            covered = self.step * np.abs(self.values).sum(axis=0) > _COVERED * found.size
            return (
                (gap > error + _MOST_ERROR * found.size) & ~outside & (covered | (found.size == 0))
            )
