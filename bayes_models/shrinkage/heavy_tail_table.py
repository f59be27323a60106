"""Means, sds and intervals under a prior with heavy tails.

A group's posterior may have a narrow mode at the main component and a wide one in a tail. Its
quantiles then jump from one to the other, so they are bracketed, and are never interpolated.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize.elementwise import find_root

from ..arrays import Array, slices
from ..distributions.families.kernels import Kernel
from ..distributions.families.mixture import Mixture, Terms, moments_of
from ..exact.hierarchical.group_regression.likelihoods import (
    BetaBinomialRegression,
    CountRegression,
    StudentRegression,
)
from ..exact.hierarchical.group_regression.model import Regression
from ..exact.hierarchical.group_regression.posterior import PlugInRegressionFit, positive_spread
from ..exact.hierarchical.group_regression.tails import NO_TAILS
from ..formatting import IN_UNITS
from .regression import RegressionFit
from .tables import LOCATED, Columns, exact_groups, starting_columns

#: The terms times the groups that take a second or two.
_AFFORDABLE = 2e6
#: A Beta or Gamma term costs about this many normal ones.
_COST_OF_COUNTS = 20
#: The terms that are held in memory at once.
_BLOCK = 2**17
#: Up to this many groups, each is worked out from its own data.
_MOST_EXACT = 20_000
#: Beyond that, groups within this many sds of each other form a cell, and share one shape.
_CELL = 0.02
#: Smaller counts never share a cell with other counts, since a step of one is more than 2% of them.
_SMALL_COUNT = 50
#: The error allowed in the normal score of an interval's end.
_TOLERANCE = 1e-4
#: The search for an end stops at a bracket of this width, where the CDF all but jumps.
_NARROWEST_BRACKET = 1e-9
#: It first looks within sinh(2.5), or 6, sds of the heaviest term, and then across all floats.
_NEAR = 2.5
_FAR = 700.0


def describe_with_tails(
    fit: RegressionFit, model: Regression, b: Array, s: float, prob: float
) -> Columns:
    """The table's columns. `model` has all the groups, though `fit` may rest on a sample."""
    data = model.data
    table = np.array(list(starting_columns(data).values()))
    without_data = np.flatnonzero(~data.used & ~exact_groups(data))
    if len(without_data):
        # Those with the same covariates have the same distribution.
        _, first, back = np.unique(
            model.design[without_data], axis=0, return_index=True, return_inverse=True
        )
        table[:, without_data] = _describe(fit, without_data[first], prob)[:, back]
    if len(model.rows) <= _MOST_EXACT:
        table[:, model.rows] = _describe(fit, model.rows, prob)
    else:
        table[:, model.rows] = _by_cells(fit, model, b, positive_spread(model, s), prob)
    return dict(zip(IN_UNITS, table, strict=True))


def _by_cells(fit: RegressionFit, model: Regression, b: Array, s: float, prob: float) -> Array:
    """One group of each cell is worked out, and its result is moved to each of the others.

    The move is the difference between their posterior means at `b` and `s`. The main component
    alone gives that cheaply, for the many groups that more probably belong to it than not.
    """
    rows = model.rows
    eta = model.design[rows] @ b
    cells = _cells(model, eta, s)
    first = np.unique(cells, return_index=True)[1]
    table = _describe(fit, rows[first], prob)[:, cells]
    means = _posterior_means(model.with_tails(NO_TAILS), eta, s, rows)
    in_tails = _are_in_tails(model, eta[first], s, rows[first])[cells]
    means[in_tails] = _posterior_means(model, eta[in_tails], s, rows[in_tails])
    moved = table[LOCATED] + (means - means[first][cells])
    table[LOCATED] = moved.clip(*model.kernel.transform.support)
    return table


