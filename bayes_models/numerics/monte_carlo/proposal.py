"""A mixture of Student-t distributions as a proposal, and its fit to weighted points.

References
----------
Hoogerheide, Opschoor and van Dijk (2012). A class of adaptive importance sampling weighted EM
algorithms. Journal of Econometrics 171(2), 101-120.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import linalg, special, stats

from ...arrays import Array
from ..optimize.modes import Mode
from .flow_fit import cholesky_root
from .importance_sampling import kish_ess

#: Each component has a copy with this share of its weight, this many times as wide, and with tails
#: this heavy. That bounds the ratios wherever the density has lighter tails than the copy.
_WIDE_SHARE = 0.06
_WIDENING = 2.0
_WIDE_DEGREES = 2.0
#: A component's degrees of freedom are these, and one for each dimension. A fixed number would
#: spread the radius ever more widely than a normal density does, and so waste draws.
_LEAST_DEGREES = 4.0
#: Sobol points have this many bits, and are moved by half of the last one, away from zero.
_SOBOL_BITS = 50

#: Each mode starts with this share more than its estimated mass, which may be far too low.
_LEAST_MODE_SHARE = 0.02
#: A new component gets this share of the weight, and this share of the first one's width beside
#: its own, which keeps it from being singular.
_NEW_SHARE = 0.2
_NEW_WIDTH = 0.2
#: Ratios above this quantile count as no larger, so that one draw does not place a new component.
_LARGEST_RATIO_QUANTILE = 0.995
#: EM skips points with less weight than this, and leaves every component this share.
_NEGLIGIBLE_WEIGHT = 1e-12
_LEAST_SHARE = 0.005
#: The steps of EM in a fit from the start, after which its components have parted.
_EM_STEPS = 20


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture of multivariate Student-t distributions, with Cholesky factors `roots`."""

    weights: Array
    means: Array
    roots: Array

    @property
    def degrees(self) -> float:
        return _LEAST_DEGREES + self.means.shape[1]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """A power of two of scrambled Sobol points."""
        return self.at(sobol_points(self.means.shape[1] + 2, count, rng))

    def at(self, cube: Array, wide_share: float = _WIDE_SHARE) -> Array:
        """The draws for uniform points. One coordinate picks the component, and one the radius."""
        shares = np.outer(self.weights, [1 - wide_share, wide_share]).ravel()
        component, is_wide = np.divmod(np.searchsorted(np.cumsum(shares)[:-1], cube[:, 0]), 2)
        degrees = np.where(is_wide, _WIDE_DEGREES, self.degrees)
        radii = np.sqrt(degrees / special.chdtri(degrees, cube[:, 1]))
        radii *= np.where(is_wide, _WIDENING, 1)
        points = special.ndtri(cube[:, 2:]) * radii[:, None]
        for k, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            points[component == k] = mean + points[component == k] @ root.T
        return points

    @classmethod
    def at_modes(cls, modes: list[Mode]) -> "Proposal":
        masses = special.softmax([mode.log_mass for mode in modes]) + _LEAST_MODE_SHARE
        centres = np.array([mode.centre for mode in modes])
        roots = np.array([cholesky_root(mode.basis.T) for mode in modes])
        return cls(masses / masses.sum(), centres, roots)

    @classmethod
    def single(cls, mean: Array, root: Array) -> "Proposal":
        """The mixture of one component."""
        return cls(np.ones(1), mean[None], root[None])

    def heaviest(self) -> "Proposal":
        """That component alone."""
        k = self.weights.argmax()
        return Proposal.single(self.means[k], self.roots[k])

    @classmethod
    def mixture_of(cls, parts: list["Proposal"], shares: Array) -> "Proposal":
        """One mixture of all their components. The shares of the weight sum to one."""
        weights = [share * part.weights for share, part in zip(shares, parts, strict=True)]
        return cls(
            np.concatenate(weights),
            np.vstack([part.means for part in parts]),
            np.vstack([part.roots for part in parts]),
        )

    def mixed_with(self, others: list["Proposal"], share: float) -> "Proposal":
        """This mixture and the others, which divide this share of the weight equally."""
        shares = np.append(1 - share, np.full(len(others), share) / len(others))
        return Proposal.mixture_of([self, *others], shares)

    def logpdf(self, points: Array) -> Array:
        return np.logaddexp.reduce(self._log_components(points))

    def responsibilities(self, points: Array) -> Array:
        """The `(component, point)` probability that each component drew each point."""
        return special.softmax(self._log_components(points), axis=0)

    def _log_components(self, points: Array) -> Array:
        logs = self._log_kernel(self.squared_distances(points), self.means.shape[1])
        return logs + self.log_factors[:, None]

    def logpdf_with_one_replaced(self, points: Array, replaced: Array) -> Array:
        """The density of a draw in which one random coordinate comes from another distribution.

        `replaced` has that one's log density at each `(point, coordinate)`. With precision P and
        deviation x, leaving out coordinate k takes (Px)ₖ² / Pₖₖ from the squared distance, and
        multiplies the covariance's determinant by Pₖₖ.
        """
        size = self.means.shape[1]
        parts = []
        for mean, whitening, factor in zip(
            self.means, self._whitenings, self.log_factors, strict=True
        ):
            whitened = (points - mean) @ whitening.T
            diagonal = (whitening**2).sum(axis=0)
            squares = (whitened**2).sum(axis=1)[:, None] - (whitened @ whitening) ** 2 / diagonal
            # Such a draw comes from the narrow copy alone.
            logs = _log_t(squares.clip(0), self.degrees, size - 1) + replaced - np.log(diagonal) / 2
            peaks = np.nan_to_num(logs.max(axis=1), neginf=0)
            parts.append(factor + peaks + np.log(np.exp(logs - peaks[:, None]).mean(axis=1)))
        return np.logaddexp.reduce(parts)

    @cached_property
    def _whitenings(self) -> list[Array]:
        identity = np.eye(self.means.shape[1])
        return [linalg.solve_triangular(root, identity, lower=True) for root in self.roots]

    def _log_kernel(self, squares: Array, size: int) -> Array:
        """A standardised component with its wide copy, at these squared distances."""
        narrow = np.log1p(-_WIDE_SHARE) + _log_t(squares, self.degrees, size)
        wide = _log_t(squares / _WIDENING**2, _WIDE_DEGREES, size)
        wide += np.log(_WIDE_SHARE) - size * np.log(_WIDENING)
        return np.logaddexp(narrow, wide)

    @property
    def log_factors(self) -> Array:
        """The logarithm of each component's weight over the determinant of its root."""
        return np.log(self.weights) - np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)

    def squared_distances(self, points: Array) -> Array:
        """The `(component, point)` squared Mahalanobis distances."""
        pairs = zip(self.means, self._whitenings, strict=True)
        whitened = ((points - mean) @ whitening.T for mean, whitening in pairs)
        return np.array([np.einsum("pk,pk->p", z, z) for z in whitened])


