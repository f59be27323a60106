"""Weighted draws of the coefficients and the spread, by seeded importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import optimize, special, stats

from ....arrays import Array
from ....errors import Message, NumericalError
from ....numerics.monte_carlo.importance_sampling import MOST_PARETO_K, pareto_k
from ....numerics.monte_carlo.proposal import adapted_proposal
from ....numerics.optimize.modes import Mode
from .laplace import Transport, from_quadratic, refitted
from .maximum import FEW_GROUPS, Expansion, climb, first_guess, log_likelihoods, maximum
from .model import Regression
from .subsample import Subsample

LogLikelihood: TypeAlias = Callable[[Array, Array], Array]

_LEAST_ESS = 1000
#: Where a subsample will not do, up to this many groups are summed in full at every draw.
_MOST_SUMMED = 20_000
#: With heavy tails a draw costs several times as much, so there are fewer.
_DRAWS_WITH_TAILS = 2**11
#: Their weights are tempered where they would be worth fewer draws than this.
_LEAST_ESS_WITH_TAILS = 200
#: A subsample's log-likelihood may then be off by this much, which moves a mean by about 0.1 sd.
_AGREEMENT_WITH_TAILS = 0.3


@dataclass(frozen=True, eq=False)
class Draws:
    """Any first 2ᵏ of them are a balanced sample too. `logp` is their normalised log density.

    `bias` is the estimated error of a mean, in sds, where the weights had to be tempered.
    """

    b: Array
    s: Array
    weights: Array
    logp: Array
    log_density: LogLikelihood
    bias: float = 0.0

    @property
    def ess(self) -> float:
        return float(1 / (self.weights @ self.weights))


def sample(model: Regression, s: float | None = None) -> Draws:
    """The posterior, or with `s` that of the coefficients at this spread."""
    exact = partial(log_likelihoods, model, rows=model.rows, weights=np.ones(len(model.rows)))
    many = len(model.rows) > FEW_GROUPS
    mode: Expansion | None = None
    transport: Transport | None = None
    if s is not None:
        start = np.append(first_guess(model, s), s**2)
        mode = climb(model, start, prior=True, spread=False)
        transport = partial(_at_spread, mode.b, mode.root(), max(s, 1e-20 * model.scale))
    elif many:
        mode = maximum(model, prior=True)
        if laplace := from_quadratic(mode):
            transport = laplace.transport
    size = model.p + (s is None)
    if model.tails:
        transport = transport or refitted(model).transport
        if mode and many:
            estimate = Subsample(model, mode, transport, size)
            tempered = _tempered(model, estimate, transport, size)
            if _agree(estimate, exact, tempered, _AGREEMENT_WITH_TAILS):
                return tempered
        return _tempered(model, exact, transport, size)
    if many and mode and transport:
        estimate = Subsample(model, mode, transport, size)
        draws = _weighted(model, estimate, transport, size)
        if draws and _agree(estimate, exact, draws):
            return draws
    if len(model.rows) <= _MOST_SUMMED:
        transport = transport if s is not None and transport else refitted(model).transport
        if draws := _weighted(model, exact, transport, size):
            return draws
    raise NumericalError(
        Message(
            "The posterior of the coefficients is too far from normal to be computed reliably. "
            "Use fewer {covariates} or merge their rare levels, or use {method:ml}."
        )
    )


def restricted_maximum(model: Regression) -> Expansion:
    """The fit at the best spread, with the coefficients integrated out by Laplace's method."""

    def at(b: Array, s: float) -> Expansion:
        return climb(model, np.append(b, s**2), prior=False, spread=False)

    if len(model.rows) <= FEW_GROUPS:
        s = refitted(model).mode()
        return at(first_guess(model, s), s)
    # The integral moves the maximum by a small part of an sd, so one Newton step is enough.
    mode = maximum(model)
    sd = abs(mode.curvature[-1, -1]) ** -0.5
    moved = at(mode.b, np.sqrt(mode.s**2 + sd))
    slope = (moved.integrated() - moved.value - mode.integrated() + mode.value) / sd
    return at(mode.b, np.sqrt(max(mode.s**2 + (mode.gradient[-1] + slope) * sd**2, 0)))


