"""Reads the coefficients of a graph that is proved to be affine or quadratic in some inputs.

Each step of the graph becomes an `Affine` function with a row for each of its elements. A factor
that depends on the model's other variables stays symbolic, as one of that function's scales.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Sum
from scipy import sparse

from ...arrays import Array, Shape
from ...numerics.limits import require_few_dense
from ...numerics.linalg.affine import Affine, distinct_pairs, stacked
from ...numerics.linalg.sparse_cholesky import summing
from ...private_apis.pytensor import with_properties
from ..evaluate.folding import PartialEvaluator
from ..tensors import Tensor, core_op_of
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
    """Computes the `count` scales of `Affine` functions from the values of the graphs `sources`.

    Scale 0 is 1, and each of `steps` appends more. `None` appends the elements of the next source,
    and a pair of index arrays appends the products of those earlier scales.
    """

    sources: Sequence[Tensor]
    steps: Sequence[tuple[Array, Array] | None]
    count: int

    def __call__(self, values: Sequence[Array], points: int) -> Array:
        """The `(scale, point)` array, from each source's values with a leading axis of points."""
        result = np.ones((self.count, points))
        sources = iter(values)
        end = 1
        for step in self.steps:
            if step is None:
                new = next(sources).reshape(points, -1).T
            else:
                first, second = step
                new = result[first] * result[second]
            result[end : end + len(new)] = new
            end += len(new)
        return result


class _Products(NamedTuple):
    """Column `first_column + i` stands for the product of row i of `left` and row i of `right`."""

    first_column: int
    left: Affine
    right: Affine


