"""Changes of variables between unconstrained coordinates and a parameter's support.

They play the part of PyMC's transforms, in NumPy. Note the direction: `forward` goes from the
unconstrained coordinate to the parameter, as in a TensorFlow Probability bijector, and so is
PyMC's `backward`.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from scipy.special import expit, log_expit

from ..arrays import Array
from .optimize.roots import bracketed_roots

if TYPE_CHECKING:
    from pytensor.tensor.variable import TensorVariable

#: An array of numbers, or a symbolic one.
Operand = TypeVar("Operand", Array, "TensorVariable")

#: The largest size of a logarithmic coordinate. Squares of exp(±300) still fit in a double.
LOG_LIMIT = 300.0
#: The largest size of a coordinate on the whole line. Its square, too, fits in a double.
LINEAR_LIMIT = 1e100
#: How many doubles x stays away from a bound, so that rounding cannot put it on the bound.
_SPACINGS_FROM_BOUND = 4
#: In `MultiSinh`, log |x| grows in proportion to u up to about this u, and exponentially beyond.
#: So a mode's body is covered evenly, and even a power-law tail takes few steps.
_STRETCH = 4.0
#: Widens the bracket of `MultiSinh`'s root, which would be empty if the modes coincided.
_BRACKET_MARGIN = 1e-3
#: That root is found to this fraction of the narrowest mode's scale, which is nearly to rounding.
_ROOT_TOLERANCE = 1e-14


class Transform(ABC):
    """A bijection x = forward(u). A scalar one is increasing, and acts on each element."""

    @abstractmethod
    def forward(self, u: Array) -> Array: ...
    @abstractmethod
    def inverse(self, x: Array) -> Array: ...

    @abstractmethod
    def log_det_jacobian(self, u: Array) -> Array:
        """log |dx/du|."""

    @property
    def support(self) -> tuple[float, float]:
        """The bounds of x."""
        return -np.inf, np.inf

    @property
    def limits(self) -> Array:
        """The lowest and highest u at which a double can still tell x from its bound."""
        return np.array([-np.inf, np.inf])

    def resolution(self, u: Array) -> Array:
        """The least step in u that changes x in double precision."""
        slope = np.exp(self.log_det_jacobian(u))
        return np.spacing(np.abs(self.forward(u))) / slope + np.spacing(np.abs(u))


@dataclass(frozen=True)
class Chain(Transform):
    """The composition x = second(first(u))."""

    first: Transform
    second: Transform

    def forward(self, u: Array) -> Array:
        return self.second.forward(self.first.forward(u))

    def inverse(self, x: Array) -> Array:
        return self.first.inverse(self.second.inverse(x))

    def log_det_jacobian(self, u: Array) -> Array:
        return self.first.log_det_jacobian(u) + self.second.log_det_jacobian(self.first.forward(u))

    @property
    def support(self) -> tuple[float, float]:
        return self.second.support

    @property
    def limits(self) -> Array:
        return self.first.inverse(self.second.limits)


@dataclass(frozen=True)
class Bounded(Transform):
    """Onto an interval: the identity, an exponential or a logistic, for 0, 1 or 2 finite ends."""

    lower: float = -np.inf
    upper: float = np.inf

    @property
    def whole_line(self) -> bool:
        return bool(np.isinf(self.lower) and np.isinf(self.upper))

    def forward(self, u: Array) -> Array:
        lower, upper = self.lower, self.upper
        if np.isinf(lower):
            return u if np.isinf(upper) else upper - np.exp(-u)
        if np.isinf(upper):
            return lower + np.exp(u)
        # Measuring from the nearer bound keeps the digits of x there.
        gap = (upper - lower) * expit(-np.abs(u))
        return np.where(u < 0, lower + gap, upper - gap)

    @np.errstate(divide="ignore")
    def inverse(self, x: Operand, xp: ModuleType = np) -> Operand:
        """`xp` is NumPy, or `pytensor.tensor` for a symbolic x."""
        if self.whole_line:
            return x
        lower, upper = np.array(self.lower), np.array(self.upper)
        if np.isinf(upper):
            return xp.log(x - lower)
        if np.isinf(lower):
            return -xp.log(upper - x)
        return xp.log(x - lower) - xp.log(upper - x)

    def log_det_jacobian(self, u: Array) -> Array:
        if np.isinf(self.lower):
            return np.zeros_like(u) if np.isinf(self.upper) else -u
        if np.isinf(self.upper):
            return u
        return np.log(self.upper - self.lower) + log_expit(u) + log_expit(-u)

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def limits(self) -> Array:
        width = self.upper - self.lower
        unit = width if np.isfinite(width) else 1.0

        def reach(bound: float) -> float:
            if np.isinf(bound):
                return LINEAR_LIMIT if self.whole_line else LOG_LIMIT
            if bound == 0:
                return LOG_LIMIT
            return -np.log(_SPACINGS_FROM_BOUND * np.spacing(abs(bound)) / unit)

        return np.array([-reach(self.lower), reach(self.upper)])


REAL = Bounded()
POSITIVE = Bounded(0.0)
UNIT_INTERVAL = Bounded(0.0, 1.0)


@dataclass(frozen=True)
class Sinh(Transform):
    """x = loc + scale · sinh(u): linear near `loc`, and logarithmic in the tails.

    With `half_line`, u and x − loc are non-negative, as for a standard deviation.
    """

    loc: float = 0.0
    scale: float = 1.0
    half_line: bool = False

    def forward(self, u: Array) -> Array:
        return self.loc + self.scale * np.sinh(u)

    def inverse(self, x: Operand, xp: ModuleType = np) -> Operand:
        """`xp` is NumPy, or `pytensor.tensor` for a symbolic x."""
        return xp.arcsinh((x - self.loc) / self.scale)

    def log_det_jacobian(self, u: Array) -> Array:
        return np.log(self.scale / 2) + np.logaddexp(u, -u)

    @property
    def support(self) -> tuple[float, float]:
        return self.loc if self.half_line else -np.inf, np.inf


@dataclass(frozen=True, eq=False)
class MultiSinh(Transform):
    """Like `Sinh` about each of several modes: even steps in u are dense at all of `locs`.

        u = Σₖ c · arcsinh(arcsinh((x − locsₖ) / scalesₖ) / c),  where c is `_STRETCH`

    With more than one mode, x has no formula, and is found as the root of that equation.
    """

    locs: Array
    scales: Array

    def forward(self, u: Array) -> Array:
        z = _STRETCH * np.sinh(u / len(self.locs) / _STRETCH)
        if len(self.locs) == 1:
            return self.locs[0] + self.scales[0] * np.sinh(z)
        # The root lies among the values that x would have if all the modes were like one of them.
        low = self.locs + self.scales * np.sinh(z[..., None] - _BRACKET_MARGIN)
        high = self.locs + self.scales * np.sinh(z[..., None] + _BRACKET_MARGIN)
        return bracketed_roots(
            lambda x, u: self.inverse(x) - u,
            low.min(axis=-1),
            high.max(axis=-1),
            u,
            tolerance=_ROOT_TOLERANCE * self.scales.min(),
        )

    def inverse(self, x: Array) -> Array:
        z = np.arcsinh((x[..., None] - self.locs) / self.scales)
        return _STRETCH * np.arcsinh(z / _STRETCH).sum(axis=-1)

    def log_det_jacobian(self, u: Array) -> Array:
        return -self.inverse_log_det_jacobian(self.forward(u))

    def inverse_log_det_jacobian(self, x: Array) -> Array:
        """log du/dx, which needs no root finding."""
        y = (x[..., None] - self.locs) / self.scales
        slopes = 1 / (self.scales * np.hypot(1, y) * np.hypot(1, np.arcsinh(y) / _STRETCH))
        return np.log(slopes.sum(axis=-1))


@dataclass(frozen=True)
class StickBreaking(Transform):
    """Onto the simplex, along the last axis. uₖ is the logit of xₖ's part of what is left."""

    def forward(self, u: Array) -> Array:
        return np.exp(self.log_forward(u))

    def log_forward(self, u: Array) -> Array:
        """log x, which does not underflow."""
        zero = np.zeros_like(u[..., :1])
        log_left = np.concatenate([zero, np.cumsum(log_expit(-u), axis=-1)], axis=-1)
        return log_left + np.concatenate([log_expit(u), zero], axis=-1)

    def inverse(self, x: Array) -> Array:
        x = np.maximum(x, np.finfo(float).tiny)
        return np.log(x[..., :-1]) - np.log(np.cumsum(x[..., ::-1], axis=-1)[..., -2::-1])

    def log_det_jacobian(self, u: Array) -> Array:
        return self.log_forward(u).sum(axis=-1)

    @property
    def limits(self) -> Array:
        # A component is a product of one factor for each coordinate, and a grid has up to three.
        return np.array([-LOG_LIMIT, LOG_LIMIT]) / 3


