"""A piecewise Chebyshev interpolant of a costly smooth function, over a parameter's whole range.

Polynomials are fitted outwards for as long as the function can be computed. Beyond, it is
continued by a straight line, but only if it has become one and no probe further out disagrees.
"""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from ...arrays import Array, Function
from ...errors import NumericalError
from ..transforms import Bounded, Operand, Sinh, Transform
from .chebyshev import panel_nodes

#: A smooth function needs few pieces at this degree, and a kink costs little to close in on.
_DEGREE = 16
#: Two more nodes than coefficients, so that the residuals test the fit.
_NODES = chebyshev.chebpts2(_DEGREE + 3)
#: The error allowed in a panel. The function is a logarithm, so this is a relative error.
_PANEL_TOLERANCE = 1e-9
#: The table ends at this coordinate, where the value or its distance from a bound is about 1e±20.
_REACH = 46.0
#: It also ends this far inside the transform's limits. Closer to a bound other than zero, doubles
#: are too sparse to be a panel's nodes.
_BOUND_MARGIN = 8
#: The widest panel, over which the value changes by a factor of about 50.
_WIDEST = 4.0
#: If a panel this narrow does not fit, the function is rough or undefined, and the table ends.
_NARROWEST = 1e-3
#: Panels tried in each direction, which bounds the calls of the costly function.
_MOST_TRIES = 200

#: The spacing of the probes, which test the finished table over the whole range.
_PROBE_STEP = 0.3
#: The probes are evaluated in this many parts, to bound the memory of one call.
_PROBE_PARTS = 20
#: The relative error allowed at a probe. It is above `_STRAIGHT`, since probes lie beyond the ends.
_PROBE_TOLERANCE = 1e-5
#: A probe of −inf is taken for underflow if the table there is this far below its value at the
#: origin, which is a factor of 3e-7.
_UNDERFLOW_DEPTH = 15

#: An end is straight if its departure from a chord is under this, for each unit of half its length.
_STRAIGHT = 1e-6
#: The lengths of that chord, in the coordinate: for a line in the coordinate, and for a line in the
#: value. The second is short because the value grows exponentially along it.
_COORDINATE_WINDOW = 2.0
_VALUE_WINDOW = 0.3
#: The points at which an end is compared with its chord.
_WINDOW_POINTS = 30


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

    def at(self, x: Operand, ops: ModuleType = np) -> Operand:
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


class _Panel(NamedTuple):
    """A power series on `[left, right]`, in a variable that runs from −1 to 1 there."""

    left: float
    right: float
    coefficients: Array


def fit_piecewise(function: Function, bounds: Bounded) -> PiecewiseChebyshev:
    """Interpolate a logarithm, which is NaN where it cannot be computed."""
    # This coordinate is logarithmic towards each end of the range.
    transform = Sinh() if bounds.whole_line else bounds
    inside_limits = np.add(bounds.limits, [_BOUND_MARGIN, -_BOUND_MARGIN])
    lowest, highest = np.clip(inside_limits, -_REACH, _REACH)
    probes = transform.forward(np.arange(lowest, highest, _PROBE_STEP))
    parts = np.array_split(probes, _PROBE_PARTS)
    values = np.concatenate([function(part) for part in parts if len(part)])
    if not np.isfinite(values).any():
        raise InterpolationError(None)
    origin = min(transform.inverse(probes[np.isfinite(values)]), key=abs)

    below, above = (_fit_panels(function, transform, origin, end) for end in (lowest, highest))
    panels = [*below[::-1], *above]
    if not panels:
        raise InterpolationError(None)
    edges = np.array([panel.left for panel in panels] + [panels[-1].right])
    coefficients = np.array([panel.coefficients for panel in panels])
    level_ended = PiecewiseChebyshev(transform, edges, coefficients, np.zeros((2, 2)))
    slopes = np.array([_end_slopes(level_ended, side) for side in (0, 1)])
    table = replace(level_ended, slopes=slopes)
    if np.isnan(slopes).any() or not _matches_probes(table, probes, values, origin):
        raise InterpolationError(transform.forward(edges[[0, -1]]))
    return table


@np.errstate(invalid="ignore")
def _matches_probes(table: PiecewiseChebyshev, probes: Array, values: Array, origin: Array) -> bool:
    """Whether the table has the function's `values`, wherever those could be computed."""
    found = table.at(probes)
    agrees = np.abs(found - values) <= _PROBE_TOLERANCE * (1 + np.abs(found))
    at_origin = table.at(table.transform.forward(origin))
    underflowed = (values == -np.inf) & (found < at_origin - _UNDERFLOW_DEPTH)
    return bool(np.all(agrees | underflowed | np.isnan(values)))


def _fit_panels(function: Function, transform: Transform, start: float, end: float) -> list[_Panel]:
    """Panels from `start` towards `end`. They widen after a success, and narrow after a failure."""
    panels = []
    width = _WIDEST / 2
    for _ in range(_MOST_TRIES):
        if min(width, abs(end - start)) < _NARROWEST:
            break
        stop = start + np.clip(end - start, -width, width)
        panel = _fit_panel(function, transform, *sorted((start, stop)))
        if panel is None:
            width /= 4
        else:
            panels.append(panel)
            start = stop
            width = min(2 * width, _WIDEST)
    return panels


def _fit_panel(
    function: Function, transform: Transform, left: float, right: float
) -> _Panel | None:
    """The polynomial between these coordinates, or `None` if none fits."""
    x = transform.forward(panel_nodes(left, right, _NODES))
    values = function(x)
    if not np.isfinite(values).all():
        return None
    # Rounding has moved the nodes, so the fit is to where they really are.
    z = (2 * transform.inverse(x) - left - right) / (right - left)
    series = chebyshev.chebfit(z, values, _DEGREE)
    residuals = np.abs(chebyshev.chebval(z, series) - values)
    if not max(np.abs(series[-2:]).sum(), *residuals) <= _PANEL_TOLERANCE:
        return None
    powers = chebyshev.cheb2poly(series)
    return _Panel(left, right, np.pad(powers, (0, _DEGREE + 1 - len(powers))))


def _end_slopes(table: PiecewiseChebyshev, side: int) -> Array:
    """The row of `slopes` for the lower (0) or upper (1) end. It is NaN if that end is curved."""
    if np.ptp(table.edges) < _COORDINATE_WINDOW:
        return np.full(2, np.nan)
    slope = _straight_slope(table, side, _COORDINATE_WINDOW, table.transform.inverse)
    if slope is not None:
        return np.array([slope, 0])
    if np.isinf(table.transform.support[side]):
        slope = _straight_slope(table, side, _VALUE_WINDOW, np.asarray)
        if slope is not None:
            return np.array([0, slope])
    return np.full(2, np.nan)


def _straight_slope(
    table: PiecewiseChebyshev, side: int, window: float, abscissa: Function
) -> float | None:
    """The slope against `abscissa(x)` over the last `window` of an end, if that is straight."""
    edge, inwards = (table.edges[-1], -1) if side else (table.edges[0], 1)
    x = table.transform.forward(edge + inwards * np.linspace(0, window, _WINDOW_POINTS))
    along = abscissa(x)
    values = table.at(x)
    slope = (values[-1] - values[0]) / (along[-1] - along[0])
    departure = np.abs(values - values[0] - slope * (along - along[0])).max()
    return slope if departure <= _STRAIGHT * window / 2 else None
