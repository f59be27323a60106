"""A/B/n tests: the best of several options, each one's expected loss, and its lift."""

import html
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from .. import inputs
from ..arrays import Array, DataLike, quietly
from ..distributions.draws.sample import Sample
from ..errors import InputError, Message
from ..formatting import visible
from .arguments import DistributionOrSample, read_distribution, refuse_data, warn
from .maximum import EQUAL_LOSSES, greatest, greatest_of_draws

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Draws are taken as correlated above both of these: a correlation that would change the choice,
#: and a number of its standard errors that chance does not reach in any of the many pairs.
_LEAST_CORRELATION = 0.2
_CORRELATION_ERRORS = 6
#: A baseline is too close to zero if its quantile at `_LOW_LEVEL` is below its median divided by
#: this. A density that stays above zero at zero, as after no conversion at all, is caught too: for
#: an exponential distribution that ratio is 693.
_LOW_LEVEL = 0.001
_MOST_MEDIAN_OVER_LOW = 200
#: The search for a ratio's quantile keeps the baseline above its median divided by this, so that
#: the bracket is finite. It widens that bracket by `_BRACKET_MARGIN` against rounding, and ends
#: within `_RATIO_TOLERANCE` of the medians' ratio.
_MOST_MEDIAN_OVER_END = 1e6
_BRACKET_MARGIN = 1e-9
_RATIO_TOLERANCE = 1e-12
#: The normal scores of the trapezoid rule for a ratio's CDF. They leave out a probability of 4e-8.
_SCORES = np.linspace(-5.5, 5.5, 441)
#: A distribution with atoms gets this many equally likely quantiles instead, which gives each
#: atom its probability to within 0.00025.
_QUANTILE_NODES = 4000


@dataclass(frozen=True, eq=False, repr=False)
class BestChoice:
    """What `choose_best` found. The constructor is not public.

    Attributes
    ----------
    choice
        The name of the option with the lowest expected loss; the first on a tie.
    table
        A row per option. `prob_best` is the probability that it is the best, with ties split
        evenly. `expected_loss` is by how much the best one beats it, on average. With a baseline,
        `lift` is the posterior median of option / baseline − 1, and `lower` and `upper` are the
        ends of that ratio's equal-tailed interval.
    """

    choice: Hashable
    table: pd.DataFrame
    #: Each option's own `mean`, `lower` and `upper`.
    _estimates: pd.DataFrame
    _baseline: Hashable
    _prob: float

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each option's mean and interval, beside its probability of being the best."""
        from ..figures.options import options

        return options(self, ax)

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.table}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._heading())}</p>{self.table.to_html(max_rows=40)}"

    def _heading(self) -> str:
        text = f"Choose {visible(str(self.choice))}, which has the lowest expected loss."
        if self._baseline is None:
            return text
        baseline = visible(str(self._baseline))
        return f"{text} Lift is relative to {baseline}, with {100 * self._prob:g}% intervals."


