"""A constant, several marginals side by side, and the exponential of a marginal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, DataLike, Shape
from .marginals import BaseMarginal, Marginal


@dataclass(frozen=True, eq=False)
class PointMass(BaseMarginal):
    """All the mass at one value per component."""

    value: Array
    constant = True

    @property
    def shape(self) -> Shape:
        return self.value.shape

    def atom(self, x: DataLike) -> Array:
        """The probability of exactly x."""
        return 1.0 * (self._broadcast(x) == self.value)

    def mean(self) -> Array:
        return self.value.copy()

    def var(self) -> Array:
        return np.zeros(self.shape)

    def support(self) -> tuple[Array, Array]:
        return self.mean(), self.mean()

    def logpdf(self, x: DataLike) -> Array:
        return np.where(self._broadcast(x) == self.value, np.inf, -np.inf)

    def cdf(self, x: DataLike) -> Array:
        return np.heaviside(self._broadcast(x) - self.value, 1)

    def sf(self, x: DataLike) -> Array:
        return 1 - self.cdf(x)

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self.value + np.zeros_like(tail)

    _checked_quantile = _quantile


@dataclass(frozen=True, eq=False)
class Stacked(BaseMarginal):
    """Scalar distributions side by side, as the components of one variable."""

    parts: Sequence[BaseMarginal]
    layout: Shape

    @property
    def shape(self) -> Shape:
        return self.layout

    @property
    def smallest_tail(self) -> float:
        return max(part.smallest_tail for part in self.parts)

    def _each(
        self, method: Callable[[BaseMarginal], Callable[..., Array]], *arrays: Array
    ) -> Array:
        """Call a method of each part, on that part's component of the `(..., *shape)` arrays."""
        leading = arrays[0].shape[: arrays[0].ndim - len(self.shape)] if arrays else ()
        flat = [array.reshape(*leading, len(self.parts)) for array in arrays]
        results = [
            method(part)(*(array[..., k] for array in flat)) for k, part in enumerate(self.parts)
        ]
        return np.stack(results, axis=-1).reshape(*leading, *self.shape)

    def mean(self) -> Array:
        return self._each(lambda part: part.mean)

    def var(self) -> Array:
        return self._each(lambda part: part.var)

    def support(self) -> tuple[Array, Array]:
        return self._ends([part.support() for part in self.parts])

    def plausible_range(self, tail: float) -> tuple[Array, Array]:
        return self._ends([part.plausible_range(tail) for part in self.parts])

    def _ends(self, pairs: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        lower, upper = np.transpose(pairs)
        return lower.reshape(self.shape), upper.reshape(self.shape)

    def logpdf(self, x: DataLike) -> Array:
        return self._each(lambda part: part.logpdf, self._broadcast(x))

    def cdf(self, x: DataLike) -> Array:
        return self._each(lambda part: part.cdf, self._broadcast(x))

    def sf(self, x: DataLike) -> Array:
        return self._each(lambda part: part.sf, self._broadcast(x))

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self._each(lambda part: part._checked_quantile, tail, upper)

    _checked_quantile = _quantile


@dataclass(frozen=True, eq=False)
class Exponentiated(BaseMarginal):
    """`unit` · exp(y), with y from `logarithm`, whose power-law tail leaves no finite moment."""

    logarithm: Marginal
    unit: float = 1.0

    def mean(self) -> Array:
        return self._filled(np.inf)

    def var(self) -> Array:
        return self._filled(np.inf)

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.unit * np.exp(self.logarithm.support())
        return lower, upper

    @np.errstate(all="ignore")
    def logpdf(self, x: DataLike) -> Array:
        x = self._broadcast(x)
        return np.where(x <= 0, -np.inf, self.logarithm.logpdf(self._log(x)) - np.log(x))[()]

    def cdf(self, x: DataLike) -> Array:
        return self.logarithm.cdf(self._log(self._broadcast(x)))

    def sf(self, x: DataLike) -> Array:
        return self.logarithm.sf(self._log(self._broadcast(x)))

    @np.errstate(over="ignore")
    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self.unit * np.exp(
            np.where(upper, self.logarithm.isf(tail), self.logarithm.ppf(tail))
        )

    @np.errstate(all="ignore")
    def _log(self, x: Array) -> Array:
        """log(x / unit), even where that ratio overflows."""
        ratio = np.maximum(x, 0) / self.unit
        return np.where(np.isinf(ratio), np.log(x) - np.log(self.unit), np.log(ratio))
