"""Finds the conditional posterior of a covariance or precision matrix of multivariate normals.

cov ~ InverseWishart(df, scale),  y[i] ~ MvNormal(mu[i], c[i] cov),  r = y − mu
cov | y ~ InverseWishart(df + n, scale + Σ r[i] r[i]ᵀ / c[i])
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from .. import inverse_wishart
from ..evaluate.folding import PartialEvaluator, depends_on
from ..joint_density import JointDensity
from ..tensors import Tensor
from .conjugacy import ConjugateBlock
from .random_variables import distribution_name


@dataclass(frozen=True, eq=False)
class WishartBlock(ConjugateBlock):
    """`parameters` are those of the covariance, also where the variable is its inverse."""

    def typical_value(self) -> Tensor:
        df, scale = self.parameters
        return pt.linalg.inv(scale / df) if self.family == "Wishart" else scale / df

    def log_density(self, value: Tensor) -> Tensor:
        if self.family != "Wishart":
            return inverse_wishart.logp(value, *self.parameters)
        log_det = 2 * pt.log(pt.diagonal(pt.linalg.cholesky(value))).sum()
        of_inverse = inverse_wishart.logp(pt.linalg.inv(value), *self.parameters)
        return of_inverse - (value.shape[-1] + 1) * log_det

    def rounding_error(self) -> Any:
        """Far from the data, the residuals' scatter has rank one but for its last digits."""
        df, scale = self.parameters
        losses = pt.diagonal(scale) / pt.diagonal(pt.linalg.cholesky(scale)) ** 2
        return np.finfo(float).eps * df * losses.sum()


def wishart_family(density: JointDensity, name: str) -> str | None:
    """The family of this one matrix's prior, if it is Wishart or inverse-Wishart."""
    transform = density.transform(name) if name in density.inputs else None
    if transform is None or density.start(name).ndim != 2:
        return None
    if isinstance(transform, inverse_wishart.LogCholesky):
        return "InverseWishart"
    return "Wishart" if distribution_name(density.model[name]) == "wishart" else None


def wishart_block(density: JointDensity, name: str) -> WishartBlock | None:
    """The matrix's conditional posterior, or `None` if some child is not conjugate."""
    if (family := wishart_family(density, name)) is None:
        return None
    model, fold, variable = density.model, density.fold, density.inputs[name]
    (df, scale), size = density.parameters(name), len(density.start(name))
    if family == "Wishart":
        # PyMC holds the Cholesky factor of the precision's scale.
        scale = pt.linalg.inv(scale @ scale.T)
    for term in density.terms_of([name]):
        if term == name:
            continue
        if model[term] not in model.basic_RVs:
            return None
        if distribution_name(model[term]) != "multivariate_normal":
            return None
        (mean, cov), [value] = density.parameters(term), density.graphs([model[term]])
        power = _matrix_power(cov, variable, fold)
        if depends_on([mean], [variable]) or power != (-1 if family == "Wishart" else 1):
            return None
        factors = fold.one(cov, {variable: pt.as_tensor(np.eye(size))})[..., 0, :1]
        rows = fold.one(((value - mean) / pt.sqrt(factors)).reshape((-1, size)))
        df, scale = df + fold.shape(rows)[0], scale + rows.T @ rows
    return WishartBlock(name, family, fold([df.astype("float64"), scale]))


def _matrix_power(graph: Tensor, variable: Tensor, fold: PartialEvaluator) -> int | None:
    """1 or −1, if each matrix in the graph is a multiple of the variable or of its inverse."""
    if graph is variable or not depends_on([graph], [variable]):
        return 1 if graph is variable else None
    op, (first, *rest) = graph.owner.op, graph.owner.inputs
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Mul):
        first, *rest = sorted([first, *rest], key=lambda v: not depends_on([v], [variable]))
    if depends_on(rest, [variable]):
        return None
    power = _matrix_power(first, variable, fold)
    if type(getattr(op, "core_op", op)).__name__ == "MatrixInverse":
        return power and -power
    if isinstance(op, DimShuffle):
        return power if fold.shape(graph)[-2:] == fold.shape(variable) else None
    scales = isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Mul | ps.TrueDiv)
    return power if scales and all(fold.shape(v)[-2:] == (1, 1) for v in rest) else None
