"""The variables in which a log density is quadratic, and their distribution given the others.

log p = c + bᵀx − xᵀQx / 2,  so  x ~ Normal(Q⁻¹b, Q⁻¹),
and  log ∫ p dx = c + bᵀQ⁻¹b / 2 − log |Q / 2π| / 2
"""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse, special

from ..arrays import Array, Points, blocks
from ..errors import NumericalError
from ..graph.analysis.polynomial import Polynomials
from ..graph.joint_density import JointDensity
from ..graph.tensors import Tensor
from ..numerics.linalg.affine import Affine, Gram, stacked
from ..numerics.linalg.sparse_cholesky import Factors, Pattern
from .structure import Structure

#: The operations in one pass, which suits the processor's cache.
_CHUNK = 2**22
#: The largest design, in numbers, whose rank is found. A larger one is not shown to be singular.
_LARGEST_DESIGN = 10**7
#: A singular value this small, with columns of unit length, is zero but for rounding. Timestamps in
#: milliseconds, a day apart, leave a thousand times as much.
_SINGULAR = 1e-14


class IllConditionedError(NumericalError):
    """A Gaussian block's precision matrix is singular to double precision, or nearly so."""


@dataclass(frozen=True, eq=False)
class Conditioned:
    """The block at some values of the other variables. The points lie along the last axis."""

    scales: Array
    #: Measured from the block's centre.
    mode: Array
    factors: Factors
    log_peak: Array
    #: An estimate of the rounding error in `log_integral`.
    rounding: Array

    @property
    def log_height(self) -> Array:
        """The normal density's logarithm at its mode."""
        return (self.factors.log_determinant() - len(self.mode) * np.log(2 * np.pi)) / 2

    @property
    def log_integral(self) -> Array:
        return self.log_peak - self.log_height


