"""Draws the independent replicates of importance sampling, and pools them.

Each replicate is one scrambling of a Sobol sequence. Its points are not independent, so only the
spread between replicates shows the error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Array, Function, Points
from ..numerics.monte_carlo.importance_sampling import (
    Drawable,
    ImportanceWeights,
    importance_sample,
)
from .blocks.base import ApproximateBlock
from .budget import MOST_KEPT
from .integrand import Integrand

#: If time runs short, so many replicates still give a standard error to about a fifth of itself.
_LEAST_REPLICATES = 12
#: The operations for each number in a draw of an approximate block: to store it, and to sort it
#: for the marginals.
_OPERATIONS_PER_NUMBER = 40
#: The antithetic pairs at one point from which the variance of an approximate block's weights is
#: measured, and the most that each point of a sample gets.
_TRIAL_PAIRS = 32
_MOST_PAIRS = 16
#: That variance is taken to be so many times as large over the posterior as at its mode, since it
#: grows quickly with the scale of the effects.
_CAUTION = 12
#: A point's draws hold at most so many numbers, which leaves memory for ten thousand points.
_NUMBERS_PER_POINT = MOST_KEPT / 10_000
#: A draw with less than this share of the mean weight is dropped. Together they hold under this
#: share.
_NEGLIGIBLE_WEIGHT = 1e-9


@dataclass(frozen=True, eq=False)
class _Evaluated:
    """The draws at some points of the remaining parameters."""

    #: The inputs of all that is drawn, with the draws at each point in a row.
    inputs: dict[str, Array]
    #: Their log density, up to its constant.
    logp: Array
    #: As `(point, draw)`, that less the log density of any block's proposal.
    log_ratio: Array
    #: For each point, the rounding error of the log density.
    rounding: Array


class SampledDensity:
    """The density of what is drawn. With exact blocks, that is the remaining parameters alone."""

    draws_per_point = 1

    def __init__(self, integrand: Integrand) -> None:
        self.integrand = integrand
        #: If given, it shows which points' coordinates are not worth evaluating.
        self.is_negligible: Function | None = None

    @staticmethod
    def of(integrand: Integrand) -> "SampledDensity":
        block = integrand.marginal.structure.approximate
        return _WithProposedBlock(integrand, block) if block else SampledDensity(integrand)

    def cost(self, draw_size: int) -> float:
        """About the number of operations for each point."""
        return self.integrand.marginal.cost

    def unseen_error(self, points: Sequence[Points], rng: np.random.Generator) -> float:
        """As `ApproximateBlock.unseen_error`."""
        return 0.0

    def evaluate(self, inputs: Points, count: int, rng: np.random.Generator) -> _Evaluated:
        logp, rounding = self.integrand.at_inputs(inputs, count)
        return _Evaluated(dict(inputs), logp, logp[:, None], rounding)

    def normalised(self, log_normalizer: float, values: Points) -> Array:
        """The posterior's log density at any values, or NaN where it is lost to rounding."""
        integrand = self.integrand
        names = integrand.coordinates.names
        inputs = integrand.marginal.density.to_inputs({name: values[name] for name in names})
        logp, rounding = integrand.at_inputs(inputs, len(inputs[names[0]]))
        return np.where(rounding <= integrand.most_rounding, logp - log_normalizer, np.nan)


