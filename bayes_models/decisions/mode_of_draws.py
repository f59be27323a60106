"""Estimates a density's mode from its draws."""

import numpy as np
from scipy import ndimage, special

from ..arrays import Array

#: Whole numbers are taken as discrete if each value has more than this many draws on average.
_DRAWS_PER_VALUE = 10

#: The sorted draws are split into about this many groups, of at least `_LEAST_GROUP` draws so that
#: the logarithm of a group's spacing is nearly normal. A polynomial needs `_FEWEST_GROUPS`.
_GROUPS = 200
_LEAST_GROUP = 8
_FEWEST_GROUPS = 16
#: The outer `_TAIL_GROUPS` on each side span many normal scores. So they are split again at
#: `_TAIL_CUTS` ranks from `_FIRST_RANK` inwards, into groups of at least `_LEAST_TAIL_GROUP`.
_TAIL_GROUPS = 4
_TAIL_CUTS = 12
_FIRST_RANK = 4
_LEAST_TAIL_GROUP = 3
#: A skewed or heavy-tailed density with one peak needs no more coefficients than this.
_MOST_COEFFICIENTS = 6
#: Polynomials are tried up to this many coefficients, to see whether the draws need more than that.
_TRIED_COEFFICIENTS = 3 * _MOST_COEFFICIENTS
#: A group this many standard errors from the fit is no chance, but a feature that the fit misses.
_OUTLIER = 5
#: The normal scores at which the fitted density is compared: a few thousandths apart.
_GRID_POINTS = 2001

#: The central quarter of a normal distribution spans about this many sds.
_SDS_IN_QUARTER = 0.6
#: The histogram reaches this many interquartile ranges beyond the median. But it reaches at most
#: `_MOST_SPREADS` of the peak's own sd, so that its bins stay narrow beside the peak.
_REACH = 10
_MOST_SPREADS = 200
_BINS = 2**13
#: The bandwidths that are tried, each half of the last. A wide kernel flattens a narrow peak, so a
#: narrower kernel wins if its peak is higher by `_CLEARLY_HIGHER` standard errors.
_BANDWIDTHS = 5
_CLEARLY_HIGHER = 4


def mode_of_draws(ordered: Array) -> float:
    """The commonest value of sorted discrete draws, or the peak of continuous ones' density."""
    values, counts = np.unique(ordered, return_counts=True)
    whole = np.all(values == np.round(values)) and len(values) < len(ordered) / _DRAWS_PER_VALUE
    span = max(1, len(ordered) // 4)
    # A value that holds a quarter of the draws is an atom.
    if whole or len(values) == 1 or np.min(ordered[span:] - ordered[:-span]) == 0:
        return float(values[counts.argmax()])
    peak = _from_spacings(ordered)
    return _from_kernel_density(ordered, span) if peak is None else peak


def _from_spacings(ordered: Array) -> float | None:
    """The mode by a smooth fit to the quantile function, or `None` if no simple one fits.

    With Q(z) the quantile at the normal score z, the density there is φ(z) / Q′(z). For a normal
    log Q′ is constant and for a lognormal it is linear, so a low polynomial suits densities whose
    peak is far narrower than any one kernel that could smooth the rest.
    """
    ranks = _group_ends(ordered)
    if ranks is None:
        return None
    sizes = np.diff(ranks)
    scores = special.ndtri((ranks + 1) / (len(ordered) + 1))
    z = (scores[:-1] + scores[1:]) / 2
    # A spacing over k draws is about Gamma(k), whose logarithm has this mean and variance.
    bias = special.digamma(sizes) - np.log(sizes)
    variances = special.polygamma(1, sizes)
    log_slopes = np.log(np.diff(ordered[ranks]) / np.diff(scores)) - bias
    fit = _low_polynomial(z, log_slopes, variances**-0.5)
    if fit is None:
        return None
    grid = np.linspace(z[0], z[-1], _GRID_POINTS)
    peak = int(np.argmax(-(grid**2) / 2 - fit(grid)))
    if peak == 0:
        return float(ordered[0])
    if peak == len(grid) - 1:
        return float(ordered[-1])
    return float(np.quantile(ordered, special.ndtr(grid[peak])))


def _group_ends(ordered: Array) -> Array | None:
    """The ranks between groups of neighbouring draws, or `None` if those are too few or tie."""
    count = len(ordered)
    size = max(_LEAST_GROUP, count // _GROUPS)
    in_tail = _TAIL_GROUPS * size
    tail = np.unique(np.geomspace(_FIRST_RANK, in_tail, _TAIL_CUTS).astype(int))
    ranks = np.union1d([*tail, *(count - 1 - tail)], np.arange(in_tail, count - in_tail, size))
    if count < _FEWEST_GROUPS * size or np.any(np.diff(ordered[ranks]) <= 0):
        return None
    return ranks[np.append(True, np.diff(ranks) >= _LEAST_TAIL_GROUP)]


def _low_polynomial(z: Array, y: Array, weights: Array) -> np.polynomial.Chebyshev | None:
    """The fit that the Bayesian information criterion chooses, if it is simple and misses nothing.

    `weights` are the inverses of the standard errors of y.
    """
    fits = [
        np.polynomial.Chebyshev.fit(z, y, degree, w=weights)
        for degree in range(min(_TRIED_COEFFICIENTS, len(z) // 2))
    ]
    squares = np.array([np.sum((weights * (y - fit(z))) ** 2) for fit in fits])
    # Autocorrelated or repeated draws are noisier than independent ones.
    dispersion = max(1, squares[-1] / (len(z) - len(fits)))
    best = int(np.argmin(squares / dispersion + np.log(len(z)) * np.arange(len(fits))))
    outlier = np.max(np.abs(weights * (y - fits[best](z)))) > _OUTLIER * np.sqrt(dispersion)
    return None if best >= _MOST_COEFFICIENTS or outlier else fits[best]


def _from_kernel_density(ordered: Array, span: int) -> float:
    """The peak of a Gaussian kernel density estimate. `span` is a quarter of the draws."""
    low, middle, high = np.quantile(ordered, [0.25, 0.5, 0.75])
    # The spread of the densest quarter suits a density with several peaks.
    spread = np.min(ordered[span:] - ordered[:-span]) / _SDS_IN_QUARTER
    centre = ordered[np.argmin(ordered[span:] - ordered[:-span]) + span // 2]
    reach = min(_REACH * (high - low) + abs(centre - middle) + spread, _MOST_SPREADS * spread)
    window = max(ordered[0], centre - reach) - centre, min(ordered[-1], centre + reach) - centre
    histogram, edges = np.histogram(ordered - centre, _BINS, window)
    # In bins. A mode needs a wider kernel than the n^(−1/5) that suits the density itself.
    widest = spread * len(ordered) ** (-1 / 6) / (edges[1] - edges[0])
    smooth = np.zeros(1)
    for bandwidth in widest / 2.0 ** np.arange(_BANDWIDTHS):
        # Reflection keeps a peak on the boundary where it is.
        trial = ndimage.gaussian_filter1d(histogram.astype(float), bandwidth, mode="reflect")
        noise = np.sqrt(trial.max() / (2 * np.sqrt(np.pi) * bandwidth))
        if bandwidth == widest or trial.max() > smooth.max() + _CLEARLY_HIGHER * noise:
            smooth = trial
    return float(centre + np.linspace(*window, len(smooth))[smooth.argmax()])
