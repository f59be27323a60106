"""The distribution of exp(y), for predictions whose logarithm has a power-law tail."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, DataLike
from .marginals import Marginal


@dataclass(frozen=True, eq=False)
class Exponentiated(Marginal):
    """`unit` · exp(y), with y from `logarithm`. That tail leaves it no finite moment."""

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
