"""SciPy's families of predicted counts, made right at any count and at a cost that ignores it."""

import numpy as np
from scipy import special, stats

from ...arrays import Array, DataLike, quietly, slices
from ...errors import NumericalError
from ...numerics.quantiles import bracket_by_bisection
from ...numerics.special import (
    beta_tail,
    log_dirichlet_multinomial,
    log_multinomial,
    pair,
    sum_of_others,
)
from .continuous import RandomState, Size
from .finite import TIE

#: A trapezoid rule in t for a density of logit = mode + `_LINEAR_WIDTHS` · width · sinh(t). Its
#: nodes are a tenth of a width apart at the mode, and reach 110 widths out, where even an
#: exponential tail has died away.
_NODES = 0.03 * np.arange(-144, 145)[:, None]
_LINEAR_WIDTHS = 3
#: The integrals that are taken at once, so that their table of nodes stays small.
_BLOCK = 256
#: A Poisson draw with a larger mean than this may not fit a signed 64-bit integer.
_LARGEST_MEAN = 2.0**62


class _Counts(stats.rv_discrete):
    """Finds quantiles by bisection of the nearer tail."""

    def _pmf(self, k: Array, *shapes: Array) -> Array:
        return np.exp(self._logpmf(k, *shapes))

    def _ppf(self, q: Array, *shapes: Array) -> Array:
        return self._least_count(q, 1 - q, shapes)

    def _isf(self, q: Array, *shapes: Array) -> Array:
        return self._least_count(1 - q, q, shapes)

    def _least_count(self, below: Array, above: Array, shapes: tuple[Array, ...]) -> Array:
        below, above, *flat = (x.ravel() for x in np.broadcast_arrays(below, above, *shapes))

        def reached(k: Array, which: Array) -> Array:
            low = below[which] <= 0.5
            result = np.empty(len(k), dtype=bool)
            first, second = ([x[which][at] for x in flat] for at in (low, ~low))
            result[low] = self.cdf(k[low], *first) >= below[which][low] * (1 - TIE)
            result[~low] = self.sf(k[~low], *second) <= above[which][~low] * (1 + TIE)
            return result

        return bracket_by_bisection(reached, np.zeros(len(below)))[1]


class _BetaBinomial(_Counts, type(stats.betabinom)):  # type: ignore[misc]
    def _logpmf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        return log_dirichlet_multinomial(pair(k, n - k), pair(a, b))

    def _cdf(self, x: Array, n: Array, a: Array, b: Array) -> Array:
        # At most k of n uniforms lie below p just when the (k + 1)th smallest lies above it.
        return _beta_exceeds(np.floor(x) + 1, n - np.floor(x), a, b)

    def _sf(self, x: Array, n: Array, a: Array, b: Array) -> Array:
        return _beta_exceeds(a, b, np.floor(x) + 1, n - np.floor(x))

    def _stats(self, n: Array, a: Array, b: Array, moments: str = "mv") -> tuple[Array | None, ...]:
        return super()._stats(np.asarray(n, dtype=float), a, b, moments)


class _BetaNegativeBinomial(_Counts, type(stats.betanbinom)):  # type: ignore[misc]
    def _argcheck(self, n: Array, a: Array, b: Array) -> Array:
        return (n > 0) & (a > 0) & (b > 0)

    def _logpmf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        return log_dirichlet_multinomial(pair(n, k), pair(a, b)) - np.log1p(k / n)

    def _cdf(self, x: Array, n: Array, a: Array, b: Array) -> Array:
        # Given p, the CDF at k is that of Beta(n, k + 1) at p.
        return _beta_exceeds(a, b, n, np.floor(x) + 1)

    def _sf(self, x: Array, n: Array, a: Array, b: Array) -> Array:
        return _beta_exceeds(n, np.floor(x) + 1, a, b)

    def _rvs(self, n: Array, a: Array, b: Array, size: Size, random_state: RandomState) -> Array:
        with quietly():
            odds = np.divide(random_state.gamma(b, size=size), random_state.gamma(a, size=size))
            return _poisson_draws(odds * random_state.gamma(n, size=size), random_state)


