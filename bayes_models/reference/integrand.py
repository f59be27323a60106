"""A marginal density as a function of unconstrained coordinates, cut off where it is only noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import qmc

from ..arrays import Array, LogDensity, Points, blocks
from ..errors import ImproperPosteriorError
from ..numerics.modes import IMPROPER, Mode
from ..numerics.transforms import Blockwise
from .budget import OPERATIONS_PER_SECOND, Budget
from .coordinates import Coordinates
from .marginal_density import MarginalDensity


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
        """The marginal density and its rounding error, a fraction of a second's work at a time."""
        result = np.empty((2, count))
        for block in blocks(count, 1 + int(OPERATIONS_PER_SECOND / 5 / (self.marginal.cost + 1))):
            self.budget.check()
            part = {name: values[block] for name, values in points.items()}
            result[:, block] = self.marginal(part, result[0, block].size)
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
        point = self.coordinates.inputs(np.clip(u[None], *self.coordinates.limits))[0]
        return replace(self, marginal=self.marginal.centred_at(point))

    def starts(self, most: int, reach: float) -> Array:
        """PyMC's start, points up to e^`reach` from it, and points in and over the prior's range.

        Of more than `most`, it keeps the best few and an even selection of the rest.
        """
        centre, drawn = self.coordinates.start(), self.coordinates.prior_draws()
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

    @np.errstate(all="ignore")
    def require_falling_tails(self, mode: Mode) -> None:
        """Refuse a plateau that is too low for any integrator to notice, yet has infinite mass."""
        axes = np.diag(np.linalg.norm(mode.basis, axis=1))
        directions = np.vstack([axes, mode.basis.T]) if len(axes) > 1 else axes
        directions = np.vstack([directions, -directions])
        room = np.where(directions > 0, *self.coordinates.limits[::-1]) - mode.centre
        furthest = np.abs(room / directions).min(axis=1).clip(max=1e15)

        def at(distances: Array) -> tuple[Array, Array]:
            logp, rounding = self.with_rounding(mode.centre + distances[:, None] * directions)
            trusted = rounding <= self.most_rounding
            return np.where(trusted, logp, -np.inf), trusted

        # Find, to 5%, how far out the density can be evaluated.
        near, far, cut = np.ones(len(directions)), furthest, np.zeros(len(directions), bool)
        for step in range(11):
            middle = np.sqrt(near * far) if step else far
            logp, trusted = at(middle)
            near, far = (
                np.where(finite := np.isfinite(logp), middle, near),
                np.where(finite, far, middle),
            )
            cut = np.where(finite, cut, ~trusted)
        last = at(near)[0]
        # Rounding can turn a falling tail into level steps. Where it is too far down to bear on
        # the variance, the fall is measured over a longer way.
        remote = (near > 1e6) & (last + 3 * np.log(near) < mode.logp - 15)
        ratio = np.select([cut, remote], [0.75, 1 / 32], 0.5)
        # A finite mass needs a density that falls faster than 1 / distance.
        level = last > at(ratio * near)[0] + np.log(ratio) - 1e-6
        # Deep down, an oblique line may cross valleys that say nothing of the tails.
        level &= (np.count_nonzero(directions, axis=1) == 1) | (last > mode.logp - 100)
        if np.any(level & (near > np.where(cut, 4, 30))):
            raise ImproperPosteriorError(IMPROPER)
