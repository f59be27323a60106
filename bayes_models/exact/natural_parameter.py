"""The conjugate density of an exponential family's natural parameter, normalised."""

import numpy as np

from ..distributions.tabulated.scalar import Tabulated
from ..distributions.tabulated.unnormalized import normalise
from ..errors import NumericalError
from ..inputs.family import Formula
from ..numerics.transforms import Bounded

#: The most rounding error that the log density may have at its peak, where its two terms cancel. It
#: is the loosest tolerance that `normalise` tries.
_MOST_ROUNDING = 1e-6


def conjugate(log_partition: Formula, bounds: Bounded, total: float, count: float) -> Tabulated:
    """The distribution ∝ exp(eta · total − count · log_partition(eta))."""
    density = normalise(
        lambda eta: eta * total - count * log_partition(eta), bounds, "The posterior of `eta`"
    )
    centre = density.transform.forward(np.zeros(1))
    rounding = np.spacing(np.abs(centre * total) + np.abs(count * log_partition(centre)))
    if rounding > _MOST_ROUNDING:
        raise NumericalError(
            "The terms of the posterior of `eta` are too large to cancel in double precision. "
            "Centre the data, and check that the posterior is proper."
        )
    return density