class GaussianBlock:
    """Also a link in a posterior's chain. `outputs` are affine graphs whose moments are wanted."""

    def __init__(
        self,
        density: JointDensity,
        structure: Structure,
        outputs: Mapping[str, Tensor] | None = None,
        centre: Array | None = None,
    ) -> None:
        self.density, self.names = density, tuple(structure.gaussian)
        reader = Polynomials(density.fold, [density.inputs[name] for name in self.names])
        terms = [term for term in density.terms_of(self.names) if term not in structure.predictors]
        total = density.fold.one(sum((density.terms[term].sum() for term in terms), np.float64(0)))
        self.size, self._pairs = reader.size, reader.quadratic(total)
        self._outputs = {name: reader.affine(graph) for name, graph in (outputs or {}).items()}
        self._predictors = {k: reader.affine(graph) for k, graph in structure.predictors.items()}
        self._scales = reader.scales()
        self._sources = density.function(self._scales.sources)
        start = np.concatenate([density.start(name).ravel() for name in self.names])
        self._centre_on(start if centre is None else centre)

    def _centre_on(self, centre: Array) -> None:
        """Measure x from here, so that a large mean costs the residuals no digits."""
        self.centre = centre
        reserve = self.density.fold.reserve

        def squared(affine: Affine) -> Gram:
            centred = affine.about(centre)
            return Gram(centred, centred, weighted=True, reserve=reserve)

        self.grams = [
            Gram(a.about(centre), b.about(centre), weighted=False, reserve=reserve)
            for a, b in self._pairs
        ]
        self.outputs = {name: squared(affine) for name, affine in self._outputs.items()}
        self.predictors = {name: squared(affine) for name, affine in self._predictors.items()}
        every = [*self.grams, *self.outputs.values(), *self.predictors.values()]
        rows, columns = (
            np.concatenate(x) - 1 for x in zip(*((g.rows, g.columns) for g in every), strict=True)
        )
        inner = (rows >= 0) & (columns >= 0)
        self.pattern = Pattern(self.size, rows[inner], columns[inner], reserve)
        self.collectors = {gram: self._collector(gram) for gram in every}
        self.cost = self._sources.cost + 2 * self._scales.count + 2 * self.pattern.cost
        self.cost += sum(gram.cost for gram in self.grams)

    def centred_at(self, point: Points) -> Self:
        """A copy that is most accurate near this one point of the other variables."""
        result, mode = copy.copy(self), self.conditioned(point, 1).mode[:, 0]
        if np.isfinite(mode).all():
            result._centre_on(self.centre + mode)
        return result

    def _collector(self, gram: Gram) -> Any:
        """The matrix that adds a Gram matrix's entries into those of Q, then b, then c."""
        rows, columns, stored = gram.rows - 1, gram.columns - 1, len(self.pattern.keys)
        inner, larger = (rows >= 0) & (columns >= 0), np.maximum(rows, columns)
        places = stored + larger % (self.size + 1)
        places[inner] = self.pattern.locate(rows[inner], columns[inner])
        weights = np.where(inner, -1.0 - (rows == columns), 1)
        shape = stored + self.size + 1, len(rows)
        return sparse.csr_array((weights, (places, np.arange(len(rows)))), shape)

    def coefficients(self, points: Points, count: int) -> tuple[Array, Array, Array, Array]:
        """The scales at these points, with Q's entries, b, and a row for each part of c."""
        scales = self._scales(self._sources(points, count), count)
        parts = [self.collectors[gram] @ gram(scales) for gram in self.grams]
        entries, linear = np.split(sum(parts[1:], parts[0])[:-1], [len(self.pattern.keys)])
        return scales, entries, linear, np.array([part[-1] for part in parts])

    @np.errstate(all="ignore")
    def conditioned(self, points: Points, count: int) -> Conditioned:
        scales, entries, linear, constants = self.coefficients(points, count)
        factors = self.pattern.factorise(entries)
        mode = factors.solve(linear)
        log_peak = constants.sum(axis=0) + (linear * mode).sum(axis=0) / 2
        return Conditioned(
            scales, mode, factors, log_peak, self.rounding(entries, factors, mode, constants)
        )

    def rounding(self, entries: Array, factors: Factors, mode: Array, constants: Array) -> Array:
        """The sizes of the terms that cancel, times the precision. NaN if Q is singular."""
        sizes = entries[self.pattern.diagonal] * (mode**2 + 1 / factors.pivots)
        return np.finfo(float).eps / 2 * (np.abs(constants).sum(axis=0) + sizes.sum(axis=0))

    @np.errstate(all="ignore")
    def conditioning_error(self, point: Points) -> float:
        """How far rounding may move a mean or an sd at one point, in sds. NaN if Q is singular.

        If each entry of Q is off by a relative ε, a variance is off by at most ε Σᵢⱼ |Qᵢⱼ| sdᵢ sdⱼ
        of itself. A mean cannot be held closer than ε |mean|.
        """
        _, entries, linear, _ = self.coefficients(point, 1)
        factors = self.pattern.factorise(entries)
        sds = np.sqrt(factors.covariances()[self.pattern.diagonal, 0])
        rows, columns = np.divmod(self.pattern.keys, self.size)
        products = (
            np.abs(entries[:, 0]) * sds[rows] * sds[columns] * np.where(rows == columns, 1, 2)
        )
        offsets = factors.solve(linear)[:, 0]
        # A mean is solved for from the centre, so it shares the variances' error from there.
        of_solving = products.sum() * (1 + np.max(np.abs(offsets) / sds))
        of_holding = np.max(np.abs(self.centre + offsets) / sds)
        return float(np.finfo(float).eps * (of_solving + of_holding))

    def ill_conditioned(self) -> IllConditionedError:
        return IllConditionedError(
            f"The posterior of {self.density.listed(self.names)} is too ill-conditioned for double "
            "precision. Centre and scale the predictors, and look for collinear ones."
        )

    @np.errstate(all="ignore")
    def is_level_somewhere(self, point: Points) -> bool:
        """Whether some direction of x enters no square, by the design's rank rather than Q's."""
        factors = [left for left, _ in self._pairs[1:]]
        rows = sum(factor.size for factor in factors)
        if not self.density.may_be_improper or rows * self.size > _LARGEST_DESIGN:
            return False
        if rows < self.size:
            return True
        scales = self._scales(self._sources(point, 1), 1)[:, 0]
        row, values, scale, column = stacked(factors).nonzeros()
        entries = values * scales[scale], (row, column)
        design = sparse.coo_array(entries, (rows, self.size + 1)).toarray()[:, 1:]
        if not np.isfinite(design).all():
            return False
        lengths = np.linalg.norm(design, axis=0)
        return not lengths.all() or linalg.svdvals(design / lengths).min() < _SINGULAR

    def chunks(self, points: Points, count: int) -> Iterator[tuple[slice, Conditioned]]:
        """`conditioned`, for as many points at a time as fit in the processor's cache."""
        for block in blocks(count, max(1, int(_CHUNK // self.cost))):
            part = {name: values[block] for name, values in points.items()}
            yield block, self.conditioned(part, len(range(count)[block]))

    def moments(self, points: Points, count: int) -> dict[str, Array]:
        """Each input's and output's conditional means and variances, as `(2, point, element)`."""
        sizes = {name: self.density.size([name]) for name in self.names}
        sizes |= {name: gram.left.size for name, gram in self.outputs.items()}
        result = {name: np.empty((2, count, size)) for name, size in sizes.items()}
        for block, given in self.chunks(points, count):
            covariances = given.factors.covariances()
            both = np.stack([self.centre[:, None] + given.mode, covariances[self.pattern.diagonal]])
            found = dict(zip(self.names, self._split(both.mT), strict=True))
            for name, gram in self.outputs.items():
                inner = (gram.rows > 0) & (gram.columns > 0)
                needed = np.zeros((len(inner), covariances.shape[1]))
                needed[inner] = covariances[
                    self.pattern.locate(gram.rows[inner] - 1, gram.columns[inner] - 1)
                ]
                mean = gram.left(given.scales, with_one(given.mode))
                found[name] = np.stack([mean, gram.row_covariances(given.scales, needed)]).mT
            for name, values in found.items():
                result[name][:, block] = values
        return result

    def inputs_at(self, x: Array) -> dict[str, Array]:
        """The block's inputs, from `(element, point)` distances to the centre."""
        parts = zip(self.names, self._split(x.T + self.centre), strict=True)
        return {k: part.reshape(-1, *self.density.start(k).shape) for k, part in parts}

    def _split(self, x: Array) -> list[Array]:
        return np.split(x, np.cumsum([self.density.size([k]) for k in self.names])[:-1], axis=-1)

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.names, *self._sources.names)

    def logpdf(self, points: Points) -> Array:
        z, log_height = self._whitened(points)
        return log_height - (z**2).sum(axis=1) / 2

    def pit(self, points: Points) -> dict[str, Array]:
        return dict(
            zip(self.names, self._split(special.ndtr(self._whitened(points)[0])), strict=True)
        )

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        x = rng.standard_normal((self.size, size))
        for block, given in self.chunks(self.density.to_inputs(earlier), size):
            x[:, block] = given.mode + given.factors.unwhiten(x[:, block])
        return self.density.to_values(self.inputs_at(x))

    def _whitened(self, points: Points) -> tuple[Array, Array]:
        inputs = self.density.to_inputs({name: points[name] for name in self.needs})
        z = np.hstack([inputs[k].reshape(len(inputs[k]), -1) for k in self.names]) - self.centre
        log_height = np.empty(len(z))
        for block, given in self.chunks(inputs, len(z)):
            z[block] = given.factors.whiten(z[block].T - given.mode).T
            log_height[block] = given.log_height
        return z, log_height


def with_one(x: Array) -> Array:
    """x under a row of ones, as an `Affine` function takes it."""
    return np.vstack([np.ones(x.shape[1]), x])
