"""Fits a mixture prior's weights, which is a concave problem, and its centre, which is not."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize
from scipy.optimize.elementwise import bracket_root

from ...arrays import Array, slices
from ...distributions.families.piecewise_uniform import Observed
from ...numerics.optimize.mixsqp import mixsqp
from .binning import binned
from .prior import NULL_GROUPS, Components, MixturePrior

#: Beyond this many likelihoods, or their worth in time, the observations are binned.
_MOST_CELLS = 3e7
#: With more components than this, the solver's products of pairs outweigh the likelihoods.
_MANY_COMPONENTS = 40
#: A likelihood with Student-t errors costs about this many with normal ones.
_COST_OF_STUDENT = 8
#: Binning leaves about this many points. Up to half as many observations, it could add points.
_BINNED_POINTS = 40_000
#: Smaller likelihoods, relative to an observation's largest, are set to zero. Products of the rest
#: stay clear of subnormal numbers, which are slow.
_NEGLIGIBLE = 1e-100

#: The centre is first sought on so many observations, evenly spaced in rank, which keeps it cheap.
_SAMPLE = 2000
#: It is then polished on all of them, which are binned beyond this many.
_MOST_UNBINNED = 50_000
#: The scan tries the ends of so many equal shares of the estimates, and so many precise estimates.
_SCANNED = 40
#: So many of the scan's peaks are climbed on the sample, and so many of those on all the data.
_MOST_CLIMBED = 6
_MOST_POLISHED = 3
#: A peak that lies this far below the best on the sample is not polished: a factor of 1e13.
_HOPELESS = 30
#: The step of the finite differences in standard errors, whose truncation error is its square.
_STEP = 1e-4
#: The centre is found to this share of its least possible standard error, like that truncation.
_TOLERANCE = 1e-8
#: The first bracket spans so many scoring steps, each of which is on the short side.
_FIRST_STEPS = 4


def fit_prior(family: type[MixturePrior], data: Observed, center: float) -> MixturePrior:
    """The best weights about this centre."""
    data = data._replace(y=data.y - center)
    grid = family.grid(data)
    data, counts = _affordable(data, grid)
    prior = _fit(family, grid, data, counts, center)[0]
    finer = prior.refined()
    while finer is not None:
        prior = _fit(family, finer, data, counts, center)[0]
        finer = prior.refined()
    return prior


def _affordable(data: Observed, grid: Components) -> tuple[Observed, Array]:
    """The observations or their bins, and how many observations each row stands for."""
    cost = len(data.y) * len(grid) * max(len(grid) / _MANY_COMPONENTS, 1)
    if data.df is not None:
        cost *= _COST_OF_STUDENT
    if len(data.y) > _BINNED_POINTS / 2 and cost > _MOST_CELLS:
        return binned(data, grid.knots(), _BINNED_POINTS)
    return data, np.ones(len(data.y))


def _fit(
    family: type[MixturePrior], grid: Components, data: Observed, counts: Array, center: float
) -> tuple[MixturePrior, float]:
    """The prior, and its penalised log-likelihood but for a constant."""
    extra = NULL_GROUPS if family.has_null else 0
    weights, log_likelihood = mixsqp(_table(grid, data), counts, extra)
    prior = family(grid.take(weights > 0), weights[weights > 0], center, data, counts)
    penalty = extra * np.log(weights[0]) if family.has_null else 0
    return prior, log_likelihood + penalty


def _table(components: Components, data: Observed) -> Array:
    table = np.empty((len(components), len(data.y)))
    for block in slices(len(data.y), max(64, 2**16 // len(components))):
        part = components.likelihoods(data.take(block))
        table[:, block] = np.where(part > _NEGLIGIBLE * part.max(axis=0), part, 0)
    return table


def best_center(family: type[MixturePrior], data: Observed) -> float:
    """The centre with the highest penalised likelihood, from a scan of them all."""
    origin = float(np.median(data.y))
    data = data._replace(y=data.y - origin).take(np.lexsort((data.se, data.y)))
    grid = family.grid(data._replace(y=np.abs(data.y) + np.ptp(data.y) / 2))
    few = data.take(np.unique(np.linspace(0, len(data.y) - 1, _SAMPLE).round().astype(int)))
    profile = _CenterProfile(family, grid, few, np.ones(len(few.y)))
    maxima = sorted(map(profile.local_maximum, profile.peaks()), reverse=True)
    if len(few.y) < len(data.y):
        counts = np.ones(len(data.y))
        if len(data.y) > _MOST_UNBINNED:
            # The knots are about a centre that is not known yet, so they cannot widen the cells.
            data, counts = binned(data, np.zeros(2), _BINNED_POINTS)
        least = maxima[0][0] - _HOPELESS
        starts = [center for objective, center in maxima[:_MOST_POLISHED] if objective > least]
        maxima = list(map(_CenterProfile(family, grid, data, counts).local_maximum, starts))
    return origin + max(maxima)[1]


@dataclass(frozen=True, eq=False)
class _CenterProfile:
    """The likelihood of the centre, with the weights fitted."""

    family: type[MixturePrior]
    grid: Components
    data: Observed
    counts: Array

    def fit(self, center: float) -> tuple[MixturePrior, float]:
        data = self.data._replace(y=self.data.y - center)
        return _fit(self.family, self.grid, data, self.counts, center)

    def peaks(self) -> Array:
        """The highest local maxima of a scan."""
        data = self.data
        # A narrow mode needs precise estimates, and lies among them.
        precise = data.y[np.argsort(data.se, kind="stable")[:_SCANNED]]
        places = np.unique([*np.quantile(data.y, np.linspace(0, 1, _SCANNED + 1)), *precise])
        objectives = np.array([self.fit(place)[1] for place in places])
        padded = np.concatenate([[-np.inf], objectives, [-np.inf]])
        peaks = np.flatnonzero((objectives >= padded[:-2]) & (objectives >= padded[2:]))
        return places[peaks[np.argsort(-objectives[peaks])[:_MOST_CLIMBED]]]

    def local_maximum(self, start: float) -> tuple[float, float]:
        """The nearest maximum uphill: its objective and its centre."""
        se = self.data.se

        @cache
        def at(center: float) -> tuple[float, float]:
            """The objective, and a cautious scoring step, which has the sign of its slope."""
            prior, objective = self.fit(center)
            # At the best weights, the slope is that with the weights held.
            left, right = (
                prior.weights @ _table(prior.components, prior.data._replace(y=prior.data.y + h))
                for h in (_STEP * se, -_STEP * se)
            )
            slopes = np.log(right / left) / (2 * _STEP * se)
            information = self.counts @ (slopes**2 + 1 / (se**2 + prior.moments()[1] ** 2))
            return objective, float(self.counts @ slopes / information)

        tolerance = _TOLERANCE * float(self.counts @ se**-2.0) ** -0.5
        step = _FIRST_STEPS * at(start)[1]
        if abs(step) <= 2 * tolerance or start + step == start:
            return at(start)[0], start
        # In multiples of the first step, so that the bracket grows uphill only.
        slope = np.vectorize(lambda k: at(start + k * step)[1], otypes=[float])
        ends = start + step * np.array(bracket_root(slope, 0.0, 1.0, xmin=0.0).bracket)
        center = optimize.brentq(lambda center: at(center)[1], *ends, xtol=tolerance)
        return at(center)[0], center
