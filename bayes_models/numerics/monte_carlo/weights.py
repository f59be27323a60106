"""The weights of draws from importance sampling, sequential Monte Carlo or nested sampling."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Array
from .importance_sampling import NEARLY_EQUAL, kish_ess, pareto_k
from .mixing import cautious_ess, normal_scores

#: A draw is influential above this fraction of 1 / ESS, the typical weight of the draws that count.
#: Right samplers make wild draws too, but give those less weight.
_INFLUENTIAL = 0.1
#: The Pareto fit takes the largest fifth of the weights, so fewer than this leave it under ten.
_LEAST_FOR_PARETO_K = 50
#: Nested sampling is recognised by the mean squared step between the weights' normal scores, over
#: their variance. That is 2 for independent draws, and near 1 / n for n weights that rise and then
#: fall smoothly. It must be below both `_SMOOTH_STEPS` / n and `_SMOOTH`.
_SMOOTH_STEPS = 50
_SMOOTH = 0.001
#: Each squared step counts for at most this, so that a few jumps cannot hide a smooth sequence.
_LARGEST_SQUARED_STEP = 0.01
#: The compression is measured among the weights above this fraction of the largest. The smaller
#: ones hardly bear on any mean.
_RELEVANT_WEIGHT = 1e-4
#: The steepest fall is taken as this quantile of the steps, which a few odd steps do not move.
_STEEPEST = 0.01


@dataclass(frozen=True, eq=False)
class Weights:
    """`values` has the draws' `(chain, draw)` shape, and sums to one over all the chains."""

    values: Array

    @cached_property
    def kish_ess(self) -> float:
        return kish_ess(self.values)

    @property
    def influential(self) -> Array:
        """Which draws have so much weight that one of them alone can show a fault."""
        return self.values > _INFLUENTIAL / self.kish_ess

    @cached_property
    def pareto_k(self) -> float:
        """The shape of the weights' tail, or 0 where they are too even for that to matter."""
        largest_over_mean = self.values.max() * np.count_nonzero(self.values)
        if largest_over_mean < NEARLY_EQUAL or self.from_nested_sampling:
            return 0.0
        # Copies of a draw, as resampling leaves them, would tie in the tail.
        distinct = np.unique(self.values)
        return max(pareto_k(distinct), 0.0) if len(distinct) >= _LEAST_FOR_PARETO_K else 0.0

    @property
    def from_nested_sampling(self) -> bool:
        return self.log_compression > 0

    @cached_property
    def log_compression(self) -> float:
        """For nested sampling, the fall in log prior volume at each step; otherwise 0.

        A weight there is the likelihood times a shell of prior volume, which falls by about
        1 / (live points) on the log scale. The draws are sorted by likelihood, so their weights
        rise and then fall smoothly, as no mixing chain's do.
        """
        weights = self.values.ravel()
        scores = normal_scores(weights[None, None]).ravel()
        roughness = np.minimum(np.diff(scores) ** 2, _LARGEST_SQUARED_STEP).mean()
        if not 0 < roughness < min(_SMOOTH_STEPS / len(weights), _SMOOTH) * scores.var():
            return 0.0
        # The likelihood never falls, so the steepest falls are those of the volume alone.
        steps = np.diff(np.log(weights[weights > _RELEVANT_WEIGHT * weights.max()]))
        return max(-float(np.quantile(steps, _STEEPEST)), 1e-300) if len(steps) else 0.0

    def mean(self, series: Array) -> Array:
        """The weighted mean of each of the `(series, chain, draw)` values."""
        return np.tensordot(series, self.values, 2)

    def var(self, series: Array) -> Array:
        return self.mean((series - self.mean(series)[:, None, None]) ** 2)

    @np.errstate(divide="ignore", invalid="ignore")
    def ess(self, series: Array) -> Array:
        """How many independent, unweighted draws would give each mean as precisely.

        That is the variance of x over the variance of its weighted mean, which for independent
        draws is Σ w² (x − mean)². It is at most Kish's ESS.
        """
        terms = self.values * (series - self.mean(series)[:, None, None])
        errors = np.sum(terms**2, axis=(1, 2))
        inflation = np.ones(len(series))
        if self.from_nested_sampling:
            # Each step's volume is uncertain, and that moves the weights of all the later draws.
            later = np.cumsum(terms.reshape(len(terms), -1), axis=1)
            errors += self.log_compression**2 * np.sum(later**2, axis=1)
        else:
            # The terms' autocorrelation time.
            inflation = self.values.size / cautious_ess(terms * self.values.size)
        # A sample that lacks the rare large weights understates its own error.
        inflation *= 1 + 2 * min(self.pareto_k, 1)
        return np.fmin(self.var(series) / errors, self.kish_ess) / inflation

    def quantiles(self, series: Array, levels: Array) -> Array:
        """`(level, series)` values, each the least with that much weight at or below it."""
        flat = series.reshape(len(series), -1)
        return np.quantile(flat, levels, 1, weights=self.values.ravel(), method="inverted_cdf")
