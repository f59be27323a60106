"""Marginals that are known through a table of quantiles, and such tables from draws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, TypeAlias

import numpy as np
from scipy import special

from ...arrays import Array, DataLike, Shape, leading
from ...numerics.transforms import REAL, UNIT_INTERVAL, Bounded
from ..marginals import BaseMarginal

Bounds: TypeAlias = tuple[Array | float, Array | float]
MeanAndVariance: TypeAlias = tuple[Array, Array]

#: A table ends where this many draws are left beyond it, since a quantile further out is mostly
#: noise. But it always reaches the tail area `_LARGEST_END_TAIL`, to hold the usual intervals.
_DRAWS_BEYOND_TABLE = 5
_LARGEST_END_TAIL = 0.01
#: The rows of a table, for each unit of √ess, and their least and greatest number. So many are fine
#: enough that a gap between modes costs no more than the draws' own error, which is 1 / √ess.
_ROWS_PER_ROOT_ESS = 6
_ROWS = (41, 1001)
#: The same for proportions. Their logits are nearly linear in the normal score, so few rows do.
_PROPORTION_ROWS_PER_ROOT_ESS = 0.5
_PROPORTION_ROWS = (13, 41)
#: Draws that differ by less than this share of their size are a constant with rounding errors.
_ROUNDING = 1e-12
#: Proportions are kept between these, next to 0 and 1, so that their logits are finite.
_INSIDE_UNIT_INTERVAL = (1e-300, 1 - 2e-16)
#: This slope keeps a table of logits rising where draws have been rounded onto 0 or 1.
_LEAST_LOGIT_SLOPE = 1e-12
#: A plausible logit is at most this many times as far from the median as the extreme draw. The
#: logits' tails are exponential at worst, so that raises the tail area to this power.
_PLAUSIBLE_REACH = 4
#: A density comes from the table's slope over this many times ess^(−1/4) normal scores on each
#: side. That span holds about ess^(3/4) draws, so the slope's noise and its bias both shrink.
_SLOPE_SPAN = 3

#: The tail area beyond which a moment must not gather most of its value.
_FAR = 1e-3
#: The most of the variance that may lie there. A Student-t with 3 degrees of freedom has 0.22, a
#: standard log-normal 0.2, and a Student-t with 2.5, whose sd no sample settles, has 0.4.
_MOST_IN_FAR = 0.25
#: The same for the mean's absolute deviations. A sample of a Cauchy has about a half.
_MOST_OF_MEAN_IN_FAR = 0.15
#: A light, distant mode holds much of a variance too. So where at least so many weighted draws lie
#: beyond this remote tail area, the moments stand if those hold under this share. The Student-t
#: with 2.5 degrees of freedom has 0.15 there.
_LEAST_REMOTE_DRAWS = 20
_REMOTE = 1e-5
_MOST_IN_REMOTE = 0.03


@dataclass(frozen=True, eq=False)
class Interpolated(BaseMarginal):
    """A marginal from a table of quantiles, with a row for each of the normal `scores`.

    The table holds `transform.inverse` of the quantiles, which is taken as linear in the normal
    score between the rows, and beyond them. It is worth `ess` independent draws. A moment that it
    cannot settle is NaN. `table` and `moments` may be functions, which are called on first use.
    """

    scores: Array
    table: Array | Callable[[], Array]
    moments: MeanAndVariance | Callable[[], MeanAndVariance]
    bounds: Bounds = (-np.inf, np.inf)
    ess: float = np.inf
    transform: Bounded = REAL
    #: The equally weighted `(draw, ...)` proportions behind a table of `from_proportions`.
    values: Array | None = None

    @cached_property
    def quantiles(self) -> Array:
        """The table, as a `(score, ...)` array."""
        return self.table() if callable(self.table) else self.table

    @cached_property
    def _moments(self) -> MeanAndVariance:
        return self.moments() if callable(self.moments) else self.moments

    @property
    def shape(self) -> Shape:
        return (self.quantiles if self.values is None else self.values).shape[1:]

    @property
    def smallest_tail(self) -> float:
        return float(special.ndtr(self.scores[0]))

    @property
    def constant(self) -> Array:
        return self.quantiles[0] == self.quantiles[-1]

    def mean(self) -> Array:
        return self._moments[0].copy()[()]

    def var(self) -> Array:
        return self._moments[1].copy()[()]

    def with_settled(self, settled: Array) -> Self:
        """A copy in which each component keeps only this many of its first two moments."""
        mean, variance = self._moments
        moments = np.where(settled < 1, np.nan, mean), np.where(settled < 2, np.nan, variance)
        return replace(self, moments=moments)

    def support(self) -> tuple[Array, Array]:
        return self._broadcast(self.bounds[0])[()], self._broadcast(self.bounds[1])[()]

    def plausible_range(self, tail: float) -> tuple[Array, Array]:
        if self.values is None:
            # Nothing is known of the tails beyond the table.
            return self.support()
        lowest, median, highest = _logit_quantiles(self.values, np.array([0, 0.5, 1]))
        lower, upper = (median + _PLAUSIBLE_REACH * (end - median) for end in (lowest, highest))
        return special.expit(lower), special.expit(upper)

    def cdf(self, x: DataLike) -> Array:
        return special.ndtr(self.normal_scores(x))

    def sf(self, x: DataLike) -> Array:
        return special.ndtr(-self.normal_scores(x))

    @np.errstate(all="ignore")
    def logpdf(self, x: DataLike) -> Array:
        """log φ(z) − log dx/dz, where z is the normal score of x."""
        z = self.normal_scores(x)
        result = -(z**2) / 2 - np.log(self._slope(z) * np.sqrt(2 * np.pi))
        result -= self.transform.log_det_jacobian(self._coordinate(x))
        return np.where(np.isinf(z), -np.inf, result)[()]

    def normal_scores(self, x: DataLike) -> Array:
        """Φ⁻¹(cdf(x))."""
        x = self._broadcast(x)
        z = _interpolated(self._coordinate(x), self.quantiles, self._score_columns)
        return np.where(x < self.bounds[0], -np.inf, np.where(x >= self.bounds[1], np.inf, z))

    def _quantile(self, tail: Array, upper: Array) -> Array:
        z = np.where(upper, -1, 1) * special.ndtri(tail)
        return np.clip(self.transform.forward(self._table_at(z)), *self.bounds)

    _checked_quantile = _quantile

    def _slope(self, z: Array) -> Array:
        """The table's rise for each unit of the normal score."""
        step = self.scores[1] - self.scores[0]
        if self.values is not None:
            # A table of proportions has so few rows that each piece's own slope is steady.
            start = z - (z - self.scores[0]) % step
            return (self._table_at(start + step) - self._table_at(start)) / step
        span = max(_SLOPE_SPAN * self.ess**-0.25, step)
        return (self._table_at(z + span) - self._table_at(z - span)) / (2 * span)

    def _table_at(self, z: Array) -> Array:
        return _interpolated(z, self._score_columns, self.quantiles)

    def _coordinate(self, x: DataLike) -> Array:
        return self.transform.inverse(np.clip(self._broadcast(x), *self.transform.support))

    @cached_property
    def _score_columns(self) -> Array:
        return np.broadcast_to(leading(self.scores, self.shape), self.quantiles.shape)