class _WithProposedBlock(SampledDensity):
    """An approximate block is drawn too, and the weights take the model's own joint density."""

    def __init__(self, integrand: Integrand, block: ApproximateBlock) -> None:
        super().__init__(integrand)
        self._block = block
        self._pairs = self._best_pairs(block.centre)
        self.draws_per_point = 2 * self._pairs

    @np.errstate(all="ignore")
    def _best_pairs(self, point: Points) -> int:
        """With k draws at each point, the error's square times the work is (1 + v / k) (c + k).

        Here v is the relative variance of the weights at a point, and c is the cost of a point in
        draws. That is least at k = √(v c). The log weights show v with less noise than the weights.
        """
        block = self._block
        proposed = block.propose(point, 1, _TRIAL_PAIRS, np.random.default_rng(0))
        logs = block.joint(point, proposed.inputs, 1) - proposed.log_density
        possible = logs[np.isfinite(logs)]
        variance = (
            np.exp(possible.var()) * logs.size / possible.size - 1 if possible.size else np.inf
        )
        size = block.density.size(block.density.inputs)
        draws = np.sqrt(_CAUTION * variance * block.cost / self._cost_of_draw(size))
        return int(np.clip(np.round(min(draws, _NUMBERS_PER_POINT / size) / 2), 1, _MOST_PAIRS))

    def cost(self, draw_size: int) -> float:
        return super().cost(draw_size) + self.draws_per_point * self._cost_of_draw(draw_size)

    def _cost_of_draw(self, draw_size: int) -> float:
        return self._block.cost_of_draw + _OPERATIONS_PER_NUMBER * draw_size

    def unseen_error(self, points: Sequence[Points], rng: np.random.Generator) -> float:
        return self._block.unseen_error(points, rng)

    def evaluate(self, inputs: Points, count: int, rng: np.random.Generator) -> _Evaluated:
        proposed = self._block.propose(inputs, count, self._pairs, rng)
        logp = self._block.joint(inputs, proposed.inputs, count)
        drawn = {name: np.repeat(x, self.draws_per_point, axis=0) for name, x in inputs.items()}
        drawn |= proposed.inputs
        return _Evaluated(drawn, logp.ravel(), logp - proposed.log_density, proposed.rounding)

    def normalised(self, log_normalizer: float, values: Points) -> Array:
        inputs = self._block.density.to_inputs(values)
        return self._block.joint.at_points(inputs) - log_normalizer


@dataclass(frozen=True, eq=False)
class _Replicate:
    coordinates: Array
    inputs: dict[str, Array]
    logp: Array
    is_near_cut: Array


@dataclass(frozen=True, eq=False)
class PooledReplicates:
    """The draws of all the replicates, without those whose weight is negligible."""

    #: Every point that was drawn, with its weights, negligible or not.
    all_points: Array
    all_weights: ImportanceWeights
    inputs: dict[str, Array]
    #: They sum to one.
    weights: Array
    #: The log density of each draw, up to its constant.
    logp: Array
    #: Which draws lie next to where the density is cut off, for rounding or a double's range.
    is_near_cut: Array
    #: The first row of each replicate.
    starts: Array
    #: For each draw, its row in `all_points`.
    points: Array

    def rows_of(self, replicate: int) -> slice:
        return slice(*[*self.starts, len(self.weights)][replicate : replicate + 2])

    @property
    def log_normalizer(self) -> float:
        return self.all_weights.log_normalizer

    @property
    def log_normalizer_error(self) -> float:
        """The standard error of the mean weight, as a share of it, from the replicates' totals."""
        totals = np.add.reduceat(self.weights, self.starts)
        return float(totals.std(ddof=1) * np.sqrt(len(totals)))

    @np.errstate(all="ignore")
    def standard_error(self, values: Array) -> float:
        """The largest standard error of a component's weighted mean, in its sds."""
        deviations = self._deviations(values)
        variances = np.einsum("n,nk,nk->k", self.weights, deviations, deviations)
        deviations *= self.weights[:, None]
        return replicates_error(np.add.reduceat(deviations, self.starts), variances)

    @np.errstate(all="ignore")
    def errors_of_sds(self, values: Array) -> Array:
        """The relative standard error of each component's sd, which is half of its variance's."""
        squares = self._deviations(values) ** 2
        excesses = squares / (self.weights @ squares) - 1
        totals = np.add.reduceat(excesses * self.weights[:, None], self.starts)
        return totals.std(axis=0, ddof=1) * np.sqrt(len(totals)) / 2

    def _deviations(self, values: Array) -> Array:
        """The `(draw, component)` values, less their weighted means."""
        # Measured from one of the draws, so that a large mean costs no digits.
        deviations = values.reshape(len(values), -1).astype(float)
        deviations -= values[self.weights.argmax()].ravel()
        deviations -= self.weights @ deviations
        return deviations


