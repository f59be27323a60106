"""The empirical distribution of draws that serve as a reference."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Array, DataLike, Shape
from ...inputs.draws.stored import Draws
from ..marginals import BaseMarginal
from .weighted import from_draws


@dataclass(frozen=True, eq=False)
class Sample(BaseMarginal):
    """The marginals of one variable of `draws`."""

    draws: Draws
    name: str

    @property
    def shape(self) -> Shape:
        return self._values.shape[1:]

    @property
    def ess(self) -> float:
        return self.draws.weights.kish_ess if self.draws.weights else len(self._values)

    def mean(self) -> Array:
        first = self._values[0]
        return (first + np.tensordot(self._weights, self._values - first, 1))[()]

    def var(self) -> Array:
        return np.tensordot(self._weights, (self._values - self.mean()) ** 2, 1)[()]

    def support(self) -> tuple[Array, Array]:
        return np.full(self.shape, -np.inf)[()], np.full(self.shape, np.inf)[()]

    @np.errstate(all="ignore")
    def plausible_range(self, tail: float) -> tuple[Array, Array]:
        """Far beyond the extreme draws, and the further the heavier each tail looks."""
        median, ends = self.median(), []
        for extreme, decile in zip(self._sorted[0][[0, -1]], self.interval(0.8), strict=True):
            heaviness = np.maximum((extreme - median) / (decile - median), 4)
            ends.append(median + (extreme - median) * heaviness**3)
        return np.fmax(ends[0], -np.inf), np.fmin(ends[1], np.inf)

    def cdf(self, x: DataLike) -> Array:
        return self.below(x, "right")

    def sf(self, x: DataLike) -> Array:
        return 1 - self.cdf(x)

    def atom(self, x: DataLike) -> Array:
        return self.cdf(x) - self.below(x, "left")

    def logpdf(self, x: DataLike) -> Array:
        return from_draws(self._values, self._weights, self.ess).logpdf(x)

    def below(self, x: DataLike, side: Any) -> Array:
        """The weight below x, with that at x if `side` is "right"."""
        (values, totals), result = self._sorted, self._broadcast(x)[None]
        for at in np.ndindex(self.shape):
            result[..., *at] = totals[:, *at][
                np.searchsorted(values[:, *at], result[..., *at], side)
            ]
        return result[0]

    def _quantile(self, tail: Array, upper: Array) -> Array:
        (values, totals), result = self._sorted, np.where(upper, 1 - tail, tail)[None]
        for at in np.ndindex(self.shape):
            result[..., *at] = values[:, *at][np.searchsorted(totals[1:-1, *at], result[..., *at])]
        return result[0]

    _checked_quantile = _quantile

    @property
    def _values(self) -> Array:
        return self.draws.points[self.name]

    @property
    def _weights(self) -> Array:
        return self.draws.point_weights

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        """The values in order, and the weight before each, which ends with the total."""
        order = np.argsort(self._values, axis=0)
        totals = np.cumsum(self._weights[order], axis=0).clip(max=1)
        return (
            np.asfortranarray(np.take_along_axis(self._values, order, axis=0)),
            np.asfortranarray(np.insert(totals, 0, 0, axis=0)),
        )
