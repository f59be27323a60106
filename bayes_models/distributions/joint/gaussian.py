"""The multivariate normal distribution, its least-squares update, and its conditional factor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from ...arrays import Array, Points

#: With more components than this, points that share a matrix are solved for as its columns, which
#: is a matrix product for each row. The result is the same.
_MANY_COMPONENTS = 20


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`whitening @ (x − mean) / sd` is standard normal. Leading axes run over distributions.

    `whitening` is lower triangular with a positive diagonal, so each whitened component is that
    component's z-score given the earlier ones.
    """

    mean: Array
    whitening: Array
    #: A common factor, kept apart so that many distributions can share one matrix.
    sd: Array | float = 1.0

    @classmethod
    def from_cholesky(cls, mean: Array, cholesky: Array) -> Self:
        """From the lower Cholesky factor of the covariance."""
        return cls(mean, solve_lower(cholesky, np.eye(cholesky.shape[-1])))

    @property
    def cholesky(self) -> Array:
        """The lower Cholesky factor of the covariance."""
        return solve_lower(
            self.whitening, np.eye(self.whitening.shape[-1]) * np.expand_dims(self.sd, -1)
        )

    def whiten(self, x: Array) -> Array:
        if self.whitening.ndim == 2:
            return (x - self.mean) @ self.whitening.T / self.sd
        return (self.whitening @ (x - self.mean)[..., None])[..., 0] / self.sd

    def unwhiten(self, z: Array) -> Array:
        if self.whitening.ndim == 2 and z.ndim == 2 and len(self.whitening) > _MANY_COMPONENTS:
            return self.mean + solve_lower(self.whitening, (z * self.sd).T).T
        return self.mean + solve_lower(self.whitening, (z * self.sd)[..., None])[..., 0]

    def log_normalizer(self) -> Array:
        """log ∫ exp(−|whiten(x)|² / 2) dx."""
        diagonal = np.diagonal(self.whitening, axis1=-2, axis2=-1)
        return -np.log(diagonal / self.sd / np.sqrt(2 * np.pi)).sum(axis=-1)

    def logpdf(self, x: Array) -> Array:
        return -(self.whiten(x) ** 2).sum(axis=-1) / 2 - self.log_normalizer()

    def update(self, design: Array, target: Array) -> tuple["Gaussian", Array]:
        """The posterior after `target` ~ Normal(design @ x, I), and the residual sum of squares.

        The prior is one more row for each component, and the rest is least squares. That is done
        by QR, because forming the precision would square the condition number.
        """
        prior = self.whitening / np.expand_dims(self.sd, -1)
        batch = np.broadcast_shapes(
            design.shape[:-2], target.shape[:-1], self.mean.shape[:-1], prior.shape[:-2]
        )

        def augmented(matrix: Array, column: Array) -> Array:
            # Reversed columns turn QR's upper triangle into a lower one.
            parts = matrix[..., ::-1], column[..., None]
            return np.concatenate(
                [np.broadcast_to(p, batch + p.shape[-2:]) for p in parts], axis=-1
            )

        prior_target = (prior @ self.mean[..., None])[..., 0]
        rows = augmented(design, target), augmented(prior, prior_target)
        r = np.flip(np.linalg.qr(np.concatenate(rows, axis=-2), mode="r"), axis=(-2, -1))
        # The corner is the residuals' length. Below it is the rotated target, and beside that a
        # root of the precision.
        root = r[..., 1:, 1:]
        signs = np.sign(np.diagonal(root, axis1=-2, axis2=-1))[..., None]
        mean = solve_lower(root, r[..., 1:, :1])[..., 0]
        return Gaussian(mean, root * signs), r[..., 0, 0] ** 2


@dataclass(frozen=True, eq=False)
class GaussianConditional:
    """A vector that is multivariate normal, given the variables named in `given`."""

    name: str
    distribution: Callable[..., Gaussian]
    given: tuple[str, ...] = ()

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.name, *self.given)

    def logpdf(self, points: Points) -> Array:
        return self._at(points).logpdf(points[self.name])

    def pit(self, points: Points) -> dict[str, Array]:
        return {self.name: special.ndtr(self._at(points).whiten(points[self.name]))}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        gaussian = self._at(earlier)
        return {self.name: gaussian.unwhiten(rng.standard_normal((size, gaussian.mean.shape[-1])))}

    def _at(self, points: Points) -> Gaussian:
        return self.distribution(*(points[name] for name in self.given))


def solve_lower(lower: Array, right: Array) -> Array:
    """Forward substitution over any leading axes, which SciPy would loop over in Python."""
    result = np.zeros(np.broadcast_shapes(lower.shape[:-2], right.shape[:-2]) + right.shape[-2:])
    for k in range(lower.shape[-1]):
        known = (lower[..., k : k + 1, :k] @ result[..., :k, :])[..., 0, :]
        result[..., k, :] = (right[..., k, :] - known) / lower[..., k, k, None]
    return result
