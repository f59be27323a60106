"""A joint distribution that is known through weighted draws."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from ...arrays import Array, Points
from ...errors import InputError
from ...numerics.monte_carlo.importance_sampling import resampled
from ..marginals import reference_ess
from .interpolated import Interpolated, from_draws

#: A statistic's label, its PIT value at each point, and the `reference_ess` behind those values.
LabelledPIT: TypeAlias = tuple[str, Array, float]

#: The principal axes that are tested: half of them the widest, and half the thinnest. Each further
#: test would take a share of the false-alarm rate from the others.
_MOST_AXES = 8
#: An axis whose variance is below `_LEAST_VARIANCE + _TABLE_NOISE / ess` is a constraint, and what
#: spread it has is only the noise of the marginals' tables, whose variance falls as 1 / ess.
_LEAST_VARIANCE = 1e-6
_TABLE_NOISE = 30
#: Normal scores are cut off here, at a tail area of 1e-9, since those on a bound are infinite.
_LARGEST_SCORE = 6
#: Stands for the log density of an impossible point: lower than any other, but finite.
_IMPOSSIBLE = -1e100


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """The joint distribution of such draws. It has a density, but no chain of conditionals."""

    values: Mapping[str, Array]
    weights: Array
    ess: float
    log_density: Callable[[Points], Array]
    #: The log density at each draw, or `None` if it is too costly to evaluate at so many points.
    logp: Array | None
    marginals: Mapping[str, Interpolated]
    #: The name of a vector of proportions, if only the dependence within that is to be tested.
    proportions: str | None = None
    #: For each draw, a number that it shares with those that depend on it. Without these, the
    #: draws are in the order of a Markov chain if they are equally weighted, and else independent.
    clusters: Array | None = None
    #: Whether `draw` keeps the draws that depend on each other together.
    keeps_runs: bool = False

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(self.values)

    def logpdf(self, points: Points) -> Array:
        return self.log_density(points)

    def pit(self, points: Points) -> dict[str, Array]:
        method = "Monte Carlo" if self._equally_weighted else "importance sampling"
        raise InputError(f"A posterior by {method} has no conditional CDFs.")

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        count = len(self.weights)
        if self.keeps_runs:
            order = self._order_of_runs(rng)
            rows = order[resampled(self.weights[order], size, rng)]
        elif self._equally_weighted:
            # No draw need then be repeated, unless more are wanted than there are.
            rows = rng.choice(count, size, replace=size > count)
        else:
            rows = rng.choice(count, size, p=self.weights)
        return {name: values[rows] for name, values in self.values.items()}

    def in_runs(self) -> Self:
        """A copy whose draws repeat as few as they can, and show each repeat as autocorrelation."""
        return replace(self, keeps_runs=True)

    def _order_of_runs(self, rng: np.random.Generator) -> Array:
        count = len(self.weights)
        if self.clusters is not None:
            return np.argsort(rng.random(self.clusters.max() + 1)[self.clusters], kind="stable")
        if self._equally_weighted:
            return np.roll(np.arange(count), rng.integers(count))
        return rng.permutation(count)

    def joint_pit(self, points: Points) -> list[LabelledPIT]:
        """PIT values that show a wrong dependence: along principal axes, and of the log density."""
        if self.proportions is not None:
            return self._pit_of_proportions(self.proportions, points)
        if not set(self.needs) <= points.keys():
            return []
        axes, reference = self._projections
        statistics = self._normal_scores(points) @ axes
        labels = [f"principal axis {k + 1}" for k in range(axes.shape[1])]
        if self.logp is not None:
            statistics = np.column_stack([statistics, self.log_density(points)])
            labels.append("the log density")
        values = reference.cdf(np.nan_to_num(statistics, neginf=_IMPOSSIBLE, nan=_IMPOSSIBLE)).T
        return [
            (label, column, reference_ess(reference))
            for label, column, constant in zip(labels, values, reference.constant, strict=True)
            if not constant
        ]

    def _pit_of_proportions(self, name: str, points: Points) -> list[LabelledPIT]:
        """Ranks among equally weighted draws, along the principal axes of the proportions.

        Normal scores would bend the constraint that they sum to one, so that no axis removed it.
        """
        reference = self.values[name]
        # Two proportions have one degree of freedom, which their marginals already test.
        if name not in points or reference.shape[1] <= 2:
            return []
        # The axis with the least variance is that of the constraint.
        axes = np.linalg.eigh(np.corrcoef(reference.T))[1][:, 1:] / reference.std(axis=0)[:, None]
        pairs = zip(np.sort(reference @ axes, axis=0).T, (points[name] @ axes).T, strict=True)
        ranks = [np.searchsorted(*pair) + 0.5 for pair in pairs]
        ess = reference_ess(self.marginals[name])
        return [
            (f"{name}'s principal axis {k}", rank / (len(reference) + 1), ess)
            for k, rank in enumerate(ranks, 1)
        ]

    @cached_property
    def _equally_weighted(self) -> bool:
        return bool(np.ptp(self.weights) == 0)

    @cached_property
    def _projections(self) -> tuple[Array, Interpolated]:
        """The normal scores' widest and thinnest principal axes, and the statistics' marginals."""
        scores = self._normal_scores(self.values)
        # The draws that chose the axes would make the spreads along them look extreme. So the first
        # half chooses the axes, and the second gives the marginals.
        half = len(scores) // 2
        fitted = scores[:half] * np.sqrt(2 * self.weights[:half])[:, None]
        variances, axes = np.linalg.eigh(fitted.T @ fitted)
        axes = axes[:, variances > _LEAST_VARIANCE + _TABLE_NOISE / self.ess][:, ::-1]
        if axes.shape[1] > _MOST_AXES:
            axes = np.hstack([axes[:, : _MOST_AXES // 2], axes[:, -_MOST_AXES // 2 :]])
        statistics = scores @ axes
        if self.logp is not None:
            statistics = np.column_stack([statistics, self.logp])
        weights = self.weights[half:]
        return axes, from_draws(statistics[half:], weights / weights.sum(), self.ess / 2)

    def _normal_scores(self, points: Points) -> Array:
        """A `(point, component)` table, without the components that are constant."""
        columns = []
        for name in self.values:
            marginal = self.marginals[name]
            z = marginal.normal_scores(points[name])
            columns.append(z.reshape(len(z), -1)[:, ~marginal.constant.ravel()])
        return np.hstack(columns).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
