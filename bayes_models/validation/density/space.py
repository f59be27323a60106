"""A model's parameter space, in which `check_density` chooses points and moves between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...arrays import Array, DataLike, Points
from ...distributions import Layout
from ...graph.joint_density import JointDensity, PointFunction
from ...graph.log_density import labels_of
from ...reference.coordinates import Coordinates

#: A point is ranked this many rounding errors below its log density, so that noise is no peak.
_ROUNDING_ERRORS = 10
#: The operations that one search may spend on the density: about a second.
_OPERATIONS = 2e8
#: A point is outside the model's bounds if its coordinates give it back with a larger error.
_ROUND_TRIP_ERROR = 1e-6


class Space:
    """The discrete variables, and unconstrained coordinates u for the continuous ones."""

    def __init__(self, density: JointDensity) -> None:
        self.density = density
        self.discrete = [name for name, given in density.inputs.items() if given.dtype == "int64"]
        self.continuous = [name for name in density.inputs if name not in self.discrete]
        self.coordinates = Coordinates(density, self.continuous)

    def position(self, points: Points) -> Array:
        """The coordinates of these points. Those outside the model's bounds have no true ones."""
        return self.coordinates.position(self.density.to_inputs(points), count_of(points))

    def at(self, u: Array, discrete: Points) -> dict[str, Array]:
        """The points at these coordinates, with the discrete values of one point or of as many."""
        inputs, _ = self.coordinates.inputs(self._clipped(u))
        values = self.density.to_values(inputs) | self._repeated(discrete, len(u))
        return {name: values[name] for name in self.density.inputs}

    def log_density(self, u: Array, discrete: Points) -> Array:
        """The log density of u, which unlike that of the values has no pole at a bound."""
        inputs, log_jacobian = self.coordinates.inputs(self._clipped(u))
        [logp] = self._lower_bound(inputs | self._repeated(discrete, len(u)), len(u))
        total = logp + log_jacobian
        return np.where(np.isfinite(total), total, -np.inf)

    def affordable(self, least: int, most: int) -> int:
        """How many evaluations of the density a search may make."""
        return int(np.clip(_OPERATIONS / max(self._lower_bound.cost, 1), least, most))

    def log_prior(self, name: str, points: Points) -> Array:
        """A discrete variable's own term: a column for each component, or one for them all."""
        [logp] = self._priors[name](self.density.to_inputs(points))
        return np.nan_to_num(logp, nan=-np.inf, neginf=-np.inf).reshape(len(logp), -1)

    def labels(self, name: str, points: Points) -> list[str]:
        """A label for each component of a variable."""
        axes = labels_of(self.density.model, name, points[name].shape[1:])
        return Layout(axes).rows(name)

    @cached_property
    def _lower_bound(self) -> PointFunction:
        """The log density, less a multiple of its rounding error."""
        total = self.density.total(self.density.terms)
        rounding = _ROUNDING_ERRORS * self.density.rounding_error(total)
        return self.density.function([total - rounding], few=True)

    @cached_property
    def _priors(self) -> dict[str, PointFunction]:
        terms = self.density.terms
        return {name: self.density.function([terms[name]], few=True) for name in self.discrete}

    def _clipped(self, u: Array) -> Array:
        return np.clip(u, *self.coordinates.limits.clip(-1e300, 1e300)) if u.size else u

    def _repeated(self, points: Points, count: int) -> dict[str, Array]:
        return {
            name: np.broadcast_to(points[name], (count, *points[name].shape[1:])).copy()
            for name in self.discrete
        }


@dataclass(frozen=True, eq=False)
class Path:
    """A line from `start`, at 0, to `end`, at 1. All along it the discrete values are `end`'s.

    It is straight in the coordinates `u` of its ends, so that it crosses the orders of magnitude
    of a scale evenly. If an end is outside the model's bounds, it is straight in the values.
    """

    space: Space
    start: Points
    end: Points
    u: Array | None

    @classmethod
    def between(cls, space: Space, start: Points, end: Points) -> Self:
        ends = joined([start, end])
        u = space.position(ends)
        again = space.at(np.nan_to_num(u), ends)
        inside = all(
            np.allclose(again[k], ends[k], rtol=_ROUND_TRIP_ERROR, atol=1e-300) for k in ends
        )
        return cls(space, start, end, u if inside else None)

    def at(self, fractions: DataLike) -> dict[str, Array]:
        shares = np.asarray(fractions, dtype=float)
        if self.u is not None:
            return self.space.at(self.u[0] + np.outer(shares, self.u[1] - self.u[0]), self.end)
        points = take(self.end, [0] * len(shares))
        for name in self.space.continuous:
            step = np.multiply.outer(shares, self.end[name][0] - self.start[name][0])
            points[name] = self.start[name] + step
        return points


def take(points: Points, rows: Sequence[int] | Array) -> dict[str, Array]:
    return {name: values[np.asarray(rows)] for name, values in points.items()}


def joined(parts: Sequence[Points]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def count_of(points: Points) -> int:
    return len(next(iter(points.values())))
