"""One interface to what users pass as `dist`: a distribution, or draws of it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from ..arrays import Array, DataLike, Function, Shape, blocks, leading
from ..distributions.adapters import adapted
from ..distributions.draws.empirical import Empirical
from ..distributions.marginals import PointMass
from ..errors import (
    BayesModelsWarning,
    InputError,
)
from ..inputs.values import ANY_NDIM, read
from .expectations import Distribution

_MOST_OUTCOMES = 2**21
_BLOCK = 2**21
#: Fewer values than this are more likely measurements than draws from a posterior.
_FEW_DRAWS = 20


@dataclass(frozen=True, eq=False)
class Sample:
    """Equally likely values, with the shape `(draw, *shape)`."""

    values: Array
    discrete: ClassVar = True
    continuous: ClassVar = False

    @property
    def shape(self) -> Shape:
        return self.values.shape[1:]

    def mean(self) -> Array:
        return self.values.mean(axis=0)

    def quantile(self, q: DataLike) -> Array:
        return np.quantile(self.values, q, axis=0)

    def below(self, x: Array) -> Array:
        return self.count_below(x) / len(self.values)

    def above(self, x: Array) -> Array:
        return (len(self.values) - self.count_below(x, "right")) / len(self.values)

    def expect(self, function: Function, shape: Shape, *_: Any, **__: Any) -> Array:
        """The mean of a function. A sum needs none of the hints that an integral takes."""
        values = leading(self.values, shape)
        totals = [function(part).sum(axis=0) for part in _blocks(values, shape)]
        return np.sum(totals, axis=0) / len(values)

    @cached_property
    def ordered(self) -> Array:
        return np.sort(self.values, axis=0)

    @property
    def table(self) -> tuple[Array, Array]:
        """The sorted values, and their probabilities."""
        return self.ordered, np.full(self.values.shape, 1 / len(self.values))

    def count_below(self, x: Array, side: Any = "left") -> Array:
        """How many values lie below x, and with `side="right"` at it too."""
        x = x + np.zeros(self.shape)
        counts = np.empty(x.shape)
        for at in np.ndindex(self.shape):
            index = (
                ...,
                *(slice(None) if n == 1 else i for i, n in zip(at, self.shape, strict=True)),
            )
            counts[index] = np.searchsorted(self.ordered[:, *at], x[index], side)
        return counts


class Discrete(Distribution):
    """A frozen discrete distribution, whose expectations are sums."""

    discrete: ClassVar = True

    def below(self, x: Array) -> Array:
        if self._listed:
            return super().below(x)
        return self.dist.cdf(np.where(self.atom(x) > 0, x - 1, x))

    def outcomes(self, smallest: float, most: int = _MOST_OUTCOMES) -> tuple[Array, Array] | None:
        """The values and their probabilities, out to where those are `smallest`.

        Both are `(outcome, *shape)` arrays. If there are more than `most`, the result is `None`.
        """
        if self._listed:
            family = getattr(self.dist, "dist", self.dist)
            return family.xk + (self.dist.support()[0] - family.xk[0]), family.pk
        middle, reach = self.dist.median(), 8
        lower, upper = self.dist.support()
        while True:
            first = np.maximum(middle - reach, lower)
            count = int(np.max(np.minimum(middle + reach, upper) - first)) + 1
            if count * np.prod(self.shape) > most:
                return None
            if np.max([self.atom(middle + side * reach) for side in (-1, 1)]) < smallest:
                values = first + leading(np.arange(count), self.shape)
                return values, self.atom(values)
            reach += reach // 2

    @cached_property
    def table(self) -> tuple[Array, Array]:
        table = self.outcomes(1e-100) or self.outcomes(1e-25)
        if table is None:
            raise InputError("This discrete distribution is too wide to sum. Use draws instead.")
        return table

    def expect(self, function: Function, shape: Shape, *_: Any, **__: Any) -> Array:
        values, mass = (_blocks(leading(part, shape), shape) for part in self.table)
        total = np.zeros(shape)
        with np.errstate(all="ignore"):
            for x, p in zip(values, mass, strict=True):
                total = total + np.where(p > 0, p * function(x), 0).sum(axis=0)
        return total

    @property
    def _listed(self) -> bool:
        """Whether this is `rv_discrete(values=...)`, whose values need not be a unit apart."""
        return hasattr(getattr(self.dist, "dist", self.dist), "xk")


DistributionOrSample: TypeAlias = Sample | Distribution


def read_distribution(name: str, dist: DataLike, *, numbers: bool = False) -> DistributionOrSample:
    """Check the argument `name`. With `numbers`, a single number is a value known for certain."""
    if isinstance(dist, PointMass):
        return Sample(dist.value[None])
    if isinstance(dist, Empirical):
        return Sample(dist.values)
    dist = adapted(f"`{name}`", dist)
    if all(hasattr(dist, method) for method in ("cdf", "sf", "ppf", "isf", "support")):
        median = dist.median()
        if not np.all(np.isfinite(median)):
            raise InputError(f"`{name}` is a distribution with invalid parameters.")
        return (Discrete if hasattr(dist, "pmf") else Distribution)(dist, np.shape(median))
    if isinstance(dist, Mapping) or hasattr(dist, "posterior") or hasattr(dist, "logpdf"):
        raise InputError(
            f"`{name}` must be one variable's distribution or draws, such as `posterior['p']`, "
            f"`stats.beta(3, 9)` or `draws.posterior['p']`, but it is a {type(dist).__name__}."
        )
    values = _pooled(name, dist)
    if values.ndim == 0 and not numbers:
        raise InputError(f"`{name}` is a single number. Pass a distribution, or an array of draws.")
    return Sample(np.atleast_1d(values))


def refuse_data(name: str, given: DataLike, known: DistributionOrSample) -> None:
    """Catch an experiment's counts or outcomes, passed where its posterior belongs."""
    if not isinstance(known, Sample) or hasattr(given, "dims") or hasattr(given, "cdf"):
        return
    values = known.values
    if values.shape == (2,) and values[1] > 1 and np.all(values == np.abs(np.round(values))):
        found = f"is the two counts {values[0]:.0f} and {values[1]:.0f}"
        remedy = "For successes and trials, pass `bm.exact.beta_binomial(successes, trials)['p']`."
    elif len(values) > 1 and np.isin(values, (0, 1)).all():
        found = "holds only 0 and 1"
        remedy = f"For outcomes, pass `bm.exact.beta_bernoulli({name})['p']`."
    elif 1 < len(values) < _FEW_DRAWS:
        found = f"has only {len(values)} values"
        remedy = (
            f"For measurements, pass `bm.exact.jeffreys_normal({name})['mu']`, and for successes "
            "and trials `bm.exact.beta_binomial(successes, trials)['p']`."
        )
    else:
        return
    raise InputError(
        f"`{name}` {found}, so it seems to be data, where a posterior or its draws belong. "
        f"{remedy} If these are draws, pass `assume_draws=True`."
    )


