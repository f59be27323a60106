"""Any number of class proportions by Monte Carlo, with the probabilities taken as exact."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ...arrays import Array, Points, blocks
from ...distributions import Posterior
from ...distributions.draws.empirical import sampled_posterior
from ...numerics.special import log_dirichlet
from .simplex import SimplexDraws, laplace_approximation, sample_simplex

#: The effective sample sizes of a reference, and of an analyst's answer.
REFERENCE_ESS, QUICK_ESS = 40_000, 1200


@dataclass(frozen=True, eq=False)
class Items:
    """The log-likelihood Σᵢ countᵢ · log(rᵢ · θ)."""

    ratios: Array
    counts: Array | None = None

    def logp(self, proportions: Array) -> float:
        logs = np.log(self.ratios @ proportions)
        return float(logs.sum() if self.counts is None else self.counts @ logs)

    def derivatives(self, proportions: Array) -> tuple[Array, Array]:
        curvature = np.zeros((len(proportions), len(proportions)))
        for block in blocks(len(self.ratios)):
            rows = self.ratios[block] / (self.ratios[block] @ proportions)[:, None]
            counted = rows if self.counts is None else rows * self.counts[block, None]
            curvature += counted.T @ rows
        return curvature @ proportions, curvature

    def peak(self, alpha: Array) -> tuple[Array, Array]:
        """The posterior's mode and rough covariance, from those of ever larger samples."""
        start = (
            Items(self.ratios[::10].copy()).peak(alpha)[0] if len(self.ratios) > 50_000 else None
        )
        return laplace_approximation(self, alpha, start)


def leverages(ratios: Array, centre: Array, covariance: Array) -> Array:
    """The variance of each item's likelihood over the posterior, relative to its square."""
    result = np.empty(len(ratios))
    for block in blocks(len(ratios)):
        rows = ratios[block]
        result[block] = np.einsum("ik,ik->i", rows @ covariance, rows) / (rows @ centre) ** 2
    return np.maximum(result, 0)


class Condensed:
    """The same log-likelihood, at the cost of about `size` items.

    An item adds log(1 + x), with x small for all but a few. Those few are kept as they are. The
    rest add their first two Taylor terms, summed once, and a weighted sample adds the remainder.
    """

    def __init__(self, ratios: Array, centre: Array, covariance: Array, size: int) -> None:
        self.centre, self.constant = centre, Items(ratios).logp(centre)
        self.partial = len(ratios) > 2 * size
        if not self.partial:
            self.whole = ratios / (ratios @ centre)[:, None]
            return
        # The remainder is about x³.
        sizes = leverages(ratios, centre, covariance) ** 1.5
        cut = max(sizes.sum() / size, 1e-300)
        for _ in range(10):
            cut = max(cut * np.minimum(sizes / cut, 1).sum() / size, 1e-300)
        kept = sizes >= cut
        chances = np.cumsum(np.where(kept, 0, sizes / cut))
        drawn = np.searchsorted(chances, np.arange(0.5, chances[-1]))
        self.whole, sample = (ratios[at] / (ratios[at] @ centre)[:, None] for at in (kept, drawn))
        self.sample, self.weights = sample - 1, cut / sizes[drawn]
        slope, curvature = Items(ratios).derivatives(centre)
        self.slope, self.curvature = (
            slope - self.whole.sum(0),
            curvature - self.whole.T @ self.whole,
        )

    def log_density(self, proportions: Array) -> Array:
        total = self.constant + np.log(proportions @ self.whole.T).sum(axis=1)
        if self.partial:
            step = proportions - self.centre
            x = self._small(step)
            total += step @ self.slope - ((step @ self.curvature) * step).sum(axis=1) / 2
            total += (np.log1p(x) - x + x * x / 2) @ self.weights
        return total

    def gradient(self, proportions: Array) -> Array:
        mixed = proportions @ self.whole.T
        total = np.reciprocal(mixed, out=mixed) @ self.whole
        if self.partial:
            step = proportions - self.centre
            x = self._small(step)
            total += (
                self.slope - step @ self.curvature + (x * x / (1 + x) * self.weights) @ self.sample
            )
        return total

    def _small(self, step: Array) -> Array:
        # The bound keeps the remainder from outgrowing the quadratic, far out in the tails.
        return np.clip(step @ self.sample.T, -0.7, 1.5)


def draw_proportions(
    ratios: Array, alpha: Array, ess: float, rng: np.random.Generator
) -> SimplexDraws:
    """Draws of theta ∝ Dirichlet(theta; alpha) Πᵢ rᵢ · theta."""
    guess = Items(ratios).peak(alpha)
    size = max(500, 50 * len(alpha)) * (1 if ess < REFERENCE_ESS else 2)
    return sample_simplex(Condensed(ratios, *guess, size), alpha, guess, ess, rng)


def proportions_posterior(
    ratios: Array, alpha: Array, draws: SimplexDraws, classes: pd.Index, log_scale: float = 0
) -> Posterior:
    """Those draws as a `Posterior`. `log_scale` is what scaling the ratios took out."""
    return sampled_posterior(
        {"theta": draws.points},
        classes,
        draws.ess,
        partial(_log_density, ratios, alpha, draws),
        partial(evidence_of, draws, log_scale),
    )


def evidence_of(draws: SimplexDraws, constant: float) -> float:
    return draws.log_evidence + constant


def _log_density(ratios: Array, alpha: Array, draws: SimplexDraws, points: Points) -> Array:
    proportions = points["theta"]
    total = log_dirichlet(alpha, proportions) - draws.log_evidence
    for block in blocks(len(ratios), max(1, 2**18 // len(proportions))):
        total += np.log(proportions @ ratios[block].T).sum(axis=1)
    return total
