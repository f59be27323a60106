"""Finite mixture distributions, vectorised over a variable's components."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypedDict, Unpack

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from ...arrays import Array, DataLike, Seed, Shape
from ...numerics.quadrature.log_density import SMALLEST_TAIL
from ...numerics.quantiles import checked_quantiles
from .blockwise import BlockwiseMixture, Index
from .kernels import Kernel, NormalKernel

#: Up to this many terms may be far apart and of any widths, so every quantile is checked.
_FEW_TERMS = 16
#: Newton's method then stops within this normal score. Its last step squares that error, so that
#: the quantile passes the check, whose own search is slow.
_CLOSE_FOR_CHECK = 1e-6
#: Newton's method needs only a few steps from a good start. After this many, bisection takes over.
_NEWTON_STEPS = 10
#: The longest step, in sds. In a gap between modes, the density would send a step much too far.
_LONGEST_STEP = 2
#: A quantile is found only if its step in sds is at most this many times the error allowed in its
#: normal score. In a gap between modes, a close score does not mean a close value.
_STEP_PER_SCORE = 10
#: With this many terms and draws, interpolating the CDF saves enough to justify its error.
_MANY = 500
#: The normal scores of the interpolant's knots among the draws. They reach beyond the extremes of
#: 100,000 draws.
_KNOT_SCORES = np.linspace(-4.5, 4.5, 61)
#: A CDF of 0 or 1 gets this normal score, which is beyond those of all doubles short of 1.
_LARGEST_SCORE = 9


class Terms(NamedTuple):
    """Weights and the kernel's parameters, as `(term, component)`, or one shared column."""

    weights: Array
    a: Array
    b: Array

    def take(self, columns: Array) -> "Terms":
        return Terms(*(part if part.shape[1] == 1 else part[:, columns] for part in self))

    def average(self, values: Array) -> Array:
        if self.weights.shape[1] == 1:
            return self.weights[:, 0] @ values
        return np.einsum("kn,kn->n", self.weights, values)


class MixtureOptions(TypedDict, total=False):
    """The optional fields of a `Mixture`."""

    origin: Array | float
    moments: Array | float
    trusted_tail: float
    precision: float
    diverges: bool


