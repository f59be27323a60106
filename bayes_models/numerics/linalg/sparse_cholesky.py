"""Factorises many positive definite matrices that share one pattern of nonzeros.

Variables that do not touch each other are eliminated together, least connected first, so a thousand
group effects take one vectorised step and a random walk about ten. LAPACK takes the dense rest.
Every array has the matrices along its last axis.

References
----------
Rue and Held (2005). Gaussian Markov Random Fields, chapter 2.
Takahashi, Fagan and Chen (1973). Formation of a sparse bus impedance matrix. PICA, 63-69.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ...arrays import Array, Reserve, unlimited
from ..limits import require_few_dense


def summing(targets: Array, count: int) -> Any:
    """The sparse matrix that adds each row of an array into its row among `count`."""
    positions = np.arange(len(targets))
    return sparse.csr_array((np.ones(len(targets)), (targets, positions)), (count, len(targets)))


def pairs_within_rows(left: Any, right: Any) -> tuple[Array, Array, Array]:
    """The row, and the positions in two CSR matrices, of each pair of nonzeros that share a row."""
    widths = np.diff(right.indptr)
    counts = np.diff(left.indptr).astype(np.int64) * widths
    rows = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    first, second = np.divmod(place, widths[rows])
    return rows, left.indptr[rows] + first, right.indptr[rows] + second


@dataclass(frozen=True, eq=False)
class _Level:
    """Variables that are eliminated together. A link joins one of them to a later variable."""

    pivots: Array
    diagonal: Array
    #: For each link: its pivot's place in `pivots`, its later variable, and its entry.
    owners: Array
    neighbours: Array
    links: Array
    #: For each pair of one pivot's links: both links, and the entry between their neighbours.
    first: Array
    second: Array
    between: Array
    #: The distinct entries that the elimination changes.
    changed: Array
    to_changed: Any
    to_owners: Any
    to_neighbours: Any
    to_first: Any


class Pattern:
    """An order of elimination, and a place for each entry that is nonzero or becomes so."""

    def __init__(
        self, size: int, rows: Array, columns: Array, reserve: Reserve = unlimited
    ) -> None:
        self.size = size
        steps, self.dense = _eliminate(size, rows, columns, reserve)
        require_few_dense(len(self.dense))
        dense = self._key(self.dense[:, None], self.dense)
        links = [self._key(np.repeat(p, np.diff(m.indptr)), m.indices) for p, m in steps]
        diagonal = self._key(np.arange(size), np.arange(size))
        self.keys = np.unique(np.concatenate([diagonal, dense.ravel(), *links]))
        self.diagonal = np.searchsorted(self.keys, diagonal)
        self.dense_entries = np.searchsorted(self.keys, dense)
        self.levels = [self._level(*step) for step in steps]

    @property
    def cost(self) -> float:
        """About the number of operations in one factorisation."""
        pairs = sum(len(level.first) + 2 * len(level.links) for level in self.levels)
        return 3 * (pairs + self.size + len(self.dense) ** 2) + len(self.dense) ** 3 / 40 + 2000

    def locate(self, rows: Array, columns: Array) -> Array:
        """Where these entries are stored. An entry shares its place with its mirror image."""
        return np.searchsorted(self.keys, self._key(rows, columns))

    def factorise(self, entries: Array) -> "Factors":
        """Q = L D Lᵀ for `(entry, matrix)` values. One that is not positive definite gives NaN."""
        entries, pivots = entries.copy(), np.empty((self.size, entries.shape[1]))
        multipliers = []
        for level in self.levels:
            d = pivots[level.pivots] = entries[level.diagonal]
            links = entries[level.links]
            multipliers.append(links / d[level.owners])
            entries[level.changed] -= level.to_changed @ (
                multipliers[-1][level.first] * links[level.second]
            )
        inverses = np.ascontiguousarray(np.moveaxis(entries[self.dense_entries], -1, 0))
        for matrix in inverses if len(self.dense) else ():
            root, failed = lapack.dpotrf(matrix, lower=True)
            matrix[:] = np.nan if failed else lapack.dtrtri(root, lower=True)[0]
        pivots[self.dense] = np.diagonal(inverses, axis1=1, axis2=2).T ** -2.0
        return Factors(self, np.where(pivots > 0, pivots, np.nan), multipliers, inverses)

    def _key(self, rows: Array, columns: Array) -> Array:
        return np.minimum(rows, columns).astype(np.int64) * self.size + np.maximum(rows, columns)

    def _level(self, pivots: Array, links: Any) -> _Level:
        owners, neighbours = np.repeat(np.arange(len(pivots)), np.diff(links.indptr)), links.indices
        _, first, second = pairs_within_rows(links, links)
        between = self.locate(neighbours[first], neighbours[second])
        changed, targets = np.unique(between, return_inverse=True)
        # An entry off the diagonal is met from both sides.
        shares = np.where(first == second, 1, 0.5)
        return _Level(
            pivots,
            self.diagonal[pivots],
            owners,
            neighbours,
            self.locate(pivots[owners], neighbours),
            first,
            second,
            between,
            changed,
            to_changed=(summing(targets, len(changed)) * shares).tocsr(),
            to_owners=summing(owners, len(pivots)),
            to_neighbours=summing(neighbours, self.size),
            to_first=summing(first, len(neighbours)),
        )


@dataclass(frozen=True, eq=False)
class Factors:
    """Factorised precision matrices Q. `inverses` invert the dense rest's Cholesky factors."""

    pattern: Pattern
    pivots: Array
    multipliers: list[Array]
    inverses: Array

    def log_determinant(self) -> Array:
        return np.log(self.pivots).sum(axis=0)

    def solve(self, right: Array) -> Array:
        """Q⁻¹ right."""
        y, dense = right.copy(), self.pattern.dense
        for level, multipliers in zip(self.pattern.levels, self.multipliers, strict=True):
            y -= level.to_neighbours @ (multipliers * y[level.pivots[level.owners]])
        z = y / np.sqrt(self.pivots)
        z[dense] = (self.inverses @ y[dense].T[..., None])[..., 0].T
        return self.unwhiten(z)

    def unwhiten(self, z: Array) -> Array:
        """Standard normal z, made into deviations with the precision Q."""
        x, dense = z / np.sqrt(self.pivots), self.pattern.dense
        x[dense] = (z[dense].T[:, None] @ self.inverses)[:, 0].T
        for level, multipliers in zip(
            self.pattern.levels[::-1], self.multipliers[::-1], strict=True
        ):
            x[level.pivots] -= level.to_owners @ (multipliers * x[level.neighbours])
        return x

    def whiten(self, x: Array) -> Array:
        """Each deviation's z-score given the variables that are eliminated after it."""
        y, dense = x.copy(), self.pattern.dense
        for level, multipliers in zip(self.pattern.levels, self.multipliers, strict=True):
            y[level.pivots] += level.to_owners @ (multipliers * x[level.neighbours])
        z = y * np.sqrt(self.pivots)
        for k, inverse in enumerate(self.inverses if len(dense) else ()):
            z[dense, k] = lapack.dtrtrs(inverse, x[dense, k], lower=True, trans=1)[0]
        return z

    def covariances(self) -> Array:
        """The entries of Q⁻¹ that the pattern has a place for, by Takahashi's recursion."""
        pattern = self.pattern
        result = np.empty((len(pattern.keys), self.pivots.shape[1]))
        result[pattern.dense_entries] = np.moveaxis(self.inverses.mT @ self.inverses, 0, -1)
        for level, multipliers in zip(pattern.levels[::-1], self.multipliers[::-1], strict=True):
            links = -(level.to_first @ (result[level.between] * multipliers[level.second]))
            result[level.links] = links
            explained = level.to_owners @ (multipliers * links)
            result[level.diagonal] = 1 / self.pivots[level.pivots] - explained
        return result


