"""The whole proposal: flows, a Student-t mixture behind them, and draws from all over the prior.

References
----------
Hesterberg (1995). Weighted average importance sampling and defensive mixture distributions.
Technometrics 37(2), 185-194.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ...arrays import Array
from .flow import Flow
from .proposal import Proposal, sobol_points
from .spread import Spread

#: For each draw of the flows, or of a mixture without them, the added draws that spread one
#: coordinate over the prior, and those that spread all of them.
_ONE_COORDINATE = 1 / 16
_ALL_COORDINATES = 1 / 32
#: The mixture's draws for each of the flows'. Its heavy tails bound the weights where a flow has
#: bent the wrong way.
_BEHIND_FLOWS = 1 / 8
#: The added draws of the components in the tails. Those tails have 1% of the mass or less each.
_IN_TAILS = 1 / 8


@dataclass(frozen=True, eq=False)
class FlowMixture:
    weights: Array
    flows: list[Flow]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """A power of two of scrambled Sobol points."""
        cube = sobol_points(len(self.flows[0].order) + 1, count, rng)
        chosen = np.searchsorted(np.cumsum(self.weights)[:-1], cube[:, 0])
        points = special.ndtri(cube[:, 1:])
        for k in np.unique(chosen):
            points[chosen == k] = self.flows[k].from_scores(points[chosen == k])
        return points

    def logpdf(self, points: Array) -> Array:
        pairs = zip(self.weights, self.flows, strict=True)
        return np.logaddexp.reduce([np.log(weight) + flow.logpdf(points) for weight, flow in pairs])


@dataclass(frozen=True, eq=False)
class DefendedProposal:
    """Flows f and a mixture q, with draws from a spread s that find mass which they leave out.

    In d dimensions the density is proportional to

        f(x) + c q(x) + a Σₖ q(x without xₖ) s(xₖ) / d + b Πₖ s(xₖ) + e t(x)
    """

    mixture: Proposal
    #: Without one, a and b are zero.
    spread: Spread | None = None
    flows: FlowMixture | None = None
    #: The c, which is one where there are no flows. It is a power of two.
    share_of_mixture: float = _BEHIND_FLOWS
    #: The t, a mixture for the tails that the rest covers too thinly. Without one, e is zero.
    tails: Proposal | None = None
    #: The e, where there is such a mixture. It is a power of two.
    share_of_tails: float = _IN_TAILS

    @property
    def _share(self) -> float:
        return self.share_of_mixture if self.flows else 1.0

    @cached_property
    def _moved_from(self) -> Proposal:
        """Behind flows, the mixture's components are many and overlap, so one serves for all."""
        return self.mixture.heaviest() if self.flows else self.mixture

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """The `count` main points, a power of two from 32, and then the added ones."""
        parts = [self.flows.draw(count, rng)] if self.flows else []
        parts.append(self.mixture.draw(round(count * self._share), rng))
        if self.tails:
            parts.append(self.tails.draw(round(count * self.share_of_tails), rng))
        if self.spread is None:
            return np.vstack(parts)
        size = len(self.spread.knots)
        cube = rng.random((round(count * _ONE_COORDINATE), size + 2))
        moved = self._moved_from.at(cube, wide_share=0)
        chosen = np.arange(len(moved)), rng.integers(size, size=len(moved))
        levels = rng.random((len(moved) + round(count * _ALL_COORDINATES), size))
        spread_out, scattered = np.split(self.spread.points(levels), [len(moved)])
        moved[chosen] = spread_out[chosen]
        return np.vstack([*parts, moved, scattered])

    @np.errstate(all="ignore")
    def logpdf(self, points: Array) -> Array:
        if not len(points):
            return np.empty(0)
        parts = [(self._share, self.mixture.logpdf(points))]
        if self.flows:
            parts.append((1, self.flows.logpdf(points)))
        if self.tails:
            parts.append((self.share_of_tails, self.tails.logpdf(points)))
        if self.spread is not None:
            spread = self.spread.log_densities(points)
            parts.append(
                (_ONE_COORDINATE, self._moved_from.logpdf_with_one_replaced(points, spread))
            )
            parts.append((_ALL_COORDINATES, spread.sum(axis=1)))
        total = sum(share for share, _ in parts)
        return np.logaddexp.reduce([np.log(share / total) + logs for share, logs in parts])