@np.errstate(all="ignore")
def _interpolated(x: Array, knots: Array, values: Array) -> Array:
    """Linear interpolation in `(knot, *shape)` arrays, at `(..., *shape)` points.

    Beyond each end it continues at the slope of the last tenth, which is less noisy than the last
    piece's own.
    """
    result = np.empty(np.shape(x))
    for at in np.ndindex(knots.shape[1:]):
        result[..., *at] = np.interp(x[..., *at], knots[:, *at], values[:, *at])
    tenth = len(knots) // 10
    for end, inner, beyond in ((0, tenth, x < knots[0]), (-1, -1 - tenth, x > knots[-1])):
        if beyond.any():
            slope = np.abs((values[end] - values[inner]) / (knots[end] - knots[inner]))
            result = np.where(beyond, values[end] + slope * (x - knots[end]), result)
    return result


def _table_scores(draws: float, rows: float) -> Array:
    """Evenly spaced normal scores, as far out as so many draws show."""
    reach = -special.ndtri(min(_DRAWS_BEYOND_TABLE / draws, _LARGEST_END_TAIL))
    return np.linspace(-reach, reach, int(rows))


def from_draws(
    values: Array, weights: Array, ess: float, bounds: Bounds | None = None
) -> Interpolated:
    """The marginals of `(draw, ...)` values, whose weights sum to one."""
    scores = _table_scores(ess, np.clip(_ROWS_PER_ROOT_ESS * ess**0.5, *_ROWS))
    shape = values.shape[1:]
    quantiles = np.empty((len(scores), *shape))
    moments = np.empty((2, *shape))
    for at in np.ndindex(shape):
        column = np.ascontiguousarray(values[:, *at])
        if np.ptp(column) <= _ROUNDING * abs(column[0]):
            quantiles[:, *at] = column[0]
            moments[:, *at] = column[0], 0
            continue
        order = np.argsort(column)
        x, w = column[order], weights[order]
        below = np.cumsum(w) - w / 2
        quantiles[:, *at] = np.interp(special.ndtr(scores), below, x)
        tails = np.minimum(below, 1 - below)
        moments[:, *at] = settled_moments(x, w, tails < _FAR, _MOST_IN_FAR)
        if np.isnan(moments[1, *at]) and np.count_nonzero(tails < _REMOTE) >= _LEAST_REMOTE_DRAWS:
            deeper = settled_moments(x, w, tails < _REMOTE, _MOST_IN_REMOTE)
            moments[:, *at] = np.fmax(moments[:, *at], deeper)
    return Interpolated(
        scores, quantiles, (moments[0, ...], moments[1, ...]), bounds or (-np.inf, np.inf), ess
    )


