"""A prior for effects of which many are zero: a point mass and a scale mixture of normals."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...distributions.families.blockwise import Index
from ...distributions.families.kernels import NormalKernel
from ...distributions.families.mixture import Mixture, Terms
from ...distributions.families.piecewise_uniform import Observed
from ...exact.hierarchical.group_regression.likelihoods import (
    VAGUE_ERROR,
    StudentRegression,
    student_tolerance,
)
from ...numerics import student
from .prior import MixturePrior, scales


@dataclass(frozen=True, eq=False)
class Normals:
    """Normal distributions about zero. `tolerance` is that of the integral over a t's precision."""

    sds: Array
    tolerance: float

    def __len__(self) -> int:
        return len(self.sds)

    def take(self, at: Index) -> "Normals":
        return Normals(self.sds[at], self.tolerance)

    def moments(self) -> tuple[Array, Array]:
        return np.zeros(len(self)), self.sds**2

    def knots(self) -> Array:
        # A normal density has all but vanished at four sds.
        return np.unique([-4 * self.sds, 4 * self.sds])

    def likelihoods(self, data: Observed) -> Array:
        total = sum(joint for joint, _ in self.given_variances(data))
        return total * (data.se / np.sqrt(2 * np.pi))

    def posterior(self, weights: Array, data: Observed, origin: float) -> Mixture:
        # Against so wide an error, every scale is as likely as any other.
        unseen = np.isinf(data.se)
        data = Observed(
            np.where(unseen, 0, data.y), np.where(unseen, VAGUE_ERROR, data.se), data.df
        )
        count = len(self) * (1 if data.df is None else StudentRegression.terms_per_node)
        return Mixture(
            NormalKernel(), _SparseTerms(self, weights, data), count, np.arange(len(unseen)), origin
        )

    def given_variances(self, data: Observed) -> list[tuple[Array, Array]]:
        """For each variance that the errors may have: weighted densities of y, and the variance."""
        factors, log_weights = np.ones((1, 1)), np.zeros((1, 1))
        if data.df is not None:
            factors, log_weights = student.precision_nodes(
                data.df, data.y / data.se, self.tolerance
            )
        result = []
        half_square = data.y**2 / 2
        with np.errstate(over="ignore"):
            for variance, log_weight in zip(factors * data.se**2, log_weights, strict=True):
                precision = 1 / (variance + self.sds[:, None] ** 2)
                joint = np.exp(log_weight - half_square * precision) * np.sqrt(precision)
                result.append((joint, np.minimum(variance, 1e300)))
        return result


@dataclass(frozen=True, eq=False)
class _SparseTerms:
    normals: Normals
    weights: Array
    data: Observed

    def __call__(self, rows: Array) -> Terms:
        data = self.data.take(rows)
        spread = self.normals.sds[:, None] ** 2
        joint, variance = map(np.array, zip(*self.normals.given_variances(data), strict=True))
        joint = joint * self.weights[:, None]
        # The share of an estimate that survives shrinkage.
        kept = spread / (spread + variance[:, None])
        parts = joint / joint.sum(axis=(0, 1)), kept * data.y, np.sqrt(kept * variance[:, None])
        return Terms(*(part.reshape(-1, len(rows)) for part in parts))


class Sparse(MixturePrior):
    """The normal components of M. Stephens (2017), Biostatistics 18, 275-294."""

    components: Normals
    title = "Sparse prior"

    @staticmethod
    def grid(data: Observed) -> Normals:
        return Normals(np.append(0, scales(data)), student_tolerance(len(data.y)))

    @property
    def integration_error(self) -> float:
        return 0.0 if self.data.df is None else self.components.tolerance

    def parameters(self) -> dict[str, Array]:
        return {"sds": self.components.sds}
