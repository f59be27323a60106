"""One component of a variable, as a distribution over numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, DataLike
from ..distributions import Variable
from ..errors import InputError


@dataclass(frozen=True, eq=False)
class Component:
    label: str
    name: str
    at: tuple[int, ...]
    marginal: Any

    def __call__(self, method: str, x: DataLike) -> Array:
        """A method of the marginal, on a one-dimensional array."""
        with np.errstate(all="ignore"):
            if self.at and hasattr(self.marginal, "take"):
                return getattr(self.marginal.take(self.at), method)(x)
            values = getattr(self.marginal, method)(np.reshape(x, (-1, *[1] * len(self.at))))
        return values[:, *self.at]

    def support(self) -> tuple[float, float]:
        lower, upper = (np.asarray(end) for end in self.marginal.support())
        return float(lower[self.at if lower.ndim else ()]), float(
            upper[self.at if upper.ndim else ()]
        )

    def max_density(self, x: Array, density: Array) -> float:
        """The greatest `density` at the sorted points `x`, apart from its rise to any pole.

        A density may be infinite on the boundary, and that is all that a plot may cut off.
        """
        inner = np.where(np.isfinite(density), density, 0)
        for end, far, step in zip(self.support(), x[[-1, 0]], (1, -1), strict=True):
            if not np.isfinite(end):
                continue
            nearer, near = self("pdf", end + (far - end) * np.array([1e-12, 1e-9]))
            if nearer > 1.001 * near or nearer == np.inf:
                falling = np.logical_and.accumulate(np.diff(density[::step], append=0) <= 0)
                inner[::step][falling] = 0
        return float(inner.max())

    def span(self, tail: float = 0.001) -> Array:
        """Where the mass is, without tails so long that they would hide the rest."""
        low, first, third, high = self("ppf", [tail, 0.1, 0.9, 1 - tail])
        reach = 2 * (third - first)
        return np.array([max(low, first - reach), min(high, third + reach)])


def component_of(variables: Mapping[str, Variable], label: str | None) -> Component:
    """The component with this row label; by default, the first."""
    for name, variable in variables.items():
        if label is None or label in (rows := variable.rows(name)):
            position = 0 if label is None else rows.index(label)
            at = tuple(map(int, np.unravel_index(position, variable.shape)))
            return Component(label or variable.rows(name)[0], name, at, variable.marginal)
    some = [row for name, variable in variables.items() for row in variable.rows(name)[:3]]
    raise InputError(f"`component` must be a row's label, such as {some}, but it is {label!r}.")
