"""Draws along a posterior's chain, and the marginals that they give."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array, Points
from ..distributions import Factor
from ..distributions.draws.weighted import from_draws
from ..distributions.families.finite import Finite
from ..distributions.marginals import Marginal
from ..errors import NoReferenceError
from ..graph.joint_density import JointDensity
from .supports import fixed_bounds

#: Each value of a discrete marginal takes a pass over the draws. With more values than this, the
#: steps are too small to matter, and the variable is treated as continuous.
_MOST_DISCRETE_VALUES = 4096


def with_draws_of(
    factors: Sequence[Factor], points: Points, count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """These points, with a draw of each further link in a chain."""
    points = dict(points)
    for factor in factors:
        points |= factor.draw(points, count, rng)
    return points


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
        support = None if values.dtype.kind == "f" else np.unique(values)
        if support is not None and len(support) <= _MOST_DISCRETE_VALUES:
            shares = [np.tensordot(weights, values == value, 1) for value in support]
            result[name] = Finite(support.astype(int), np.stack(shares, axis=-1), ess)
        else:
            bounds = fixed_bounds(density, name) if name in density.inputs else None
            result[name] = from_draws(values, weights, ess, bounds)
    return result