@dataclass(frozen=True)
class ColumnGroup:
    """Some columns of x with their transform: one bounded parameter, or a simplex."""

    columns: tuple[int, ...]
    transform: Bounded | StickBreaking

    @property
    def size(self) -> int:
        """The number of unconstrained coordinates."""
        return len(self.columns) - isinstance(self.transform, StickBreaking)


class _AlikeGroups(NamedTuple):
    """Column groups of one size and transform. The index arrays have a row for each."""

    transform: Bounded | StickBreaking
    columns: Array
    coordinates: Array


@dataclass(frozen=True)
class Blockwise(Transform):
    """All of a model's parameters, from `(point, coordinate)` to `(point, component)` arrays."""

    groups: tuple[ColumnGroup, ...]

    def forward(self, u: Array) -> Array:
        x = np.empty((len(u), sum(alike.columns.size for alike in self._alike)))
        for transform, columns, coordinates in self._alike:
            x[:, columns] = transform.forward(u[:, coordinates])
        return x

    def inverse(self, x: Array) -> Array:
        """Values beyond the support are moved to the `limits`."""
        u = np.empty((len(x), self.limits.shape[1]))
        for transform, columns, coordinates in self._alike:
            u[:, coordinates] = transform.inverse(np.clip(x[:, columns], *transform.support))
        return np.clip(u, *self.limits)

    def log_det_jacobian(self, u: Array) -> Array:
        total = np.zeros(len(u))
        for transform, _, coordinates in self._alike:
            parts = transform.log_det_jacobian(u[:, coordinates])
            total += parts.reshape(len(u), len(coordinates)).sum(axis=1)
        return total

    @property
    def limits(self) -> Array:
        result = np.empty((sum(alike.coordinates.size for alike in self._alike), 2))
        for transform, _, coordinates in self._alike:
            result[coordinates] = transform.limits
        return result.T

    def leading(self, column: int) -> tuple["Blockwise", Bounded]:
        """A reordering whose first coordinate sets this column alone, and the map between them."""
        [group] = [group for group in self.groups if column in group.columns]
        first = ColumnGroup((column, *(k for k in group.columns if k != column)), group.transform)
        scalar = group.transform if isinstance(group.transform, Bounded) else UNIT_INTERVAL
        return Blockwise((first, *(other for other in self.groups if other is not group))), scalar

    @cached_property
    def _alike(self) -> list[_AlikeGroups]:
        """The groups that one call can transform together."""
        columns = defaultdict(list)
        coordinates = defaultdict(list)
        start = 0
        for group in self.groups:
            kind = group.transform, group.size
            columns[kind].append(group.columns)
            coordinates[kind].append(start + np.arange(group.size))
            start += group.size
        return [_AlikeGroups(k[0], np.array(columns[k]), np.array(coordinates[k])) for k in columns]
