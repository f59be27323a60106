"""Adaptive quadrature of a one-dimensional density, given its logarithm.

The log density is interpolated by Chebyshev polynomials on panels that are halved until they
fit. A log density is smooth even where the density has a narrow peak, so this takes few calls,
and far tails keep their relative accuracy. The cheap interpolant is then integrated by
Gauss-Legendre rules.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr

from ...arrays import Array, LogDensity
from ...errors import ImproperPosteriorError, NumericalError
from .chebyshev import ChebyshevBasis, panel_nodes

#: How far below its peak a log density is followed; tail areas hold to about 1e-33.
DEPTH = 90.0
SMALLEST_TAIL = 1e-32

_BASIS = ChebyshevBasis(chebyshev.chebpts2(17))
_GAUSS_NODES, _GAUSS_WEIGHTS = legendre.leggauss(16)
_MOST_PANELS = 5000
_LOG_ZERO = -1e6


@dataclass(frozen=True, eq=False)
class LogDensityInterpolant:
    """A density on the line. `peak` plus a panel's polynomial is its unnormalised logarithm."""

    edges: Array
    coefficients: Array
    peak: float
    error: float

    @cached_property
    def pieces(self) -> Array:
        """Edges between which the density changes little enough for one Gauss rule."""
        edges = self.edges
        for _ in range(60):
            nodes = panel_nodes(edges[:-1], edges[1:], _GAUSS_NODES)
            values = self._relative(nodes)
            # The limit on width resolves exp(t) and the like, for moments.
            wide = np.diff(edges) > np.maximum(2, np.abs(nodes).min(axis=1) / 4)
            split = (wide | (np.ptp(values, axis=1) > 8)) & (values.max(axis=1) > -2 * DEPTH)
            if not split.any():
                break
            edges = np.union1d(edges, (edges[:-1] + edges[1:])[split] / 2)
        return edges

    @cached_property
    def _masses(self) -> Array:
        return self._integral(self.pieces[:-1], self.pieces[1:])

    @property
    def log_normalizer(self) -> float:
        """The log of the integral."""
        return self.peak + float(np.log(self._masses.sum()))

    def log_density(self, t: Array) -> Array:
        """The normalised log density; -inf where it is too small to have been followed."""
        values = self._relative(np.clip(t, self.edges[0], self.edges[-1]))
        outside = (t < self.edges[0]) | (t > self.edges[-1]) | (values <= _LOG_ZERO)
        return np.where(outside, -np.inf, values - np.log(self._masses.sum()))

    def rule(self) -> tuple[Array, Array]:
        """Nodes, and weights that sum to one, for expectations."""
        nodes = panel_nodes(self.pieces[:-1], self.pieces[1:], _GAUSS_NODES)
        weights = np.exp(self._relative(nodes)) * _GAUSS_WEIGHTS * np.diff(self.pieces)[:, None]
        return nodes[weights > 0], weights[weights > 0] / weights.sum()

    def tail(self, t: Array, *, upper: bool) -> Array:
        """The probability above `t` if `upper`, else below it."""
        t = np.clip(t, self.edges[0], self.edges[-1])
        piece = _locate(self.pieces, t)
        if upper:
            mass = self._beyond(upper)[piece + 1] + self._integral(t, self.pieces[piece + 1])
        else:
            mass = self._beyond(upper)[piece] + self._integral(self.pieces[piece], t)
        return np.minimum(mass / self._masses.sum(), 1)

    def at_scores(self, scores: Array) -> Array:
        """The quantiles that match these points of a standard normal."""
        return self.quantile(ndtr(-np.abs(scores)), scores > 0)

    def quantile(self, tail: Array, upper: Array) -> Array:
        """The points with `tail` of the mass above them where `upper`, else below them."""
        mass = tail * self._masses.sum()
        below, above = self._beyond(upper=False), self._beyond(upper=True)
        piece = np.where(upper, _locate(-above, -mass), _locate(below, mass))
        rest = mass - np.where(upper, above[piece + 1], below[piece])
        rest = np.clip(rest, 0, self._masses[piece] * (1 - 1e-13))
        start, end = self.pieces[piece + upper], self.pieces[piece + ~upper]

        def excess(part: Array, start: Array, end: Array, rest: Array) -> Array:
            return np.abs(self._integral(start, start + part * (end - start))) - rest

        root = find_root(excess, (0.0, 1.0), args=(start, end, rest), tolerances={"xatol": 1e-14})
        return start + root.x * (end - start)

    def _beyond(self, upper: bool) -> Array:
        """The mass above (or below) each edge of the pieces."""
        if upper:
            return np.append(np.cumsum(self._masses[::-1])[::-1], 0)
        return np.append(0, np.cumsum(self._masses))

    def _relative(self, t: Array) -> Array:
        panel = _locate(self.edges, t)
        left, right = self.edges[panel], self.edges[panel + 1]
        x = (2 * t - left - right) / (right - left)
        return chebyshev.chebval(x, self.coefficients.T[:, panel], tensor=False)

    def _integral(self, start: Array, end: Array) -> Array:
        density = np.exp(self._relative(panel_nodes(start, end, _GAUSS_NODES)))
        return density @ _GAUSS_WEIGHTS * (end - start) / 2


