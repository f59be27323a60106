"""SciPy's continuous families, made right at extreme parameters, and two that SciPy lacks.

Each is a subclass, so it freezes as SciPy's does and has the same `args` and methods.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
from scipy import special, stats

from ...arrays import Array, DataLike, Shape
from ...numerics.quantiles import scipy_quantiles
from ...numerics.special import (
    beta_cdf,
    beta_tail,
    gamma_tail,
    log_beta_density,
    log_dirichlet,
    log_gamma_density,
    pair,
)
from ...private_apis.scipy import shapes_loc_scale

#: What SciPy passes to a family's `_rvs`.
RandomState: TypeAlias = np.random.Generator | np.random.RandomState
Size: TypeAlias = Shape | None

#: Beyond this logarithm of a standardised distance, the leading power of a tail is exact to every
#: digit. Within it, even the distance's square, e⁴⁰⁰, is still a double.
_LOG_FAR = 200
#: Above this shape, Stirling's series gives a variance more digits than the difference of moments.
_LARGE_SHAPE = 50


class _Checked(stats.rv_continuous):
    """Checks every quantile against the CDF."""

    def ppf(self, q: DataLike, *args: DataLike, **kwds: DataLike) -> Array:
        return self._checked(super().ppf, q, args, kwds, upper=False)

    def isf(self, q: DataLike, *args: DataLike, **kwds: DataLike) -> Array:
        return self._checked(super().isf, q, args, kwds, upper=True)

    def _checked(
        self,
        inverse: Callable[..., Array],
        q: DataLike,
        args: tuple[DataLike, ...],
        kwds: Mapping[str, DataLike],
        *,
        upper: bool,
    ) -> Array:
        # SciPy warns where its root finder gives up, and the check repairs that.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            guess = inverse(q, *args, **kwds)
        return scipy_quantiles(self, guess, q, args, kwds, upper=upper)


class _PowerTail(_Checked):
    """Follows a power-law tail in logarithms, where (x − loc) / scale would leave a float's range.

    Under a vague prior such as Gamma(0.001, 0.001), half of the mass lies there.
    """

    #: Whether the tail is the one that ends at `loc`, rather than one at infinity.
    at_origin = False

    #: From log |x − loc| / scale and the shape parameters, the log of that tail's area.
    _log_tail: Callable[..., Array]

    def cdf(self, x: DataLike, *args: DataLike, **kwds: DataLike) -> Array:
        return self._area(super().cdf, x, args, kwds, upper=False)

    def sf(self, x: DataLike, *args: DataLike, **kwds: DataLike) -> Array:
        return self._area(super().sf, x, args, kwds, upper=True)

    @np.errstate(all="ignore")
    def _area(
        self,
        method: Callable[..., Array],
        x: DataLike,
        args: tuple[DataLike, ...],
        kwds: Mapping[str, DataLike],
        *,
        upper: bool,
    ) -> Array:
        result = method(x, *args, **kwds)
        shapes, loc, scale = shapes_loc_scale(self, *args, **kwds)
        offset = np.asarray(x, dtype=float) - loc
        logs = np.log(np.abs(offset)) - np.log(scale)
        in_support = (offset > 0) | (self.a < 0)
        far = in_support & (logs < -_LOG_FAR if self.at_origin else logs > _LOG_FAR)
        if not far.any():
            return result
        area = np.exp(self._log_tail(logs, *(np.asarray(shape, dtype=float) for shape in shapes)))
        is_upper = (offset > 0) != self.at_origin
        wanted = np.where(is_upper == upper, area, 1 - area)
        return np.where(far & ~np.isnan(result), wanted, result)[()]


class _Beta(_Checked, type(stats.beta)):  # type: ignore[misc]
    def _logpdf(self, x: Array, a: Array, b: Array) -> Array:
        return log_beta_density(x, a, b)

    @np.errstate(over="ignore")
    def _pdf(self, x: Array, a: Array, b: Array) -> Array:
        return np.exp(self._logpdf(x, a, b))

    def _cdf(self, x: Array, a: Array, b: Array) -> Array:
        return beta_cdf(x, a, b)


class _Gamma(_PowerTail, type(stats.gamma)):  # type: ignore[misc]
    at_origin = True

    def _logpdf(self, x: Array, a: Array) -> Array:
        return log_gamma_density(x, a)

    def _cdf(self, x: Array, a: Array) -> Array:
        return gamma_tail(x, a, upper=False)

    def _sf(self, x: Array, a: Array) -> Array:
        return gamma_tail(x, a, upper=True)

    def _log_tail(self, log_distance: Array, shape: Array) -> Array:
        return shape * log_distance - special.gammaln(shape + 1)


class _StudentT(_PowerTail, type(stats.t)):  # type: ignore[misc]
    def _log_tail(self, log_distance: Array, shape: Array) -> Array:
        constant = -np.log(shape) - special.betaln(shape / 2, 0.5)
        return np.where(
            np.isinf(shape), -np.inf, constant + shape * (np.log(shape) / 2 - log_distance)
        )


class _Lomax(_PowerTail, type(stats.lomax)):  # type: ignore[misc]
    def _logpdf(self, x: Array, c: Array) -> Array:
        return np.log(c) - (c + 1) * np.log1p(x)

    def _pdf(self, x: Array, c: Array) -> Array:
        return np.exp(self._logpdf(x, c))

    def _isf(self, q: Array, c: Array) -> Array:
        return np.expm1(-np.log(q) / c)

    @np.errstate(divide="ignore", invalid="ignore")
    def _stats(self, c: Array) -> tuple[Array, Array, Array, Array]:
        mean, variance = 1 / (c - 1), c / (c - 2) / (c - 1) ** 2
        skew, kurtosis = stats.pareto.stats(c, moments="sk")
        return np.where(c > 1, mean, np.inf), np.where(c > 2, variance, np.inf), skew, kurtosis

    def _log_tail(self, log_distance: Array, shape: Array) -> Array:
        return -shape * log_distance


class _Pareto(_PowerTail, type(stats.pareto)):  # type: ignore[misc]
    def _logpdf(self, x: Array, b: Array) -> Array:
        return np.log(b) - (b + 1) * np.log(x)

    def _log_tail(self, log_distance: Array, shape: Array) -> Array:
        return -shape * log_distance


class _BetaPrime(_PowerTail, type(stats.betaprime)):  # type: ignore[misc]
    def _logpdf(self, x: Array, a: Array, b: Array) -> Array:
        return log_dirichlet(pair(a, b), pair(x / (1 + x), 1 / (1 + x))) - 2 * np.log1p(x)

    def _cdf(self, x: Array, a: Array, b: Array) -> Array:
        return beta_tail(x / (1 + x), 1 / (1 + x), a, b)

    def _sf(self, x: Array, a: Array, b: Array) -> Array:
        return beta_tail(1 / (1 + x), x / (1 + x), b, a)

    @np.errstate(all="ignore")
    def _isf(self, q: Array, a: Array, b: Array) -> Array:
        return 1 / self._ppf(q, b, a)

    def _log_tail(self, log_distance: Array, a: Array, b: Array) -> Array:
        return -b * log_distance - np.log(b) - special.betaln(a, b)


class _ParetoUniform(_PowerTail):
    """Uniform between 0 and a Pareto variable."""

    def _pdf(self, x: Array, b: Array) -> Array:
        return b / (b + 1) * np.maximum(x, 1) ** (-b - 1)

    def _cdf(self, x: Array, b: Array) -> Array:
        return (b * np.minimum(x, 1) - np.expm1(-b * np.log(np.maximum(x, 1)))) / (b + 1)

    def _sf(self, x: Array, b: Array) -> Array:
        return (b * np.maximum(1 - x, 0) + np.maximum(x, 1) ** -b) / (b + 1)

    def _ppf(self, q: Array, b: Array) -> Array:
        return np.where(q < b / (b + 1), q * (b + 1) / b, self._isf(1 - q, b))

    @np.errstate(over="ignore")
    def _isf(self, q: Array, b: Array) -> Array:
        return np.where(q * (b + 1) > 1, (1 - q) * (b + 1) / b, (q * (b + 1)) ** (-1 / b))

    @np.errstate(divide="ignore", invalid="ignore")
    def _stats(self, b: Array) -> tuple[Array, Array, None, None]:
        mean = np.where(b > 1, b / (b - 1) / 2, np.inf)
        return mean, np.where(b > 2, b / (b - 2) / 3 - mean**2, np.inf), None, None

    def _log_tail(self, log_distance: Array, shape: Array) -> Array:
        return -shape * log_distance - np.log1p(shape)


class _RootInverseGamma(_PowerTail):
    """The square root of an inverse-gamma variable.

    SciPy's `gengamma` covers it, but gives numbers for moments that do not exist, and loses the
    variance's digits at large shapes.
    """

    @np.errstate(all="ignore")
    def _logpdf(self, x: Array, a: Array) -> Array:
        textbook = -(2 * a + 1) * np.log(x) - x**-2.0 - special.gammaln(a)
        moderate = np.abs(np.log(x)) < _LOG_FAR
        return np.log(2) + np.where(
            moderate, log_gamma_density(x**-2.0, a) - 3 * np.log(x), textbook
        )

    def _pdf(self, x: Array, a: Array) -> Array:
        return np.exp(self._logpdf(x, a))

    def _cdf(self, x: Array, a: Array) -> Array:
        return gamma_tail(x**-2.0, a, upper=True)

    def _sf(self, x: Array, a: Array) -> Array:
        return gamma_tail(x**-2.0, a, upper=False)

    def _ppf(self, q: Array, a: Array) -> Array:
        return special.gammainccinv(a, q) ** -0.5

    def _isf(self, q: Array, a: Array) -> Array:
        return special.gammaincinv(a, q) ** -0.5

    @np.errstate(over="ignore")
    def _rvs(self, a: Array, size: Size, random_state: RandomState) -> Array:
        return np.exp(-log_gamma_draws(random_state, a, size) / 2)

    def _log_tail(self, log_distance: Array, shape: Array) -> Array:
        return -2 * shape * log_distance - special.gammaln(shape + 1)

    def _stats(self, a: Array) -> tuple[Array, Array, None, None]:
        """The mean is Γ(a − 1/2) / Γ(a), and the mean square is 1 / m, with m = a − 1."""
        m = a - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = np.where(a > 0.5, 1 / special.poch(a - 0.5, 0.5), np.inf)
            # Stirling's series for log(mean² m), whose difference from 0 is all that is left.
            series = -1 / (4 * m) + 1 / (96 * m**3) - 1 / (320 * m**5)
            var = np.where(m > _LARGE_SHAPE, -np.expm1(series) / m, 1 / m - mean**2)
        return mean, np.where(m > 0, var, np.inf), None, None

    def _support_mask(self, x: Array, *args: Array) -> Array:
        return (x > 0) & (x < np.inf)


def log_gamma_draws(rng: RandomState, shape: Array, size: Size) -> Array:
    """Logarithms of Gamma draws, which at a small shape would themselves underflow.

    Gamma(shape) is distributed as Gamma(shape + 1) · U^(1 / shape), for a uniform U.
    """
    return np.log(rng.standard_gamma(shape + 1, size)) - rng.standard_exponential(size) / shape


beta = _Beta(a=0, b=1, name="beta", shapes="a, b")
gamma = _Gamma(a=0, name="gamma", shapes="a")
student_t = _StudentT(name="t", shapes="df")
lomax = _Lomax(a=0, name="lomax", shapes="c")
pareto = _Pareto(a=1, name="pareto", shapes="b")
beta_prime = _BetaPrime(a=0, name="betaprime", shapes="a, b")
pareto_uniform = _ParetoUniform(a=0, name="pareto_uniform", shapes="b")
root_inverse_gamma = _RootInverseGamma(a=0, name="root_inverse_gamma", shapes="a")
