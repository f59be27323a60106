"""The nonparametric maximum likelihood estimate (NPMLE) of the prior, which is discrete.

See J. Kiefer and J. Wolfowitz (1956), Annals of Mathematical Statistics 27, 887-906, and
R. Koenker and I. Mizera (2014), Journal of the American Statistical Association 109, 674-685.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...arrays import Array, blocks
from ...distributions.piecewise_uniform import Observed, Uniforms
from .prior import MixturePrior

_MOST_POINTS = 300
#: For each refinement, how far the first grid is moved, as a fraction of its spacing.
_SHIFTS = (0.5, 0.25, 0.75)
#: So many of the heaviest components are refined.
_MOST_REFINED = 40


@dataclass(frozen=True, eq=False)
class Lattice(Uniforms):
    """Components that lie `spacing` from their neighbours, after so many `refinements`."""

    spacing: Array
    refinements: int = 0

    def take(self, at: Any) -> "Lattice":
        return Lattice(self.low[at], self.high[at], self.spacing[at], self.refinements)


class Nonparametric(MixturePrior):
    """Point masses. Where the estimates are too precise for a few hundred, a histogram's bars."""

    title, has_null = "Nonparametric prior", False
    note = (
        "The fitted prior is discrete, and its own intervals are too narrow. `sd`, the intervals "
        "and `lfsr` come from a smoothed version."
    )

    @staticmethod
    def grid(data: Observed) -> Lattice:
        # Each estimate lies between two points of a lattice that is finer than its error.
        unit = data.se.min() / 4
        levels = np.floor(np.log2(data.se / data.se.min()) + 1e-9)
        sides = np.concatenate(
            [_points(data.y[levels == k], unit * 2**k) for k in np.unique(levels)], 1
        )
        points, first = np.unique(sides[0], return_index=True)
        if len(points) <= _MOST_POINTS:
            return Lattice(points, points, sides[1, first])
        # Half of the bars' ends are quantiles, and the rest keep the tails from being lumped.
        ranks = np.linspace(0, 1, _MOST_POINTS // 2)
        ends = np.unique([np.quantile(data.y, ranks), np.quantile(points, ranks)])
        return Lattice(ends[:-1], ends[1:], np.diff(ends))

    def refined(self) -> Lattice | None:
        old = self.components
        if old.refinements == len(_SHIFTS):
            return None
        heavy = old.take(np.argsort(-self.weights)[:_MOST_REFINED])
        step, bars = heavy.spacing[:, None] / 4, (heavy.high > heavy.low)[:, None]
        low = heavy.low[:, None] + step * np.where(bars, np.arange(7) % 4, np.arange(-3, 4))
        new = np.reshape([low, low + bars * step, step + 0 * low], (3, -1))
        # The first grid comes back, shifted, because the fit may want a point that it lacked.
        coarse = self.grid(self.data)
        shift = coarse.spacing * (coarse.low == coarse.high) * _SHIFTS[old.refinements]
        again = [coarse.low + shift, coarse.high + shift, coarse.spacing]
        every = np.hstack([new, [old.low, old.high, old.spacing], again])
        _, first = np.unique(every[:2], axis=1, return_index=True)
        low, high, spacing = every[:, first]
        return Lattice(low, high, spacing, old.refinements + 1)

    def smoothed(self) -> Self:
        """Each component is made as wide as its own groups could not rule out.

        A variance v among groups with standard errors se is found to within √(2 / Σ se⁻⁴), and
        three such errors are added. One more group's weight is spread over the whole range.
        """
        pieces, data, unit = self.components, self.data, self.data.se.min()
        information, precisions = np.zeros(len(pieces)), self.counts * (unit / data.se) ** 4
        for block in blocks(len(data.y), 2**10):
            joint = pieces.likelihoods(data.take(block)) * self.weights[:, None]
            information += joint / joint.sum(axis=0) @ precisions[block]
        # The fit often splits one point mass between neighbours on the lattice.
        means, variances = pieces.moments()
        information = (np.abs(means - means[:, None]) < 4.5 * pieces.spacing) @ information
        added = 3 * np.sqrt(2 / np.maximum(information, (unit / data.se.max()) ** 4 + 1e-300))
        reach = np.sqrt(3 * (variances + added * unit**2))
        low = np.append(means - reach, np.min(data.y - 4 * data.se))
        high = np.append(means + reach, np.max(data.y + 4 * data.se))
        weights = np.append(self.weights, 1 / self.counts.sum())
        return replace(self, components=Uniforms(low, high), weights=weights / weights.sum())

    def parameters(self) -> dict[str, Array]:
        pieces = self.components
        atoms = self.center + pieces.moments()[0]
        return {"atoms": atoms, "widths": pieces.high - pieces.low}


def _points(y: Array, spacing: float) -> Array:
    """The multiples of `spacing` on either side of any y, above a row of that spacing."""
    below = np.unique(np.floor(y / spacing))
    points = spacing * np.union1d(below, below + 1)
    return np.array([points, np.full(len(points), spacing)])
