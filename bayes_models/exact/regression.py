"""Conjugate linear regression, by a QR factorisation, which nearly collinear data needs."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special, stats

from .. import inputs
from ..arrays import Array, DataLike, Points
from ..posterior import Conditional, Posterior, Variable
from ..posterior.marginals import root_inverse_gamma


def linear_regression(
    x: DataLike,
    y: DataLike,
    *,
    prior_scale: DataLike,
    alpha: float,
    beta: float,
    prior_mean: DataLike = 0,
) -> Posterior:
    """sigma² | data is inverse-gamma, and given sigma the coefficients are multivariate normal."""
    data = inputs.regression_data(x, y, prior_mean, prior_scale)
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    n = len(data.y.array)

    # The prior is one more observation of each coefficient, and the rest is least squares.
    design = np.vstack([np.column_stack([np.ones(n), data.x.array]), np.diag(1 / data.prior_scale)])
    target = np.append(data.y.array, data.prior_mean / data.prior_scale)
    # Reversed columns give a lower-triangular root, so each coefficient follows the earlier ones.
    r = np.linalg.qr(np.column_stack([design[:, ::-1], target])).R
    root, residual = r[:-1, :-1][::-1, ::-1], r[-1, -1]
    mean = linalg.solve_triangular(root, r[:-1, -1][::-1], lower=True)
    root = root * np.sign(np.diag(root))[:, None]

    shape, scale = alpha + n / 2, beta + residual**2 / 2
    spread = np.linalg.norm(linalg.solve_triangular(root, np.eye(len(root)), lower=True), axis=1)
    coefficients = stats.t(2 * shape, mean, spread * np.sqrt(scale / shape))
    sigma = root_inverse_gamma(shape, scale=np.sqrt(scale))
    log_evidence = (
        special.gammaln(shape)
        - special.gammaln(alpha)
        + alpha * np.log(beta)
        - shape * np.log(scale)
        - np.log(np.diag(root) * data.prior_scale).sum()
        - n * np.log(2 * np.pi) / 2
    )
    return Posterior(
        {"coefficients": Variable(coefficients, (data.coefficients,)), "sigma": Variable(sigma)},
        [Conditional("sigma", sigma), _Coefficients(mean, root)],
        log_evidence=log_evidence,
    )


@dataclass(frozen=True, eq=False)
class _Coefficients:
    """`root @ (coefficients − mean) / sigma` is standard normal."""

    mean: Array
    root: Array
    needs: tuple[str, ...] = ("coefficients", "sigma")

    def _whitened(self, points: Points) -> Array:
        return (points["coefficients"] - self.mean) @ self.root.T / points["sigma"][:, None]

    def logpdf(self, points: Points) -> Array:
        log_slopes = np.log(np.diag(self.root) / points["sigma"][:, None])
        return (stats.norm.logpdf(self._whitened(points)) + log_slopes).sum(axis=1)

    def scores(self, points: Points) -> dict[str, Array]:
        return {"coefficients": special.ndtr(self._whitened(points))}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        noise = rng.standard_normal((len(self.mean), size)) * earlier["sigma"]
        return {"coefficients": self.mean + linalg.solve_triangular(self.root, noise, lower=True).T}
