"""The matrices of quadratic forms that are sums of products of two `Affine` functions."""

import numpy as np
from scipy import sparse

from ...arrays import Array, Reserve, unlimited
from .affine import Affine, distinct_pairs
from .sparse_cholesky import pairs_within_rows

#: A sparse matrix product adds up this many terms in the time that it takes to store one.
_PRODUCTS_PER_ELEMENT = 200
#: The operations for each pair of nonzeros: two scales are fetched, and their product is added up.
_COST_OF_PAIR = 3
#: Roughly how many terms of a dense matrix product BLAS adds up in the time of one other operation.
_DENSE_SPEEDUP = 20
#: The operations for each element of a dense factor, which is built and then copied.
_COST_OF_DENSE_ELEMENT = 2
#: A sparse product with a matrix of many columns adds up about so many terms in the time of one
#: other operation.
_SPARSE_SPEEDUP = 4
#: The most products of a row's two keys that are kept in a dense matrix: 32 MB.
_MOST_PRODUCTS = 4_000_000


class Gram:
    """The entries (`rows`, `columns`) of the matrix M with xᵀ M x = Σᵢ wᵢ leftᵢ(x) rightᵢ(x).

    Unless it is `weighted`, every wᵢ is 1. `cost` is about the operations for each point.

    M = Lᵀ W R for the two functions' coefficients L and R. If `is_dense`, that product is taken at
    each point. Otherwise the sparse matrix `to_entries` adds up terms, each the product of a pair
    of `scales` and, if there are weights, of a row of `by_row @ weights`. If both functions are one
    and there are weights, the terms of two keys in either order are added into one entry, so M
    need not be symmetric.
    """

    by_row: Array | sparse.csr_array

    def __init__(
        self, left: Affine, right: Affine, *, weighted: bool, reserve: Reserve = unlimited
    ) -> None:
        self.left = left
        self.right = right
        self.weighted = weighted
        pairs = float(left.row_lengths.astype(float) @ right.row_lengths)
        # Without weights, the pairs that share both keys are added up over the rows beforehand.
        stored_pairs = pairs if weighted else min(pairs, len(left.keys) * len(right.keys))
        dense_cost = self._dense_cost()
        self.cost = min(dense_cost, _COST_OF_PAIR * stored_pairs)
        # A single row has no sum for a dense product to speed up.
        self.is_dense = left.size > 1 and dense_cost < _COST_OF_PAIR * stored_pairs
        # Half the pairs of a square are stored, and their sum over the rows is one sparse product.
        rival_cost = dense_cost if self.is_dense else pairs / 2 / _SPARSE_SPEEDUP
        if weighted and left is right and self._cost_by_keys() < rival_cost:
            self.is_dense = False
            self._prepare_by_keys()
            return
        if self.is_dense:
            self._prepare_dense(reserve)
            return
        reserve(max(stored_pairs, pairs / _PRODUCTS_PER_ELEMENT))
        if weighted:
            self._prepare_weighted()
        else:
            self._prepare_unweighted()

    def __call__(self, scales: Array, weights: Array | None = None) -> Array:
        """The `(entry, point)` values, given `(row, point)` weights if the matrix is `weighted`."""
        if self.is_dense:
            left, right = self._dense_factors(scales)
            if weights is not None:
                left = left * weights.T[..., None]
            return (left.mT @ right).reshape(len(left), -1).T
        terms = self._scale_products(scales)
        if weights is not None:
            terms = terms * (self.by_row @ weights)
        return self.to_entries @ terms

    def terms(self, scales: Array) -> Array:
        """The `(term, point)` values in which the entries are linear, if there are no weights."""
        return self(scales) if self.is_dense else self._scale_products(scales)

    def of_terms(self, of_entries: sparse.csr_array) -> sparse.csr_array:
        """A linear map of the entries, as one of the `terms`."""
        return of_entries if self.is_dense else of_entries @ self.to_entries

    def row_covariances(self, scales: Array, covariances: Array) -> Array:
        """Cov(leftᵢ, rightᵢ) = Σⱼₖ Lᵢⱼ Cov(xⱼ, xₖ) Rᵢₖ, from the covariances at the entries.

        The matrix must be `weighted`, since only that keeps the rows apart.
        """
        if self.is_dense:
            left, right = self._dense_factors(scales)
            matrix = np.ascontiguousarray(covariances.T).reshape(len(left), left.shape[2], -1)
            return ((left @ matrix) * right).sum(axis=2).T
        terms = self._scale_products(scales) * (self.to_entries.T @ covariances)
        return self.by_row.T @ terms

    def _dense_factors(self, scales: Array) -> tuple[Array, Array]:
        left = np.ascontiguousarray(self.left.dense(scales))
        is_same = self.right is self.left
        return left, left if is_same else np.ascontiguousarray(self.right.dense(scales))

    def _scale_products(self, scales: Array) -> Array:
        left, right = self.scales
        return scales[left] * scales[right]

    def _dense_cost(self) -> float:
        left_width, right_width = len(self.left.used), len(self.right.used)
        multiplying = left_width * right_width / _DENSE_SPEEDUP
        building = _COST_OF_DENSE_ELEMENT * (left_width + right_width)
        return self.left.size * (multiplying + building)

    def _cost_by_keys(self) -> float:
        terms = len(self.left.keys) * (len(self.left.keys) + 1) / 2
        if terms * self.left.size > _MOST_PRODUCTS:
            return np.inf
        return terms * (self.left.size / _DENSE_SPEEDUP + _COST_OF_PAIR)

    def _prepare_by_keys(self) -> None:
        """A term for every two of a few keys, which one dense product sums over all the rows."""
        first, second = np.triu_indices(len(self.left.keys))
        by_key = self.left.matrix.T.toarray()
        self.by_row = by_key[first] * by_key[second]
        is_used = self.by_row.any(axis=1)
        self.by_row, first, second = self.by_row[is_used], first[is_used], second[is_used]
        self.scales = self.left.scale_of[first], self.left.scale_of[second]
        self.cost = self._cost_by_keys()
        self._prepare_entries(first, second, 1.0 + (first != second), np.arange(len(first)))

    def _prepare_dense(self, reserve: Reserve) -> None:
        left_width, right_width = len(self.left.used), len(self.right.used)
        reserve(max(left_width * right_width, self.left.size * max(left_width, right_width)))
        self.rows = np.repeat(self.left.used, right_width)
        self.columns = np.tile(self.right.used, left_width)

    def _prepare_weighted(self) -> None:
        """A term for each pair of keys that share a row. Each call sums it over the rows."""
        left, right = self.left.matrix, self.right.matrix
        rows, i, j = pairs_within_rows(left, right)
        is_square = self.left is self.right
        if is_square:
            is_kept = left.indices[i] <= left.indices[j]
            rows, i, j = rows[is_kept], i[is_kept], j[is_kept]
        left_keys, right_keys, term_of = distinct_pairs(left.indices[i], right.indices[j])
        count = len(left_keys)
        products = left.data[i] * right.data[j]
        self.by_row = sparse.csr_array((products, (term_of, rows)), (count, self.left.size))
        self.scales = self.left.scale_of[left_keys], self.right.scale_of[right_keys]
        self.cost = len(products) / _SPARSE_SPEEDUP + _COST_OF_PAIR * count
        multiples = 1.0 + (is_square & (left_keys != right_keys))
        self._prepare_entries(left_keys, right_keys, multiples, np.arange(count))

    def _prepare_unweighted(self) -> None:
        """A term for each pair of scales. The sums over the rows are done here, once."""
        sums = (self.left.matrix.T @ self.right.matrix).tocoo()
        left_scales, right_scales, term_of = distinct_pairs(
            self.left.scale_of[sums.row], self.right.scale_of[sums.col]
        )
        self.scales = left_scales, right_scales
        self.cost = len(sums.data) + _COST_OF_PAIR * len(left_scales)
        self._prepare_entries(sums.row, sums.col, sums.data, term_of)

    def _prepare_entries(
        self, left_keys: Array, right_keys: Array, coefficients: Array, term_of: Array
    ) -> None:
        """Each pair of keys adds its coefficient times its term to the entry of its two columns."""
        self.rows, self.columns, entry_of = distinct_pairs(
            self.left.column_of[left_keys], self.right.column_of[right_keys]
        )
        shape = len(self.rows), len(self.scales[0])
        self.to_entries = sparse.csr_array((coefficients, (entry_of, term_of)), shape)


