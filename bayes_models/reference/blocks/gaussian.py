"""The variables in which the log density is quadratic, which are jointly normal given the rest."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, special, stats

from ...arrays import Array, Points
from ...distributions import Factor
from ...distributions.families.kernels import NormalKernel
from ...distributions.marginals import Marginal
from ...errors import BayesModelsError, ImproperPosteriorError
from ...graph.analysis.linearity import degrees
from ...graph.joint_density import JointDensity
from ...graph.tensors import Tensor
from ...numerics.linalg.gram import Gram
from ..failures import IllConditionedError
from ..node_mixtures import is_the_same_at_every_node, mixture_over_nodes
from ..supports import is_discrete
from .base import ExactBlock, LogIntegral
from .quadratic import NormalAtPoints, Quadratic, degrees_in, with_one

#: The estimate of the rounding error holds to first order only, so above this many sds it is
#: itself unreliable.
_MOST_CONDITIONING_ERROR = 0.02
#: A rounding error below this many sds is reported as none, so that an ordinary closed form is
#: exact.
_NO_ERROR = 1e-9
#: A loss of this many sds makes a density too noisy for a grid to settle, so if a route has failed
#: it is taken for the cause.
_HARMFUL_ERROR = 1e-3
#: The largest design, in numbers, whose rank is found: its singular values take a few seconds. A
#: larger one is not shown to be singular.
_LARGEST_DESIGN = 10**7
#: A singular value this small, with columns of unit length, is zero but for rounding. Timestamps in
#: milliseconds, even a second apart, leave over 1e-10.
_SINGULAR = 1e-14


class GaussianBlock(ExactBlock):
    """Regression coefficients, group effects, random walks and Gaussian processes."""

    def __init__(self, density: JointDensity, names: Sequence[str]) -> None:
        super().__init__(density, names)
        #: The affine `Deterministic`s whose marginals are wanted too.
        self._outputs: Mapping[str, Tensor] = {}

    @classmethod
    def detect(cls, density: JointDensity, name: str) -> Self | None:
        return cls(density, []).extended(name)

    def extended(self, name: str) -> Self | None:
        density = self.density
        if is_discrete(density, name) or density.transform(name) is not None:
            return None
        names = [*self.names, name]
        degree = degrees_in(density, names)
        for term in density.terms_of(names):
            # A check that depends on the variables cuts their normal distribution off.
            if degree.get(density.terms[term], 0) > 2 or density.checks[term] in degree:
                return None
        return type(self)(density, names)

    @cached_property
    def _quadratic(self) -> Quadratic:
        return Quadratic(self.density, self.names, self.density.terms_of(self.names), {})

    @property
    def label(self) -> str:
        return "Gaussian"

    @property
    def cost(self) -> float:
        return self._quadratic.cost

    def log_integral(self, points: Points, count: int) -> LogIntegral:
        return self._quadratic.log_integral(points, count)

    def centred_at(self, point: Points) -> Self:
        result = copy.copy(self)
        result._quadratic = self._quadratic.centred_at(point)
        return result

    def conditional(self) -> Factor:
        return _ConditionalNormal(self._quadratic)

    def with_outputs(self, graphs: Mapping[str, Tensor]) -> Self:
        """An affine function of the block is normal too."""
        density = self.density
        # The input of a `ZeroSumNormal` is its free coordinates, so its value is such a function.
        zero_sums = [name for name in self.names if name in density.zero_sums]
        graphs = {**graphs, **{k: density.graphs([density.model[k]])[0] for k in zero_sums}}
        inputs = [density.inputs[name] for name in self.names]
        degree = degrees(list(graphs.values()), inputs, density.fold)
        outputs = {name: graph for name, graph in graphs.items() if degree.get(graph) == 1}
        if not outputs:
            return self
        result = copy.copy(self)
        result._outputs = outputs
        result._quadratic = Quadratic(
            density, self.names, density.terms_of(self.names), outputs, self._quadratic.centre
        )
        return result

    @property
    def width(self) -> int:
        return super().width + sum(gram.left.size for gram in self._quadratic.outputs.values())

    def marginals(self, nodes: Points, weights: Array) -> dict[str, Marginal]:
        graphs = {**self.density.inputs, **self._outputs}
        result: dict[str, Marginal] = {}
        for name, moments in self._moments(nodes, len(weights)).items():
            means, variances = moments.reshape(2, -1, *self.density.fold.shape(graphs[name]))
            if not np.all(variances > 0):
                continue
            sds = np.sqrt(variances)
            if is_the_same_at_every_node(means, sds):
                result[name] = stats.norm(means[0], sds[0])
            else:
                result[name] = mixture_over_nodes(NormalKernel(), weights, means, sds)
        return result

    def _moments(self, points: Points, count: int) -> dict[str, Array]:
        """Each input's and output's conditional means and variances, as `(2, point, element)`."""
        quadratic = self._quadratic
        sizes = {name: self.density.size([name]) for name in self.names}
        sizes |= {name: gram.left.size for name, gram in quadratic.outputs.items()}
        result = {name: np.empty((2, count, size)) for name, size in sizes.items()}
        for rows, normal in quadratic.in_passes(points, count):
            covariances = normal.factors.covariances()
            means = quadratic.centre[:, None] + normal.mode
            variances = covariances[quadratic.pattern.diagonal]
            moments = quadratic.by_name(np.stack([means, variances]).mT)
            for name, gram in quadratic.outputs.items():
                moments[name] = self._output_moments(gram, normal, covariances)
            for name, values in moments.items():
                result[name][:, rows] = values
        return result

    def _output_moments(self, gram: Gram, normal: NormalAtPoints, covariances: Array) -> Array:
        """For each element a + dᵀx of an output, its mean and its variance dᵀ Q⁻¹ d."""
        of_x = (gram.rows > 0) & (gram.columns > 0)
        places = self._quadratic.pattern.locate(gram.rows[of_x] - 1, gram.columns[of_x] - 1)
        needed = np.zeros((len(of_x), covariances.shape[1]))
        needed[of_x] = covariances[places]
        means = gram.left(normal.scales, with_one(normal.mode))
        return np.stack([means, gram.row_covariances(normal.scales, needed)]).mT

    def error_at(self, point: Points) -> float:
        error = self._conditioning_error(point)
        if not error <= _MOST_CONDITIONING_ERROR:
            raise self._ill_conditioned()
        return error if error > _NO_ERROR else 0.0

    def fault_at(self, point: Points) -> BayesModelsError | None:
        if self._is_level_somewhere(point):
            return ImproperPosteriorError(
                f"Some combination of {self.density.listed(self.names)} is bounded by neither the "
                "data nor a prior, so the posterior is improper. Give every parameter a proper "
                "prior, or drop a collinear predictor."
            )
        return None if self._conditioning_error(point) < _HARMFUL_ERROR else self._ill_conditioned()

    @np.errstate(all="ignore")
    def _conditioning_error(self, point: Points) -> float:
        """How far rounding may move a mean or an sd at one point, in sds. NaN if Q is singular.

        If each entry of Q is off by a relative ε, a variance is off by at most ε Σᵢⱼ |Qᵢⱼ| sdᵢ sdⱼ
        of itself. A mean cannot be held closer than ε |mean|.
        """
        quadratic = self._quadratic
        pattern = quadratic.pattern
        coefficients = quadratic.coefficients(point, 1)
        factors = pattern.factorise(coefficients.precision)
        sds = np.sqrt(factors.covariances()[pattern.diagonal, 0])
        rows, columns = np.divmod(pattern.keys, quadratic.size)
        # The pattern stores one triangle of Q.
        copies = np.where(rows == columns, 1, 2)
        products = copies * np.abs(coefficients.precision[:, 0]) * sds[rows] * sds[columns]
        offsets = factors.solve(coefficients.linear)[:, 0]
        # A mean is solved for from the centre, so it shares the variances' error from there.
        of_solving = products.sum() * (1 + np.max(np.abs(offsets) / sds))
        of_holding = np.max(np.abs(quadratic.centre + offsets) / sds)
        return float(np.finfo(float).eps * (of_solving + of_holding))

    def _ill_conditioned(self) -> IllConditionedError:
        return IllConditionedError(
            f"The posterior of {self.density.listed(self.names)} is too ill-conditioned for double "
            "precision. Centre and scale the predictors, and look for collinear ones."
        )

    @np.errstate(all="ignore")
    def _is_level_somewhere(self, point: Points) -> bool:
        """Whether some direction of x enters no square.

        It goes by the design's rank, since forming Q would square the condition number.
        """
        quadratic = self._quadratic
        if not self.density.may_be_improper or quadratic.squares * quadratic.size > _LARGEST_DESIGN:
            return False
        if quadratic.squares < quadratic.size:
            return True
        design = quadratic.design(point)
        if not np.isfinite(design).all():
            return False
        lengths = np.linalg.norm(design, axis=0)
        return not lengths.all() or linalg.svdvals(design / lengths).min() < _SINGULAR


@dataclass(frozen=True, eq=False)
class _ConditionalNormal:
    """The block's link in a posterior's chain."""

    quadratic: Quadratic

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.quadratic.names, *self.quadratic.given)

    def logpdf(self, points: Points) -> Array:
        z, logpdf_at_mode = self._whitened(points)
        return logpdf_at_mode - (z**2).sum(axis=1) / 2

    def pit(self, points: Points) -> dict[str, Array]:
        z, _ = self._whitened(points)
        return self.quadratic.by_name(special.ndtr(z))

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        quadratic = self.quadratic
        x = rng.standard_normal((quadratic.size, size))
        for rows, normal in quadratic.in_passes(quadratic.density.to_inputs(earlier), size):
            x[:, rows] = normal.mode + normal.factors.unwhiten(x[:, rows])
        return quadratic.density.to_values(quadratic.inputs_at(x))

    def _whitened(self, points: Points) -> tuple[Array, Array]:
        """The `(point, element)` standard normal scores, and the log density at each mode."""
        quadratic = self.quadratic
        inputs = quadratic.density.to_inputs({name: points[name] for name in self.needs})
        flat = [inputs[name].reshape(len(inputs[name]), -1) for name in quadratic.names]
        z = np.hstack(flat) - quadratic.centre
        logpdf_at_mode = np.empty(len(z))
        for rows, normal in quadratic.in_passes(inputs, len(z)):
            z[rows] = normal.factors.whiten(z[rows].T - normal.mode).T
            logpdf_at_mode[rows] = normal.logpdf_at_mode
        return z, logpdf_at_mode
