"""One component of a variable, as a distribution over numbers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, DataLike
from ..distributions import Variable
from ..distributions.marginals import Marginal
from ..errors import InputError

#: Two distances from a bound, as fractions of the plot's width, that are far too small to see.
_NEAR_A_BOUND = np.array([1e-12, 1e-9])
#: A bounded density is level between those two. One that rises by this factor has a pole.
_RISE_TO_A_POLE = 1.001


@dataclass(frozen=True, eq=False)
class Component:
    """The component `at` this index of the variable `name`, whose marginal covers them all."""

    label: str
    name: str
    at: tuple[int, ...]
    marginal: Marginal

    def __call__(self, method: str, x: DataLike) -> Array:
        """A method of the marginal, on a one-dimensional array."""
        with np.errstate(all="ignore"):
            if self.at and hasattr(self.marginal, "take"):
                return getattr(self.marginal.take(self.at), method)(x)
            values = getattr(self.marginal, method)(np.reshape(x, (-1, *[1] * len(self.at))))
        return values[:, *self.at]

    def support(self) -> tuple[float, float]:
        ends = map(np.asarray, self.marginal.support())
        lower, upper = (float(end[self.at] if end.ndim else end) for end in ends)
        return lower, upper

    def max_density(self, x: Array, density: Array) -> float:
        """The greatest `density` at the sorted points `x`, apart from its rise to any pole.

        A density may be infinite on the boundary, and that is all that a plot may cut off.
        """
        inner = np.where(np.isfinite(density), density, 0)
        for end, far, step in zip(self.support(), x[[-1, 0]], (1, -1), strict=True):
            if not np.isfinite(end):
                continue
            nearer, near = self("pdf", end + (far - end) * _NEAR_A_BOUND)
            if nearer > _RISE_TO_A_POLE * near or nearer == np.inf:
                falling = np.logical_and.accumulate(np.diff(density[::step], append=0) <= 0)
                inner[::step][falling] = 0
        return float(inner.max())

    def span(self, tail: float = 0.001) -> Array:
        """Where the mass is, without tails so long that they would hide the rest."""
        low, lower_decile, upper_decile, high = self("ppf", [tail, 0.1, 0.9, 1 - tail])
        reach = 2 * (upper_decile - lower_decile)
        return np.array([max(low, lower_decile - reach), min(high, upper_decile + reach)])


def component_of(variables: Mapping[str, Variable], label: str | None) -> Component:
    """The component with this row label; by default, the first."""
    for name, variable in variables.items():
        rows = variable.rows(name)
        if label is None or label in rows:
            position = 0 if label is None else rows.index(label)
            at = tuple(map(int, np.unravel_index(position, variable.shape)))
            return Component(rows[position], name, at, variable.marginal)
    some = [row for name, variable in variables.items() for row in variable.rows(name)[:3]]
    raise InputError(f"`component` must be a row's label, such as {some}, but it is {label!r}.")