def _pooled(name: str, draws: DataLike) -> Array:
    """Draws with one leading axis."""
    if hasattr(draws, "dims"):
        over = [dim for dim in ("chain", "draw", "sample") if dim in draws.dims]
        if not over and draws.ndim:
            raise InputError(
                f"`{name}` needs a dim named 'draw' or 'sample', but has {draws.dims}."
            )
        draws, axes = draws.transpose(*over, ...).to_numpy(), len(over)
    elif isinstance(draws, pd.DataFrame):
        draws, axes = draws.drop(columns=["chain", "draw"], errors="ignore"), 1
    else:
        axes = None
    values = read(name, draws, ndim=ANY_NDIM).finite().array
    if axes is None:
        axes = min(values.ndim, 2)
        if axes == 2 and values.shape[0] > values.shape[1]:
            raise InputError(
                f"`{name}` has shape {values.shape}, which as (chain, draw, ...) is more chains "
                f"than draws. If its first axis runs over draws, pass `{name}[None]`."
            )
    return values.reshape(-1, *values.shape[axes:]) if axes else values


def common_shape(**shapes: Shape) -> Shape:
    """The shape of a result, from those of the arguments."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"`{name}` {shape}" for name, shape in shapes.items() if shape)
        raise InputError(f"These arguments' components do not match in shape: {listed}.") from None


def component(flags: Array) -> str:
    """Words that name the first flagged component, if there are several."""
    if np.ndim(flags) == 0:
        return ""
    return f" in component {', '.join(map(str, np.argwhere(flags)[0]))}"


def warn(message: str, stacklevel: int = 3) -> None:
    """Warn the user. By default, the caller is one call below the public function."""
    warnings.warn(message, BayesModelsWarning, stacklevel=stacklevel + 1)


def plain(values: DataLike) -> Any:
    """A Python number for a scalar variable, and otherwise the array."""
    values = np.asarray(values)
    return values if values.ndim else values.item()


def _blocks(values: Array, shape: Shape) -> list[Array]:
    step = max(1, _BLOCK // int(np.prod(shape)))
    return [values[block] for block in blocks(len(values), step)]
