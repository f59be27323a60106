"""Posteriors on the simplex under a Dirichlet prior: a Laplace approximation, and HMC draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special

from ...arrays import Array
from ...distributions.joint.conditionals import log_beta
from ...numerics.monte_carlo.hmc import HMC, Differentiable, bridge_sampling, effective_size


class TwiceDifferentiable(Protocol):
    """A log-likelihood of one vector of proportions."""

    def logp(self, proportions: Array) -> float: ...

    def derivatives(self, proportions: Array) -> tuple[Array, Array]:
        """The gradient, and the curvature: the Hessian's negative, or its expectation."""


def laplace_approximation(
    likelihood: TwiceDifferentiable, alpha: Array, start: Array | None = None
) -> tuple[Array, Array]:
    """The mode of Π θ^alpha × likelihood, and the posterior's approximate covariance.

    That is the density of the log-ratios of θ, so the mode is never on the boundary.
    """
    theta = np.full(len(alpha), 1 / len(alpha)) if start is None else start
    value = likelihood.logp(theta) + alpha @ np.log(theta)
    # Fisher scoring in the logits. SciPy's optimisers cost several times as much for each batch.
    for _ in range(200):
        slope, curvature = likelihood.derivatives(theta)
        gradient, centring = slope * theta + alpha, np.eye(len(theta)) - theta
        gradient -= gradient.sum() * theta
        hessian = centring.T @ (curvature * np.outer(theta, theta) + np.diag(alpha)) @ centring
        # Adding a constant to the logits changes nothing, so that direction is given a curvature.
        hessian += np.trace(hessian) / len(theta) ** 2
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-3 * min(alpha.min(), 1):
            break
        step /= max(np.ptp(step) / 3, 1)
        for size in 0.5 ** np.arange(30):
            trial = theta * np.exp(size * step)
            trial /= trial.sum()
            if (reached := likelihood.logp(trial) + alpha @ np.log(trial)) >= value:
                theta, value = trial, reached
                break
    jacobian = np.diag(theta) - np.outer(theta, theta)
    return theta, jacobian @ np.linalg.solve(hessian, jacobian)


@dataclass(frozen=True, eq=False)
class SoftplusTarget:
    """The posterior in coordinates y, where the proportions are `scale` · softplus(y), normalised.

    These are linear far from a boundary, where classes that look alike leave straight ridges, and
    logarithmic near one. The sum before normalising gets an auxiliary log-normal density.
    `likelihood` takes the proportions and then any further coordinates.
    """

    likelihood: Differentiable
    alpha: Array
    scale: Array

    @cached_property
    def width(self) -> float:
        return min(float(np.linalg.norm(self.scale)), 0.7)

    def point(self, x: Array) -> Array:
        """The proportions, and the further coordinates."""
        return self._parts(x)[0]

    def log_density(self, x: Array) -> Array:
        point, y, soft, total = self._parts(x)
        logs, k = np.log(total[:, 0]), len(self.alpha)
        log_sizes = np.where(y < -30, y, np.log(soft)) + np.log(self.scale)
        return (
            self.likelihood.log_density(point)
            + log_sizes @ (self.alpha - 1)
            - self.alpha.sum() * logs
            - (logs / self.width) ** 2 / 2
            + special.log_expit(x[:, :k]).sum(axis=1)
            + np.log(self.scale).sum()
            - np.log(self.width * np.sqrt(2 * np.pi))
            - log_beta(self.alpha)
        )

    def gradient(self, x: Array) -> Array:
        point, _, soft, total = self._parts(x)
        k, result = len(self.alpha), self.likelihood.gradient(point)
        by_theta, rising = result[:, :k], -np.expm1(-soft)
        common = np.einsum("ck,ck->c", by_theta, point[:, :k])[:, None]
        common += self.alpha.sum() + np.log(total) / self.width**2
        by_size = (by_theta - common) * (self.scale / total) + (self.alpha - 1) / soft
        result[:, :k] = by_size * rising + 1 - rising
        return result

    def _parts(self, x: Array) -> tuple[Array, Array, Array, Array]:
        k = len(self.alpha)
        y = x[:, :k]
        soft = np.maximum(y, 0) + np.log1p(np.exp(-np.minimum(np.abs(y), 500)))
        total = (soft @ self.scale)[:, None]
        return np.hstack([soft * (self.scale / total), x[:, k:]]), y, soft, total


