"""A scalar distribution that is known through quadrature on a convenient scale."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import special

from ..arrays import Array, DataLike
from ..numerics.log_density import SMALLEST_TAIL, LogDensityInterpolant
from .marginals import Marginal


class Scale(Protocol):
    """An increasing map from the line of integration, t, to the variable, x."""

    @property
    def support(self) -> tuple[float, float]: ...
    def value(self, t: Array) -> Array: ...
    def position(self, x: Array) -> Array: ...
    def log_det_jacobian(self, t: Array) -> Array: ...


@dataclass(frozen=True)
class LinearScale:
    """x = t."""

    support: tuple[float, float] = (-np.inf, np.inf)

    def value(self, t: Array) -> Array:
        return t

    def position(self, x: Array) -> Array:
        return x

    def log_det_jacobian(self, t: Array) -> Array:
        return np.zeros_like(t)


@dataclass(frozen=True)
class LogitScale:
    """x = 1 / (1 + exp(-t)), for a share."""

    support: tuple[float, float] = (0.0, 1.0)

    def value(self, t: Array) -> Array:
        return special.expit(t)

    def position(self, x: Array) -> Array:
        return special.logit(x)

    def log_det_jacobian(self, t: Array) -> Array:
        return special.log_expit(t) + special.log_expit(-t)


@dataclass(frozen=True)
class SinhScale:
    """x = unit · sinh(t): linear near zero and logarithmic far from it, for a spread."""

    unit: float
    support: tuple[float, float] = (0.0, np.inf)

    def value(self, t: Array) -> Array:
        return self.unit * np.sinh(t)

    def position(self, x: Array) -> Array:
        return np.arcsinh(x / self.unit)

    def log_det_jacobian(self, t: Array) -> Array:
        return np.log(self.unit / 2) + np.logaddexp(t, -t)


@dataclass(frozen=True)
class StretchedScale:
    """x = inner(centre + sinh(t)), which draws long tails in."""

    inner: Scale
    centre: float

    @property
    def support(self) -> tuple[float, float]:
        return self.inner.support

    def value(self, t: Array) -> Array:
        return self.inner.value(self.centre + np.sinh(t))

    def position(self, x: Array) -> Array:
        return np.arcsinh(self.inner.position(x) - self.centre)

    def log_det_jacobian(self, t: Array) -> Array:
        return (
            self.inner.log_det_jacobian(self.centre + np.sinh(t)) + np.logaddexp(t, -t) - np.log(2)
        )


@dataclass(frozen=True, eq=False)
class Tabulated(Marginal):
    """The distribution of `scale.value(t)`, where t has the density `curve`.

    `moments` is how many moments are finite: a table that ends somewhere cannot tell.
    """

    curve: LogDensityInterpolant
    scale: Scale
    moments: float = np.inf
    trusted_tail: float = SMALLEST_TAIL

    @property
    def smallest_tail(self) -> float:
        return self.trusted_tail

    def mean(self) -> Any:
        if self.moments < 1:
            return np.float64(np.inf)
        nodes, weights = self.curve.rule()
        return weights @ self.scale.value(nodes)

    def var(self) -> Any:
        if self.moments < 2:
            return np.float64(np.inf)
        nodes, weights = self.curve.rule()
        values = self.scale.value(nodes)
        return weights @ (values - weights @ values) ** 2

    def support(self) -> tuple[Any, Any]:
        return self.scale.support

    def logpdf(self, x: DataLike) -> Any:
        x = self._broadcast(x)
        t = self._position(x)
        with np.errstate(invalid="ignore"):
            values = self.curve.log_density(t) - self.scale.log_det_jacobian(t)
        lower, upper = self.support()
        return np.where((x < lower) | (x > upper) | np.isinf(t), -np.inf, values)[()]

    def cdf(self, x: DataLike) -> Any:
        return self.curve.tail(self._position(x), upper=False)[()]

    def sf(self, x: DataLike) -> Any:
        return self.curve.tail(self._position(x), upper=True)[()]

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self.scale.value(self.curve.quantile(tail, upper))

    def _position(self, x: DataLike) -> Array:
        return self.scale.position(np.clip(self._broadcast(x), *self.support()))
