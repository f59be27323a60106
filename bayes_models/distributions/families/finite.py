"""Discrete distributions over a few known values, vectorised over a variable's components."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from ...arrays import Array, DataLike, Seed, Shape
from ..marginals import BaseMarginal

#: Probabilities that agree to this share are equal. Rounding must not break a tie, such as a CDF
#: of exactly one half.
TIE = 1e-12


@dataclass(frozen=True, eq=False)
class Finite(BaseMarginal):
    """The last axis of `probabilities` runs over the rising `values`.

    Probabilities that come from draws are worth `ess` independent ones.
    """

    values: Array
    probabilities: Array
    ess: float = np.inf
    discrete = True

    @classmethod
    def from_logs(cls, values: Array, log_weights: Array) -> Self:
        return cls(values, special.softmax(log_weights, axis=-1))

    @property
    def shape(self) -> Shape:
        return self.probabilities.shape[:-1]

    def mean(self) -> Array:
        return self.probabilities @ self.values

    def var(self) -> Array:
        return (self.probabilities * (self.values - np.expand_dims(self.mean(), -1)) ** 2).sum(-1)

    def support(self) -> tuple[Array, Array]:
        return self._filled(self.values[0]), self._filled(self.values[-1])

    def pmf(self, x: DataLike) -> Array:
        return self._probability(np.equal, x)

    @np.errstate(divide="ignore")
    def logpmf(self, x: DataLike) -> Array:
        return np.log(self.pmf(x))

    atom = pmf
    logpdf = logpmf

    def cdf(self, x: DataLike) -> Array:
        return self._probability(np.less_equal, x)

    def sf(self, x: DataLike) -> Array:
        return self._probability(np.greater, x)

    def _probability(self, relation: np.ufunc, x: DataLike) -> Array:
        chosen = relation(self.values, np.expand_dims(x, -1))
        return np.minimum((self.probabilities * chosen).sum(axis=-1), 1)

    def rvs(self, size: int | Shape | None = None, random_state: Seed = None) -> Array:
        return np.asarray(super().rvs(size, random_state)).astype(self.values.dtype)[()]

    def _quantile(self, tail: Array, upper: Array) -> Array:
        tail = tail[..., None]
        probabilities = self.probabilities
        below = (np.cumsum(probabilities[..., :-1], axis=-1) < tail * (1 - TIE)).sum(axis=-1)
        above = (np.cumsum(probabilities[..., :0:-1], axis=-1) > tail * (1 + TIE)).sum(axis=-1)
        return self.values[np.where(upper, above, below)]

    _checked_quantile = _quantile
