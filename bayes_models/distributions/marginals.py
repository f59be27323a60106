"""What a marginal distribution is, and the base class of our own.

SciPy's frozen distributions lack the members that `BaseMarginal` adds. The functions of this
module, such as `ess_of` and `atom`, answer for both kinds.
"""

from abc import ABC, abstractmethod
from typing import Protocol, runtime_checkable

import numpy as np

from ..arrays import Array, DataLike, Function, Seed, Shape
from ..errors import InputError
from ..numerics.quantiles import checked_quantiles

#: The least tail area to which a closed form is trusted. It is well short of 1e-308, where doubles
#: underflow, so that the terms of a formula still keep their digits.
CLOSED_FORM_TAIL = 1e-200
#: A quantile's tail area may be off by this share of the smallest trusted tail, since a CDF with an
#: absolute error cannot confirm more. The allowance is never more than `_MOST_ABSOLUTE_ERROR`.
_SHARE_OF_SMALLEST_TAIL = 1e-6
_MOST_ABSOLUTE_ERROR = 1e-12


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


@runtime_checkable
class HasAtoms(Protocol):
    """A marginal under which single values, its atoms, may have a probability."""

    def atom(self, x: DataLike) -> Array:
        """The probability of exactly x."""


class BaseMarginal(ABC):
    """Derives the rest of a frozen distribution's methods from a few."""

    @property
    def smallest_tail(self) -> float:
        """The least tail area that keeps some of its digits."""
        return CLOSED_FORM_TAIL

    @property
    def shape(self) -> Shape:
        return ()

    @property
    def ess(self) -> float:
        """How many independent draws the distribution is worth; inf if it rests on no draws."""
        return np.inf

    @property
    def discrete(self) -> bool:
        """Whether it is a distribution of whole numbers."""
        return False

    @property
    def constant(self) -> Array | bool:
        """Which components have only one possible value."""
        return False

    @abstractmethod
    def mean(self) -> Array: ...
    @abstractmethod
    def var(self) -> Array: ...
    @abstractmethod
    def support(self) -> tuple[Array, Array]: ...
    @abstractmethod
    def logpdf(self, x: DataLike) -> Array: ...
    @abstractmethod
    def cdf(self, x: DataLike) -> Array: ...
    @abstractmethod
    def sf(self, x: DataLike) -> Array: ...
    @abstractmethod
    def _quantile(self, tail: Array, upper: Array) -> Array:
        """The points with `tail` of the mass above them where `upper`, else below them."""

    def ppf(self, q: DataLike) -> Array:
        return self._invert(q, upper=False)

    def isf(self, q: DataLike) -> Array:
        return self._invert(q, upper=True)

    def cdf_of_draws(self, draws: Array) -> Array:
        """`cdf` along a first axis of many draws. A subclass may approximate it, for speed."""
        return self.cdf(draws)

    def pdf(self, x: DataLike) -> Array:
        return np.exp(self.logpdf(x))

    def std(self) -> Array:
        return np.sqrt(self.var())

    def median(self) -> Array:
        return self.ppf(0.5)

    def interval(self, confidence: DataLike) -> tuple[Array, Array]:
        tail = (1 - np.asarray(confidence, dtype=float)) / 2
        if np.any((tail < 0) | (tail > 0.5)):
            raise InputError("`confidence` must lie between 0 and 1.")
        return self.ppf(tail), self.isf(tail)

    def plausible_range(self, tail: float) -> tuple[Array, Array]:
        """Bounds with at most `tail` beyond each, or as near to that as the tails are trusted."""
        trusted = max(tail, self.smallest_tail)
        return self.ppf(trusted), self.isf(trusted)

    def rvs(self, size: int | Shape | None = None, random_state: Seed = None) -> Array:
        rng = np.random.default_rng(random_state)
        return self.ppf(rng.random(self._size(size)))

    def _size(self, size: int | Shape | None) -> Shape:
        shape = self.shape if size is None else tuple(np.atleast_1d(size).tolist())
        if shape[len(shape) - len(self.shape) :] != self.shape:
            raise InputError(f"`size` must end in the variable's shape, {self.shape}.")
        return shape

    def _broadcast(self, x: DataLike) -> Array:
        return np.asarray(x, dtype=float) + np.zeros(self.shape)

    def _filled(self, value: Array | float) -> Array:
        """`value` for each component."""
        return np.full(self.shape, value)[()]

    def _invert(self, q: DataLike, *, upper: bool) -> Array:
        # Solve in the nearer tail, where probabilities keep their digits.
        q = self._broadcast(q)
        tail = np.minimum(q, 1 - q)
        side = (q > 0.5) != upper
        found = self._checked_quantile(np.where(tail > 0, tail, 0.5), side)
        lowest, highest = self.support()
        ends = np.where(tail == 0, np.where(side, highest, lowest), np.nan)
        return np.where(tail > 0, found, ends)[()]

    def _checked_quantile(self, tail: Array, upper: Array) -> Array:
        """`_quantile`, held to the CDF. A subclass that sees to that itself overrides this."""
        result = np.array(self._quantile(tail, upper))
        floor = min(_SHARE_OF_SMALLEST_TAIL * self.smallest_tail, _MOST_ABSOLUTE_ERROR)
        for side, method in ((False, self.cdf), (True, self.sf)):
            at = np.asarray(upper == side)
            if not at.any():
                continue

            def area(x: Array, which: Array, at: Array = at, method: Function = method) -> Array:
                if not self.shape:
                    return method(x)
                # The method needs a point for every component, so x goes in among the others.
                chosen = at.copy()
                chosen[at] = which
                points = result.copy()
                points[chosen] = x
                return method(points)[chosen]

            result[at] = checked_quantiles(result[at], tail[at], area, upper=side, floor=floor)
        return result


