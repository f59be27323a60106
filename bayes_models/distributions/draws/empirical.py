"""Posteriors of proportions that are known through draws, with their Monte Carlo error."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from ...arrays import Array, DataLike, Points, Shape
from ...errors import InputError
from ..marginals import BaseMarginal
from ..posterior import Posterior
from ..variables import Variable


@dataclass(frozen=True, eq=False)
class Empirical(BaseMarginal):
    """Proportions, from `(draw, ...)` values that are worth `ess` independent ones.

    The normal score is linear in the logit between quantiles of the draws, and beyond them.
    """

    values: Array
    ess: float = np.inf

    @property
    def shape(self) -> Shape:
        return self.values.shape[1:]

    @property
    def smallest_tail(self) -> float:
        return 1 / self.ess

    def mean(self) -> Array:
        return self.values.mean(axis=0)

    def var(self) -> Array:
        return self.values.var(axis=0)

    def support(self) -> tuple[Array, Array]:
        return np.zeros(self.shape), np.ones(self.shape)

    def plausible_range(self, tail: float) -> tuple[Array, Array]:
        # The logits' tails are exponential at worst, so four times as far is the fourth power.
        logits = special.logit(
            np.quantile(self.values, [0, 0.5, 1], axis=0).clip(1e-300, 1 - 1e-16)
        )
        lower, _, upper = special.expit(logits[1] + 4 * (logits - logits[1]))
        return lower, upper

    def logpdf(self, x: DataLike) -> Array:
        x = self._broadcast(x)
        with np.errstate(all="ignore"):
            z, slope = self._score(x)
            result = np.log(slope / (x * (1 - x) * np.sqrt(2 * np.pi))) - z**2 / 2
        return np.where((x <= 0) | (x >= 1), -np.inf, result)

    def cdf(self, x: DataLike) -> Array:
        return special.ndtr(self._score(self._broadcast(x))[0])

    def sf(self, x: DataLike) -> Array:
        return special.ndtr(-self._score(self._broadcast(x))[0])

    def _quantile(self, tail: Array, upper: Array) -> Array:
        z = np.where(upper, -1, 1) * special.ndtri(tail)
        return special.expit(_piecewise_linear(z, *self._knots)[0])

    def _score(self, x: Array) -> tuple[Array, Array]:
        return _piecewise_linear(special.logit(np.clip(x, 0, 1)), *self._knots[::-1])

    @cached_property
    def _knots(self) -> tuple[Array, Array]:
        reach = -special.ndtri(min(5 / len(self.values), 0.01))
        scores = np.linspace(-reach, reach, int(np.clip(self.ess**0.5 / 2, 13, 41)))
        quantiles = np.quantile(self.values, special.ndtr(scores), axis=0)
        scores = scores.reshape(-1, *[1] * len(self.shape))
        # The tilt keeps the line rising where draws have been rounded onto a boundary.
        logits = special.logit(np.clip(quantiles, 1e-300, 1 - 2e-16)) + 1e-12 * scores
        return np.broadcast_to(scores, logits.shape), logits


def _piecewise_linear(x: Array, knots: Array, values: Array) -> tuple[Array, Array]:
    """The value and slope at x, for `(knot, *shape)` arrays."""
    piece = sum((x > knot for knot in knots[1:-1]), np.zeros(x.shape, dtype=int))
    components = tuple(np.indices(knots.shape[1:]))
    left, right = (piece, *components), (piece + 1, *components)
    slope = (values[right] - values[left]) / (knots[right] - knots[left])
    return values[left] + slope * (x - knots[left]), slope


@dataclass(frozen=True, eq=False)
class Resampled:
    """The joint distribution of such draws. It has a density, but no chain of conditionals."""

    values: Mapping[str, Array]
    ess: float
    log_density: Callable[[Points], Array]

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(self.values)

    def logpdf(self, points: Points) -> Array:
        return self.log_density(points)

    def pit(self, points: Points) -> dict[str, Array]:
        raise InputError("A posterior by Monte Carlo has no conditional CDFs.")

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        count = len(self.values["theta"])
        rows = rng.choice(count, size, replace=size > count)
        return {name: values[rows] for name, values in self.values.items()}

    def joint_pit(self, points: Points) -> list[tuple[str, Array, float]]:
        """PIT values along the principal axes of `theta`, with their labels and `reference_ess`."""
        reference, theta = self.values["theta"], points.get("theta")
        if theta is None or theta.shape[1] < 3:
            return []
        # Proportions sum to one, so they cannot move along the first axis.
        axes = np.linalg.eigh(np.corrcoef(reference.T))[1][:, 1:] / reference.std(axis=0)[:, None]
        pairs = zip(np.sort(reference @ axes, axis=0).T, (theta @ axes).T, strict=True)
        ranks = [np.searchsorted(*pair) + 0.5 for pair in pairs]
        return [
            (f"theta's principal axis {k}", rank / (len(reference) + 1), self.ess / 2)
            for k, rank in enumerate(ranks, 1)
        ]


def sampled_posterior(
    values: Mapping[str, Array],
    classes: pd.Index,
    ess: float,
    log_density: Callable[[Points], Array],
    log_evidence: Callable[[], float] | None,
) -> Posterior:
    """A posterior of variables that are all proportions of `classes`, or tables of them."""
    return Posterior(
        {
            name: Variable(Empirical(draws, ess), (classes,) * (draws.ndim - 1), simplex=True)
            for name, draws in values.items()
        },
        [Resampled(values, ess, log_density)],
        log_evidence=log_evidence,
        method=f"Monte Carlo (worth {ess:,.0f} independent draws: error about {ess**-0.5:.0e} sd)",
        error=ess**-0.5,
    )