def choose_best(
    options: Mapping[Any, DataLike],
    *,
    baseline: Hashable = None,
    higher_is_better: bool = True,
    prob: float = 0.95,
    paired: bool | None = None,
    assume_draws: bool = False,
) -> BestChoice:
    """Choose among any number of options, as in an experiment with several arms.

        prob_best_i = P(x_i = max x),  expected_loss_i = E[max x − x_i]

    Parameters
    ----------
    options
        Each option's name, and its posterior: a distribution or draws, never the data.
    baseline
        The name of the option against which lift is measured. If its value may be zero or
        negative, a ratio to it means nothing: the lifts are then NaN, and a warning says so.
    higher_is_better
        Pass `False` for a cost or an error rate. Lift keeps its sign.
    prob
        The intervals' probability.
    paired
        `True` for joint draws from one posterior, which are compared draw by draw, and `False` for
        independent options. By default they are independent, and correlated draws are refused.
    assume_draws
        Accepts values that look like data: fewer than 20 of them, or only zeros and ones.

    Returns
    -------
    BestChoice
        Its `choice` has the lowest expected loss, and its `table` a row per option.

    See Also
    --------
    choose : Two options, which may have many components.
    bayesian_bootstrap : The posterior of a skewed metric's mean.

    Examples
    --------
    >>> import bayes_models as bm
    >>> sales = {"old": 30, "blue": 44, "green": 38}
    >>> arms = {name: bm.exact.beta_binomial(k, 1000)["p"] for name, k in sales.items()}
    >>> result = choose_best(arms, baseline="old")
    >>> result.choice, result.table["prob_best"].round(2).to_dict()
    ('blue', {'old': 0.03, 'blue': 0.73, 'green': 0.24})
    """
    prob = inputs.probability("prob", prob)
    names, known = _read_options(options, assume_draws)
    _check_names(names, baseline)
    if paired is None:
        _refuse_correlated(names, known)
    joint = _joint_draws(known) if paired else None

    index = pd.Index(names, name="option", tupleize_cols=False)
    if joint is None:
        probabilities, losses = greatest(known, least=not higher_is_better)
    else:
        probabilities, losses = greatest_of_draws(joint if higher_is_better else -joint)
    table = pd.DataFrame({"prob_best": probabilities, "expected_loss": losses}, index)
    levels = np.array([0.5, (1 - prob) / 2, (1 + prob) / 2])
    if baseline is not None:
        at = names.index(baseline)
        table[["lift", "lower", "upper"]] = _lifts(known, joint, at, baseline, levels)
    rows = [[float(option.mean()), *option.quantile(levels[1:])] for option in known]
    estimates = pd.DataFrame(rows, index, ["mean", "lower", "upper"])
    choice = names[int(np.argmax(losses <= losses.min() * (1 + EQUAL_LOSSES)))]
    return BestChoice(choice, table, estimates, baseline, prob)


def _read_options(
    options: object, assume_draws: bool
) -> tuple[list[Hashable], list[DistributionOrSample]]:
    if not isinstance(options, Mapping | pd.Series | pd.DataFrame):
        raise InputError(
            "`options` must map each option's name to its distribution or draws, as in "
            f"`{{'a': a['p'], 'b': b['p']}}`, but it is a {type(options).__name__}."
        )
    names = []
    known = []
    for name, given in options.items():
        label = f"options[{name!r}]"
        option = read_distribution(label, given, numbers=True)
        if not assume_draws:
            refuse_data(label, given, option)
        names.append(name)
        known.append(_scalar_with_mean(label, option))
    return names, known


def _scalar_with_mean(label: str, option: DistributionOrSample) -> DistributionOrSample:
    if option.shape:
        raise InputError(
            f"`{label}` has components, of shape {option.shape}. Each option must be one quantity."
        )
    if not np.isfinite(option.mean()):
        raise InputError(
            f"`{label}` has no finite mean, so expected losses are not defined. Give it more data "
            "or a firmer prior, or use `prob_greater`."
        )
    return option


def _check_names(names: list[Hashable], baseline: Hashable) -> None:
    if len(names) < 2:
        found = f"only {names[0]!r}" if names else "none"
        raise InputError(f"A choice needs at least two options (arms), and there is {found}.")
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"`options` repeats the name {repeated!r}. Give each its own.")
    if baseline is not None and baseline not in names:
        template = "{baseline} is {value}, which is not among the options: {names}."
        shown = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
        raise InputError(Message(template, value=repr(baseline), names=shown))


def _joint_draws(known: list[DistributionOrSample]) -> Array:
    """A row for each draw and a column for each option. A single number stands in every row."""
    draws = [option.values for option in known if isinstance(option, Sample)]
    if len(draws) < len(known) or len({len(values) for values in draws} - {1}) > 1:
        raise InputError("With `paired=True`, the options must be equally many draws.")
    return np.column_stack(np.broadcast_arrays(*draws))