def _eliminate(
    size: int, rows: Array, columns: Array, reserve: Reserve
) -> tuple[list[tuple[Array, Any]], Array]:
    """Each level's pivots with their links to later variables, and the variables left over."""
    graph = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (size, size))
    graph, left, steps = graph + graph.T, np.arange(size), []
    pairs = 0
    while len(left):
        graph = sparse.triu(graph, 1, format="csr").sign()
        graph = (graph + graph.T).tocsr()
        degrees = np.diff(graph.indptr)
        if degrees.min() > 0.3 * len(left):
            break
        chosen, barred = np.zeros(len(left), bool), degrees > 2 * degrees.min() + 2
        for k in np.argsort(degrees, kind="stable"):
            if not barred[k]:
                chosen[k] = True
                barred[graph.indices[graph.indptr[k] : graph.indptr[k + 1]]] = True
        links = graph[chosen][:, ~chosen]
        # Every pair of one pivot's links is stored, for all the levels.
        pairs += int((degrees[chosen].astype(np.int64) ** 2).sum())
        reserve(pairs)
        rest = left[~chosen]
        parts = links.data, rest[links.indices], links.indptr
        steps.append((left[chosen], sparse.csr_array(parts, (links.shape[0], size))))
        graph, left = graph[~chosen][:, ~chosen] + links.T @ links, rest
    return steps, left
