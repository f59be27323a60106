"""The component families of mixtures (normal, Beta, Gamma, ...), without SciPy's cost per call.

Each has a transform from the real line onto its support. Quantiles are solved for on that line.
"""

from typing import Protocol

import numpy as np
from scipy import special

from ...arrays import Array
from ...numerics.special import beta_cdf, gamma_tail, log_beta_density, log_gamma_density
from ...numerics.transforms import POSITIVE, REAL, UNIT_INTERVAL, Bounded

#: Below this, 1 − x keeps fewer than nine digits of x.
_TINY = 1e-7


class Kernel(Protocol):
    """A family of distributions, whose methods take its two parameters last."""

    transform: Bounded

    def moments(self, a: Array, b: Array) -> tuple[Array, Array]:
        """The mean and the variance."""

    def matching(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The parameters that give these moments."""

    def logpdf(self, x: Array, a: Array, b: Array) -> Array: ...

    def tail(self, x: Array, upper: bool, a: Array, b: Array) -> Array:
        """The probability above x if `upper`, else below it."""

    def quantile(self, tail: Array, upper: bool, a: Array, b: Array) -> Array:
        """About the inverse of `tail`: a start for a search, not to be trusted."""

    def draw(self, rng: np.random.Generator, a: Array, b: Array) -> Array: ...

    def unconstrained_moments(self, a: Array, b: Array) -> tuple[Array, Array]:
        """Roughly, the mode and the sd in the unconstrained coordinate."""

    def unconstrained_density(self, x: Array, a: Array, b: Array) -> Array:
        """The density at x, per unit of the unconstrained coordinate."""


class NormalKernel:
    """By mean and sd."""

    transform = REAL

    def moments(self, a: Array, b: Array) -> tuple[Array, Array]:
        return a, b**2

    def matching(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        return mean, np.sqrt(variance)

    def logpdf(self, x: Array, a: Array, b: Array) -> Array:
        return -0.5 * ((x - a) / b) ** 2 - np.log(b * np.sqrt(2 * np.pi))

    def tail(self, x: Array, upper: bool, a: Array, b: Array) -> Array:
        return special.ndtr((a - x if upper else x - a) / b)

    def quantile(self, tail: Array, upper: bool, a: Array, b: Array) -> Array:
        return a + (-b if upper else b) * special.ndtri(tail)

    def draw(self, rng: np.random.Generator, a: Array, b: Array) -> Array:
        return rng.normal(a, b)

    def unconstrained_moments(self, a: Array, b: Array) -> tuple[Array, Array]:
        return a, b

    def unconstrained_density(self, x: Array, a: Array, b: Array) -> Array:
        return np.exp(-0.5 * ((x - a) / b) ** 2) / (b * np.sqrt(2 * np.pi))


class BetaKernel:
    """By its two shapes."""

    transform = UNIT_INTERVAL

    def moments(self, a: Array, b: Array) -> tuple[Array, Array]:
        total = a + b
        return a / total, a / total * (b / total) / (total + 1)

    def matching(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        total = mean * (1 - mean) / variance - 1
        return mean * total, (1 - mean) * total

    def logpdf(self, x: Array, a: Array, b: Array) -> Array:
        return log_beta_density(x, a, b)

    def tail(self, x: Array, upper: bool, a: Array, b: Array) -> Array:
        if not upper:
            return beta_cdf(x, a, b)
        # `betaincc` is slow, and is needed only where 1 − x would lose the digits of x.
        x, a, b = np.broadcast_arrays(x, a, b)
        result = beta_cdf(1 - x, b, a)
        tiny = x < _TINY
        result[tiny] = special.betaincc(a[tiny], b[tiny], x[tiny])
        return result

    def quantile(self, tail: Array, upper: bool, a: Array, b: Array) -> Array:
        return (special.betainccinv if upper else special.betaincinv)(a, b, tail)

    def draw(self, rng: np.random.Generator, a: Array, b: Array) -> Array:
        return rng.beta(a, b)

    def unconstrained_moments(self, a: Array, b: Array) -> tuple[Array, Array]:
        return np.log(a / b), np.sqrt(1 / a + 1 / b)

    def unconstrained_density(self, x: Array, a: Array, b: Array) -> Array:
        return np.exp(a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b))


class InverseGammaKernel:
    """By shape and scale."""

    transform = POSITIVE

    def moments(self, a: Array, b: Array) -> tuple[Array, Array]:
        mean = b / np.maximum(a - 1, 0)
        return mean, mean**2 / np.maximum(a - 2, 0)

    def matching(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        shape = mean**2 / variance + 2
        return shape, mean * (shape - 1)

    def logpdf(self, x: Array, a: Array, b: Array) -> Array:
        return log_gamma_density(b / x, a) + np.log(b / x**2)

    def tail(self, x: Array, upper: bool, a: Array, b: Array) -> Array:
        return gamma_tail(b / x, a, upper=not upper)

    def quantile(self, tail: Array, upper: bool, a: Array, b: Array) -> Array:
        return 1 / GammaKernel().quantile(tail, not upper, a, b)

    def draw(self, rng: np.random.Generator, a: Array, b: Array) -> Array:
        return b / rng.gamma(a)

    def unconstrained_moments(self, a: Array, b: Array) -> tuple[Array, Array]:
        return np.log(b / a), a**-0.5

    def unconstrained_density(self, x: Array, a: Array, b: Array) -> Array:
        return GammaKernel().unconstrained_density(1 / x, a, b)


class GammaKernel:
    """By shape and rate."""

    transform = POSITIVE

    def moments(self, a: Array, b: Array) -> tuple[Array, Array]:
        return a / b, a / b / b

    def matching(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        return mean / variance * mean, mean / variance

    def logpdf(self, x: Array, a: Array, b: Array) -> Array:
        return log_gamma_density(b * x, a) + np.log(b)

    def tail(self, x: Array, upper: bool, a: Array, b: Array) -> Array:
        return gamma_tail(b * x, a, upper=upper)

    def quantile(self, tail: Array, upper: bool, a: Array, b: Array) -> Array:
        return (special.gammainccinv if upper else special.gammaincinv)(a, tail) / b

    def draw(self, rng: np.random.Generator, a: Array, b: Array) -> Array:
        return rng.gamma(a) / b

    def unconstrained_moments(self, a: Array, b: Array) -> tuple[Array, Array]:
        return np.log(a / b), a**-0.5

    def unconstrained_density(self, x: Array, a: Array, b: Array) -> Array:
        return np.exp(a * np.log(b * x) - b * x - special.gammaln(a))
