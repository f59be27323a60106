"""Affine functions of a long vector x, whose coefficients depend on other parameters.

Each coefficient is a constant times one of a few `scales`, such as 1/σ or τ/σ. The sums over the
observations are then done once, and a new value of the parameters costs no pass over the data.
Arrays have the points along their last axis, and x has a leading 1, which gives the offsets.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ...arrays import Array, Reserve, unlimited
from .sparse_cholesky import pairs_within_rows, summing

_SHIFT = 32
#: A sparse matrix product adds up this many terms in the time that it takes to store one.
_PRODUCTS_PER_ELEMENT = 200


@dataclass(frozen=True, eq=False)
class Affine:
    """Row i is Σₖ matrix[i, k] · scales[scale_of[k]] · x[column_of[k]]."""

    matrix: Any
    #: Sorted. Each holds a scale's number above a column's.
    keys: Array

    @classmethod
    def of(cls, size: int, rows: Array, values: Array, scales: Any, columns: Any) -> Self:
        """From its nonzeros. Those that share a row, a scale and a column are added up."""
        keys = (np.asarray(scales, np.int64) << _SHIFT) + np.asarray(columns, np.int64)
        keys, positions = np.unique(np.broadcast_to(keys, rows.shape), return_inverse=True)
        matrix = sparse.csr_array((values, (rows, positions)), (size, len(keys)))
        matrix.eliminate_zeros()
        return cls(matrix, keys)

    @property
    def size(self) -> int:
        return self.matrix.shape[0]

    @cached_property
    def scale_of(self) -> Array:
        return self.keys >> _SHIFT

    @cached_property
    def column_of(self) -> Array:
        return self.keys & (2**_SHIFT - 1)

    @property
    def row_lengths(self) -> Array:
        """The number of nonzeros in each row."""
        return np.diff(self.matrix.indptr).astype(np.int64)

    def size_of_combination(self, rows: sparse.csr_array) -> int:
        """The most nonzeros that `combined` can give."""
        return min(int(self.row_lengths[rows.indices].sum()), rows.shape[0] * len(self.keys))

    def nonzeros(self) -> tuple[Array, Array, Array, Array]:
        """Their rows, values, scales and columns."""
        entries = self.matrix.tocoo()
        return entries.row, entries.data, self.scale_of[entries.col], self.column_of[entries.col]

    def combined(self, rows: Any) -> "Affine":
        """Linear combinations of the rows, by a sparse matrix."""
        return Affine(sparse.csr_array(rows @ self.matrix), self.keys)

    def take(self, rows: Array) -> "Affine":
        return Affine(self.matrix[rows], self.keys)

    def __add__(self, other: "Affine") -> "Affine":
        both = zip(self.nonzeros(), other.nonzeros(), strict=True)
        return Affine.of(self.size, *map(np.concatenate, both))

    def about(self, centre: Array) -> "Affine":
        """The same, as a function of x − `centre`. The centre has no leading 1."""
        rows, values, scales, columns = self.nonzeros()
        return self + Affine.of(self.size, rows, values * np.append(0, centre)[columns], scales, 0)

    def __call__(self, scales: Array, x: Array) -> Array:
        return self.matrix @ (scales[self.scale_of] * x[self.column_of])

    def gradient(self, scales: Array, weights: Array, size: int) -> Array:
        """The gradient of the rows' weighted sum, along x of this size with its leading 1."""
        to_keys, to_columns = self._transposes
        result = np.zeros((size, weights.shape[1]))
        result[self.used] = to_columns @ ((to_keys @ weights) * scales[self.scale_of])
        return result

    @cached_property
    def _transposes(self) -> tuple[Any, Any]:
        """From the rows to the keys, and from those to the used columns."""
        return self.matrix.T, summing(np.searchsorted(self.used, self.column_of), len(self.used))

    @cached_property
    def used(self) -> Array:
        """The columns that some row depends on."""
        return np.unique(self.column_of)

    def dense(self, scales: Array) -> Array:
        """The `(point, row, used column)` coefficients."""
        return (self._to_dense @ scales).T.reshape(scales.shape[1], self.size, len(self.used))

    @cached_property
    def _to_dense(self) -> Any:
        rows, values, scales, columns = self.nonzeros()
        places = rows.astype(np.int64) * len(self.used) + np.searchsorted(self.used, columns)
        return _Product(sparse.csr_array((values, (places, scales)), self._dense_shape))

    @property
    def _dense_shape(self) -> tuple[int, int]:
        return self.size * len(self.used), int(self.scale_of.max(initial=0)) + 1


