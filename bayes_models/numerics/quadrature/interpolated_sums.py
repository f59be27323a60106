"""Compresses a likelihood's sum over a million groups into a few hundred weighted terms.

A likelihood is a sum of `f(size) · weight` over groups, for some smooth f that changes with the
parameters. Interpolating f between Chebyshev nodes in log(size) moves all the weight onto the
nodes, once and for every f. It is exact to rounding for an f whose singularities lie at negative
sizes, as those of a logarithm, a reciprocal and the gamma function do.
"""

import numpy as np
from numpy.polynomial import chebyshev

from ...arrays import Array, slices
from .chebyshev import ChebyshevBasis

#: A panel is one unit of log(size) wide, and the singularities lie π off that axis. So the
#: interpolant's error falls by a factor of about 12 with each degree, to rounding at this one.
_DEGREE = 15
_BASIS = ChebyshevBasis(chebyshev.chebpts1(_DEGREE + 1))


def compress_sums(sizes: Array, columns: Array) -> tuple[Array, Array]:
    """Nodes and matrices such that Σ f(node) · matrix = Σ f(size) · outer(row, row).

    `sizes` are positive, and `columns` has a row for each.
    """
    order = np.argsort(sizes)
    sizes = sizes[order]
    width = columns.shape[1]
    logs = np.log(sizes)
    nodes = [np.zeros(0)]
    matrices = [np.zeros((0, width, width))]
    start = 0
    while start < len(sizes):
        end = int(np.searchsorted(logs, logs[start] + 1, side="right"))
        panel = sizes[start:end]
        rows = columns[order[start:end]]
        firsts = np.flatnonzero(np.diff(panel, prepend=0))
        if len(firsts) <= len(_BASIS.nodes):
            # So few distinct sizes can be the nodes themselves.
            nodes.append(panel[firsts])
            matrices.append(np.array([part.T @ part for part in np.split(rows, firsts[1:])]))
        else:
            nodes.append(panel[0] * np.exp((_BASIS.nodes + 1) / 2))
            matrices.append(_chebyshev_moments(2 * np.log(panel / panel[0]) - 1, rows))
        start = end
    return np.concatenate(nodes), np.concatenate(matrices)


def _chebyshev_moments(positions: Array, rows: Array) -> Array:
    """For each node j, Σ ℓⱼ(position) · outer(row, row), where ℓⱼ is its Lagrange polynomial."""
    total = np.zeros((len(_BASIS.nodes), rows.shape[1], rows.shape[1]))
    for block in slices(len(rows)):
        part = rows[block]
        basis = chebyshev.chebvander(positions[block], _DEGREE).T
        for k, column in enumerate(part.T):
            total[:, k] += basis @ (part * column[:, None])
    return np.tensordot(_BASIS.to_coefficients.T, total, axes=1)