def bracket_support(
    log_density: LogDensity,
    points: Array,
    step: float,
    *,
    depth: float = DEPTH,
    sides: tuple[int, ...] = (-1, 1),
) -> Array:
    """Add points outwards, in growing steps, until the density has died away on those sides."""
    known = dict(zip(points.tolist(), log_density(points).tolist(), strict=True))
    for side in sides:
        end, stride = (max(known) if side > 0 else min(known)), step
        while not known[end] < max(known.values()) - depth:
            end, stride = end + side * stride, 2 * stride
            if abs(end) > 1e12:
                raise ImproperPosteriorError("The posterior's tails fall too slowly to integrate.")
            known[end] = float(log_density(np.array([end]))[0])
    return np.array(sorted(known))


def fit_log_density(
    log_density: LogDensity,
    edges: Array,
    *,
    tolerance: float = 1e-10,
    depth: float = DEPTH,
    resolution: Callable[[Array], Array] = np.zeros_like,
) -> LogDensityInterpolant:
    """Interpolate a log density between the first and last of `edges`, to within `tolerance`.

    `resolution` gives the rounding error of a position. It ends the halving at a jump, and
    excuses the noise that rounding causes on a slope.
    """
    left, right = edges[:-1], edges[1:]
    starts, tables, errors, peak = [], [], [], -np.inf
    while len(left):
        nodes = panel_nodes(left, right, _BASIS.nodes)
        values = log_density(nodes.ravel()).reshape(nodes.shape)
        peak = max(peak, values.max())
        if len(left) > _MOST_PANELS or not np.isfinite(peak) or np.isnan(values).any():
            raise NumericalError(
                "The posterior could not be integrated in double precision. Check the data and "
                "priors for extreme values."
            )
        values = np.maximum(values, peak + _LOG_ZERO * 1e6)
        error = _BASIS.error(values.T)
        rounding, span = 16 * resolution(nodes).max(axis=1) / (right - left), np.ptp(values, axis=1)
        # A polynomial that spans a vast range would lose the peak's digits, even if it fits.
        fits = (error <= tolerance + 2e-14 * abs(peak) + rounding * (span + 1)) & (span < 1000)
        # A maximum inside a panel may hide a peak between its nodes, however low they are.
        hides_peak = values.max(axis=1) > values[:, [0, -1]].max(axis=1)
        done = fits | (rounding > 1) | ((values.max(axis=1) < peak - depth) & ~hides_peak)
        starts.append(left[done])
        tables.append(np.where(fits[:, None], values, -np.inf)[done])
        errors.append((error * (rounding < 1e-6))[done])
        middle = (left + right)[~done] / 2
        left, right = np.append(left[~done], middle), np.append(middle, right[~done])

    order = np.argsort(np.concatenate(starts))
    values, error = np.concatenate(tables)[order] - peak, np.concatenate(errors)[order]
    kept = np.isfinite(values[:, 0])
    coefficients = np.zeros_like(values)
    coefficients[:, 0] = _LOG_ZERO
    coefficients[kept] = values[kept] @ _BASIS.to_coefficients.T
    worst = float(error[values.max(axis=1) > -20].max())
    return LogDensityInterpolant(
        np.append(np.concatenate(starts)[order], edges[-1]), coefficients, peak, worst
    )


def quadrature_method(error: float) -> str:
    """A `Posterior.method` for quadrature with this estimated relative error."""
    return f"quadrature (error about {max(error, 1e-12):.0e})"


def _locate(edges: Array, t: Array) -> Array:
    return np.clip(np.searchsorted(edges, t, side="right") - 1, 0, len(edges) - 2)
