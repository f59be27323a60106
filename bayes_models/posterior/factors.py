"""The links of a posterior's chain of conditional distributions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import special

from ..arrays import Array, Points


class Factor(Protocol):
    """The distribution of some variables, given those that come earlier in the chain."""

    @property
    def needs(self) -> tuple[str, ...]:
        """Its own variables and those that it is conditioned on."""

    def logpdf(self, points: Points) -> Array:
        """One log density per point."""

    def scores(self, points: Points) -> dict[str, Array]:
        """Per variable, `(point, component)` values that are independent uniforms if right."""

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        """One draw for each of `size` points."""


@dataclass(frozen=True)
class Conditional:
    """A variable whose components are independent, given the variables named in `given`.

    `law` is their distribution or, where `given` is not empty, a function from those variables'
    values to it.
    """

    name: str
    law: Any | Callable[..., Any]
    given: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.name, *self.given)

    def _at(self, points: Points) -> Any:
        return self.law(*(points[name] for name in self.given)) if self.given else self.law

    def logpdf(self, points: Points) -> Array:
        values = points[self.name]
        return self._at(points).logpdf(values).reshape(len(values), -1).sum(axis=1)

    def scores(self, points: Points) -> dict[str, Array]:
        values = points[self.name]
        return {self.name: self._at(points).cdf(values).reshape(len(values), -1)}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        return {self.name: self._at(earlier).rvs(size=(size, *self.shape), random_state=rng)}


@dataclass(frozen=True)
class Dirichlet:
    """Shares with a Dirichlet distribution."""

    name: str
    alpha: Array

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.name,)

    def logpdf(self, points: Points) -> Array:
        return log_dirichlet(self.alpha, points[self.name])

    def scores(self, points: Points) -> dict[str, Array]:
        # Each share's part of what the earlier ones left is Beta, independently of them.
        shares = points[self.name]
        left = np.maximum(_sums_to_end(shares), np.finfo(float).tiny)
        parts = (shares / left)[:, :-1]
        return {self.name: special.betainc(self.alpha[:-1], _sums_to_end(self.alpha)[1:], parts)}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        return {self.name: rng.dirichlet(self.alpha, size)}


def log_dirichlet(alpha: Array, shares: Array) -> Array:
    """The log density along the last axis, for one `alpha` or one for each point."""
    constant = special.gammaln(alpha.sum(axis=-1)) - special.gammaln(alpha).sum(axis=-1)
    return special.xlogy(alpha - 1, shares).sum(axis=-1) + constant


def log_beta(alpha: Array) -> float:
    """The log of a Dirichlet's normalising constant."""
    return float(special.gammaln(alpha).sum() - special.gammaln(alpha.sum()))


def log_gamma_integral(shape: float, rate: float) -> float:
    """log ∫ t^(shape − 1) exp(−rate t) dt."""
    return special.gammaln(shape) - shape * np.log(rate)


def _sums_to_end(values: Array) -> Array:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]
