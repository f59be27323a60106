"""Each group's likelihood and posterior, given its linear predictor `eta` and the spread `s`."""

from abc import abstractmethod

import numpy as np
from scipy import special

from ....arrays import Array
from ....distributions.families import kernels
from ....distributions.families.mixture import Terms
from ....inputs.groups import Counts, Estimates, Hyperprior
from ....numerics import student
from ....numerics.special import stirling_error
from ..count_families import BETA_BINOMIAL, GAMMA_POISSON, CountFamily
from ..normal_groups import log_tau_prior, tau_moments
from .model import Regression, log_sum
from .separation import require_overlap, separating_direction

#: The tolerance of the integral over a Student-t error, and the looser one that saves time beyond
#: so many groups.
_TOLERANCE = 1e-7
_TOLERANCE_FOR_MANY = 1e-4
_MANY_GROUPS = 5000
#: With heavy tails, that tolerance under the main component and under the others. The tails'
#: weights are fitted, and are far less certain than either.
_MAIN_TOLERANCE = 1e-3
_TAIL_TOLERANCE = 0.03
#: The spread explains a residual of up to this many times itself, without an outlying error.
_EXPLAINED_SPREADS = 2

#: The standard error of a group without data. It dwarfs any that is accepted (1e100), and its
#: square is finite.
VAGUE_ERROR = 1e125
#: Variances are capped at this, and linear predictors at the next, so that neither overflows.
_LARGEST_VARIANCE = 1e300
_LARGEST_PREDICTOR = 300
#: From this argument on, a difference of log Γ comes from Stirling's series, which does not cancel.
_STIRLING_FROM = 1000


class CountRegression(Regression):
    """`eta` and `s` are the location and the spread of the `family`."""

    data: Counts
    family: CountFamily
    #: What the groups at the `_extremes` have, in a sentence.
    extreme: str
    # A wider Beta or Gamma distribution piles its mass up at zero.
    widest = 1.0

    def __init__(self, data: Counts) -> None:
        super().__init__(data)
        self.kernel = self.family.kernel
        self.names = self.family.names
        self.location = self.family.location
        self.counts = np.append(data.counts.array, 0)
        self.sizes = np.append(data.size, 0)
        require_overlap(self, *self._extremes(), self.extreme)

    def has_maximum(self) -> bool:
        return separating_direction(self.design[self.rows], *self._extremes()) is None

    @abstractmethod
    def _extremes(self) -> tuple[Array, Array]:
        """Which fitted groups have the least count that they could, and which the greatest."""

    def parameters(self, eta: Array, s: Array) -> tuple[Array, Array]:
        """The prior's alpha and beta."""
        return self.family.parameters(eta, s)

    def mean(self, eta: Array) -> Array:
        return self.family.mean(eta)

    def log_prior(self, location: Array, s: Array) -> Array:
        return self.family.log_hyperprior(location, s)

    def moments(self, s: float) -> float:
        return self.family.new_group_moments(len(self.rows), s)

    def _terms(self, eta: Array, s: Array, rows: Array) -> Terms:
        alpha, beta = self.parameters(eta, s)
        to_alpha, to_beta = self.family.increments(self.counts[rows], self.sizes[rows])
        return Terms(np.ones((1, *alpha.shape)), (alpha + to_alpha)[None], (beta + to_beta)[None])

    @np.errstate(all="ignore")
    def tail_areas(self, eta: Array, s: Array, rows: Array) -> Array:
        """Each tail is summed as a geometric series, which is close where it is small."""
        k = self.counts[rows]
        sizes = self.sizes[rows]
        alpha, beta = self.parameters(eta, s)
        down = np.where(k > 0, 1 / self._step_up(k - 1, alpha, beta, sizes), 0)
        ratios = np.array([down, self._step_up(k, alpha, beta, sizes)])
        sums = np.exp(self._log_likelihood(eta, s, rows)) / (1 - ratios)
        return np.where(ratios < 1, np.minimum(sums, 1), 1)

    @abstractmethod
    def _step_up(self, k: Array, alpha: Array, beta: Array, size: Array) -> Array:
        """The probability of a count of k + 1, divided by that of k."""


