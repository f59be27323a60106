"""Fits the heavy tails' weights by maximum likelihood, from a start that outliers do not move."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from ..arrays import Array, slices
from ..exact.hierarchical.group_regression.maximum import Expansion, climb, expand, log_spreads
from ..exact.hierarchical.group_regression.model import Regression
from ..exact.hierarchical.group_regression.tails import Tails
from ..numerics.optimize.mixsqp import mixsqp

#: The prior is fitted to at most about this many groups, which keeps a million within seconds.
MOST_FITTED = 30_000
#: Beyond that, so many groups of the highest leverage, or the most extreme, are always included.
_ALWAYS = 5000
#: The start is that of a majority: this share of the groups may lie anywhere.
_BREAKDOWN = 0.3
#: Cauchy weights with this scale, in sds, are 95% efficient for normal errors.
_CAUCHY_SCALE = 2.385
#: Reweighted least squares brings an outlier's pull down several times over with each step.
_REWEIGHTINGS = 15
#: The chance that the robust fit leaves out any group, where none is an outlier.
_TRIMMED = 0.05
#: The nearest tail lies so many sds out. A nearer one could stand in for the main component.
_NEAREST = 3
#: That sd is the one of the group with this rank in precision, as fewer groups show no pattern.
_PRECISE_RANK = 5
#: Each shift is this multiple of the last, which leaves no gap between the components.
_RATIO = 2
#: The most shifts on each side. They span eight orders of magnitude before they are spaced out.
_MOST_SHIFTS = 40
#: Pseudo-counts for the main component, so that it stays the main one among few groups.
_MAIN_GROUPS = 4
#: A gain in log-likelihood that changes no result.
_NEGLIGIBLE = 0.05
#: The rounds of each alternating fit. They bound the time, and a fit that has settled stops early.
_MOST_ROUNDS = 5
#: The main component's spread is sought up to this many times the sd of a typical group's data.
_REACH = 10
#: The squared spread is found to this share of itself, over √groups. Its own relative standard
#: error is at least √(2 / groups), which is nearly five times as much.
_SPREAD_PRECISION = 0.3
#: A component is dropped if its weight stands for fewer groups than this.
_LEAST_GROUPS = 1e-6
#: A floor under relative log-likelihoods keeps products clear of subnormal numbers, which are slow.
_LOG_FLOOR = -200
#: Leverages that differ by a smaller share are tied, like those of the groups in one level.
_TIED = 1e-9
#: The design's columns have a mean square of one. Against that, a direction in which the kept
#: groups have a smaller mean square is not identified, and a smaller entry does not inform it.
_SINGULAR = 1e-10
_LEAST_ENTRY = 1e-6


@dataclass(frozen=True, eq=False)
class TailFit:
    """The tails, the main component's coefficients and spread, and the penalised log-likelihood."""

    tails: Tails
    b: Array
    s: float
    value: float


def representative_rows(model: Regression) -> Array:
    """All the fitted groups, or evenly spaced ranks of them and those of rare covariates."""
    if len(model.rows) <= MOST_FITTED:
        return model.rows
    ranks = (np.arange(MOST_FITTED) + 0.5) * len(model.rows) / MOST_FITTED
    spaced = np.argsort(model.raw(), kind="stable")[ranks.astype(int)]
    leverage = (model.design[model.rows] ** 2).sum(axis=1)
    rare = leverage > np.partition(leverage, -_ALWAYS)[-_ALWAYS] * (1 + _TIED)
    return model.rows[np.union1d(spaced, np.flatnonzero(rare))]