@np.errstate(all="ignore")
def replicates_error(totals: Array, variances: Array) -> float:
    """The worst standard error, in sds, from each `(replicate, component)` Σ w (x − mean).

    With R replicates, a mean's variance is R / (R − 1) times the sum of those totals' squares.
    """
    squares = (totals**2).sum(axis=0) * len(totals) / (len(totals) - 1) / variances
    return float(np.sqrt(np.max(squares, where=np.isfinite(squares), initial=0)))


class Replicates:
    """The replicates so far of one proposal, each of `count` main points."""

    def __init__(
        self, sampled: SampledDensity, proposal: Drawable, count: int, rng: np.random.Generator
    ) -> None:
        self._log_target = partial(_log_target, sampled, rng)
        self._budget = sampled.integrand.budget
        self._proposal = proposal
        self._count = count
        self._rng = rng
        self._weights: list[ImportanceWeights] = []
        self._replicates: list[_Replicate] = []

    def __len__(self) -> int:
        return len(self._replicates)

    def pooled(self, planned: int, spare_seconds: float) -> PooledReplicates:
        """Draw on until there are so many, or until only the spare seconds are left."""
        while len(self) < planned:
            self._budget.report("Importance sampling", len(self) / planned)
            with np.errstate(all="ignore"):
                weights, replicate = importance_sample(
                    self._log_target, self._proposal, self._count, self._rng
                )
            self._weights.append(weights)
            self._replicates.append(replicate)
            if self._budget.left < spare_seconds and len(self) >= _LEAST_REPLICATES:
                break
        return _pooled(self._replicates, ImportanceWeights.pooled(self._weights))


def _log_target(
    sampled: SampledDensity, rng: np.random.Generator, u: Array
) -> tuple[Array, _Replicate]:
    """The `(point, draw)` log density at these coordinates, and the draws."""
    integrand = sampled.integrand
    is_skipped = sampled.is_negligible(u) if sampled.is_negligible else np.zeros(len(u), bool)
    # Any point that is quick to evaluate stands in for those.
    inputs, log_factor = integrand.inputs(np.where(is_skipped[:, None], u[is_skipped.argmin()], u))
    log_factor[is_skipped] = -np.inf
    inputs = integrand.coordinates.shuffled(inputs, rng)
    evaluated = sampled.evaluate(inputs, len(u), rng)
    is_trusted = evaluated.rounding <= integrand.most_rounding
    log_target = np.where(is_trusted[:, None], evaluated.log_ratio + log_factor[:, None], -np.inf)

    is_near_cut = (u != np.clip(u, *integrand.coordinates.limits)).any(axis=1)
    is_near_cut |= evaluated.rounding > integrand.stricter().most_rounding
    is_near_cut = np.repeat(is_near_cut, sampled.draws_per_point)
    return log_target, _Replicate(u, evaluated.inputs, evaluated.logp, is_near_cut)


@np.errstate(invalid="ignore")
def _pooled(replicates: Sequence[_Replicate], weights: ImportanceWeights) -> PooledReplicates:
    normalised = weights.normalised
    kept = np.flatnonzero(normalised > _NEGLIGIBLE_WEIGHT / len(normalised))
    inputs = {
        name: np.concatenate([replicate.inputs[name] for replicate in replicates])[kept]
        for name in replicates[0].inputs
    }
    _, starts = np.unique(kept // len(replicates[0].logp), return_index=True)
    return PooledReplicates(
        np.concatenate([replicate.coordinates for replicate in replicates]),
        weights,
        inputs,
        normalised[kept] / normalised[kept].sum(),
        np.concatenate([replicate.logp for replicate in replicates])[kept],
        np.concatenate([replicate.is_near_cut for replicate in replicates])[kept],
        starts,
        kept // weights.logs.shape[1],
    )
