"""The nonparametric maximum likelihood estimate (NPMLE) of the prior, which is discrete.

See J. Kiefer and J. Wolfowitz (1956), Annals of Mathematical Statistics 27, 887-906, and
R. Koenker and I. Mizera (2014), Journal of the American Statistical Association 109, 674-685.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...arrays import Array, slices
from ...distributions.families.blockwise import Index
from ...distributions.families.piecewise_uniform import Observed, Uniforms
from .prior import MixturePrior

#: The most components of the first fit, whose time grows with their square. Koenker and Mizera
#: use as many.
_MOST_POINTS = 300
#: The lattice has so many points in a standard error, and each refinement divides its step by this.
_SUBDIVISION = 4
#: So many refinements place a point mass to within 1/64 of a standard error.
_REFINEMENTS = 2
#: So many of the heaviest components are refined. At six new points each, they are fewer than
#: `_MOST_POINTS`.
_MOST_REFINED = 40
#: Point masses that are at most two steps apart are merged. The half step allows for rounding.
_MERGED_STEPS = 2.5
#: Smoothing adds so many standard errors to a component's variance, to stay on the safe side.
_ADDED_ERRORS = 3
#: The widest component reaches so many standard errors beyond every estimate.
_OUTER_ERRORS = 4
#: A ratio that is this near to a whole number is that number, but for rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Lattice(Uniforms):
    """Components that lie `spacing` from their neighbours, after so many `refinements`."""

    spacing: Array
    refinements: int = 0

    def take(self, at: Index) -> "Lattice":
        return Lattice(self.low[at], self.high[at], self.spacing[at], self.refinements)


class Nonparametric(MixturePrior):
    """Point masses. Where the estimates are too precise for a few hundred, a histogram's bars."""

    components: Lattice
    title = "Nonparametric prior"
    has_null = False
    note = (
        "The fitted prior is discrete, and its own intervals are too narrow. `sd`, the intervals "
        "and `lfsr` come from a smoothed version."
    )

    @staticmethod
    def grid(data: Observed) -> Lattice:
        # About each estimate there is a lattice, at a quarter of its error or less.
        levels = np.floor(np.log2(data.se / data.se.min()) + _ROUNDING)
        spacings = data.se.min() / _SUBDIVISION * 2**levels
        # It reaches about an error to each side if that is affordable, and else one step.
        for reach in (_SUBDIVISION, 1):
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
        if old.refinements > _REFINEMENTS:
            return None
        if old.refinements == _REFINEMENTS:
            return self._merged()
        heavy = old.take(np.argsort(-self.weights)[:_MOST_REFINED])
        step = heavy.spacing[:, None] / _SUBDIVISION
        is_bar = (heavy.high > heavy.low)[:, None]
        # A point mass gets new neighbours on both sides, and a bar is cut into equal parts.
        offsets = np.arange(1 - _SUBDIVISION, _SUBDIVISION)
        low = heavy.low[:, None] + step * np.where(is_bar, offsets % _SUBDIVISION, offsets)
        new = np.reshape([low, low + is_bar * step, np.broadcast_to(step, low.shape)], (3, -1))
        every = np.hstack([new, [old.low, old.high, old.spacing]])
        _, first = np.unique(every[:2], axis=1, return_index=True)
        low, high, spacing = every[:, first]
        return Lattice(low, high, spacing, old.refinements + 1)

    def _merged(self) -> Lattice | None:
        """The fit splits a point mass between its neighbours on the lattice, which become one."""
        old = self.components
        if np.any(old.high > old.low):
            return None
        near = np.diff(old.low) < _MERGED_STEPS * np.minimum(old.spacing[1:], old.spacing[:-1])
        starts = np.flatnonzero(np.append(True, ~near))
        masses = np.add.reduceat(self.weights, starts)
        atoms = np.add.reduceat(self.weights * old.low, starts) / masses
        return Lattice(atoms, atoms, old.spacing[starts], old.refinements + 1)

    def smoothed(self) -> Self:
        """Each component is made as wide as its own groups could not rule out.

        A variance v among groups with standard errors se is found to within √(2 / Σ se⁻⁴), and
        a few such errors are added. One more group's weight is spread over the whole range.
        """
        pieces = self.components
        data = self.data
        unit = data.se.min()
        information = np.zeros(len(pieces))
        precisions = self.counts * (unit / data.se) ** 4
        for block in slices(len(data.y), 2**10):
            joint = pieces.likelihoods(data.take(block)) * self.weights[:, None]
            information += joint / joint.sum(axis=0) @ precisions[block]
        means, variances = pieces.moments()
        least_information = (unit / data.se.max()) ** 4 + 1e-300
        added = _ADDED_ERRORS * np.sqrt(2 / np.maximum(information, least_information))
        # A uniform distribution reaches √3 sds to each side.
        reach = np.sqrt(3 * (variances + added * unit**2))
        low = np.append(means - reach, np.min(data.y - _OUTER_ERRORS * data.se))
        high = np.append(means + reach, np.max(data.y + _OUTER_ERRORS * data.se))
        weights = np.append(self.weights, 1 / self.counts.sum())
        widened = Lattice(low, high, high - low)
        return replace(self, components=widened, weights=weights / weights.sum())

    def parameters(self) -> dict[str, Array]:
        pieces = self.components
        atoms = self.center + pieces.moments()[0]
        return {"atoms": atoms, "widths": pieces.high - pieces.low}


def _points(y: Array, spacing: float, reach: int) -> Array:
    """Two rows: the `reach` multiples of `spacing` on each side of any y, and that spacing."""
    below = np.unique(np.floor(y / spacing + _ROUNDING))
    points = spacing * np.unique(below[:, None] + np.arange(1 - reach, 1 + reach))
    return np.array([points, np.full(len(points), spacing)])
