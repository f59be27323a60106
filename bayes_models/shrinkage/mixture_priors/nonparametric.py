"""The nonparametric maximum likelihood estimate (NPMLE) of the prior, which is discrete.

See J. Kiefer and J. Wolfowitz (1956), Annals of Mathematical Statistics 27, 887-906, and
R. Koenker and I. Mizera (2014), Journal of the American Statistical Association 109, 674-685.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...arrays import Array, blocks
from ...distributions.families.piecewise_uniform import Observed, Uniforms
from .prior import MixturePrior

_MOST_POINTS = 300
_REFINEMENTS = 2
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
        # About each estimate there is a lattice, at a quarter of its error or less.
        levels = np.floor(np.log2(data.se / data.se.min()) + 1e-9)
        spacings = data.se.min() / 4 * 2**levels
        for reach in (4, 1):
            parts = [_points(data.y[spacings == h], h, reach) for h in np.unique(spacings)]
            points, spacing = np.hstack(parts)
            points, first = np.unique(points, return_index=True)
            if len(points) <= _MOST_POINTS:
                return Lattice(points, points, spacing[first])
        # Half of the bars' ends are quantiles, and the rest keep the tails from being lumped.
        ranks = np.linspace(0, 1, _MOST_POINTS // 2)
        ends = np.unique([np.quantile(data.y, ranks), np.quantile(points, ranks)])
        return Lattice(ends[:-1], ends[1:], np.diff(ends))

    def refined(self) -> Lattice | None:
        old = self.components
        if old.refinements >= _REFINEMENTS:
            return self._merged() if old.refinements == _REFINEMENTS else None
        heavy = old.take(np.argsort(-self.weights)[:_MOST_REFINED])
        step, bars = heavy.spacing[:, None] / 4, (heavy.high > heavy.low)[:, None]
        low = heavy.low[:, None] + step * np.where(bars, np.arange(7) % 4, np.arange(-3, 4))
        new = np.reshape([low, low + bars * step, step + 0 * low], (3, -1))
        every = np.hstack([new, [old.low, old.high, old.spacing]])
        _, first = np.unique(every[:2], axis=1, return_index=True)
        low, high, spacing = every[:, first]
        return Lattice(low, high, spacing, old.refinements + 1)

    def _merged(self) -> Lattice | None:
        """The fit splits a point mass between its neighbours on the lattice, which become one."""
        old = self.components
        if np.any(old.high > old.low):
            return None
        near = np.diff(old.low) < 2.5 * np.minimum(old.spacing[1:], old.spacing[:-1])
        starts = np.flatnonzero(np.append(True, ~near))
        atoms = np.add.reduceat(self.weights * old.low, starts) / np.add.reduceat(
            self.weights, starts
        )
        return Lattice(atoms, atoms, old.spacing[starts], old.refinements + 1)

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
        means, variances = pieces.moments()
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


def _points(y: Array, spacing: float, reach: int) -> Array:
    """So many multiples of `spacing` on each side of any y, above a row of that spacing."""
    below = np.unique(np.floor(y / spacing + 1e-9))
    points = spacing * np.unique(below[:, None] + np.arange(1 - reach, 1 + reach))
    return np.array([points, np.full(len(points), spacing)])
