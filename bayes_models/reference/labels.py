"""Coordinates for a mixture of K exchangeable components, which has K! copies of each mode.

One variable is put in rising order, so that the search and the proposal see one copy. Each draw is
then relabelled at random, before its density is evaluated. So the weights are right even if the
symmetry fails somewhere.
"""

import math
from dataclasses import replace

import numpy as np

from ..arrays import Array, Points
from ..graph.analysis.random_variables import has_components
from .coordinates import MIXTURE_LENGTHS, Coordinates
from .integrand import Integrand
from .supports import cut_by_transform

#: With two components, the search covers both copies.
_LEAST_COMPONENTS = 3
#: The draws of the prior at which relabelling must change the log density by no more than this
#: share, which allows for rounding.
_TESTED_DRAWS = 16
_ROUNDING = 1e-9
#: Equal values, as PyMC's start has, are moved so far apart, and no gap's logarithm passes this.
_GAP_OF_TIES = 0.1
_LARGEST_LOG_GAP = 50.0


class OrderedCoordinates(Coordinates):
    """Other coordinates, with one variable's replaced by its first and the log gaps."""

    def __init__(self, plain: Coordinates, name: str) -> None:
        vars(self).update(vars(plain))
        self._plain = plain
        self._columns = np.flatnonzero(np.array(plain.owners()) == name)
        self._name = name
        self.relative = frozenset(range(self.size))
        self.limits = plain.limits.copy()
        self.limits[:, self._columns[1:]] = [[-_LARGEST_LOG_GAP], [_LARGEST_LOG_GAP]]

    def inputs(self, u: Array) -> tuple[dict[str, Array], Array]:
        first, log_gaps = np.split(u[:, self._columns], [1], axis=1)
        plain = u.copy()
        plain[:, self._columns] = np.cumsum(np.hstack([first, np.exp(log_gaps)]), axis=1)
        inside = np.clip(plain, *self._plain.limits)
        points, log_jacobian = self._plain.inputs(inside)
        log_jacobian = log_jacobian + log_gaps.sum(axis=1) + math.lgamma(len(self._columns) + 1)
        return points, np.where((inside == plain).all(axis=1), log_jacobian, -np.inf)

    def position(self, points: Points, count: int) -> Array:
        u = self._plain.position(_relabelled(points, np.argsort(points[self._name], axis=1)), count)
        gaps = np.diff(u[:, self._columns], axis=1)
        u[:, self._columns[1:]] = np.log(np.where(gaps > 0, gaps, _GAP_OF_TIES))
        return np.clip(u, *self.limits)

    def ordered_columns(self) -> list[Array]:
        return [*self._plain.ordered_columns(), self._columns]

    def relabelled(self, u: Array) -> Array:
        return np.empty((0, len(u)))

    def shuffled(self, points: Points, rng: np.random.Generator) -> dict[str, Array]:
        return _relabelled(points, rng.random(points[self._name].shape).argsort(axis=1))


def with_ordered_labels(integrand: Integrand) -> Integrand | None:
    """The integrand in such coordinates, if it may be a mixture and shows that symmetry."""
    coordinates = integrand.coordinates
    density = coordinates.density
    owners = coordinates.owners()
    lengths = [length for length in MIXTURE_LENGTHS if length >= _LEAST_COMPONENTS]
    # A simplex has fewer coordinates than components. Means part the components best.
    names = [k for k in coordinates.components if density.start(k).shape == (owners.count(k),)]
    names = sorted(names, key=lambda name: density.transform(name) is not None)
    names = [name for name in names if owners.count(name) in lengths]
    if not names or not has_components(density.model):
        return None
    # A transform such as `ordered` tells the labels apart, though the density does not show that.
    cut = cut_by_transform(density)
    pinned_lengths = {length for name in cut for length in density.start(name).shape}
    names = [name for name in names if owners.count(name) not in pinned_lengths]
    u = coordinates.prior_draws(_TESTED_DRAWS)
    points, _ = coordinates.inputs(u)
    logps = integrand.at_inputs(points, len(u)).value
    if not np.isfinite(logps).any():
        return None
    for name in names:
        # A swap and a rotation generate every relabelling.
        labels = np.arange(owners.count(name))
        orders = (
            np.tile(order, (len(u), 1)) for order in (np.r_[1, 0, labels[2:]], np.roll(labels, 1))
        )
        others = (integrand.at_inputs(_relabelled(points, order), len(u)).value for order in orders)
        if all(np.allclose(other, logps, rtol=_ROUNDING) for other in others):
            return replace(integrand, coordinates=OrderedCoordinates(coordinates, name))
    return None


def _relabelled(points: Points, orders: Array) -> dict[str, Array]:
    """With each point's own order along every axis of that length, as a transition matrix needs."""
    count, length = orders.shape
    result = {}
    for name, values in points.items():
        for axis in range(1, values.ndim):
            if values.shape[axis] == length:
                shape = (count, *[1] * (axis - 1), length, *[1] * (values.ndim - axis - 1))
                values = np.take_along_axis(values, orders.reshape(shape), axis)
        result[name] = values
    return result
