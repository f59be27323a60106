"""Laplace's approximation at each spread, which maps standard normals close to the posterior.

The map only shapes a proposal. Importance weights correct it, so its grids need not be exact.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from ....arrays import Array, slices
from .maximum import Expansion, climb, inverse, profile
from .model import Regression

#: From rows of standard normals to the coefficients, the spread and the log Jacobian.
Transport: TypeAlias = Callable[[Array], tuple[Array, Array, Array]]

#: The fall in log density beyond which a spread is of no account: a factor of 1.5e-8.
_NEGLIGIBLE = 18
#: A mode must stand this far above the density at zero, or else it is a ripple of the spline.
_LEAST_GAIN = 1e-5

#: The density of log(s) is summed at so many points in each cell, and at this step below the grid.
_POINTS_PER_CELL = 16
_STEP_BELOW = 0.05
#: The normal scores at which its quantiles are tabulated. They reach tail areas of 3e-6.
_SCORES = np.linspace(-4.5, 4.5, 61)
#: The map goes on to this score, and on the way moves by so many times its last step. That is
#: half as steep again as the table's end, in case the approximation's tails are too short.
_LAST_SCORE = 1000
_TAIL_STEPS = 1e4
#: How far log(s) may lie below the grid. Only e⁻⁴⁰ of the mass below the grid is cut off.
_BELOW_GRID = 40
#: How far it may lie above a grid that followed the density's tail, and above one that was cut off.
_ABOVE_OPEN_GRID = 10
_ABOVE_BOUNDED_GRID = 0.3

#: The grid is extended by this factor at a time, to at most 1e8 times its end.
_EXTENSION = 1.6
_MOST_EXTENSIONS = 40
#: Cells that hold mass are halved until there are so many, or they have been halved so often.
_ENOUGH_CELLS = 30
_MOST_HALVINGS = 3

#: A quadratic in s² is followed for so many sds, which is a fall of 24 nats, on so many spreads.
_QUADRATIC_SDS = 7
_QUADRATIC_SPREADS = 60
#: Its least s², as a share of that range. Below that the density of s is flat.
_LEAST_SHARE = 1e-4
#: It may curve upwards by this share of its squared slope. It still falls across the whole range.
_MOST_CONVEXITY = 0.01


@dataclass(frozen=True, eq=False)
class Laplace:
    """At each of some `log_spreads`: the coefficients' mean and root, and the log density of s."""

    log_spreads: Array
    means: Array
    roots: Array
    log_densities: Array
    #: How far beyond the last of `log_spreads` there may be mass.
    beyond: float

    def mode(self) -> float:
        """The spread of the highest density."""
        lowest = self.log_spreads[0]
        spline = CubicSpline(self.log_spreads, self.log_densities)
        places = np.append(lowest, spline.derivative().roots(extrapolate=False))
        best = places[np.argmax(spline(places))]
        return 0.0 if spline(best) < spline(lowest) + _LEAST_GAIN else float(np.exp(best))

    def weights(self) -> Array:
        """The posterior probability that each of the grid's spreads stands for."""
        log_widths = self.log_spreads + np.log(np.gradient(self.log_spreads))
        return special.softmax(self.log_densities + log_widths)

    @cached_property
    def _quantiles(self) -> tuple[Array, Array]:
        """Normal scores, and the values of log(s) that have them."""
        grid = self.log_spreads
        places = np.arange(0, len(grid) - 1, 1 / _POINTS_PER_CELL)
        within = np.interp(places, np.arange(len(grid)), grid)
        # Below the grid the density of s is flat.
        below = grid[0] + np.arange(-_NEGLIGIBLE, 0, _STEP_BELOW)
        edges = np.append(below, within)
        middles = np.maximum(edges[1:] / 2 + edges[:-1] / 2, grid[0])
        log_densities = CubicSpline(grid, self.log_densities)(middles)
        masses = special.softmax(log_densities + edges[1:] + np.log(np.diff(edges)))
        scores = special.ndtri(np.cumsum(masses).clip(1e-12, 1 - 1e-12))
        quantiles = np.interp(_SCORES, scores, edges[1:])
        first, last = quantiles[[0, -1]] + _TAIL_STEPS * (quantiles[[0, -1]] - quantiles[[1, -2]])
        return np.array([-_LAST_SCORE, *_SCORES, _LAST_SCORE]), np.array([first, *quantiles, last])

    def transport(self, points: Array) -> tuple[Array, Array, Array]:
        """A `Transport`: the first normal gives the spread, and the rest the coefficients."""
        scores, quantiles = self._quantiles
        score = points[:, 0].clip(1 - _LAST_SCORE, _LAST_SCORE - 1)
        log_s = np.interp(score, scores, quantiles)
        slopes = np.diff(quantiles) / np.diff(scores)
        b, log_determinants = self._coefficients(log_s, points[:, 1:])
        log_jacobian = log_s + np.log(slopes[np.searchsorted(scores, score) - 1]) + log_determinants
        kept = np.clip(log_s, self.log_spreads[0] - _BELOW_GRID, self.log_spreads[-1] + self.beyond)
        return b, np.exp(kept), np.where(kept == log_s, log_jacobian, -np.inf)

    def _coefficients(self, log_s: Array, normals: Array) -> tuple[Array, Array]:
        """mean + root @ normals, and log det(root), with both interpolated between the spreads."""
        places = np.interp(log_s, self.log_spreads, np.arange(len(self.log_spreads)))
        # The last spread belongs to the last cell.
        cell, fraction = np.divmod(places * (1 - 1e-12), 1)
        b = np.empty(normals.shape)
        log_determinants = np.empty(len(normals))
        for at in slices(len(normals), max(2**20 // self.roots[0].size, 1)):
            k = cell[at].astype(int)
            t = fraction[at, None]
            roots = (1 - t[..., None]) * self.roots[k] + t[..., None] * self.roots[k + 1]
            b[at] = (1 - t) * self.means[k] + t * self.means[k + 1]
            b[at] += np.einsum("nij,nj->ni", roots, normals[at])
            log_determinants[at] = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        return b, log_determinants


def refitted(model: Regression) -> Laplace:
    """With the coefficients fitted anew at each spread, on a grid that is fine near the modes."""
    fits = profile(model, prior=True)
    # With few groups, the spread has a long tail. With heavy tails it stays within its reach:
    # beyond that they would explain every group, and the likelihood would level off.
    if not model.tails:
        fits = _extended(model, fits)
    fits = _subdivided(model, fits)
    return Laplace(
        log_spreads=np.array([np.log(fit.s) for fit in fits]),
        means=np.array([fit.b for fit in fits]),
        roots=np.array([fit.root() for fit in fits]),
        log_densities=np.array([fit.integrated() for fit in fits]),
        beyond=_ABOVE_BOUNDED_GRID if model.tails else _ABOVE_OPEN_GRID,
    )


def _extended(model: Regression, fits: list[Expansion]) -> list[Expansion]:
    """The fits, with more at larger spreads until the density has died away."""
    for _ in range(_MOST_EXTENSIONS):
        masses = _log_masses(fits)
        if masses[-1] < masses.max() - _NEGLIGIBLE:
            break
        fits = [*fits, _refit(model, fits[-1], _EXTENSION * fits[-1].s)]
    return fits


def _subdivided(model: Regression, fits: list[Expansion]) -> list[Expansion]:
    """The fits, with more between those that hold mass."""
    for _ in range(_MOST_HALVINGS):
        masses = _log_masses(fits)
        cells = np.flatnonzero(np.maximum(masses[1:], masses[:-1]) > masses.max() - _NEGLIGIBLE)
        if len(cells) >= _ENOUGH_CELLS:
            break
        between = [_refit(model, fits[k], np.sqrt(fits[k].s * fits[k + 1].s)) for k in cells]
        fits = sorted(fits + between, key=lambda fit: fit.s)
    return fits


def _refit(model: Regression, near: Expansion, s: float) -> Expansion:
    return climb(model, np.append(near.b, s**2), prior=True, spread=False)


def _log_masses(fits: list[Expansion]) -> Array:
    """The log density of log(s) at each fit."""
    return np.array([fit.integrated() + np.log(fit.s) for fit in fits])


def from_quadratic(mode: Expansion) -> Laplace | None:
    """From the expansion about the mode alone, if that has a maximum in the spread.

    As s² changes by d, the best coefficients change by d · `following`, and the log density
    by d · slope − d² · curvature / 2.
    """
    cross = mode.curvature[:-1, -1]
    following = -inverse(mode.curvature[:-1, :-1]) @ cross
    slope = mode.gradient[-1]
    curvature = mode.curvature[-1, -1] + following @ cross
    # At zero, a steep fall will do in place of a curvature.
    if curvature <= -_MOST_CONVEXITY * slope**2:
        return None
    # By the slope alone, the fall over this range is 3 · `_QUADRATIC_SDS` nats.
    reach = _QUADRATIC_SDS / (np.sqrt(max(curvature, 0)) + abs(slope) / 3)
    variance = mode.s**2
    lowest = np.sqrt(max(variance - reach, _LEAST_SHARE * reach))
    change = np.linspace(lowest, np.sqrt(variance + reach), _QUADRATIC_SPREADS) ** 2 - variance
    return Laplace(
        log_spreads=np.log(variance + change) / 2,
        means=mode.b + np.outer(change, following),
        roots=np.broadcast_to(mode.root(), (len(change), len(cross), len(cross))),
        log_densities=change * (slope - curvature * change / 2),
        beyond=_ABOVE_BOUNDED_GRID,
    )
