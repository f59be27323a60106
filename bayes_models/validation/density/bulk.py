"""Finds where a posterior's mass is, in whatever units, from values of its density alone.

Far from there a log density is so large that its rounding error hides a real gap. Any typical point
serves, so a move must gain much. That also keeps the search out of the neck of a funnel.
"""

from contextlib import suppress

import numpy as np
from pymc.logprob.transforms import SimplexTransform
from scipy import optimize

from ...arrays import Array, Points
from .space import Space, take

#: The least gain, in nats, for which the search moves: that of two sds of a normal distribution.
_LEAST_GAIN = 2
#: A sweep moves along every direction once. Any typical point serves, so a few are enough.
_MOST_SWEEPS = 8
#: The evaluations for the whole search, if the density is costly and if it is cheap.
_EVALUATIONS = (200, 2000)
#: A longer vector moves only as a whole, since each direction takes about 20 evaluations.
_MOST_COMPONENTS = 12
#: The steps of a whole number. A model may hold an array of that length, so they end at a million.
INTEGER_STEPS = np.outer([-1, 1], 2 ** np.arange(21)).ravel()
#: The steps of a coordinate in search of any density at all, up to 1e15.
_LEAPS = np.outer([-1, 1], 4.0 ** np.arange(26)).ravel()
#: Steps by factors of 4 reach scales from 1e-18 to 1e18.
_SCALE_STEPS = 30
#: Brent's search along one direction. Its tolerance is relative to the step, and is fine because a
#: mode may lie a million sds from the start.
_LINE_SEARCH = {"xtol": 1e-6, "maxiter": 40}
#: Stands for an infinite loss. Brent's search multiplies losses by steps, which must not overflow.
_LARGEST_LOSS = np.finfo(float).max ** 0.5


class _OutOfEvaluations(Exception):
    """Ends the search where it stands."""


def find_bulk(space: Space, start: Points) -> tuple[Points, Array]:
    """A point near a mode, and about each coordinate's sd there given the others."""
    search = _BulkSearch(space, start)
    directions = _directions(space)
    with suppress(_OutOfEvaluations):
        for _ in range(_MOST_SWEEPS):
            before = search.logp
            origin = search.u
            for name in space.discrete:
                search.move_integers(name)
            for direction in directions:
                search.move_along(direction)
            if not search.logp > before:
                break
            # As in Powell's method, the sweep's whole move follows a ridge.
            search.move_along(search.u - origin)
    scales = np.zeros(space.coordinates.size)
    for direction in directions:
        # A step that moves n coordinates costs n times what it costs each, so it is √n shorter.
        scales += direction * search.scale_along(direction) * np.sqrt(direction.sum())
    return space.at(search.u[None], search.point), scales


def _directions(space: Space) -> list[Array]:
    """Vectors of zeros and ones, which between them move each coordinate once."""
    size = space.coordinates.size
    lengths = []
    for name, columns in space.coordinates.components.items():
        # The last component of a simplex has no coordinate.
        simplex = isinstance(space.density.transform(name), SimplexTransform)
        lengths.append(columns[..., 1:].size if simplex else columns.size)
    blocks = np.split(np.arange(size), np.cumsum(lengths, dtype=int))
    groups = [
        group
        for block in blocks
        for group in (block[:, None] if len(block) <= _MOST_COMPONENTS else [block])
    ]
    return [1.0 * np.isin(np.arange(size), group) for group in groups]


class _BulkSearch:
    """The best point so far: its coordinates `u`, and the discrete values in `point`."""

    def __init__(self, space: Space, start: Points) -> None:
        self.space = space
        self.point = dict(start)
        self.u = space.position(start)[0]
        self.logp = self._at(self.u)
        self.evaluations_left = space.affordable(*_EVALUATIONS)

    def move_along(self, direction: Array) -> None:
        if not direction.any():
            return
        if self.logp == -np.inf:
            self._enter_support(direction)
            return

        def loss(step: float) -> float:
            self._spend(1)
            return min(-self._at(self.u + step * direction), _LARGEST_LOSS)

        best = optimize.minimize_scalar(loss, options=dict(_LINE_SEARCH))
        # It gives NaN where the density is flat.
        if np.isfinite(best.x) and -best.fun > self.logp + _LEAST_GAIN:
            self.u = self.u + best.x * direction
            self.logp = self._at(self.u)

    def move_integers(self, name: str) -> None:
        """Add the best of the steps to all of a discrete variable, for as long as that gains."""
        while True:
            self._spend(len(INTEGER_STEPS))
            points = take(self.point, [0] * len(INTEGER_STEPS))
            points[name] = np.add.outer(INTEGER_STEPS, self.point[name][0])
            logps = self.space.log_density(np.tile(self.u, (len(INTEGER_STEPS), 1)), points)
            if not logps.max() > self.logp + _LEAST_GAIN:
                return
            self.point = take(points, [int(logps.argmax())])
            self.logp = logps.max()

    def scale_along(self, direction: Array) -> float:
        """A step that lowers the log density by about one nat, or 1 if none does."""

        def is_short(step: float) -> bool:
            sides = self._at(self.u - step * direction), self._at(self.u + step * direction)
            return max(sides) > self.logp - 1

        step = 1.0
        growing = is_short(step)
        for _ in range(_SCALE_STEPS):
            step *= 4 if growing else 1 / 4
            if is_short(step) != growing:
                return step / 2 if growing else 2 * step
        return 1.0

    def _enter_support(self, direction: Array) -> None:
        """The data may rule out all that is near the start, as for the upper end of a uniform."""
        self._spend(len(_LEAPS))
        tried = self.u + np.outer(_LEAPS, direction)
        logps = self.space.log_density(tried, self.point)
        if logps.max() > self.logp:
            self.u = tried[logps.argmax()]
            self.logp = logps.max()

    def _at(self, u: Array) -> float:
        return float(self.space.log_density(u[None], self.point)[0])

    def _spend(self, evaluations: int) -> None:
        self.evaluations_left -= evaluations
        if self.evaluations_left < 0:
            raise _OutOfEvaluations
