"""The posterior of a count model's location and spread, by nested quadrature.

Given the spread, the location has a single mode, and the trapezoid rule on a sinh scale about
it converges geometrically, even into a long tail.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special
from scipy.interpolate import RectBivariateSpline

from ..arrays import Array
from ..distributions.tabulated import SinhScale, StretchedScale
from ..numerics import gauss_rules
from ..numerics.log_density import (
    LogDensityInterpolant,
    bracket_support,
    conditional_cdf,
    fit_log_density,
)
from ..numerics.unimodal import find_mode
from .count_likelihoods import CountLikelihood

#: How far below its peak the density is followed, and the tail areas that this leaves right.
DEPTH = 36.0
SMALLEST_TAIL = 1e-12

_STRETCH = 3.0
_SCORES = np.linspace(-7, 7, 113)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Locations `u` and spreads `s` with weights. Those of one `term` share a mixture's term."""

    u: Array
    s: Array
    weights: Array
    term: Array


class CountGrid:
    """The spread is `scale.value(t)`, and t has the density `curve`."""

    def __init__(self, likelihood: CountLikelihood) -> None:
        self.likelihood, self.scale = likelihood, SinhScale(likelihood.unit)
        self.tolerance = 1e-8 + 10 * likelihood.noise
        scan = np.arange(float(self.scale.position(np.array(10.0))) + 1)
        edges = bracket_support(self._log_density, scan, 1.0, depth=DEPTH, sides=(1,))
        self.curve = fit_log_density(
            self._log_density, edges, tolerance=self.tolerance, depth=DEPTH
        )
        self.positions, self.weights = gauss_rules.midpoints(
            self.curve, depth=DEPTH, tolerance=1e-6
        )

    def log_joint(self, u: Array, s: Array) -> Array:
        """The unnormalised log density of the location and the spread."""
        return self.likelihood(u, s) + self.likelihood.log_prior(u, s)

    @cached_property
    def nodes(self) -> Nodes:
        """A rule for the groups' distributions, which at small spreads are sharp in `u`."""
        return self._rule(self.positions, self.weights, 0.6, 1e-3 * SMALLEST_TAIL)

    def cheaper(self) -> Iterator[Nodes]:
        """Rules with fewer terms, about the cheapest first."""
        first = self._merged(*gauss_rules.gauss_even(self.positions, self.weights, 3))
        yield Nodes(first.u, first.s, first.weights, np.zeros_like(first.term))
        for count in (2, 3, 4, 6, 8, 12, 16):
            yield self._merged(*gauss_rules.gauss_even(self.positions, self.weights, count))
        for count in (3, 6, 12, 20):
            yield self._rule(
                *gauss_rules.gauss_even(self.positions, self.weights, count), 1.1, 1e-7
            )
        yield self._rule(self.positions, self.weights, 1.1, 1e-8)

    def _rule(self, positions: Array, weights: Array, step: float, least: float) -> Nodes:
        s = self.scale.value(positions)
        mode, sd = self._summits(s)
        sharpness = np.hypot(1, sd / self.likelihood.width(mode, s))
        u, logs, own = self._slices(s, mode, sd, step / np.maximum(sharpness, 1.33))
        weights = np.exp(logs - _log_sums(logs, own)[own]) * weights[own]
        u, s, weights = (part[weights > least] for part in (u, s[own], weights))
        return Nodes(u, s, weights / weights.sum(), np.arange(len(u)))

    @cached_property
    def location(self) -> tuple[LogDensityInterpolant, StretchedScale]:
        """The location's marginal density, and the scale that it is on."""
        s = self.scale.value(self.positions)
        mode, sd = self._summits(s)
        scale = StretchedScale(self.likelihood.location, self.likelihood.pooled)

        def log_density(w: Array) -> Array:
            logs = self.log_joint(scale.centre + np.sinh(w)[:, None], s)
            logs += self.scale.log_det_jacobian(self.positions)
            return special.logsumexp(logs, axis=1) + np.logaddexp(w, -w)

        step = float(np.median(sd))
        start = np.quantile(np.arcsinh(mode - scale.centre), [0, 1]) + 3 * step * np.array([-1, 1])
        edges = bracket_support(log_density, start, 8 * step, depth=DEPTH)
        return fit_log_density(log_density, edges, tolerance=self.tolerance, depth=DEPTH), scale

    def location_at(self, t: Array, scores: Array) -> Array:
        """The location's quantiles with these normal scores, given the spread."""
        t = np.clip(t, *self._knots[[0, -1]])
        stretched = self._quantiles.ev(t, np.clip(scores, _SCORES[0], _SCORES[-1]))
        return self.likelihood.pooled + np.sinh(stretched)

    def location_scores(self, t: Array, u: Array) -> Array:
        """The location's CDF given the spread."""
        return conditional_cdf(self.location_at, t, u, _SCORES)

    @cached_property
    def _knots(self) -> Array:
        ends = self.curve.quantile(np.full(2, 1e-10), np.array([False, True]))
        return np.linspace(ends[0], ends[1], max(16, int(np.ptp(ends) / 0.15)))

    @cached_property
    def _quantiles(self) -> RectBivariateSpline:
        spreads, rows = self.scale.value(self._knots), []
        for s, mode, sd in zip(spreads, *self._summits(spreads), strict=True):
            log_density = partial(self.log_joint, s=np.array(s))
            edges = bracket_support(
                log_density, mode + sd * np.array([-3, 0, 3]), 6 * sd, depth=DEPTH
            )
            curve = fit_log_density(log_density, edges, tolerance=self.tolerance, depth=DEPTH)
            rows.append(curve.at_scores(_SCORES))
        table = np.arcsinh(np.array(rows) - self.likelihood.pooled)
        return RectBivariateSpline(self._knots, _SCORES, table, kx=5, ky=5)

    def _log_density(self, t: Array) -> Array:
        s = self.scale.value(t)
        _, logs, own = self._slices(s, *self._summits(s), np.full(len(s), 0.3))
        return _log_sums(logs, own) + self.scale.log_det_jacobian(t)

    def _merged(self, positions: Array, weights: Array) -> Nodes:
        """A rule in which one term stands for all the locations at a spread."""
        s = self.scale.value(positions)
        u, logs, own = self._slices(s, *self._summits(s), np.full(len(s), 0.3))
        inner = [
            gauss_rules.gauss(u[own == k], special.softmax(logs[own == k]), 3)
            for k in range(len(s))
        ]
        nodes, shares = np.swapaxes(inner, 0, 1)
        term = np.repeat(np.arange(len(s)), 3)
        return Nodes(nodes.ravel(), s[term], shares.ravel() * weights[term], term)

    def _summits(self, s: Array) -> tuple[Array, Array]:
        likelihood = self.likelihood
        start = np.full(len(s), likelihood.pooled)
        width = likelihood.width(
            start, np.hypot(likelihood.unit, s / len(likelihood.counts) ** 0.5)
        )
        return find_mode(partial(self.log_joint, s=s), start, width)

    def _slices(self, s: Array, mode: Array, sd: Array, step: Array) -> tuple[Array, Array, Array]:
        """Locations, the logs of their trapezoid terms, and the spread that each belongs to.

        `step` is in sds, near the mode.
        """
        scale, floor = _STRETCH * sd, self.log_joint(mode, s) - DEPTH
        reach = np.full((2, len(s)), 1.8)
        sides = np.array([[-1], [1]])
        while True:
            ends = self.log_joint(mode + sides * scale * np.sinh(reach), s) + reach - 1.8
            if not (short := ends > floor).any():
                break
            reach[short] *= 1.2
        step = step / _STRETCH
        below, above = np.ceil(reach / step).astype(int)
        own = np.repeat(np.arange(len(s)), below + above + 1)
        middles = np.cumsum(below + above + 1) - above - 1
        w = (np.arange(len(own)) - middles[own]) * step[own]
        u = mode[own] + scale[own] * np.sinh(w)
        return u, self.log_joint(u, s[own]) + np.log((scale * step)[own] * np.cosh(w)), own


def _log_sums(logs: Array, own: Array) -> Array:
    firsts = np.flatnonzero(np.diff(own, prepend=-1))
    peaks = np.maximum.reduceat(logs, firsts)
    return peaks + np.log(np.add.reduceat(np.exp(logs - peaks[own]), firsts))
