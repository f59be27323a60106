"""A scalar distribution whose density is known by quadrature, in a transformed coordinate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Array, DataLike
from ...numerics.quadrature.log_density import SMALLEST_TAIL, LogDensityInterpolant
from ...numerics.transforms import Transform
from ..marginals import BaseMarginal


@dataclass(frozen=True, eq=False)
class Tabulated(BaseMarginal):
    """The distribution of `transform.forward(t)`, where t has the density `curve`.

    `moments` is how many moments are finite: a table that ends somewhere cannot tell.
    """

    curve: LogDensityInterpolant
    transform: Transform
    moments: float = np.inf
    smallest_tail: float = SMALLEST_TAIL
    #: Whether the next moment is known to diverge. If not, it is unsettled, and NaN.
    diverges: bool = True

    def mean(self) -> Any:
        if self.moments < 1:
            return np.float64(np.inf if self.diverges else np.nan)
        nodes, weights = self.curve.rule()
        return weights @ self.transform.forward(nodes)

    def var(self) -> Any:
        if self.moments < 2:
            return np.float64(np.inf if self.diverges else np.nan)
        nodes, weights = self.curve.rule()
        values = self.transform.forward(nodes)
        return weights @ (values - weights @ values) ** 2

    def support(self) -> tuple[Any, Any]:
        return self.transform.support

    def logpdf(self, x: DataLike) -> Any:
        x = self._broadcast(x)
        t = self._coordinate(x)
        with np.errstate(invalid="ignore"):
            values = self.curve.log_density(t) - self.transform.log_det_jacobian(t)
        lower, upper = self.support()
        return np.where((x < lower) | (x > upper) | np.isinf(t), -np.inf, values)[()]

    def cdf(self, x: DataLike) -> Any:
        return self.curve.tail(self._coordinate(x), upper=False)[()]

    def sf(self, x: DataLike) -> Any:
        return self.curve.tail(self._coordinate(x), upper=True)[()]

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self.transform.forward(self.curve.quantile(tail, upper))

    def _coordinate(self, x: DataLike) -> Array:
        return self.transform.inverse(np.clip(self._broadcast(x), *self.support()))
