"""`classify`: a Bayesian hypothesis test with costs, and its Bayes factor."""

import itertools
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, DataLike, quietly
from ..distributions.draws.sample import Sample
from ..distributions.families.finite import TIE
from ..distributions.marginals import smallest_tail_of
from ..errors import InputError
from ..inputs.values import ANY_NDIM, read
from .arguments import (
    DistributionOrSample,
    common_shape,
    component,
    plain,
    read_distribution,
    warn,
)
from .expectations import Distribution

_FORM = "Give `(lower, upper)`, with -inf or inf for an open end, or a list of such pairs."
#: An interval with less than this share of its tail area has lost six digits in the difference of
#: two CDFs, so Simpson's rule on the density replaces that. The two must agree to
#: `_SLIVER_AGREEMENT` of that limit, which allows for the difference's rounding error. If they do
#: not, the density is not smooth there.
_SLIVER = 1e-6
_SLIVER_AGREEMENT = 1e-8
#: A probability that rests on fewer draws than this has an error of a third or more.
_LEAST_DRAWS = 10
#: SciPy's own tail areas are taken to keep their digits until doubles underflow.
_UNDERFLOW = 1e-300


@dataclass(frozen=True, eq=False)
class Classification:
    """What `classify` chose. Each member is a number, or an array over components.

    Attributes
    ----------
    decision
        0 for the null hypothesis, 1 for the alternative.
    prob_null, prob_alternative
        Their posterior probabilities. Each is computed apart, so that a tiny one keeps its digits.
    threshold
        The least `prob_alternative` at which the decision is 1.
    expected_loss
        The posterior expected cost of the decision.
    prior_prob_null, bayes_factor
        Given a `prior`: the null's prior probability, and the factor by which the data multiplied
        the odds of H=1 against H=0.
    """

    decision: int | Array
    prob_null: float | Array
    prob_alternative: float | Array
    threshold: float | Array
    expected_loss: float | Array
    prior_prob_null: float | Array | None = None
    bayes_factor: float | Array | None = None


def classify(
    dist: DataLike,
    *,
    null: DataLike,
    cost_type_i: DataLike = 1,
    cost_type_ii: DataLike = 1,
    prior: DataLike = None,
) -> Classification:
    """Choose H=1 where Pr(H=1 | data) ≥ cost_type_i / (cost_type_i + cost_type_ii).

    Parameters
    ----------
    dist
        As for `bayes_estimate`.
    null
        H=0, as a closed interval `(lower, upper)` or a list of them. H=1 is everything else.
    cost_type_i, cost_type_ii
        The costs of wrongly choosing H=1, and of wrongly choosing H=0: numbers, or one for each
        component.
    prior
        The prior that led to `dist`, in any of the same forms, for the Bayes factor.

    Returns
    -------
    Classification
        The decision, each hypothesis's posterior probability, and the expected loss.

    References
    ----------
    Berger (1985). Statistical Decision Theory and Bayesian Analysis, 2nd edition. Springer.

    Examples
    --------
    >>> from scipy import stats
    >>> result = classify(stats.beta(3, 9), null=(0.5, 1), cost_type_i=19, prior=stats.beta(1, 1))
    >>> result.decision, round(result.prob_null, 4), round(result.bayes_factor, 1)
    (1, 0.0327, 29.6)
    """
    known = read_distribution("dist", dist)
    intervals = read_null(null)
    cost_i = read("cost_type_i", cost_type_i, ndim=ANY_NDIM).positive().array
    cost_ii = read("cost_type_ii", cost_type_ii, ndim=ANY_NDIM).positive().array
    shape = common_shape(dist=known.shape, cost_type_i=cost_i.shape, cost_type_ii=cost_ii.shape)
    null_mass, other_mass = _masses("dist", known, intervals)
    if_one, if_zero = cost_i * null_mass, cost_ii * other_mass
    result = {
        # Rounding must not break a tie.
        "decision": (if_one <= if_zero * (1 + TIE)).astype(int),
        "prob_null": null_mass,
        "prob_alternative": other_mass,
        "threshold": cost_i / (cost_i + cost_ii),
        "expected_loss": np.minimum(if_one, if_zero),
    }
    if prior is not None:
        before = read_distribution("prior", prior)
        shape = common_shape(dist=shape, prior=before.shape)
        null_before, other_before = _masses("prior", before, intervals)
        empty = (null_before == 0) | (other_before == 0)
        if empty.any():
            raise InputError(
                f"One hypothesis is empty{component(empty)}: `prior` gives it no probability, so "
                "there is no Bayes factor. Check `null`."
            )
        with np.errstate(divide="ignore", over="ignore"):
            factor = (other_mass / other_before) / (null_mass / null_before)
        result |= {"prior_prob_null": null_before, "bayes_factor": factor}
        _warn_if_unresolved("dist", known, np.minimum(null_mass, other_mass))
        _warn_if_unresolved("prior", before, np.minimum(null_before, other_before))
    return Classification(**{k: plain(np.broadcast_to(v, shape).copy()) for k, v in result.items()})


