"""The inverse-Wishart distribution of a covariance matrix: jointly, and entry by entry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, TypeAlias

import numpy as np
from scipy import special
from scipy.optimize.elementwise import find_root

from ...arrays import Array, DataLike, Points, Shape, slices
from ...numerics.special import gamma_tail, log_gamma_density
from ..families import continuous
from ..marginals import BaseMarginal
from .gaussian import solve_lower

#: A covariance's integral is split at these tail areas of both its factors, which reach 1e-19. They
#: are under a normal score apart, so that a ten-point Gauss rule suffices between them.
_TAILS = special.ndtr(-np.linspace(0, 9, 15))
_NODES, _WEIGHTS = special.roots_sh_legendre(10)
#: The mass beyond the last of those is left out, which is a millionth of this tail area.
_SMALLEST_TAIL = 1e-13
#: The integrals that are taken at once, so that their table of nodes stays small.
_BLOCK = 512
#: A quantile is centre + width · sinh(y). The search for y covers 1e25 widths on each side, and
#: ends well within the error that the check of a quantile allows.
_BRACKET = (-60.0, 60.0)
_QUANTILE_TOLERANCE = 1e-11

_Method: TypeAlias = Literal["pdf", "cdf", "sf"]


@dataclass(frozen=True, eq=False)
class InverseWishart:
    """The joint distribution, through Bartlett's decomposition.

    With `scale` = C Cᵀ and the matrix = L Lᵀ, the entries of the triangle L⁻¹ C are independent:
    standard normal below the diagonal, and roots of chi-squared variables on it. The parameters
    may have a leading axis of points.
    """

    name: str
    df: Array | float
    scale: Array

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def _shapes(self) -> Array:
        """Half the degrees of freedom of each chi-squared variable."""
        size = self.scale.shape[-1]
        return np.add.outer(self.df, 1 - size + np.arange(size)) / 2

    def logpdf(self, points: Points) -> Array:
        """The density of the lower triangle's entries."""
        cholesky, bartlett = self._triangles(points)
        size = self.scale.shape[-1]
        # Half of a chi-squared variable is a standard Gamma one.
        halves = np.diagonal(bartlett, axis1=1, axis2=2) ** 2 / 2
        diagonal = log_gamma_density(halves, self._shapes) + np.log(halves)
        below = -np.sum(np.tril(bartlett, -1) ** 2, axis=(1, 2)) / 2
        below -= size * (size - 1) * np.log(2 * np.pi) / 4
        log_det_jacobian = np.log(np.linalg.diagonal(self._root)) @ (size - 1 - np.arange(size))
        powers = 2 * size - np.arange(size)
        log_det_jacobian = log_det_jacobian - np.log(np.linalg.diagonal(cholesky)) @ powers
        total = diagonal.sum(axis=1) + below + log_det_jacobian
        return np.where(np.isnan(total), -np.inf, total)

    def pit(self, points: Points) -> dict[str, Array]:
        _, bartlett = self._triangles(points)
        result = special.ndtr(-bartlett)
        at = np.arange(self.scale.shape[-1])
        result[:, at, at] = gamma_tail(bartlett[:, at, at] ** 2 / 2, self._shapes, upper=True)
        return {self.name: result[:, *np.tril_indices(len(at))]}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        at = np.arange(self.scale.shape[-1])
        bartlett = np.tril(rng.standard_normal((size, len(at), len(at))))
        bartlett[:, at, at] = np.sqrt(2 * rng.standard_gamma(self._shapes, (size, len(at))))
        cholesky = self._root @ solve_lower(bartlett, np.eye(len(at)))
        return {self.name: cholesky @ np.swapaxes(cholesky, 1, 2)}

    @cached_property
    def _root(self) -> Array:
        return cholesky_or_nan(self.scale)

    def _triangles(self, points: Points) -> tuple[Array, Array]:
        """L and L⁻¹ C."""
        cholesky = cholesky_or_nan(points[self.name])
        return cholesky, solve_lower(cholesky, self._root)


