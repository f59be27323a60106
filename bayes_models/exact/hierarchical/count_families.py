"""The beta-binomial and gamma-Poisson models: their parameters, link, hyperprior and moments.

The groups' conjugate prior is given by a location `u`, which is its mean on the link's scale, and a
spread `s`, whose inverse square is its concentration. With covariates each group has its own `u`.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from ...arrays import Array
from ...distributions.families import kernels
from ...numerics.transforms import REAL, UNIT_INTERVAL, Bounded
from .. import families

#: Locations are clipped to this size, so that alpha and beta stay positive and finite.
#: exp(500) is 1e217, which leaves room to divide it by the square of a small spread.
_LARGEST_LOCATION = 500


class CountFamily(ABC):
    """A distribution of counts with its conjugate prior, apart from any data."""

    #: The conjugate prior: its name in a sentence, its class, and its kernel in a mixture.
    title: str
    conjugate: type[families.Beta | families.Gamma]
    kernel: kernels.Kernel
    #: What the posterior calls the location and the spread.
    names: tuple[str, str]
    #: The transform from `u` to the location that the posterior reports.
    location: Bounded

    def prior(self, u: Array, s: Array) -> families.Beta | families.Gamma:
        """The groups' conjugate prior at this location and spread."""
        return self.conjugate(*self.parameters(u, s))

    @abstractmethod
    def parameters(self, u: Array, s: Array) -> tuple[Array, Array]:
        """The prior's alpha and beta."""

    @abstractmethod
    def location_and_spread(self, alpha: float, beta: float) -> tuple[float, float]:
        """The inverse of `parameters`."""

    @abstractmethod
    def mean(self, u: Array) -> Array:
        """The prior's mean, which is the inverse link of `u`."""

    @abstractmethod
    def width(self, u: Array, s: Array) -> Array:
        """The change in `u` that moves the prior by one of its sds."""

    @abstractmethod
    def increments(self, counts: Array, sizes: Array) -> tuple[Array, Array]:
        """What each group's data add to alpha and to beta."""

    @abstractmethod
    def log_hyperprior(self, u: Array, s: Array) -> Array:
        """The unnormalised log prior density of the location and the spread."""

    @abstractmethod
    def new_group_moments(self, groups: int, s: float) -> float:
        """How many finite moments a new group has, if the spread can be as large as `s`."""

    @abstractmethod
    def hyperparameter_moments(self, counts: Array, sizes: Array) -> tuple[float, float]:
        """How many finite moments the location and the spread have, without covariates."""


class BetaBinomialFamily(CountFamily):
    """u = logit(alpha / (alpha + beta)), and s = 1 / √(alpha + beta)."""

    title = "Beta"
    conjugate = families.Beta
    kernel = kernels.BetaKernel()
    names = ("mu", "spread")
    location = UNIT_INTERVAL

    def parameters(self, u: Array, s: Array) -> tuple[Array, Array]:
        u = np.clip(u, -_LARGEST_LOCATION, _LARGEST_LOCATION)
        return special.expit(u) / s**2, special.expit(-u) / s**2

    def location_and_spread(self, alpha: float, beta: float) -> tuple[float, float]:
        return np.log(alpha / beta), (alpha + beta) ** -0.5

    def mean(self, u: Array) -> Array:
        return special.expit(u)

    def width(self, u: Array, s: Array) -> Array:
        """s / √(mean · (1 − mean))."""
        return s * np.exp(-self.location.log_det_jacobian(u) / 2)

    def increments(self, counts: Array, sizes: Array) -> tuple[Array, Array]:
        return counts, sizes - counts

    def log_hyperprior(self, u: Array, s: Array) -> Array:
        """p(alpha, beta) ∝ (alpha + beta)^(−5/2), which is flat in the mean and in s."""
        return self.location.log_det_jacobian(u)

    def new_group_moments(self, groups: int, s: float) -> float:
        return np.inf

    def hyperparameter_moments(self, counts: Array, sizes: Array) -> tuple[float, float]:
        # At a large spread the prior's mass lies near 0 and 1. The likelihood of each group that
        # has both a success and a failure then falls like 1 / s².
        mixed_groups = int(np.sum((counts > 0) & (counts < sizes)))
        return np.inf, 2 * mixed_groups - 2


class GammaPoissonFamily(CountFamily):
    """u = log(alpha / beta), and s = 1 / √alpha, the rates' coefficient of variation."""

    title = "Gamma"
    conjugate = families.Gamma
    kernel = kernels.GammaKernel()
    names = ("log_mu", "cv")
    location = REAL

    def parameters(self, u: Array, s: Array) -> tuple[Array, Array]:
        alpha = s**-2.0 + np.zeros_like(u)
        beta = np.exp(-np.clip(u, -_LARGEST_LOCATION, _LARGEST_LOCATION)) / s**2
        return alpha, beta

    def location_and_spread(self, alpha: float, beta: float) -> tuple[float, float]:
        return np.log(alpha / beta), alpha**-0.5

    def mean(self, u: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(u)

    def width(self, u: Array, s: Array) -> Array:
        return s

    def increments(self, counts: Array, sizes: Array) -> tuple[Array, Array]:
        return counts, sizes

    def log_hyperprior(self, u: Array, s: Array) -> Array:
        """Flat in `u`, and half-Cauchy in s."""
        return -np.log1p(s**2)

    def new_group_moments(self, groups: int, s: float) -> float:
        # The mean rate's density falls like its power of −(1 + groups · alpha).
        return np.ceil(groups / s**2) - 1

    def hyperparameter_moments(self, counts: Array, sizes: Array) -> tuple[float, float]:
        # At a large spread the likelihood of each group with an event falls like 1 / s². So does
        # the prior of s, but `u` then ranges over about s², which cancels that and leaves `u` half
        # as many moments as s.
        with_events = int(np.sum(counts > 0))
        return with_events - 1, 2 * with_events - 2


BETA_BINOMIAL = BetaBinomialFamily()
GAMMA_POISSON = GammaPoissonFamily()
