"""One interface to what users pass as `dist`: a distribution, or draws of it."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array, DataLike, Function, blocks
from ..inputs.values import ANY_NDIM, read
from ..numerical.adaptive import integrate
from ..posterior.marginals import CLOSED_FORM_TAIL, PointMass
from ..posterior.sampled import SampledShares

Shape: TypeAlias = tuple[int, ...]

_SCORES = np.array([0, 1.5, 3, 4.5, 6, 8, 10, 12, 15, 18, 22, 26, 30])
_MOST_OUTCOMES = 2**21
_BLOCK = 2**21


@dataclass(frozen=True, eq=False)
class Draws:
    """Equally likely values, with the shape `(draw, *shape)`."""

    values: Array

    @property
    def shape(self) -> Shape:
        return self.values.shape[1:]

    def mean(self) -> Array:
        return self.values.mean(axis=0)

    def quantile(self, q: DataLike) -> Array:
        return np.quantile(self.values, q, axis=0)

    def below(self, x: Array) -> Array:
        return self._count(x, "left") / len(self.values)

    def above(self, x: Array) -> Array:
        return (len(self.values) - self._count(x, "right")) / len(self.values)

    def expect(self, function: Function, shape: Shape, knots: Iterable[Array] = ()) -> Array:
        values = leading(self.values, shape)
        totals = [function(part).sum(axis=0) for part in _blocks(values, shape)]
        return np.sum(totals, axis=0) / len(values)

    @cached_property
    def ordered(self) -> Array:
        return np.sort(self.values, axis=0)

    def _count(self, x: Array, side: Any) -> Array:
        x = x + np.zeros(self.shape)
        counts = np.empty(x.shape)
        for at in np.ndindex(self.shape):
            own = (
                ...,
                *(slice(None) if n == 1 else i for i, n in zip(at, self.shape, strict=True)),
            )
            counts[own] = np.searchsorted(self.ordered[:, *at], x[own], side)
        return counts


@dataclass(frozen=True, eq=False)
class Law:
    """A frozen distribution: continuous, discrete, or continuous but for an `atom`."""

    dist: Any
    shape: Shape
    _known: dict[tuple[Shape, bytes], Array] = field(default_factory=dict)

    @property
    def discrete(self) -> bool:
        return hasattr(self.dist, "pmf")

    @property
    def continuous(self) -> bool:
        return not self.discrete and not hasattr(self.dist, "atom")

    @property
    def smallest_tail(self) -> float:
        return getattr(self.dist, "smallest_tail", CLOSED_FORM_TAIL)

    def mean(self) -> Array:
        with quietly():
            return np.asarray(self.dist.mean())

    def quantile(self, q: DataLike) -> Array:
        return self.dist.ppf(np.reshape(q, np.shape(q) + (1,) * len(self.shape)))

    def atom(self, x: Array) -> Array:
        """The probability of exactly x."""
        if self.continuous:
            return np.zeros(np.broadcast_shapes(np.shape(x), self.shape))
        with quietly():
            mass = self.dist.pmf(x) if self.discrete else self.dist.atom(x)
        return np.where(np.isinf(x), 0, mass)

    def below(self, x: Array) -> Array:
        if self.continuous:
            return self.dist.cdf(x)
        if self.discrete and not self._listed:
            return self.dist.cdf(np.where(self.atom(x) > 0, x - 1, x))
        return self.dist.cdf(np.nextafter(x, -np.inf))

    def above(self, x: Array) -> Array:
        return self.dist.sf(x)

    def at_scores(self, z: Array) -> Array:
        """The quantiles with these normal scores, kept strictly inside the support."""
        tail = special.ndtr(-np.abs(z))
        lower, upper = self.dist.support()
        with quietly():
            left = self.dist.ppf(np.where(z <= 0, tail, 0.5)) if np.any(z <= 0) else 0
            right = self.dist.isf(np.where(z > 0, tail, 0.5)) if np.any(z > 0) else 0
            inside = np.nextafter(lower, np.inf) + 1e-300, np.nextafter(upper, -np.inf) - 1e-300
        return np.clip(np.where(z > 0, right, left), *inside)

    def expect(self, function: Function, shape: Shape, knots: Iterable[Array] = ()) -> Array:
        """The mean of a function, which is infinite if its integrand does not die away.

        The integral runs over the quantiles' normal scores, so that neither a pole of the density
        nor its scale matters, and far tails keep their digits.
        """
        if self.discrete:
            return self._sum(function, shape)

        def integrand(z: Array) -> Array:
            # Every call starts from the same nodes, whose quantiles are dear.
            key = z.shape, z.tobytes()
            x = self._known[key] if key in self._known else self.at_scores(z)
            if len(self._known) < 2:
                self._known[key] = x
            with np.errstate(all="ignore"):
                return function(x) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)

        edges = leading(self._edges, shape)
        ends = integrand(edges[[0, -1, 0, -1]] * leading(np.array([1, 1, 0.9, 0.9]), shape))
        found = integrate(integrand, edges, [self._score(knot) for knot in knots])
        with np.errstate(invalid="ignore"):
            outer, inner = np.abs(ends[:2]), np.abs(ends[2:])
            allowed = max(1e-8, 10 * self.smallest_tail**0.5) * found.size
            diverges = np.isinf(outer) | ((outer > allowed) & (outer >= inner))
            unsure = (outer > allowed).any(axis=0) | (found.error > 1e-3 * found.size)
            limit = np.where(diverges, ends[:2] * np.inf, 0).sum(axis=0)
        if np.any(unsure & ~diverges.any(axis=0)):
            raise ValueError(
                "An expectation could not be computed: it hangs on tails further out than this "
                "distribution can be followed, or the function is too rough. Use draws instead."
            )
        return np.where(diverges.any(axis=0), limit, found.value)

    def outcomes(self, smallest: float, most: int = _MOST_OUTCOMES) -> tuple[Array, Array] | None:
        """A discrete law's values and their probabilities, out to where those are `smallest`.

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
            raise ValueError("This discrete distribution is too wide to sum. Use draws instead.")
        return table

    def _sum(self, function: Function, shape: Shape) -> Array:
        values, mass = (_blocks(leading(part, shape), shape) for part in self.table)
        with np.errstate(all="ignore"):
            return sum(
                (
                    np.where(p > 0, p * function(x), 0).sum(axis=0)
                    for x, p in zip(values, mass, strict=True)
                ),
                np.zeros(shape),
            )

    @property
    def _listed(self) -> bool:
        """Whether this is `rv_discrete(values=...)`, whose values need not be a unit apart."""
        return hasattr(getattr(self.dist, "dist", self.dist), "xk")

    def _score(self, x: Array) -> Array:
        below = self.dist.cdf(x)
        return np.where(below < 0.5, special.ndtri(below), -special.ndtri(self.dist.sf(x)))

    @cached_property
    def _edges(self) -> Array:
        """Normal scores, as far out on each side as the quantile function can be trusted."""
        scores = np.unique(np.minimum(_SCORES, -special.ndtri(self.smallest_tail)))
        sides = []
        for sign, bound in zip((-1, 1), self.dist.support(), strict=True):
            z = leading(scores, self.shape)
            x = self.at_scores(sign * z)
            with quietly():
                close = np.isfinite(bound) & np.isfinite(x) | (
                    np.abs(self._score(x) - sign * z) < 0.1
                )
            trusted = close.reshape(len(z), -1).all(axis=1) | (scores <= 6)
            sides.append(sign * scores[np.logical_and.accumulate(trusted)])
        return np.union1d(*sides)