def _refuse_correlated(names: list[Hashable], known: list[DistributionOrSample]) -> None:
    draws = {name: x.values for name, x in zip(names, known, strict=True) if isinstance(x, Sample)}
    longest = max(map(len, draws.values()), default=0)
    draws = {name: x for name, x in draws.items() if len(x) == longest and np.ptp(x) > 0}
    if len(draws) < 2:
        return
    rows = list(draws.values())
    correlations = np.abs(np.triu(np.corrcoef(rows), 1))
    limit = max(_LEAST_CORRELATION, _CORRELATION_ERRORS / np.sqrt(longest))
    for i, j in np.argwhere(correlations > limit):
        # Two arms with the same data and the same seed have the same draws.
        if not np.array_equal(rows[i], rows[j]):
            raise InputError(
                f"The draws of {list(draws)[i]!r} and {list(draws)[j]!r} are correlated. Pass "
                "`paired=True` if they are joint draws from one posterior, and `paired=False` if "
                "they come from separate runs that shared a seed."
            )


def _lifts(
    known: list[DistributionOrSample], joint: Array | None, at: int, name: Hashable, levels: Array
) -> Array:
    base = known[at]
    low, median = base.quantile([_LOW_LEVEL, 0.5])
    if low <= max(median / _MOST_MEDIAN_OVER_LOW, 0):
        warn(
            f"The baseline {name!r} may be zero or negative, or too close to zero: its "
            f"{_LOW_LEVEL:.1%} quantile is {low:.3g} and its median {median:.3g}. A ratio to it "
            "would mislead, so no lift is given. The expected losses are differences, and still "
            "hold."
        )
        return np.full((len(known), 3), np.nan)
    if joint is not None:
        return np.quantile(joint / joint[:, [at]], levels, axis=0).T - 1
    ratios = [
        np.ones(3) if i == at else _ratio_quantiles(option, base, levels)
        for i, option in enumerate(known)
    ]
    return np.array(ratios) - 1


def _ratio_quantiles(a: DistributionOrSample, b: DistributionOrSample, levels: Array) -> Array:
    """Quantiles of a / b, where b is positive."""
    (a_low, a_mid, a_high), (b_low, b_mid, b_high) = (x.quantile([0.1, 0.5, 0.9]) for x in (a, b))
    # The sum runs over the narrower of the two, across which the other's CDF is smooth.
    over_a = (a_high - a_low) * b_mid < (b_high - b_low) * abs(a_mid)
    values, weights = _nodes(a if over_a else b)

    def miss(ratio: float, level: float) -> float:
        """P(a / b ≤ ratio) − level."""
        with quietly():
            if not over_a:
                return float(weights @ (1 - a.above(ratio * values))) - level
            bounds = values / (ratio or 1e-300)
            return float(weights @ (1 - (b.below if ratio >= 0 else b.above)(bounds))) - level

    result = []
    for level in levels:
        # Both lie within these quantiles so often that their extreme ratios bracket the level.
        tail = min(level, 1 - level) / 4
        ends = [x.quantile([tail, 1 - tail]) for x in (a, b)]
        corners = np.outer(ends[0], 1 / np.maximum(ends[1], b_mid / _MOST_MEDIAN_OVER_END))
        margin = _BRACKET_MARGIN * np.abs(corners).max() + 1e-300
        low, high = corners.min() - margin, corners.max() + margin
        inside = miss(low, level) < 0 < miss(high, level)
        tolerance = _RATIO_TOLERANCE * abs(a_mid / b_mid) + 1e-300
        result.append(optimize.brentq(miss, low, high, (level,), tolerance) if inside else np.nan)
    return np.array(result)


def _nodes(option: DistributionOrSample) -> tuple[Array, Array]:
    """Values and weights whose sums stand for expectations."""
    if isinstance(option, Sample):
        return option.table
    if not option.continuous:
        levels = (np.arange(_QUANTILE_NODES) + 0.5) / _QUANTILE_NODES
        return option.quantile(levels), np.full(len(levels), 1 / len(levels))
    return option.at_scores(_SCORES), special.softmax(-(_SCORES**2) / 2)
