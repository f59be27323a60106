"""The linear algebra that the Gaussian and Laplace blocks share.

If the log density is c + bᵀx − xᵀQx / 2, where c, b and Q depend on the other variables, then

    x ~ Normal(Q⁻¹b, Q⁻¹),    log ∫ p dx = c + bᵀQ⁻¹b / 2 − log |Q / 2π| / 2

Points lie along the last axis of every array here, as the sparse factorisation needs.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ...arrays import Array, Points, slices
from ...graph.analysis.linearity import degrees
from ...graph.analysis.polynomial import Polynomials
from ...graph.evaluate.compilation import python_mode
from ...graph.joint_density import JointDensity
from ...graph.tensors import Tensor
from ...numerics.linalg.affine import Affine, stacked
from ...numerics.linalg.gram import Gram, OffsetProduct, unweighted_grams
from ...numerics.linalg.sparse_cholesky import Factors, Pattern
from .base import LogIntegral

#: The operations in one pass over some points, few enough that its arrays stay in the cache.
_OPERATIONS_PER_PASS = 2**22


def degrees_in(density: JointDensity, names: Sequence[str]) -> dict[Tensor, int]:
    """The polynomial degree in these variables of each step of their terms and checks."""
    terms = density.terms_of(names)
    graphs = [part[term] for term in terms for part in (density.terms, density.checks)]
    return degrees(graphs, [density.inputs[name] for name in names], density.fold)


class QuadraticCoefficients(NamedTuple):
    """The quadratic at some points of the other variables."""

    #: The factors in it that depend on the other variables, as `Affine` functions take them.
    scales: Array
    #: The entries of Q that its `Pattern` stores.
    precision: Array
    #: b.
    linear: Array
    #: Two rows: c, and the sum of its parts' sizes, which shows how much cancels in it.
    constants: Array


@dataclass(frozen=True, eq=False)
class NormalAtPoints:
    """The normal distribution of x at some points of the other variables."""

    scales: Array
    #: Measured from the quadratic's centre.
    mode: Array
    #: The Cholesky factors of Q.
    factors: Factors
    #: The sum of the terms at the mode.
    log_peak: Array
    #: An estimate of the rounding error in `log_integral`.
    rounding: Array

    @property
    def logpdf_at_mode(self) -> Array:
        return (self.factors.log_determinant() - len(self.mode) * np.log(2 * np.pi)) / 2

    @property
    def log_integral(self) -> Array:
        return self.log_peak - self.logpdf_at_mode


class Quadratic:
    """The sum of some terms that are quadratic in x, which is the named variables in one vector.

    It also holds `outputs`: graphs that are affine in x, whose distributions are wanted.
    """

    @python_mode()
    def __init__(
        self,
        density: JointDensity,
        names: Sequence[str],
        terms: Sequence[str],
        outputs: Mapping[str, Tensor],
        centre: Array | None = None,
    ) -> None:
        self.density = density
        self.names = tuple(names)
        reader = Polynomials(density.fold, [density.inputs[name] for name in names])
        self.size = reader.size
        total = density.fold.one(sum((density.terms[term].sum() for term in terms), np.float64(0)))
        #: The sum is that of products of two affine functions. The first pair is its linear part.
        self._pairs = reader.quadratic(total)
        self._affine_outputs = {name: reader.affine(graph) for name, graph in outputs.items()}
        self._scales = reader.scales()
        self._sources = density.function(self._scales.sources)
        if centre is None:
            centre = np.concatenate([density.start(name).ravel() for name in names])
        self._centre_on(centre)

    @property
    def given(self) -> tuple[str, ...]:
        """The other variables on which it depends."""
        return self._sources.names

    @property
    def cost(self) -> float:
        """About the number of operations for each point."""
        of_coefficients = self._sources.cost + 2 * self._scales.count
        return of_coefficients + sum(gram.cost for gram in self._grams) + 2 * self.pattern.cost

    def centred_at(self, point: Points) -> Self:
        """A copy that measures x from its mode at this one point of the other variables.

        A large mean then costs the residuals no digits.
        """
        result = copy.copy(self)
        mode = self.normal_at(point, 1).mode[:, 0]
        if np.isfinite(mode).all():
            result._centre_on(self.centre + mode)
        return result

    def _centre_on(self, centre: Array) -> None:
        reserve = self.density.fold.reserve

        def weighted_square(affine: Affine) -> Gram:
            centred = affine.about(centre)
            return Gram(centred, centred, weighted=True, reserve=reserve)

        self.centre = centre
        self._grams = [
            gram
            for left, right in self._pairs
            for gram in unweighted_grams(left.about(centre), right.about(centre), reserve)
        ]
        self.outputs = {name: weighted_square(f) for name, f in self._affine_outputs.items()}
        every: list[Gram | OffsetProduct] = [*self._grams, *self.outputs.values()]
        # A Gram matrix's row and column 0 belong to the constant, and the rest to x.
        rows = np.concatenate([gram.rows for gram in every]) - 1
        columns = np.concatenate([gram.columns for gram in every]) - 1
        in_precision = (rows >= 0) & (columns >= 0)
        self.pattern = Pattern(self.size, rows[in_precision], columns[in_precision], reserve)
        self.collectors = {gram: self._collector(gram) for gram in every}
        maps = [gram.of_terms(self.collectors[gram]) for gram in self._grams]
        #: From all the Gram matrices' terms to the entries of Q, then b, then c.
        self._to_coefficients = sparse.hstack(maps, format="csr")
        of_constant = self._to_coefficients[-1:]
        #: The terms that c adds up, and the sizes of their weights.
        self._parts_of_constant = of_constant.indices, np.abs(of_constant.data)

    def _collector(self, gram: Gram | OffsetProduct) -> sparse.csr_array:
        """The matrix that adds a Gram matrix's entries into those of Q, then b, then c."""
        rows, columns = gram.rows - 1, gram.columns - 1
        stored = len(self.pattern.keys)
        in_precision = (rows >= 0) & (columns >= 0)
        # An entry of the constant with itself has −1 for both, which wraps round to c.
        places = stored + np.maximum(rows, columns) % (self.size + 1)
        places[in_precision] = self.pattern.locate(rows[in_precision], columns[in_precision])
        # −xᵀQx / 2 has the coefficient −Qᵢⱼ for xᵢxⱼ, and −Qᵢᵢ / 2 for xᵢ².
        weights = np.where(in_precision, -1.0 - (rows == columns), 1)
        shape = stored + self.size + 1, len(rows)
        return sparse.csr_array((weights, (places, np.arange(len(rows)))), shape)

    def coefficients(self, points: Points, count: int) -> QuadraticCoefficients:
        scales = self._scales(self._sources(points, count), count)
        terms = np.vstack([gram.terms(scales) for gram in self._grams])
        values = self._to_coefficients @ terms
        parts, weights = self._parts_of_constant
        constants = np.stack([values[-1], weights @ np.abs(terms[parts])])
        stored = len(self.pattern.keys)
        return QuadraticCoefficients(scales, values[:stored], values[stored:-1], constants)

    @np.errstate(all="ignore")
    def normal_at(self, points: Points, count: int) -> NormalAtPoints:
        scales, precision, linear, constants = self.coefficients(points, count)
        factors = self.pattern.factorise(precision)
        mode = factors.solve(linear)
        log_peak = constants[0] + (linear * mode).sum(axis=0) / 2
        rounding = self.rounding(precision, factors, mode, constants)
        return NormalAtPoints(scales, mode, factors, log_peak, rounding)

    def rounding(self, precision: Array, factors: Factors, mode: Array, constants: Array) -> Array:
        """The sizes of the terms that cancel, times a double's precision. NaN if Q is singular."""
        sizes = precision[self.pattern.diagonal] * (mode**2 + 1 / factors.pivots)
        return np.finfo(float).eps / 2 * (constants[1] + sizes.sum(axis=0))

    def in_passes(self, points: Points, count: int) -> Iterator[tuple[slice, NormalAtPoints]]:
        """`normal_at`, for a few of the points at a time, with their rows."""
        for rows in slices(count, max(1, int(_OPERATIONS_PER_PASS // self.cost))):
            part = {name: values[rows] for name, values in points.items()}
            yield rows, self.normal_at(part, len(range(count)[rows]))

    @np.errstate(invalid="ignore")
    def log_integral(self, points: Points, count: int) -> LogIntegral:
        value, rounding = np.empty((2, count))
        for rows, normal in self.in_passes(points, count):
            value[rows] = normal.log_integral
            rounding[rows] = normal.rounding
        return LogIntegral(value, rounding)

    @property
    def squares(self) -> int:
        """How many squares the quadratic part sums."""
        return sum(left.size for left, _ in self._pairs[1:])

    def design(self, point: Points) -> Array:
        """At one point, the dense matrix with a row of slopes in x for each of the `squares`."""
        scales = self._scales(self._sources(point, 1), 1)[:, 0]
        rows, values, scale, columns = stacked([left for left, _ in self._pairs[1:]]).nonzeros()
        entries = values * scales[scale], (rows, columns)
        return sparse.coo_array(entries, (self.squares, self.size + 1)).toarray()[:, 1:]

    def inputs_at(self, offsets: Array) -> dict[str, Array]:
        """The variables' inputs, from `(element, point)` offsets from the centre."""
        parts = self.by_name(offsets.T + self.centre)
        return {k: part.reshape(-1, *self.density.start(k).shape) for k, part in parts.items()}

    def by_name(self, x: Array) -> dict[str, Array]:
        """Each variable's flat part of an array whose last axis runs over the elements of x."""
        ends = np.cumsum([self.density.size([name]) for name in self.names])
        return dict(zip(self.names, np.split(x, ends[:-1], axis=-1), strict=True))


def with_one(x: Array) -> Array:
    """x under a row of ones, as an `Affine` function takes it."""
    return np.vstack([np.ones(x.shape[1]), x])
