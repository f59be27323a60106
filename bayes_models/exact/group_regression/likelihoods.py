"""Each group's likelihood and posterior, given its linear predictor `eta` and the spread `s`."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Self

import numpy as np
from scipy import optimize, special

from ...arrays import Array
from ...distributions import kernels
from ...distributions.mixture import Terms
from ...errors import ImproperPosteriorError, Message
from ...inputs.groups import Counts, Estimates, Hyperprior
from ...numerics import student
from ...numerics.special import stirling_error
from ...numerics.transforms import REAL, UNIT_INTERVAL, Bounded
from ..normal_groups import log_tau_prior, orthogonal_design, tau_moments
from .tails import NO_TAILS, RELATIVE_SD, Tails

#: The tolerance of the integral over a Student-t error, under a component of the tails.
_COARSE = 0.03


class Regression(ABC):
    """`eta = design @ b`. After the groups comes a new one, without data, at average covariates."""

    kernel: kernels.Kernel
    #: The names of the location and of the spread, and the location's transform.
    names: tuple[str, str]
    location: Bounded = REAL
    origin = 0.0
    #: The scale on which the likelihood changes shape, in `eta` and in `s`.
    scale = 1.0
    #: No likelihood has a mode in `s` beyond this.
    reach = 5.0
    #: About how many terms a group's posterior has, for each component of the prior.
    terms_per_node = 1
    #: The greatest sd of a tail's component, on the scale of `eta`.
    widest = np.inf
    tails = NO_TAILS
    #: Coefficients from which to start a search, where the raw estimates would mislead.
    start: Array | None = None

    def __init__(self, data: Any) -> None:
        self.data, self.rows = data, np.flatnonzero(data.used)
        design, self.to_beta = orthogonal_design(data.table, data.used)
        self.p = design.shape[1]
        self.has_data = np.append(data.used, False)
        self.design = np.vstack([design, np.eye(self.p)[0]])
        #: The location is `located @ b`, before its transform.
        self.located = self.design[-1]

    @property
    def term_count(self) -> int:
        """About how many terms a group's posterior has in all."""
        return self.terms_per_node * (1 + len(self.tails))

    def on(self, rows: Array) -> Self:
        """The same model, fitted to these groups alone."""
        model = copy(self)
        model.rows = rows
        return model

    def with_tails(self, tails: Tails) -> Self:
        """The same model, with these tails added to the groups' prior."""
        model = copy(self)
        model.tails = tails
        return model

    def near(self, start: Array, reach: float) -> Self:
        """The same model, with searches that begin at `start` and at spreads up to `reach`."""
        model = copy(self)
        model.start = start
        model.reach = min(self.reach, reach)
        model.scale = min(self.scale, reach)
        return model

    def shifted(self, eta: Array, shift: float) -> tuple[Array, Array]:
        """The predictor and the spread of a tail's component."""
        return eta + shift, np.array(min(RELATIVE_SD * abs(shift), self.widest))

    def log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        if not self.tails:
            return self._log_likelihood(eta, s, rows)
        return _log_sum(self._by_component(eta, s, rows))

    def terms(self, eta: Array, s: Array, rows: Array) -> Terms:
        """The posterior as a mixture, whose terms run along a new first axis."""
        if not self.tails:
            return self._terms(eta, s, rows)
        parts = []
        shares = self.shares(eta, s, rows)
        for share, component in zip(shares, self._components(eta, s), strict=True):
            weights, a, b = self._terms(*component, rows)
            parts.append(np.broadcast_arrays(share * weights, a, b))
        return Terms(*map(np.concatenate, zip(*parts, strict=True)))

    @np.errstate(divide="ignore", invalid="ignore")
    def shares(self, eta: Array, s: Array, rows: Array) -> Array:
        """The posterior probability of each component, along a new first axis."""
        joint = self._by_component(eta, s, rows)
        prior = self.tails.log_weights.reshape(-1, *[1] * (joint.ndim - 1))
        return special.softmax(np.where(self.has_data[rows], joint, prior), axis=0)

    def _components(self, eta: Array, s: Array) -> list[tuple[Array, Array]]:
        return [(eta, s), *(self.shifted(eta, shift) for shift in self.tails.shifts)]

    def _by_component(self, eta: Array, s: Array, rows: Array) -> Array:
        """Each component's log weight plus its log-likelihood, along a new first axis."""
        tails = self.tail_log_likelihoods(eta, self.tails.shifts, rows)
        logs = np.array(np.broadcast_arrays(self._log_likelihood(eta, s, rows), *tails))
        return logs + self.tails.log_weights.reshape(-1, *[1] * (logs.ndim - 1))

    def tail_log_likelihoods(self, eta: Array, shifts: Array, rows: Array) -> list[Array]:
        """Under the tail's component at each of these shifts."""
        return [self._log_likelihood(*self.shifted(eta, shift), rows) for shift in shifts]

    @abstractmethod
    def _log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        """Under one component of the prior."""

    @abstractmethod
    def tail_areas(self, eta: Array, s: Array, rows: Array) -> Array:
        """Under one component, the chances of data as low and as high, along a new first axis."""

    @abstractmethod
    def log_prior(self, location: Array, s: Array) -> Array: ...

    @abstractmethod
    def _terms(self, eta: Array, s: Array, rows: Array) -> Terms:
        """The posterior under one component."""

    @abstractmethod
    def raw(self) -> Array:
        """Each fitted group's own estimate of `eta`."""

    @abstractmethod
    def widths(self, eta: Array, s: float, rows: Array) -> tuple[Array, Array]:
        """How far `eta` and s² can move before a group's likelihood changes much."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The inverse link."""

    def coefficients(self, b: Array) -> Array:
        """The intercept and the slopes, for the covariates as they were given."""
        return self.to_beta @ b + self.origin * self.design[-1]

    def prior_widths(self, s: float) -> tuple[float, float]:
        return 1.0, 1 + s**2

    def moments(self, s: float) -> float:
        """How many moments a new group has, if the spread can be as large as this."""
        return np.inf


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

    kernel, names, location = kernels.Beta(), ("mu", "spread"), UNIT_INTERVAL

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
        pooled = k.sum() / n.sum()
        return np.log((k + pooled) / (n - k + 1 - pooled))

    def widths(self, eta: Array, s: float, rows: Array) -> tuple[Array, Array]:
        variance = s**2 + 1 / self.sizes[rows]
        return np.minimum(np.sqrt(variance * (2 + 2 * np.cosh(eta.clip(-50, 50)))), 1), variance

    def mean(self, eta: Array) -> Array:
        return special.expit(eta)


class GammaPoissonRegression(CountRegression):
    """`eta` is the log of the Gamma prior's mean, and s = 1 / √alpha."""

    kernel, names = kernels.Gamma(), ("log_mu", "cv")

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
        return np.log((k + 1) / (exposure + exposure.sum() / k.sum()))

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

    kernel, names, terms_per_node = kernels.Normal(), ("mu", "tau"), 10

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
        return _log_sum(self._joint(eta, s, rows)[0]) - np.log(2 * np.pi) / 2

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
            logs.append(_log_sum(scale - (self.y[rows] - centre) ** 2 / (2 * total)))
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


def _log_sum(logs: Array) -> Array:
    """log Σ exp along the first axis, in a fraction of the time that SciPy takes."""
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))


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