class BetaBinomialRegression(CountRegression):
    """Successes k in n trials, with a logit link."""

    family = BETA_BINOMIAL
    extreme = "no successes or no failures"

    def _extremes(self) -> tuple[Array, Array]:
        k, n = self.counts[self.rows], self.sizes[self.rows]
        return k == 0, k == n

    def _log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        alpha, beta = self.parameters(eta, s)
        k, n = self.counts[rows], self.sizes[rows]
        return _log_multiset(alpha, k) + _log_multiset(beta, n - k) - _log_multiset(s**-2.0, n)

    def _step_up(self, k: Array, alpha: Array, beta: Array, size: Array) -> Array:
        return np.where(k < size, (size - k) / (k + 1) * (k + alpha) / (size - k - 1 + beta), 0)

    def shifted(self, eta: Array, shift: float) -> tuple[Array, Array]:
        # The logit's sd is about s / √(mean · (1 − mean)), which is s · 2 cosh(eta / 2).
        eta, sd = super().shifted(eta, shift)
        return eta, sd / (2 * np.cosh(np.clip(eta, -_LARGEST_PREDICTOR, _LARGEST_PREDICTOR) / 2))

    def raw(self) -> Array:
        """The log odds, with one more trial at the pooled proportion."""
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
        # This is 1 / (mean · (1 − mean)), which takes a variance to the logit's scale.
        to_logit = 2 + 2 * np.cosh(eta.clip(-_LARGEST_PREDICTOR, _LARGEST_PREDICTOR))
        return np.minimum(np.sqrt(variance * to_logit), 1), variance


class GammaPoissonRegression(CountRegression):
    """Counts k in some exposure, with a log link."""

    family = GAMMA_POISSON
    extreme = "a count of zero"

    def _extremes(self) -> tuple[Array, Array]:
        is_zero = self.counts[self.rows] == 0
        return is_zero, np.zeros_like(is_zero)

    def _log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        """The negative binomial: multiset(alpha, k) · pᵏ · (1 − p)^alpha.

        The odds p / (1 − p) are exposure / beta. log p and log(1 − p) share one logarithm.
        """
        k = self.counts[rows]
        log_odds = eta + 2 * np.log(s) + np.log(self.sizes[rows])
        shared = np.log1p(np.exp(-np.abs(log_odds)))
        return (
            _log_multiset(s**-2.0, k)
            - k * (shared + np.maximum(-log_odds, 0))
            - (shared + np.maximum(log_odds, 0)) / s**2
        )

    def _step_up(self, k: Array, alpha: Array, beta: Array, size: Array) -> Array:
        return (k + alpha) / (k + 1) * size / (size + beta)

    def raw(self) -> Array:
        """The log rate, with one more event at the pooled rate."""
        k, exposure = self.counts[self.rows], self.sizes[self.rows]
        return np.log((k + 1) / (exposure + self.sizes.sum() / self.counts.sum()))

    def unsmoothed(self) -> Array:
        k, exposure = self.counts[self.rows], self.sizes[self.rows]
        return np.where(k > 0, np.log(np.maximum(k, 1) / exposure), self.raw())

    def widths(self, eta: Array, s: float, rows: Array) -> tuple[Array, Array]:
        expected = self.sizes[rows] * np.exp(eta.clip(max=_LARGEST_PREDICTOR))
        variance = s**2 + 1 / (1 + np.maximum(self.counts[rows], expected))
        return np.minimum(np.sqrt(variance), 1), variance


