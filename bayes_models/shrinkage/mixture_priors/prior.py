"""What a mixture prior must provide, and the parts that several share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np

from ...arrays import Array
from ...distributions.families.blockwise import Index
from ...distributions.families.mixture import Mixture
from ...distributions.families.piecewise_uniform import Observed, PiecewiseUniform

#: The data cannot tell null effects from tiny ones. A penalty adds these pseudo-counts to the null
#: component, which keeps the false discovery rates on the safe side.
NULL_GROUPS = 8

#: So many scales span twelve orders of magnitude. Beyond that they are spaced more widely.
_MOST_SCALES = 80


class Components(Protocol):
    """Distributions of the groups' true values, less the prior's centre."""

    def __len__(self) -> int: ...
    def take(self, at: Index) -> "Components": ...

    def likelihoods(self, data: Observed) -> Array:
        """The `(component, observation)` marginal densities of y / se."""

    def moments(self) -> tuple[Array, Array]:
        """Each one's mean and variance."""

    def knots(self) -> Array:
        """Rising values, between any two of which no component's density changes much."""

    def posterior(
        self, weights: Array, data: Observed, origin: float
    ) -> Mixture | PiecewiseUniform:
        """Each observation's posterior, plus `origin`. An infinite `se` leaves the prior."""


@dataclass(frozen=True, eq=False)
class MixturePrior(ABC):
    """`center` plus a mixture. `data` is what it was fitted to, each row `counts` times over."""

    components: Components
    weights: Array
    center: float
    data: Observed
    counts: Array

    title: ClassVar[str]
    #: Whether the first component is a point mass at the centre, which gives false discovery rates.
    has_null: ClassVar[bool] = True
    #: What the printout says of the intervals, if they come from a `smoothed` prior.
    note: ClassVar[str] = ""

    @staticmethod
    @abstractmethod
    def grid(data: Observed) -> Components:
        """The components to choose among."""

    @abstractmethod
    def parameters(self) -> dict[str, Array]:
        """The components, as the result's `hyperparameters` give them."""

    @property
    def integration_error(self) -> float:
        """The relative error of any numerical integral within a group's likelihood."""
        return 0.0

    def refined(self) -> Components | None:
        """Other components to fit next, if these may be too coarse."""
        return None

    def smoothed(self) -> Self:
        """The prior from which sds, intervals and error rates come."""
        return self

    def moments(self) -> tuple[float, float]:
        """The mean, less the centre, and the sd."""
        means, variances = self.components.moments()
        mean = self.weights @ means
        return float(mean), float(np.sqrt(self.weights @ (variances + (means - mean) ** 2)))


def scales(data: Observed) -> Array:
    """Scales √2 apart, from a tenth of the least error to twice the largest effect.

    This is the grid of M. Stephens (2017), Biostatistics 18, 275-294.
    """
    least = data.se.min() / 10
    excess = np.max(data.y**2 - data.se**2)
    most = max(2 * np.sqrt(excess), least) if excess > 0 else 8 * least
    steps = int(np.ceil(2 * np.log2(most / least) - 1e-9))
    if steps >= _MOST_SCALES:
        return np.geomspace(least, most, _MOST_SCALES)
    return most * np.sqrt(2) ** np.arange(-steps, 1)