@dataclass(frozen=True, eq=False)
class Mixture(BlockwiseMixture):
    """`origin` plus a mixture of `count` terms, which `terms(rows)` makes for some components.

    The origin stays apart so that a distant one costs the spread no digits. Where the terms are
    the nodes of a quadrature, `moments` says how many moments each integral really has.
    Quantiles are solved for to about `precision` of an sd.
    """

    kernel: Kernel
    terms: Callable[[Array], Terms]
    count: int
    rows: Array
    origin: Array | float = 0.0
    moments: Array | float = np.inf
    trusted_tail: float = SMALLEST_TAIL
    precision: float = 1e-12
    #: Whether the further moments are known to diverge. If not, they are unsettled, and NaN.
    diverges: bool = True

    @property
    def _term_count(self) -> int:
        return self.count

    @property
    def smallest_tail(self) -> float:
        return self.trusted_tail

    def take(self, at: Index) -> "Mixture":
        """Some of the components."""
        moments = np.broadcast_to(self.moments, self.shape)[at]
        return replace(self, rows=np.asarray(self.rows[at]), moments=moments)

    def mean(self) -> Array:
        is_positive = self.kernel.transform.support[0] >= 0
        lacking = np.inf if is_positive and self.diverges else np.nan
        return np.where(self.moments < 1, lacking, self.origin + self._mean_and_variance[0])[()]

    def var(self) -> Array:
        has_no_mean = (self.moments < 1) & (self.kernel.transform.support[0] < 0)
        lacking = np.where(has_no_mean | (not self.diverges), np.nan, np.inf)
        return np.where(self.moments < 2, lacking, self._mean_and_variance[1])[()]

    def _moments_of_rows(self, rows: Array) -> tuple[Array, Array]:
        return moments_of(self.kernel, self.terms(rows))

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.kernel.transform.support
        return self._filled(lower), self._filled(upper)

    def logpdf(self, x: DataLike) -> Array:
        return self._evaluate(self._log_density, self._broadcast(x) - self.origin)

    def cdf(self, x: DataLike) -> Array:
        return self._evaluate(partial(self._tail, upper=False), self._broadcast(x) - self.origin)

    def sf(self, x: DataLike) -> Array:
        return self._evaluate(partial(self._tail, upper=True), self._broadcast(x) - self.origin)

    def cdf_of_draws(self, draws: Array) -> Array:
        """`cdf` along a first axis of many draws, interpolated to 1e-4 where terms are many."""
        if self.count < _MANY or len(draws) < _MANY:
            return self.cdf(draws)
        knots = np.quantile(draws, special.ndtr(_KNOT_SCORES), axis=0)
        knots[0], knots[-1] = draws.min(axis=0), draws.max(axis=0)
        scores = special.ndtri(self.cdf(knots)).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        result = np.empty(draws.shape)
        for at in np.ndindex(self.shape):
            x, first = np.unique(knots[:, *at], return_index=True)
            result[:, *at] = PchipInterpolator(x, scores[first, *at])(draws[:, *at])
        return special.ndtr(result)

    def rvs(self, size: int | Shape | None = None, random_state: Seed = None) -> Array:
        rng = np.random.default_rng(random_state)
        size = self._size(size)
        rows = self.rows.ravel()
        result = rng.random(size).reshape(-1, len(rows))
        # Each component's terms are made once, however many draws there are.
        with np.errstate(all="ignore"):
            for block in self._blocks(len(rows)):
                uniform = result[:, block]
                terms = self.terms(rows[block])
                columns = np.arange(uniform.shape[1])
                weights, a, b = np.broadcast_arrays(*terms, columns)[:3]
                chosen = _chosen_terms(weights, uniform)
                result[:, block] = self.kernel.draw(rng, a[chosen, columns], b[chosen, columns])
        return self.origin + result.reshape(size)[()]

    def _quantile(self, tail: Array, upper: Array) -> Array:
        rows = np.broadcast_to(self.rows, tail.shape)
        result = np.empty(tail.shape)
        for side in (False, True):
            at = upper == side
            result[at] = self._evaluate(partial(self._solve, upper=side), tail[at], rows[at])
        return self.origin + result

    _checked_quantile = _quantile

    def _solve(self, tail: Array, rows: Array, *, upper: bool) -> Array:
        # The last of Newton's steps squares the error.
        return _quantiles(self.kernel, tail, self.terms(rows), upper, close=self.precision**0.5)

    def _log_density(self, x: Array, rows: Array) -> Array:
        terms = self.terms(rows)
        inside = np.clip(x, *self.kernel.transform.support)
        values = self.kernel.logpdf(inside, terms.a, terms.b) + np.log(terms.weights)
        impossible = (np.abs(x - inside) > 0) | np.isinf(x)
        return np.where(impossible, -np.inf, special.logsumexp(values, axis=0))

    def _tail(self, x: Array, rows: Array, *, upper: bool) -> Array:
        return np.minimum(_tail_area(self.kernel, x, self.terms(rows), upper), 1)


def stored(
    kernel: Kernel, weights: Array, a: Array, b: Array, **options: Unpack[MixtureOptions]
) -> Mixture:
    """A mixture with shared weights, and parameters in `(term, *shape)` arrays."""
    rows = np.arange(a[0].size).reshape(a.shape[1:])
    terms = Terms(weights[:, None], a.reshape(len(a), -1), b.reshape(len(a), -1))
    return Mixture(kernel, partial(_columns, terms), len(weights), rows, **options)


def mixed_normals(
    weights: Array, means: Array, sds: Array, **options: Unpack[MixtureOptions]
) -> Mixture:
    """A stored mixture of normal distributions."""
    return stored(NormalKernel(), weights, means, sds, **options)


