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

#: Enough for a smooth integrand's Chebyshev coefficients to die away, which shows the error.
NODES_PER_PANEL = 17
#: The end nodes lie inside a panel by this fraction of its half-width. They then see a jump
#: wherever it lies, unless it lies on an end, where it is harmless.
_END_INSET = 1e-11
_BASIS = ChebyshevBasis(chebyshev.chebpts2(NODES_PER_PANEL) * (1 - _END_INSET))
#: A round cuts panels in four, so this many rounds narrow one by 1e24, more than a double resolves.
_MOST_ROUNDS = 40
#: A round cuts at most this many panels of an integral, or half of its first panels if that is
#: more. All the integrals get as many cuts as the worst, so this bounds the work.
_MOST_SPLITS = 24
#: Rounding noise does not shrink with the panels. So an error that has not halved in this many
#: rounds is taken for noise, and accepted.
_PATIENCE = 4

# The rows of an array of panels, whose shape is `(row, panel, *shape)`.
_LEFT, _RIGHT, _VALUE, _SIZE, _ERROR = range(5)


@dataclass(frozen=True)
class AdaptiveIntegral:
    """The integral of a function, that of its absolute value, and an estimate of the error."""

    value: Array
    size: Array
    error: Array


def integrate(
    function: Callable[[Array], Array],
    edges: Array,
    knots: Iterable[Array] = (),
    tolerance: float = 1e-10,
) -> AdaptiveIntegral:
    """Integrate between the first and last of `edges`, which has the shape `(edge, *shape)`.

    `function` maps `(node, *shape)` arrays to the like. `knots` are its known kinks and jumps.
    """
    panels = _panels(function, edges[:-1], edges[1:])
    for knot in knots:
        panels = _cut_at(function, panels, np.clip(knot, edges[0], edges[-1]))

    most_splits = max(_MOST_SPLITS, len(edges) // 2)
    errors = []
    while True:
        value, size, error = panels[_VALUE:].sum(axis=1)
        errors.append(error)
        unfinished = error > tolerance * size
        if len(errors) > _PATIENCE:
            unfinished &= error < errors[-1 - _PATIENCE] / 2
        if not unfinished.any() or len(errors) > _MOST_ROUNDS:
            return AdaptiveIntegral(value, size, error)
        # A panel is worth cutting if it holds a quarter of an even share of the error.
        worth_cutting = (panels[_ERROR] > error / most_splits / 4) & unfinished
        count = np.clip(worth_cutting.sum(axis=0).max(), 1, most_splits)
        panels = _quarter_worst(function, panels, count)


def _cut_at(function: Callable[[Array], Array], panels: Array, knot: Array) -> Array:
    """The panels, with the one that holds each integral's knot cut in two there."""
    holds = (panels[_LEFT] <= knot) & (knot <= panels[_RIGHT]) & (panels[_LEFT] < panels[_RIGHT])
    left, right = _remove(panels, holds.argmax(axis=0)[None])
    knot = np.broadcast_to(knot, left.shape)
    halves = _panels(function, np.concatenate([left, knot]), np.concatenate([knot, right]))
    return np.concatenate([panels, halves], axis=1)


def _quarter_worst(function: Callable[[Array], Array], panels: Array, count: int) -> Array:
    """The panels, with the `count` of each integral that have the largest errors cut in four."""
    worst = np.argsort(panels[_ERROR], axis=0)[-count:]
    left, right = _remove(panels, worst)
    cuts = np.linspace(left, right, 5)
    quarters = _panels(function, np.concatenate(cuts[:-1]), np.concatenate(cuts[1:]))
    return np.concatenate([panels, quarters], axis=1)


def _panels(function: Callable[[Array], Array], left: Array, right: Array) -> Array:
    """Each panel's two ends, then its contribution to the three parts of an `AdaptiveIntegral`."""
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
    left, right = np.take_along_axis(panels[[_LEFT, _RIGHT]], which[None], axis=1)
    np.put_along_axis(panels, which[None], 0, axis=1)
    return left, right
