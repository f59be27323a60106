"""The weights of draws from importance sampling, sequential Monte Carlo or nested sampling."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array
from .importance_sampling import pareto_k
from .mixing import cautious_ess, normal_scores


@dataclass(frozen=True, eq=False)
class Weights:
    """`values` has the draws' `(chain, draw)` shape, and sums to one over all the chains."""

    values: Array

    @cached_property
    def kish_ess(self) -> float:
        return float(1 / np.sum(self.values**2))

    @property
    def weighty(self) -> Array:
        """Which draws count for much, so that one of them alone can show a fault."""
        return self.values > 0.1 / self.kish_ess

    @cached_property
    def pareto_k(self) -> float:
        """The shape of the weights' tail, or 0 where they are too even for that to matter."""
        if self.values.max() * np.count_nonzero(self.values) < 5 or self.shrinkage:
            return 0.0
        # Copies of a draw, as resampling leaves them, would tie in the tail.
        distinct = np.unique(self.values)
        return max(pareto_k(distinct), 0.0) if len(distinct) >= 50 else 0.0

    @cached_property
    def shrinkage(self) -> float:
        """For nested sampling, the fall in log prior volume at each step; otherwise 0.

        Its draws are sorted by likelihood, so its weights rise and fall as no mixing chain's do.
        """
        weights = self.values.ravel()
        scores = normal_scores(weights[None, None]).ravel()
        jumps = np.minimum(np.diff(scores) ** 2, 0.01)
        if not 0 < jumps.mean() < min(50 / len(weights), 0.001) * scores.var():
            return 0.0
        # The likelihood never falls, so the steepest steps are those of the volume alone.
        steps = np.diff(np.log(weights[weights > 1e-4 * weights.max()]))
        return max(-float(np.quantile(steps, 0.01)), 1e-300) if len(steps) else 0.0

    def mean(self, series: Array) -> Array:
        """The weighted mean of each of the `(series, chain, draw)` values."""
        return np.tensordot(series, self.values, 2)

    def var(self, series: Array) -> Array:
        return self.mean((series - self.mean(series)[:, None, None]) ** 2)

    @np.errstate(divide="ignore", invalid="ignore")
    def ess(self, series: Array) -> Array:
        """How many independent, unweighted draws would give each mean as precisely."""
        terms = self.values * (series - self.mean(series)[:, None, None])
        errors, inflation = np.sum(terms**2, axis=(1, 2)), np.ones(len(series))
        if self.shrinkage:
            # Each step's volume is uncertain, and that moves the weights of all the later draws.
            later = np.cumsum(terms.reshape(len(terms), -1), axis=1)
            errors += self.shrinkage**2 * np.sum(later**2, axis=1)
        else:
            inflation = self.values.size / cautious_ess(terms * self.values.size)
        # A sample that lacks the rare large weights understates its own error.
        inflation *= 1 + 2 * min(self.pareto_k, 1)
        return np.fmin(self.var(series) / errors, self.kish_ess) / inflation

    def quantiles(self, series: Array, levels: Array) -> Array:
        """`(level, series)` values, each the least with that much weight at or below it."""
        result = np.empty((len(levels), len(series)))
        for k, values in enumerate(series.reshape(len(series), -1)):
            order = np.argsort(values)
            below = np.cumsum(self.values.ravel()[order])
            result[:, k] = values[order[np.searchsorted(below[:-1], levels)]]
        return result
