"""Tests of whether the data reject a normal, Beta or Gamma prior for its light tails.

A few far groups show in their tail areas, and many moderate ones in the likelihood ratio. Together
the tests reject a true prior a few times in 1,000 (`benchmarks/outliers.py`).
"""

from contextlib import suppress

import numpy as np
from scipy import special

from ..arrays import Array
from ..errors import NumericalError
from ..exact.hierarchical.group_regression.laplace import from_quadratic, refitted
from ..exact.hierarchical.group_regression.maximum import FEW_GROUPS, climb, maximum
from ..exact.hierarchical.group_regression.model import Regression
from .tail_fit import TailFit, TailSearch

#: With fewer groups than this beyond the coefficients, no outlier can be told from a wide prior.
LEAST_SPARE_GROUPS = 4
#: The ranks of the extreme groups that are tested, and the false alarms that each is allowed.
_RANKS = np.array([1, 2, 4, 8])
_LEVELS = np.array([0.002, 0.0005, 0.0005, 0.0005])
#: A rank is tested only among this many times as many groups, so that it lies in the outer quarter.
_GROUPS_PER_RANK = 4
#: By simulation, the log likelihood ratio exceeds this about once in 1,000 under the plain prior.
_LOG_RATIO = 6.5
#: The tests are first made cheaply, at one fit. They end there if the evidence falls short by
#: more than this factor.
_SCREEN = 10
#: Gauss-Hermite nodes over a group's predictor, which reach beyond its far tail.
_NODES, _WEIGHTS = special.roots_hermitenorm(31)


def rejection(search: TailSearch) -> TailFit | None:
    """The heavy-tailed fit, if the data reject the plain prior."""
    trimmed = search.trimmed
    first = search.first_fit()
    gain = first.value - search.log_likelihoods(trimmed.b, trimmed.s).sum()
    count = len(search.areas)
    extreme = np.argpartition(search.areas, min(_RANKS[-1], count - 1))[: _RANKS[-1]]
    extreme = extreme[np.argsort(search.areas[extreme])]
    suspect = _too_small(search.areas[extreme], count, _SCREEN * _LEVELS)
    if not suspect and gain < _LOG_RATIO - np.log(_SCREEN):
        return None
    fit = search.refined(first)
    rejected = fit.value - _plain_maximum(search) > _LOG_RATIO
    if suspect and not rejected:
        areas = _predictive_areas(search.sample, search.model.rows[extreme])
        rejected = _too_small(areas, count, _LEVELS)
    if not rejected:
        return None
    fit = search.for_all_groups(fit)
    return fit if fit.tails else None


def _too_small(areas: Array, count: int, levels: Array) -> bool:
    """Whether the least `areas` are too small for the least of `count` uniform values.

    The k-th least of those is Beta(k, count + 1 − k).
    """
    tested = count >= _GROUPS_PER_RANK * _RANKS
    ranks = _RANKS[tested]
    chances = special.betainc(ranks, count + 1 - ranks, np.sort(areas)[ranks - 1].clip(max=1))
    return bool(np.any(chances < levels[tested]))


def _plain_maximum(search: TailSearch) -> float:
    """The greatest log-likelihood without tails, from the trimmed fit and from the best spread."""
    sample = search.sample
    trimmed = search.trimmed
    if len(sample.rows) <= FEW_GROUPS:
        # The global search also visits spreads that are far too small for an outlier. It may fail
        # there, and the search below avoids them.
        with suppress(NumericalError):
            return maximum(sample).value
    coarse = [trimmed.s, *search.spreads[search.spreads > trimmed.s][::2]]
    s = max(coarse, key=lambda s: search.log_likelihoods(trimmed.b, s).sum())
    return climb(sample, np.append(trimmed.b, s**2), prior=False, spread=True).value


def _predictive_areas(model: Regression, rows: Array) -> Array:
    """Two-sided tail areas, averaged over the plain prior's posterior without the first row."""
    others = model.on(model.rows[model.rows != rows[0]])
    laplace = None
    if len(others.rows) > FEW_GROUPS:
        laplace = from_quadratic(maximum(others, prior=True))
    if laplace is None:
        laplace = refitted(others)
    spreads = np.exp(laplace.log_spreads)
    design = model.design[rows]
    areas = np.zeros((2, len(rows)))
    for weight, s, mean, root in zip(
        laplace.weights(), spreads, laplace.means, laplace.roots, strict=True
    ):
        eta = design @ mean + np.outer(_NODES, np.linalg.norm(design @ root, axis=1))
        areas += weight * (_WEIGHTS / _WEIGHTS.sum() @ model.tail_areas(eta, s, rows))
    return 2 * areas.min(axis=0)
