"""Each arm's posterior, from an experiment's rows. Every arm must have data in every stratum."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from .. import inputs
from ..arrays import Array, Seed
from ..distributions.families import continuous
from ..distributions.marginals import Marginal
from ..errors import InputError, Message
from . import dispersion
from .arguments import warn
from .arm_rows import ArmRows
from .bootstrap import FEW_VALUES, draw_means, uncommon_count
from .strata import effective_sizes, standardised_means, stratum_means, stratum_weights

#: Enough draws of a mean for a probability of being best that is right to about 0.003.
_DRAWS = 20_000
#: Below this many users, the bootstrap alone is too narrow by more than 5%.
_MANY_USERS = 50
#: With fewer users than this, Student's t has no variance.
_LEAST_USERS = 4


def posteriors(
    rows: ArmRows, prior: Sequence[float] = (), random_seed: Seed = None, draws: int = _DRAWS
) -> dict[str, Marginal | Array]:
    """The arms' means, as distributions or as draws. `prior` is for conversions and counts."""
    found: Sequence[Marginal | Array]
    if rows.metric == "amounts":
        found = _amounts(rows, random_seed, draws)
    elif rows.metric == "estimates":
        found = _estimates(rows)
    else:
        found = _rates(rows, prior)
    return dict(zip(rows.names, found, strict=True))


def _rates(rows: ArmRows, prior: Sequence[float]) -> list[Marginal]:
    """Beta posteriors from a uniform prior, or Gamma ones from Jeffreys', which has no unit."""
    binomial = rows.metric == "conversions"
    alpha, beta = (1.0, 1.0) if binomial else (0.5, 0.0)
    if prior:
        alpha, beta = map(inputs.positive, ("alpha", "beta"), prior)
    within = dispersion.within_strata(rows)
    weights = stratum_weights(rows, within)
    between = dispersion.between_strata(rows, weights)
    factor = max(within, between)
    if factor > 1:
        what = "Rows of one arm" if within > between else Message("Across {by}, the arms' ratios")
        template = (
            "{what} vary {factor} times as much as {family} counts would (overdispersion). The "
            "counts were divided by that factor, which widens the intervals to match."
        )
        family = "binomial" if binomial else "Poisson"
        warn(Message(template, what=what, factor=f"{factor:.3g}", family=family))
    sizes = effective_sizes(rows, weights) / factor
    pairs = zip(standardised_means(rows, weights) * sizes, sizes, strict=True)
    if binomial:
        return [continuous.beta(alpha + k, beta + max(n - k, 0)) for k, n in pairs]
    return [continuous.gamma(alpha + k, scale=1 / (beta + n)) for k, n in pairs]


def _estimates(rows: ArmRows) -> list[Marginal]:
    """Normal posteriors, under flat priors."""
    repeated = (rows.sums(np.ones(len(rows.arms))) > 1).any(axis=0)
    if repeated.any():
        template = (
            "The arm {name} has several rows. For a row per user, give {amounts}. For one per day "
            "or segment, name those with --by."
        )
        raise InputError(Message(template, name=repr(rows.names[np.argmax(repeated)])))
    weights = stratum_weights(rows)
    errors = effective_sizes(rows, weights) ** -0.5
    return list(map(stats.norm, standardised_means(rows, weights), errors))


def _amounts(rows: ArmRows, random_seed: Seed, draws: int) -> list[Array]:
    """Draws by the Bayesian bootstrap. Where sales are few, all the arms' amounts are its prior."""
    members = [np.flatnonzero(rows.arms == arm) for arm in range(len(rows.names))]
    _require_users(rows, members)
    prior = _prior_for_few_sales(rows, members)
    weights = stratum_weights(rows)
    values = rows.totals
    if len(weights) > 1:
        values = _standardised_values(rows, weights, centred=prior is None)
    return [
        draw_means(
            values[at], prior, draws, random_seed, student=prior is None and len(at) < _MANY_USERS
        )
        for at in members
    ]


def _prior_for_few_sales(rows: ArmRows, members: list[Array]) -> Array | None:
    """All the amounts, if some arm's own are too few to show how they vary."""
    sales = [uncommon_count(rows.totals[at]) for at in members]
    for arm in np.argsort(sales, kind="stable"):
        users = len(members[arm])
        if users < _LEAST_USERS or sales[arm] < min(FEW_VALUES, users / 2):
            template = (
                "In the arm {name}, only {count} of the values in {amounts} differ from the "
                "commonest one, such as no sale. Each arm therefore got a prior worth two users, "
                "from all the arms' amounts. The intervals cannot allow for larger amounts than "
                "those seen."
            )
            warn(Message(template, name=repr(rows.names[arm]), count=sales[arm]))
            return rows.totals
    return None


def _require_users(rows: ArmRows, members: list[Array]) -> None:
    for name, at in zip(rows.names, members, strict=True):
        if len(at) == 1:
            template = (
                "The arm {name} has one row, and {amounts} needs a row per user. With a row per "
                "arm, give each one's mean as {x} and its standard error as {se}."
            )
            raise InputError(Message(template, name=repr(name)))
    if not np.ptp(rows.totals):
        template = (
            "{amounts} is {value} in every row, which says nothing of how large a sale might be. "
            "Wait for some sales, or compare the shares of users who buy, with {successes}."
        )
        raise InputError(Message(template, value=f"{rows.totals[0]:g}"))


def _standardised_values(rows: ArmRows, weights: Array, *, centred: bool) -> Array:
    """A value for each user, whose plain mean in an arm is the standardised mean, and as precise.

        value = the arm's standardised mean + the user's weight · residual

    Residuals are taken from the stratum's mean if `centred`. Otherwise they are taken from the
    median, so that the users without a sale keep their zeros.
    """
    users = rows.sums(rows.sizes)
    user_weights = (weights[:, None] * users.sum(axis=0) / users)[rows.strata, rows.arms]
    residuals = rows.totals - np.median(rows.totals)
    if centred:
        sizes = users.sum(axis=1)[rows.strata]
        residuals = (rows.totals - stratum_means(rows)[rows.strata]) * np.sqrt(sizes / (sizes - 1))
    weighted = user_weights * residuals
    mean_weighted = rows.sums(weighted).sum(axis=0) / users.sum(axis=0)
    offsets = standardised_means(rows, weights) - mean_weighted
    return offsets[rows.arms] + weighted
