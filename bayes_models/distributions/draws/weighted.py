"""Distributions that are known through a table of quantiles, or through weighted draws."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from ...arrays import Array, DataLike, Points, Shape
from ...errors import InputError
from ..marginals import BaseMarginal, reference_ess

#: The tail area beyond which a moment must not gather most of its value.
_FAR = 1e-3
#: The most of the variance that may lie there. A Student-t with 3 degrees of freedom has 0.22, a
#: standard log-normal 0.2, and a Student-t with 2.5, whose sd no sample settles, has 0.4.
_MOST_IN_FAR = 0.25
#: The same for the mean's absolute deviations. A sample of a Cauchy has about a half.
_MOST_OF_MEAN_IN_FAR = 0.15
_MOST_AXES = 8


@dataclass(frozen=True, eq=False)
class Interpolated(BaseMarginal):
    """The value is linear in its normal score between the rows of `quantiles`, and beyond them.

    The table is worth `ess` independent draws. A moment that it cannot settle is NaN.
    """

    scores: Array
    quantiles: Array
    moments: tuple[Array, Array]
    bounds: tuple[float, float] = (-np.inf, np.inf)
    ess: float = np.inf

    @property
    def shape(self) -> Shape:
        return self.quantiles.shape[1:]

    @property
    def smallest_tail(self) -> float:
        return float(special.ndtr(self.scores[0]))

    @property
    def constant(self) -> Array:
        return self.quantiles[0] == self.quantiles[-1]

    def mean(self) -> Array:
        return self.moments[0].copy()[()]

    def var(self) -> Array:
        return self.moments[1].copy()[()]

    def with_settled(self, settled: Array) -> Self:
        """A copy in which each component keeps only this many of its first two moments."""
        mean, variance = self.moments
        moments = np.where(settled < 1, np.nan, mean), np.where(settled < 2, np.nan, variance)
        return replace(self, moments=moments)

    def support(self) -> tuple[Array, Array]:
        return self._broadcast(self.bounds[0])[()], self._broadcast(self.bounds[1])[()]

    def plausible_range(self, tail: float) -> tuple[Array, Array]:
        # Nothing is known of the tails beyond the table.
        return self.support()

    def cdf(self, x: DataLike) -> Array:
        return special.ndtr(self._score(x))

    def sf(self, x: DataLike) -> Array:
        return special.ndtr(-self._score(x))

    @np.errstate(all="ignore")
    def logpdf(self, x: DataLike) -> Array:
        # The slope is taken over a span that the table's noise does not swamp.
        z, span = self._score(x), max(3 * self.ess**-0.25, self.scores[1] - self.scores[0])
        slope = (self._value(z + span) - self._value(z - span)) / (2 * span)
        return np.where(np.isinf(z), -np.inf, -(z**2) / 2 - np.log(slope * np.sqrt(2 * np.pi)))[()]

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return np.clip(self._value(np.where(upper, -1, 1) * special.ndtri(tail)), *self.bounds)

    _checked_quantile = _quantile

    def _value(self, z: Array) -> Array:
        result = np.empty(z.shape)
        for at in np.ndindex(self.shape):
            result[..., *at] = _extended(z[..., *at], self.scores, self.quantiles[:, *at])
        return result

    def _score(self, x: DataLike) -> Array:
        x = self._broadcast(x)
        z = np.empty(x.shape)
        for at in np.ndindex(self.shape):
            z[..., *at] = _extended(x[..., *at], self.quantiles[:, *at], self.scores)
        return np.where(x < self.bounds[0], -np.inf, np.where(x >= self.bounds[1], np.inf, z))


@np.errstate(all="ignore")
def _extended(x: Array, knots: Array, values: Array) -> Array:
    """Linear interpolation, continued beyond each end at the slope of the last tenth."""
    k, result = len(knots) // 10, np.interp(x, knots, values)
    for end, inner, beyond in ((0, k, x < knots[0]), (-1, -1 - k, x > knots[-1])):
        slope = np.abs((values[end] - values[inner]) / (knots[end] - knots[inner]))
        result = np.where(beyond, values[end] + slope * (x - knots[end]), result)
    return result


def from_draws(values: Array, weights: Array, ess: float, bounds: Any = None) -> Interpolated:
    """The marginals of `(draw, ...)` values, whose weights sum to one."""
    reach = -special.ndtri(min(5 / ess, 0.01))
    # The table is fine enough that a gap between modes costs no more than the draws' own error.
    scores = np.linspace(-reach, reach, int(np.clip(6 * ess**0.5, 41, 1001)))
    shape = values.shape[1:]
    quantiles, moments = np.empty((len(scores), *shape)), np.empty((2, *shape))
    for at in np.ndindex(shape):
        column = np.ascontiguousarray(values[:, *at])
        if np.ptp(column) <= 1e-12 * abs(column[0]):
            quantiles[:, *at], moments[:, *at] = column[0], (column[0], 0)
            continue
        order = np.argsort(column)
        x, w = column[order], weights[order]
        below = np.cumsum(w) - w / 2
        quantiles[:, *at] = np.interp(special.ndtr(scores), below, x)
        moments[:, *at] = settled_moments(x, w, np.minimum(below, 1 - below) < _FAR, _MOST_IN_FAR)
    return Interpolated(
        scores, quantiles, (moments[0, ...], moments[1, ...]), bounds or (-np.inf, np.inf), ess
    )


@np.errstate(all="ignore")
def settled_moments(x: Array, weights: Array, far: Array, most: float) -> tuple[float, float]:
    """The mean and variance of sorted values, or NaN if the `far` ones hold too much of either.

    `most` is the share of the variance that they may hold, and the mean's is in proportion.
    """
    median = x[np.searchsorted(np.cumsum(weights), 0.5)]
    mean = median + weights @ (x - median)
    first, second = weights * np.abs(x - median), weights * (x - mean) ** 2
    if not first[far].sum() <= most * _MOST_OF_MEAN_IN_FAR / _MOST_IN_FAR * first.sum():
        return np.nan, np.nan
    return mean, second.sum() if second[far].sum() <= most * second.sum() else np.nan


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """The joint distribution of such draws. It has a density, but no chain of conditionals."""

    values: Mapping[str, Array]
    weights: Array
    ess: float
    log_density: Callable[[Points], Array]
    #: The log density at each draw.
    logp: Array
    marginals: Mapping[str, Interpolated]

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(self.values)

    def logpdf(self, points: Points) -> Array:
        return self.log_density(points)

    def pit(self, points: Points) -> dict[str, Array]:
        raise InputError("A posterior by importance sampling has no conditional CDFs.")

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        rows = rng.choice(len(self.weights), size, p=self.weights)
        return {name: values[rows] for name, values in self.values.items()}

    def joint_pit(self, points: Points) -> list[tuple[str, Array, float]]:
        """PIT values that show a wrong dependence, with their labels and `reference_ess`."""
        if not set(self.needs) <= points.keys():
            return []
        axes, reference = self._projections
        statistics = np.column_stack([self._scores(points) @ axes, self.log_density(points)])
        labels = [f"principal axis {k + 1}" for k in range(axes.shape[1])] + ["the log density"]
        values = reference.cdf(np.nan_to_num(statistics, neginf=-1e100, nan=-1e100)).T
        return [
            (label, column, reference_ess(reference))
            for label, column, constant in zip(labels, values, reference.constant, strict=True)
            if not constant
        ]

    @cached_property
    def _projections(self) -> tuple[Array, Interpolated]:
        """The normal scores' widest and thinnest principal axes, and the statistics' marginals."""
        scores = self._scores(self.values)
        # The draws that chose the axes would make the spreads along them look extreme.
        half = len(scores) // 2
        fitted = scores[:half] * np.sqrt(2 * self.weights[:half])[:, None]
        variances, axes = np.linalg.eigh(fitted.T @ fitted)
        # An axis without spread is a constraint, which the marginals' noise would blur.
        axes = axes[:, variances > 1e-6 + 30 / self.ess][:, ::-1]
        if axes.shape[1] > _MOST_AXES:
            axes = np.hstack([axes[:, : _MOST_AXES // 2], axes[:, -_MOST_AXES // 2 :]])
        statistics, weights = (
            np.column_stack([scores @ axes, self.logp])[half:],
            self.weights[half:],
        )
        return axes, from_draws(statistics, weights / weights.sum(), self.ess / 2)

    def _scores(self, points: Points) -> Array:
        parts = [self.marginals[name]._score(points[name]) for name in self.values]
        varying = [~self.marginals[name].constant for name in self.values]
        columns = [
            z.reshape(len(z), -1)[:, at.ravel()] for z, at in zip(parts, varying, strict=True)
        ]
        return np.hstack(columns).clip(-6, 6)
