"""Mixtures of normal distributions, vectorised over a variable's components."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize.elementwise import find_root

from ..arrays import Array, DataLike, Seed
from .marginals import Marginal
from .quadrature import SMALLEST_TAIL

_BLOCK = 2**17


@dataclass(frozen=True, eq=False)
class NormalMixture(Marginal):
    """`origin` plus a mixture with shared `weights`, and `(*shape, term)` means and sds.

    The origin stays apart so that a distant one costs the spread no digits. Where the terms are
    the nodes of a quadrature, `moments` says how many moments the integral really has.
    """

    weights: Array
    means: Array
    sds: Array
    origin: float = 0.0
    moments: float = np.inf

    @property
    def shape(self) -> tuple[int, ...]:
        return self.means.shape[:-1]

    @property
    def smallest_tail(self) -> float:
        return SMALLEST_TAIL

    def mean(self) -> Any:
        if self.moments < 1:
            return np.full(self.shape, np.nan)[()]
        return self.origin + self.means @ self.weights

    def var(self) -> Any:
        if self.moments < 2:
            return np.full(self.shape, np.inf if self.moments >= 1 else np.nan)[()]
        centred = self.means - (self.means @ self.weights)[..., None]
        return (centred**2 + self.sds**2) @ self.weights

    def support(self) -> tuple[Any, Any]:
        return np.full(self.shape, -np.inf)[()], np.full(self.shape, np.inf)[()]

    def logpdf(self, x: DataLike) -> Any:
        def log_density(z: Array, sds: Array) -> Array:
            terms = -0.5 * z**2 - np.log(sds * np.sqrt(2 * np.pi))
            return special.logsumexp(terms, b=self.weights, axis=-1)

        return self._evaluate(log_density, x)

    def cdf(self, x: DataLike) -> Any:
        return self._evaluate(lambda z, _: np.minimum(special.ndtr(z) @ self.weights, 1), x)

    def sf(self, x: DataLike) -> Any:
        return self._evaluate(lambda z, _: np.minimum(special.ndtr(-z) @ self.weights, 1), x)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        rng, shape = np.random.default_rng(random_state), self._size(size)
        at = self._components(shape), rng.choice(len(self.weights), size=shape, p=self.weights)
        means, sds = self._rows()
        return self.origin + rng.normal(means[at], sds[at])

    def _rows(self) -> tuple[Array, Array]:
        return self.means.reshape(-1, len(self.weights)), self.sds.reshape(-1, len(self.weights))

    def _components(self, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape), shape)

    def _evaluate(self, reduce: Callable[[Array, Array], Array], x: DataLike) -> Any:
        x = self._broadcast(x) - self.origin
        means, sds = self._rows()
        flat, rows = x.ravel(), self._components(x.shape).ravel()
        result = np.empty(x.size)
        for block in self._blocks(x.size):
            at = rows[block]
            result[block] = reduce((flat[block, None] - means[at]) / sds[at], sds[at])
        return result.reshape(x.shape)[()]

    def _quantile(self, tail: Array, upper: Array) -> Array:
        means, sds = self._rows()
        rows, sign = self._components(tail.shape).ravel(), np.where(upper, -1.0, 1.0).ravel()
        result = np.empty(tail.size)
        for block in self._blocks(tail.size):
            at = rows[block]
            mirrored = sign[block, None] * means[at]
            result[block] = _lower_quantile(tail.ravel()[block], self.weights, mirrored, sds[at])
        return self.origin + (sign * result).reshape(tail.shape)

    def _blocks(self, size: int) -> list[slice]:
        step = max(1, _BLOCK // len(self.weights))
        return [slice(start, start + step) for start in range(0, size, step)]


def _lower_quantile(tail: Array, weights: Array, means: Array, sds: Array) -> Array:
    """Solve on an asinh scale, since terms with tiny weights can be vastly wider than the rest."""
    heaviest = np.argmax(weights)
    centre, scale = means[:, heaviest], sds[:, heaviest]
    means, sds = (means - centre[:, None]) / scale[:, None], sds / scale[:, None]
    target = special.ndtri(tail)

    def excess(y: Array, row: Array) -> Array:
        below = special.ndtr((np.sinh(y)[..., None] - means[row]) / sds[row]) @ weights
        return special.ndtri(np.clip(below, 5e-324, 1 - 1e-16)) - target[row]

    own = np.arcsinh(means + sds * target[:, None])
    bracket = own.min(axis=1) - 1e-6, own.max(axis=1) + 1e-6
    root = find_root(excess, bracket, args=(np.arange(len(tail)),), tolerances={"xatol": 1e-13})
    return centre + scale * np.sinh(root.x)
