"""The base class of the marginal distributions that SciPy lacks, and three simple ones."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..arrays import Array, DataLike, Seed, Shape
from ..errors import InputError
from ..numerics.quantiles import checked_quantiles

#: How far out a closed form's tails are trusted.
CLOSED_FORM_TAIL = 1e-200


class Marginal(Protocol):
    """The distribution of each component of a variable: SciPy's frozen kind, or a `BaseMarginal`.

    Each method is vectorised over the components, and gives a NumPy scalar for a scalar variable.
    """

    def mean(self) -> Array: ...
    def var(self) -> Array: ...
    def std(self) -> Array: ...
    def median(self) -> Array: ...
    def support(self) -> tuple[Array, Array]: ...
    def interval(self, confidence: DataLike) -> tuple[Array, Array]: ...
    def pdf(self, x: DataLike) -> Array: ...
    def logpdf(self, x: DataLike) -> Array: ...
    def cdf(self, x: DataLike) -> Array: ...
    def sf(self, x: DataLike) -> Array: ...
    def ppf(self, q: DataLike) -> Array: ...
    def isf(self, q: DataLike) -> Array: ...
    def rvs(self, size: int | Shape | None = None, random_state: Seed = None) -> Array: ...


class BaseMarginal(ABC):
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
            raise InputError("`confidence` must lie between 0 and 1.")
        return self.ppf(tail), self.isf(tail)

    def plausible_range(self, tail: float) -> tuple[Any, Any]:
        """Bounds with at most `tail` beyond each, or as near to that as the tails are trusted."""
        return self.ppf(max(tail, self.smallest_tail)), self.isf(max(tail, self.smallest_tail))

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        rng = np.random.default_rng(random_state)
        return self.ppf(rng.random(self._size(size)))

    def _size(self, size: int | tuple[int, ...] | None) -> tuple[int, ...]:
        shape = self.shape if size is None else tuple(np.atleast_1d(size).tolist())
        if shape[len(shape) - len(self.shape) :] != self.shape:
            raise InputError(f"`size` must end in the variable's shape, {self.shape}.")
        return shape

    def _broadcast(self, x: DataLike) -> Array:
        return np.asarray(x, dtype=float) + np.zeros(self.shape)

    def _invert(self, q: DataLike, *, upper: bool) -> Any:
        # Solve in the nearer tail, where probabilities keep their digits.
        q = self._broadcast(q)
        tail, side = np.minimum(q, 1 - q), (q > 0.5) != upper
        found = self._checked_quantile(np.where(tail > 0, tail, 0.5), side)
        lowest, highest = self.support()
        ends = np.where(tail == 0, np.where(side, highest, lowest), np.nan)
        return np.where(tail > 0, found, ends)[()]

    def _checked_quantile(self, tail: Array, upper: Array) -> Array:
        """`_quantile`, held to the CDF. A subclass that sees to that itself overrides this."""
        result = np.array(self._quantile(tail, upper))
        for side, method in ((False, self.cdf), (True, self.sf)):
            if not (at := np.asarray(upper == side)).any():
                continue

            def area(x: Array, which: Array, at: Array = at, method: Any = method) -> Array:
                if not self.shape:
                    return method(x)
                points, chosen = result.copy(), at.copy()
                chosen[at] = which
                points[chosen] = x
                return method(points)[chosen]

            floor = min(1e-6 * self.smallest_tail, 1e-12)
            result[at] = checked_quantiles(result[at], tail[at], area, upper=side, floor=floor)
        return result


def plausible_range(marginal: Any, tail: float) -> tuple[Any, Any]:
    """`BaseMarginal.plausible_range`, for SciPy's distributions too."""
    if isinstance(marginal, BaseMarginal):
        return marginal.plausible_range(tail)
    return marginal.ppf(tail), marginal.isf(tail)


@dataclass(frozen=True, eq=False)
class PointMass(BaseMarginal):
    """All the mass at one value per component."""

    value: Array
    constant = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def atom(self, x: DataLike) -> Any:
        """The probability of exactly x."""
        return 1.0 * (self._broadcast(x) == self.value)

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

    _checked_quantile = _quantile


@dataclass(frozen=True, eq=False)
class Stacked(BaseMarginal):
    """Scalar distributions side by side, as the components of one variable."""

    parts: Sequence[BaseMarginal]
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
        return self._ends([part.support() for part in self.parts])

    def plausible_range(self, tail: float) -> tuple[Any, Any]:
        return self._ends([part.plausible_range(tail) for part in self.parts])

    def _ends(self, pairs: list[tuple[Any, Any]]) -> tuple[Any, Any]:
        lower, upper = np.transpose(pairs)
        return lower.reshape(self.shape), upper.reshape(self.shape)

    def logpdf(self, x: DataLike) -> Any:
        return self._each("logpdf", self._broadcast(x))

    def cdf(self, x: DataLike) -> Any:
        return self._each("cdf", self._broadcast(x))

    def sf(self, x: DataLike) -> Any:
        return self._each("sf", self._broadcast(x))

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self._each("_checked_quantile", tail, upper)

    _checked_quantile = _quantile


@dataclass(frozen=True, eq=False)
class Exponentiated(BaseMarginal):
    """`unit` · exp(y), with y from `logarithm`, whose power-law tail leaves no finite moment."""

    logarithm: Any
    unit: float = 1.0

    def mean(self) -> Any:
        return np.float64(np.inf)

    def var(self) -> Any:
        return np.float64(np.inf)

    def support(self) -> tuple[Any, Any]:
        lower, upper = self.unit * np.exp(self.logarithm.support())
        return lower, upper

    @np.errstate(all="ignore")
    def logpdf(self, x: DataLike) -> Any:
        x = self._broadcast(x)
        return np.where(x <= 0, -np.inf, self.logarithm.logpdf(self._log(x)) - np.log(x))[()]

    def cdf(self, x: DataLike) -> Any:
        return self.logarithm.cdf(self._log(self._broadcast(x)))

    def sf(self, x: DataLike) -> Any:
        return self.logarithm.sf(self._log(self._broadcast(x)))

    @np.errstate(over="ignore")
    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self.unit * np.exp(
            np.where(upper, self.logarithm.isf(tail), self.logarithm.ppf(tail))
        )

    @np.errstate(all="ignore")
    def _log(self, x: Array) -> Array:
        ratio = np.maximum(x, 0) / self.unit
        return np.where(np.isinf(ratio), np.log(x) - np.log(self.unit), np.log(ratio))


def reference_ess(marginal: Any) -> float:
    """How many independent draws a marginal is worth as a reference; inf if it is exact."""
    # Half, because that size is an estimate, and is for the mean alone.
    return getattr(marginal, "ess", np.inf) / 2
