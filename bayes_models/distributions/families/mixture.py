"""Finite mixture distributions, vectorised over a variable's components."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from ...arrays import Array, DataLike, Seed, Shape, blocks
from ...numerics.quadrature.log_density import SMALLEST_TAIL
from ...numerics.quantiles import checked_quantiles
from ..marginals import BaseMarginal
from .kernels import Kernel, NormalKernel

_BLOCK = 2**15
#: Up to this many terms may be far apart and of any widths, so every quantile is checked.
_FEW_TERMS = 16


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


@dataclass(frozen=True, eq=False)
class Mixture(BaseMarginal):
    """`origin` plus a mixture of `count` terms, which `terms(rows)` makes for some components.

    The origin stays apart so that a distant one costs the spread no digits. Where the terms are
    the nodes of a quadrature, `moments` says how many moments each integral really has.
    Quantiles are solved for to about `precision` of an sd.
    """

    kernel: Kernel
    terms: Callable[[Array], Terms]
    count: int
    rows: Array
    origin: Any = 0.0
    moments: Any = np.inf
    trusted_tail: float = SMALLEST_TAIL
    precision: float = 1e-12
    #: Whether the further moments are known to diverge. If not, they are unsettled, and NaN.
    diverges: bool = True

    @property
    def shape(self) -> Shape:
        return self.rows.shape

    @property
    def smallest_tail(self) -> float:
        return self.trusted_tail

    def take(self, at: Any) -> "Mixture":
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

    @cached_property
    def _mean_and_variance(self) -> Array:
        rows, result = self.rows.ravel(), np.empty((2, self.rows.size))
        with np.errstate(over="ignore", invalid="ignore"):
            for block in self._blocks(rows.size):
                result[:, block] = moments_of(self.kernel, self.terms(rows[block]))
        return result.reshape(2, *self.shape)

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.kernel.transform.support
        return np.full(self.shape, lower)[()], np.full(self.shape, upper)[()]

    def logpdf(self, x: DataLike) -> Array:
        def log_density(x: Array, terms: Terms) -> Array:
            inside = np.clip(x, *self.kernel.transform.support)
            values = self.kernel.logpdf(inside, terms.a, terms.b) + np.log(terms.weights)
            return np.where(
                (np.abs(x - inside) > 0) | np.isinf(x), -np.inf, special.logsumexp(values, axis=0)
            )

        return self._evaluate(log_density, self._broadcast(x) - self.origin)

    def cdf(self, x: DataLike) -> Array:
        return self._evaluate(partial(self._tail, upper=False), self._broadcast(x) - self.origin)

    def sf(self, x: DataLike) -> Array:
        return self._evaluate(partial(self._tail, upper=True), self._broadcast(x) - self.origin)

    def cdf_of_draws(self, draws: Array) -> Array:
        """`cdf` along a first axis of many draws, interpolated to 1e-4 where terms are many."""
        if self.count < 500 or len(draws) < 500:
            return self.cdf(draws)
        knots = np.quantile(draws, special.ndtr(np.linspace(-4.5, 4.5, 61)), axis=0)
        knots[0], knots[-1] = draws.min(axis=0), draws.max(axis=0)
        scores, result = special.ndtri(self.cdf(knots)).clip(-9, 9), np.empty(draws.shape)
        for at in np.ndindex(self.shape):
            x, first = np.unique(knots[:, *at], return_index=True)
            result[:, *at] = PchipInterpolator(x, scores[first, *at])(draws[:, *at])
        return special.ndtr(result)

    def rvs(self, size: int | Shape | None = None, random_state: Seed = None) -> Array:
        rng = np.random.default_rng(random_state)
        size, rows = self._size(size), self.rows.ravel()
        result = rng.random(size).reshape(-1, len(rows))
        # Each component's terms are made once, however many draws there are.
        with np.errstate(all="ignore"):
            for block in self._blocks(len(rows)):
                uniform, terms = result[:, block], self.terms(rows[block])
                columns = np.arange(uniform.shape[1])
                weights, a, b = np.broadcast_arrays(*terms, columns)[:3]
                chosen = _chosen_terms(weights, uniform)
                result[:, block] = self.kernel.draw(rng, a[chosen, columns], b[chosen, columns])
        return self.origin + result.reshape(size)[()]

    def _quantile(self, tail: Array, upper: Array) -> Array:
        rows, result = np.broadcast_to(self.rows, tail.shape), np.empty(tail.shape)
        for side in (False, True):
            at = upper == side
            solve = partial(_solve, self.kernel, upper=side, close=self.precision**0.5)
            result[at] = self._evaluate(solve, tail[at], rows[at])
        return self.origin + result

    _checked_quantile = _quantile

    def _tail(self, x: Array, terms: Terms, *, upper: bool) -> Array:
        each = self.kernel.tail(np.clip(x, *self.kernel.transform.support), upper, terms.a, terms.b)
        return np.minimum(terms.average(each), 1)

    def _evaluate(
        self, function: Callable[[Array, Terms], Array], x: Array, rows: Array | None = None
    ) -> Array:
        rows = np.broadcast_to(self.rows if rows is None else rows, np.shape(x)).ravel()
        flat, result = np.ravel(x), np.empty(len(rows))
        with np.errstate(all="ignore"):
            for block in self._blocks(len(rows)):
                result[block] = function(flat[block], self.terms(rows[block]))
        return result.reshape(np.shape(x))[()]

    def _blocks(self, size: int) -> list[slice]:
        return blocks(size, max(64, _BLOCK // self.count))


def stored(kernel: Kernel, weights: Array, a: Array, b: Array, **options: Any) -> Mixture:
    """A mixture with shared weights, and parameters in `(term, *shape)` arrays."""
    rows = np.arange(a[0].size).reshape(a.shape[1:])
    terms = Terms(weights[:, None], a.reshape(len(a), -1), b.reshape(len(a), -1))
    return Mixture(kernel, partial(_columns, terms), len(weights), rows, **options)


def mixed_normals(weights: Array, means: Array, sds: Array, **options: Any) -> Mixture:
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
    # One search serves all the columns, each of which is moved up by its number.
    columns = np.arange(uniform.shape[1])
    totals = np.nan_to_num(np.cumsum(weights[:-1], axis=0)).clip(0, 1) + 2 * columns
    found = np.searchsorted(totals.T.ravel(), (uniform + 2 * columns).T).T
    return found - columns * len(totals)


def _columns(terms: Terms, rows: Array) -> Terms:
    return Terms(terms.weights, terms.a[:, rows], terms.b[:, rows])


def _solve(kernel: Kernel, tail: Array, terms: Terms, *, upper: bool, close: float) -> Array:
    """Quantiles by Newton's method on the normal score, from the kernel of the same moments."""
    if len(terms.a) == 1:
        guess = kernel.quantile(tail, upper, terms.a[0], terms.b[0])
        return _checked(kernel, guess, tail, terms, upper)
    if few := len(terms.a) <= _FEW_TERMS:
        # Close enough to pass the check, whose own search is slow.
        close = min(close, 1e-6)
    matched = kernel.matching(*moments_of(kernel, terms))
    result = kernel.quantile(tail, upper, *matched)
    _, width = kernel.unconstrained_moments(*matched)
    left, target, unsolved = np.arange(len(tail)), special.ndtri(tail), terms
    for _ in range(10):
        x = result[left]
        score = special.ndtri(unsolved.average(kernel.tail(x, upper, unsolved.a, unsolved.b)))
        density = unsolved.average(kernel.unconstrained_density(x, unsolved.a, unsolved.b))
        step = (target - score) * np.exp(-(score**2) / 2) / (np.sqrt(2 * np.pi) * density)
        move = np.clip(-step if upper else step, -2 * width, 2 * width)
        result[left] = kernel.transform.forward(kernel.transform.inverse(x) + move)
        # That step has squared the error.
        done = (np.abs(target - score) < close) & (np.abs(step) < 10 * close * width)
        left = left[~done]
        if not len(left):
            break
        if done.any():
            target, width, unsolved = target[~done], width[~done], unsolved.take(~done)
    if few:
        return _checked(kernel, result, tail, terms, upper)
    if len(left):
        result[left] = _checked(kernel, result[left], tail[left], unsolved, upper)
    return result


def _checked(kernel: Kernel, guess: Array, tail: Array, terms: Terms, upper: bool) -> Array:
    def area(x: Array, which: Array) -> Array:
        chosen = terms if which.all() else terms.take(which)
        return chosen.average(
            kernel.tail(np.clip(x, *kernel.transform.support), upper, chosen.a, chosen.b)
        )

    return np.clip(checked_quantiles(guess, tail, area, upper=upper), *kernel.transform.support)
