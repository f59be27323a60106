"""Adaptive Clenshaw-Curtis quadrature of many one-dimensional integrals at once.

SciPy's adaptive rules share one subdivision among all integrands, so a thousand components with
a kink each would cost a million panels.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from ...arrays import Array
from .chebyshev import ChebyshevBasis

NODES_PER_PANEL = 17
# Nodes next to the ends see a jump wherever it lies, unless it lies on an end and is harmless.
_BASIS = ChebyshevBasis(chebyshev.chebpts2(NODES_PER_PANEL) * (1 - 1e-11))
_ROUNDS, _MOST_SPLITS = 40, 24


@dataclass(frozen=True)
class Integral:
    """The integral of a function, that of its absolute value, and an estimate of the error."""

    value: Array
    size: Array
    error: Array


def integrate(
    function: Callable[[Array], Array],
    edges: Array,
    knots: Iterable[Array] = (),
    tolerance: float = 1e-10,
) -> Integral:
    """Integrate between the first and last of `edges`, which has the shape `(edge, *shape)`.

    `function` maps `(node, *shape)` arrays to the like. `knots` are its known kinks and jumps.
    """
    panels = _panels(function, edges[:-1], edges[1:])
    for knot in knots:
        knot = np.clip(knot, edges[0], edges[-1])
        holds = (panels[0] <= knot) & (knot <= panels[1]) & (panels[0] < panels[1])
        left, right = _remove(panels, holds.argmax(axis=0)[None])
        knot = np.broadcast_to(knot, left.shape)
        halves = _panels(function, np.concatenate([left, knot]), np.concatenate([knot, right]))
        panels = np.concatenate([panels, halves], axis=1)

    history, most = [], max(_MOST_SPLITS, len(edges) // 2)
    while True:
        value, size, error = panels[2:].sum(axis=1)
        history.append(error)
        unfinished = error > tolerance * size
        if len(history) > 4:
            # Rounding noise does not shrink with the panels.
            unfinished &= error < history[-5] / 2
        if not unfinished.any() or len(history) > _ROUNDS:
            return Integral(value, size, error)
        count = ((panels[4] > error / most / 4) & unfinished).sum(axis=0).max()
        worst = np.argsort(panels[4], axis=0)[-np.clip(count, 1, most) :]
        left, right = _remove(panels, worst)
        cuts = np.linspace(left, right, 5)
        quarters = _panels(function, np.concatenate(cuts[:-1]), np.concatenate(cuts[1:]))
        panels = np.concatenate([panels, quarters], axis=1)


def _panels(function: Callable[[Array], Array], left: Array, right: Array) -> Array:
    """Each panel's two ends, then its contribution to the three parts of an `Integral`."""
    half = (right - left) / 2
    nodes = left + half + np.multiply.outer(_BASIS.nodes, half)
    values = function(nodes.reshape(-1, *left.shape[1:]))
    values = values.reshape(*nodes.shape[:2], *values.shape[1:])
    with np.errstate(invalid="ignore", over="ignore"):
        value, size = (np.tensordot(_BASIS.weights, v, 1) for v in (values, np.abs(values)))
        parts = np.where(half > 0, half * np.stack([value, size, _BASIS.error(values)]), 0)
    return np.stack(np.broadcast_arrays(left, right, *parts))


def _remove(panels: Array, which: Array) -> tuple[Array, Array]:
    """Empty these panels, and return where they lay."""
    left, right = np.take_along_axis(panels[:2], which[None], axis=1)
    np.put_along_axis(panels, which[None], 0, axis=1)
    return left, right
