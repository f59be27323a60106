"""An experiment's rows, each with its arm: one for each user, for each day, or for each arm."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from .. import inputs
from ..arrays import Array, DataLike
from ..errors import InputError
from ..inputs.values import read
from .bootstrap import require_squarable

Metric: TypeAlias = Literal["conversions", "counts", "amounts", "estimates"]


@dataclass(frozen=True, eq=False)
class ArmRows:
    """Rows whose mean, in any group of them, is the sum of `totals` over the sum of `sizes`.

    A size is a number of trials, an exposure, 1 for a user's amount, or an estimate's precision.
    `arms` holds each row's position in `names`, and `strata` its day or segment, numbered from 0.
    """

    metric: Metric
    names: pd.Index
    arms: Array
    strata: Array
    totals: Array
    sizes: Array

    def sums(self, values: Array, groups: Array | None = None) -> Array:
        """A table of sums, with a row for each group (by default, stratum) and a column per arm."""
        groups = self.strata if groups is None else groups
        arms = len(self.names)
        flat = np.bincount(groups * arms + self.arms, values, (groups.max() + 1) * arms)
        return flat.reshape(-1, arms)

    def take(self, kept: Array) -> Self:
        """Some of the rows, with their strata numbered afresh."""
        return replace(
            self,
            arms=self.arms[kept],
            strata=np.unique(self.strata[kept], return_inverse=True)[1],
            totals=self.totals[kept],
            sizes=self.sizes[kept],
        )

    def unit_variance(self, means: Array) -> Array:
        """The variance of a total of size 1, where the metric has these means."""
        if self.metric == "conversions":
            return means * (1 - means)
        if self.metric == "counts":
            return means
        return np.full(np.shape(means), self.totals.var() if self.metric == "amounts" else 1.0)

    @cached_property
    def mean(self) -> Array:
        return self.totals.sum() / self.sizes.sum()

    @cached_property
    def are_outcomes(self) -> bool:
        """Whether each row is one trial."""
        return self.metric == "conversions" and self.sizes.max() == 1


def arm_rows(metric: Metric, arms: pd.Series, strata: Array, **columns: DataLike) -> ArmRows:
    """Check a metric's columns, which have the names of the command's flags."""
    totals, sizes = _totals_and_sizes(metric, columns)
    codes, names = pd.factorize(arms, sort=True)
    rows = ArmRows(metric, names, codes, strata, totals, sizes + np.zeros(len(totals)))
    empty = rows.sums(rows.sizes).sum(axis=0) == 0
    if empty.any():
        what = "trials" if metric == "conversions" else "exposure"
        raise InputError(f"The arm {names[np.argmax(empty)]!r} has no {what}. Leave it out.")
    return rows


def _totals_and_sizes(metric: Metric, columns: dict[str, DataLike]) -> tuple[Array, Array]:
    if metric == "amounts":
        amounts = read("amounts", columns["amounts"], ndim=(1,)).finite()
        require_squarable(amounts)
        return amounts.array, np.ones(1)
    if metric == "estimates":
        data = inputs.estimates(columns["x"], columns["se"])
        return data.x.array / data.errors**2, 1 / data.errors**2
    if metric == "conversions":
        totals, sizes = inputs.binomial_data(columns["successes"], columns.get("trials", 1))
    else:
        totals, sizes = inputs.events_and_exposure(columns["counts"], columns.get("exposure", 1))
    return totals.array, sizes.array