@dataclass(frozen=True, eq=False)
class ConditionalWishart:
    """A covariance matrix, or with `precision` its inverse, given the variables in `given`.

    `parameters` maps their values to the covariance's `df` and `scale`.
    """

    name: str
    parameters: Callable[..., Sequence[Array]]
    given: tuple[str, ...]
    precision: bool

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.name, *self.given)

    def logpdf(self, points: Points) -> Array:
        covariances = self._flipped(points)
        logp = self._at(points).logpdf(covariances)
        if not self.precision:
            return logp
        # Inverting a matrix of size k has the Jacobian |covariance|^(k + 1).
        diagonal = np.linalg.diagonal(cholesky_or_nan(covariances[self.name]))
        return np.fmax(logp + 2 * (diagonal.shape[1] + 1) * np.log(diagonal).sum(axis=1), -np.inf)

    def pit(self, points: Points) -> dict[str, Array]:
        return self._at(points).pit(self._flipped(points))

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        return self._flipped(self._at(earlier).draw(earlier, size, rng))

    def _at(self, points: Points) -> InverseWishart:
        return InverseWishart(self.name, *self.parameters(*(points[k] for k in self.given)))

    @np.errstate(all="ignore")
    def _flipped(self, points: Points) -> dict[str, Array]:
        """From the variable to the covariance, or back."""
        matrices = points[self.name]
        if self.precision:
            root = solve_lower(cholesky_or_nan(matrices), np.eye(matrices.shape[-1]))
            matrices = root.mT @ root
        return {self.name: matrices}


@np.errstate(all="ignore")
def cholesky_or_nan(matrices: Array) -> Array:
    """Lower Cholesky factors. One matrix that is not positive definite gives NaN, not an error."""
    result = np.zeros(matrices.shape)
    for k in range(matrices.shape[-1]):
        column = matrices[..., k:, k] - (result[..., k:, :k] @ result[..., k, :k, None])[..., 0]
        result[..., k:, k] = column / np.sqrt(column[..., :1])
    return result


