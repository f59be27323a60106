"""Quadrature rules with few nodes (midpoint and Gauss), which become a mixture's weights."""

import numpy as np
from scipy import linalg

from ...arrays import Array
from ...errors import NumericalError
from .log_density import DEPTH, LogDensityInterpolant

#: The first midpoint rule has at most this step and at least this many nodes. It is only a start,
#: since the step is then halved until the rule converges.
_FIRST_STEP = 0.3
_FEWEST_NODES = 16
#: A rule that needs this many nodes is not converging geometrically.
_MOST_NODES = 2**16
#: A rule's total cannot be held to less than this multiple of the interpolant's own error.
_ERROR_MULTIPLE = 10


def midpoints(
    curve: LogDensityInterpolant, *, depth: float = DEPTH, tolerance: float = 1e-14
) -> tuple[Array, Array]:
    """Evenly spaced nodes with their weights, for the density of a spread.

    The midpoint rule converges geometrically here, because every integrand is smooth and is
    either even in the spread or negligible at the ends. So halving the step squares the error.
    """
    nodes, _ = curve.rule()
    values = curve.log_density(nodes)
    alive = nodes[values > values.max() - depth]
    # A density that is alive at its first node reaches down to a spread of zero.
    start = 0.0 if alive[0] == nodes[0] else alive[0]
    end = alive[-1]
    count = max(_FEWEST_NODES, int((end - start) / _FIRST_STEP))
    # Once a rule's error is the root of the tolerance, the next rule meets the tolerance.
    allowed = max(np.sqrt(tolerance), _ERROR_MULTIPLE * curve.error)
    converged = False
    while count < _MOST_NODES:
        step = (end - start) / count
        positions = start + step * (np.arange(count) + 0.5)
        weights = step * np.exp(curve.log_density(positions))
        if converged:
            return positions[weights > 0], weights[weights > 0] / weights.sum()
        converged = abs(weights.sum() - 1) < allowed
        count *= 2
    raise NumericalError("The posterior of the spread could not be integrated. Check the data.")


def gauss(nodes: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """The rule of `count` nodes that matches the most moments of this one, by Lanczos' method.

    That gives the tridiagonal Jacobi matrix of the orthogonal polynomials. Its eigenvalues are the
    nodes, and the squares of its eigenvectors' first entries are the weights (Golub and Welsch).
    """
    centre = weights @ nodes
    nodes = nodes - centre
    basis = [np.sqrt(weights)]
    diagonal = []
    off_diagonal = []
    for _ in range(count):
        vector = nodes * basis[-1]
        diagonal.append(vector @ basis[-1])
        known = np.array(basis)
        # A second pass of Gram-Schmidt removes what rounding left after the first.
        for _ in range(2):
            vector -= known.T @ (known @ vector)
        off_diagonal.append(np.linalg.norm(vector))
        basis.append(vector / off_diagonal[-1])
    roots, vectors = linalg.eigh_tridiagonal(diagonal, off_diagonal[:-1])
    return centre + roots, vectors[0] ** 2


def gauss_even(nodes: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """`gauss` for integrands that are even, which need only the even moments."""
    squares, masses = gauss(nodes**2, weights, count)
    return np.sqrt(squares), masses
