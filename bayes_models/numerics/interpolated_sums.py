"""Sums over a million groups at the cost of a few hundred.

A likelihood is a sum of `f(size) · weight` over groups, for some smooth f that changes with the
parameters. Interpolating f between Chebyshev nodes in log(size) moves all the weight onto the
nodes, once and for every f. It is exact to rounding for an f whose singularities lie at negative
sizes, as those of a logarithm, a reciprocal and the gamma function do.
"""

import numpy as np
from numpy.polynomial import chebyshev

from ..arrays import Array, blocks

_DEGREE = 15
_NODES = chebyshev.chebpts1(_DEGREE + 1)
_TO_NODES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE)).T


def pool(sizes: Array, columns: Array) -> tuple[Array, Array]:
    """Nodes and matrices such that Σ f(node) · matrix = Σ f(size) · outer(row, row).

    `sizes` are positive, and `columns` has a row for each.
    """
    order = np.argsort(sizes)
    sizes, width = sizes[order], columns.shape[1]
    logs = np.log(sizes)
    nodes, matrices = [np.zeros(0)], [np.zeros((0, width, width))]
    start = 0
    while start < len(sizes):
        end = int(np.searchsorted(logs, logs[start] + 1, side="right"))
        own, rows = sizes[start:end], columns[order[start:end]]
        firsts = np.flatnonzero(np.diff(own, prepend=0))
        if len(firsts) <= len(_NODES):
            nodes.append(own[firsts])
            matrices.append(np.array([part.T @ part for part in np.split(rows, firsts[1:])]))
        else:
            nodes.append(own[0] * np.exp((_NODES + 1) / 2))
            matrices.append(_spread(2 * np.log(own / own[0]) - 1, rows))
        start = end
    return np.concatenate(nodes), np.concatenate(matrices)


def _spread(positions: Array, rows: Array) -> Array:
    total = np.zeros((len(_NODES), rows.shape[1], rows.shape[1]))
    for block in blocks(len(rows)):
        part, basis = rows[block], chebyshev.chebvander(positions[block], _DEGREE).T
        for k, column in enumerate(part.T):
            total[:, k] += basis @ (part * column[:, None])
    return np.tensordot(_TO_NODES, total, axes=1)
