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
        scores = normal_scores(halves := _split(halves))
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    return bulk, np.fmax(_r_hat(scores), _r_hat(normal_scores(folded)))


def normal_scores(series: Array) -> Array:
    """The normal quantiles at each series' ranks. Ties share their mean rank."""
    flat = series.reshape(len(series), -1)
    order, count = np.argsort(flat, axis=1), flat.shape[1]
    tied = np.diff(np.take_along_axis(flat, order, axis=1), axis=1) == 0
    first, last = np.tile(np.arange(count), (2, len(flat), 1))
    first[:, 1:][tied], last[:, :-1][tied] = 0, count
    twice = np.maximum.accumulate(first, 1) + np.minimum.accumulate(last[:, ::-1], 1)[:, ::-1]
    quantiles = special.ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))
    result = np.empty(flat.shape)
    np.put_along_axis(result, order, quantiles[twice], axis=1)
    return result.reshape(series.shape)


def _split(series: Array) -> Array:
    count, chains, length = series.shape
    even = np.delete(series, length // 2, axis=2) if length % 2 else series
    return even.reshape(count, 2 * chains, length // 2)


@np.errstate(divide="ignore", invalid="ignore")
def _r_hat(series: Array) -> Array:
    between, within = series.mean(axis=2).var(axis=1, ddof=1), series.var(axis=2, ddof=1).mean(1)
    return np.sqrt(between / within + 1 - 1 / series.shape[2])


@np.errstate(divide="ignore", invalid="ignore")
def _ess(series: Array) -> Array:
    """Geyer's initial monotone sequence. Most series end within a few lags, and need no FFT."""
    count, chains, length = series.shape
    means, size = series.mean(axis=2), chains * length
    centred, between = series - means[..., None], means.var(axis=1, ddof=1)
    most, times, left = 2 * max((length - 3) // 2, 0) + 2, np.ones(count), np.arange(count)
    for lags in (min(6, most), min(20, most), most):
        covariances = _autocovariances(centred, lags)
        variances = covariances[:, :1] + between[left, None]
        rho = 1 - (covariances[:, :1] * length / (length - 1) - covariances) / variances
        rho[:, 0] = 1
        pairs = rho[:, ::2] + rho[:, 1::2]
        ended = ~(pairs > 0)
        ended[:, -1] |= lags == most
        rows, end = np.arange(len(left)), ended.argmax(axis=1)
        before = np.arange(pairs.shape[1]) < end[:, None]
        last = np.where(pairs[rows, end] >= 0, rho[rows, 2 * end], rho[rows, 2 * end].clip(0))
        total = 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=before) + last - 1
        constant = variances[:, 0] < 1e-28
        times[left] = np.where(constant, 1, np.maximum(total, 1 / np.log10(size)))
        going = ~ended.any(axis=1) & ~constant
        if not going.any():
            break
        left, centred = left[going], centred[going]
    return size / times


def _autocovariances(centred: Array, lags: int) -> Array:
    """At the first so many lags, averaged over the chains."""
    _, chains, length = centred.shape
    if lags <= 20:
        sums = [np.vecdot(centred[..., k:], centred[..., : length - k]) for k in range(lags)]
        return np.sum(sums, axis=2).T / (chains * length)
    padded = fft.next_fast_len(2 * length, real=True)
    power = np.sum(np.abs(fft.rfft(centred, padded)) ** 2, axis=1)
    return fft.irfft(power, padded)[:, :lags] / (chains * length)
