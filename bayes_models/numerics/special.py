"""Log densities and tail areas that keep their digits at very large shape parameters.

The textbook formulas subtract terms as large as n log n, which at n = 1e13 leaves two digits. Here
each density is a ratio of Poisson probabilities in saddle-point form (C. Loader, 2000, Fast and
accurate computation of binomial probabilities), in which those terms never arise.
"""

import numpy as np
from scipy import special

from ..arrays import Array, DataLike

#: Below this shape the textbook formulas are right to 1e-10, and are faster.
_LARGE = 1e4
#: From this argument on, the first term that `stirling_error` omits, 1 / (1188 x⁹), is under 1e-16.
_STIRLING_FROM = 30
#: Above this shape, Temme's expansion replaces SciPy's lower tail of a Gamma distribution. The
#: first term that it omits is smaller by the square of the shape.
_TEMME_SHAPE = 1e5
#: It does so from this many sds below the mean, a little before SciPy's series takes over at 4.5.
_TEMME_SDS = 4
#: Above this, two equal shapes are kept from `betainc`, whose error there grows with the shape.
_HUGE_EQUAL_SHAPES = 1e9
#: Below this |v|, the series in `_deviance` is exact to rounding, since it ends at v¹⁷.
_SERIES_BELOW = 0.1


def stirling_error(x: Array) -> Array:
    """log Γ(x) less Stirling's formula for it, for x of 30 or more (DLMF 5.11.1)."""
    square = (1 / x) ** 2
    return (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / x


@np.errstate(all="ignore")
def log_poisson(count: DataLike, mean: DataLike) -> Array:
    """The Poisson log probability, for a count that need not be whole."""
    count = np.asarray(count, dtype=float)
    mean = np.asarray(mean, dtype=float)
    textbook = special.xlogy(count, mean) - mean - special.gammaln(count + 1)
    saddle_point = -stirling_error(count) - _deviance(count, mean) - np.log(2 * np.pi * count) / 2
    result = np.where(count < _STIRLING_FROM, textbook, saddle_point)
    return np.where(np.isinf(mean), -np.inf, result)


@np.errstate(all="ignore")
def log_gamma_density(x: Array, shape: DataLike) -> Array:
    """The log density of a Gamma distribution with unit rate."""
    textbook = special.xlogy(shape - 1, x) - x - special.gammaln(shape)
    large = (shape > _LARGE) & (x > 0)
    if not np.any(large):
        return textbook
    return np.where(large, log_poisson(shape, x) + np.log(shape) - np.log(x), textbook)


@np.errstate(all="ignore")
def log_beta_density(x: Array, a: DataLike, b: DataLike) -> Array:
    """The log density of a Beta distribution."""
    textbook = special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
    large = (a + b > _LARGE) & (x > 0) & (x < 1)
    if not np.any(large):
        return textbook
    return np.where(large, log_dirichlet(pair(a, b), pair(x, 1 - x)), textbook)


@np.errstate(all="ignore")
def log_multinomial(counts: Array, p: Array) -> Array:
    """The multinomial log probability along the last axis."""
    total = counts.sum(axis=-1)
    return log_poisson(counts, total[..., None] * p).sum(axis=-1) - log_poisson(total, total)


@np.errstate(all="ignore")
def log_dirichlet(alpha: Array, p: Array) -> Array:
    """The Dirichlet log density along the last axis, for one `alpha` or one for each point."""
    total = alpha.sum(axis=-1)
    constant = special.gammaln(total) - special.gammaln(alpha).sum(axis=-1)
    textbook = special.xlogy(alpha - 1, p).sum(axis=-1) + constant
    large = (total > _LARGE) & (p > 0).all(axis=-1)
    if not np.any(large):
        return textbook
    factor = (np.log(alpha) - np.log(p)).sum(axis=-1) - np.log(total)
    return np.where(large, log_multinomial(alpha, p) + factor, textbook)


def log_dirichlet_multinomial(counts: Array, alpha: Array) -> Array:
    """The log probability of counts along the last axis, under a Dirichlet prior.

    By Bayes' theorem it is likelihood × prior / posterior at any point, here the posterior mean.
    """
    updated = alpha + counts
    p = updated / updated.sum(axis=-1, keepdims=True)
    return log_multinomial(counts, p) + log_dirichlet(alpha, p) - log_dirichlet(updated, p)


def log_gamma_integral_ratio(
    shape: DataLike, rate: DataLike, events: DataLike, time: DataLike
) -> Array:
    """log E[t^events exp(−time · t)] for t ~ Gamma(shape, rate), by Bayes' theorem."""
    mean = (shape + events) / (rate + time)
    prior = log_poisson(shape, mean * rate) + np.log(shape)
    posterior = log_poisson(shape + events, shape + events) + np.log(shape + events)
    return special.xlogy(events, mean) - time * mean + prior - posterior


def gamma_tail(x: Array, shape: DataLike, *, upper: bool) -> Array:
    """The probability above x if `upper`, else below it, for a Gamma with unit rate.

    More than 4.5 sd below a large mean, SciPy's series stops short: at a shape of 1e9 it gives a
    quarter of the area. Temme's expansion (DLMF 8.12) takes over there.
    """
    result = (special.gammaincc if upper else special.gammainc)(shape, x)
    if not np.any(shape > _TEMME_SHAPE):
        return result
    with np.errstate(all="ignore"):
        deviance = _deviance(shape, x)
        gap = (x - shape) / shape
        eta = -np.sqrt(2 * deviance / shape)
        first = 1 / gap - 1 / eta
        second = 1 / eta**3 - 1 / gap**3 - 1 / gap**2 - 1 / (12 * gap)
        density = np.exp(-deviance) / np.sqrt(2 * np.pi * shape)
        below = special.ndtr(eta * np.sqrt(shape)) - density * (first + second / shape)
    far = (shape > _TEMME_SHAPE) & (x < shape - _TEMME_SDS * np.sqrt(shape))
    return np.where(far, 1 - below if upper else below, result)


def beta_cdf(x: Array, a: DataLike, b: DataLike) -> Array:
    """`betainc`, which at two equal shapes of 1e13 can be 8e-4 off, where `betaincc` is right."""
    result = special.betainc(a, b, x)
    equal = (a == b) & (a > _HUGE_EQUAL_SHAPES)
    if not np.any(equal):
        return result
    return np.where(equal, special.betaincc(b, a, 1 - x), result)


def beta_tail(x: Array, complement: Array, a: DataLike, b: DataLike) -> Array:
    """The Beta probability below x, from whichever of x and 1 − x has more digits."""
    x, complement, a, b = np.broadcast_arrays(x, complement, a, b)
    result = np.empty(x.shape)
    low = x <= 0.5
    result[low] = beta_cdf(x[low], a[low], b[low])
    result[~low] = special.betaincc(b[~low], a[~low], complement[~low])
    return result


def pair(first: DataLike, second: DataLike) -> Array:
    """Two arrays side by side, along a new last axis."""
    return np.stack(np.broadcast_arrays(first, second), axis=-1).astype(float)


def sum_of_others(values: Array) -> Array:
    """The total less each value along the last axis, without subtracting."""
    result = np.zeros(np.shape(values))
    result[..., 1:] += np.cumsum(values[..., :-1], axis=-1)
    result[..., :-1] += np.cumsum(values[..., :0:-1], axis=-1)[..., ::-1]
    return result


def _deviance(count: DataLike, mean: Array) -> Array:
    """count · log(count / mean) + mean − count, by its series where the two are close.

    With v = (count − mean) / (count + mean), that is (count − mean) v + 2 count (v³/3 + v⁵/5 + …).
    """
    v = (count - mean) / (count + mean)
    odd_powers = v**3 * np.polynomial.polynomial.polyval(v**2, 1 / np.arange(3, 19, 2))
    series = (count - mean) * v + 2 * count * odd_powers
    return np.where(np.abs(v) < _SERIES_BELOW, series, special.kl_div(count, mean))
