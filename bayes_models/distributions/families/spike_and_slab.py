"""The spike-and-slab distribution: a point mass, and a continuous mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array, DataLike, Seed, Shape
from ..marginals import BaseMarginal
from .mixture import Mixture
from .piecewise_uniform import PiecewiseUniform

#: Below this, 1 − cdf has lost three digits or more, so the upper tail is computed by itself.
_SMALL_TAIL = 1e-3


@dataclass(frozen=True, eq=False)
class SpikeAndSlab(BaseMarginal):
    """Each component is `at` with probability `mass`, and follows `slab` with probability `rest`.

    The two sum to one. Both are given, so that either can be tiny.
    """

    at: Array
    mass: Array
    rest: Array
    slab: Mixture | PiecewiseUniform

    @property
    def shape(self) -> Shape:
        return self.slab.shape

    @property
    def smallest_tail(self) -> float:
        return self.slab.smallest_tail

    def atom(self, x: DataLike) -> Array:
        """The probability of exactly x."""
        own = np.where(self._broadcast(x) == self.at, self.mass, 0)[()]
        return own if isinstance(self.slab, Mixture) else own + self.rest * self.slab.atom(x)

    def mean(self) -> Array:
        # Step from the heavier part, so that a distant light one costs no digits.
        return np.where(
            self.mass > 0.5,
            self.at + self._weighted(self.slab.mean() - self.at),
            self.slab.mean() + self.mass * (self.at - self.slab.mean()),
        )[()]

    def var(self) -> Array:
        return self._weighted(self.slab.var() + self.mass * (self.slab.mean() - self.at) ** 2)

    def support(self) -> tuple[Array, Array]:
        lower, upper = (np.where(self.rest > 0, end, self.at)[()] for end in self.slab.support())
        return lower, upper

    def logpdf(self, x: DataLike) -> Array:
        with np.errstate(divide="ignore"):
            return np.where(self.atom(x) > 0, np.inf, np.log(self.rest) + self.slab.logpdf(x))[()]

    def cdf(self, x: DataLike) -> Array:
        spike = self.mass * (self._broadcast(x) >= self.at)
        return np.minimum(self.rest * self.slab.cdf(x) + spike, 1)

    def sf(self, x: DataLike) -> Array:
        spike = self.mass * (self._broadcast(x) < self.at)
        return np.minimum(self.rest * self.slab.sf(x) + spike, 1)

    def rvs(self, size: int | Shape | None = None, random_state: Seed = None) -> Array:
        rng = np.random.default_rng(random_state)
        draws = self.slab.rvs(size, rng)
        return np.where(rng.random(np.shape(draws)) < self.mass, self.at, draws)[()]

    @cached_property
    def beside(self) -> tuple[Array, Array]:
        """The probabilities below and above the spike."""
        below = self.slab.cdf(self.at)
        above = np.asarray(1 - below)
        close = above < _SMALL_TAIL
        above[close] = self.slab.take(close).sf(np.broadcast_to(self.at, self.shape)[close])
        return self.rest * below, self.rest * above

    def _quantile(self, tail: Array, upper: Array) -> Array:
        """The slab's quantile, unless the tail area ends within the spike."""
        before = np.where(upper, self.beside[1], self.beside[0])
        past = tail > before + self.mass
        in_slab = (tail < before) | past
        with np.errstate(divide="ignore", invalid="ignore"):
            within = np.asarray((tail - past * self.mass) / self.rest)
        result = np.array(self.at + np.zeros(tail.shape))
        components = np.broadcast_to(np.arange(self.slab.rows.size).reshape(self.shape), tail.shape)
        with_an_axis = self.slab if self.shape else self.slab.take(np.newaxis)
        slab = with_an_axis.take(components[in_slab])
        result[in_slab] = slab._quantile(within[in_slab], np.asarray(upper)[in_slab])
        return result

    _checked_quantile = _quantile

    def _weighted(self, values: Array) -> Array:
        """`rest` times these values, which is zero without a slab even where they are infinite."""
        return (self.rest * np.where(self.rest > 0, values, 0))[()]


def with_atoms(slab: Mixture, known: Array, values: Array) -> BaseMarginal:
    """`slab`, but for the components that are `known` to equal their `values`."""
    return SpikeAndSlab(values, 1.0 * known, 1.0 * ~known, slab) if known.any() else slab
