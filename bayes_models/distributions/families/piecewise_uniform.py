"""A prior that is uniform on each of some pieces, and its posterior given a noisy observation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array, DataLike, Shape, blocks
from ...numerics import student
from ..marginals import BaseMarginal

#: Across a piece of less than this many standard errors, differences of the CDF lose digits.
_NARROW = 0.02
_NODES, _WEIGHTS = np.sqrt([0.15, 0, 0.15]) * [-1, 0, 1], np.array([5, 8, 5]) / 18
_MOST_STORED = 2**22


class Observed(NamedTuple):
    """Estimates with normal errors, or Student-t errors if there is a `df`."""

    y: Array
    se: Array
    df: Array | None

    def take(self, rows: Any) -> "Observed":
        return Observed(self.y[rows], self.se[rows], None if self.df is None else self.df[rows])


@dataclass(frozen=True, eq=False)
class Uniforms:
    """Uniform distributions from `low` to `high`. One without width is a point mass."""

    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.low)

    def take(self, at: Any) -> "Uniforms":
        return Uniforms(self.low[at], self.high[at])

    def moments(self) -> tuple[Array, Array]:
        return self.low / 2 + self.high / 2, (self.high - self.low) ** 2 / 12

    def knots(self) -> Array:
        return np.unique([self.low, self.high])

    def posterior(self, weights: Array, data: Observed, origin: float) -> "PiecewiseUniform":
        """Under a mixture of these. An infinite `se` leaves the prior as it is."""
        pieces, weights = self.disjoint(weights)
        unseen, vague = np.isinf(data.se), 1e20 * np.abs(self.knots()).max() or 1.0
        data = Observed(np.where(unseen, 0, data.y), np.where(unseen, vague, data.se), data.df)
        result = PiecewiseUniform(pieces, weights, data, np.arange(len(data.y)), origin)
        if len(pieces) * len(data.y) > _MOST_STORED:
            return result
        return replace(result, stored=result._probabilities(result.rows))

    @np.errstate(all="ignore")
    def likelihoods(self, data: Observed) -> Array:
        """The `(piece, observation)` marginal densities of y / se."""
        table, wide = np.empty((len(self), len(data.y))), self.high > self.low
        table[~wide] = student.density((self.low[~wide, None] - data.y) / data.se, data.df)
        if wide.any():
            pieces = self.take(wide)
            z, low, high = pieces.standardised(data)
            tails, widths = student.tail(z, data.df), (pieces.high - pieces.low)[:, None] / data.se
            values = student.between(z[low], z[high], tails[low], tails[high]) / widths
            narrow = widths < _NARROW
            values[narrow] = _narrow_densities(z[low], widths, data.df, narrow).sum(axis=0)
            table[wide] = values
        return table

    def standardised(self, data: Observed) -> tuple[Array, Array, Array]:
        """The distinct ends as `(end, observation)` errors, and which are each piece's two."""
        ends, back = np.unique([self.low, self.high], return_inverse=True)
        return (ends[:, None] - data.y) / data.se, *back.reshape(2, -1)

    def disjoint(self, weights: Array) -> tuple["Uniforms", Array]:
        """The same mixture on pieces that do not overlap, in rising order."""
        ends, wide = np.unique([self.low, self.high]), self.high > self.low
        within = (self.low[wide] <= ends[:-1, None]) & (ends[1:, None] <= self.high[wide])
        masses = np.empty(2 * len(ends) - 1)
        masses[::2] = (ends[:, None] == self.low[~wide]) @ weights[~wide]
        masses[1::2] = within @ (weights[wide] / (self.high - self.low)[wide]) * np.diff(ends)
        twice, kept = np.repeat(ends, 2), masses > 0
        return Uniforms(twice[:-1][kept], twice[1:][kept]), masses[kept]


def _narrow_densities(start: Array, widths: Array, df: Array | None, at: Array) -> Array:
    """The terms of a Gauss-Legendre rule for the mean density across the pieces `at`."""
    z = start[at] + (_NODES[:, None] + 0.5) * widths[at]
    df = None if df is None else np.broadcast_to(df, at.shape)[at]
    return _WEIGHTS[:, None] * student.density(z, df)


