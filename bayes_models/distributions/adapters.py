"""Brings users' SciPy distributions, of either interface, up to the standard of our own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import stats

from ..arrays import Array, DataLike, Shape
from ..errors import InputError
from ..numerics.quantiles import scipy_quantiles
from .families import continuous, discrete
from .marginals import BaseMarginal, Marginal

_REPLACEMENTS: dict[type, Callable[..., Marginal]] = {
    type(stats.beta): continuous.beta,
    type(stats.gamma): continuous.gamma,
    type(stats.t): continuous.student_t,
    type(stats.lomax): continuous.lomax,
    type(stats.betabinom): discrete.beta_binomial,
}
#: Some families' tail areas have only absolute accuracy, so their quantiles are held to no more.
_ABSOLUTE_ERROR = 1e-9


class _CheckedFrozen(type(stats.norm())):  # type: ignore[misc]
    """Any other frozen continuous distribution, with its quantiles checked against its CDF."""

    def __init__(self, frozen: Marginal) -> None:
        self.__dict__.update(vars(frozen))

    def ppf(self, q: DataLike) -> Array:
        return self._checked(super().ppf(q), q, upper=False)

    def isf(self, q: DataLike) -> Array:
        return self._checked(super().isf(q), q, upper=True)

    def median(self) -> Array:
        return self.ppf(0.5)

    def interval(self, confidence: DataLike) -> tuple[Array, Array]:
        tail = (1 - np.asarray(confidence)) / 2
        return self.ppf(tail), self.isf(tail)

    def _checked(self, guess: Array, q: DataLike, *, upper: bool) -> Array:
        return scipy_quantiles(
            self.dist, guess, q, self.args, self.kwds, upper=upper, floor=_ABSOLUTE_ERROR
        )


class _NewerInterface(Protocol):
    """What is used of SciPy's newer distributions, whose base class it does not export."""

    def mean(self) -> Array: ...
    def variance(self) -> Array: ...
    def support(self) -> tuple[Array, Array]: ...
    def logpdf(self, x: Array, /) -> Array: ...
    def cdf(self, x: Array, /) -> Array: ...
    def ccdf(self, x: Array, /) -> Array: ...
    def icdf(self, p: Array, /) -> Array: ...
    def iccdf(self, p: Array, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class _RandomVariable(BaseMarginal):
    """A continuous distribution of SciPy's newer interface, such as `stats.Uniform(a=0, b=2)`."""

    variable: _NewerInterface

    @property
    def shape(self) -> Shape:
        return np.shape(self.variable.support()[0])

    def mean(self) -> Array:
        return self.variable.mean()

    def var(self) -> Array:
        return self.variable.variance()

    def support(self) -> tuple[Array, Array]:
        return self.variable.support()

    def logpdf(self, x: DataLike) -> Array:
        return self.variable.logpdf(self._broadcast(x))

    def cdf(self, x: DataLike) -> Array:
        return self.variable.cdf(self._broadcast(x))

    def sf(self, x: DataLike) -> Array:
        return self.variable.ccdf(self._broadcast(x))

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return np.where(upper, self.variable.iccdf(tail), self.variable.icdf(tail))


def adapted(name: str, dist: DataLike) -> Any:
    """A SciPy distribution with the frozen interface and checked quantiles; else `dist` itself."""
    family = getattr(dist, "dist", None)
    if type(family) in _REPLACEMENTS:
        return _REPLACEMENTS[type(family)](*dist.args, **dist.kwds)
    if type(dist) is type(stats.norm()) and type(family).__module__.startswith("scipy."):
        return _CheckedFrozen(dist)
    if isinstance(dist, type) or not (hasattr(dist, "icdf") and hasattr(dist, "ccdf")):
        return dist
    if isinstance(dist, stats.Normal):
        # A copied or pickled `stats.Normal` forgets its parameters.
        return stats.norm(dist.mean(), dist.standard_deviation())
    if any(base.__name__ == "DiscreteDistribution" for base in type(dist).__mro__):
        raise InputError(
            f"{name} is a discrete distribution of SciPy's newer interface. Give a frozen one, "
            "such as `stats.binom(10, 0.3)`."
        )
    return _RandomVariable(dist)
