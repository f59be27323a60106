"""Reads the coefficients of a graph that is proved to be affine or quadratic in some inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Sum
from scipy import sparse

from ...arrays import Array, Shape
from ...numerics.limits import require_few_dense
from ...numerics.linalg.affine import Affine, stacked
from ...numerics.linalg.sparse_cholesky import summing
from ...private_apis.pytensor import with_properties
from ..evaluate.folding import PartialEvaluator
from ..tensors import Tensor
from .linearity import (
    degrees,
    fixed_exponent,
    incremented_places,
    is_product,
    is_solve,
    move,
    moved_inputs,
)


@dataclass(frozen=True, eq=False)
class Scales:
    """Computes the scales of `Affine` functions from the values of the graphs in `sources`.

    Scale 0 is 1. Each step adds the elements of the next source, or products of earlier scales.
    """

    sources: Sequence[Tensor]
    steps: Sequence[tuple[Array, Array] | None]
    count: int

    def __call__(self, values: Sequence[Array], points: int) -> Array:
        result, end, sources = np.ones((self.count, points)), 1, iter(values)
        for step in self.steps:
            if step is None:
                new = next(sources).reshape(points, -1).T
            else:
                new = result[step[0]] * result[step[1]]
            result[end : end + len(new)] = new
            end += len(new)
        return result


class Polynomials:
    """Turns folded graphs into `Affine` functions of x, the flattened `inputs` in turn.

    The product of two affine elements gets a column of its own, after those of x.
    """

    def __init__(self, fold: PartialEvaluator, inputs: Sequence[Tensor]) -> None:
        self._fold, self._inputs = fold, inputs
        self._known: dict[Tensor, Affine] = {}
        self._sources: dict[Tensor, int] = {}
        self._steps: list[tuple[Array, Array] | None] = []
        self._products: list[tuple[int, Affine, Affine]] = []
        self._scales = self._columns = 1
        for variable in inputs:
            self._known[variable] = self._new_columns(math.prod(fold.shape(variable)))
        self.size = self._columns - 1

    def scales(self) -> Scales:
        """For all the functions that were read so far."""
        return Scales(list(self._sources), list(self._steps), self._scales)

    def affine(self, graph: Tensor) -> Affine:
        """A row for each element of a graph."""
        degree = degrees([graph], self._inputs, self._fold)
        for node in toposort([graph]):
            if node.outputs[0] in degree and node.outputs[0] not in self._known:
                self._known.update(zip(node.outputs, self._step(node), strict=True))
        return self._of(graph)

    def quadratic(self, graph: Tensor) -> list[tuple[Affine, Affine]]:
        """Pairs of affine functions, the products of whose rows add up to a scalar graph."""
        rows, values, scales, columns = self.affine(graph).nonzeros()
        at = columns <= self.size
        linear = Affine.of(1, rows[at], values[at], scales[at], columns[at])
        pairs = [(linear, self._of(pt.constant(np.ones(1))))]
        for start, left, right in self._products:
            if np.any(at := (columns >= start) & (columns < start + left.size)):
                chosen = columns[at] - start
                weighted = left.take(chosen).combined(sparse.diags_array(values[at]))
                pairs.append((self._rescaled(weighted, scales[at]), right.take(chosen)))
        return pairs

    def _step(self, node: Any) -> list[Affine]:
        shape = self._fold.shape(node.outputs[0])
        if isinstance(node.op, Elemwise):
            return [self._elementwise(node, shape)]
        if is_product(node):
            return [self._matrix_product(*node.inputs)]
        if is_solve(node):
            return [self._solution(node)]
        if isinstance(node.op, Sum):
            return [
                _summed(self._of(node.inputs[0]), self._fold.shape(node.inputs[0]), node.op.axis)
            ]
        moved = moved_inputs(node)
        parts = moved or range(min(len(node.inputs), 2))
        together = stacked([self._of(node.inputs[k]) for k in parts])
        positions, start = {}, 0
        for k in parts:
            positions[k] = start + _positions(self._fold.shape(node.inputs[k]))
            start += positions[k].size
        if moved:
            return [
                self._rows(together, rows.ravel()) for rows in move(node, self._fold, positions)
            ]
        if isinstance(node.op, CumOp):
            return [self._cumulative_sum(together, positions[0], node.op.axis)]
        return [together.combined(self._increment(node, positions[0], positions[1]))]

    def _cumulative_sum(self, terms: Affine, positions: Array, axis: int | None) -> Affine:
        lines = positions.ravel() if axis is None else np.moveaxis(positions, axis, -1)
        length = lines.shape[-1]
        # The last sum ties together all the variables that its line holds.
        require_few_dense(min(length, len(terms.used)))
        self._fold.reserve(max(terms.matrix.nnz, lines.size) * (length + 1) / 2)
        later, earlier = np.tril_indices(length)
        places = lines[..., later].ravel(), lines[..., earlier].ravel()
        sums = sparse.csr_array((np.ones(places[0].size), places), (lines.size, lines.size))
        return terms.combined(sums)

    def _increment(self, node: Apply, base: Array, added: Array) -> sparse.csr_array:
        """The matrix of `base[indices] += added`, from the positions of both in one vector."""
        targets = incremented_places(node, self._fold, base)
        rows = np.append(base, targets)
        columns = np.append(base, np.broadcast_to(added, targets.shape))
        return sparse.csr_array(
            (np.ones(len(rows)), (rows, columns)), (base.size, base.size + added.size)
        )

    def _elementwise(self, node: Any, shape: Shape) -> Affine:
        scalar, inputs = node.op.scalar_op, node.inputs
        if isinstance(scalar, ps.Switch):
            return self._switch(shape, *inputs)
        first = self._spread(inputs[0], shape)
        if isinstance(scalar, ps.Mul):
            varying = [self._spread(v, shape) for v in inputs if v in self._known]
            result = varying[0] if len(varying) == 1 else self._product(*varying)
            for factor in (v for v in inputs if v not in self._known):
                result = self._times(result, factor, self._at(factor, shape))
            return result
        if isinstance(scalar, ps.TrueDiv):
            inverse = self._fold.one(np.float64(1) / inputs[1])
            return self._times(first, inverse, self._at(inverse, shape))
        if isinstance(scalar, ps.Add):
            return sum((self._spread(v, shape) for v in inputs[1:]), first)
        if isinstance(scalar, ps.Sub):
            return first + _negated(self._spread(inputs[1], shape))
        if isinstance(scalar, ps.Neg):
            return _negated(first)
        return self._product(first, first) if fixed_exponent(node) == 2 else first

    def _switch(self, shape: Shape, condition: Tensor, yes: Tensor, no: Tensor) -> Affine:
        def part(chosen: Tensor, branch: Tensor) -> Affine:
            if branch not in self._known:
                # The branch may be infinite where it is not chosen.
                return self._spread(self._fold.one(pt.switch(chosen, branch, 0.0)), shape)
            chosen = self._fold.one(chosen)
            return self._times(self._spread(branch, shape), chosen, self._at(chosen, shape))

        return part(pt.neq(condition, 0), yes) + part(pt.eq(condition, 0), no)

    def _matrix_product(self, left: Tensor, right: Tensor) -> Affine:
        i, j = (_positions(self._fold.shape(v)) for v in (left, right))
        i, j = np.atleast_2d(i), j.reshape(-1, 1) if j.ndim == 1 else j
        return self._sum_of_products(left, right, i[..., :, None, :], j.mT[..., None, :, :])

    def _sum_of_products(self, left: Tensor, right: Tensor, i: Array, j: Array) -> Affine:
        """The sums along the last axis of left[i] · right[j], for flat positions i and j."""
        i, j = np.broadcast_arrays(i, j)
        self._fold.reserve(i.size)
        if left in self._known and right not in self._known:
            left, right, i, j = right, left, j, i
        count, rows = i.size // i.shape[-1], np.arange(i.size) // i.shape[-1]
        i, j, other = i.ravel(), j.ravel(), self._of(right)
        if isinstance(left, Constant):
            entries = left.data.ravel()[i].astype(float), (rows, j)
            matrix = sparse.csr_array(entries, (count, other.size))
            matrix.eliminate_zeros()
            self._fold.reserve(other.size_of_combination(matrix))
            return other.combined(matrix)
        if left in self._known:
            products = self._product(self._rows(self._of(left), i), self._rows(other, j))
        else:
            products = self._times(self._rows(other, j), left, i)
        return products.combined(summing(rows, count))

    def _solution(self, node: Any) -> Affine:
        matrix, right = node.inputs
        op, size = getattr(node.op, "core_op", node.op), self._fold.shape(matrix)[-1]
        for_matrices = with_properties(op, b_ndim=2)
        inverse = self._fold.one(pt.blockwise.Blockwise(for_matrices)(matrix, np.eye(size)))
        i, j = (_positions(self._fold.shape(v)) for v in (inverse, right))
        j = j[..., None] if op.b_ndim == 1 else j
        return self._sum_of_products(inverse, right, i[..., :, None, :], j.mT[..., None, :, :])

    def _of(self, variable: Tensor) -> Affine:
        if variable in self._known:
            return self._known[variable]
        rows = _positions(self._fold.shape(variable)).ravel()
        return self._times(Affine.of(len(rows), rows, np.ones(len(rows)), 0, 0), variable, rows)

    def _at(self, variable: Tensor, shape: Shape) -> Array:
        """The flat position in `variable` of each element, once it is broadcast."""
        return np.broadcast_to(_positions(self._fold.shape(variable)), shape).ravel()

    def _spread(self, variable: Tensor, shape: Shape) -> Affine:
        return self._rows(self._of(variable), self._at(variable, shape))

    def _rows(self, affine: Affine, rows: Array) -> Affine:
        """These rows, whose repeats can multiply the coefficients."""
        self._fold.reserve(affine.row_lengths[rows].sum())
        return affine.take(rows)

    def _times(self, affine: Affine, factor: Tensor, at: Array) -> Affine:
        """Each row times the element `at` of a graph that is free of x."""
        if isinstance(factor, Constant):
            return affine.combined(sparse.diags_array(factor.data.ravel()[at].astype(float)))
        if factor not in self._sources:
            self._sources[factor] = self._scales
            self._steps.append(None)
            self._scales += math.prod(self._fold.shape(factor))
        return self._rescaled(affine, self._sources[factor] + at)

    def _rescaled(self, affine: Affine, factors: Array) -> Affine:
        """Each row times the scale of this number."""
        rows, values, scales, columns = affine.nonzeros()
        result, both = scales + factors[rows], (scales > 0) & (factors[rows] > 0)
        pairs, which = np.unique(scales[both] << 32 | factors[rows][both], return_inverse=True)
        result[both] = self._scales + which
        self._steps.append(np.divmod(pairs, 2**32))
        self._scales += len(pairs)
        return Affine.of(affine.size, rows, values, result, columns)

    def _product(self, left: Affine, right: Affine) -> Affine:
        self._products.append((self._columns, left, right))
        return self._new_columns(left.size)

    def _new_columns(self, count: int) -> Affine:
        rows = np.arange(count)
        self._columns += count
        return Affine.of(count, rows, np.ones(count), 0, self._columns - count + rows)


def _positions(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def _negated(affine: Affine) -> Affine:
    return Affine(-affine.matrix, affine.keys)


def _summed(affine: Affine, shape: Shape, axes: Sequence[int] | None) -> Affine:
    kept = tuple(1 if axes is None or k in axes else n for k, n in enumerate(shape))
    targets = np.broadcast_to(_positions(kept), shape).ravel()
    return affine.combined(summing(targets, math.prod(kept)))
