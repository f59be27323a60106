"""The beta-binomial and gamma-Poisson likelihoods of all the groups together, without covariates.

Both are written as the pooled likelihood plus terms that vanish with the spread, so that they
keep their digits there and hold at zero. Their sums over the groups are compressed, so that the
cost of an evaluation hardly grows with the number of groups.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from ...arrays import Array, slices
from ...inputs.groups import Counts
from ...numerics.quadrature.interpolated_sums import compress_sums
from ...numerics.special import stirling_error
from .count_families import BETA_BINOMIAL, GAMMA_POISSON, CountFamily

#: This stands in for a spread of zero. No data can tell the two apart, and 1 / s² stays finite.
SMALLEST_SPREAD = 1e-100
#: The log-likelihood's rounding error for each trial or event: about 20 times the machine epsilon.
_ROUNDING = 4e-15
#: From this `a` on, log Γ(a + k) − log Γ(a) comes from Stirling's series, which does not cancel.
_STIRLING_FROM = 30
#: The points that are evaluated at once.
_BLOCK = 2**10


class CountLikelihood(ABC):
    """A function of the location `u` and the spread `s`, as the `family` defines them."""

    family: CountFamily
    #: The pooled estimate of `u`.
    pooled: float
    #: About the least `s` that the data could tell from zero.
    unit: float
    #: About the rounding error of the log-likelihood.
    noise: float

    def __init__(self, data: Counts) -> None:
        self.data = data
        self.counts = data.counts.array[data.used]
        self.sizes = data.size[data.used]
        self.total = float(self.counts.sum())

    def __call__(self, u: Array, s: Array) -> Array:
        """The log-likelihood, less `constant`."""
        u, s = np.broadcast_arrays(u, np.maximum(s, SMALLEST_SPREAD))
        locations = u.ravel()
        log_concentrations = -2 * np.log(s.ravel())
        result = np.empty(u.size)
        for block in slices(u.size, _BLOCK):
            result[block] = self._log_likelihood(locations[block], log_concentrations[block])
        return result.reshape(u.shape)

    def log_evidence(self, u: float, s: float) -> float:
        """The log probability of the data under one prior."""
        return float(self(np.array(u), np.array(s))) + self.constant()

    def parameters(self, u: Array, s: Array) -> tuple[Array, Array]:
        """The prior's alpha and beta."""
        return self.family.parameters(u, s)

    def increments(self) -> tuple[Array, Array]:
        """What each group adds to alpha and to beta, including the groups without data."""
        return self.family.increments(self.data.counts.array, self.data.size)

    @abstractmethod
    def _log_likelihood(self, u: Array, log_concentration: Array) -> Array: ...

    @abstractmethod
    def constant(self) -> float:
        """The part of the log-likelihood that depends on the data alone."""


class BetaBinomial(CountLikelihood):
    """Σ k log p + (n − k) log q + R(c p, k) + R(c q, n − k) − R(c, n).

    Here p = 1 − q is the prior's mean, c its concentration, and R is `_LogRisingFactorials`.
    """

    family = BETA_BINOMIAL

    def __init__(self, data: Counts) -> None:
        super().__init__(data)
        trials = float(self.sizes.sum())
        self.failures = trials - self.total
        self.pooled = float(np.log(self.total / self.failures))
        self.unit = trials**-0.5
        self.noise = _ROUNDING * trials
        self._of_successes = _LogRisingFactorials(self.counts)
        self._of_failures = _LogRisingFactorials(self.sizes - self.counts)
        self._of_trials = _LogRisingFactorials(self.sizes)

    def _log_likelihood(self, u: Array, log_concentration: Array) -> Array:
        log_p, log_q = special.log_expit(u), special.log_expit(-u)
        return (
            self.total * log_p
            + self.failures * log_q
            + self._of_successes(log_concentration + log_p)
            + self._of_failures(log_concentration + log_q)
            - self._of_trials(log_concentration)
        )

    def constant(self) -> float:
        k, n = self.counts, self.sizes
        return float(-(np.log1p(n) + special.betaln(k + 1, n - k + 1)).sum())


class GammaPoisson(CountLikelihood):
    """Σ R(alpha, k) − alpha · log(1 + exp(d) · e / alpha) − k · log(exp(−d) + e / alpha).

    Here d = u − pooled, e is a group's expected count at the pooled rate, and R is
    `_LogRisingFactorials`.
    """

    family = GAMMA_POISSON

    def __init__(self, data: Counts) -> None:
        super().__init__(data)
        self.pooled = float(np.log(self.total / self.sizes.sum()))
        self.unit = self.total**-0.5
        self.noise = _ROUNDING * (self.total + len(self.counts))
        self._rising_factorials = _LogRisingFactorials(self.counts)
        expected = self.sizes * np.exp(self.pooled)
        columns = np.column_stack([np.ones(len(expected)), self.counts])
        nodes, sums = compress_sums(expected, columns)
        self._log_expected = np.log(nodes)
        self._groups, self._events = sums[:, 0].T

    def _log_likelihood(self, u: Array, log_concentration: Array) -> Array:
        shift = (u - self.pooled)[:, None]
        ratio = self._log_expected - log_concentration[:, None]
        return (
            self._rising_factorials(log_concentration)
            - np.exp(log_concentration) * (np.logaddexp(0, shift + ratio) @ self._groups)
            - np.logaddexp(-shift, ratio) @ self._events
        )

    def constant(self) -> float:
        k = self.counts
        return float((k * (np.log(self.sizes) + self.pooled) - special.gammaln(k + 1)).sum())


class _LogRisingFactorials:
    """The sum of R(a, k) = log(Γ(a + k) / (Γ(a) · aᵏ)) over some counts k, given log(a)."""

    def __init__(self, counts: Array) -> None:
        # Counts of 0 and 1 add nothing.
        values, repeats = np.unique(counts[counts > 1], return_counts=True)
        self.counts, sums = compress_sums(values, np.sqrt(repeats)[:, None])
        self.weights = sums[:, 0, 0]

    def __call__(self, log_a: Array) -> Array:
        log_a, back = np.unique(log_a, return_inverse=True)
        small, large = np.split(log_a[:, None], [np.searchsorted(log_a, np.log(_STIRLING_FROM))])
        sums = [self._directly(small) @ self.weights, self._by_stirling(large) @ self.weights]
        return np.concatenate(sums)[back]

    def _directly(self, log_a: Array) -> Array:
        a = np.exp(log_a)
        k = self.counts
        return special.gammaln(a + k) - special.gammaln(a + 1) - (k - 1) * log_a

    def _by_stirling(self, log_a: Array) -> Array:
        a = np.exp(log_a)
        k = self.counts
        return (a + k - 0.5) * np.log1p(k / a) - k + stirling_error(a + k) - stirling_error(a)
