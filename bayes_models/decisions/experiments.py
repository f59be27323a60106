"""Simulates or enumerates data sets from a user's `family`, the sampling distribution."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import stats

from .. import inputs
from ..arrays import Array, DataLike, Function, Seed, Shape
from ..errors import InputError
from ..inputs.values import read
from .arguments import Discrete, DiscreteMarginal, warn
from .procedures import Procedure

#: From the true value to the distribution of the data.
Family: TypeAlias = Callable[..., object]
#: Values along the first axis, and their probabilities.
_Outcomes: TypeAlias = tuple[Array, Array]

#: With more possible data sets than this, each a call of the user's function, they are simulated.
MOST_DATA_SETS = 100_000
#: Outcomes are listed down to this probability, which leaves room below `_RARE`.
_SMALLEST_PROBABILITY = 1e-40
#: A summed risk is doubtful if data sets rarer than `_RARE` hold more than `_MOST_IN_RARE` of it,
#: since it has then not settled where the list ends. But a risk below `_LEAST_RISK` is as good as
#: zero, and may well come from rare data alone.
_RARE = 1e-35
_MOST_IN_RARE = 1e-8
_LEAST_RISK = 1e-20
#: A simulated risk is doubtful below this tail index. The mean is infinite at 1, and the margin
#: allows for the error of Hill's estimate.
_LEAST_TAIL_INDEX = 1.3
#: Hill's estimate takes the √n largest values, and at least this many.
_LEAST_IN_TAIL = 10
#: With fewer data sets than this, the Monte Carlo error would itself be unreliable.
_LEAST_REPLICATIONS = 100
# SciPy does not export the class.
_MULTINOMIAL = type(stats.multinomial(1, [0.5, 0.5]))


class SamplingDistribution(Protocol):
    """The least that `family` must return. One with `pmf` and `support` can be enumerated too."""

    def rvs(self, size: Shape, random_state: np.random.Generator) -> Array: ...


@dataclass(frozen=True, eq=False)
class DataSets:
    """Data sets along the first axis, with their probabilities if they are all there are."""

    data: Array
    probabilities: Array | None
    discrete: bool

    def mean(self, values: Array) -> Array:
        return np.average(values, axis=0, weights=self.probabilities)

    def error(self, values: Array) -> float:
        if self.probabilities is not None:
            return np.nan if np.isnan(values).any() else 0.0
        with np.errstate(invalid="ignore"):
            return float(np.std(values, ddof=1) / np.sqrt(len(values)))

    def heavy_tailed(self, losses: Array) -> bool:
        """Whether the mean of these losses depends on rare data."""
        if self.probabilities is None:
            return tail_index(losses) < _LEAST_TAIL_INDEX
        terms = self.probabilities * np.abs(losses)
        total = terms.sum()
        in_rare = terms[self.probabilities < _RARE].sum()
        return bool(total > _LEAST_RISK and in_rare > _MOST_IN_RARE * total)


class Experiment:
    """How data arises, and the true values to try: what `risk` and `dominates` share."""

    def __init__(
        self, family: Family, grid: DataLike, n: int | None, replications: int, random_seed: Seed
    ) -> None:
        self.family = family
        self.grid = np.atleast_1d(read("grid", grid, ndim=(0, 1, 2)).finite().array)
        self.replications = read_replications(replications)
        self.n = None if n is None else inputs.whole_number("n", n)
        self.rng = np.random.default_rng(random_seed)

    @property
    def index(self) -> pd.Index:
        if self.grid.ndim == 1:
            return pd.Index(self.grid, name="theta")
        return pd.RangeIndex(len(self.grid), name="point")

    def run(self, *rules: Procedure) -> Iterator[tuple[DataSets, list[dict[str, Array]]]]:
        """At each true value, the data sets and each rule's metrics on them."""
        doubtful = []
        for theta in self.grid:
            sets = self._data_sets(theta)
            found = [r.metrics(np.array([theta]), sets.data, remember=sets.discrete) for r in rules]
            doubtful.append(any(sets.heavy_tailed(metrics["risk"]) for metrics in found))
            yield sets, found
        if any(doubtful):
            warn(
                f"At {self.index.name} {self.index[np.argmax(doubtful)]:g}, rare data sets make "
                "up much of the risk. It may be far higher than its error suggests, or infinite."
            )

    def _data_sets(self, theta: Array) -> DataSets:
        dist = distribution_at(self.family, theta)
        table = enumerate_data(dist, self.n)
        if table is not None:
            return DataSets(*table, discrete=True)
        data = simulate(dist, self.n, self.replications, self.rng)
        return DataSets(data, None, hasattr(dist, "pmf") and data[0].size == 1)


