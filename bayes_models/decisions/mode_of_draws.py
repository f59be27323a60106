"""Estimates a density's mode from its draws."""

import numpy as np
from scipy import ndimage, special

from ..arrays import Array

_GROUPS = 200
#: A skewed or heavy-tailed density with one peak needs no more coefficients than this.
_MOST_COEFFICIENTS = 6


def mode_of_draws(ordered: Array) -> float:
    """The commonest value of sorted discrete draws, or the peak of continuous ones' density."""
    values, counts = np.unique(ordered, return_counts=True)
    whole = np.all(values == np.round(values)) and len(values) < len(ordered) / 10
    span = max(1, len(ordered) // 4)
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
    count = len(ordered)
    size = max(8, count // _GROUPS)
    # Groups of neighbouring draws, which are smaller in the tails.
    tail = np.unique(np.geomspace(4, 4 * size, 12).astype(int))
    ranks = np.union1d([*tail, *(count - 1 - tail)], np.arange(4 * size, count - 4 * size, size))
    if count < 16 * size or np.any(np.diff(ordered[ranks]) <= 0):
        return None
    ranks = ranks[np.append(True, np.diff(ranks) >= 3)]
    sizes, scores = np.diff(ranks), special.ndtri((ranks + 1) / (count + 1))
    z = (scores[:-1] + scores[1:]) / 2
    # A spacing over k draws is about Gamma(k), whose logarithm has this mean and variance.
    bias, weights = special.digamma(sizes) - np.log(sizes), special.polygamma(1, sizes) ** -0.5
    log_slopes = np.log(np.diff(ordered[ranks]) / np.diff(scores)) - bias

    fits = [
        np.polynomial.Chebyshev.fit(z, log_slopes, degree, w=weights)
        for degree in range(min(3 * _MOST_COEFFICIENTS, len(z) // 2))
    ]
    squares = np.array([np.sum((weights * (log_slopes - fit(z))) ** 2) for fit in fits])
    # Autocorrelated or repeated draws are noisier than independent ones.
    dispersion = max(1, squares[-1] / (len(z) - len(fits)))
    best = int(np.argmin(squares / dispersion + np.log(len(z)) * np.arange(len(fits))))
    outlier = np.max(np.abs(weights * (log_slopes - fits[best](z)))) > 5 * np.sqrt(dispersion)
    if best >= _MOST_COEFFICIENTS or outlier:
        return None
    grid = np.linspace(z[0], z[-1], 2001)
    peak = int(np.argmax(-(grid**2) / 2 - fits[best](grid)))
    if peak in (0, len(grid) - 1):
        return float(ordered[-bool(peak)])
    return float(np.quantile(ordered, special.ndtr(grid[peak])))


def _from_kernel_density(ordered: Array, span: int) -> float:
    low, middle, high = np.quantile(ordered, [0.25, 0.5, 0.75])
    # The spread of the densest quarter suits a density with several peaks.
    spread = np.min(ordered[span:] - ordered[:-span]) / 0.6
    centre = ordered[np.argmin(ordered[span:] - ordered[:-span]) + span // 2]
    reach = min(10 * (high - low) + abs(centre - middle) + spread, 200 * spread)
    window = max(ordered[0], centre - reach) - centre, min(ordered[-1], centre + reach) - centre
    histogram, edges = np.histogram(ordered - centre, 2**13, window)
    widest = spread * len(ordered) ** (-1 / 6) / (edges[1] - edges[0])
    smooth = np.zeros(1)
    # A wide kernel flattens a narrow peak, so a narrower one wins if it finds a clearly higher one.
    for bandwidth in widest / 2.0 ** np.arange(5):
        # Reflection keeps a peak on the boundary where it is.
        trial = ndimage.gaussian_filter1d(histogram.astype(float), bandwidth, mode="reflect")
        noise = np.sqrt(trial.max() / (2 * np.sqrt(np.pi) * bandwidth))
        if bandwidth == widest or trial.max() > smooth.max() + 4 * noise:
            smooth = trial
    return float(centre + np.linspace(*window, len(smooth))[smooth.argmax()])
