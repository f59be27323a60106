"""Polynomial interpolation at Chebyshev nodes, which the integrators and interpolants share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from ...arrays import Array


@dataclass(frozen=True, eq=False)
class ChebyshevBasis:
    """Interpolation at `nodes` in [-1, 1]."""

    nodes: Array

    @cached_property
    def to_coefficients(self) -> Array:
        """The matrix that maps values at the nodes to the coefficients of a Chebyshev series."""
        return np.linalg.inv(chebyshev.chebvander(self.nodes, len(self.nodes) - 1))

    @cached_property
    def weights(self) -> Array:
        """The Clenshaw-Curtis weights, which integrate the interpolant over [-1, 1].

        The integral of the Chebyshev polynomial Tₙ is 2 / (1 − n²) for even n, and 0 for odd n.
        """
        return (2 / (1 - np.arange(0, len(self.nodes), 2) ** 2)) @ self.to_coefficients[::2]

    def error(self, values: Array) -> Array:
        """The size of the last two coefficients, for values with the nodes on the first axis."""
        return np.abs(np.tensordot(self.to_coefficients[-2:], values, 1)).sum(axis=0)


def panel_nodes(left: Array | float, right: Array | float, nodes: Array) -> Array:
    """Nodes in [-1, 1], moved to each panel `[left, right]`, along a new last axis."""
    left, right = np.asarray(left)[..., None], np.asarray(right)[..., None]
    return (left + right) / 2 + (right - left) / 2 * nodes
