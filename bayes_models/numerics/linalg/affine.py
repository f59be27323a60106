"""Affine functions of a long vector x, whose coefficients depend on other parameters.

Each coefficient is a constant times one of a few `scales`, such as 1/σ or τ/σ. The sums over the
observations are then done once, and a new value of the parameters costs no pass over the data.
Arrays have the points along their last axis, and x has a leading 1, which gives the offsets.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ...arrays import Array
from .sparse_cholesky import summing

#: A pair of indices is packed into one integer, first · 2³² + second, so that NumPy can sort pairs.
_INDEX_BITS = 32


@dataclass(frozen=True, eq=False)
class Affine:
    """Row i is Σₖ matrix[i, k] · scales[scale_of[k]] · x[column_of[k]]."""

    matrix: sparse.csr_array
    #: For each k, the pair (`scale_of[k]`, `column_of[k]`) packed into one integer, in order.
    keys: Array

    @classmethod
    def of(
        cls, size: int, rows: Array, values: Array, scales: Array | int, columns: Array | int
    ) -> Self:
        """From its nonzeros. Those that share a row, a scale and a column are added up."""
        every_key = np.broadcast_to(_packed(scales, columns), rows.shape)
        keys, positions = np.unique(every_key, return_inverse=True)
        matrix = sparse.csr_array((values, (rows, positions)), (size, len(keys)))
        matrix.eliminate_zeros()
        return cls(matrix, keys)

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.matrix.shape[0]

    @cached_property
    def scale_of(self) -> Array:
        return self.keys >> _INDEX_BITS

    @cached_property
    def column_of(self) -> Array:
        return self.keys & (2**_INDEX_BITS - 1)

    @cached_property
    def used(self) -> Array:
        """The columns of x that have a key, which include all that some row depends on."""
        return np.unique(self.column_of)

    @property
    def row_lengths(self) -> Array:
        """The number of nonzeros in each row."""
        return np.diff(self.matrix.indptr).astype(np.int64)

    def size_of_combination(self, rows: sparse.csr_array) -> int:
        """The most nonzeros that `combined` can give."""
        return min(int(self.row_lengths[rows.indices].sum()), rows.shape[0] * len(self.keys))

    def nonzeros(self) -> tuple[Array, Array, Array, Array]:
        """The rows, values, scales and columns of the nonzeros, as `Affine.of` takes them."""
        entries = self.matrix.tocoo()
        return entries.row, entries.data, self.scale_of[entries.col], self.column_of[entries.col]

    def combined(self, rows: sparse.sparray) -> "Affine":
        """Linear combinations of the rows, by a sparse matrix."""
        return Affine(sparse.csr_array(rows @ self.matrix), self.keys)

    def take(self, rows: Array) -> "Affine":
        return Affine(self.matrix[rows], self.keys)

    def offsets_and_slopes(self) -> tuple["Affine", "Affine"]:
        """The part that does not depend on x, and the rest."""
        is_offset = self.column_of == 0
        return (
            Affine(self.matrix[:, is_offset], self.keys[is_offset]),
            Affine(self.matrix[:, ~is_offset], self.keys[~is_offset]),
        )

    def __add__(self, other: "Affine") -> "Affine":
        both = zip(self.nonzeros(), other.nonzeros(), strict=True)
        return Affine.of(self.size, *map(np.concatenate, both))

    def __neg__(self) -> "Affine":
        return Affine(-self.matrix, self.keys)

    def about(self, centre: Array) -> "Affine":
        """The same rows, as a function of x − `centre`. The centre has no leading 1.

        Since A x + b = A (x − centre) + (A centre + b), only the offsets change.
        """
        rows, values, scales, columns = self.nonzeros()
        return self + Affine.of(self.size, rows, values * np.append(0, centre)[columns], scales, 0)

    def __call__(self, scales: Array, x: Array) -> Array:
        """The `(row, point)` values."""
        return self.matrix @ (scales[self.scale_of] * x[self.column_of])

    def gradient(self, scales: Array, weights: Array, size: int) -> Array:
        """The gradient of Σᵢ weightsᵢ rowᵢ(x), for an x of this size, counting its leading 1."""
        by_key = (self._transpose @ weights) * scales[self.scale_of]
        result = np.zeros((size, weights.shape[1]))
        result[self.used] = self._keys_to_used @ by_key
        return result

    def dense(self, scales: Array) -> Array:
        """The `(point, row, used column)` coefficients."""
        # Scales that were made after this function have no column in the matrix.
        own_scales = scales[: self._scales_to_dense.shape[1]]
        coefficients = self._scales_to_dense @ own_scales
        return coefficients.T.reshape(scales.shape[1], self.size, len(self.used))

    @cached_property
    def _transpose(self) -> sparse.csc_array:
        return self.matrix.T

    @cached_property
    def _keys_to_used(self) -> sparse.csr_array:
        return summing(np.searchsorted(self.used, self.column_of), len(self.used))

    @cached_property
    def _scales_to_dense(self) -> sparse.csr_array:
        """The linear map from the scales to the flattened `(row, used column)` coefficients."""
        rows, values, scales, columns = self.nonzeros()
        places = rows.astype(np.int64) * len(self.used) + np.searchsorted(self.used, columns)
        shape = self.size * len(self.used), int(self.scale_of.max(initial=0)) + 1
        return sparse.csr_array((values, (places, scales)), shape)


def stacked(parts: list[Affine]) -> Affine:
    """The rows of each part in turn."""
    starts = np.cumsum([0, *(part.size for part in parts)])
    rows, *rest = zip(*(part.nonzeros() for part in parts), strict=True)
    shifted = np.concatenate([own + start for own, start in zip(rows, starts, strict=False)])
    return Affine.of(starts[-1], shifted, *map(np.concatenate, rest))


def distinct_pairs(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Both members of each distinct pair of indices, sorted, and which of those each pair is."""
    keys, pair_of = np.unique(_packed(first, second), return_inverse=True)
    return *np.divmod(keys, 2**_INDEX_BITS), pair_of


def _packed(first: Array | int, second: Array | int) -> Array:
    return (np.asarray(first, np.int64) << _INDEX_BITS) + np.asarray(second, np.int64)