def two_sided_areas(model: Regression, b: Array, s: float) -> Array:
    """For each fitted group, the chance of data so far out under the main component."""
    areas = np.empty(len(model.rows))
    for at in slices(len(areas), 2**14 // model.terms_per_node):
        rows = model.rows[at]
        areas[at] = 2 * model.tail_areas(model.design[rows] @ b, np.array(s), rows).min(axis=0)
    return areas


class TailSearch:
    """The search for a model's tails. `sample` is the model on the groups that it is fitted to."""

    def __init__(self, model: Regression) -> None:
        self.model = model
        self.sample = model.on(representative_rows(model))
        self.spreads = np.exp(log_spreads(self.sample))
        b = _robust_coefficients(self.sample)
        self.robust_spread = self._spread_of_majority(b)
        #: The plain prior's fit, without any clear outliers.
        self.trimmed = self._trimmed_fit(b)
        #: Each fitted group's two-sided tail area under that fit.
        self.areas = two_sided_areas(model, self.trimmed.b, self._positive(self.trimmed.s))
        self.shifts = self._shifts()

    def first_fit(self) -> TailFit:
        """The best weights and spread, at the coefficients of the trimmed fit."""
        return self._best_at(self.trimmed.b, self.trimmed.s)

    def refined(self, fit: TailFit) -> TailFit:
        """The best fit with the coefficients free too."""
        for _ in range(_MOST_ROUNDS):
            start = np.append(fit.b, fit.s**2)
            mode = climb(self.heavy_tailed(self.sample, fit), start, prior=False, spread=True)
            before = fit.value
            fit = self._best_at(mode.b, max(mode.s, self.trimmed.s))
            if fit.value - before < _NEGLIGIBLE:
                break
        return fit

    def heavy_tailed(self, model: Regression, fit: TailFit) -> Regression:
        """`model` with the tails of this fit, and with its searches kept to the main component."""
        rows = self.sample.rows
        widths = model.widths(model.design[rows] @ fit.b, self.trimmed.s, rows)[0]
        reach = _REACH * max(float(np.median(widths)), self.trimmed.s)
        return model.with_tails(fit.tails).near(fit.b, reach)

    def for_all_groups(self, fit: TailFit) -> TailFit:
        """The fit, with its weights fitted to any extreme groups that the sample missed."""
        if len(self.sample.rows) == len(self.model.rows):
            return fit
        extreme = self.model.rows[np.argpartition(self.areas, _ALWAYS)[:_ALWAYS]]
        others = np.setdiff1d(self.sample.rows, extreme)
        rows = np.append(extreme, others)
        counts = np.ones(len(rows))
        counts[_ALWAYS:] = (len(self.model.rows) - _ALWAYS) / len(others)
        eta = self.model.design[rows] @ fit.b
        main = self.model.log_likelihood(eta, np.array(fit.s), rows)
        return replace(fit, tails=self._weights(main, self._tail_table(eta, rows), counts)[0])

    def log_likelihoods(self, b: Array, s: float) -> Array:
        """Each sampled group's log-likelihood, under the main component alone."""
        rows = self.sample.rows
        return self.model.log_likelihood(
            self.model.design[rows] @ b, np.array(self._positive(s)), rows
        )

    def _positive(self, s: float) -> float:
        return max(s, float(self.spreads[0]))

    def _spread_of_majority(self, b: Array) -> float:
        """The least spread at which no more groups lie in its tails than should."""

        def explains(s: float) -> bool:
            return bool(np.mean(two_sided_areas(self.sample, b, s) < _BREAKDOWN) <= _BREAKDOWN)

        return float(self.spreads[bisect_left(self.spreads[:-1].tolist(), True, key=explains)])

    def _trimmed_fit(self, b: Array) -> Expansion:
        """Groups that the fit to the others explains are taken back in, until no more are."""
        sample = self.sample
        s = self.robust_spread
        kept = np.zeros(len(sample.rows), dtype=bool)
        for _ in range(_MOST_ROUNDS):
            explained = two_sided_areas(sample, b, s) > _TRIMMED / len(kept)
            wider = _identifying(sample, kept | explained)
            if wider.sum() == kept.sum():
                break
            kept = wider
            trimmed = sample.on(sample.rows[kept])
            start = np.append(b, s**2)
            if not trimmed.has_maximum():
                # Outliers have all the events, or all those of a level. A climb would take the
                # others' rate to zero, and the tails' shifts would then hold it there.
                return expand(trimmed, start, prior=False)
            fit = climb(trimmed, start, prior=False, spread=True)
            b = fit.b
            s = self._positive(fit.s)
        return fit

    def _shifts(self) -> Array:
        """On each side, from just beyond the main component to the farthest group."""
        model = self.model
        eta = model.design[model.rows] @ self.trimmed.b
        widths = model.widths(eta, min(self.robust_spread, self.trimmed.s), model.rows)[0]
        rank = min(_PRECISE_RANK, len(widths) // 2)
        nearest = _NEAREST * np.partition(widths, rank)[rank]
        residuals = model.unsmoothed() - eta
        sides = []
        for sign in (-1, 1):
            farthest = np.max(sign * residuals)
            sizes = [nearest]
            while sizes[-1] < farthest and len(sizes) <= _MOST_SHIFTS:
                # A component's sd stops growing at `widest`, so the gaps must stop at twice that.
                sizes.append(min(_RATIO * sizes[-1], sizes[-1] + 2 * model.widest))
            if len(sizes) > _MOST_SHIFTS:
                sizes = np.geomspace(nearest, farthest, _MOST_SHIFTS).tolist()
            sides.append(sign * np.array(sizes))
        return np.sort(np.concatenate(sides))

    def _tail_table(self, eta: Array, rows: Array) -> Array:
        """The `(shift, group)` log-likelihoods."""
        return np.array(self.model.tail_log_likelihoods(eta, self.shifts, rows))

    def _best_at(self, b: Array, widest: float) -> TailFit:
        """The best weights and spread at these coefficients. Tails only make the spread smaller."""
        rows = self.sample.rows
        table = self._tail_table(self.model.design[rows] @ b, rows)
        fits = []

        def loss(share: float) -> float:
            """At the spread whose square is this share of `widest`²."""
            s = self._positive(widest * np.sqrt(share))
            tails, value = self._weights(self.log_likelihoods(b, s), table, np.ones(len(rows)))
            fits.append(TailFit(tails, b, s, value))
            return -value

        loss(1)
        if len(fits[0].tails) and widest > self.spreads[0]:
            loss(0)
            precision = _SPREAD_PRECISION / np.sqrt(len(rows))
            optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": precision})
        return max(fits, key=lambda fit: fit.value)

    def _weights(self, main: Array, table: Array, counts: Array) -> tuple[Tails, float]:
        """The best tails and their penalised log-likelihood. A row stands for `counts` groups."""
        logs = np.vstack([main, table])
        top = logs.max(axis=0)
        weights, value = mixsqp(np.exp(np.maximum(logs - top, _LOG_FLOOR)), counts, _MAIN_GROUPS)
        used = weights[1:] > _LEAST_GROUPS / counts.sum()
        return Tails(self.shifts[used], weights[1:][used]), value + float(counts @ top)


def _robust_coefficients(model: Regression) -> Array:
    """An M-estimate from the raw estimates, which starts from equal weights.

    Weights by precision alone would let one precise outlier set the fit.
    """
    design = model.design[model.rows]
    raw = model.raw()
    errors = model.widths(raw, 0, model.rows)[0]
    weights = np.ones(len(raw))
    for _ in range(_REWEIGHTINGS):
        weighted = design.T * (weights / weights.max())
        b = np.linalg.lstsq(weighted @ design, weighted @ raw)[0]
        residuals = raw - design @ b
        sds = np.hypot(errors, np.median(np.abs(residuals)))
        # Cauchy weights, 1 / (sd² + (residual / scale)²), in units that cannot overflow.
        weights = np.hypot(sds / sds.min(), residuals / (_CAUCHY_SCALE * sds.min())) ** -2.0
    return b


def _identifying(model: Regression, kept: Array) -> Array:
    """The `kept` groups, and as few others as let every coefficient be fitted.

    Where a level's groups disagree and none was kept, the one most like other groups is taken.
    """
    design = model.design[model.rows]
    distances = np.abs(model.raw() - np.median(model.raw()))
    kept = kept.copy()
    for _ in range(model.p):
        variances, axes = np.linalg.eigh(design[kept].T @ design[kept])
        unknown = axes[:, variances <= _SINGULAR * len(design)]
        informative = np.flatnonzero(~kept & (np.abs(design @ unknown).sum(axis=1) > _LEAST_ENTRY))
        if not len(informative):
            break
        kept[informative[distances[informative].argmin()]] = True
    return kept
