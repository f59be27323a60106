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
from .importance_sampling import ImportanceWeights

#: Each component has a wide copy with heavy tails, of this weight, which bounds the ratios.
_DEFENSIVE, _WIDENING, _DEFENSIVE_DEGREES = 0.06, 2.0, 2.0
_MOST_ROUNDS = 8
_MOST_COMPONENTS = 8


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture of multivariate Student-t distributions, with Cholesky factors `roots`."""

    weights: Array
    means: Array
    roots: Array

    @property
    def degrees(self) -> float:
        return 4.0 + self.means.shape[1]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """A power of two of scrambled Sobol points."""
        cube = stats.qmc.Sobol(self.means.shape[1] + 2, bits=50, rng=rng).random(count) + 2.0**-51
        shares = np.outer(self.weights, [1 - _DEFENSIVE, _DEFENSIVE]).ravel()
        component, wide = np.divmod(np.searchsorted(np.cumsum(shares)[:-1], cube[:, 0]), 2)
        degrees = np.where(wide, _DEFENSIVE_DEGREES, self.degrees)
        radii = np.where(wide, _WIDENING, 1) * np.sqrt(
            degrees / special.chdtri(degrees, cube[:, 1])
        )
        points = special.ndtri(cube[:, 2:]) * radii[:, None]
        for k, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            points[component == k] = mean + points[component == k] @ root.T
        return points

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
        narrow = np.log1p(-_DEFENSIVE) + _log_t(squares, self.degrees, size)
        wide = _log_t(squares / _WIDENING**2, _DEFENSIVE_DEGREES, size)
        wide += np.log(_DEFENSIVE) - size * np.log(_WIDENING)
        return np.logaddexp(narrow, wide)

    @property
    def log_factors(self) -> Array:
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
    masses = special.softmax([mode.log_mass for mode in modes]) + 0.02
    roots = np.array([_root(mode.basis.T) for mode in modes])
    proposal = Proposal(masses / masses.sum(), np.array([mode.centre for mode in modes]), roots)
    proposals, points, logps = [], [], []
    for number in range(_MOST_ROUNDS):
        proposals.append(proposal)
        points.append(proposal.draw(count, rng))
        logps.append(log_density(points[-1]))
        efficiency = ImportanceWeights(logps[-1] - proposal.logpdf(points[-1])).ess / count
        if efficiency > 0.8 or (efficiency > 0.6 and number >= 3):
            break
        # All the points so far count, as draws from the mixture of all the proposals.
        every = np.vstack(points)
        pooled = special.logsumexp([earlier.logpdf(every) for earlier in proposals], axis=0)
        weights = _tempered(np.concatenate(logps) - pooled, 10 + 5 * every.shape[1])
        spare = 1 / (weights @ weights) / (len(proposal.weights) + 1) / (5 + every.shape[1]) > 30
        if number and spare and len(proposal.weights) < max(_MOST_COMPONENTS, 2 * len(modes)):
            proposal = _extended(proposal, every, weights, np.concatenate(logps))
        for _ in range(12):
            proposal = _refitted(proposal, every, weights)
    return proposal


def _log_t(squares: Array, degrees: float, size: int) -> Array:
    constant = special.gammaln((degrees + size) / 2) - special.gammaln(degrees / 2)
    constant -= size * np.log(degrees * np.pi) / 2
    return constant - (degrees + size) / 2 * np.log1p(squares / degrees)


def _root(rows: Array) -> Array:
    """The Cholesky factor of rowsᵀ rows, without squaring its condition number."""
    upper = np.linalg.qr(rows).R
    return upper.T * np.sign(np.diag(upper))


def _tempered(log_weights: Array, least: float) -> Array:
    """Normalised weights, flattened if that is what it takes to leave `least` effective ones."""
    log_weights = np.maximum(log_weights - log_weights.max(), -1e6)

    def spare(log_power: float) -> float:
        return ImportanceWeights(np.exp(log_power) * log_weights).ess - min(
            least, len(log_weights) / 4
        )

    power = 1 if spare(0) >= 0 else np.exp(optimize.brentq(spare, -25, 0, xtol=0.01))
    return special.softmax(power * log_weights)


def _extended(proposal: Proposal, points: Array, weights: Array, logps: Array) -> Proposal:
    """With one more component, where the density most exceeds the proposal."""
    log_ratios = logps - proposal.logpdf(points)
    short = weights * special.softmax(
        np.minimum(log_ratios, np.quantile(log_ratios, 0.995, method="lower"))
    )
    short /= short.sum()
    mean = short @ points
    root = _root(np.vstack([(points - mean) * np.sqrt(short)[:, None], 0.2 * proposal.roots[0].T]))
    return Proposal(
        np.append(0.8 * proposal.weights, 0.2),
        np.vstack([proposal.means, mean]),
        np.vstack([proposal.roots, root[None]]),
    )


def _refitted(proposal: Proposal, points: Array, weights: Array) -> Proposal:
    """One weighted EM step. A component with few points stays near where it was."""
    points, weights = points[weights > 1e-12], weights[weights > 1e-12]
    squares, degrees, size = proposal.squared_distances(points), proposal.degrees, points.shape[1]
    logs = _log_t(squares, degrees, size) + proposal.log_factors[:, None]
    shares = special.softmax(logs, axis=0) * weights + 1e-300
    means, roots = proposal.means.copy(), proposal.roots.copy()
    for k, own in enumerate(shares / shares.sum(axis=1, keepdims=True)):
        kept = size / (size + 1 / (own @ own))
        scaled = own * (degrees + size) / (degrees + squares[k])
        means[k] += (1 - kept) * scaled @ (points - means[k]) / scaled.sum()
        whitened = linalg.solve_triangular(roots[k], (points - means[k]).T, lower=True)
        spread = (1 - kept) * (whitened * scaled) @ whitened.T + kept * np.eye(size)
        roots[k] = roots[k] @ np.linalg.cholesky(spread)
    totals = shares.sum(axis=1) + 0.005
    return Proposal(totals / totals.sum(), means, roots)
