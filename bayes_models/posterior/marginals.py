"""Distributions that SciPy lacks, with the methods of its frozen ones."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from ..arrays import Array, DataLike, Seed

#: How far out a closed form's tails are trusted.
CLOSED_FORM_TAIL = 1e-200


class Marginal(ABC):
    """Derives the rest of a frozen distribution's methods from a few."""

    @property
    def smallest_tail(self) -> float:
        """The least tail area that keeps some of its digits."""
        return CLOSED_FORM_TAIL

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @abstractmethod
    def mean(self) -> Any: ...
    @abstractmethod
    def var(self) -> Any: ...
    @abstractmethod
    def support(self) -> tuple[Any, Any]: ...
    @abstractmethod
    def logpdf(self, x: DataLike) -> Any: ...
    @abstractmethod
    def cdf(self, x: DataLike) -> Any: ...
    @abstractmethod
    def sf(self, x: DataLike) -> Any: ...
    @abstractmethod
    def _quantile(self, tail: Array, upper: Array) -> Array:
        """The points with `tail` of the mass above them where `upper`, else below them."""

    def ppf(self, q: DataLike) -> Any:
        return self._invert(q, upper=False)

    def isf(self, q: DataLike) -> Any:
        return self._invert(q, upper=True)

    def pdf(self, x: DataLike) -> Any:
        return np.exp(self.logpdf(x))

    def std(self) -> Any:
        return np.sqrt(self.var())

    def median(self) -> Any:
        return self.ppf(0.5)

    def interval(self, confidence: DataLike) -> tuple[Any, Any]:
        tail = (1 - np.asarray(confidence, dtype=float)) / 2
        if np.any((tail < 0) | (tail > 0.5)):
            raise ValueError("`confidence` must lie between 0 and 1.")
        return self.ppf(tail), self.isf(tail)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        rng = np.random.default_rng(random_state)
        return self.ppf(rng.random(self._size(size)))

    def _size(self, size: int | tuple[int, ...] | None) -> tuple[int, ...]:
        shape = self.shape if size is None else tuple(np.atleast_1d(size).tolist())
        if shape[len(shape) - len(self.shape) :] != self.shape:
            raise ValueError(f"`size` must end in the variable's shape, {self.shape}.")
        return shape

    def _broadcast(self, x: DataLike) -> Array:
        return np.asarray(x, dtype=float) + np.zeros(self.shape)

    def _invert(self, q: DataLike, *, upper: bool) -> Any:
        # Solve in the nearer tail, where probabilities keep their digits.
        q = self._broadcast(q)
        tail, side = np.minimum(q, 1 - q), (q > 0.5) != upper
        found = self._quantile(np.where(tail > 0, tail, 0.5), side)
        lowest, highest = self.support()
        ends = np.where(tail == 0, np.where(side, highest, lowest), np.nan)
        return np.where(tail > 0, found, ends)[()]


@dataclass(frozen=True, eq=False)
class PointMass(Marginal):
    """All the mass at one value per component."""

    value: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def mean(self) -> Any:
        return self.value.copy()

    def var(self) -> Any:
        return np.zeros(self.shape)

    def support(self) -> tuple[Any, Any]:
        return self.mean(), self.mean()

    def logpdf(self, x: DataLike) -> Any:
        return np.where(self._broadcast(x) == self.value, np.inf, -np.inf)

    def cdf(self, x: DataLike) -> Any:
        return np.heaviside(self._broadcast(x) - self.value, 1)

    def sf(self, x: DataLike) -> Any:
        return 1 - self.cdf(x)

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self.value + np.zeros_like(tail)


@dataclass(frozen=True, eq=False)
class Stacked(Marginal):
    """Scalar distributions side by side, as the components of one variable."""

    parts: Sequence[Marginal]
    layout: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout

    @property
    def smallest_tail(self) -> float:
        return max(part.smallest_tail for part in self.parts)

    def _each(self, method: str, *arrays: Array) -> Any:
        leading = arrays[0].shape[: arrays[0].ndim - len(self.shape)] if arrays else ()
        flat = [array.reshape(*leading, len(self.parts)) for array in arrays]
        results = [
            getattr(part, method)(*(array[..., k] for array in flat))
            for k, part in enumerate(self.parts)
        ]
        return np.stack(results, axis=-1).reshape(*leading, *self.shape)

    def mean(self) -> Any:
        return self._each("mean")

    def var(self) -> Any:
        return self._each("var")

    def support(self) -> tuple[Any, Any]:
        lower, upper = np.transpose([part.support() for part in self.parts])
        return lower.reshape(self.shape), upper.reshape(self.shape)

    def logpdf(self, x: DataLike) -> Any:
        return self._each("logpdf", self._broadcast(x))

    def cdf(self, x: DataLike) -> Any:
        return self._each("cdf", self._broadcast(x))

    def sf(self, x: DataLike) -> Any:
        return self._each("sf", self._broadcast(x))

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self._each("_quantile", tail, upper)


class _RootInverseGamma(stats.rv_continuous):
    """The square root of an inverse-gamma variable.

    SciPy's `gengamma` covers it, but gives numbers for moments that do not exist, and loses the
    variance's digits at large shapes.
    """

    def _logpdf(self, x: Array, a: Array) -> Array:
        return np.log(2) - (2 * a + 1) * np.log(x) - x**-2.0 - special.gammaln(a)

    def _pdf(self, x: Array, a: Array) -> Array:
        return np.exp(self._logpdf(x, a))

    def _cdf(self, x: Array, a: Array) -> Array:
        return special.gammaincc(a, x**-2.0)

    def _sf(self, x: Array, a: Array) -> Array:
        return special.gammainc(a, x**-2.0)

    def _ppf(self, q: Array, a: Array) -> Array:
        return special.gammainccinv(a, q) ** -0.5

    def _isf(self, q: Array, a: Array) -> Array:
        return special.gammaincinv(a, q) ** -0.5

    def _stats(self, a: Array) -> tuple[Array, Array, None, None]:
        m = a - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = np.where(a > 0.5, 1 / special.poch(a - 0.5, 0.5), np.inf)
            # Stirling's series for log(mean² m), whose difference from 0 is all that is left.
            series = -1 / (4 * m) + 1 / (96 * m**3) - 1 / (320 * m**5)
            var = np.where(m > 50, -np.expm1(series) / m, 1 / m - mean**2)
        return mean, np.where(m > 0, var, np.inf), None, None

    def _support_mask(self, x: Array, *args: Array) -> Array:
        return (x > 0) & (x < np.inf)


root_inverse_gamma = _RootInverseGamma(a=0, name="root_inverse_gamma")
