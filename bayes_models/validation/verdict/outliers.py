"""Finds single draws that the reference all but rules out, which no test of a mean would notice."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...arrays import Array, Points
from ...distributions import Factor, Posterior, Variable
from ...distributions.draws.weighted import WeightedDraws
from ...distributions.marginals import atom, plausible_range, reference_ess
from ...distributions.posterior import factors_of, variables_of
from ...inputs.draws.stored import Draws

#: The fraction of the false-alarm rate that these checks may use.
_FRACTION = 1e-3
#: The exact draws whose log densities show what is typical. The lower tail of those is about
#: exponential, and the least of so many has a tail area of about e⁻⁷.
_REFERENCE_DRAWS = 1000
#: A draw is ruled out if its log density is below that least one by `_FURTHER` times the least's
#: distance from the median, which takes the tail area to about e⁻³⁸, and by `_MARGIN` more, for a
#: density that is nearly flat.
_FURTHER = 5
_MARGIN = 25
#: The versions of a draw agree if their log densities differ by less than this.
_AGREEMENT = 1


def beyond_the_tails(draws: Draws, variables: Mapping[str, Variable], level: float) -> list[str]:
    """Draws further out than any right one would be. The union bound needs no independence."""
    points = draws.points
    precisions = draws.precisions
    tail = _FRACTION * level / 2 / sum(values.size for values in points.values())
    reasons = []
    for name, values in points.items():
        lowest, highest = _plausible(variables[name], values, tail)
        low, high = precisions[name].cell(np.stack([values.max(axis=0), values.min(axis=0)]))
        if not np.any((low[0] > highest) | (high[1] < lowest)):
            continue
        low, high = precisions[name].cell(values)
        outside = ((low > highest) | (high < lowest)).reshape(len(values), -1)
        row, column = np.argwhere(outside)[0]
        reasons.append(
            f"{outside.any(axis=1).sum():,} of {len(values):,} draws of {name} lie so far out that "
            f"the reference all but rules them out, such as {variables[name].rows(name)[column]} = "
            f"{values[row].ravel()[column]:.6g}. Check for warm-up draws or an overflow."
        )
    return reasons


def _plausible(variable: Variable, values: Array, tail: float) -> tuple[Array, Array]:
    """Bounds with at most `tail` of the reference beyond each."""
    marginal = variable.marginal
    if not variable.discrete:
        return plausible_range(marginal, tail)
    # SciPy's discrete quantiles are unreliable so far out, so only the extreme draws are tried.
    low, high = values.min(axis=0), values.max(axis=0)
    exact = reference_ess(marginal) == np.inf
    too_low = marginal.cdf(low) < tail
    too_high = marginal.sf(high) + atom(marginal, high) < tail
    # Half a step inwards puts a whole number outside the range.
    return low + 0.5 * (too_low & exact), high - 0.5 * (too_high & exact)


def without_density(versions: Sequence[Points], posterior: Posterior) -> list[str]:
    """Draws between modes, in a gap or off a ridge, where the joint density all but vanishes.

    `versions` are the same draws with their rounding undone in different ways. A draw counts only
    if they agree, so that rounding cannot be the cause.
    """
    factors = [
        factor
        for factor in factors_of(posterior)
        if set(factor.needs) <= versions[0].keys() and not _is_costly(factor)
    ]
    # A spike and a slab have no common density.
    if not factors or any(v.has_atoms and not v.discrete for v in variables_of(posterior).values()):
        return []
    exact_draws = {k: v[0] for k, v in posterior.draw(_REFERENCE_DRAWS, 1, 0).items()}
    typical = _log_density(factors, exact_draws)
    finite = np.isfinite(typical)
    if not np.any(finite):
        return []
    least = typical[finite].min()
    threshold = least - _FURTHER * (np.median(typical[finite]) - least) - _MARGIN
    suspect = _log_density(factors, versions[0]) < threshold
    if not np.any(suspect):
        return []
    logs = np.array(
        [_log_density(factors, {k: v[suspect] for k, v in x.items()}) for x in versions]
    )
    with np.errstate(invalid="ignore"):
        count = np.sum(np.isneginf(logs).all(axis=0) | (np.ptp(logs, axis=0) < _AGREEMENT))
    if not count:
        return []
    return [
        f"{count:,} of {len(suspect):,} draws lie where the reference has next to no density, as "
        "between its modes, in a gap or off a ridge."
    ]


def _is_costly(factor: Factor) -> bool:
    """Whether its density takes too long to evaluate at every draw."""
    return isinstance(factor, WeightedDraws) and factor.logp is None


@np.errstate(all="ignore")
def _log_density(factors: Sequence[Factor], points: Points) -> Array:
    return np.sum([factor.logpdf(points) for factor in factors], axis=0)
