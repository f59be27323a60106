"""A marginal whose moments are known, and whose quantiles are worked out on first use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array, DataLike, Shape
from ..marginals import BaseMarginal, Marginal, cdf_of_draws, smallest_tail_of
from .interpolated import Bounds


@dataclass(frozen=True, eq=False)
class Deferred(BaseMarginal):
    """`build` gives the distribution for all but the moments. It is worth `ess` draws."""

    means: Array
    variances: Array
    build: Callable[[], Marginal]
    bounds: Bounds | None
    ess: float = np.inf

    @cached_property
    def _built(self) -> Marginal:
        return self.build()

    @property
    def shape(self) -> Shape:
        return self.means.shape

    @property
    def smallest_tail(self) -> float:
        return max(smallest_tail_of(self._built), 1 / self.ess)

    def mean(self) -> Array:
        return self.means.copy()[()]

    def var(self) -> Array:
        return self.variances.copy()[()]

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.bounds or (-np.inf, np.inf)
        return self._broadcast(lower)[()], self._broadcast(upper)[()]

    def plausible_range(self, tail: float) -> tuple[Array, Array]:
        """Nothing is known of the tails beyond the draws."""
        return self.support()

    def logpdf(self, x: DataLike) -> Array:
        return self._built.logpdf(x)

    def cdf(self, x: DataLike) -> Array:
        return self._built.cdf(x)

    def sf(self, x: DataLike) -> Array:
        return self._built.sf(x)

    def cdf_of_draws(self, draws: Array) -> Array:
        return cdf_of_draws(self._built, draws)

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self._built.ppf(np.where(upper, 1 - tail, tail))

    _checked_quantile = _quantile


class BuiltTogether:
    """Several variables' marginals that one call makes, when the first of them is needed."""

    def __init__(self, build: Callable[[], Mapping[str, Marginal]]) -> None:
        self._build = build

    @cached_property
    def _marginals(self) -> Mapping[str, Marginal]:
        return self._build()

    def marginal(self, name: str) -> Marginal:
        return self._marginals[name]
