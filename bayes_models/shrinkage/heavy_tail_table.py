"""Means, sds and intervals under a prior with heavy tails.

A group's posterior may have a narrow mode at the main component and a wide one in a tail. Its
quantiles then jump from one to the other, so they are bracketed, and are never interpolated.
"""

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize.elementwise import find_root

from ..arrays import Array, blocks
from ..distributions.families.kernels import Kernel
from ..distributions.families.mixture import Mixture, Terms, moments_of
from ..exact.hierarchical.group_regression.likelihoods import (
    BetaBinomialRegression,
    CountRegression,
    StudentRegression,
)
from ..exact.hierarchical.group_regression.model import Regression
from ..exact.hierarchical.group_regression.posterior import Known, Sampled, positive_spread
from ..exact.hierarchical.group_regression.tails import NO_TAILS
from ..formatting import IN_UNITS
from .tables import Columns

#: The terms times the groups that take a second or two.
_AFFORDABLE = 2e6
#: A Beta or Gamma term costs about this many normal ones.
_COST_OF_COUNTS = 20
#: The terms that are held in memory at once.
_BLOCK = 2**17
#: Up to this many groups, each is worked out from its own data.
_MOST_EXACT = 20_000
#: Beyond that, groups within this many sds of each other share their posterior's shape.
_CELL = 0.02
#: Larger counts differ by less than that from their neighbours, as a share of themselves.
_SMALL_COUNT = 50
#: The error allowed in the normal score of an interval's end.
_TOLERANCE = 1e-4


def describe_with_tails(
    fit: Known | Sampled, model: Regression, b: Array, s: float, prob: float
) -> Columns:
    """The table's columns. `model` has all the groups, though `fit` may rest on a sample."""
    s = positive_spread(model, s)
    table = np.zeros((len(IN_UNITS), len(model.data.used)))
    without_data = ~model.data.used
    if isinstance(model, StudentRegression):
        known = model.data.errors == 0
        table[:, known] = np.outer([1, 0, 1, 1], model.data.x.array[known])
        without_data &= ~known
    if len(rows := np.flatnonzero(without_data)):
        # Those with the same covariates have the same distribution.
        _, first, back = np.unique(
            model.design[rows], axis=0, return_index=True, return_inverse=True
        )
        table[:, rows] = _describe(fit, rows[first], prob)[:, back]
    if len(model.rows) <= _MOST_EXACT:
        table[:, model.rows] = _describe(fit, model.rows, prob)
    else:
        table[:, model.rows] = _by_cells(fit, model, b, s, prob)
    return dict(zip(IN_UNITS, table, strict=True))


def _by_cells(fit: Known | Sampled, model: Regression, b: Array, s: float, prob: float) -> Array:
    """One group of each cell is worked out, and its result is moved to each of the others.

    The move is the difference between their posterior means under the main component.
    """
    eta = model.design[model.rows] @ b
    cells = _cells(model, eta, s)
    first = np.unique(cells, return_index=True)[1]
    table = _describe(fit, model.rows[first], prob)[:, cells]
    main = model.with_tails(NO_TAILS)
    means = np.empty(len(eta))
    for at in blocks(len(eta), 2**14 // main.terms_per_node):
        means[at] = moments_of(model.kernel, main.terms(eta[at], np.array(s), model.rows[at]))[0]
    located = [0, 2, 3]
    moved = table[located] + (means - means[first][cells])
    table[located] = moved.clip(*model.kernel.transform.support)
    return table


def _cells(model: Regression, eta: Array, s: float) -> Array:
    """A number for each fitted group, which it shares with those that have nearly the same data."""
    rows = model.rows
    log_widths = np.round(np.log(model.widths(eta, s, rows)[0]) / _CELL)
    leverage = (model.design[rows] ** 2).sum(axis=1)
    keys = [
        (model.raw() - eta) / (_CELL * np.exp(_CELL * log_widths)),
        np.log(model.widths(eta, 0, rows)[1]) / (2 * _CELL),
        # The coefficients' uncertainty matters only to groups of high leverage.
        np.log1p(leverage / _MOST_EXACT / _CELL) / (5 * _CELL),
    ]
    if isinstance(model, CountRegression):
        binomial = isinstance(model, BetaBinomialRegression)
        failures = model.sizes[rows] - model.counts[rows] if binomial else np.zeros(len(rows))
        keys += [
            eta / _CELL,
            model.counts[rows].clip(max=_SMALL_COUNT),
            failures.clip(max=_SMALL_COUNT),
        ]
    elif isinstance(model, StudentRegression):
        keys.append(2 / (_CELL * model.df[rows]))
    cells = np.zeros(len(rows), dtype=int)
    for key in keys:
        codes, values = pd.factorize(np.round(key))
        cells = pd.factorize(cells * len(values) + codes)[0]
    return cells


def _describe(fit: Known | Sampled, rows: Array, prob: float) -> Array:
    """The `(column, group)` table, from the most precise mixture that is affordable."""
    mixture = _affordable(fit, len(rows))
    table = np.empty((len(IN_UNITS), len(rows)))
    for at in blocks(len(rows), max(_BLOCK // mixture.count, 1)):
        terms = Terms(*np.broadcast_arrays(*mixture.terms(rows[at])))
        with np.errstate(over="ignore", invalid="ignore"):
            mean, variance = moments_of(mixture.kernel, terms)
        ends = (_quantile(mixture.kernel, terms, (1 - prob) / 2, upper) for upper in (False, True))
        table[:, at] = mean, np.sqrt(variance), *ends
    table[[0, 2, 3]] += mixture.origin
    return table


def _affordable(fit: Known | Sampled, groups: int) -> Mixture:
    if isinstance(fit, Known):
        return fit.theta
    # A single stratum would take the spread as known.
    choices = [*fit.cheaper(), fit.theta][fit.s is None :]
    cost = groups * (_COST_OF_COUNTS if isinstance(fit.model, CountRegression) else 1)
    affordable = [mixture for mixture in choices if mixture.count * cost <= _AFFORDABLE]
    return affordable[-1] if affordable else choices[0]


@np.errstate(all="ignore")
def _quantile(kernel: Kernel, terms: Terms, area: float, upper: bool) -> Array:
    """The points with `area` above them if `upper`, else below them.

    The search is in sinh⁻¹ of the distance from the heaviest term, in that term's sds, on the
    whole line. Both a narrow mode and a far one are then a few units wide.
    """
    groups = np.arange(terms.a.shape[1])
    heaviest = terms.weights.argmax(axis=0), groups
    centre, width = kernel.unconstrained_moments(terms.a[heaviest], terms.b[heaviest])

    def point(t: Array, at: Array) -> Array:
        return kernel.transform.forward(centre[at] + width[at] * np.sinh(t))

    def excess(t: Array, at: Array) -> Array:
        chosen = terms if len(at) == len(groups) else terms.take(at)
        beyond = chosen.average(kernel.tail(point(t, at), upper, chosen.a, chosen.b))
        return special.ndtri(beyond.clip(1e-15, 1 - 1e-15)) - special.ndtri(area)

    tolerances = {"fatol": _TOLERANCE, "xatol": 1e-9}
    side = 1 if upper else -1
    # Most lie near the heaviest term's own quantile, and the search for the rest spans all floats.
    near = find_root(excess, (0.0, 2.5 * side), args=(groups,), tolerances=tolerances)
    t = near.x
    if len(rest := np.flatnonzero(~near.success)):
        t[rest] = find_root(excess, (-700.0, 700.0), args=(rest,), tolerances=tolerances).x
    return point(t, groups)
