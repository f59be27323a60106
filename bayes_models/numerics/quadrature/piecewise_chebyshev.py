"""A piecewise Chebyshev interpolant of a costly smooth function, over a parameter's whole range.

Polynomials are fitted outwards for as long as the function can be computed. Beyond, it is
continued by a straight line, but only if it has become one and no probe further out disagrees.
"""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from ...arrays import Array, Function
from ...errors import NumericalError
from ..transforms import Bounded, Sinh, Transform
from .chebyshev import panel_nodes

_DEGREE = 16
_NODES = chebyshev.chebpts2(_DEGREE + 3)
_REACH, _WIDEST, _NARROWEST, _MOST_TRIES = 46.0, 4.0, 1e-3, 200
_FIT, _STRAIGHT = 1e-9, 1e-6


class InterpolationError(NumericalError):
    """The function is known only between the two values in `known`, or nowhere."""

    def __init__(self, known: Array | None) -> None:
        self.known = known


@dataclass(frozen=True, eq=False)
class PiecewiseChebyshev:
    """Power-series `coefficients` between `edges`, which lie in the coordinate of `transform`.

    `slopes` has a row for each end: the slope beyond it in that coordinate, and in the value.
    """

    transform: Bounded | Sinh
    edges: Array
    coefficients: Array
    slopes: Array

    def at(self, x: Any, ops: ModuleType = np) -> Any:
        """The function's value, by NumPy or by a module with the same functions."""
        v = self.transform.inverse(x, ops)
        inside = ops.clip(v, self.edges[0], self.edges[-1])
        # A mask picks the panel, because PyTensor cannot vectorise every kind of indexing.
        cuts = np.concatenate([[-np.inf], self.edges[1:-1], [np.inf]])
        mask = (inside[..., None] > cuts[:-1]) & (inside[..., None] <= cuts[1:])
        left, right, first = (
            ops.sum(mask * column, axis=-1)
            for column in (self.edges[:-1], self.edges[1:], self.coefficients[:, 0])
        )
        rest = ops.sum(mask[..., None] * self.coefficients[:, 1:], axis=-2)
        z = (2 * inside - left - right) / (right - left)
        total = first + ops.sum(rest * z[..., None] ** np.arange(1.0, _DEGREE + 1), axis=-1)
        ends = zip(self.edges[[0, -1]], self.slopes, (ops.minimum, ops.maximum), strict=True)
        for edge, (by_coordinate, by_value), beyond in ends:
            total = total + by_coordinate * beyond(v - edge, 0)
            total = total + by_value * beyond(x - self.transform.forward(edge), 0)
        return total


def fit_piecewise(function: Function, bounds: Bounded) -> PiecewiseChebyshev:
    """Interpolate a logarithm, which is NaN where it cannot be computed."""
    # This coordinate is logarithmic towards each end of the range.
    transform = Sinh() if bounds.whole_line else bounds
    # Close to a bound other than zero, doubles are too sparse to be a panel's nodes.
    lowest, highest = np.clip(np.add(bounds.limits, [8, -8]), -_REACH, _REACH)
    probes = transform.forward(np.arange(lowest, highest, 0.3))
    values = np.concatenate([function(part) for part in np.array_split(probes, 20) if len(part)])
    if not np.isfinite(values).any():
        raise InterpolationError(None)
    origin = min(transform.inverse(probes[np.isfinite(values)]), key=abs)

    below, above = (_fit_panels(function, transform, origin, end) for end in (lowest, highest))
    panels = [*below[::-1], *above]
    if not panels:
        raise InterpolationError(None)
    edges = np.array([left for left, _, _ in panels] + [panels[-1][1]])
    table = PiecewiseChebyshev(
        transform, edges, np.array([row for _, _, row in panels]), np.zeros((2, 2))
    )
    result = replace(table, slopes=np.array([_end_slopes(table, side) for side in (0, 1)]))

    with np.errstate(invalid="ignore"):
        found = result.at(probes)
        agrees = np.abs(found - values) <= 1e-5 * (1 + np.abs(found))
    underflowed = (values == -np.inf) & (found < table.at(transform.forward(origin)) - 15)
    if np.isnan(result.slopes).any() or not np.all(agrees | underflowed | np.isnan(values)):
        raise InterpolationError(transform.forward(edges[[0, -1]]))
    return result


def _fit_panels(
    function: Function, transform: Transform, start: float, end: float
) -> list[tuple[float, float, Array]]:
    """Panels from `start` towards `end`, each as its two edges and its coefficients."""
    panels, width = [], _WIDEST / 2
    for _ in range(_MOST_TRIES):
        if min(width, abs(end - start)) < _NARROWEST:
            break
        stop = start + np.clip(end - start, -width, width)
        left, right = sorted((start, stop))
        x = transform.forward(panel_nodes(left, right, _NODES))
        values, error = function(x), np.inf
        if np.isfinite(values).all():
            # Rounding has moved the nodes, so the fit is to where they really are.
            z = (2 * transform.inverse(x) - left - right) / (right - left)
            series = chebyshev.chebfit(z, values, _DEGREE)
            error = max(np.abs(series[-2:]).sum(), *np.abs(chebyshev.chebval(z, series) - values))
        if error <= _FIT:
            powers = chebyshev.cheb2poly(series)
            panels.append((left, right, np.pad(powers, (0, _DEGREE + 1 - len(powers)))))
            start, width = stop, min(2 * width, _WIDEST)
        else:
            width /= 4
    return panels


def _end_slopes(table: PiecewiseChebyshev, side: int) -> Array:
    """The straight line that the table ends in, in the coordinate or else in the value."""
    transform, edge = table.transform, table.edges[-side]
    if np.ptp(table.edges) < 2:
        return np.full(2, np.nan)
    unbounded = np.isinf(transform.support[side])
    for kind, window in [(0, 2.0), (1, 0.3)][: 1 + unbounded]:
        x = transform.forward(edge + (-1) ** side * np.linspace(0, window, 30))
        along, values = (transform.inverse(x), x)[kind], table.at(x)
        slope = (values[-1] - values[0]) / (along[-1] - along[0])
        if np.abs(values - values[0] - slope * (along - along[0])).max() <= _STRAIGHT * window / 2:
            return slope * np.eye(2)[kind]
    return np.full(2, np.nan)
