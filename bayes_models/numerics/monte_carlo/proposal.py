"""An adaptive proposal for importance sampling.

References
----------
Hoogerheide, Opschoor and van Dijk (2012). A class of adaptive importance sampling weighted EM
algorithms. Journal of Econometrics 171(2), 101-120.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special, stats

from ...arrays import Array, LogDensity
from ..optimize.modes import Mode
from .importance_sampling import ImportanceWeights, importance_sample, kish_ess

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
#: Adaptation ends after so many rounds, which together cost twice the draws of a usual answer.
_MOST_ROUNDS = 8
#: It ends sooner if this share of the draws is effective, or the second share after so many rounds.
#: Another round would then cost more draws than it saves.
_GOOD_EFFICIENCY = 0.8
_FAIR_EFFICIENCY = 0.6
_ROUNDS_TO_BE_FAIR = 4
#: The steps of EM in each round. They cost no evaluation of the density.
_EM_STEPS = 12
#: The weights are flattened until they leave these effective draws, and so many more for each
#: dimension, since a covariance that is fitted to fewer collapses.
_LEAST_ESS = 10
_LEAST_ESS_PER_DIMENSION = 5
#: The least power to which the weights are raised, as a logarithm, and the least log weight. With
#: both, every weight is about one.
_LEAST_LOG_POWER = -25
_LEAST_LOG_WEIGHT = -1e6

#: The most components, unless there are many modes. Each adds to the cost of every weight.
_MOST_COMPONENTS = 8
#: In d dimensions, a component is added only if each then has 30 (d + 5) effective draws. That
#: fits its widths to about a tenth.
_ESS_PER_DIMENSION = 30
_SPARE_DIMENSIONS = 5
#: A new component gets this share of the weight, and this share of the first one's width beside
#: its own, which keeps it from being singular.
_NEW_SHARE = 0.2
_NEW_WIDTH = 0.2
#: Ratios above this quantile count as no larger, so that one draw does not place a new component.
_LARGEST_RATIO_QUANTILE = 0.995
#: EM skips points with less weight than this, and leaves every component this share.
_NEGLIGIBLE_WEIGHT = 1e-12
_LEAST_SHARE = 0.005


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
        # One coordinate picks the component, and one the radius.
        sobol = stats.qmc.Sobol(self.means.shape[1] + 2, bits=_SOBOL_BITS, rng=rng)
        cube = sobol.random(count) + 2.0 ** -(_SOBOL_BITS + 1)
        shares = np.outer(self.weights, [1 - _WIDE_SHARE, _WIDE_SHARE]).ravel()
        component, is_wide = np.divmod(np.searchsorted(np.cumsum(shares)[:-1], cube[:, 0]), 2)
        degrees = np.where(is_wide, _WIDE_DEGREES, self.degrees)
        radii = np.sqrt(degrees / special.chdtri(degrees, cube[:, 1]))
        radii *= np.where(is_wide, _WIDENING, 1)
        points = special.ndtri(cube[:, 2:]) * radii[:, None]
        for k, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            points[component == k] = mean + points[component == k] @ root.T
        return points

    @classmethod
    def single(cls, mean: Array, root: Array) -> "Proposal":
        """The mixture of one component."""
        return cls(np.ones(1), mean[None], root[None])

    def mixed_with(self, others: list["Proposal"], share: float) -> "Proposal":
        """This mixture and the others, which divide this share of the weight equally."""
        added = [share / len(others) * other.weights for other in others]
        return Proposal(
            np.concatenate([(1 - share) * self.weights, *added]),
            np.vstack([self.means, *(other.means for other in others)]),
            np.vstack([self.roots, *(other.roots for other in others)]),
        )

    def logpdf(self, points: Array) -> Array:
        logs = self._log_kernel(self.squared_distances(points), self.means.shape[1])
        return special.logsumexp(logs + self.log_factors[:, None], axis=0)

    def logpdf_without_each(self, points: Array) -> Array:
        """For each `(point, coordinate)`, the marginal log density of the other coordinates.

        With precision P and deviation x, leaving out coordinate k takes (Px)ₖ² / Pₖₖ from the
        squared distance, and multiplies the covariance's determinant by Pₖₖ.
        """
        size = self.means.shape[1]
        result = np.full(points.shape, -np.inf)
        for mean, root, log_factor in zip(self.means, self.roots, self.log_factors, strict=True):
            whitening = linalg.solve_triangular(root, np.eye(size), lower=True)
            whitened = (points - mean) @ whitening.T
            diagonal = (whitening**2).sum(axis=0)
            squares = (whitened**2).sum(axis=1)[:, None] - (whitened @ whitening) ** 2 / diagonal
            logs = self._log_kernel(squares.clip(0), size - 1) + log_factor - np.log(diagonal) / 2
            result = np.logaddexp(result, logs)
        return result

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
        return np.array(
            [
                (linalg.solve_triangular(root, (points - mean).T, lower=True) ** 2).sum(axis=0)
                for mean, root in zip(self.means, self.roots, strict=True)
            ]
        )


def adapted_proposal(
    log_density: LogDensity, modes: list[Mode], count: int, rng: np.random.Generator
) -> Proposal:
    """Start from the modes, and refit to `count` new points a round while that helps."""
    masses = special.softmax([mode.log_mass for mode in modes]) + _LEAST_MODE_SHARE
    centres = np.array([mode.centre for mode in modes])
    roots = np.array([cholesky_root(mode.basis.T) for mode in modes])
    proposal = Proposal(masses / masses.sum(), centres, roots)
    most_components = max(_MOST_COMPONENTS, 2 * len(modes))

    def with_points(points: Array) -> tuple[Array, tuple[Array, Array]]:
        logps = log_density(points)
        return logps, (points, logps)

    proposals = []
    draws = []
    for rounds in range(1, _MOST_ROUNDS + 1):
        weights, drawn = importance_sample(with_points, proposal, count, rng)
        enough = _FAIR_EFFICIENCY if rounds >= _ROUNDS_TO_BE_FAIR else _GOOD_EFFICIENCY
        if weights.ess > enough * count:
            break
        proposals.append(proposal)
        draws.append(drawn)
        points, logps = map(np.concatenate, zip(*draws, strict=True))
        may_grow = rounds > 1 and len(proposal.weights) < most_components
        proposal = _improved(proposals, points, logps, may_grow)
    return proposal


def cholesky_root(rows: Array) -> Array:
    """The Cholesky factor of rowsᵀ rows, without squaring its condition number."""
    upper = np.linalg.qr(rows).R
    return upper.T * np.sign(np.diag(upper))


def _improved(proposals: list[Proposal], points: Array, logps: Array, may_grow: bool) -> Proposal:
    """The last proposal, refitted to all the points so far as draws of all the proposals."""
    size = points.shape[1]
    pooled = special.logsumexp([earlier.logpdf(points) for earlier in proposals], axis=0)
    weights = _tempered(logps - pooled, _LEAST_ESS + _LEAST_ESS_PER_DIMENSION * size)
    proposal = proposals[-1]
    ess_of_each = kish_ess(weights) / (len(proposal.weights) + 1)
    if may_grow and ess_of_each > _ESS_PER_DIMENSION * (size + _SPARE_DIMENSIONS):
        proposal = _extended(proposal, points, weights, logps)
    for _ in range(_EM_STEPS):
        proposal = _refitted(proposal, points, weights)
    return proposal


def _log_t(squares: Array, degrees: float, size: int) -> Array:
    """The log density of a standard multivariate Student-t, at these squared distances."""
    constant = special.gammaln((degrees + size) / 2) - special.gammaln(degrees / 2)
    constant -= size * np.log(degrees * np.pi) / 2
    return constant - (degrees + size) / 2 * np.log1p(squares / degrees)


def _tempered(log_weights: Array, least_ess: float) -> Array:
    """Normalised weights, raised to a power below one if that is what leaves `least_ess`."""
    log_weights = np.maximum(log_weights - log_weights.max(), _LEAST_LOG_WEIGHT)
    # Few points cannot give so many, however flat their weights.
    least_ess = min(least_ess, len(log_weights) / 4)

    def spare_ess(log_power: float) -> float:
        return ImportanceWeights(np.exp(log_power) * log_weights).ess - least_ess

    if spare_ess(0) >= 0:
        return special.softmax(log_weights)
    log_power = optimize.brentq(spare_ess, _LEAST_LOG_POWER, 0, xtol=0.01)
    return special.softmax(np.exp(log_power) * log_weights)


def _extended(proposal: Proposal, points: Array, weights: Array, logps: Array) -> Proposal:
    """With one more component, fitted to p² / q, which is large where q falls short of p."""
    log_ratios = logps - proposal.logpdf(points)
    largest = np.quantile(log_ratios, _LARGEST_RATIO_QUANTILE, method="lower")
    shortfalls = weights * special.softmax(np.minimum(log_ratios, largest))
    shortfalls /= shortfalls.sum()
    mean = shortfalls @ points
    deviations = (points - mean) * np.sqrt(shortfalls)[:, None]
    root = cholesky_root(np.vstack([deviations, _NEW_WIDTH * proposal.roots[0].T]))
    return proposal.mixed_with([Proposal.single(mean, root)], _NEW_SHARE)


def _refitted(proposal: Proposal, points: Array, weights: Array) -> Proposal:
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