@dataclass(frozen=True, eq=False)
class SimplexDraws:
    """Draws of the posterior, worth `ess` independent ones."""

    target: SoftplusTarget
    coordinates: Array
    ess: float

    @cached_property
    def points(self) -> Array:
        return self.target.point(self.coordinates)

    @cached_property
    def log_evidence(self) -> float:
        """The log of the prior's mean of the likelihood."""
        with np.errstate(all="ignore"):
            few = self.coordinates[:: 1 + len(self.coordinates) // 20_000]
            return bridge_sampling(self.target.log_density, few, np.random.default_rng(0))


def sample_simplex(
    likelihood: Differentiable,
    alpha: Array,
    guess: tuple[Array, Array],
    ess: float,
    rng: np.random.Generator,
    further: tuple[Array, Array] | None = None,
) -> SimplexDraws:
    """Draw until the proportions have this effective sample size, or until that proves too slow.

    `guess` is a `laplace_approximation`. `further` has the means and sds of any other coordinates.
    """
    k, (target, start, root) = len(alpha), _whitened(likelihood, alpha, guess)
    if further is not None:
        start, root = (
            np.append(start, further[0]),
            np.append(np.linalg.norm(root, axis=1), further[1]),
        )

    count = int(np.clip(640 // k, 32, 160)) * (1 if ess < 5000 else 4)
    chains = HMC(target, start, root, count, rng)
    length, parts = max(24, int(1.3 * ess / count)), []
    while True:
        parts.append(chains.run(length))
        x = np.concatenate(parts)
        proportions = target.point(x.reshape(-1, x.shape[2]))[:, :k].reshape(len(x), count, k)
        reached = effective_size(proportions)
        if reached >= ess or len(parts) == 4 or x.size > 2e7:
            return SimplexDraws(target, x.reshape(-1, x.shape[2]), reached)
        length = int(len(x) * np.clip(1.2 * ess / reached - 1, 0.3, 2))


def resample_simplex(
    likelihood: Differentiable,
    alpha: Array,
    guess: tuple[Array, Array],
    ess: float,
    rng: np.random.Generator,
) -> SimplexDraws:
    """As `sample_simplex`, but by importance resampling if that reaches half of `ess`."""
    target, centre, root = _whitened(likelihood, alpha, guess)
    k = len(alpha)
    degrees = 5 + k
    for count in (60 * k + 200, int(ess * (1.2 + 0.15 * k))):
        z = rng.standard_normal((count, k)) * np.sqrt(degrees / rng.chisquare(degrees, (count, 1)))
        x = centre + z @ root.T
        with np.errstate(all="ignore"):
            logs = target.log_density(x) + (degrees + k) / 2 * np.log1p(
                (z**2).sum(axis=1) / degrees
            )
        weights = special.softmax(np.nan_to_num(logs, nan=-np.inf))
        reached, mean = 1 / (weights @ weights), weights @ z
        trust = reached / (reached + 2 * k)
        spread = trust * (z - mean).T * weights @ (z - mean) + (1 - trust) * np.eye(k)
        centre, root = centre + root @ mean, root @ np.linalg.cholesky(spread)
    if not reached >= ess / 2:
        return sample_simplex(likelihood, alpha, guess, ess, rng)
    rows = np.searchsorted(np.cumsum(weights)[:-1], (np.arange(count) + rng.random()) / count)
    return SimplexDraws(target, x[rows], float(reached))


def _whitened(
    likelihood: Differentiable, alpha: Array, guess: tuple[Array, Array]
) -> tuple[SoftplusTarget, Array, Array]:
    """The target, and in its coordinates the guess's centre and a root of its covariance."""
    centre, covariance = guess
    sds = np.sqrt(np.diag(covariance))
    # Between a proportion's marginal sd and the one that it has given all the others.
    loose = covariance + np.outer(centre, centre) * (sds @ sds)
    given = np.diag(np.linalg.inv(loose / np.outer(sds, sds))) ** -0.5
    target = SoftplusTarget(likelihood, alpha, sds * np.minimum(given, 1) ** 0.5)
    soft = centre / target.scale
    rising = -np.expm1(-soft)
    start, slopes = soft + np.log(rising), target.scale * rising
    covariance = (covariance + np.outer(centre, centre) * target.width**2) / np.outer(
        slopes, slopes
    )
    return target, start, np.linalg.cholesky(covariance)
