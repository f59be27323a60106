"""Posteriors of shares under a Dirichlet prior: their peak, and draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special

from ...arrays import Array
from ...distributions.conditionals import log_beta
from ...numerics.hmc import HMC, Target, effective_size, log_normalizer


class Curved(Protocol):
    """A log-likelihood of one vector of shares."""

    def height(self, shares: Array) -> float: ...

    def derivatives(self, shares: Array) -> tuple[Array, Array]:
        """The gradient, and the curvature: the Hessian's negative, or its expectation."""


def peak(likelihood: Curved, alpha: Array, start: Array | None = None) -> tuple[Array, Array]:
    """Where Π θ^alpha × likelihood is highest, and about the posterior's covariance.

    That is the density of the shares' log-ratios. It vanishes on the boundary, so damped Newton
    steps find its peak.
    """

    def objective(shares: Array) -> float:
        return likelihood.height(shares) + alpha @ np.log(shares)

    shares = np.full(len(alpha), 1 / len(alpha)) if start is None else start
    current = objective(shares)
    for _ in range(200):
        # Steps are relative to the shares, which keeps the system well scaled near a boundary.
        slope, curvature = likelihood.derivatives(shares)
        gradient = slope * shares + alpha
        gradient -= gradient.sum() * shares
        inverse = np.linalg.inv(curvature * np.outer(shares, shares) + np.diag(alpha))
        along = inverse @ shares
        inverse -= np.outer(along, along) / (shares @ along)
        step = inverse @ gradient
        if gradient @ step < 1e-3:
            break
        size = 1 / max(1, -step.min() / 0.9)
        while (trial := objective(shares * (1 + size * step))) < current and size > 1e-3:
            size /= 2
        if trial < current:
            break
        shares, current = shares * (1 + size * step), trial
    return shares / shares.sum(), inverse * np.outer(shares, shares)


@dataclass(frozen=True, eq=False)
class Unbounded:
    """The posterior in coordinates y, where the shares are `scale` · softplus(y), normalised.

    These are linear far from a boundary, where classes that look alike leave straight ridges, and
    logarithmic near one. The sum before normalising gets a log-normal density of its own.
    `likelihood` takes the shares and then any further coordinates.
    """

    likelihood: Target
    alpha: Array
    scale: Array

    @cached_property
    def width(self) -> float:
        return min(float(np.linalg.norm(self.scale)), 0.7)

    def point(self, x: Array) -> Array:
        """The shares, and the further coordinates."""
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
        own, rising = result[:, :k], -np.expm1(-soft)
        common = np.einsum("ck,ck->c", own, point[:, :k])[:, None]
        common += self.alpha.sum() + np.log(total) / self.width**2
        by_size = (own - common) * (self.scale / total) + (self.alpha - 1) / soft
        result[:, :k] = by_size * rising + 1 - rising
        return result

    def _parts(self, x: Array) -> tuple[Array, Array, Array, Array]:
        k = len(self.alpha)
        y = x[:, :k]
        soft = np.maximum(y, 0) + np.log1p(np.exp(-np.minimum(np.abs(y), 500)))
        total = (soft @ self.scale)[:, None]
        return np.hstack([soft * (self.scale / total), x[:, k:]]), y, soft, total


@dataclass(frozen=True, eq=False)
class ShareDraws:
    """Draws of the posterior, worth `ess` independent ones."""

    target: Unbounded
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
            return log_normalizer(self.target.log_density, few, np.random.default_rng(0))


def sample_shares(
    likelihood: Target,
    alpha: Array,
    guess: tuple[Array, Array],
    ess: float,
    rng: np.random.Generator,
    further: tuple[Array, Array] | None = None,
) -> ShareDraws:
    """Draw until the shares have this effective sample size, or until that proves too slow.

    `guess` is what `peak` gives. `further` holds the centres and sds of any other coordinates.
    """
    centre, covariance = guess
    k, sds = len(centre), np.sqrt(np.diag(covariance))
    # Between a share's own sd and the one that it has given all the others.
    loose = covariance + np.outer(centre, centre) * (sds @ sds)
    given = np.diag(np.linalg.inv(loose / np.outer(sds, sds))) ** -0.5
    target = Unbounded(likelihood, alpha, sds * np.minimum(given, 1) ** 0.5)
    soft = centre / target.scale
    rising = -np.expm1(-soft)
    start, slopes = soft + np.log(rising), target.scale * rising
    covariance = (covariance + np.outer(centre, centre) * target.width**2) / np.outer(
        slopes, slopes
    )
    root = np.linalg.cholesky(covariance)
    if further is not None:
        start, root = (
            np.append(start, further[0]),
            np.append(np.diag(covariance) ** 0.5, further[1]),
        )

    count = int(np.clip(640 // k, 32, 160)) * (1 if ess < 5000 else 4)
    chains = HMC(target, start, root, count, rng)
    length, parts = max(24, int(1.3 * ess / count)), []
    while True:
        parts.append(chains.run(length))
        x = np.concatenate(parts)
        shares = target.point(x.reshape(-1, x.shape[2]))[:, :k].reshape(len(x), count, k)
        reached = effective_size(shares)
        if reached >= ess or len(parts) == 4 or x.size > 2e7:
            return ShareDraws(target, x.reshape(-1, x.shape[2]), reached)
        length = int(len(x) * np.clip(1.2 * ess / reached - 1, 0.3, 2))
