"""The marginals and the joint distribution that a grid describes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from ..arrays import Array, DataLike, Points
from ..numerics.grid_quadrature import Axis, Grid
from ..numerics.transforms import Bounded, Coordinates
from .marginals import Marginal


@dataclass(frozen=True, eq=False)
class GridMarginal(Marginal):
    """The component that a grid's first axis stands for. Its CDF's error is absolute."""

    bounds: Bounded
    origin: float
    axis: Axis
    nodes: Array
    weights: Array
    cumulative: BSpline

    @classmethod
    def of(cls, grid: Grid, bounds: Bounded) -> "GridMarginal":
        weights, nodes, spline = grid.leading(1), grid.nodes[0], grid.first_cdf
        cumulative = BSpline(spline.t, spline.c / spline(nodes[-1]), spline.k)
        origin, axis = grid.frame.origin[0], grid.frame.axes[0]
        return cls(bounds, origin, axis, nodes, weights / weights.sum(), cumulative)

    @property
    def smallest_tail(self) -> float:
        return 1e-7

    def mean(self) -> Any:
        centre = np.float64(self.bounds.value(np.array(self.origin)))
        return centre + self._moment(centre, 1)

    def var(self) -> Any:
        if not np.isfinite(mean := self.mean()):
            return np.abs(mean)
        return self._moment(mean, 2)

    def support(self) -> tuple[Any, Any]:
        return self.bounds.lower, self.bounds.upper

    @np.errstate(over="ignore")
    def plausible_range(self, tail: float) -> tuple[Any, Any]:
        # The weights keep their digits in the tails, where the interpolated CDF does not.
        below, above = (np.cumsum(w) < tail / 10 for w in (self.weights, self.weights[::-1]))
        ends = np.clip([below.sum() - 2, len(above) + 1 - above.sum()], 0, len(above) - 1)
        lower, upper = self.bounds.value(self.origin + self.axis.value(self.nodes[ends]))
        return lower, upper

    def logpdf(self, x: DataLike) -> Any:
        u = self.bounds.position(self._broadcast(x))
        with np.errstate(all="ignore"):
            w = self.axis.position(u - self.origin)
            slope = self.axis.log_det_jacobian(u - self.origin) - self.bounds.log_det_jacobian(u)
            values = np.log(np.maximum(self.cumulative(w, nu=1), 0)) + slope
        return np.where((w < self.nodes[0]) | (w > self.nodes[-1]), -np.inf, values)[()]

    def cdf(self, x: DataLike) -> Any:
        w = self.axis.position(self.bounds.position(self._broadcast(x)) - self.origin)
        return np.clip(self.cumulative(np.clip(w, *self.nodes[[0, -1]])), 0, 1)[()]

    def sf(self, x: DataLike) -> Any:
        return 1 - self.cdf(x)

    def _quantile(self, tail: Array, upper: Array) -> Array:
        return self._value(_bisect(self.cumulative, np.where(upper, 1 - tail, tail), self.nodes))

    def _value(self, w: Array) -> Array:
        return self.bounds.value(np.clip(self.origin + self.axis.value(w), *self.bounds.limits))

    def _moment(self, centre: float, power: int) -> float:
        """The mean of (x − centre) to this power, one side at a time."""
        distance = self._value(self.nodes) - centre
        below, above = distance < 0, distance > 0
        size = self.weights @ np.abs(distance) ** power
        lower = _one_side(-distance[below][::-1], self.weights[below][::-1], power, size)
        return (-1) ** power * lower + _one_side(distance[above], self.weights[above], power, size)


def _one_side(distance: Array, weights: Array, power: int, size: float) -> float:
    """The sum of weights × distance**power, over nodes that run outwards.

    If that has not settled where the grid ends, a power-law tail is summed on, to a number or to
    infinity. Any other tail gives NaN.
    """
    terms = weights * distance**power
    remaining = np.cumsum(weights[::-1])[::-1]
    # Further out than these, the grid's other axes may have cut the weights short.
    near, middle, far = (int(np.sum(remaining > level)) for level in (1e-6, 3e-8, 1e-9))
    if terms[np.sum(remaining > 1e-12) :].sum() <= 1e-5 * size:
        return float(terms.sum())
    if not 0 < near < middle < far < len(distance) - 1:
        return np.nan
    logs = np.log(distance)
    at = np.array([near, middle, far])
    log_density = np.log(2 * weights[at] / (logs[at + 1] - logs[at - 1]))
    inner, outer = -np.diff(log_density) / np.diff(logs[at])
    if abs(inner - outer) > 0.02 * outer:
        return np.nan
    if outer < power + 0.02:
        return np.inf
    beyond = np.exp(log_density[-1] + power * logs[far]) / (outer - power)
    return float(terms[:far].sum() + terms[far] / 2 + beyond)


@dataclass(frozen=True, eq=False)
class GridJoint:
    """All the variables at once. `components` says which columns of x each one owns."""

    grid: Grid
    coordinates: Coordinates
    log_density: Callable[[Array], Array]
    components: dict[str, Array]

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(self.components)

    def logpdf(self, points: Points) -> Array:
        return self.log_density(self._columns(points)) - self.grid.log_normalizer

    def pit(self, points: Points) -> dict[str, Array]:
        w = self.grid.frame.position(self.coordinates.backward(self._columns(points)))
        scores = np.stack([self.grid.conditional_cdf(w[:, : k + 1]) for k in range(w.shape[1])], 1)
        owners = np.array([k for b in self.coordinates.blocks for k in b.components[: b.size]])
        return {name: scores[:, np.isin(owners, own)] for name, own in self.components.items()}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        w = np.empty((size, 0))
        for nodes in self.grid.nodes:

            def cdf(last: Array, before: Array = w) -> Array:
                return self.grid.conditional_cdf(np.column_stack([before, last]))

            w = np.column_stack([w, _bisect(cdf, rng.random(size), nodes)])
        u = np.clip(self.grid.frame.value(w), *self.coordinates.limits)
        x, _ = self.coordinates.forward(u)
        return {name: x[:, own] for name, own in self.components.items()}

    def _columns(self, points: Points) -> Array:
        return np.hstack([points[name].reshape(len(points[name]), -1) for name in self.components])


def _bisect(cdf: Callable[[Array], Array], target: Array, nodes: Array) -> Array:
    """Bisection, because an interpolated CDF wavers in its far tails."""
    low, high = np.full(target.shape, nodes[0]), np.full(target.shape, nodes[-1])
    for _ in range(42):
        middle = (low + high) / 2
        low, high = np.where(cdf(middle) < target, (middle, high), (low, middle))
    return (low + high) / 2
