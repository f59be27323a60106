"""Quadrature rules with few nodes (midpoint and Gauss), which become a mixture's weights."""

import numpy as np
from scipy import linalg

from ...arrays import Array
from ...errors import NumericalError
from .log_density import DEPTH, LogDensityInterpolant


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
    start, end = (0.0 if alive[0] == nodes[0] else alive[0]), alive[-1]
    count, converged = max(16, int((end - start) / 0.3)), False
    while count < 2**16:
        step = (end - start) / count
        positions = start + step * (np.arange(count) + 0.5)
        weights = step * np.exp(curve.log_density(positions))
        if converged:
            return positions[weights > 0], weights[weights > 0] / weights.sum()
        converged = abs(weights.sum() - 1) < max(np.sqrt(tolerance), 10 * curve.error)
        count *= 2
    raise NumericalError("The posterior of the spread could not be integrated. Check the data.")


def gauss(nodes: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """The rule of `count` nodes that matches the most moments of this one, by Lanczos' method."""
    centre = weights @ nodes
    nodes, basis = nodes - centre, [np.sqrt(weights)]
    diagonal, beside = [], []
    for _ in range(count):
        vector = nodes * basis[-1]
        diagonal.append(vector @ basis[-1])
        known = np.array(basis)
        for _ in range(2):
            vector -= known.T @ (known @ vector)
        beside.append(np.linalg.norm(vector))
        basis.append(vector / beside[-1])
    roots, vectors = linalg.eigh_tridiagonal(diagonal, beside[:-1])
    return centre + roots, vectors[0] ** 2


def gauss_even(nodes: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """`gauss` for integrands that are even, which need only the even moments."""
    squares, masses = gauss(nodes**2, weights, count)
    return np.sqrt(squares), masses
