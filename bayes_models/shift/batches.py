"""Picks the estimator for each batch of a call, and gathers what they have to say."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from ..arrays import Array
from ..distributions.marginals import ess_of
from ..errors import Message
from . import routes
from .labelled import conflict_p_value, draw_counts
from .robust import Drifting, RandomLabels
from .validation_set import ValidationSet

#: The p-value below which the check of the classifier's output warns. It runs on most calls, so it
#: must seldom raise a false alarm.
FALSE_ALARM = 0.001
#: The same for the check of the labels. A few labels have little power, so it is less strict.
CONFLICT = 0.01
#: The p-values are approximate, so among many batches this many times the level may fail by chance.
_LEVEL_ALLOWANCE = 2
#: Below this effective sample size, under ten draws lie beyond each end of a 95% interval.
_LEAST_ESS = 400
#: Fewer labels than this can contradict nothing.
_FEW_LABELS = 5
#: The labels are checked under a prior worth at most this many items, so that they speak alone.
_CONFLICT_PRIOR_ITEMS = 2.5


@dataclass(frozen=True, eq=False)
class Estimator:
    """What was asked for. `train` holds the proportions that the classifier learnt from.

    With `quick`, the Monte Carlo is made for many batches.
    """

    validation: ValidationSet | None
    train: Array | None
    alpha: pd.Series
    hard: bool
    assume_shift: bool | None
    quick: bool

    def fit(self, rows: Array, known: Array, rng: np.random.Generator) -> routes.BatchFit:
        """The estimate for one batch, whose items have a `known` class or −1."""
        if not self.assume_shift and (known >= 0).any():
            return RandomLabels(self._ratios, rows, known, self.alpha, rng)
        fit = self._assuming_shift(rows, known, rng)
        if isinstance(fit, Drifting) and fit.outweighed:
            return RandomLabels(self._ratios, rows, known, self.alpha, rng)
        if np.count_nonzero(known >= 0) >= _FEW_LABELS and (known < 0).any():
            k = len(self.alpha)
            weak_prior = np.full(k, min(1, _CONFLICT_PRIOR_ITEMS / k))
            by_labels = draw_counts(fit.predict_batch(), known, weak_prior, rng)
            fit.conflict = conflict_p_value(fit.realised(rng), by_labels)
        return fit

    def _assuming_shift(
        self, rows: Array, known: Array, rng: np.random.Generator
    ) -> routes.BatchFit:
        validation = self.validation
        if validation is None:
            return routes.Trusted(rows, known, np.asarray(self.train), self.alpha, rng)
        counted = np.bincount(known[known >= 0], minlength=len(self.alpha))
        route = routes.HardLabels if self.hard else routes.Calibrated
        if validation.batches is None:
            return route(validation, rows, known < 0, self.alpha + counted, rng, self.quick)
        base = route(validation, rows, known < 0, self.alpha, rng, self.quick)
        drift = validation.drift_of_labels if self.hard else validation.drift
        return Drifting(base, drift, counted, self.alpha, rng)

    def _ratios(self, rows: Array) -> Array:
        if self.validation is None:
            return rows if self.train is None else rows / self.train
        if self.hard:
            return rows @ self.validation.error_rates.T
        return self.validation.calibrator.ratios(rows)


def messages(fits: Sequence[routes.BatchFit], ids: pd.Index | None, drifting: bool) -> list[str]:
    """The warnings. Each is given once, and names the batches that it is about."""
    found = list(dict.fromkeys(message for fit in fits for message in fit.warnings))
    assumed = [k for k, fit in enumerate(fits) if not isinstance(fit, RandomLabels)]
    if ids is not None and not drifting and 0 < len(assumed) < len(fits):
        found.append(Message(_UNLABELLED, batches=_some_batches(ids, assumed)))
    misfits = _failures([fit.p_value for fit in fits], FALSE_ALARM, ids)
    if misfits:
        found.append(Message(_STRANGER if drifting else _MISFIT, **misfits))
    conflicts = _failures([fit.conflict for fit in fits], CONFLICT, ids)
    if conflicts:
        found.append(Message(_CONFLICT, **conflicts))
    ess = min(ess_of(fit.posterior["theta"]) for fit in fits)
    if ess < _LEAST_ESS:
        found.append(Message(_SLOW, ess=round(ess)))
    return found


def _failures(
    p_values: list[float | None], level: float, ids: pd.Index | None
) -> dict[str, str] | None:
    """A message's fields for the batches that fail a check, or `None` if chance explains them.

    Chance does, unless one fails even after Bonferroni's correction, or too many fail.
    """
    count = len(p_values)
    failed = {k: p for k, p in enumerate(p_values) if p is not None and p < level}
    least = min(failed.values(), default=1)
    chance_of_so_many = stats.binom.sf(len(failed) - 1, count, _LEVEL_ALLOWANCE * level)
    if least * count >= level and chance_of_so_many >= level:
        return None
    p = f"p = {least:.1g}"
    if ids is None:
        return {"batch": "the batch", "Batch": "The batch does", "p": p}
    some = _some_batches(ids, list(failed))
    verb = "does" if len(failed) == 1 else "do"
    return {"batch": some, "Batch": f"{some} {verb}", "p": f"least {p}"}


def _some_batches(ids: pd.Index, at: list[int]) -> str:
    names = ", ".join(map(str, ids[at[:5]])) + ", ..." * (len(at) > 5)
    return f"{len(at):,} of the {len(ids):,} batches ({names})"


_UNLABELLED = (
    "In {batches} no item is labelled, so a pure shift is assumed there. Those intervals do not "
    "allow for drift, as the others do."
)
_MISFIT = (
    "{Batch} not look like any mixture of the validation classes ({p}): more than the class "
    "proportions has changed, there is a new class, or the two sets of probabilities were rounded "
    "differently. These proportions and predictions may be wrong. Give {validation_batches}, or "
    "give {labels} for a random few of the new items, and leave out {assume_shift}."
)
_STRANGER = (
    "{Batch} not look like any mixture of the validation classes, even allowing for how the "
    "validation batches differ ({p}). These proportions and predictions may be wrong. Give "
    "{labels} for a random few of the new items, and leave out {assume_shift}."
)
_CONFLICT = (
    "In {batch}, {labels} contradict the proportions that the classifier's output implies ({p}), "
    "and are outvoted. If they were picked at random, more than the class proportions has changed: "
    "leave out {assume_shift}."
)
_SLOW = (
    "The Monte Carlo mixed slowly, and its effective sample size is only {ess}, so the intervals "
    "are rough. Raise {alpha}, or sample `model()` with NUTS."
)