class StudentRegression(Regression):
    """`origin + eta` is the normal prior's mean, `s` is tau, and the errors are Student-t.

    A Student-t error is normal given its variance, which is integrated out on a few nodes.
    """

    data: Estimates
    kernel = kernels.NormalKernel()
    names = ("mu", "tau")
    terms_per_node = 10

    def __init__(self, data: Estimates, prior: Hyperprior | None = None) -> None:
        super().__init__(data)
        self.prior = prior
        self.located = self.to_beta[0]
        self.origin = float(np.median(data.x.array[data.used]))
        seen = np.isfinite(data.errors)
        self.y = np.append(np.where(seen, data.x.array - self.origin, 0), 0)
        self.se = np.append(np.where(seen, data.errors, VAGUE_ERROR), VAGUE_ERROR)
        self.df = np.full(len(self.y), student.NORMAL_DF)
        if data.degrees is not None:
            self.df[:-1] = data.degrees
        self.tolerance = student_tolerance(len(self.rows))
        self.scale = float(np.ptp(self.y[self.rows]) + np.median(self.se[self.rows]))
        self.reach = self.scale

    @property
    def integration_error(self) -> float:
        return _TAIL_TOLERANCE if self.tails else self.tolerance

    def _error_variances(self, eta: Array, s: Array, rows: Array) -> tuple[Array, Array]:
        """The log prior weights of the variances that an error may have, and those variances."""
        se = self.se[rows]
        distances = np.abs(self.y[rows] - eta)
        unexplained = distances * (distances > _EXPLAINED_SPREADS * s)
        z = unexplained.reshape(-1, len(rows)).max(axis=0) / np.maximum(se, 1e-150)
        tolerance = _MAIN_TOLERANCE if self.tails else self.tolerance
        factors, log_weights = student.precision_nodes(self.df[rows], z, tolerance)
        shape = (len(factors), *[1] * (unexplained.ndim - 1), -1)
        with np.errstate(over="ignore"):
            variances = np.minimum(factors * se**2, _LARGEST_VARIANCE)
        return log_weights.reshape(shape), variances.reshape(shape)

    @np.errstate(over="ignore")
    def _joint(self, eta: Array, s: Array, rows: Array) -> tuple[Array, Array]:
        """Like `_error_variances`, with each weight multiplied by √(2π) times the likelihood."""
        log_weights, variances = self._error_variances(eta, s, rows)
        total = variances + s**2
        return log_weights - ((self.y[rows] - eta) ** 2 / total + np.log(total)) / 2, variances

    def _log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        return log_sum(self._joint(eta, s, rows)[0]) - np.log(2 * np.pi) / 2

    @np.errstate(over="ignore")
    def tail_log_likelihoods(self, eta: Array, shifts: Array, rows: Array) -> list[Array]:
        # A coarse, short rule will do. Each of these components is wider than the error, and it is
        # left to the main component to explain an estimate by an outlying error.
        factors, log_weights = student.precision_nodes(
            self.df[rows], np.zeros(len(rows)), _TAIL_TOLERANCE
        )
        shape = (len(factors), *[1] * (np.ndim(eta) - 1), -1)
        variances = np.minimum(factors * self.se[rows] ** 2, _LARGEST_VARIANCE).reshape(shape)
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
        prior = self.prior
        if prior is None:
            return np.zeros(np.shape(location))
        return log_tau_prior(prior, s) - ((self.origin - prior.mean + location) / prior.sd) ** 2 / 2

    def prior_widths(self, s: float) -> tuple[float, float]:
        tau_scale = self.prior.tau_scale if self.prior else self.scale
        return self.scale, s**2 + tau_scale**2

    def _terms(self, eta: Array, s: Array, rows: Array) -> Terms:
        joint, variances = self._joint(eta, s, rows)
        y = self.y[rows]
        shrinkage = variances / (variances + s**2)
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
    """With normal errors. Only heavy tails need it, since without them there are formulas."""

    terms_per_node = 1
    tail_log_likelihoods = Regression.tail_log_likelihoods

    @property
    def integration_error(self) -> float:
        return 0.0

    def _error_variances(self, eta: Array, s: Array, rows: Array) -> tuple[Array, Array]:
        axes = max(np.ndim(eta), np.ndim(s), 1)
        return np.zeros(1), (self.se[rows] ** 2).reshape(*[1] * axes, -1)

    @np.errstate(over="ignore")
    def _log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        total = self.se[rows] ** 2 + s**2
        return -((self.y[rows] - eta) ** 2 / total + np.log(2 * np.pi * total)) / 2


def student_tolerance(groups: int) -> float:
    """The relative error allowed in the integral over each Student-t error."""
    return _TOLERANCE if groups <= _MANY_GROUPS else _TOLERANCE_FOR_MANY


def _log_multiset(a: Array, k: Array) -> Array:
    """log(Γ(a + k) / (Γ(a) · k!)), which keeps its digits where either is huge.

    With x the larger of a and k + 1, and m the smaller, it is
    log(Γ(x + m) / Γ(x)) − log Γ(m) − log(a + k).
    """
    small, large = np.minimum(a, k + 1), np.maximum(a, k + 1)
    rising = np.empty(small.shape)
    direct = large < _STIRLING_FROM
    x, m = large[direct], small[direct]
    rising[direct] = special.gammaln(x + m) - special.gammaln(x)
    x, m = large[~direct], small[~direct]
    rising[~direct] = (
        (x - 0.5) * np.log1p(m / x)
        + m * (np.log(x + m) - 1)
        + stirling_error(x + m)
        - stirling_error(x)
    )
    return rising - special.gammaln(small) - np.log(a + k)