def read_null(null: DataLike) -> Array:
    """The null hypothesis as sorted, disjoint rows of `(lower, upper)`."""
    ends = read("null", null, ndim=(0, 1, 2))
    if ends.array.shape[-1:] != (2,):
        raise InputError(f"`null` has shape {ends.array.shape}. {_FORM}")
    ends.require(~np.isnan(ends.array), "hold numbers", _FORM)
    merged: list[list[float]] = []
    for lower, upper in sorted(np.atleast_2d(ends.array).tolist()):
        if lower > upper or lower == np.inf or upper == -np.inf:
            raise InputError(f"`null` has the empty interval ({lower:g}, {upper:g}). {_FORM}")
        if merged and lower <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], upper)
        else:
            merged.append([lower, upper])
    if merged == [[-np.inf, np.inf]]:
        raise InputError("`null` covers every value, which leaves the alternative empty.")
    return np.array(merged)


def in_null(values: Array, intervals: Array) -> Array:
    return np.any([(lower <= values) & (values <= upper) for lower, upper in intervals], axis=0)


def _masses(name: str, known: DistributionOrSample, intervals: Array) -> tuple[Array, Array]:
    """The probabilities of the null and of the alternative."""
    if isinstance(known, Sample):
        inside = in_null(known.values, intervals)
        if np.all(intervals[:, 0] == intervals[:, 1]) and not inside.any():
            _refuse_point_null(name)
        return inside.mean(axis=0), (~inside).mean(axis=0)
    _require_both_possible(name, known, intervals)
    ends = [-np.inf, *intervals.ravel(), np.inf]
    # The open stretches between the ends belong in turn to the alternative and to the null.
    stretches = [_between(known, low, high) for low, high in itertools.pairwise(ends)]
    null = sum(stretches[1::2]) + sum(known.atom(end) for end in np.unique(intervals))
    return np.minimum(null, 1), np.minimum(sum(stretches[::2]), 1)


def _between(known: Distribution, lower: float, upper: float) -> Array:
    """The probability of an open interval, taken from the nearer tail."""
    if lower == upper:
        return np.zeros(known.shape)
    low, high = np.array(lower), np.array(upper)
    with quietly():
        below, above = known.below(high), known.above(low)
        mass = np.where(
            below < above, below - known.dist.cdf(low), above - known.above(high) - known.atom(high)
        )
        if known.continuous and np.isfinite(upper - lower):
            # A sliver's probability would be lost in the difference.
            simpson = sum(
                w * known.dist.pdf(x)
                for w, x in zip((1, 4, 1), np.linspace(low, high, 3), strict=True)
            )
            sliver = simpson * (upper - lower) / 6
            limit = _SLIVER * np.minimum(below, above)
            agrees = np.abs(sliver - mass) < _SLIVER_AGREEMENT * limit
            mass = np.where((mass < limit) & agrees, sliver, mass)
    return np.maximum(mass, 0)


def _require_both_possible(name: str, known: Distribution, intervals: Array) -> None:
    lowest, highest = known.dist.support()
    if known.continuous and np.all(intervals[:, 0] == intervals[:, 1]):
        _refuse_point_null(name)
    overlaps = [np.minimum(b, highest) - np.maximum(a, lowest) for a, b in intervals]
    touched = np.max(overlaps, axis=0) > 0 if known.continuous else np.max(overlaps, axis=0) >= 0
    covered = np.any([(a <= lowest) & (highest <= b) for a, b in intervals], axis=0)
    if np.any(~touched | covered):
        which, how = ("alternative", "all") if np.any(covered) else ("null hypothesis", "none")
        raise InputError(
            f"The {which} is empty: `null` covers {how} of the values that `{name}` can take, "
            f"from {np.min(lowest):g} to {np.max(highest):g}."
        )


def _refuse_point_null(name: str) -> None:
    raise InputError(
        f"The null hypothesis is empty: `{name}` gives a single point no probability. Give "
        "`null` the width that matters in practice."
    )


def _warn_if_unresolved(name: str, known: DistributionOrSample, smaller: Array) -> None:
    if isinstance(known, Sample):
        floor = _LEAST_DRAWS / len(known.values)
        remedy = "under ten draws fall in it. Use more draws, or"
    else:
        floor = smallest_tail_of(known.dist, _UNDERFLOW)
        remedy = "it is too small. Only"
    unresolved = smaller < floor
    if unresolved.any():
        warn(
            f"One hypothesis's probability under `{name}` is not resolved{component(unresolved)}: "
            f"{remedy} read the Bayes factor as a rough size."
        )
