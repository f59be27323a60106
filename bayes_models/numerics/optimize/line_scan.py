"""Finds every peak of a log density along a line, or says how much of the line is unresolved.

A smooth density takes one pass. Where peaks are as close together as the points, as they are for a
frequency, those stretches get more points until each peak has several.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal

from ...arrays import Array, Function, LogDensity, quietly

#: The least rise above its surroundings, in nats, that makes a peak. Trusted rounding is far less.
_LEAST_PROMINENCE = 0.5
#: Far below the top, a peak must also rise by this share of its depth. Where the highest peak so
#: far is only the tallest of many ripples, they rise by about a tenth of theirs.
_LEAST_PROMINENCE_PER_DEPTH = 0.003
#: A peak that loses this share of its prominence in one step has too few points on it.
_SHARP = 0.5
#: The intervals on each side of such a peak that are split, and the points that each one gains.
_NEIGHBOURS = 4
_NEW_POINTS = 3
#: Splitting ends once the sharp peaks cover this little, as it must at a jump.
_NEGLIGIBLE_SHARE = 3e-4
#: A peak is only rounding noise if so tiny a step changes it by this share of its fall.
_NUDGE = 1e-12
_NOISE = 0.01
#: How many points about a peak are searched for its base, which keeps the search linear in time.
_WINDOW = 1025


@dataclass(frozen=True, eq=False)
class LineScan:
    """The peaks' places and log densities, and the share of the line that may hide others."""

    places: Array
    logps: Array
    unresolved: float


def scan_line(
    log_density: LogDensity, cdf: Function, top: float, first: int, most: int
) -> LineScan:
    """Scan (0, 1) with `first` points, and up to `most` in all.

    Shares of the line are measured by `cdf`. `top` is the highest log density known so far.
    """
    # Random places, since even ones can keep in step with a periodic density.
    rng = np.random.default_rng(0)
    places = (np.arange(first) + rng.random(first)) / first
    logps = log_density(places)
    while True:
        top = logps.max(initial=top)
        peaks, sharp = _peaks(log_density, places, logps, top)
        is_unresolved = np.zeros(len(places) - 1, bool)
        is_unresolved[sharp] = True
        unresolved = np.flatnonzero(ndimage.maximum_filter1d(is_unresolved, 2 * _NEIGHBOURS + 1))
        shares = np.diff(cdf(places))[unresolved]
        # The intervals with the least shares are left as they are.
        order = np.argsort(shares)
        to_split = unresolved[order[np.cumsum(shares[order]) > _NEGLIGIBLE_SHARE]]
        if not len(to_split) or len(places) + _NEW_POINTS * len(to_split) > most:
            return LineScan(places[peaks], logps[peaks], float(shares.sum()))
        jitter = rng.uniform(-0.25, 0.25, (len(to_split), _NEW_POINTS))
        fractions = (np.arange(1, _NEW_POINTS + 1) + jitter) / (_NEW_POINTS + 1)
        added = (places[to_split, None] + np.diff(places)[to_split, None] * fractions).ravel()
        places = np.append(places, added)
        order = np.argsort(places)
        places = places[order]
        logps = np.append(logps, log_density(added))[order]


def _peaks(log_density: LogDensity, places: Array, logps: Array, top: float) -> tuple[Array, Array]:
    """The positions of the prominent peaks among the finite values, and of the sharp ones."""
    finite = np.flatnonzero(np.isfinite(logps))
    values = logps[finite]
    least = np.maximum(_LEAST_PROMINENCE, _LEAST_PROMINENCE_PER_DEPTH * (top - values))
    with quietly():
        peaks, found = signal.find_peaks(values, prominence=least, wlen=_WINDOW)
    falls = values[peaks] - np.minimum(values[peaks - 1], values[peaks + 1])
    peaks, is_sharp = finite[peaks], falls > _SHARP * found["prominences"]
    is_real = np.ones(len(peaks), bool)
    if is_sharp.any():
        nudged = log_density(places[peaks[is_sharp]] + _NUDGE)
        is_real[is_sharp] = np.abs(nudged - logps[peaks[is_sharp]]) < _NOISE * falls[is_sharp]
    return peaks[is_real], peaks[is_real & is_sharp]
