"""A/B tests: which of two quantities is the greater, and each choice's expected loss."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, DataLike, Shape, leading
from ..distributions.draws.interpolated import Interpolated
from ..distributions.draws.sample import Sample
from ..errors import InputError, NumericalError
from .arguments import (
    DistributionOrSample,
    common_shape,
    component,
    plain,
    read_distribution,
    refuse_data,
)
from .differences import excess, probabilities
from .maximum import EQUAL_LOSSES, greatest

#: Two runs are taken to share a seed if their draws' correlation is above both of these: a size
#: that would change the comparison, and a number of its standard errors that chance does not reach.
_LEAST_CORRELATION = 0.1
_CORRELATION_ERRORS = 5


@dataclass(frozen=True, eq=False)
class Choice:
    """What `choose` found. Each member is a single value, or an array over components.

    Attributes
    ----------
    choice
        `"a"` or `"b"`, whichever has the lower expected loss; `"a"` on a tie.
    prob_a_better, prob_b_better
        The probability that each is strictly the better.
    loss_a, loss_b
        The expected loss of choosing each: by how much the other is better, counting zero where
        it is not.
    """

    choice: str | Array
    prob_a_better: float | Array
    prob_b_better: float | Array
    loss_a: float | Array
    loss_b: float | Array


def prob_greater(
    a: DataLike, b: DataLike, *, paired: bool | None = None, assume_draws: bool = False
) -> float | Array:
    """The probability that `a` exceeds `b`.

        P(a > b) = ∫ F_b(x) dF_a(x), for independent a and b

    Parameters
    ----------
    a, b
        Distributions, posterior draws or single numbers; never the data. Distributions are taken
        to be independent, so for two variables of one posterior pass their joint draws, from
        `Posterior.draw`.
    paired
        Whether draws are joint, and so compared draw by draw. By default they are if they are
        equally many, and not identical. Pass `False` for separate runs of a sampler, above all if
        those shared a seed.
    assume_draws
        Accepts values that look like data: fewer than 20 of them, or only zeros and ones.

    Returns
    -------
    float or numpy.ndarray
        The probability, for each component. A tie does not count.

    Examples
    --------
    >>> from scipy import stats
    >>> round(prob_greater(stats.beta(2, 1), stats.beta(1, 2)), 6)
    0.833333
    """
    first, second, shape = _read(a, b, paired, assume_draws)
    return plain(probabilities(first, second, shape)[0])


def choose(
    a: DataLike,
    b: DataLike,
    *,
    higher_is_better: bool = True,
    paired: bool | None = None,
    assume_draws: bool = False,
) -> Choice:
    """Choose between two options, as in an A/B test.

        loss_a = E[max(b − a, 0)],  loss_b = E[max(a − b, 0)]

    Parameters
    ----------
    a, b, paired, assume_draws
        As for `prob_greater`.
    higher_is_better
        Pass `False` for a cost or an error rate, which swaps the two losses.

    Returns
    -------
    Choice
        The option with the lower expected loss, both losses, and the chance that each is better.

    Examples
    --------
    >>> import bayes_models as bm
    >>> a, b = bm.exact.beta_binomial(30, 1000), bm.exact.beta_binomial(44, 1000)
    >>> result = choose(a["p"], b["p"])
    >>> result.choice, round(result.prob_b_better, 3), round(result.loss_b, 5)
    ('b', 0.951, 0.00018)
    """
    first, second, shape = _read(a, b, paired, assume_draws)
    orders = [(first, second), (second, first)]
    if not higher_is_better:
        orders.reverse()
    try:
        loss_b, loss_a = (excess(*order, shape) for order in orders)
    except NumericalError:
        if shape or not np.isfinite([first.mean(), second.mean()]).all():
            raise
        # A tail that is too heavy to integrate is known from its distribution's mean.
        loss_a, loss_b = greatest([first, second], least=not higher_is_better)[1]
    hopeless = ~(np.isfinite(loss_a) | np.isfinite(loss_b))
    if hopeless.any():
        raise InputError(
            f"Both expected losses are infinite{component(hopeless)}, because a mean does not "
            "exist. Use `prob_greater`."
        )
    prob_a, prob_b = probabilities(*orders[0], shape)
    choice = np.where(loss_a <= loss_b * (1 + EQUAL_LOSSES), "a", "b")
    return Choice(*map(plain, (choice, prob_a, prob_b, loss_a, loss_b)))


def _read(
    a: DataLike, b: DataLike, paired: bool | None, assume_draws: bool
) -> tuple[DistributionOrSample, DistributionOrSample, Shape]:
    """Two independent quantities. Joint draws become their difference, and zero."""
    first, second = read_distribution("a", a, numbers=True), read_distribution("b", b, numbers=True)
    shape = common_shape(a=first.shape, b=second.shape)
    if not assume_draws:
        refuse_data("a", a, first)
        refuse_data("b", b, second)
    if paired is None and any(isinstance(dist, Interpolated) for dist in (a, b)):
        # These are distributions, and the draws behind two of them may share a seed.
        paired = False
    if (
        isinstance(first, Sample)
        and isinstance(second, Sample)
        and len(first.values) == len(second.values)
        and paired is not False
    ):
        x, y = leading(first.values, shape), leading(second.values, shape)
        # Two arms with the same data and the same seed have the same draws.
        same = np.all(x == y, axis=0) & (np.ptp(x, axis=0) > 0)
        if paired is None and same.any():
            if same.all():
                return first, second, shape
            # Joint draws stay paired, and the copies are paired in another order.
            y = np.where(same, np.roll(y, len(y) // 2, axis=0), y)
        if paired is None and _same_variable(a, b):
            _refuse_correlated(x, y)
        return Sample(x - y), Sample(np.zeros(1)), shape
    if paired:
        raise InputError("With `paired=True`, `a` and `b` must be equally many draws.")
    return first, second, shape


def _same_variable(a: DataLike, b: DataLike) -> bool:
    """Whether ArviZ labels both alike, as it would the draws of two runs of like models."""
    labelled = hasattr(a, "coords") and hasattr(b, "coords")
    return labelled and a.name == b.name and a.coords.to_dataset().equals(b.coords.to_dataset())


def _refuse_correlated(x: Array, y: Array) -> None:
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    limit = max(_LEAST_CORRELATION, _CORRELATION_ERRORS / np.sqrt(len(x)))
    if np.any(np.abs((x * y).mean(axis=0)) > limit * x.std(axis=0) * y.std(axis=0)):
        raise InputError(
            "`a` and `b` have the same name and are correlated, as two runs with one seed would "
            "be. Pass `paired=False` if they come from separate runs, and `paired=True` if they "
            "are joint draws from one."
        )
