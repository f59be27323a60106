"""Each group's likelihood and posterior, given its linear predictor `eta` and the spread `s`."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import optimize, special

from ....arrays import Array
from ....distributions.families import kernels
from ....distributions.families.mixture import Terms
from ....errors import ImproperPosteriorError, Message
from ....inputs.groups import Counts, Estimates, Hyperprior
from ....numerics import student
from ....numerics.special import stirling_error
from ....numerics.transforms import UNIT_INTERVAL
from ..normal_groups import log_tau_prior, tau_moments
from .model import Regression, log_sum

#: The tolerance of the integral over a Student-t error, under a component of the tails.
_COARSE = 0.03


class CountRegression(Regression):
    # A wider Beta or Gamma distribution piles its mass up at zero.
    widest = 1.0

    def __init__(self, data: Counts) -> None:
        super().__init__(data)
        self.counts, self.sizes = np.append(data.counts.array, 0), np.append(data.size, 0)

    @abstractmethod
    def parameters(self, eta: Array, s: Array) -> tuple[Array, Array]:
        """The prior's alpha and beta."""

    @abstractmethod
    def _step_up(self, k: Array, a: Array, b: Array, size: Array) -> Array:
        """The probability of a count of k + 1, over that of k."""

    @np.errstate(all="ignore")
    def tail_areas(self, eta: Array, s: Array, rows: Array) -> Array:
        """Each tail is summed as a geometric series, which is close where it is small."""
        k = self.counts[rows]
        given = *self.parameters(eta, s), self.sizes[rows]
        down = np.where(k > 0, 1 / self._step_up(k - 1, *given), 0)
        ratios = np.array([down, self._step_up(k, *given)])
        sums = np.exp(self._log_likelihood(eta, s, rows)) / (1 - ratios)
        return np.where(ratios < 1, np.minimum(sums, 1), 1)

    def _require_overlap(self, low: Array, high: Array, extreme: str) -> None:
        """Refuse covariates that set groups at a `low` or `high` extreme apart from the rest."""
        design, inner = self.design[self.rows], ~(low | high)
        variances, axes = np.linalg.eigh(design[inner].T @ design[inner])
        free = axes[:, variances <= 1e-13 * variances[-1]]
        if not free.size:
            return
        signed = np.unique(
            (design[~inner] @ free * np.where(low, -1, 1)[~inner, None]).round(9), axis=0
        )
        best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(signed)), bounds=(-1, 1))
        if best.fun < -1e-6:
            covariates: Any = self.data.covariates
            slopes = np.abs(self.to_beta @ free @ best.x)[1:] * covariates.array.std(axis=0)
            names = covariates.index(1)[slopes > 1e-6 * slopes.max()].tolist()
            template = (
                "The posterior is improper, and the likelihood has no maximum: {names} of "
                "{covariates} set{s} apart groups that all have {extreme} (separation), so a slope "
                "is unbounded. Merge such a level with another, or drop the column."
            )
            fields = {"names": ", ".join(map(repr, names)), "s": "s" * (len(names) == 1)}
            raise ImproperPosteriorError(Message(template, extreme=extreme, **fields))


class BetaBinomialRegression(CountRegression):
    """`eta` is the logit of the Beta prior's mean, and s = 1 / √(alpha + beta)."""

    kernel, names, location = kernels.BetaKernel(), ("mu", "spread"), UNIT_INTERVAL

    def __init__(self, data: Counts) -> None:
        super().__init__(data)
        k, n = self.counts[self.rows], self.sizes[self.rows]
        self._require_overlap(k == 0, k == n, "no successes or no failures")

    def parameters(self, eta: Array, s: Array) -> tuple[Array, Array]:
        eta = np.clip(eta, -300, 300)
        return special.expit(eta) / s**2, special.expit(-eta) / s**2

    def _log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        (a, b), k, n = self.parameters(eta, s), self.counts[rows], self.sizes[rows]
        return _log_multiset(a, k) + _log_multiset(b, n - k) - _log_multiset(s**-2.0, n)

    def _step_up(self, k: Array, a: Array, b: Array, size: Array) -> Array:
        return np.where(k < size, (size - k) / (k + 1) * (k + a) / (size - k - 1 + b), 0)

    def shifted(self, eta: Array, shift: float) -> tuple[Array, Array]:
        # The logit's sd is about s / √(mean · (1 − mean)).
        eta, sd = super().shifted(eta, shift)
        return eta, sd / (2 * np.cosh(np.clip(eta, -300, 300) / 2))

    def log_prior(self, location: Array, s: Array) -> Array:
        return self.location.log_det_jacobian(location)

    def _terms(self, eta: Array, s: Array, rows: Array) -> Terms:
        (a, b), k = self.parameters(eta, s), self.counts[rows]
        return Terms(np.ones((1, *a.shape)), (a + k)[None], (b + (self.sizes[rows] - k))[None])

    def raw(self) -> Array:
        k, n = self.counts[self.rows], self.sizes[self.rows]
        pooled = self.counts.sum() / self.sizes.sum()
        return np.log((k + pooled) / (n - k + 1 - pooled))

    def unsmoothed(self) -> Array:
        k, n = self.counts[self.rows], self.sizes[self.rows]
        own = special.logit(np.clip(k, 0.5, n - 0.5) / n)
        # Without a success it is no higher than `raw`, and without a failure no lower.
        raw = self.raw()
        return own.clip(np.where(k == n, raw, -np.inf), np.where(k == 0, raw, np.inf))

    def widths(self, eta: Array, s: float, rows: Array) -> tuple[Array, Array]:
        variance = s**2 + 1 / self.sizes[rows]
        return np.minimum(np.sqrt(variance * (2 + 2 * np.cosh(eta.clip(-50, 50)))), 1), variance

    def mean(self, eta: Array) -> Array:
        return special.expit(eta)


