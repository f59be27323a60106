"""`Distribution`: a frozen distribution, and the mean of a function under it.

The integral runs over the quantiles' normal scores, so that neither a pole of the density nor its
scale matters, and far tails keep their digits.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from ..arrays import Array, DataLike, Function, Shape, leading, quietly
from ..distributions.marginals import CLOSED_FORM_TAIL
from ..errors import NumericalError
from ..numerics.quadrature.adaptive import NODES_PER_PANEL, Integral, integrate

_SCORES = np.array([0, 1.5, 3, 4.5, 6, 8, 10, 12, 15, 18, 22, 26, 30])

#: Points in the scan of a user's function, for up to 128 components, and the fewest for more.
SCAN_POINTS, _LEAST_SCAN_POINTS = 2**14, 2**10
_MOST_ROUGH_POINTS = 4000


@dataclass(frozen=True, eq=False)
class Edge:
    """One end of a support, which floats cannot follow all the way.

    `points` are three of the last floats before `bound`, 64 times apart in their distance from it
    (or from zero, if it is infinite). `masses` are the probabilities beyond each.
    """

    bound: Array
    points: Array
    masses: Array


@dataclass(frozen=True, eq=False)
class Distribution:
    """A frozen distribution that is continuous, or continuous but for an `atom`.

    It keeps the quantiles that every integral uses.
    """

    dist: Any
    shape: Shape
    _quantiles: dict[tuple[Shape, bytes], Array] = field(default_factory=dict)
    discrete: ClassVar = False

    @property
    def continuous(self) -> bool:
        return not self.discrete and not hasattr(self.dist, "atom")

    @property
    def smallest_tail(self) -> float:
        return getattr(self.dist, "smallest_tail", CLOSED_FORM_TAIL)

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
            mass = self.dist.pmf(x) if self.discrete else self.dist.atom(x)
        return np.where(np.isinf(x), 0, mass)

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
        steps, edges = leading(np.array([2.0**18, 2**12, 2**6]), self.shape), []
        areas = self.dist.cdf, self.dist.sf
        for inwards, end, area in zip((1, -1), self.dist.support(), areas, strict=True):
            bound = end + np.zeros(self.shape)
            with quietly():
                near = bound + inwards * steps * np.maximum(np.spacing(np.abs(bound)), 1e-295)
                points = np.where(np.isinf(bound), -inwards * 1e295 / steps, near)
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

        panels, scores = leading(self._panel_edges, shape), [self._score(knot) for knot in knots]
        first_nodes = NODES_PER_PANEL * (len(panels) - 1)
        ends = integrand(panels[[0, -1, 0, -1]] * leading(np.array([1, 1, 0.9, 0.9]), shape), True)
        if scan:
            z = leading(self._scan_scores(scan, shape), shape)
            scanned = _Scan(z, integrand(z, remember=True))
            panels = scanned.split(panels, scores)
        found = integrate(on_panels, panels, scores)
        with np.errstate(invalid="ignore"):
            outer, inner = np.abs(ends[:2]), np.abs(ends[2:])
            allowed = max(1e-8, 10 * self.smallest_tail**0.5) * found.size + atol
            diverges = np.isinf(outer) | ((outer > allowed) & (outer >= inner))
            unsure = (outer > allowed).any(axis=0) | (found.error > 1e-3 * found.size + atol)
            unsure |= self._beyond_floats(function, shape) > 1e-6 * found.size + atol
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
        if (key := (z.shape, z.tobytes())) not in self._quantiles:
            self._quantiles[key] = self.at_scores(z)
        return self._quantiles[key]

    def _scan_scores(self, most: int, shape: Shape) -> Array:
        count = np.clip(128 * SCAN_POINTS // np.prod(shape, dtype=int), _LEAST_SCAN_POINTS, most)
        # An even count keeps the scan off zero, which is the end of a panel.
        lowest, highest = np.clip(self._panel_edges[[0, -1]], -8, 8)
        return np.linspace(lowest, highest, count // 2 * 2)

    def _beyond_floats(self, function: Function, shape: Shape) -> Array:
        """How much the function still changes at the last floats, times the mass beyond them."""
        total = np.zeros(shape)
        for edge in self.edges:
            if np.any(edge.masses[2] > 1e-12):
                with np.errstate(all="ignore"):
                    change = np.ptp(function(leading(edge.points[1:], shape)), axis=0)
                    total = total + np.where(edge.masses[2] > 1e-12, change * edge.masses[2], 0)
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
            at_edge = (np.isfinite(edge.bound) & np.isfinite(x)) | (edge.masses[2] > 1e-12)
            with quietly():
                close = at_edge | (np.abs(self._score(x) - sign * z) < 0.1)
            trusted = close.reshape(len(z), -1).all(axis=1) | (scores <= 6)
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
            rough = np.minimum(self.roughness, sixth) > 1e-11 * sizes.sum(axis=0)
            rough &= sixth > self.roughness / 10
        z = self.z[2:-2]
        for knot in knots:
            rough &= ~(np.abs(z - knot) < 2 * self.step)
        if not (count := min(int(rough.sum(axis=0).max()), _MOST_ROUGH_POINTS)):
            return panels
        roughest = np.argpartition(-self.roughness * rough, count - 1, axis=0)[:count]
        added = z.ravel()[roughest]
        return np.sort(np.concatenate([panels + np.zeros_like(added[:1]), added]), axis=0)

    def contradicts(self, found: Integral, allowed: Array) -> Array:
        """Whether the trapezoid rule differs from `found` by more than their errors explain."""
        with np.errstate(invalid="ignore", over="ignore"):
            gap = np.abs(self.step * self.values.sum(axis=0) - found.value)
            # Where the integrand lives beyond the scan, the scan has nothing to say.
            outside = np.abs(self.values[[0, -1]]).sum(axis=0) > 1e-7 * found.size
            error = self.step * self.roughness.sum(axis=0) + found.error + allowed
            covered = self.step * np.abs(self.values).sum(axis=0) > 0.999 * found.size
            return (gap > error + 1e-3 * found.size) & ~outside & (covered | (found.size == 0))
