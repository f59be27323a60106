"""A scalar distribution whose density is known by quadrature, in a transformed coordinate."""

from dataclasses import dataclass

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

    def mean(self) -> Array:
        if self.moments < 1:
            return self._filled(np.inf if self.diverges else np.nan)
        nodes, weights = self.curve.rule()
        return weights @ self.transform.forward(nodes)

    def var(self) -> Array:
        if self.moments < 2:
            return self._filled(np.inf if self.diverges else np.nan)
        nodes, weights = self.curve.rule()
        values = self.transform.forward(nodes)
        return weights @ (values - weights @ values) ** 2

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.transform.support
        return self._filled(lower), self._filled(upper)

    def logpdf(self, x: DataLike) -> Array:
        x = self._broadcast(x)
        t = self._coordinate(x)
        with np.errstate(invalid="ignore"):
            values = self.curve.log_density(t) - self.transform.log_det_jacobian(t)
        lower, upper = self.support()
        return np.where((x < lower) | (x > upper) | np.isinf(t), -np.inf, values)[()]

    def cdf(self, x: DataLike) -> Array:
        return self.curve.tail(self._coordinate(x), upper=False)[()]

    def sf(self, x: DataLike) -> Array:
        return self.curve.tail(self._coordinate(x), upper=True)[()]

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self.transform.forward(self.curve.quantile(tail, upper))

    def _coordinate(self, x: DataLike) -> Array:
        return self.transform.inverse(np.clip(self._broadcast(x), *self.support()))
