"""The Bayesian bootstrap: a posterior for a mean that assumes no family of distributions."""

import zlib

import numpy as np

from .. import inputs
from ..arrays import Array, DataLike, Seed, slices
from ..errors import InputError, Message
from ..inputs.values import Values, read
from .arguments import warn

#: More distinct values than this are merged into runs, since each costs a Gamma variable per draw.
_MOST_VALUES = 2000
#: The weights that are drawn at once: 8 MB of them.
_BLOCK = 2**20
#: The square of a larger value than this would overflow, or leave no room to be summed.
_LARGEST_VALUE = 1e150
#: With fewer values than this away from the commonest one, the intervals are much too narrow.
FEW_VALUES = 10


def bayesian_bootstrap(
    x: DataLike, *, prior: DataLike = None, draws: int = 4000, random_seed: Seed = None
) -> Array:
    """Posterior draws of the mean of any metric, such as revenue per user.

        weights ~ Dirichlet(1, ..., 1),  mean = Σ weights · x

    The population is taken to hold only values like those seen. Where a few values carry most of
    the total, the intervals are therefore too narrow.

    Parameters
    ----------
    x
        One value per unit, zeros included.
    prior
        Values that a unit might have, such as those of all the arms of an experiment. Give them
        where `x` has few sales or none. They count as two more units. If most of them are equal,
        such as zero, one unit has that value and the other has any of the rest.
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
    data = inputs.measurements(x)
    draws = inputs.whole_number("draws", draws)
    require_squarable(data)
    if prior is None:
        _check_variety(data.array)
        return draw_means(data.array, None, draws, random_seed)
    possible = read("prior", prior, ndim=(1,)).finite().array
    return draw_means(data.array, possible, draws, random_seed)


def draw_means(
    x: Array, prior: Array | None, draws: int, random_seed: Seed, *, student: bool = False
) -> Array:
    """`bayesian_bootstrap`, without its checks.

    With `student`, the draws allow for the uncertain spread of a small sample. They then have the
    scale s / √n and the tails of Student's t, with n − 1 degrees of freedom.
    """
    values, counts = np.unique(x, return_counts=True)
    entropy = np.random.default_rng(random_seed).integers(2**63, size=2).tolist()
    rng = np.random.default_rng([*entropy, zlib.crc32(np.append(values + 0.0, counts).tobytes())])

    origin = values[np.argmax(counts)]
    counts, means, sds = _merged(values - origin, counts)
    result = np.empty(draws)
    for block in slices(draws, _BLOCK // len(counts)):
        # The sum of the weights of equal values is itself a Gamma draw.
        weights = rng.standard_gamma(counts, (len(result[block]), len(counts)))
        weights /= weights.sum(axis=1, keepdims=True)
        within = np.sqrt(weights**2 @ sds**2) * rng.normal(size=len(weights))
        result[block] = origin + (weights @ means + within)
    if student:
        widening = np.sqrt((len(x) + 1) / rng.chisquare(len(x) - 1, draws))
        result = x.mean() + (result - x.mean()) * widening
    if prior is None:
        return result
    units = _prior_units(prior, draws, rng)
    shares = rng.dirichlet([len(x), 1, 1], draws)
    return (shares * np.column_stack([result, *units])).sum(axis=1)


def require_squarable(data: Values) -> None:
    """Refuse values whose variance would overflow."""
    data.require(np.abs(data.array) < _LARGEST_VALUE, "lie within ±1e150", "Change the units.")


def uncommon_count(values: Array) -> int:
    """How many of the values differ from the commonest one: of revenues, the number of sales."""
    return int(len(values) - np.unique(values, return_counts=True)[1].max())


def _check_variety(values: Array) -> None:
    remedy = "Give `prior`, the values that a unit might have, such as those of all the arms."
    others = uncommon_count(values)
    if not others:
        raise InputError(
            f"Every value of `x` is {values[0]:g}. The Bayesian bootstrap knows no values but "
            f"those seen, so it would be certain of the mean. {remedy}"
        )
    if others < FEW_VALUES:
        template = (
            "Only {others} of the values of {x} differ from the commonest one. The Bayesian "
            "bootstrap knows no values but those seen, so it understates the uncertainty. {remedy}"
        )
        warn(Message(template, others=others, remedy=remedy))


def _prior_units(prior: Array, draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws of the prior's two values. For zeros and ones, they make the uniform prior."""
    ordered = np.sort(prior)
    usual = ordered == ordered[len(ordered) // 2]
    if usual.all():
        raise InputError("`prior` needs at least two different values.")
    if usual.mean() < 0.5:
        return rng.choice(ordered, draws), rng.choice(ordered, draws)
    return rng.choice(ordered[usual], draws), rng.choice(ordered[~usual], draws)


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
    # Under Dirichlet weights, the mean of n values has their variance divided by n + 1.
    variances = np.add.reduceat(counts * deviations**2, starts) / totals / (totals + 1)
    return totals, means, np.sqrt(variances)
