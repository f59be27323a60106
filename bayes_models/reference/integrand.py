"""A marginal density as a function of unconstrained coordinates, cut off where it is only noise."""

import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import qmc

from ..arrays import Array, LogDensity, Points
from ..numerics.transforms import Blockwise
from .budget import OPERATIONS_PER_SECOND, Budget
from .coordinates import Coordinates
from .marginal_density import MarginalDensity

#: The clock is read between batches of points. Each should take about this long, starts with so
#: many points, and grows by this factor.
_BATCH_SECONDS = 0.2
_FIRST_BATCH = 256
_BATCH_GROWTH = 8


@dataclass(frozen=True, eq=False)
class Integrand:
    """A call takes coordinates. Past their limits the density is continued, falling."""

    marginal: MarginalDensity
    coordinates: Coordinates
    budget: Budget
    #: The rounding error of the log density beyond which it is not trusted.
    most_rounding: float = 0.05

    def __call__(self, u: Array) -> Array:
        logp, rounding = self.with_rounding(u)
        return np.where(rounding <= self.most_rounding, logp, -np.inf)

    @np.errstate(all="ignore")
    def with_rounding(self, u: Array) -> tuple[Array, Array]:
        """The log density, whether trusted or not, and its rounding error."""
        inside = np.clip(u, *self.coordinates.limits)
        points, log_jacobian = self.coordinates.inputs(inside)
        logp, rounding = self.at_inputs(points, len(u))
        logp += log_jacobian - np.abs(u - inside).sum(axis=1) / 2
        return np.where(np.isnan(logp), -np.inf, logp), rounding

    def at_inputs(self, points: Points, count: int) -> Array:
        """The marginal density and its rounding error, a fraction of a second's work at a time.

        The batches grow only while they are quick, since a black box may be slower than planned.
        """
        result = np.empty((2, count))
        planned = 1 + int(OPERATIONS_PER_SECOND * _BATCH_SECONDS / (self.marginal.cost + 1))
        done, size = 0, min(planned, _FIRST_BATCH)
        while done < count:
            self.budget.check()
            started = time.perf_counter()
            block = slice(done, done + size)
            part = {name: values[block] for name, values in points.items()}
            result[:, block] = self.marginal(part, result[0, block].size)
            done += size
            if time.perf_counter() - started < _BATCH_SECONDS:
                size = min(_BATCH_GROWTH * size, planned)
        return result

    def at_columns(self, x: Array, untrusted: float = -np.inf) -> Array:
        """The density of the variables themselves, at `(point, component)` values."""
        logp, rounding = self.at_inputs(self.coordinates.from_columns(x), len(x))
        return np.where(rounding <= self.most_rounding, logp, untrusted)

    def over(self, transform: Blockwise) -> LogDensity:
        """As a call, for other coordinates of the same variables."""
        limits = transform.limits

        def log_density(u: Array) -> Array:
            inside = np.clip(u, *limits)
            logp = self.at_columns(transform.forward(inside)) + transform.log_det_jacobian(inside)
            return logp - np.abs(u - inside).sum(axis=1) / 2

        return log_density

    def stricter(self) -> Self:
        """Cut closer, which shows whether the cut loses any mass."""
        return replace(self, most_rounding=self.most_rounding / 5)

    def centred_at(self, u: Array) -> Self:
        """A copy that is most accurate near this point."""
        return replace(self, marginal=self.marginal.centred_at(self.point(u)))

    def point(self, u: Array) -> dict[str, Array]:
        """The variables' inputs at one point's coordinates."""
        return self.coordinates.inputs(np.clip(u[None], *self.coordinates.limits))[0]

    def affordable(self, seconds: float, within: tuple[int, int]) -> int:
        """How many points fit in these seconds of the default budget, held within a range."""
        return int(np.clip(self.budget.points(seconds, self.marginal.cost), *within))

    def starts(self, drawn: Array, most: int, reach: float) -> Array:
        """PyMC's start, points up to e^`reach` from it, and points at and about the prior's draws.

        Of more than `most`, it keeps the best few and an even selection of the rest.
        """
        centre = self.coordinates.start()
        cube = qmc.Sobol(centre.shape[1], rng=0).random(256)
        groups = [centre + np.sinh(2 * reach * (cube - 0.5))]
        if len(drawn):
            low, high = np.quantile(drawn, [0.005, 0.995], axis=0)
            groups += [drawn, low + (high - low) * (1.5 * cube - 0.25)]
        starts = np.clip(np.vstack([centre, *groups]), *self.coordinates.limits)
        if len(starts) <= most:
            return starts
        starts = starts[:: max(1, len(starts) // (8 * most))]
        logps = self(starts)
        ranked = np.argsort(-logps, kind="stable")[: np.isfinite(logps).sum()]
        # The worst are often too far out to climb from.
        rest = ranked[most // 4 : 3 * len(ranked) // 4]
        spaced = rest[:: max(1, len(rest) // (most - most // 4))]
        return starts[np.union1d([0], [*ranked[: most // 4], *spaced]).astype(int)]
