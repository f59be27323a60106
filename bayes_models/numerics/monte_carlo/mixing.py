"""Effective sample size (ESS) and R-hat, for thousands of `(series, chain, draw)` values at once.

They equal ArviZ's, which takes one series at a time and would be most of a verdict's cost.

References
----------
Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
localization: an improved R-hat. Bayesian Analysis 16(2), 667-718.
"""

import numpy as np
from scipy import fft, special

from ...arrays import Array

#: From this many chains on, the spread of their means measures the error directly.
MANY_CHAINS = 100
#: Most autocorrelations end within a few lags, so these counts of lags are tried before all of
#: them. They are summed directly, and only the last try needs an FFT.
_FEW_LAGS = (6, 20)
#: A series with less variance than this is constant but for rounding, at a scale of about one.
_CONSTANT_VARIANCE = 1e-28


def ess(series: Array) -> Array:
    """The ESS of each series' mean, from split chains. A constant has the full size."""
    return _ess(_split(series))


def cautious_ess(series: Array) -> Array:
    """The same, but with many chains no more than the spread of their means allows."""
    if series.shape[1] < MANY_CHAINS:
        return ess(series)
    # Short chains cut the autocorrelations short. Their means show the whole error, and are
    # themselves read as a chain, in case neighbouring chains depend on each other.
    means = series.mean(axis=2)
    of_means = np.minimum(ess(means[:, None]), means.shape[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmin(ess(series), of_means * series.var(axis=(1, 2)) / means.var(axis=1, ddof=1))


def bulk_ess_and_r_hat(series: Array) -> tuple[Array, Array]:
    """Both from ranks. R-hat needs two chains, so the halves of a single one serve."""
    halves = _split(series)
    scores = normal_scores(halves)
    bulk = _ess(scores)
    if series.shape[1] == 1:
        halves = _split(halves)
        scores = normal_scores(halves)
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    return bulk, np.fmax(_r_hat(scores), _r_hat(normal_scores(folded)))


def normal_scores(series: Array) -> Array:
    """The normal quantiles Φ⁻¹((rank − 3/8) / (count + 1/4)). Ties share their mean rank."""
    flat = series.reshape(len(series), -1)
    count = flat.shape[1]
    order = np.argsort(flat, axis=1)
    tied = np.diff(np.take_along_axis(flat, order, axis=1), axis=1) == 0
    # Each value gets the first and the last position of its run of ties. Their sum, which is twice
    # the mean position, is a whole number, so the quantiles can be looked up in one table.
    first, last = np.tile(np.arange(count), (2, len(flat), 1))
    first[:, 1:][tied] = 0
    last[:, :-1][tied] = count
    twice = np.maximum.accumulate(first, 1) + np.minimum.accumulate(last[:, ::-1], 1)[:, ::-1]
    quantiles = special.ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))
    result = np.empty(flat.shape)
    np.put_along_axis(result, order, quantiles[twice], axis=1)
    return result.reshape(series.shape)


def _split(series: Array) -> Array:
    """Each chain as two halves. A chain of odd length loses its middle draw."""
    count, chains, length = series.shape
    even = np.delete(series, length // 2, axis=2) if length % 2 else series
    return even.reshape(count, 2 * chains, length // 2)


@np.errstate(divide="ignore", invalid="ignore")
def _r_hat(series: Array) -> Array:
    between = series.mean(axis=2).var(axis=1, ddof=1)
    within = series.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + 1 - 1 / series.shape[2])


@np.errstate(divide="ignore", invalid="ignore")
def _ess(series: Array) -> Array:
    """The number of draws, divided by the autocorrelation time of each series."""
    count, chains, length = series.shape
    size = chains * length
    means = series.mean(axis=2)
    centred = series - means[..., None]
    between = means.var(axis=1, ddof=1)
    most_lags = 2 * max((length - 3) // 2, 0) + 2
    # As in Stan and ArviZ, an antithetic chain's ESS is at most size · log₁₀(size).
    least_time = 1 / np.log10(size)
    times = np.ones(count)
    left = np.arange(count)
    for wanted in (*_FEW_LAGS, most_lags):
        lags = min(wanted, most_lags)
        covariances = _autocovariances(centred, lags)
        variances = covariances[:, :1] + between[left, None]
        rho = 1 - (covariances[:, :1] * length / (length - 1) - covariances) / variances
        rho[:, 0] = 1
        time, ended = _autocorrelation_time(rho, is_complete=lags == most_lags)
        constant = variances[:, 0] < _CONSTANT_VARIANCE
        times[left] = np.where(constant, 1, np.maximum(time, least_time))
        going = ~ended & ~constant
        if not going.any():
            break
        left = left[going]
        centred = centred[going]
    return size / times


def _autocorrelation_time(rho: Array, *, is_complete: bool) -> tuple[Array, Array]:
    """1 + 2 Σ ρ from `(series, lag)` autocorrelations, and whether each sum ended within them.

    It is Geyer's initial monotone sequence: the sums of adjacent pairs are added up until one is
    not positive, and none may exceed the one before. `is_complete` says that no lags are left.
    """
    pairs = rho[:, ::2] + rho[:, 1::2]
    ended = ~(pairs > 0)
    ended[:, -1] |= is_complete
    rows = np.arange(len(rho))
    end = ended.argmax(axis=1)
    before = np.arange(pairs.shape[1]) < end[:, None]
    last = np.where(pairs[rows, end] >= 0, rho[rows, 2 * end], rho[rows, 2 * end].clip(0))
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=before) + last - 1
    return time, np.asarray(ended.any(axis=1))


def _autocovariances(centred: Array, lags: int) -> Array:
    """At the first so many lags, averaged over the chains."""
    _, chains, length = centred.shape
    if lags <= _FEW_LAGS[-1]:
        sums = [np.vecdot(centred[..., k:], centred[..., : length - k]) for k in range(lags)]
        return np.sum(sums, axis=2).T / (chains * length)
    padded = fft.next_fast_len(2 * length, real=True)
    power = np.sum(np.abs(fft.rfft(centred, padded)) ** 2, axis=1)
    return fft.irfft(power, padded)[:, :lags] / (chains * length)