class OffsetProduct:
    """As an unweighted `Gram` whose left function has offsets alone, so that M is a single row.

    The offsets are evaluated first. So the cost does not grow with the number of their scales.
    """

    def __init__(self, offsets: Affine, right: Affine) -> None:
        self._offsets = offsets
        self._right = right
        self.columns = right.used
        self.rows = np.zeros_like(self.columns)
        products = (offsets.matrix.nnz + right.matrix.nnz) / _SPARSE_SPEEDUP
        self.cost = products + _COST_OF_PAIR * (len(offsets.keys) + len(right.keys))

    def terms(self, scales: Array) -> Array:
        """The `(entry, point)` values."""
        values = self._offsets(scales, np.ones((1, scales.shape[1])))
        size = self.columns.max(initial=0) + 1
        return self._right.gradient(scales, values, size)[self.columns]

    def of_terms(self, of_entries: sparse.csr_array) -> sparse.csr_array:
        return of_entries


def unweighted_grams(
    left: Affine, right: Affine, reserve: Reserve = unlimited
) -> list[Gram | OffsetProduct]:
    """Matrices that add up to the unweighted `Gram` of two functions, as cheaply as possible.

    In a regression with a nonlinear term, each row's offset has a scale of its own. That alone
    would make the whole product dense, though the slopes' part can be summed over the rows once.
    """
    whole = Gram(left, right, weighted=False, reserve=reserve)
    if not whole.is_dense:
        return [whole]
    left_offsets, left_slopes = left.offsets_and_slopes()
    right_offsets, right_slopes = right.offsets_and_slopes()
    if _COST_OF_PAIR * len(left_slopes.keys) * len(right_slopes.keys) > whole.cost / 2:
        return [whole]
    parts: list[Gram | OffsetProduct] = [
        Gram(left_slopes, right_slopes, weighted=False, reserve=reserve),
        OffsetProduct(left_offsets, right),
        OffsetProduct(right_offsets, left_slopes),
    ]
    return parts if sum(part.cost for part in parts) < whole.cost else [whole]
