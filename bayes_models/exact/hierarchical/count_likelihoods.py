"""The beta-binomial and gamma-Poisson likelihoods, by the prior's location and spread.

Both are written as the pooled likelihood plus terms that vanish with the spread, so that they
keep their digits there and hold at zero.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from ...arrays import Array, blocks
from ...distributions.families import kernels
from ...inputs.groups import Counts
from ...numerics.quadrature.interpolated_sums import compress_sums
from ...numerics.special import stirling_error
from ...numerics.transforms import REAL, UNIT_INTERVAL, Bounded
from .. import families

_BLOCK = 2**10


class CountLikelihood(ABC):
    """`u` is the prior's mean on the whole line, `s` its spread and 1 / s² its concentration."""

    kernel: kernels.Kernel
    family: type[families.Beta | families.Gamma]
    names: tuple[str, str]
    location: Bounded

    def __init__(self, data: Counts) -> None:
        self.data = data
        self.counts, self.sizes = data.counts.array[data.used], data.size[data.used]
        self.total = float(self.counts.sum())

    #: The pooled estimate of `u`, and about the least `s` that the data could tell from zero.
    pooled: float
    unit: float
    #: About the rounding error of the log-likelihood.
    noise: float

    def __call__(self, u: Array, s: Array) -> Array:
        """The log-likelihood, less `constant`."""
        u, s = np.broadcast_arrays(u, np.maximum(s, 1e-100))
        flat, log_size = u.ravel(), -2 * np.log(s.ravel())
        result = np.empty(u.size)
        for block in blocks(u.size, _BLOCK):
            result[block] = self._log_likelihood(flat[block], log_size[block])
        return result.reshape(u.shape)

    def prior(self, u: Array, s: Array) -> families.Beta | families.Gamma:
        """The groups' conjugate prior at this location and spread."""
        return self.family(*self.parameters(u, s))

    @abstractmethod
    def _log_likelihood(self, u: Array, log_concentration: Array) -> Array: ...
    @abstractmethod
    def constant(self) -> float: ...
    @abstractmethod
    def log_prior(self, u: Array, s: Array) -> Array: ...

    @abstractmethod
    def parameters(self, u: Array, s: Array) -> tuple[Array, Array]:
        """The prior's alpha and beta."""

    @abstractmethod
    def increments(self) -> tuple[Array, Array]:
        """What each group adds to alpha and to beta."""

    @abstractmethod
    def width(self, u: Array, s: Array) -> Array:
        """The change in `u` that moves the prior by one of its sds."""

    @abstractmethod
    def mean(self, u: float) -> float: ...

    def moments(self, s: float) -> float:
        """How many moments a new group has, if the spread can be as large as this."""
        return np.inf


class BetaBinomial(CountLikelihood):
    """u = logit(alpha / (alpha + beta)), and s = 1 / √(alpha + beta)."""

    family, kernel = families.Beta, kernels.BetaKernel()
    names, location = ("mu", "spread"), UNIT_INTERVAL

    def __init__(self, data: Counts) -> None:
        super().__init__(data)
        self.failures = float(self.sizes.sum()) - self.total
        self.pooled = float(np.log(self.total / self.failures))
        self.unit = float(self.sizes.sum() ** -0.5)
        self.noise = 4e-15 * float(self.sizes.sum())
        self._rising_factorials = [
            _LogRisingFactorials(k) for k in (self.counts, self.sizes - self.counts, self.sizes)
        ]

    def _log_likelihood(self, u: Array, log_concentration: Array) -> Array:
        log_p, log_q = special.log_expit(u), special.log_expit(-u)
        hits, misses, tries = self._rising_factorials
        return (
            self.total * log_p
            + self.failures * log_q
            + hits(log_concentration + log_p)
            + misses(log_concentration + log_q)
            - tries(log_concentration)
        )

    def constant(self) -> float:
        k, n = self.counts, self.sizes
        return float(-(np.log1p(n) + special.betaln(k + 1, n - k + 1)).sum())

    def log_prior(self, u: Array, s: Array) -> Array:
        # (alpha + beta)^(−5/2) is flat in the mean and in s.
        return self.location.log_det_jacobian(u)

    def parameters(self, u: Array, s: Array) -> tuple[Array, Array]:
        u = np.clip(u, -500, 500)
        return special.expit(u) / s**2, special.expit(-u) / s**2

    def increments(self) -> tuple[Array, Array]:
        return self.data.counts.array, self.data.size - self.data.counts.array

    def width(self, u: Array, s: Array) -> Array:
        return s * np.exp(-self.location.log_det_jacobian(u) / 2)

    def mean(self, u: float) -> float:
        return float(special.expit(u))


class GammaPoisson(CountLikelihood):
    """u = log(alpha / beta), and s = 1 / √alpha, the rates' coefficient of variation."""

    family, kernel = families.Gamma, kernels.GammaKernel()
    names, location = ("log_mu", "cv"), REAL

    def __init__(self, data: Counts) -> None:
        super().__init__(data)
        self.pooled = float(np.log(self.total / self.sizes.sum()))
        self.unit = self.total**-0.5
        self.noise = 4e-15 * (self.total + len(self.counts))
        self._rising_factorials = _LogRisingFactorials(self.counts)
        expected = self.sizes * np.exp(self.pooled)
        nodes, sums = compress_sums(
            expected, np.column_stack([np.ones(len(expected)), self.counts])
        )
        self._log_expected, self._groups, self._events = np.log(nodes), *sums[:, 0].T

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

    def log_prior(self, u: Array, s: Array) -> Array:
        return -np.log1p(s**2)

    def parameters(self, u: Array, s: Array) -> tuple[Array, Array]:
        return s**-2.0 + 0 * u, np.exp(-np.clip(u, -500, 500)) / s**2

    def increments(self) -> tuple[Array, Array]:
        return self.data.counts.array, self.data.size

    def width(self, u: Array, s: Array) -> Array:
        return s

    def mean(self, u: float) -> float:
        return float(np.exp(u))

    def moments(self, s: float) -> float:
        # The mean rate's density falls like its power of −(1 + groups · alpha).
        return np.ceil(len(self.counts) / s**2) - 1


class _LogRisingFactorials:
    """Σ log(Γ(a + k) / (Γ(a) · aᵏ)) over some counts k, as a function of log(a)."""

    def __init__(self, counts: Array) -> None:
        # Counts of 0 and 1 add nothing.
        values, repeats = np.unique(counts[counts > 1], return_counts=True)
        self.counts, sums = compress_sums(values, np.sqrt(repeats)[:, None])
        self.weights = sums[:, 0, 0]

    def __call__(self, log_a: Array) -> Array:
        log_a, back = np.unique(log_a, return_inverse=True)
        split, k = np.searchsorted(log_a, np.log(30)), self.counts
        logs = log_a[:split, None]
        a = np.exp(logs)
        small = special.gammaln(a + k) - special.gammaln(a + 1) - (k - 1) * logs
        a = np.exp(log_a[split:, None])
        large = (a + k - 0.5) * np.log1p(k / a) - k + stirling_error(a + k) - stirling_error(a)
        return np.concatenate([small @ self.weights, large @ self.weights])[back]
