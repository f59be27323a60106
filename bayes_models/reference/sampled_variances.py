"""How far the variances of a weighted sample can be trusted."""

import numpy as np

from ..arrays import Array
from ..distributions.draws.interpolated import from_draws
from .replicates import PooledReplicates

#: One draw that holds this share of a variance moves the sd by 2.5%, and was as likely not to come.
_MOST_OF_ONE_DRAW = 0.05


@np.errstate(all="ignore")
def rests_on_one_draw(values: Array, weights: Array) -> Array:
    """For each component, whether a single draw holds too much of its variance."""
    squares = weights * (values - np.tensordot(weights, values, 1)).T ** 2
    return (squares.max(axis=-1) > _MOST_OF_ONE_DRAW * squares.sum(axis=-1)).T


def error_of_sds(pooled: PooledReplicates, values: Array, harmless: float) -> float:
    """The largest relative standard error of a component's sd, or `harmless` if that is larger.

    An sd that a heavy tail makes NaN is left out, since more draws would not settle it.
    """
    errors = pooled.errors_of_sds(values)
    is_noisy = errors > harmless
    noisy = values.reshape(len(values), -1)[:, is_noisy]
    variances = from_draws(noisy, pooled.weights, pooled.all_weights.ess).var()
    is_reported = np.isfinite(variances) & ~rests_on_one_draw(noisy, pooled.weights)
    return float(np.max(errors[is_noisy], where=is_reported, initial=harmless))
