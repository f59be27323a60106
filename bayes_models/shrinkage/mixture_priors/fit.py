"""Fits a mixture prior's weights, which is a concave problem, and its centre, which is not."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize
from scipy.optimize.elementwise import bracket_root

from ...arrays import Array, blocks
from ...distributions.families.piecewise_uniform import Observed
from ...numerics.optimize.mixsqp import mixsqp
from .binning import binned
from .prior import NULL_GROUPS, Components, MixturePrior

#: Beyond this many likelihoods, or their worth in time, the observations are binned.
_MOST_CELLS = 3e7
_SAMPLE = 2000


def fit_prior(family: type[MixturePrior], data: Observed, center: float) -> MixturePrior:
    """The best weights about this centre."""
    data = data._replace(y=data.y - center)
    grid = family.grid(data)
    data, counts = _affordable(data, grid)
    prior = _fit(family, grid, data, counts, center)[0]
    while (finer := prior.refined()) is not None:
        prior = _fit(family, finer, data, counts, center)[0]
    return prior


def _affordable(data: Observed, grid: Components) -> tuple[Observed, Array]:
    cost = len(grid) * max(len(grid) / 40, 1) * (1 if data.df is None else 8)
    if len(data.y) > 10 * _SAMPLE and len(data.y) * cost > _MOST_CELLS:
        return binned(data, grid.knots(), 20 * _SAMPLE)
    return data, np.ones(len(data.y))


def _fit(
    family: type[MixturePrior], grid: Components, data: Observed, counts: Array, center: float
) -> tuple[MixturePrior, float]:
    """The prior, and its penalised log-likelihood but for a constant."""
    extra = NULL_GROUPS * family.has_null
    weights, log_likelihood = mixsqp(_table(grid, data), counts, extra)
    prior = family(grid.take(weights > 0), weights[weights > 0], center, data, counts)
    return prior, log_likelihood + (extra and extra * np.log(weights[0]))


def _table(components: Components, data: Observed) -> Array:
    table = np.empty((len(components), len(data.y)))
    for block in blocks(len(data.y), max(64, 2**16 // len(components))):
        part = components.likelihoods(data.take(block))
        # Products of what is left stay clear of subnormal numbers, which are slow.
        table[:, block] = np.where(part > 1e-100 * part.max(axis=0), part, 0)
    return table


def best_center(family: type[MixturePrior], data: Observed) -> float:
    """The centre with the highest penalised likelihood, from a scan of them all."""
    origin = float(np.median(data.y))
    data = data._replace(y=data.y - origin).take(np.lexsort((data.se, data.y)))
    grid = family.grid(data._replace(y=np.abs(data.y) + np.ptp(data.y) / 2))
    few = data.take(np.unique(np.linspace(0, len(data.y) - 1, _SAMPLE).round().astype(int)))
    profile = _Profile(family, grid, few, np.ones(len(few.y)))

    # A narrow mode needs precise estimates, and lies among them.
    precise = few.y[np.argsort(few.se, kind="stable")[:40]]
    places = np.unique([*np.quantile(few.y, np.linspace(0, 1, 41)), *precise])
    objectives = np.array([profile.fit(place)[1] for place in places])
    padded = np.concatenate([[-np.inf], objectives, [-np.inf]])
    peaks = np.flatnonzero((objectives >= padded[:-2]) & (objectives >= padded[2:]))
    starts = places[peaks[np.argsort(-objectives[peaks])[:6]]]
    found = sorted(map(profile.local_maximum, starts), reverse=True)
    if len(few.y) < len(data.y):
        # The knots are about a centre that is not known yet, so they cannot widen the cells.
        many = len(data.y) > 25 * _SAMPLE
        rows = binned(data, np.zeros(2), 20 * _SAMPLE) if many else (data, np.ones(len(data.y)))
        close = [center for objective, center in found[:3] if objective > found[0][0] - 30]
        found = list(map(_Profile(family, grid, *rows).local_maximum, close))
    return origin + max(found)[1]


@dataclass(frozen=True, eq=False)
class _Profile:
    """The likelihood of the centre, with the weights fitted."""

    family: type[MixturePrior]
    grid: Components
    data: Observed
    counts: Array

    def fit(self, center: float) -> tuple[MixturePrior, float]:
        data = self.data._replace(y=self.data.y - center)
        return _fit(self.family, self.grid, data, self.counts, center)

    def local_maximum(self, start: float) -> tuple[float, float]:
        """The nearest maximum uphill: its objective and its centre."""
        se = self.data.se

        @cache
        def at(center: float) -> tuple[float, float]:
            """The objective, and a step that has the sign of its slope."""
            prior, objective = self.fit(center)
            # At the best weights, the slope is that with the weights held.
            left, right = (
                prior.weights @ _table(prior.components, prior.data._replace(y=prior.data.y + h))
                for h in (1e-4 * se, -1e-4 * se)
            )
            slopes = np.log(right / left) / (2e-4 * se)
            information = self.counts @ (slopes**2 + 1 / (se**2 + prior.moments()[1] ** 2))
            return objective, float(self.counts @ slopes / information)

        tolerance = 1e-8 * float(self.counts @ se**-2.0) ** -0.5
        if abs(step := 4 * at(start)[1]) <= 2 * tolerance or start + step == start:
            return at(start)[0], start
        # In multiples of the first step, so that the bracket grows uphill only.
        slope = np.vectorize(lambda k: at(start + k * step)[1], otypes=[float])
        ends = start + step * np.array(bracket_root(slope, 0.0, 1.0, xmin=0.0).bracket)
        center = optimize.brentq(lambda center: at(center)[1], *ends, xtol=tolerance)
        return at(center)[0], center