def _at_spread(mean: Array, root: Array, s: float, points: Array) -> tuple[Array, Array, Array]:
    ones = np.ones(len(points))
    return mean + points @ root.T, s * ones, np.log(np.diag(root)).sum() * ones


def _weighted(
    model: Regression, log_likelihood: LogLikelihood, transport: Transport, size: int
) -> Draws | None:
    log_joint = partial(_log_joint, model, log_likelihood)

    def standardised(points: Array) -> Array:
        b, s, log_jacobian = transport(points)
        return log_joint(b, s) + log_jacobian

    rng, start = np.random.default_rng(0), Mode(np.zeros(size), 0.0, np.eye(size))
    proposal = adapted_proposal(standardised, [start], 2**11 if size < 12 else 2**12, rng)
    points = proposal.draw(2**15 if len(model.rows) <= 100 else 2**14, rng)
    b, s, log_jacobian = transport(points)
    logp = log_joint(b, s)
    logs = logp + log_jacobian - proposal.logpdf(points)
    normalizer = special.logsumexp(logs) - np.log(len(logs))
    weights = special.softmax(logs)
    draws = Draws(b, s, weights, logp - normalizer, partial(log_joint, less=normalizer))
    even = draws.ess > len(weights) / 4 or pareto_k(weights) < MOST_PARETO_K
    return draws if draws.ess > _LEAST_ESS and even else None


def _tempered(
    model: Regression, log_likelihood: LogLikelihood, transport: Transport, size: int
) -> Draws:
    """Draws from Laplace's approximation, weighted towards the posterior as far as they allow.

    Under heavy tails the coefficients may have several modes, as when one of a level's two groups
    is an outlier, and no proposal fits them all. The weights are then raised to a power below one.
    """
    # A proposal this much wider costs about a fifth of the draws in any dimension.
    width = 1 + 0.4 / np.sqrt(size)
    cube = stats.qmc.Sobol(size, rng=0).random(_DRAWS_WITH_TAILS)
    normals = special.ndtri(cube + 2.0**-31)
    b, s, log_jacobian = transport(width * normals)
    log_joint = partial(_log_joint, model, log_likelihood)
    logp = log_joint(b, s)
    logs = logp + log_jacobian - stats.norm.logpdf(width * normals, scale=width).sum(axis=1)
    normalizer = special.logsumexp(logs) - np.log(len(logs))

    def weights_at(power: float) -> Array:
        return special.softmax(power * logs)

    def spare_ess(power: float) -> float:
        return float(1 / np.sum(weights_at(power) ** 2) - _LEAST_ESS_WITH_TAILS)

    power = 1.0 if spare_ess(1) > 0 else optimize.brentq(spare_ess, 1e-12, 1)
    weights = weights_at(power)
    bias = float(np.abs((weights_at(1) - weights) @ normals).max())
    return Draws(b, s, weights, logp - normalizer, partial(log_joint, less=normalizer), bias)


@np.errstate(all="ignore")
def _log_joint(
    model: Regression, log_likelihood: LogLikelihood, b: Array, s: Array, less: float = 0
) -> Array:
    result = log_likelihood(b, s) + model.log_prior(b @ model.located, s) - less
    return np.where(np.isfinite(result), result, -np.inf)


def _agree(estimate: LogLikelihood, exact: LogLikelihood, draws: Draws, nats: float = 0.05) -> bool:
    at = np.searchsorted(np.cumsum(draws.weights), np.arange(0.1, 1, 0.2))
    points = draws.b[at], draws.s[at]
    return bool(np.ptp(estimate(*points) - exact(*points)) < nats)