def distribution_at(family: Family, theta: Array | float) -> SamplingDistribution:
    """`family(theta)`, checked."""
    dist = family(theta) if callable(family) else None
    if not hasattr(dist, "rvs"):
        raise InputError(
            "`family` must be a function from the parameter to a SciPy frozen distribution, such "
            "as `lambda p: stats.binom(10, p)`."
        )
    if hasattr(dist, "support") and np.isnan(dist.support()).any():
        raise InputError(f"`family` has invalid parameters at {theta}.")
    return cast(SamplingDistribution, dist)


def read_replications(replications: DataLike) -> int:
    """How many data sets to simulate."""
    count = inputs.whole_number("replications", replications)
    if count < _LEAST_REPLICATIONS:
        raise InputError(
            f"`replications` must be at least {_LEAST_REPLICATIONS}, but it is {count}."
        )
    return count


def simulate(
    dist: SamplingDistribution, n: int | None, count: int, rng: np.random.Generator
) -> Array:
    """`count` data sets along the first axis, each one draw of `dist`, or `n` of them."""
    # Multivariate distributions add their event axes to `size`; the others want them stated.
    event = np.shape(dist.support()[0]) if hasattr(dist, "support") else ()
    size = (count, *(() if n is None else (n,)), *event)
    return np.asarray(dist.rvs(size=size, random_state=rng))


def enumerate_data(dist: SamplingDistribution, n: int | None) -> tuple[Array, Array] | None:
    """Every data set with its probability, unless they are continuous or too many."""
    if not hasattr(dist, "pmf"):
        return None
    if hasattr(dist, "support"):
        listed = _independent_outcomes(cast(DiscreteMarginal, dist))
    elif isinstance(dist, _MULTINOMIAL) and np.ndim(dist.p) == 1:
        listed = _multinomial_outcomes(int(dist.n), dist.p, dist.pmf)
    else:
        return None
    if listed is None:
        return None
    columns, event = listed
    shape = event if n is None else (n, *event)

    repeats = n or 1
    if repeats * sum(math.log(len(p)) for _, p in columns) > math.log(MOST_DATA_SETS):
        return None
    columns *= repeats
    picks = np.array(list(itertools.product(*(range(len(p)) for _, p in columns)))).T
    data = np.stack([x[pick] for (x, _), pick in zip(columns, picks, strict=True)], axis=1)
    probabilities = np.prod([p[pick] for (_, p), pick in zip(columns, picks, strict=True)], axis=0)
    return data.reshape(-1, *shape), probabilities


def _independent_outcomes(dist: DiscreteMarginal) -> tuple[list[_Outcomes], Shape] | None:
    """The outcomes of each component, and the shape of one draw."""
    event = np.shape(dist.support()[0])
    table = Discrete(dist, event).outcomes(_SMALLEST_PROBABILITY, MOST_DATA_SETS)
    if table is None:
        return None
    values, mass = (part.reshape(len(part), -1).T for part in table)
    if np.all(values == np.round(values)):
        values = values.astype(int)
    return [(x[p > 0], p[p > 0]) for x, p in zip(values, mass, strict=True)], event


def _multinomial_outcomes(
    trials: int, p: Array, pmf: Function
) -> tuple[list[_Outcomes], Shape] | None:
    """Every way to split the trials among the kinds, and the shape of one draw."""
    kinds = len(p)
    if math.comb(trials + kinds - 1, kinds - 1) > MOST_DATA_SETS:
        return None
    cuts = np.array(list(itertools.combinations_with_replacement(range(trials + 1), kinds - 1)))
    counts = np.diff(cuts, prepend=0, append=trials)
    return [(counts, pmf(counts))], (kinds,)


def tail_index(values: Array) -> float:
    """Hill's estimate of how many moments the values' distribution has."""
    distances = np.sort(np.abs(values - np.median(values)))
    top = distances[-max(_LEAST_IN_TAIL, int(np.sqrt(len(values)))) - 1 :]
    # Repeated values are outcomes of discrete data, which say nothing of a power law.
    if top[0] <= 0 or len(np.unique(top)) < len(top) / 2:
        return np.inf
    return float(1 / np.mean(np.log(top[1:] / top[0])))