def moments_of(kernel: Kernel, terms: Terms) -> tuple[Array, Array]:
    """The mean and the variance of each component."""
    means, variances = kernel.moments(terms.a, terms.b)
    mean = terms.average(means)
    return mean, terms.average((means - mean) ** 2 + variances)


def _chosen_terms(weights: Array, uniform: Array) -> Array:
    """For each column's uniform draws, the terms in whose share of the weight they fall."""
    if len(weights) == 1:
        return np.zeros(uniform.shape, dtype=int)
    # One search serves all the columns, each of which is moved up by twice its number.
    columns = np.arange(uniform.shape[1])
    totals = np.nan_to_num(np.cumsum(weights[:-1], axis=0)).clip(0, 1) + 2 * columns
    found = np.searchsorted(totals.T.ravel(), (uniform + 2 * columns).T).T
    return found - columns * len(totals)


def _columns(terms: Terms, rows: Array) -> Terms:
    return Terms(terms.weights, terms.a[:, rows], terms.b[:, rows])


def _tail_area(kernel: Kernel, x: Array, terms: Terms, upper: bool) -> Array:
    inside = np.clip(x, *kernel.transform.support)
    return terms.average(kernel.tail(inside, upper, terms.a, terms.b))


def _quantiles(kernel: Kernel, tail: Array, terms: Terms, upper: bool, close: float) -> Array:
    """Quantiles by Newton's method, checked against the CDF wherever that may have failed."""
    if len(terms.a) == 1:
        guess = kernel.quantile(tail, upper, terms.a[0], terms.b[0])
        return _checked(kernel, guess, tail, terms, upper)
    if len(terms.a) <= _FEW_TERMS:
        guess, _ = _newton(kernel, tail, terms, upper, min(close, _CLOSE_FOR_CHECK))
        return _checked(kernel, guess, tail, terms, upper)
    result, left = _newton(kernel, tail, terms, upper, close)
    if len(left):
        result[left] = _checked(kernel, result[left], tail[left], terms.take(left), upper)
    return result


def _newton(
    kernel: Kernel, tail: Array, terms: Terms, upper: bool, close: float
) -> tuple[Array, Array]:
    """Quantiles, and the positions of those that did not come `close` in their normal score.

    It solves z(u) = Φ⁻¹(tail), where z is the normal score of the tail area at the unconstrained
    coordinate u, so that |dz/du| = density(u) / φ(z). It starts from the kernel that has the
    same moments.
    """
    matched = kernel.matching(*moments_of(kernel, terms))
    result = kernel.quantile(tail, upper, *matched)
    _, width = kernel.unconstrained_moments(*matched)
    target = special.ndtri(tail)
    left = np.arange(len(tail))
    for _ in range(_NEWTON_STEPS):
        x = result[left]
        score = special.ndtri(terms.average(kernel.tail(x, upper, terms.a, terms.b)))
        density = terms.average(kernel.unconstrained_density(x, terms.a, terms.b))
        step = (target - score) * np.exp(-(score**2) / 2) / (np.sqrt(2 * np.pi) * density)
        move = np.clip(-step if upper else step, -_LONGEST_STEP * width, _LONGEST_STEP * width)
        result[left] = kernel.transform.forward(kernel.transform.inverse(x) + move)
        done = (np.abs(target - score) < close) & (np.abs(step) < _STEP_PER_SCORE * close * width)
        left = left[~done]
        if not len(left):
            break
        if done.any():
            target, width, terms = target[~done], width[~done], terms.take(~done)
    return result, left


def _checked(kernel: Kernel, guess: Array, tail: Array, terms: Terms, upper: bool) -> Array:
    def area(x: Array, which: Array) -> Array:
        return _tail_area(kernel, x, terms if which.all() else terms.take(which), upper)

    return np.clip(checked_quantiles(guess, tail, area, upper=upper), *kernel.transform.support)
