"""Sufficient statistics, from the data or from a model that holds nothing else."""

from dataclasses import dataclass

import numpy as np

from .. import inputs
from ..arrays import Array, DataLike
from ..errors import NumericalError
from ..inputs.values import read

#: The square of a larger value than this would overflow, or leave no room to be summed.
_LARGEST_VALUE = 1e150


@dataclass(frozen=True)
class Stored:
    """The statistics of `x` in a `sufficient=True` model. They stand in for `x`."""

    count: DataLike
    total: DataLike = None
    mean: DataLike = None
    sum_squares: DataLike = None
    log_base: DataLike = None


@dataclass(frozen=True)
class NormalStatistics:
    """The count, the mean `origin + offset`, and the sum of squares about that mean.

    Splitting the mean keeps the digits of data that lies far from zero.
    """

    count: int
    origin: float
    offset: float
    sum_squares: float

    def mean_minus(self, value: DataLike) -> Array:
        return _squarable((self.origin - value) + self.offset)

    def weighted_mean(self, other: DataLike, weight: DataLike, other_weight: DataLike) -> Array:
        """The average of the data's mean and another, by two weights that sum to one."""
        # Step from the heavier end, so that a distant light one costs no digits.
        gap = self.mean_minus(other)
        from_data = self.origin + (self.offset - other_weight * gap)
        return np.where(weight < other_weight, other + weight * gap, from_data)[()]


def moments(x: DataLike, *, about: float | None = None) -> NormalStatistics:
    """The statistics of normal data. A stored sum of squares without a mean is `about` that."""
    if isinstance(x, Stored):
        return NormalStatistics(
            inputs.whole_number("x_count", x.count),
            inputs.finite("x_mean", about if x.mean is None else x.mean),
            0.0,
            float(read("x_sum_squares", x.sum_squares, ndim=(0,)).non_negative().array),
        )
    data = _squarable(inputs.measurements(x).array)
    origin = float(np.median(data))
    offset = float(np.mean(data - origin))
    return NormalStatistics(len(data), origin, offset, float(np.sum((data - origin - offset) ** 2)))


def count_and_squares(x: DataLike, mu: float) -> tuple[int, float]:
    """The statistics of normal data with a known mean."""
    data = moments(x, about=mu)
    return data.count, float(data.sum_squares + data.count * data.mean_minus(mu) ** 2)


def successes_and_failures(x: DataLike) -> tuple[float, float]:
    """The statistics of 0/1 outcomes."""
    if isinstance(x, Stored):
        successes, trials = inputs.binomial_data(x.total, x.count)
        return float(successes.array), float(trials.array - successes.array)
    data = inputs.outcomes(x).array
    return float(data.sum()), float(len(data) - data.sum())


def count_and_total(x: DataLike) -> tuple[int, float]:
    """The statistics of waiting times."""
    if isinstance(x, Stored):
        total = read("x_total", x.total, ndim=(0,)).non_negative()
        return inputs.whole_number("x_count", x.count), float(total.array)
    data = inputs.durations(x).array
    return len(data), float(data.sum())


def _squarable(values: DataLike) -> Array:
    if np.max(np.abs(values)) > _LARGEST_VALUE:
        raise NumericalError("Values beyond 1e150 overflow when squared. Change the units.")
    return values
