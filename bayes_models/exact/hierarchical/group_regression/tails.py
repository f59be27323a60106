"""Heavy tails for the groups' prior: a few more components, far from the main one.

    theta ~ w₀ · F(eta, s) + Σ wⱼ · F(eta + dⱼ, a spread that gives an sd of |dⱼ| / 2)

F is the normal, Beta or Gamma distribution, and the shifts d are on the scale of `eta`.
"""

from dataclasses import dataclass

import numpy as np

from ....arrays import Array

#: A component's sd over its shift. At a half, neighbouring components overlap, and an estimate that
#: belongs to one is hardly shrunk.
RELATIVE_SD = 0.5


@dataclass(frozen=True, eq=False)
class Tails:
    """Each component's shift and weight. The main component has the rest of the weight."""

    shifts: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.shifts)

    @property
    def log_weights(self) -> Array:
        """Those of all the components, the main one first."""
        return np.append(np.log1p(-self.weights.sum()), np.log(self.weights))


NO_TAILS = Tails(np.zeros(0), np.zeros(0))
