"""Unbounded coordinates for a model's parameters.

They are not PyMC's, because each component's marginal needs coordinates in which it comes first.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, log_expit

from ..arrays import Array

# Squares of exp(±300) still fit in a double.
_LOG_LIMIT = 300.0


@dataclass(frozen=True)
class Bounded:
    """One component between `lower` and `upper`, either of which may be infinite."""

    components: tuple[int, ...]
    lower: float
    upper: float
    size: int = 1

    @property
    def whole_line(self) -> bool:
        return bool(np.isinf(self.lower) and np.isinf(self.upper))

    @property
    def limits(self) -> tuple[float, float]:
        """The coordinates beyond which a double cannot tell the value from its bound."""
        width = self.upper - self.lower
        unit = width if np.isfinite(width) else 1.0

        def reach(bound: float) -> float:
            if np.isinf(bound):
                return 1e100 if self.whole_line else _LOG_LIMIT
            return _LOG_LIMIT if bound == 0 else -np.log(4 * np.spacing(abs(bound)) / unit)

        return -reach(self.lower), reach(self.upper)

    def value(self, u: Array) -> Array:
        lower, upper = self.lower, self.upper
        if np.isinf(lower):
            return u if np.isinf(upper) else upper - np.exp(-u)
        if np.isinf(upper):
            return lower + np.exp(u)
        width = upper - lower
        return np.where(u < 0, lower + width * expit(u), upper - width * expit(-u))

    def position(self, x: Array) -> Array:
        x = np.clip(x, self.lower, self.upper)
        if self.whole_line:
            return x
        with np.errstate(divide="ignore"):
            above = np.log(x - self.lower) if np.isfinite(self.lower) else 0
            below = np.log(self.upper - x) if np.isfinite(self.upper) else 0
        return np.asarray(above - below)

    def log_det_jacobian(self, u: Array) -> Array:
        if np.isinf(self.lower):
            return np.zeros_like(u) if np.isinf(self.upper) else -u
        if np.isinf(self.upper):
            return u
        return np.log(self.upper - self.lower) + log_expit(u) + log_expit(-u)

    def forward(self, u: Array) -> tuple[Array, Array]:
        return self.value(u), self.log_det_jacobian(u[:, 0])

    def backward(self, x: Array) -> Array:
        return self.position(x)

    def leading(self, component: int) -> tuple[Self, "Bounded"]:
        return self, self


@dataclass(frozen=True)
class Shares:
    """Components that sum to one. A coordinate is the logit of one's part of what is left."""

    components: tuple[int, ...]
    limits: tuple[float, float] = (-_LOG_LIMIT / 3, _LOG_LIMIT / 3)

    @property
    def size(self) -> int:
        return len(self.components) - 1

    def forward(self, u: Array) -> tuple[Array, Array]:
        log_left = np.pad(np.cumsum(log_expit(-u), axis=1), ((0, 0), (1, 0)))
        log_shares = log_left + np.pad(log_expit(u), ((0, 0), (0, 1)))
        return np.exp(log_shares), log_shares.sum(axis=1)

    def backward(self, x: Array) -> Array:
        x = np.maximum(x, np.finfo(float).tiny)
        return np.log(x[:, :-1]) - np.log(np.cumsum(x[:, ::-1], axis=1)[:, -2::-1])

    def leading(self, component: int) -> tuple["Shares", Bounded]:
        others = (k for k in self.components if k != component)
        return Shares((component, *others)), Bounded((component,), 0.0, 1.0)


@dataclass(frozen=True)
class Coordinates:
    """Maps `(point, coordinate)` arrays u to `(point, component)` arrays x, and back."""

    blocks: tuple[Bounded | Shares, ...]

    @property
    def limits(self) -> Array:
        """The lowest and the highest usable value of each coordinate."""
        return np.transpose([block.limits for block in self.blocks for _ in range(block.size)])

    def forward(self, u: Array) -> tuple[Array, Array]:
        """The components, and the log Jacobian."""
        x = np.empty((len(u), sum(len(block.components) for block in self.blocks)))
        log_jacobian, start = np.zeros(len(u)), 0
        for block in self.blocks:
            x[:, list(block.components)], own = block.forward(u[:, start : start + block.size])
            log_jacobian, start = log_jacobian + own, start + block.size
        return x, log_jacobian

    def backward(self, x: Array) -> Array:
        u = np.hstack([block.backward(x[:, list(block.components)]) for block in self.blocks])
        return np.clip(u, *self.limits)

    def leading(self, component: int) -> tuple["Coordinates", Bounded]:
        """Coordinates whose first depends on this component alone, and the map between the two."""
        [own] = [block for block in self.blocks if component in block.components]
        first, bounds = own.leading(component)
        return Coordinates((first, *(block for block in self.blocks if block is not own))), bounds