def sobol_points(size: int, count: int, rng: np.random.Generator) -> Array:
    """A power of two of points strictly within the unit cube, with a random digital shift."""
    digits = _sobol_digits(size, count) ^ rng.integers(2**_SOBOL_BITS, size=size)
    return (digits + 0.5) / 2**_SOBOL_BITS


@lru_cache(maxsize=4)
def _sobol_digits(size: int, count: int) -> Array:
    """Scrambling takes longer than a small sample does, so the samples share one."""
    points = stats.qmc.Sobol(size, bits=_SOBOL_BITS, rng=0).random(count)
    return (points * 2**_SOBOL_BITS).astype(np.int64)


def _log_t(squares: Array, degrees: float, size: int) -> Array:
    """The log density of a standard multivariate Student-t, at these squared distances."""
    constant = special.gammaln((degrees + size) / 2) - special.gammaln(degrees / 2)
    constant -= size * np.log(degrees * np.pi) / 2
    return constant - (degrees + size) / 2 * np.log1p(squares / degrees)


def extended(proposal: Proposal, points: Array, weights: Array, log_ratios: Array) -> Proposal:
    """With one more component, fitted to p · p / q, which is large where q falls short of p."""
    largest = np.quantile(log_ratios, _LARGEST_RATIO_QUANTILE, method="lower")
    shortfalls = weights * special.softmax(np.minimum(log_ratios, largest))
    shortfalls /= shortfalls.sum()
    mean = shortfalls @ points
    deviations = (points - mean) * np.sqrt(shortfalls)[:, None]
    root = cholesky_root(np.vstack([deviations, _NEW_WIDTH * proposal.roots[0].T]))
    return proposal.mixed_with([Proposal.single(mean, root)], _NEW_SHARE)


def fitted_from(means: Array, points: Array, weights: Array, least_sds: Array) -> Proposal:
    """By EM, from components at these means that are each as wide as all the points.

    Copies of a point span nothing, so those components have at least the `least_sds`.
    """
    deviations = (points - weights @ points) * np.sqrt(weights)[:, None]
    root = cholesky_root(np.vstack([deviations, np.diag(least_sds)]))
    count = len(means)
    mixture = Proposal(np.full(count, 1 / count), means, np.array([root] * count))
    for _ in range(_EM_STEPS):
        mixture = refitted(mixture, points, weights)
    return mixture


def refitted(proposal: Proposal, points: Array, weights: Array) -> Proposal:
    """One weighted EM step for a mixture of Student-t distributions.

    Each component's old fit counts for as many draws as there are dimensions, so that one with few
    effective draws stays near where it was.
    """
    counts = weights > _NEGLIGIBLE_WEIGHT
    points, weights = points[counts], weights[counts]
    size = points.shape[1]
    degrees = proposal.degrees
    squares = proposal.squared_distances(points)
    logs = _log_t(squares, degrees, size) + proposal.log_factors[:, None]
    shares = special.softmax(logs, axis=0) * weights + np.finfo(float).tiny
    means = proposal.means.copy()
    roots = proposal.roots.copy()
    for k, own in enumerate(shares / shares.sum(axis=1, keepdims=True)):
        kept = size / (size + kish_ess(own))
        # A Student-t is a normal with a random precision, and this is its conditional mean.
        scaled = own * (degrees + size) / (degrees + squares[k])
        means[k] += (1 - kept) * scaled @ (points - means[k]) / scaled.sum()
        whitened = linalg.solve_triangular(roots[k], (points - means[k]).T, lower=True)
        spread = (1 - kept) * (whitened * scaled) @ whitened.T + kept * np.eye(size)
        roots[k] = roots[k] @ np.linalg.cholesky(spread)
    totals = shares.sum(axis=1) + _LEAST_SHARE
    return Proposal(totals / totals.sum(), means, roots)
