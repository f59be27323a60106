"""One interface to what users pass as `dist`: a distribution, or draws of it."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy import stats

from ..arrays import Array, DataLike, Function, Shape, leading
from ..distributions.adapters import adapted
from ..distributions.draws.interpolated import Interpolated
from ..distributions.draws.sample import Sample, value_blocks
from ..distributions.marginals import Marginal
from ..distributions.simple_marginals import PointMass
from ..errors import BayesModelsWarning, InputError
from ..inputs.values import ANY_NDIM, read
from .expectations import Distribution

#: The most outcomes, over all the components, that a sum runs over: 16 MB for each of its arrays.
_MOST_OUTCOMES = 2**21
#: A sum runs out to outcomes with the first of these probabilities, which even a fast-growing loss
#: cannot make matter. If those are too many, it stops at the second, still far below rounding.
_SMALLEST_PROBABILITIES = (1e-100, 1e-25)
#: The search for those outcomes starts this far from the median, and widens by half each time.
_FIRST_REACH = 8
#: Fewer values than this are more likely measurements than draws from a posterior.
_FEW_DRAWS = 20


class DiscreteMarginal(Marginal, Protocol):
    def pmf(self, x: DataLike) -> Array: ...


class Discrete(Distribution):
    """A frozen discrete distribution, whose expectations are sums."""

    dist: DiscreteMarginal

    @property
    def continuous(self) -> bool:
        return False

    def _mass(self, x: Array) -> Array:
        return self.dist.pmf(x)

    def below(self, x: Array) -> Array:
        if self._listed:
            return super().below(x)
        return self.dist.cdf(np.where(self.atom(x) > 0, x - 1, x))

    def outcomes(self, smallest: float, most: int = _MOST_OUTCOMES) -> tuple[Array, Array] | None:
        """The values and their probabilities, out to where those are `smallest`.

        Both are `(outcome, *shape)` arrays. If there are more than `most`, the result is `None`.
        """
        if self._listed:
            family = self._family
            return family.xk + (self.dist.support()[0] - family.xk[0]), family.pk
        middle = self.dist.median()
        reach = _FIRST_REACH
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
        """The values in rising order, and their probabilities."""
        for smallest in _SMALLEST_PROBABILITIES:
            table = self.outcomes(smallest)
            if table is not None:
                return table
        raise InputError("This discrete distribution is too wide to sum. Use draws instead.")

    def expect(
        self,
        function: Function,
        shape: Shape,
        knots: Iterable[Array] = (),
        scan: int = 0,
        atol: DataLike = 0,
    ) -> Array:
        """The mean of a function with this shape. A sum ignores an integral's hints."""
        values, mass = (leading(part, shape) for part in self.table)
        total = np.zeros(shape)
        with np.errstate(all="ignore"):
            for at in value_blocks(len(values), shape):
                terms = np.where(mass[at] > 0, mass[at] * function(values[at]), 0)
                total = total + terms.sum(axis=0)
        return total

    @property
    def _listed(self) -> bool:
        """Whether this is `rv_discrete(values=...)`, whose values need not be a unit apart."""
        return hasattr(self._family, "xk")

    @property
    def _family(self) -> stats.rv_discrete:
        return getattr(self.dist, "dist", self.dist)


DistributionOrSample: TypeAlias = Sample | Distribution


def is_summed(known: DistributionOrSample) -> bool:
    """Whether all its mass lies on atoms, so that its expectations are sums."""
    return isinstance(known, Sample | Discrete)


def read_distribution(name: str, dist: DataLike, *, numbers: bool = False) -> DistributionOrSample:
    """Check the argument `name`. With `numbers`, a single number is a value known for certain."""
    if isinstance(dist, PointMass):
        return Sample(dist.value[None])
    if isinstance(dist, Interpolated) and dist.values is not None:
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
        draws = draws.transpose(*over, ...).to_numpy()
        axes = len(over)
    elif isinstance(draws, pd.DataFrame):
        draws = draws.drop(columns=["chain", "draw"], errors="ignore")
        axes = 1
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
