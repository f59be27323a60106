"""The Kolmogorov–Smirnov distance of draws from a reference's marginals."""

from collections.abc import Mapping

import numpy as np

from ...distributions import Variable
from ...distributions.draws.sample import Sample
from ...distributions.marginals import atom
from ...inputs.draws.stored import Draws

#: With more numbers than this, the CDFs are compared at evenly spaced ranks, to save time.
_MOST_NUMBERS = 1_000_000
#: There are at least this many ranks, so the distance is low by at most 1/500.
_LEAST_RANKS = 500


def largest_distance(draws: Draws, variables: Mapping[str, Variable]) -> float:
    """The largest gap between any component's ECDF and its CDF. Draws that are NaN give 1."""
    count = int(np.prod(draws.layout))
    if not count:
        return np.nan
    if any(np.isnan(values).any() for values in draws.arrays.values()):
        return 1.0
    numbers = sum(values.size for values in draws.arrays.values())
    most = max(_LEAST_RANKS, _MOST_NUMBERS * count // numbers)
    gaps = [0.0]
    for name, variable in variables.items():
        sample = Sample(draws, name)
        marginal = variable.marginal
        levels = np.linspace(1e-12, 1 - 1e-12, most).reshape(-1, *[1] * len(variable.shape))
        x = draws.points[name] if count <= most else sample.ppf(levels)
        with np.errstate(all="ignore"):
            at = marginal.cdf(x)
            before = at - atom(marginal, x) if variable.has_atoms else at
        gap = np.maximum(np.abs(sample.cdf(x) - at), np.abs(sample.below(x, "left") - before))
        gaps.append(float(np.max(gap, where=variable.varying | variable.has_atoms, initial=0)))
    return max(gaps)