class GammaPoissonRegression(CountRegression):
    """`eta` is the log of the Gamma prior's mean, and s = 1 / √alpha."""

    kernel, names = kernels.GammaKernel(), ("log_mu", "cv")

    def __init__(self, data: Counts) -> None:
        super().__init__(data)
        k = self.counts[self.rows]
        self._require_overlap(k == 0, k < 0, "a count of zero")

    def parameters(self, eta: Array, s: Array) -> tuple[Array, Array]:
        return s**-2.0 + 0 * eta, np.exp(-np.clip(eta, -400, 400)) / s**2

    def _log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        k, odds = self.counts[rows], eta + 2 * np.log(s) + np.log(self.sizes[rows])
        shared = np.log1p(np.exp(-np.abs(odds)))
        return (
            _log_multiset(s**-2.0, k)
            - k * (shared + np.maximum(-odds, 0))
            - (shared + np.maximum(odds, 0)) / s**2
        )

    def _step_up(self, k: Array, a: Array, b: Array, size: Array) -> Array:
        return (k + a) / (k + 1) * size / (size + b)

    def log_prior(self, location: Array, s: Array) -> Array:
        return -np.log1p(s**2)

    def _terms(self, eta: Array, s: Array, rows: Array) -> Terms:
        a, b = self.parameters(eta, s)
        return Terms(
            np.ones((1, *a.shape)), (a + self.counts[rows])[None], (b + self.sizes[rows])[None]
        )

    def raw(self) -> Array:
        k, exposure = self.counts[self.rows], self.sizes[self.rows]
        return np.log((k + 1) / (exposure + self.sizes.sum() / self.counts.sum()))

    def unsmoothed(self) -> Array:
        k, exposure = self.counts[self.rows], self.sizes[self.rows]
        return np.where(k > 0, np.log(np.maximum(k, 1) / exposure), self.raw())

    def widths(self, eta: Array, s: float, rows: Array) -> tuple[Array, Array]:
        expected = self.sizes[rows] * np.exp(eta.clip(max=300))
        variance = s**2 + 1 / (1 + np.maximum(self.counts[rows], expected))
        return np.minimum(np.sqrt(variance), 1), variance

    def mean(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def moments(self, s: float) -> float:
        return np.ceil(len(self.rows) / s**2) - 1


class StudentRegression(Regression):
    """`origin + eta` is the normal prior's mean, `s` is tau, and the errors are Student-t."""

    kernel, names, terms_per_node = kernels.NormalKernel(), ("mu", "tau"), 10

    def __init__(self, data: Estimates, prior: Hyperprior | None = None) -> None:
        super().__init__(data)
        self.prior, self.located = prior, self.to_beta[0]
        self.origin = float(np.median(data.x.array[data.used]))
        seen = np.isfinite(data.errors)
        self.y = np.append(np.where(seen, data.x.array - self.origin, 0), 0)
        self.se = np.append(np.where(seen, data.errors, 1e125), 1e125)
        self.df = np.full(len(self.y), student.NORMAL_DF)
        if data.degrees is not None:
            self.df[:-1] = data.degrees
        self.tolerance = 1e-7 if len(self.rows) <= 5000 else 1e-4
        self.scale = self.reach = float(np.ptp(self.y[self.rows]) + np.median(self.se[self.rows]))

    def _error_variances(self, eta: Array, s: Array, rows: Array) -> tuple[Array, Array]:
        """For each variance that the error may have: its log prior weight, and itself."""
        se, df, residuals = self.se[rows], self.df[rows], self.y[rows] - eta
        # An estimate that the spread explains needs no outlying error.
        far = np.abs(residuals) * (np.abs(residuals) > 2 * s)
        z = far.reshape(-1, len(rows)).max(axis=0) / np.maximum(se, 1e-150)
        # The tails' weights are fitted, and are far less certain than this.
        tolerance = 1e-3 if self.tails else self.tolerance
        factors, log_weights = student.precision_nodes(df, z, tolerance)
        shape = (len(factors), *[1] * (far.ndim - 1), -1)
        with np.errstate(over="ignore"):
            return log_weights.reshape(shape), np.minimum(factors * se**2, 1e300).reshape(shape)

    @np.errstate(over="ignore")
    def _joint(self, eta: Array, s: Array, rows: Array) -> tuple[Array, Array]:
        """For each variance that the error may have: its log weight given `eta`, and itself."""
        log_weights, variances = self._error_variances(eta, s, rows)
        total = variances + s**2
        return log_weights - ((self.y[rows] - eta) ** 2 / total + np.log(total)) / 2, variances

    def _log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        return log_sum(self._joint(eta, s, rows)[0]) - np.log(2 * np.pi) / 2

    @np.errstate(over="ignore")
    def tail_log_likelihoods(self, eta: Array, shifts: Array, rows: Array) -> list[Array]:
        # Each is wider than the error, which it smooths, and the main one explains far errors.
        factors, log_weights = student.precision_nodes(self.df[rows], np.zeros(len(rows)), _COARSE)
        shape = (len(factors), *[1] * (np.ndim(eta) - 1), -1)
        variances = np.minimum(factors * self.se[rows] ** 2, 1e300).reshape(shape)
        logs = []
        for shift in shifts:
            centre, sd = self.shifted(eta, shift)
            total = variances + sd**2
            scale = log_weights.reshape(shape) - np.log(2 * np.pi * total) / 2
            logs.append(log_sum(scale - (self.y[rows] - centre) ** 2 / (2 * total)))
        return logs

    def tail_areas(self, eta: Array, s: Array, rows: Array) -> Array:
        log_weights, variances = self._error_variances(eta, s, rows)
        z = (self.y[rows] - eta) / np.sqrt(variances + s**2)
        beyond = (np.exp(log_weights) * special.ndtr(-np.abs(z))).sum(axis=0)
        return np.where(z[0] < 0, [beyond, 1 - beyond], [1 - beyond, beyond])

    def log_prior(self, location: Array, s: Array) -> Array:
        if (prior := self.prior) is None:
            return np.zeros(np.shape(location))
        return log_tau_prior(prior, s) - ((self.origin - prior.mean + location) / prior.sd) ** 2 / 2

    def prior_widths(self, s: float) -> tuple[float, float]:
        return self.scale, s**2 + (self.prior.tau_scale if self.prior else self.scale) ** 2

    def _terms(self, eta: Array, s: Array, rows: Array) -> Terms:
        joint, variances = self._joint(eta, s, rows)
        shrinkage, y = variances / (variances + s**2), self.y[rows]
        sds = np.maximum(s * np.sqrt(shrinkage), 1e-300)
        return Terms(special.softmax(joint, axis=0), y + shrinkage * (eta - y), sds)

    def raw(self) -> Array:
        return self.y[self.rows]

    def widths(self, eta: Array, s: float, rows: Array) -> tuple[Array, Array]:
        variance = s**2 + self.se[rows] ** 2
        return np.sqrt(variance), variance

    def mean(self, eta: Array) -> Array:
        return self.origin + eta

    def moments(self, s: float) -> float:
        return np.inf if self.prior is None else tau_moments(self.prior, len(self.rows), self.p)


class NormalRegression(StudentRegression):
    """The same with normal errors. Only heavy tails need it: without them there are formulas."""

    terms_per_node = 1
    tail_log_likelihoods = Regression.tail_log_likelihoods

    def _error_variances(self, eta: Array, s: Array, rows: Array) -> tuple[Array, Array]:
        axes = max(np.ndim(eta), np.ndim(s), 1)
        return np.zeros(1), (self.se[rows] ** 2).reshape(*[1] * axes, -1)

    @np.errstate(over="ignore")
    def _log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        total = self.se[rows] ** 2 + s**2
        return -((self.y[rows] - eta) ** 2 / total + np.log(2 * np.pi * total)) / 2


def _log_multiset(a: Array, k: Array) -> Array:
    """log(Γ(a + k) / (Γ(a) · k!)), which keeps its digits where either is huge."""
    small, large = np.minimum(a, k + 1), np.maximum(a, k + 1)
    rising, plain = np.empty(small.shape), large < 1000
    x, m = large[plain], small[plain]
    rising[plain] = special.gammaln(x + m) - special.gammaln(x)
    x, m = large[~plain], small[~plain]
    rising[~plain] = (
        (x - 0.5) * np.log1p(m / x)
        + m * (np.log(x + m) - 1)
        + stirling_error(x + m)
        - stirling_error(x)
    )
    return rising - special.gammaln(small) - np.log(a + k)