@dataclass(frozen=True, eq=False)
class InverseWishartEntries(BaseMarginal):
    """Each entry's marginal distribution.

    A variance is inverse-gamma. A covariance is its row's variance times an independent Student-t
    slope, so its CDF is one integral over that variance.
    """

    df: float
    scale: Array
    smallest_tail = _SMALLEST_TAIL

    @property
    def shape(self) -> Shape:
        return self.scale.shape

    @property
    def _excess(self) -> float:
        return self.df - len(self.scale)

    @cached_property
    def _is_variance(self) -> Array:
        return np.eye(len(self.scale), dtype=bool)

    def mean(self) -> Array:
        if self._excess <= 1:
            return np.where(self._is_variance, np.inf, np.nan)
        return self.scale / (self._excess - 1)

    def var(self) -> Array:
        k = self._excess
        if k <= 3:
            return np.where(np.isnan(self.mean()), np.nan, np.inf)
        products = np.outer(np.diag(self.scale), np.diag(self.scale))
        return ((k + 1) * self.scale**2 + (k - 1) * products) / (k * (k - 1) ** 2 * (k - 3))

    def support(self) -> tuple[Array, Array]:
        return np.where(self._is_variance, 0.0, -np.inf), np.full(self.shape, np.inf)

    @np.errstate(divide="ignore")
    def logpdf(self, x: DataLike) -> Array:
        return np.log(self._evaluate("pdf", self._broadcast(x)))

    def cdf(self, x: DataLike) -> Array:
        return np.minimum(self._evaluate("cdf", self._broadcast(x)), 1)

    def sf(self, x: DataLike) -> Array:
        return np.minimum(self._evaluate("sf", self._broadcast(x)), 1)

    def _quantile(self, tail: Array, upper: Array) -> Array:
        entries = self._entries(tail)
        result = np.empty(tail.shape)
        # About the centre and the width of each entry.
        centres = self.scale.ravel() / (self._excess + 2)
        sds = np.sqrt(np.diag(self.scale))
        widths = np.outer(sds, sds).ravel() / (self._excess + 2) ** 1.5

        def value(y: Array, entry: Array) -> Array:
            return centres[entry] + widths[entry] * np.sinh(y)

        def miss(method: _Method, y: Array, entry: Array, area: Array) -> Array:
            """The gap in normal scores, which is nearly linear in y. A large one is damped."""
            found = self._at(method, value(y, entry), entry).clip(1e-300, 1 - 1e-16)
            return np.arcsinh(special.ndtri(found) - special.ndtri(area))

        for side in (False, True):
            at = upper == side
            if at.any():
                root = find_root(
                    partial(miss, "sf" if side else "cdf"),
                    _BRACKET,
                    args=(entries[at], tail[at]),
                    tolerances={"xatol": _QUANTILE_TOLERANCE},
                )
                result[at] = value(root.x, entries[at])
        return result

    def _entries(self, x: Array) -> Array:
        return np.broadcast_to(np.arange(self.scale.size).reshape(self.shape), x.shape)

    def _evaluate(self, method: _Method, x: Array) -> Array:
        return self._at(method, x.ravel(), self._entries(x).ravel()).reshape(x.shape)

    @np.errstate(all="ignore")
    def _at(self, method: _Method, x: Array, entries: Array) -> Array:
        """`pdf`, `cdf` or `sf` at points that belong to these flat positions in the matrix."""
        rows, columns = np.divmod(entries, len(self.scale))
        shape = (self._excess + 1) / 2
        scales = self.scale[rows, rows] / 2
        if method == "pdf":
            result = np.exp(log_gamma_density(scales / x, shape)) * scales / x**2
            result[(x <= 0) | np.isinf(x)] = 0
        else:
            result = gamma_tail(scales / np.where(x <= 0, 0, x), shape, upper=method == "cdf")
        covariances = np.flatnonzero(rows != columns)
        for block in slices(len(covariances), _BLOCK):
            at = covariances[block]
            result[at] = self._covariance(method, x[at], rows[at], columns[at])
        return result

    def _covariance(self, method: _Method, x: Array, rows: Array, columns: Array) -> Array:
        """`_at` for entries off the diagonal, by Gauss rules between both factors' quantiles.

        The row's variance is scale / 2g for a standard Gamma variable g, and the slope is
        centre + width · t for a Student-t variable t. The integral runs over log g:

            P(covariance ≤ x) = E[P(t ≤ (2 g x / scale − centre) / width)]
        """
        degrees = self._excess + 2
        shape = (self._excess + 1) / 2
        first, second = self.scale[rows, rows], self.scale[columns, columns]
        centre = self.scale[rows, columns] / first
        width = np.sqrt((second / first - centre**2) / degrees)
        log_g, t = self._quantiles
        steps = np.log((centre + width * t[:, None]) * first / (2 * x))
        steps = np.clip(np.nan_to_num(steps, nan=-np.inf), log_g[0], log_g[-1])
        edges = np.sort(np.vstack([steps, log_g[:, None] + np.zeros(len(x))]), axis=0)
        lengths = np.diff(edges, axis=0)
        g = np.exp(edges[:-1] + lengths * _NODES[:, None, None])
        weights = np.exp(log_gamma_density(g, shape)) * g * lengths * _WEIGHTS[:, None, None]
        z = (2 * g * x / first - centre) / width
        if method == "pdf":
            values = continuous.student_t.pdf(z, degrees) * 2 * g / (first * width)
        else:
            values = special.stdtr(degrees, z if method == "cdf" else -z)
        return (weights * values).sum(axis=(0, 1)) / weights.sum(axis=(0, 1))

    @cached_property
    def _quantiles(self) -> tuple[Array, Array]:
        """Sorted quantiles of log g, and of the standardised slope."""
        g = continuous.gamma((self._excess + 1) / 2)
        t = continuous.student_t(self._excess + 2)
        log_g = np.log(np.maximum(np.union1d(g.ppf(_TAILS), g.isf(_TAILS)), 1e-300))
        return log_g, np.union1d(t.ppf(_TAILS), t.isf(_TAILS))
