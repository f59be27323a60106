"""The moment model: class proportions from the batch's mean of some features of each item.

    batch ~ Dirichlet,  theta ~ Dirichlet(alpha + count · batch),
    mean ~ Normal(batch · means, Σₖ batchₖ · withinₖ + batchₖ² · betweenₖ)

`batch` holds the proportions realised among the items. `within` is the noise of sampling them, and
`between` the error of the class means, which come from a validation set.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ...arrays import Array, DataLike, Points
from ...distributions import Posterior
from ...distributions.draws.empirical import sampled_posterior
from ...numerics.special import log_dirichlet
from .laplace import laplace_approximation
from .monte_carlo import QUICK_ESS, REFERENCE_ESS
from .simplex import SimplexDraws, resample_simplex, sample_simplex


@dataclass(frozen=True, eq=False)
class Moments:
    """The likelihood of the realised proportions."""

    mean: Array
    means: Array
    within: Array
    between: Array

    @cached_property
    def _terms(self) -> Array:
        return np.concatenate([self.within, self.between]).reshape(2 * len(self.means), -1)

    def covariance(self, proportions: Array) -> Array:
        flat = np.concatenate([proportions, proportions**2], axis=-1) @ self._terms
        return flat.reshape(*proportions.shape[:-1], *self.within.shape[1:])

    def log_density(self, proportions: Array) -> Array:
        covariance = self._safe_covariance(proportions)
        gap = self.mean - proportions @ self.means
        distance = (np.linalg.solve(covariance, gap[..., None])[..., 0] * gap).sum(axis=1)
        return -(distance + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2

    def gradient(self, proportions: Array) -> Array:
        """By the chain rule, through the normal's mean and its covariance.

        With g = precision @ gap, the derivatives by those are g and (g gᵀ − precision) / 2.
        """
        k = len(self.means)
        precision = np.linalg.inv(self._safe_covariance(proportions))
        weighted_gap = precision @ (self.mean - proportions @ self.means)[..., None]
        by_covariance = weighted_gap * np.swapaxes(weighted_gap, 1, 2) - precision
        by_term = by_covariance.reshape(len(proportions), -1) @ self._terms.T
        by_mean = weighted_gap[..., 0] @ self.means.T
        return by_mean + by_term[:, :k] / 2 + proportions * by_term[:, k:]

    def logp(self, proportions: Array) -> float:
        return float(self.log_density(proportions[None])[0])

    def derivatives(self, proportions: Array) -> tuple[Array, Array]:
        curvature = self.means @ np.linalg.solve(self.covariance(proportions), self.means.T)
        return self.gradient(proportions[None])[0], curvature

    def _safe_covariance(self, proportions: Array) -> Array:
        # A trajectory that has diverged is rejected, but must not stop the others.
        return self.covariance(np.where(proportions > 0, proportions, 1e-100))


def batch_prior(alpha: Array, count: float) -> Array:
    """The Dirichlet that spreads about as the proportions among `count` items do.

    Those have the variance of a Dirichlet whose total is Σalpha · (count − 1) / (count + Σalpha).
    `count` takes the place of `count` − 1, so that the total is positive for one item.
    """
    return alpha * max(count, 1) / (max(count, 1) + alpha.sum())


def quick_draws(
    moments: Moments, count: float, alpha: Array, rng: np.random.Generator
) -> SimplexDraws:
    """Draws of the realised proportions, for one of many batches."""
    prior = batch_prior(alpha, count)
    return resample_simplex(moments, prior, laplace_approximation(moments, prior), QUICK_ESS, rng)


def moment_posterior(
    moments: Moments,
    count: float,
    alpha: Array,
    classes: pd.Index,
    ess: float | None,
    rng: np.random.Generator,
) -> Posterior:
    """Draws of `theta`, and of the realised proportions `batch`. Without `ess`, `quick_draws`.

    Each draw of `theta` adds independent noise to one of `batch`, so its effective sample size is
    no smaller, and the error of `batch` serves for both.
    """
    if ess is None:
        draws = quick_draws(moments, count, alpha, rng)
    else:
        prior = batch_prior(alpha, count)
        draws = sample_simplex(moments, prior, laplace_approximation(moments, prior), ess, rng)
    sizes = np.maximum(rng.gamma(alpha + count * draws.points), 1e-300)
    return sampled_posterior(
        {"theta": sizes / sizes.sum(axis=1, keepdims=True), "batch": draws.points},
        classes,
        draws.ess,
        partial(_log_density, moments, count, alpha, draws),
        # The likelihood is that of a summary, so the data has no evidence.
        None,
    )


def stored_moments(mean: DataLike, *, known: Moments, count: float, alpha: pd.Series) -> Posterior:
    """A reference for the PyMC model."""
    moments = Moments(np.atleast_1d(mean), known.means, known.within, known.between)
    rng = np.random.default_rng(0)
    return moment_posterior(moments, count, alpha.to_numpy(), alpha.index, REFERENCE_ESS, rng)


def _log_density(
    moments: Moments, count: float, alpha: Array, draws: SimplexDraws, points: Points
) -> Array:
    batch = points["batch"]
    log_batch = log_dirichlet(batch_prior(alpha, count), batch) + moments.log_density(batch)
    return log_batch + log_dirichlet(alpha + count * batch, points["theta"]) - draws.log_evidence