Belief: TypeAlias = Draws | Law


def belief(name: str, dist: DataLike, *, numbers: bool = False) -> Belief:
    """Check the argument `name`. With `numbers`, a single number is a value known for certain."""
    if isinstance(dist, PointMass):
        return Draws(dist.value[None])
    if isinstance(dist, SampledShares):
        return Draws(dist.values)
    if all(hasattr(dist, method) for method in ("cdf", "sf", "ppf", "isf", "support")):
        median = dist.median()
        if not np.all(np.isfinite(median)):
            raise ValueError(f"`{name}` is a distribution with invalid parameters.")
        return Law(dist, np.shape(median))
    if isinstance(dist, Mapping) or hasattr(dist, "posterior") or hasattr(dist, "logpdf"):
        raise ValueError(
            f"`{name}` must be one variable's distribution or draws, such as `posterior['p']`, "
            f"`stats.beta(3, 9)` or `draws.posterior['p']`, but it is a {type(dist).__name__}."
        )
    values = _pooled(name, dist)
    if values.ndim == 0 and not numbers:
        raise ValueError(f"`{name}` is a single number. Pass a distribution, or an array of draws.")
    return Draws(np.atleast_1d(values))


def _pooled(name: str, draws: DataLike) -> Array:
    """Draws with one leading axis."""
    if hasattr(draws, "dims"):
        over = [dim for dim in ("chain", "draw", "sample") if dim in draws.dims]
        if not over and draws.ndim:
            raise ValueError(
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
            raise ValueError(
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
        raise ValueError(f"These arguments' components do not match in shape: {listed}.") from None


def leading(values: Array, shape: Shape) -> Array:
    """Give `(n, ...)` values the axes to broadcast against `(n, *shape)`."""
    return values.reshape(len(values), *[1] * (len(shape) + 1 - values.ndim), *values.shape[1:])


def component(flags: Array) -> str:
    """Words that name the first flagged component, if there are several."""
    if np.ndim(flags) == 0:
        return ""
    return f" in component {', '.join(map(str, np.argwhere(flags)[0]))}"


def plain(values: DataLike) -> Any:
    """A Python number for a scalar variable, and otherwise the array."""
    values = np.asarray(values)
    return values if values.ndim else values.item()


@contextmanager
def quietly() -> Iterator[None]:
    """Silence SciPy about far tails, whose results are checked."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def _blocks(values: Array, shape: Shape) -> list[Array]:
    step = max(1, _BLOCK // int(np.prod(shape)))
    return [values[block] for block in blocks(len(values), step)]
