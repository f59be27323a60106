"""The Bayesian bootstrap: a posterior for a mean that assumes no family of distributions."""

import zlib

import numpy as np

from .. import inputs
from ..arrays import Array, DataLike, Seed, blocks
from ..errors import Message
from .arguments import warn

_MOST_VALUES = 2000
#: With fewer values than this away from the commonest one, the intervals are much too narrow.
_FEW_VALUES = 10


def bayesian_bootstrap(x: DataLike, *, draws: int = 4000, random_seed: Seed = None) -> Array:
    """Posterior draws of the mean of any metric, such as revenue per user.

        weights ~ Dirichlet(1, ..., 1),  mean = Σ weights · x

    The population is taken to hold only values like those seen. Where a few values carry most of
    the total, the intervals are therefore too narrow.

    Parameters
    ----------
    x
        One value per unit, zeros included.
    draws
        How many draws to make.
    random_seed
        Different data gives independent draws under one seed.

    Returns
    -------
    numpy.ndarray
        The draws, for `choose`, `choose_best` or `credible_interval`.

    References
    ----------
    Rubin, D. B. (1981). The Bayesian bootstrap. Annals of Statistics 9, 130-134.

    Examples
    --------
    >>> revenue = [0] * 950 + list(range(1, 51))
    >>> print(bayesian_bootstrap(revenue, random_seed=1).mean().round(1))
    1.3
    """
    data, draws = inputs.measurements(x), inputs.whole_number("draws", draws)
    data.require(np.abs(data.array) < 1e150, "lie within ±1e150", "Change the units.")
    values, counts = np.unique(data.array, return_counts=True)
    if (others := int(counts.sum() - counts.max())) < _FEW_VALUES:
        template = (
            "Only {others} of the values of {x} differ from the commonest one. The Bayesian "
            "bootstrap knows no values but those seen, so it understates the uncertainty."
        )
        warn(Message(template, others=others), stacklevel=2)
    entropy = np.random.default_rng(random_seed).integers(2**63, size=2).tolist()
    rng = np.random.default_rng([*entropy, zlib.crc32(np.append(values + 0.0, counts).tobytes())])

    origin = values[np.argmax(counts)]
    counts, means, sds = _merged(values - origin, counts)
    result = np.empty(draws)
    for block in blocks(draws, 2**20 // len(counts)):
        # The sum of the weights of equal values is itself a Gamma draw.
        weights = rng.standard_gamma(counts, (len(result[block]), len(counts)))
        weights /= weights.sum(axis=1, keepdims=True)
        within = np.sqrt(weights**2 @ sds**2) * rng.normal(size=len(weights))
        result[block] = origin + (weights @ means + within)
    return result


def _merged(values: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Runs of neighbouring values: each one's count, and the mean and sd of its weighted mean.

    Taking those weighted means as normal leaves the posterior's mean and variance exact. The
    extreme values, which make it skewed, stay on their own.
    """
    if len(values) <= _MOST_VALUES:
        return counts, values, np.zeros(len(values))
    ranks = np.geomspace(1, len(values) / 2, _MOST_VALUES // 3).astype(int)
    starts = np.unique([0, *ranks, *(len(values) - ranks)])
    totals = np.add.reduceat(counts, starts)
    means = np.add.reduceat(counts * values, starts) / totals
    deviations = values - np.repeat(means, np.diff(starts, append=len(values)))
    return (
        totals,
        means,
        np.sqrt(np.add.reduceat(counts * deviations**2, starts) / totals / (totals + 1)),
    )