class Polynomials:
    """Turns folded graphs into `Affine` functions of x, the flattened `inputs` in turn.

    Column 0 is the constant 1, and columns 1 to `size` are x. The product of two affine elements
    gets a column of its own after those, so that a quadratic graph is affine in all the columns.
    """

    def __init__(self, fold: PartialEvaluator, inputs: Sequence[Tensor]) -> None:
        self._fold = fold
        self._inputs = inputs
        #: The steps read so far that depend on x.
        self._known: dict[Tensor, Affine] = {}
        #: For each factor that depends on other variables, the scale that is its first element.
        self._first_scales: dict[Tensor, int] = {}
        self._scale_steps: list[tuple[Array, Array] | None] = []
        self._products: list[_Products] = []
        self._scale_count = 1
        self._column_count = 1
        for variable in inputs:
            self._known[variable] = self._new_columns(math.prod(fold.shape(variable)))
        self.size = self._column_count - 1

    def scales(self) -> Scales:
        """The scales of all the functions that were read so far."""
        return Scales(list(self._first_scales), list(self._scale_steps), self._scale_count)

    def affine(self, graph: Tensor) -> Affine:
        """A row for each element of a graph."""
        degree = degrees([graph], self._inputs, self._fold)
        for node in toposort([graph]):
            if node.outputs[0] in degree and node.outputs[0] not in self._known:
                self._known.update(zip(node.outputs, self._read_step(node), strict=True))
        return self._of(graph)

    def quadratic(self, graph: Tensor) -> list[tuple[Affine, Affine]]:
        """Pairs of affine functions with graph = Σ_pairs Σᵢ leftᵢ(x) rightᵢ(x), for a scalar graph.

        The first pair is the graph's affine part, and 1.
        """
        rows, values, scales, columns = self.affine(graph).nonzeros()
        in_x = columns <= self.size
        affine_part = Affine.of(1, rows[in_x], values[in_x], scales[in_x], columns[in_x])
        pairs = [(affine_part, self._of(pt.constant(np.ones(1))))]
        for first_column, left, right in self._products:
            used = (columns >= first_column) & (columns < first_column + left.size)
            if used.any():
                chosen = columns[used] - first_column
                weighted = left.take(chosen).combined(sparse.diags_array(values[used]))
                pairs.append((self._rescaled(weighted, scales[used]), right.take(chosen)))
        return pairs

    # One method for each kind of step that `degrees` accepts

    def _read_step(self, node: Apply) -> list[Affine]:
        if isinstance(node.op, Elemwise):
            return [self._elementwise(node)]
        if is_product(node):
            return [self._matrix_product(*node.inputs)]
        if is_solve(node):
            return [self._solution(node)]
        if isinstance(node.op, Sum):
            return [self._sum(node.inputs[0], node.op.axis)]
        if isinstance(node.op, CumOp):
            return [self._cumulative_sum(node.inputs[0], node.op.axis)]
        if moved := moved_inputs(node):
            return self._rearrangement(node, moved)
        return [self._increment(node)]

    def _elementwise(self, node: Apply) -> Affine:
        scalar_op = node.op.scalar_op
        inputs = node.inputs
        shape = self._fold.shape(node.outputs[0])
        if isinstance(scalar_op, ps.Switch):
            return self._switch(shape, *inputs)
        if isinstance(scalar_op, ps.Mul):
            return self._multiplication(shape, inputs)
        first = self._broadcast(inputs[0], shape)
        if isinstance(scalar_op, ps.TrueDiv):
            return self._times_broadcast(first, self._fold.one(np.float64(1) / inputs[1]), shape)
        if isinstance(scalar_op, ps.Add):
            return sum((self._broadcast(v, shape) for v in inputs[1:]), first)
        if isinstance(scalar_op, ps.Sub):
            return first + -self._broadcast(inputs[1], shape)
        if isinstance(scalar_op, ps.Neg):
            return -first
        if fixed_exponent(node) == 2:
            return self._product(first, first)
        # A cast or a first power.
        return first

    def _multiplication(self, shape: Shape, factors: Sequence[Tensor]) -> Affine:
        with_x = [self._broadcast(v, shape) for v in factors if v in self._known]
        result = with_x[0] if len(with_x) == 1 else self._product(*with_x)
        for factor in factors:
            if factor not in self._known:
                result = self._times_broadcast(result, factor, shape)
        return result

    def _switch(self, shape: Shape, condition: Tensor, if_true: Tensor, if_false: Tensor) -> Affine:
        """The sum of the two branches, each of which is made zero where it is not chosen."""

        def part(chosen: Tensor, branch: Tensor) -> Affine:
            if branch not in self._known:
                # The branch may be infinite where it is not chosen.
                return self._broadcast(self._fold.one(pt.switch(chosen, branch, 0.0)), shape)
            indicator = self._fold.one(chosen)
            return self._times_broadcast(self._broadcast(branch, shape), indicator, shape)

        return part(pt.neq(condition, 0), if_true) + part(pt.eq(condition, 0), if_false)

    def _matrix_product(self, left: Tensor, right: Tensor) -> Affine:
        return self._times_matrix(left, right, right_is_vectors=right.ndim == 1)

    def _solution(self, node: Apply) -> Affine:
        """A⁻¹ b, with the inverse found by the same kind of solve, of the identity matrix."""
        matrix, right = node.inputs
        op = core_op_of(node)
        solve_for_matrices = Blockwise(with_properties(op, b_ndim=2))
        identity = np.eye(self._fold.shape(matrix)[-1])
        inverse = self._fold.one(solve_for_matrices(matrix, identity))
        return self._times_matrix(inverse, right, right_is_vectors=op.b_ndim == 1)

    def _sum(self, terms: Tensor, axes: Sequence[int] | None) -> Affine:
        shape = self._fold.shape(terms)
        kept = tuple(1 if axes is None or k in axes else n for k, n in enumerate(shape))
        targets = np.broadcast_to(_flat_positions(kept), shape).ravel()
        return self._of(terms).combined(summing(targets, math.prod(kept)))

    def _cumulative_sum(self, graph: Tensor, axis: int | None) -> Affine:
        """A product with a lower triangular matrix of ones, along each line of the array."""
        terms, [positions] = self._stacked([graph])
        lines = positions.ravel() if axis is None else np.moveaxis(positions, axis, -1)
        length = lines.shape[-1]
        # The last sum ties together all the variables that its line holds.
        require_few_dense(min(length, len(terms.used)))
        self._fold.reserve(max(terms.matrix.nnz, lines.size) * (length + 1) / 2)
        later, earlier = np.tril_indices(length)
        places = lines[..., later].ravel(), lines[..., earlier].ravel()
        sums = sparse.csr_array((np.ones(places[0].size), places), (lines.size, lines.size))
        return terms.combined(sums)

    def _rearrangement(self, node: Apply, moved: list[int]) -> list[Affine]:
        """The step is run on the positions of its inputs' rows, to see where each row goes."""
        together, positions = self._stacked([node.inputs[k] for k in moved])
        outputs = move(node, self._fold, dict(zip(moved, positions, strict=True)))
        return [self._rows(together, rows.ravel()) for rows in outputs]

    def _increment(self, node: Apply) -> Affine:
        """`base[indices] += added`: each row of `base`, plus the rows of `added` that go to it."""
        together, [base, added] = self._stacked(node.inputs[:2])
        targets = incremented_places(node, self._fold, base)
        rows = np.append(base, targets)
        columns = np.append(base, np.broadcast_to(added, targets.shape))
        sums = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (base.size, together.size))
        return together.combined(sums)

    # Products

    def _times_matrix(self, left: Tensor, right: Tensor, *, right_is_vectors: bool) -> Affine:
        """`left @ right`, whose element (m, n) is Σₖ left[m, k] · right[k, n]."""
        i = np.atleast_2d(self._positions(left))
        j = self._positions(right)
        if right_is_vectors:
            j = j[..., None]
        return self._sum_of_products(left, right, i[..., :, None, :], j.mT[..., None, :, :])

    def _sum_of_products(self, left: Tensor, right: Tensor, i: Array, j: Array) -> Affine:
        """The sums along the last axis of left[i] · right[j], for flat positions i and j."""
        if left in self._known and right not in self._known:
            return self._sum_of_products(right, left, j, i)
        i, j = np.broadcast_arrays(i, j)
        self._fold.reserve(i.size)
        terms_per_sum = i.shape[-1]
        count = i.size // terms_per_sum
        targets = np.arange(i.size) // terms_per_sum
        i, j = i.ravel(), j.ravel()
        with_x = self._of(right)
        if isinstance(left, Constant):
            coefficients = left.data.ravel()[i].astype(float)
            matrix = sparse.csr_array((coefficients, (targets, j)), (count, with_x.size))
            matrix.eliminate_zeros()
            self._fold.reserve(with_x.size_of_combination(matrix))
            return with_x.combined(matrix)
        if left in self._known:
            products = self._product(self._rows(self._of(left), i), self._rows(with_x, j))
        else:
            products = self._times(self._rows(with_x, j), left, i)
        return products.combined(summing(targets, count))

    def _times_broadcast(self, affine: Affine, factor: Tensor, shape: Shape) -> Affine:
        """The elementwise product of an array of this shape with a graph that is free of x."""
        return self._times(affine, factor, self._broadcast_positions(factor, shape))

    def _times(self, affine: Affine, factor: Tensor, positions: Array) -> Affine:
        """Row i times the element at `positions[i]` of a graph that is free of x."""
        if isinstance(factor, Constant):
            return affine.combined(sparse.diags_array(factor.data.ravel()[positions].astype(float)))
        if factor not in self._first_scales:
            self._first_scales[factor] = self._scale_count
            self._scale_steps.append(None)
            self._scale_count += math.prod(self._fold.shape(factor))
        return self._rescaled(affine, self._first_scales[factor] + positions)

    def _rescaled(self, affine: Affine, row_scales: Array) -> Affine:
        """Row i times the scale whose index is `row_scales[i]`."""
        rows, values, own, columns = affine.nonzeros()
        other = row_scales[rows]
        # Scale 0 is 1, so where either index is 0 the product is the scale of the other index.
        scales = own + other
        is_new = (own > 0) & (other > 0)
        first, second, pair_of = distinct_pairs(own[is_new], other[is_new])
        scales[is_new] = self._scale_count + pair_of
        self._scale_steps.append((first, second))
        self._scale_count += len(first)
        return Affine.of(affine.size, rows, values, scales, columns)

    def _product(self, left: Affine, right: Affine) -> Affine:
        """The row-by-row product of two functions of x."""
        self._products.append(_Products(self._column_count, left, right))
        return self._new_columns(left.size)

    # Rows and positions

    def _new_columns(self, count: int) -> Affine:
        rows = np.arange(count)
        columns = self._column_count + rows
        self._column_count += count
        return Affine.of(count, rows, np.ones(count), 0, columns)

    def _of(self, variable: Tensor) -> Affine:
        """The rows of a step that has been read, or of a graph that is free of x."""
        if variable in self._known:
            return self._known[variable]
        rows = self._positions(variable).ravel()
        ones = Affine.of(len(rows), rows, np.ones(len(rows)), 0, 0)
        return self._times(ones, variable, rows)

    def _stacked(self, variables: Sequence[Tensor]) -> tuple[Affine, list[Array]]:
        """The rows of each variable in turn, and the row of each element of each variable."""
        positions = []
        start = 0
        for variable in variables:
            positions.append(start + self._positions(variable))
            start += positions[-1].size
        return stacked([*map(self._of, variables)]), positions

    def _broadcast(self, variable: Tensor, shape: Shape) -> Affine:
        return self._rows(self._of(variable), self._broadcast_positions(variable, shape))

    def _rows(self, affine: Affine, rows: Array) -> Affine:
        """These rows. Memory is reserved first, since repeated rows can take far more of it."""
        self._fold.reserve(affine.row_lengths[rows].sum())
        return affine.take(rows)

    def _positions(self, variable: Tensor) -> Array:
        return _flat_positions(self._fold.shape(variable))

    def _broadcast_positions(self, variable: Tensor, shape: Shape) -> Array:
        """The flat position in `variable` of each element, once it is broadcast."""
        return np.broadcast_to(self._positions(variable), shape).ravel()


def _flat_positions(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)
