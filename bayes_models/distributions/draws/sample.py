"""The empirical distribution of draws."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from ...arrays import Array, DataLike, Function, Shape, leading, slices
from ...numerics.monte_carlo.importance_sampling import kish_ess
from ..marginals import BaseMarginal
from .interpolated import from_draws

# Importing it would load ArviZ, which a decision from a plain array does not need.
if TYPE_CHECKING:
    from ...inputs.draws.stored import Draws

#: As for `np.searchsorted`: with "right", the values that equal x count as below it.
Side: TypeAlias = Literal["left", "right"]

#: The most numbers that a sum over values holds at once: 16 MB of them.
_BLOCK = 2**21
#: A tail's heaviness is how many times further from the median the extreme draw is than the decile.
#: It is taken as at least this, which a normal sample reaches only at millions of draws.
_LEAST_HEAVINESS = 4
#: A plausible value may lie beyond the extreme draw by this power of the heaviness. Under a power
#: law, each such factor divides the tail area by as much as the step from the decile did.
_HEAVINESS_POWER = 3


@dataclass(frozen=True, eq=False)
class Sample(BaseMarginal):
    """The marginals of draws, each of which is an atom with its own weight.

    `source` is an array of equally likely `(draw, ...)` values, or a sampler's `Draws`, of which
    this is the variable `name`.
    """

    source: "Array | Draws"
    name: str = ""
    continuous = False

    @property
    def draws(self) -> "Draws":
        """The sampler's draws, with their chains, weights and precisions."""
        if isinstance(self.source, np.ndarray):
            raise AttributeError("This sample is a plain array, and has no chains.")
        return self.source

    @cached_property
    def values(self) -> Array:
        """The draws of all the chains, as `(draw, *shape)`."""
        return self.source if isinstance(self.source, np.ndarray) else self.source.points[self.name]

    @cached_property
    def ordered(self) -> Array:
        """Each component's values in rising order, and side by side in memory for searching."""
        return np.asfortranarray(np.sort(self.values, axis=0))

    @property
    def table(self) -> tuple[Array, Array]:
        """The sorted values, and their probabilities."""
        if not self._weighted:
            return self.ordered, np.full(self.values.shape, 1 / len(self.values))
        return self.ordered, self._weights[np.argsort(self.values, axis=0)]

    @property
    def shape(self) -> Shape:
        return self.values.shape[1:]

    @property
    def ess(self) -> float:
        return kish_ess(self._weights) if self._weighted else len(self.values)

    def mean(self) -> Array:
        # Measuring from one of the draws gives a constant its exact value.
        first = self.values[0]
        return (first + self._average(self.values - first))[()]

    def var(self) -> Array:
        return self._average((self.values - self.mean()) ** 2)[()]

    def expect(
        self,
        function: Function,
        shape: Shape,
        knots: Iterable[Array] = (),
        scan: int = 0,
        atol: DataLike = 0,
    ) -> Array:
        """The mean of a function with this shape. A sum ignores an integral's hints."""
        values = leading(self.values, shape)
        parts = value_blocks(len(values), shape)
        if not self._weighted:
            return np.sum([function(values[at]).sum(axis=0) for at in parts], axis=0) / len(values)
        totals = [np.tensordot(self._weights[at], function(values[at]), 1) for at in parts]
        return np.sum(totals, axis=0)

    def support(self) -> tuple[Array, Array]:
        return self._filled(-np.inf), self._filled(np.inf)

    @np.errstate(all="ignore")
    def plausible_range(self, tail: float) -> tuple[Array, Array]:
        """Far beyond the extreme draws, and the further the heavier each tail looks."""
        median = self.median()
        ends = []
        for extreme, decile in zip(self.ordered[[0, -1]], self.interval(0.8), strict=True):
            heaviness = np.maximum((extreme - median) / (decile - median), _LEAST_HEAVINESS)
            ends.append(median + (extreme - median) * heaviness**_HEAVINESS_POWER)
        return np.fmax(ends[0], -np.inf), np.fmin(ends[1], np.inf)

    def cdf(self, x: DataLike) -> Array:
        return self.below(x, "right")

    def sf(self, x: DataLike) -> Array:
        if self._weighted:
            return 1 - self.cdf(x)
        return (len(self.values) - self.count_below(x, "right")) / len(self.values)

    above = sf

    def atom(self, x: DataLike) -> Array:
        return self.cdf(x) - self.below(x)

    def logpdf(self, x: DataLike) -> Array:
        """An estimate of the density that the draws came from."""
        return from_draws(self.values, self._weights, self.ess).logpdf(x)

    def below(self, x: DataLike, side: Side = "left") -> Array:
        """The weight below x."""
        counts = self.count_below(x, side)
        if not self._weighted:
            return counts / len(self.values)
        return self._totals[counts, *np.indices(self.shape, sparse=True)]

    def count_below(self, x: DataLike, side: Side = "left") -> Array:
        """How many values lie below x."""
        x = self._broadcast(x)
        counts = np.empty(x.shape, dtype=int)
        for at in np.ndindex(self.shape):
            # An axis of length one stands for the whole of that axis of x.
            index = [slice(None) if n == 1 else i for i, n in zip(at, self.shape, strict=True)]
            counts[..., *index] = np.searchsorted(self.ordered[:, *at], x[..., *index], side)
        return counts

    def quantile(self, q: DataLike) -> Array:
        """`(*q.shape, *shape)` quantiles. Unlike `ppf`, it interpolates equally likely values."""
        if self._weighted:
            return self.ppf(np.reshape(q, np.shape(q) + (1,) * len(self.shape)))
        return np.quantile(self.values, q, axis=0)

    def _quantile(self, tail: Array, upper: Array) -> Array:
        result = np.where(upper, 1 - tail, tail)
        for at in np.ndindex(self.shape):
            ranks = np.searchsorted(self._totals[1:-1, *at], result[..., *at])
            result[..., *at] = self.ordered[ranks, *at]
        return result

    _checked_quantile = _quantile

    @property
    def _weighted(self) -> bool:
        return not isinstance(self.source, np.ndarray) and self.source.weights is not None

    @cached_property
    def _weights(self) -> Array:
        count = len(self.values)
        return self.draws.point_weights if self._weighted else np.full(count, 1 / count)

    def _average(self, values: Array) -> Array:
        if not self._weighted:
            return values.mean(axis=0)
        return np.tensordot(self._weights, values, 1)

    @cached_property
    def _totals(self) -> Array:
        """The weight before each of the sorted values, and lastly the total."""
        totals = np.cumsum(self.table[1], axis=0).clip(max=1)
        return np.asfortranarray(np.insert(totals, 0, 0, axis=0))


def value_blocks(count: int, shape: Shape) -> list[slice]:
    """Slices of `count` values, short enough to evaluate a function of this shape on at once."""
    return slices(count, max(1, _BLOCK // int(np.prod(shape))))
