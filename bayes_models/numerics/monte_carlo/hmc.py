"""Hamiltonian Monte Carlo on many short chains at once, in NumPy.

It needs no compiling, and shares no code with the samplers that it serves as a reference for.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import special

from ...arrays import Array

_LENGTH = 1.5
_MOST_STEPS = 200
_ACCEPTANCE = 0.8


class Differentiable(Protocol):
    """A log density on rows of unbounded coordinates."""

    def log_density(self, x: Array) -> Array: ...
    def gradient(self, x: Array) -> Array: ...


class HMC:
    """Chains that start about `centre`, spread by `root`, and are warmed up when made.

    `root` is a square root of a rough covariance, or a vector of sds.
    """

    def __init__(
        self,
        target: Differentiable,
        centre: Array,
        root: Array,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.target, self.root, self.rng = target, root, rng
        self.x = centre + self._unwhiten(rng.standard_normal((count, len(centre)))) / 2
        self.logp, self.grad = target.log_density(self.x), target.gradient(self.x)
        self.step = 0.7 * len(centre) ** -0.25
        for done in range(25):
            before = self.logp.mean()
            seen = []
            for _ in range(5):
                self.step *= np.exp(1.3 * (self._transition() - _ACCEPTANCE))
                seen.append(self.x)
            growth = self._adapt_mass_matrix(np.concatenate(seen[2:]))
            drift = abs(self.logp.mean() - before) / self.logp.std()
            if done and growth < 1.35 and drift < 0.5:
                break
        for _ in range(3):
            self.step *= np.exp(1.3 * (self._transition() - _ACCEPTANCE))

    def run(self, draws: int) -> Array:
        """The next `(draw, chain, coordinate)` positions."""
        result = np.empty((draws, *self.x.shape))
        for row in result:
            self._transition()
            row[:] = self.x
        return result

    def _unwhiten(self, z: Array) -> Array:
        return z * self.root if self.root.ndim == 1 else z @ self.root.T

    def _adapt_mass_matrix(self, points: Array) -> float:
        """Take the points' covariance as the inverse mass matrix; return how much it grew."""
        old, sds = np.linalg.norm(self.root.reshape(len(self.root), -1), axis=1), points.std(axis=0)
        if self.root.ndim == 1:
            self.root = sds
        else:
            white = np.linalg.solve(self.root, (points - points.mean(axis=0)).T)
            size, weight = len(white), len(points) / (len(points) + 2 * len(white))
            covariance = weight * np.cov(white) + (1 - weight) * np.eye(size)
            self.root = self.root @ np.linalg.cholesky(covariance)
        return float(np.quantile(sds / old, 0.98))

    @np.errstate(all="ignore")
    def _transition(self) -> float:
        """One transition of every chain; returns the mean acceptance probability."""
        rng = self.rng
        steps = int(min(np.ceil(_LENGTH / self.step), _MOST_STEPS))
        # Each chain has a different step, so that a small one frees it from a tight corner.
        step = min(self.step, _LENGTH / steps) * rng.uniform(0.5, 1.4, (len(self.x), 1))
        momentum = rng.standard_normal(self.x.shape)
        x, grad, energy = self.x, self.grad, (momentum**2).sum(axis=1) / 2 - self.logp
        for k in range(steps):
            momentum = momentum + step / (1 if k else 2) * self._whitened_gradient(grad)
            x = x + step * self._unwhiten(momentum)
            grad = self.target.gradient(x)
        momentum = momentum + step / 2 * self._whitened_gradient(grad)
        logp = self.target.log_density(x)
        log_ratio = np.nan_to_num(energy + logp - (momentum**2).sum(axis=1) / 2, nan=-np.inf)
        accepted = np.log(rng.random(len(x))) < log_ratio
        self.x = np.where(accepted[:, None], x, self.x)
        self.grad = np.where(accepted[:, None], grad, self.grad)
        self.logp = np.where(accepted, logp, self.logp)
        return float(np.exp(np.minimum(log_ratio, 0)).mean())

    def _whitened_gradient(self, grad: Array) -> Array:
        return grad * self.root if self.root.ndim == 1 else grad @ self.root


def effective_size(values: Array) -> float:
    """The least effective sample size in `(draw, chain, column)` values, from the chains' means."""
    draws, chains = values.shape[:2]
    ratio = values.mean(axis=0).var(axis=0, ddof=1) / np.maximum(values.var(axis=(0, 1)), 1e-300)
    return float(chains / max(ratio.max(), 1 / draws))


def bridge_sampling(
    log_density: Callable[[Array], Array], draws: Array, rng: np.random.Generator
) -> float:
    """The log of a density's integral, from its draws, by a bridge to a normal proposal."""
    fitting, held_out = np.array_split(draws, 2)
    centre, size = fitting.mean(axis=0), draws.shape[1]
    if len(fitting) > 50 * size:
        root = np.linalg.cholesky(np.cov(fitting.T))
    else:
        root = np.diag(fitting.std(axis=0))
    constant = np.log(np.diag(root)).sum() + size * np.log(2 * np.pi) / 2

    def log_ratios(z: Array) -> Array:
        parts = np.array_split(centre + z @ root.T, 1 + len(z) // 256)
        return np.concatenate([log_density(x) for x in parts]) + (z**2).sum(axis=1) / 2 + constant

    at_draws = log_ratios(np.linalg.solve(root, (held_out - centre).T).T)
    at_normal, total = log_ratios(rng.standard_normal(held_out.shape)), float(np.median(at_draws))
    for _ in range(100):
        crossing = special.log_expit([at_normal - total, total - at_draws])
        total += np.subtract(*special.logsumexp(crossing, axis=1))
    return total
