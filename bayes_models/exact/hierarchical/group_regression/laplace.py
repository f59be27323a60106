"""Laplace's approximation at each spread, which maps standard normals close to the posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from ....arrays import Array, blocks
from .maximum import Expansion, climb, inverse, profile
from .model import Regression

#: From rows of standard normals to the coefficients, the spread and the log Jacobian.
Transport: TypeAlias = Callable[[Array], tuple[Array, Array, Array]]

#: The fall in log density beyond which a spread is of no account.
_NEGLIGIBLE = 18


@dataclass(frozen=True, eq=False)
class Laplace:
    """At each of some `u` = log(s): the coefficients' mean and root, and the log density of s."""

    u: Array
    means: Array
    roots: Array
    log_densities: Array
    #: How far beyond the last `u` there may be mass.
    beyond: float

    def mode(self) -> float:
        """The spread of the highest density."""
        spline = CubicSpline(self.u, self.log_densities)
        places = np.append(self.u[0], spline.derivative().roots(extrapolate=False))
        best = places[np.argmax(spline(places))]
        return 0.0 if spline(best) < spline(self.u[0]) + 1e-5 else float(np.exp(best))

    @cached_property
    def _quantiles(self) -> tuple[Array, Array]:
        """Normal scores, and the values of u that have them."""
        fine = np.interp(np.arange(0, len(self.u) - 1, 1 / 16), np.arange(len(self.u)), self.u)
        # Below the grid the density of s is flat.
        u = np.append(self.u[0] + np.arange(-_NEGLIGIBLE, 0, 0.05), fine)
        middles = np.maximum(u[1:] / 2 + u[:-1] / 2, self.u[0])
        logs = CubicSpline(self.u, self.log_densities)(middles) + u[1:] + np.log(np.diff(u))
        scores = special.ndtri(np.cumsum(special.softmax(logs)).clip(1e-12, 1 - 1e-12))
        knots = np.linspace(-4.5, 4.5, 61)
        quantiles = np.interp(knots, scores, u[1:])
        # The tails are made long, in case the approximation is poor there.
        ends = quantiles[[0, -1]] + 1e4 * (quantiles[[0, -1]] - quantiles[[1, -2]])
        return np.array([-1000, *knots, 1000]), np.array([ends[0], *quantiles, ends[1]])

    def transport(self, points: Array) -> tuple[Array, Array, Array]:
        (scores, quantiles), score = self._quantiles, points[:, 0].clip(-999, 999)
        u, b = np.interp(score, scores, quantiles), np.empty((len(points), self.means.shape[1]))
        slopes = np.diff(quantiles) / np.diff(scores)
        log_jacobian = u + np.log(slopes[np.searchsorted(scores, score) - 1])
        cell, part = np.divmod(np.interp(u, self.u, np.arange(len(self.u))) * (1 - 1e-12), 1)
        for at in blocks(len(points), max(2**20 // self.roots[0].size, 1)):
            k, t = cell[at].astype(int), part[at, None]
            roots = (1 - t[..., None]) * self.roots[k] + t[..., None] * self.roots[k + 1]
            b[at] = (1 - t) * self.means[k] + t * self.means[k + 1]
            b[at] += np.einsum("nij,nj->ni", roots, points[at, 1:])
            log_jacobian[at] += np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        kept = np.clip(u, self.u[0] - 40, self.u[-1] + self.beyond)
        return b, np.exp(kept), np.where(kept == u, log_jacobian, -np.inf)


def refitted(model: Regression) -> Laplace:
    """With the coefficients fitted anew at each spread, on a grid that is fine near the modes."""
    fits = profile(model, prior=True)

    def at(near: Expansion, s: float) -> Expansion:
        return climb(model, np.append(near.b, s**2), prior=True, spread=False)

    def log_masses() -> Array:
        return np.array([fit.integrated() + np.log(fit.s) for fit in fits])

    # With few groups, the spread has a long tail. With heavy tails it stays within its reach:
    # beyond that they would explain every group, and the likelihood would level off.
    for _ in range(0 if model.tails else 40):
        if (masses := log_masses())[-1] < masses.max() - _NEGLIGIBLE:
            break
        fits.append(at(fits[-1], 1.6 * fits[-1].s))
    for _ in range(3):
        masses = log_masses()
        near = np.maximum(masses[1:], masses[:-1]) > masses.max() - _NEGLIGIBLE
        if near.sum() < 30:
            fits += [at(fits[k], np.sqrt(fits[k].s * fits[k + 1].s)) for k in np.flatnonzero(near)]
            fits.sort(key=lambda fit: fit.s)
    columns = zip(*((np.log(f.s), f.b, f.root(), f.integrated()) for f in fits), strict=True)
    u, means, roots, log_densities = map(np.array, columns)
    return Laplace(u, means, roots, log_densities, beyond=0.3 if model.tails else 10)


def from_quadratic(mode: Expansion) -> Laplace | None:
    """From the expansion about the mode alone, if that has a maximum in the spread."""
    cross = mode.curvature[:-1, -1]
    following = -inverse(mode.curvature[:-1, :-1]) @ cross
    slope, curvature, v = mode.gradient[-1], mode.curvature[-1, -1] + following @ cross, mode.s**2
    # At zero, a steep fall will do in place of a curvature.
    if curvature <= -(slope**2) / 100:
        return None
    reach = 7 / (np.sqrt(max(curvature, 0)) + abs(slope) / 3)
    change = np.linspace(np.sqrt(max(v - reach, 1e-4 * reach)), np.sqrt(v + reach), 60) ** 2 - v
    roots = np.broadcast_to(mode.root(), (len(change), len(cross), len(cross)))
    log_densities = change * (slope - curvature * change / 2)
    return Laplace(
        np.log(v + change) / 2,
        mode.b + np.outer(change, following),
        roots,
        log_densities,
        beyond=0.3,
    )
