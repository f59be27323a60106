"""The hierarchical normal model. Given `tau` all else is normal, so one quadrature is enough."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from .. import inputs
from ..arrays import Array, DataLike
from ..inputs.arguments import Hyperprior
from ..posterior import Conditional, Posterior, Variable
from ..posterior.mixture import NormalMixture
from ..posterior.quadrature import DEPTH, Curve, cover, describe, tabulate
from ..posterior.tabulated import SinhScale, Tabulated


def hierarchical_normal(
    x: DataLike,
    se: DataLike,
    *,
    prior_mean: float = 0,
    prior_sd: float = np.inf,
    tau_prior: str = "half-cauchy",
    tau_scale: float | None = None,
) -> Posterior:
    """tau | x by quadrature; mu and each theta are mixtures of normals over it.

    The evidence is `None` if either prior is flat.

    Examples
    --------
    >>> x, se = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    >>> posterior = hierarchical_normal(x, se, prior_sd=5, tau_scale=5)
    >>> print(posterior["tau"].mean().round(4), round(posterior.log_evidence, 4))
    3.5977 -31.3113
    """
    estimates, errors = inputs.group_estimates(x, se)
    groups = len(estimates.array)
    prior = inputs.hyperprior(groups, errors, prior_mean, prior_sd, tau_prior, tau_scale)
    origin = float(np.median(estimates.array))
    model = _GivenTau(origin, estimates.array - origin, errors.array + np.zeros(groups), prior)

    curve, scale = _integrate_tau(model)
    positions, weights = _mixture_nodes(curve)
    taus = scale.value(positions)
    mu_mean, mu_sd, _ = model.solve(taus)
    pull = model.pull(taus).T
    y = model.y[:, None]
    theta_mean = y + pull * (mu_mean - y)
    theta_sd = np.sqrt(pull * taus**2 + (pull * mu_sd) ** 2)

    moments = _finite_moments(groups, prior)
    tau = Tabulated(curve, scale, moments)
    mu = NormalMixture(weights, mu_mean, mu_sd, origin, moments if prior.flat_mean else np.inf)
    theta = NormalMixture(weights, theta_mean, theta_sd, origin)
    proper = not prior.flat_mean and prior.tau_prior != "flat"
    return Posterior(
        {"mu": Variable(mu), "tau": Variable(tau), "theta": Variable(theta, (estimates.index(),))},
        [
            Conditional("tau", tau),
            Conditional("mu", model.mu, given=("tau",)),
            Conditional("theta", model.theta, given=("mu", "tau"), shape=(groups,)),
        ],
        log_evidence=curve.log_total if proper else None,
        method=describe(curve.error),
    )


@dataclass(frozen=True, eq=False)
class _GivenTau:
    """The model at fixed values of `tau`, with the data held as `origin + y`."""

    origin: float
    y: Array
    se: Array
    prior: Hyperprior

    def solve(self, taus: Array) -> tuple[Array, Array, Array]:
        """The mean (less the origin) and sd of mu, and the log-likelihood with mu summed out."""
        blocks = np.array_split(taus, min(len(taus), 1 + taus.size * self.y.size // 2**17))
        mean, sd, log_likelihood = np.concatenate([self._solve(block) for block in blocks], axis=1)
        return mean, sd, log_likelihood

    def _solve(self, taus: Array) -> tuple[Array, Array, Array]:
        prior_mean, prior_precision = self.prior.mean - self.origin, self.prior.sd**-2.0
        weights = 1 / (self.se**2 + taus[:, None] ** 2)
        precision = weights.sum(axis=1) + prior_precision
        mean = (weights @ self.y + prior_precision * prior_mean) / precision
        terms = np.log(weights / (2 * np.pi)) - weights * (self.y - mean[:, None]) ** 2
        log_likelihood = (terms.sum(axis=1) - np.log(precision)) / 2
        if not self.prior.flat_mean:
            log_likelihood -= prior_precision * (mean - prior_mean) ** 2 / 2 + np.log(self.prior.sd)
        return mean, precision**-0.5, log_likelihood

    def log_prior(self, taus: Array) -> Array:
        ratio, log_scale = taus / self.prior.tau_scale, np.log(self.prior.tau_scale)
        if self.prior.tau_prior == "half-cauchy":
            return np.log(2 / np.pi) - log_scale - np.log1p(ratio**2)
        if self.prior.tau_prior == "half-normal":
            return np.log(2 / np.pi) / 2 - log_scale - ratio**2 / 2
        return np.zeros_like(taus)

    def pull(self, taus: Array) -> Array:
        """The share of the way that each estimate is pulled towards mu."""
        return self.se**2 / (self.se**2 + taus[:, None] ** 2)

    def mu(self, taus: Array) -> Any:
        mean, sd, _ = self.solve(taus)
        return stats.norm(self.origin + mean, sd)

    def theta(self, mus: Array, taus: Array) -> Any:
        pull = self.pull(taus)
        mean = self.y + pull * (mus[:, None] - self.origin - self.y)
        sd = np.sqrt(pull) * np.maximum(taus[:, None], np.finfo(float).tiny)
        return stats.norm(self.origin + mean, sd)


def _integrate_tau(model: _GivenTau) -> tuple[Curve, SinhScale]:
    # Nothing varies with tau on a finer scale than mu's pooled sd or the prior's own.
    pooled_sd = float(model.solve(np.zeros(1))[1][0])
    scale = SinhScale(min(pooled_sd, model.prior.tau_scale))

    def log_density(t: Array) -> Array:
        taus = scale.value(t)
        return model.solve(taus)[2] + model.log_prior(taus) + scale.log_slope(t)

    # Every mode lies below the largest distance in the problem, so that range is scanned whole.
    gap = 0 if model.prior.flat_mean else abs(model.prior.mean - model.origin)
    reach = 3 * (np.ptp(model.y) + gap + model.se.max() + model.prior.tau_scale)
    scan = np.arange(float(scale.position(reach)) + 1)
    return tabulate(log_density, cover(log_density, scan, 1.0, sides=(1,))), scale


def _mixture_nodes(curve: Curve) -> tuple[Array, Array]:
    """Evenly spaced nodes with their weights.

    The midpoint rule converges geometrically here, because every integrand is smooth and is
    either even in tau or negligible at the ends. It needs far fewer nodes than the Gauss rules.
    """
    nodes, _ = curve.rule()
    values = curve.log_density(nodes)
    alive = nodes[values > values.max() - DEPTH]
    start, end = (0.0 if alive[0] == nodes[0] else alive[0]), alive[-1]
    count, converged = max(16, int((end - start) / 0.3)), False
    while count < 2**16:
        step = (end - start) / count
        positions = start + step * (np.arange(count) + 0.5)
        weights = step * np.exp(curve.log_density(positions))
        if converged:
            return positions[weights > 0], weights[weights > 0] / weights.sum()
        # One halving beyond this point squares the error.
        converged = abs(weights.sum() - 1) < max(1e-7, 10 * curve.error)
        count *= 2
    raise ValueError("The posterior of `tau` could not be integrated. Check `x` and `se`.")


def _finite_moments(groups: int, prior: Hyperprior) -> float:
    """How many moments tau has: its density falls like tau to the power of −`decay`."""
    if prior.tau_prior == "half-normal":
        return np.inf
    decay = groups - prior.flat_mean + 2 * (prior.tau_prior == "half-cauchy")
    return decay - 2
