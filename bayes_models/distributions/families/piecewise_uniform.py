"""A prior that is uniform on each of some pieces, and its posterior given a noisy observation."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...arrays import Array, DataLike
from ...numerics import student
from .blockwise import BlockwiseMixture, Index

#: Across a piece of less than this many standard errors, differences of the CDF lose digits.
_NARROW = 0.02
#: The three-point Gauss–Legendre rule on (−1/2, 1/2), which takes their place.
_NODES = np.sqrt([0.15, 0, 0.15]) * [-1, 0, 1]
_WEIGHTS = np.array([5, 8, 5]) / 18
#: Across a piece of less than this many standard errors, the likelihood is as good as constant,
#: and inverting its CDF would be less accurate than taking it so.
_FLAT = 1e-7
#: The most posterior probabilities that are kept, and not computed again at each use: 32 MB.
_MOST_STORED = 2**22
#: A standard error of this many times the prior's extent makes the likelihood flat to every digit.
_VAGUE = 1e20
#: The formulas for the moments are 0 / 0 at one and at two degrees of freedom, so they keep at
#: least this far from those.
_DF_MARGIN = 1e-6
#: Tail areas are sums and differences of the pieces' probabilities, whose rounding errors are about
#: 1e-16. An area of this size still has four digits.
_SMALLEST_TAIL = 1e-12


class Observed(NamedTuple):
    """Estimates with normal errors, or Student-t errors if there is a `df`."""

    y: Array
    se: Array
    df: Array | None

    def take(self, rows: Index) -> "Observed":
        return Observed(self.y[rows], self.se[rows], None if self.df is None else self.df[rows])


@dataclass(frozen=True, eq=False)
class Uniforms:
    """Uniform distributions from `low` to `high`. One without width is a point mass."""

    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.low)

    def take(self, at: Index) -> "Uniforms":
        return Uniforms(self.low[at], self.high[at])

    def moments(self) -> tuple[Array, Array]:
        return self.low / 2 + self.high / 2, (self.high - self.low) ** 2 / 12

    def knots(self) -> Array:
        return np.unique([self.low, self.high])

    def posterior(self, weights: Array, data: Observed, origin: float) -> "PiecewiseUniform":
        """Under a mixture of these. An infinite `se` leaves the prior as it is."""
        pieces, weights = self.disjoint(weights)
        unseen = np.isinf(data.se)
        vague = _VAGUE * np.abs(self.knots()).max() or 1.0
        data = Observed(np.where(unseen, 0, data.y), np.where(unseen, vague, data.se), data.df)
        result = PiecewiseUniform(pieces, weights, data, np.arange(len(data.y)), origin)
        if len(pieces) * len(data.y) > _MOST_STORED:
            return result
        return replace(result, stored=result._probabilities(result.rows))

    @np.errstate(all="ignore")
    def likelihoods(self, data: Observed) -> Array:
        """The `(piece, observation)` marginal densities of y / se."""
        table = np.empty((len(self), len(data.y)))
        wide = self.high > self.low
        table[~wide] = student.density((self.low[~wide, None] - data.y) / data.se, data.df)
        if wide.any():
            pieces = self.take(wide)
            z, low, high = pieces.standardised(data)
            tails = student.tail(z, data.df)
            widths = (pieces.high - pieces.low)[:, None] / data.se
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
        ends = self.knots()
        wide = self.high > self.low
        within = (self.low[wide] <= ends[:-1, None]) & (ends[1:, None] <= self.high[wide])
        # The atom at each end alternates with the stretch up to the next end.
        masses = np.empty(2 * len(ends) - 1)
        masses[::2] = (ends[:, None] == self.low[~wide]) @ weights[~wide]
        masses[1::2] = within @ (weights[wide] / (self.high - self.low)[wide]) * np.diff(ends)
        twice = np.repeat(ends, 2)
        kept = masses > 0
        return Uniforms(twice[:-1][kept], twice[1:][kept]), masses[kept]


def _narrow_densities(start: Array, widths: Array, df: Array | None, at: Array) -> Array:
    """The terms of a Gauss-Legendre rule for the mean density across the pieces `at`."""
    z = start[at] + (_NODES[:, None] + 0.5) * widths[at]
    df = None if df is None else np.broadcast_to(df, at.shape)[at]
    return _WEIGHTS[:, None] * student.density(z, df)


@dataclass(frozen=True, eq=False)
class PiecewiseUniform(BlockwiseMixture):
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
    def _term_count(self) -> int:
        return len(self.pieces)

    @property
    def smallest_tail(self) -> float:
        return _SMALLEST_TAIL

    def take(self, at: Index) -> "PiecewiseUniform":
        """Some of the components."""
        return replace(self, rows=np.asarray(self.rows[at]))

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.origin + self.pieces.low[0], self.origin + self.pieces.high[-1]
        return self._filled(lower), self._filled(upper)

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
            data = self.data.take(rows)
            width = (self.pieces.high - self.pieces.low)[:, None]
            prior = np.where((low <= x) & (x <= high), self.weights[:, None] / width, 0)
            evidence = self.weights @ self.pieces.likelihoods(data)
            z = (x - self.origin - data.y) / data.se
            return np.log(prior.max(axis=0) / evidence) + student.log_density(z, data.df)

        return self._evaluate(log_density, self._broadcast(x))

    def cdf(self, x: DataLike) -> Array:
        return self._evaluate(partial(self._tail, upper=False), self._broadcast(x))

    def sf(self, x: DataLike) -> Array:
        return self._evaluate(partial(self._tail, upper=True), self._broadcast(x))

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

    def _tail(self, x: Array, rows: Array, *, upper: bool) -> Array:
        """The probability of the pieces that lie wholly beyond x, and part of the one around it."""
        low, high = self._ends
        probabilities = self._probabilities(rows)
        whole = (low >= x) & (high > x) if upper else high <= x
        result = np.where(np.isnan(x), np.nan, (probabilities * whole).sum(axis=0))

        piece, at = np.nonzero((low < x) & (x < high))
        data = self.data.take(rows[at])
        start, end = self.pieces.low[piece], self.pieces.high[piece]
        cut = x[at] - self.origin
        beyond = _area(cut, end, data) if upper else _area(start, cut, data)
        result[at] += np.nan_to_num(probabilities[piece, at] * (beyond / _area(start, end, data)))
        return np.minimum(result, 1)

    def _solve(self, signed_tail: Array, rows: Array) -> Array:
        """Quantiles, for which a negative tail area is an upper one."""
        upper = signed_tail < 0
        tail = np.abs(signed_tail)
        probabilities = self._probabilities(rows)
        inwards = np.where(upper, probabilities[::-1], probabilities)
        totals = np.cumsum(inwards, axis=0)
        passed = (totals[:-1] < tail).sum(axis=0)
        at = np.arange(len(rows))
        remainder = tail - np.where(passed > 0, totals[passed - 1, at], 0)
        pieces = self.pieces.take(np.where(upper, len(self.pieces) - 1 - passed, passed))
        fraction = remainder / inwards[passed, at]
        return self.origin + _truncated_quantiles(pieces, self.data.take(rows), fraction, upper)

    def _moments_of_rows(self, rows: Array) -> tuple[Array, Array]:
        probabilities = self._probabilities(rows)
        means, variances = _truncated_moments(self.pieces, self.data.take(rows))
        mean = (probabilities * means).sum(axis=0)
        return mean, (probabilities * (variances + (means - mean) ** 2)).sum(axis=0)


def _truncated_quantiles(pieces: Uniforms, data: Observed, tail: Array, upper: Array) -> Array:
    """For each observation, the point of its piece with `tail` of that piece's mass beyond it."""
    low, high = pieces.low, pieces.high
    # Seen from the side on which the tail lies, the piece runs from `start` to `end`.
    sign = np.where(upper, -1, 1)
    start, end = np.sort([sign * (edge - data.y) / data.se for edge in (low, high)], axis=0)
    first, last = student.tail(start, data.df), student.tail(end, data.df)
    area = tail * student.between(start, end, first, last)
    beyond = start > 0
    z = student.quantile(np.where(beyond, first - area, first + area), data.df)
    curved = data.y + sign * np.where(beyond, -z, z) * data.se
    flat = np.where(upper, high, low) + sign * tail * (high - low)
    return np.clip(np.where(end - start < _FLAT, flat, curved), low, high)


