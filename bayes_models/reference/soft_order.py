"""Coordinates for an ordered vector that equal its components wherever those lie well apart.

The usual coordinates are the first component and the logarithms of the gaps. If one component is
vague and the next is precise, as a mixture's means are in its lesser modes, the density then lies
on a thin curve that no proposal fits. Here each component is a smooth maximum of its coordinate
and the component before it:

    xₖ = xₖ₋₁ + s log(1 + exp((uₖ − xₖ₋₁) / s))
"""

import numpy as np
from scipy import special

from ..arrays import Array, Points
from ..numerics.optimize.modes import Mode
from ..numerics.transforms import LINEAR_LIMIT
from .coordinates import Coordinates

#: Below this t, log(1 + exp(t)) is exp(t) to a double's precision, and may underflow.
_EXPONENTIAL_BELOW = -37


class SoftOrderCoordinates(Coordinates):
    """Other coordinates, with the log gaps of their ordered vectors replaced.

    Each vector's softness s is the least sd of its components at a mode.
    """

    def __init__(self, plain: Coordinates, mode: Mode) -> None:
        vars(self).update(vars(plain))
        self._plain = plain
        self._vectors = [(columns, _least_sd(mode, columns)) for columns in plain.ordered_columns()]
        self.typical_point = None
        self.limits = plain.limits.copy()
        for columns, _ in self._vectors:
            self.limits[:, columns[1:]] = [[-LINEAR_LIMIT], [LINEAR_LIMIT]]

    @np.errstate(all="ignore")
    def inputs(self, u: Array) -> tuple[dict[str, Array], Array]:
        plain = u.copy()
        log_jacobian = np.zeros(len(u))
        for (first, *later), softness in self._vectors:
            component = u[:, first]
            for k in later:
                t = (u[:, k] - component) / softness
                log_softplus = np.where(t < _EXPONENTIAL_BELOW, t, np.log(np.logaddexp(0, t)))
                plain[:, k] = np.log(softness) + log_softplus
                log_jacobian += special.log_expit(t) - plain[:, k]
                component = component + np.exp(plain[:, k])
        inside = np.clip(plain, *self._plain.limits)
        points, more = self._plain.inputs(inside)
        return points, np.where((inside == plain).all(axis=1), log_jacobian + more, -np.inf)

    def position(self, points: Points, count: int) -> Array:
        return self.from_plain(self._plain.position(points, count))

    def from_plain(self, plain: Array) -> Array:
        """These coordinates of the points that have those `(point, coordinate)` values."""
        u = plain.copy()
        for columns, softness in self._vectors:
            gaps = np.exp(plain[:, columns[1:]])
            components = plain[:, columns[:1]] + gaps.cumsum(axis=1)
            u[:, columns[1:]] = components + softness * np.log(-np.expm1(-gaps / softness))
        return np.clip(u, *self.limits)

    def shuffled(self, points: Points, rng: np.random.Generator) -> dict[str, Array]:
        return self._plain.shuffled(points, rng)

    def ordered_columns(self) -> list[Array]:
        return []


def _least_sd(mode: Mode, columns: Array) -> float:
    """Among the components of the vector that has these coordinates, to first order."""
    slopes = np.append(1, np.exp(mode.centre[columns[1:]]))
    steps = np.cumsum(slopes[:, None] * mode.basis[columns], axis=0)
    return float(np.linalg.norm(steps, axis=1).min())
