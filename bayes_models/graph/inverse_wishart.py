"""An inverse-Wishart variable, which PyMC lacks, with the transform that lets NUTS sample it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.transforms import Transform
from scipy import stats

from ..arrays import Array, Shape
from .tensors import Tensor


def InverseWishart(name: str, df: Tensor, scale: Tensor, *, dims: tuple[str, str]) -> Tensor:
    """A covariance matrix with a density ∝ |cov|^(−(df + d + 1) / 2) exp(−tr(scale cov⁻¹) / 2)."""
    size = len(pm.modelcontext(None).coords[dims[0]])
    return pm.CustomDist(
        name,
        df,
        pt.specify_shape(scale, (size, size)),
        logp=logp,
        random=_draws,
        support_point=_mode,
        signature="(),(d,d)->(d,d)",
        default_transform=LogCholesky(size),
        class_name="InverseWishart",
        dims=dims,
    )


class LogCholesky(Transform):
    """From a covariance matrix to its Cholesky factor's entries, with the diagonal in logs.

    Each entry below the diagonal is divided by its row's diagonal one, which frees it of units.
    """

    name = "cholesky"
    ndim_supp = 2

    def __init__(self, size: int) -> None:
        self.size = size
        self.rows, self.columns = np.tril_indices(size, -1)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        root = pt.linalg.cholesky(value)
        diagonal = pt.diagonal(root)
        return pt.concatenate(
            [pt.log(diagonal), root[self.rows, self.columns] / diagonal[self.rows]]
        )

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        unit = pt.as_tensor(np.eye(self.size))[self.rows, self.columns].set(value[self.size :])
        root = pt.exp(value[: self.size])[:, None] * unit
        return (root[:, None] * root).sum(axis=-1)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        """d log 2 + (d + 1) Σᵢ log Lᵢᵢ.

        With rows counted from 1, the map from L to L Lᵀ contributes 2ᵈ Πᵢ Lᵢᵢ^(d − i + 1), and the
        i free numbers of row i contribute Lᵢᵢ each.
        """
        return self.size * np.log(2) + (self.size + 1) * value[: self.size].sum()


def logp(value: Tensor, df: Tensor, scale: Tensor) -> Tensor:
    """The log density of the lower triangle's entries.

    (df / 2) log |scale / 2| − log Γ_d(df / 2) − ((df + d + 1) / 2) log |value|
    − tr(scale value⁻¹) / 2,  where Γ_d is the multivariate gamma function.
    """
    size = value.shape[-1]
    root = pt.linalg.cholesky(value)
    scale_root = pt.linalg.cholesky(scale)
    whitened = pt.linalg.solve_triangular(root, scale_root, lower=True, check_finite=False)
    half_log_det, half_log_det_scale = (pt.log(pt.diagonal(r)).sum() for r in (root, scale_root))
    log_gamma = pt.gammaln((df - pt.arange(size)) / 2).sum() + size * (size - 1) * np.log(np.pi) / 4
    density = df * (half_log_det_scale - size * np.log(2) / 2) - log_gamma
    density -= (df + size + 1) * half_log_det + (whitened**2).sum() / 2
    return check_parameters(pt.switch(pt.isnan(density), -np.inf, density), df > size - 1)


def _mode(rv: Tensor, size: Tensor, df: Tensor, scale: Tensor) -> Tensor:
    return scale / (df + scale.shape[-1] + 1)


def _draws(df: Array, scale: Array, rng: np.random.Generator, size: Shape | None) -> Array:
    return stats.invwishart.rvs(float(df), scale, size=size or 1, random_state=rng)