def atom(marginal: Marginal, x: DataLike) -> Array:
    """The probability of exactly x, which is zero under a density."""
    if isinstance(marginal, HasAtoms):
        return marginal.atom(x)
    return np.zeros(np.broadcast_shapes(np.shape(x), np.shape(marginal.support()[0])))


def is_discrete(marginal: Marginal) -> bool:
    """`BaseMarginal.discrete`. A discrete distribution of SciPy's must be wrapped in one first."""
    return isinstance(marginal, BaseMarginal) and marginal.discrete


def constant_components(marginal: Marginal) -> Array | bool:
    """`BaseMarginal.constant`, for SciPy's distributions too."""
    return marginal.constant if isinstance(marginal, BaseMarginal) else False


def ess_of(marginal: Marginal) -> float:
    """`BaseMarginal.ess`, for SciPy's distributions too."""
    return marginal.ess if isinstance(marginal, BaseMarginal) else np.inf


def reference_ess(marginal: Marginal) -> float:
    """How many independent draws a marginal is worth as a reference; inf if it is exact."""
    # Half, because the effective sample size is an estimate, and is for the mean alone.
    return ess_of(marginal) / 2


def smallest_tail_of(marginal: Marginal, closed_form: float = CLOSED_FORM_TAIL) -> float:
    """`BaseMarginal.smallest_tail`, or `closed_form` for one of SciPy's distributions."""
    return marginal.smallest_tail if isinstance(marginal, BaseMarginal) else closed_form


def cdf_of_draws(marginal: Marginal, draws: Array) -> Array:
    """`BaseMarginal.cdf_of_draws`, for SciPy's distributions too."""
    if isinstance(marginal, BaseMarginal):
        return marginal.cdf_of_draws(draws)
    return marginal.cdf(draws)


def plausible_range(marginal: Marginal, tail: float) -> tuple[Array, Array]:
    """`BaseMarginal.plausible_range`, for SciPy's distributions too."""
    if isinstance(marginal, BaseMarginal):
        return marginal.plausible_range(tail)
    return marginal.ppf(tail), marginal.isf(tail)
