"""The marginals that draws of a posterior give."""

import numpy as np

from ..arrays import Array, Points
from ..distributions.draws.interpolated import from_draws
from ..distributions.families.finite import Finite
from ..distributions.marginals import Marginal
from ..errors import NoReferenceError
from ..graph.joint_density import JointDensity
from .supports import finite_support, fixed_bounds, is_discrete

#: Each value of a discrete marginal takes a pass over the draws. With more values than this, the
#: steps are too small to matter, and the variable is treated as continuous.
_MOST_DISCRETE_VALUES = 4096
#: A count's draw is far out if it lies beyond so many sds, and beyond so many counts, which the
#: usual values of a count that is nearly always zero do not.
_FAR_SDS = 10
_FAR_COUNTS = 100
#: If such draws hold more than this share of a variance, it may well be infinite.
_MOST_FAR_OUT = 0.25


def sampled_marginals(
    density: JointDensity, draws: Points, weights: Array, ess: float
) -> dict[str, Marginal]:
    """The marginals of weighted draws, within each free variable's bounds."""
    result: dict[str, Marginal] = {}
    for name, values in draws.items():
        if not np.isfinite(values).all():
            raise NoReferenceError(
                f"{name} is infinite or undefined at some draws of the posterior."
            )
        is_free_and_discrete = name in density.inputs and is_discrete(density, name)
        if is_free_and_discrete and finite_support(density, name) is None:
            _require_light_tail(name, values, weights)
        support = None if values.dtype.kind == "f" else np.unique(values)
        if support is not None and len(support) <= _MOST_DISCRETE_VALUES:
            shares = [np.tensordot(weights, values == value, 1) for value in support]
            result[name] = Finite(support.astype(int), np.stack(shares, axis=-1), ess)
        else:
            bounds = fixed_bounds(density, name) if name in density.inputs else None
            result[name] = from_draws(values, weights, ess, bounds)
    return result


def _require_light_tail(name: str, counts: Array, weights: Array) -> None:
    """Refuse an unbounded count whose moments a few draws decide."""
    squares = (counts - np.tensordot(weights, counts, 1)) ** 2
    variances = np.tensordot(weights, squares, 1)
    is_far = squares > np.maximum(_FAR_SDS**2 * variances, _FAR_COUNTS**2)
    if np.any(np.tensordot(weights, squares * is_far, 1) > _MOST_FAR_OUT * variances):
        raise NoReferenceError(
            f"The counts {name} have so heavy a tail that draws cannot give their moments. If they "
            "stand for missing data, leave those rows out."
        )