def from_proportions(values: Array, ess: float) -> Interpolated:
    """The marginals of equally weighted `(draw, ...)` proportions, tabulated as logits.

    Nothing is computed until it is needed, since most uses take only the draws themselves.
    """
    rows = np.clip(_PROPORTION_ROWS_PER_ROOT_ESS * ess**0.5, *_PROPORTION_ROWS)
    scores = _table_scores(len(values), rows)
    table = partial(_logit_table, values, scores)
    moments = partial(_mean_and_variance, values)
    return Interpolated(scores, table, moments, UNIT_INTERVAL.support, ess, UNIT_INTERVAL, values)


def _logit_table(values: Array, scores: Array) -> Array:
    logits = _logit_quantiles(values, special.ndtr(scores))
    return logits + _LEAST_LOGIT_SLOPE * leading(scores, values.shape[1:])


def _logit_quantiles(values: Array, levels: Array) -> Array:
    return special.logit(np.clip(np.quantile(values, levels, axis=0), *_INSIDE_UNIT_INTERVAL))


def _mean_and_variance(values: Array) -> MeanAndVariance:
    mean = values.mean(axis=0)
    return mean, ((values - mean) ** 2).mean(axis=0)


@np.errstate(all="ignore")
def settled_moments(x: Array, weights: Array, far: Array, most: float) -> tuple[float, float]:
    """The mean and variance of sorted values, or NaN if the `far` ones hold too much of either.

    `most` is the share of the variance that they may hold, and the mean's is in proportion.
    """
    median = x[np.searchsorted(np.cumsum(weights), 0.5)]
    mean = median + weights @ (x - median)
    deviations = weights * np.abs(x - median)
    if not deviations[far].sum() <= most * _MOST_OF_MEAN_IN_FAR / _MOST_IN_FAR * deviations.sum():
        return np.nan, np.nan
    squares = weights * (x - mean) ** 2
    variance = squares.sum()
    return mean, variance if squares[far].sum() <= most * variance else np.nan