@dataclass(frozen=True, eq=False)
class _Product:
    """A sparse matrix that ignores the rows of an array for which it has no column."""

    matrix: Any

    def __matmul__(self, array: Array) -> Array:
        return self.matrix @ array[: self.matrix.shape[1]]


def stacked(parts: list[Affine]) -> Affine:
    """The rows of each part in turn."""
    starts = np.cumsum([0, *(part.size for part in parts)])
    rows, *rest = zip(*(part.nonzeros() for part in parts), strict=True)
    shifted = np.concatenate([own + start for own, start in zip(rows, starts, strict=False)])
    return Affine.of(starts[-1], shifted, *map(np.concatenate, rest))


class Gram:
    """The entries (`rows`, `columns`) of the matrix M with xᵀ M x = Σᵢ wᵢ leftᵢ(x) rightᵢ(x).

    Unless it is `weighted`, every wᵢ is 1. `cost` is about the operations for each point.
    """

    def __init__(
        self, left: Affine, right: Affine, *, weighted: bool, reserve: Reserve = unlimited
    ) -> None:
        self.left, self.right, self.weighted = left, right, weighted
        pairs = float(left.row_lengths.astype(float) @ right.row_lengths)
        self.cost = 3 * (pairs if weighted else min(pairs, len(left.keys) * len(right.keys)))
        widths = len(left.used), len(right.used)
        dense_cost = left.size * (widths[0] * widths[1] / 20 + 2 * sum(widths))
        if is_dense := dense_cost < self.cost:
            reserve(max(widths[0] * widths[1], left.size * max(widths)))
            self.cost = dense_cost
            self.rows, self.columns = (
                np.repeat(left.used, widths[1]),
                np.tile(right.used, widths[0]),
            )
        else:
            reserve(max(self.cost / 3, pairs / _PRODUCTS_PER_ELEMENT))
            self._collect_pairs()
        self.is_dense = is_dense

    def _collect_pairs(self) -> None:
        """Add up the products of nonzeros, apart for each entry and each pair of scales."""
        left, right = self.left, self.right
        if self.weighted:
            row, i, j = pairs_within_rows(left.matrix, right.matrix)
            values = left.matrix.data[i] * right.matrix.data[j]
            k, m = left.matrix.indices[i], right.matrix.indices[j]
            pairs, which = np.unique(k.astype(np.int64) << _SHIFT | m, return_inverse=True)
            self.by_row = sparse.csr_array((values, (which, row)), (len(pairs), left.size))
            k, m = np.divmod(pairs, 2**_SHIFT)
            values, which = np.ones(len(pairs)), np.arange(len(pairs))
            self.scales = left.scale_of[k], right.scale_of[m]
        else:
            products = (left.matrix.T @ right.matrix).tocoo()
            k, m, values = products.row, products.col, products.data
            both = left.scale_of[k] << _SHIFT | right.scale_of[m]
            pairs, which = np.unique(both, return_inverse=True)
            self.scales = np.divmod(pairs, 2**_SHIFT)
            self.cost = len(values) + 3 * len(pairs)
        both = left.column_of[k] << _SHIFT | right.column_of[m]
        entries, place = np.unique(both, return_inverse=True)
        self.rows, self.columns = np.divmod(entries, 2**_SHIFT)
        self.to_entries = sparse.csr_array((values, (place, which)), (len(entries), len(pairs)))

    def __call__(self, scales: Array, weights: Array | None = None) -> Array:
        if self.is_dense:
            left, right = self.left.dense(scales), self.right.dense(scales)
            left = left if weights is None else left * weights.T[..., None]
            return (
                (np.ascontiguousarray(left.mT) @ np.ascontiguousarray(right))
                .reshape(len(left), -1)
                .T
            )
        products = scales[self.scales[0]] * scales[self.scales[1]]
        return self.to_entries @ (
            products if weights is None else products * (self.by_row @ weights)
        )

    def row_covariances(self, scales: Array, covariances: Array) -> Array:
        """Cov(leftᵢ, rightᵢ), from that of x at the entries. The matrix must be `weighted`."""
        if self.is_dense:
            left, right = (np.ascontiguousarray(a.dense(scales)) for a in (self.left, self.right))
            matrix = np.ascontiguousarray(covariances.T).reshape(len(left), left.shape[2], -1)
            return ((left @ matrix) * right).sum(axis=2).T
        products = scales[self.scales[0]] * scales[self.scales[1]]
        return self.by_row.T @ (products * (self.to_entries.T @ covariances))