class _NegativeBinomial(_Counts):
    """SciPy's `nbinom(n, p)`, with `complement` = 1 − p given apart so that it can be tiny."""

    def _logpmf(self, k: Array, n: Array, p: Array, complement: Array) -> Array:
        return log_multinomial(pair(n, k), pair(p, complement)) + np.log(n / (n + k))

    def _cdf(self, x: Array, n: Array, p: Array, complement: Array) -> Array:
        return beta_tail(p, complement, n, np.floor(x) + 1)

    def _sf(self, x: Array, n: Array, p: Array, complement: Array) -> Array:
        return beta_tail(complement, p, np.floor(x) + 1, n)

    def _stats(self, n: Array, p: Array, complement: Array) -> tuple[Array, Array, Array, Array]:
        scale = n * complement
        mean = scale / p
        return mean, mean / p, (1 + complement) / np.sqrt(scale), 6 / n + p**2 / scale

    def _rvs(
        self, n: Array, p: Array, complement: Array, size: Size, random_state: RandomState
    ) -> Array:
        return _poisson_draws(random_state.gamma(n, complement / p, size), random_state)


def _poisson_draws(means: Array, random_state: RandomState) -> Array:
    if not np.all(means < _LARGEST_MEAN):
        raise NumericalError(
            "Some of these counts are too large for a 64-bit integer. Use a less vague prior, or "
            "draw them as floats, by `ppf` of uniform numbers."
        )
    return random_state.poisson(means)


class DirichletMultinomial(type(stats.dirichlet_multinomial([1, 1], 1))):  # type: ignore[misc]
    """SciPy's frozen `dirichlet_multinomial(alpha, n)`."""

    def logpmf(self, x: DataLike) -> Array:
        # SciPy checks the counts, and knows which are impossible.
        possible = np.isfinite(super().logpmf(x))
        logs = log_dirichlet_multinomial(np.asarray(x, dtype=float), self.alpha)
        return np.where(possible, logs, -np.inf)[()]

    def pmf(self, x: DataLike) -> Array:
        return np.exp(self.logpmf(x))

    def var(self) -> Array:
        return beta_binomial.var(self.n, self.alpha, sum_of_others(self.alpha))

    def cov(self) -> Array:
        return np.where(np.eye(len(self.alpha), dtype=bool), self.var(), super().cov())


def _beta_exceeds(a: Array, b: Array, c: Array, d: Array) -> Array:
    """P(Beta(a, b) > Beta(c, d)), integrated over the logit of the narrower one."""
    a, b, c, d = (x.ravel().astype(float) for x in np.broadcast_arrays(a, b, c, d))
    # P(X > Y) is P(1 − Y > 1 − X), which puts the narrower one first.
    a, b, c, d = np.where(1 / a + 1 / b <= 1 / c + 1 / d, (a, b, c, d), (d, c, b, a))
    result = np.empty(len(a))
    for at in slices(len(a), _BLOCK):
        width = np.sqrt(1 / a[at] + 1 / b[at])
        logit = np.log(a[at] / b[at]) + _LINEAR_WIDTHS * width * np.sinh(_NODES)
        x, complement = special.expit(logit), special.expit(-logit)
        log_weights = log_multinomial(pair(a[at], b[at]), pair(x, complement))
        weights = special.softmax(log_weights + np.log(np.cosh(_NODES)), axis=0)
        result[at] = (weights * beta_tail(x, complement, c[at], d[at])).sum(axis=0)
    return result


beta_binomial = _BetaBinomial(name="betabinom", shapes="n, a, b")
beta_negative_binomial = _BetaNegativeBinomial(name="betanbinom", shapes="n, a, b")
negative_binomial = _NegativeBinomial(name="nbinom", shapes="n, p, complement")