def _area(low: Array, high: Array, data: Observed) -> Array:
    """The likelihood's integral between two points, for each observation."""
    start, end = (low - data.y) / data.se, (high - data.y) / data.se
    widths = (high - low) / data.se
    result = student.between(start, end, student.tail(start, data.df), student.tail(end, data.df))
    narrow = widths < _NARROW
    result[narrow] = widths[narrow] * _narrow_densities(start, widths, data.df, narrow).sum(axis=0)
    return result


def _truncated_moments(pieces: Uniforms, data: Observed) -> tuple[Array, Array]:
    """The `(piece, observation)` mean and variance of the posterior within each piece.

    For a Student-t density f with ν degrees of freedom, cut to (a, b) where it has the area A, and
    with g(z) = (1 + z² / ν) f(z), integration by parts gives

        E z = (g(a) − g(b)) / (A (1 − 1/ν)),   E z² = (1 + (a g(a) − b g(b)) / A) / (1 − 2/ν)
    """
    low = pieces.low[:, None]
    width = (pieces.high - pieces.low)[:, None]
    if not width.any():
        return low, width
    df = data.df
    if df is not None:
        singular = (np.abs(df - 1) < _DF_MARGIN) | (np.abs(df - 2) < _DF_MARGIN)
        df = np.where(singular, df + 2 * _DF_MARGIN, df)
    inverse = 0 if df is None else 1 / df
    z, start, end = pieces.standardised(data)
    tails = student.tail(z, df)
    g = (1 + inverse * z * z) * student.density(z, df)
    area = student.between(z[start], z[end], tails[start], tails[end])
    first = (g[start] - g[end]) / (1 - inverse) / area
    second = (1 + (z[start] * g[start] - z[end] * g[end]) / area) / (1 - 2 * inverse)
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