@dataclass(frozen=True, eq=False)
class PiecewiseUniform(BaseMarginal):
    """`origin` plus the posterior of each of the `rows` of `data`, under a prior on `pieces`.

    The pieces are disjoint and in rising order. `stored` may hold their posterior probabilities.
    """

    pieces: Uniforms
    weights: Array
    data: Observed
    rows: Array
    origin: float
    stored: Array | None = None

    @property
    def shape(self) -> Shape:
        return self.rows.shape

    @property
    def smallest_tail(self) -> float:
        return 1e-12

    def take(self, at: Any) -> "PiecewiseUniform":
        """Some of the components."""
        return replace(self, rows=np.asarray(self.rows[at]))

    def support(self) -> tuple[Array, Array]:
        ends = self.origin + self.pieces.low[0], self.origin + self.pieces.high[-1]
        return np.full(self.shape, ends[0])[()], np.full(self.shape, ends[1])[()]

    def mean(self) -> Array:
        return self.origin + self._mean_and_variance[0][()]

    def var(self) -> Array:
        return self._mean_and_variance[1][()]

    def atom(self, x: DataLike) -> Array:
        """The probability of exactly x."""
        low, high = self._ends

        def mass(x: Array, rows: Array) -> Array:
            return (self._probabilities(rows) * ((low == x) & (high == x))).sum(axis=0)

        return self._evaluate(mass, self._broadcast(x))

    def logpdf(self, x: DataLike) -> Array:
        low, high = self._ends

        def log_density(x: Array, rows: Array) -> Array:
            data, width = self.data.take(rows), (self.pieces.high - self.pieces.low)[:, None]
            heights = np.where((low <= x) & (x <= high), self.weights[:, None] / width, 0)
            evidence = self.weights @ self.pieces.likelihoods(data)
            z = (x - self.origin - data.y) / data.se
            return np.log(heights.max(axis=0) / evidence) + student.log_density(z, data.df)

        return self._evaluate(log_density, self._broadcast(x))

    def cdf(self, x: DataLike) -> Array:
        return self._evaluate(lambda x, rows: self._tail(x, rows, False), self._broadcast(x))

    def sf(self, x: DataLike) -> Array:
        return self._evaluate(lambda x, rows: self._tail(x, rows, True), self._broadcast(x))

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self._evaluate(self._solve, np.where(upper, -tail, tail))

    _checked_quantile = _quantile

    @property
    def _ends(self) -> tuple[Array, Array]:
        return self.origin + self.pieces.low[:, None], self.origin + self.pieces.high[:, None]

    def _probabilities(self, rows: Array) -> Array:
        if self.stored is not None:
            return self.stored.take(rows, axis=1)
        joint = self.pieces.likelihoods(self.data.take(rows)) * self.weights[:, None]
        with np.errstate(invalid="ignore"):
            return joint / joint.sum(axis=0)

    def _tail(self, x: Array, rows: Array, upper: bool) -> Array:
        (low, high), probabilities = self._ends, self._probabilities(rows)
        whole = (low >= x) & (high > x) if upper else high <= x
        result = np.where(np.isnan(x), np.nan, (probabilities * whole).sum(axis=0))
        piece, at = np.nonzero((low < x) & (x < high))
        data, (low, high) = (
            self.data.take(rows[at]),
            (self.pieces.low[piece], self.pieces.high[piece]),
        )
        cut = x[at] - self.origin
        part = (_area(cut, high, data) if upper else _area(low, cut, data)) / _area(low, high, data)
        result[at] += np.nan_to_num(probabilities[piece, at] * part)
        return np.minimum(result, 1)

    def _solve(self, tail: Array, rows: Array) -> Array:
        """Quantiles, for which a negative `tail` is an upper one."""
        upper, probabilities, at = tail < 0, self._probabilities(rows), np.arange(len(rows))
        inwards = np.where(upper, probabilities[::-1], probabilities)
        totals = np.cumsum(inwards, axis=0)
        passed = (totals[:-1] < np.abs(tail)).sum(axis=0)
        fraction = (np.abs(tail) - np.where(passed > 0, totals[passed - 1, at], 0)) / inwards[
            passed, at
        ]
        piece = np.where(upper, len(self.pieces) - 1 - passed, passed)
        low, high, data = self.pieces.low[piece], self.pieces.high[piece], self.data.take(rows)
        # Seen from the side on which the tail lies, the piece runs from `start` to `end`.
        sign = np.where(upper, -1, 1)
        start, end = np.sort([sign * (edge - data.y) / data.se for edge in (low, high)], axis=0)
        first, last = student.tail(start, data.df), student.tail(end, data.df)
        area = fraction * student.between(start, end, first, last)
        beyond = start > 0
        z = student.quantile(np.where(beyond, first - area, first + area), data.df)
        curved = data.y + sign * np.where(beyond, -z, z) * data.se
        flat = np.where(upper, high, low) + sign * fraction * (high - low)
        return self.origin + np.clip(np.where(end - start < 1e-7, flat, curved), low, high)

    @cached_property
    @np.errstate(all="ignore")
    def _mean_and_variance(self) -> Array:
        rows, result = self.rows.ravel(), np.empty((2, self.rows.size))
        for block in self._blocks(rows.size):
            probabilities = self._probabilities(rows[block])
            means, variances = _truncated_moments(self.pieces, self.data.take(rows[block]))
            mean = (probabilities * means).sum(axis=0)
            result[:, block] = mean, (probabilities * (variances + (means - mean) ** 2)).sum(axis=0)
        return result.reshape(2, *self.shape)

    @np.errstate(all="ignore")
    def _evaluate(self, function: Callable[[Array, Array], Array], x: Array) -> Array:
        rows, flat, result = (
            np.broadcast_to(self.rows, x.shape).ravel(),
            x.ravel(),
            np.empty(x.size),
        )
        for block in self._blocks(x.size):
            result[block] = function(flat[block], rows[block])
        return result.reshape(x.shape)[()]

    def _blocks(self, size: int) -> list[slice]:
        return blocks(size, max(64, 2**15 // len(self.pieces)))


def _area(low: Array, high: Array, data: Observed) -> Array:
    """The likelihood's integral between two points, for each observation."""
    start, end, widths = (low - data.y) / data.se, (high - data.y) / data.se, (high - low) / data.se
    result = student.between(start, end, student.tail(start, data.df), student.tail(end, data.df))
    narrow = widths < _NARROW
    result[narrow] = widths[narrow] * _narrow_densities(start, widths, data.df, narrow).sum(axis=0)
    return result


def _truncated_moments(pieces: Uniforms, data: Observed) -> tuple[Array, Array]:
    """The `(piece, observation)` mean and variance of the posterior within each piece."""
    low, width = pieces.low[:, None], (pieces.high - pieces.low)[:, None]
    if not width.any():
        return low, width
    df: Any = data.df
    if df is not None:
        # The formulas are 0 / 0 at one and at two degrees of freedom.
        df = np.where((np.abs(df - 1) < 1e-6) | (np.abs(df - 2) < 1e-6), df + 2e-6, df)
    inverse = 0 if df is None else 1 / df
    z, start, end = pieces.standardised(data)
    tails, flux = student.tail(z, df), (1 + inverse * z * z) * student.density(z, df)
    area = student.between(z[start], z[end], tails[start], tails[end])
    first = (flux[start] - flux[end]) / (1 - inverse) / area
    second = (1 + (z[start] * flux[start] - z[end] * flux[end]) / area) / (1 - 2 * inverse)
    # As fractions of each piece's width.
    widths = width / data.se
    mean, variance = (first - z[start]) / widths, (second - first**2) / widths**2
    narrow = widths < _NARROW
    terms = _narrow_densities(z[start], widths, df, narrow)
    offset, square = np.array([_NODES, _NODES**2]) @ terms / terms.sum(axis=0)
    mean[narrow], variance[narrow] = 0.5 + offset, square - offset**2
    # A piece of no probability may have any moments, so long as they are finite.
    mean, variance = np.nan_to_num(mean).clip(0, 1), np.nan_to_num(variance).clip(0, 0.25)
    return low + width * mean, width**2 * variance