def _posterior_means(model: Regression, eta: Array, s: float, rows: Array) -> Array:
    means = np.empty(len(rows))
    for at in slices(len(rows), max(2**14 // model.term_count, 1)):
        means[at] = moments_of(model.kernel, model.terms(eta[at], np.array(s), rows[at]))[0]
    return means


def _are_in_tails(model: Regression, eta: Array, s: float, rows: Array) -> Array:
    main_shares = np.empty(len(rows))
    for at in slices(len(rows), max(_BLOCK // model.term_count, 1)):
        main_shares[at] = model.shares(eta[at], np.array(s), rows[at])[0]
    return main_shares < 0.5


def _cells(model: Regression, eta: Array, s: float) -> Array:
    """A number for each fitted group, which it shares with those that have nearly the same data."""
    alike = _numbered(_precision_keys(model, eta))
    # Groups that are alike must measure their residuals in exactly the same unit. A difference of
    # 2% in it would put residuals of 100 and 102 sds into one cell.
    units = np.empty(alike.max() + 1)
    units[alike] = model.widths(eta, s, model.rows)[0]
    return _numbered([alike, (model.raw() - eta) / (_CELL * units[alike])])


def _precision_keys(model: Regression, eta: Array) -> list[Array]:
    """What shapes a group's posterior, apart from its residual, in widths of a cell."""
    rows = model.rows
    log_errors = np.log(model.widths(eta, 0, rows)[1]) / 2
    leverage = (model.design[rows] ** 2).sum(axis=1)
    keys = [
        log_errors / _CELL,
        # The coefficients' uncertainty adds about leverage / groups to a group's relative variance.
        # Cells widen with that, since it matters only to the few groups of high leverage.
        np.log1p(leverage / _MOST_EXACT / _CELL) / (5 * _CELL),
    ]
    if isinstance(model, CountRegression):
        keys += [eta / _CELL, model.counts[rows].clip(max=_SMALL_COUNT)]
    if isinstance(model, BetaBinomialRegression):
        keys.append((model.sizes[rows] - model.counts[rows]).clip(max=_SMALL_COUNT))
    if isinstance(model, StudentRegression):
        # A Student-t's variance is about 1 + 2 / df.
        keys.append(2 / (_CELL * model.df[rows]))
    return keys


def _numbered(keys: Sequence[Array]) -> Array:
    """Numbers from zero, which are equal where all the keys round to the same whole numbers."""
    numbers = np.zeros(len(keys[0]), dtype=int)
    for key in keys:
        codes, values = pd.factorize(np.round(key))
        numbers = pd.factorize(numbers * len(values) + codes)[0]
    return numbers


def _describe(fit: RegressionFit, rows: Array, prob: float) -> Array:
    """The `(column, group)` table, from the most precise mixture that is affordable."""
    mixture = _affordable(fit, len(rows))
    kernel = mixture.kernel
    area = (1 - prob) / 2
    table = np.empty((len(IN_UNITS), len(rows)))
    for at in slices(len(rows), max(_BLOCK // mixture.count, 1)):
        terms = Terms(*np.broadcast_arrays(*mixture.terms(rows[at])))
        with np.errstate(over="ignore", invalid="ignore"):
            mean, variance = moments_of(kernel, terms)
        lower = _quantile(kernel, terms, area, upper=False)
        upper = _quantile(kernel, terms, area, upper=True)
        # Where both ends underflow, the two searches may stop in either order.
        table[:, at] = mean, np.sqrt(variance), np.minimum(lower, upper), upper
    table[LOCATED] += mixture.origin
    return table


def _affordable(fit: RegressionFit, groups: int) -> Mixture:
    if isinstance(fit, PlugInRegressionFit):
        return fit.theta
    choices = [*fit.cheaper(), fit.theta]
    if fit.fixed_spread is None:
        # The cheapest has a single stratum, and so would take the spread as known.
        del choices[0]
    cost = groups * (_COST_OF_COUNTS if isinstance(fit.model, CountRegression) else 1)
    affordable = [mixture for mixture in choices if mixture.count * cost <= _AFFORDABLE]
    return affordable[-1] if affordable else choices[0]


@np.errstate(all="ignore")
def _quantile(kernel: Kernel, terms: Terms, area: float, *, upper: bool) -> Array:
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

    tolerances = {"fatol": _TOLERANCE, "xatol": _NARROWEST_BRACKET}
    bracket = (0.0, _NEAR if upper else -_NEAR)
    near = find_root(excess, bracket, args=(groups,), tolerances=tolerances)
    t = near.x
    rest = np.flatnonzero(~near.success)
    if len(rest):
        t[rest] = find_root(excess, (-_FAR, _FAR), args=(rest,), tolerances=tolerances).x
    return point(t, groups)
