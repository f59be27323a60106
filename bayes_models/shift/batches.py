"""Picks the estimator for each batch of a call, and gathers what they have to say."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from ..arrays import Array
from ..errors import Message
from . import routes
from .labelled import conflict_p_value, draw_counts
from .robust import Drifting, Labelled
from .validation_set import ValidationSet

#: The p-values below which the checks warn: of the output, and of the labels.
FALSE_ALARM, CONFLICT = 0.001, 0.01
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

    def fit(self, rows: Array, known: Array, rng: np.random.Generator) -> routes.Fit:
        """The estimate for one batch, whose items have a `known` class or −1."""
        if not self.assume_shift and (known >= 0).any():
            return Labelled(self._ratios, rows, known, self.alpha, rng)
        validation, counted = (
            self.validation,
            np.bincount(known[known >= 0], minlength=len(self.alpha)),
        )
        route: Callable[..., routes.Calibrated | routes.HardLabels]
        route = routes.HardLabels if self.hard else routes.Calibrated
        unlabelled = rows[known < 0] if counted.any() else rows
        fit: routes.Fit
        if validation is None:
            fit = routes.Trusted(rows, known, np.asarray(self.train), self.alpha, rng)
        elif validation.batches is None:
            fit = route(validation, unlabelled, self.alpha + counted, rng, self.quick)
        else:
            base = route(validation, unlabelled, self.alpha, rng, self.quick)
            drift = validation.drift_of_labels if self.hard else validation.drift
            fit = Drifting(base, drift, counted, self.alpha, rng)
            if fit.outweighed:
                return Labelled(self._ratios, rows, known, self.alpha, rng)
        if counted.sum() >= _FEW_LABELS and (known < 0).any():
            weak_prior = np.full(len(counted), min(1, _CONFLICT_PRIOR_ITEMS / len(counted)))
            by_labels = draw_counts(fit.predict(rows), known, weak_prior, rng)
            fit.conflict = conflict_p_value(fit.realised(rng), by_labels)
        return fit

    def _ratios(self, rows: Array) -> Array:
        if self.validation is None:
            return rows if self.train is None else rows / self.train
        if self.hard:
            return rows @ routes.error_rates(self.validation).T
        return self.validation.calibrated[0].ratios(rows)


def messages(fits: Sequence[routes.Fit], ids: pd.Index | None, drifting: bool) -> list[str]:
    """The warnings. Each is given once, and names the batches that it is about."""
    found = list(dict.fromkeys(message for fit in fits for message in fit.warnings))

    def failing(p_values: list[float | None], level: float) -> dict[str, object] | None:
        at, count = [k for k, p in enumerate(p_values) if p is not None and p < level], len(fits)
        least = min((p_values[k] or 0 for k in at), default=1)
        # Among many batches, a few fail by chance.
        if least * count >= level and stats.binom.sf(len(at) - 1, count, 2 * level) >= level:
            return None
        p = f"p = {least:.1g}"
        if ids is None:
            return {"batch": "the batch", "Batch": "The batch does", "p": p}
        some = _some_batches(ids, at)
        return {"batch": some, "Batch": f"{some} do{'es' * (len(at) == 1)}", "p": f"least {p}"}

    assumed = [k for k, fit in enumerate(fits) if not isinstance(fit, Labelled)]
    if ids is not None and not drifting and 0 < len(assumed) < len(fits):
        found.append(Message(_UNLABELLED, batches=_some_batches(ids, assumed)))
    if fields := failing([fit.p_value for fit in fits], FALSE_ALARM):
        found.append(Message(_STRANGER if drifting else _MISFIT, **fields))
    if fields := failing([fit.conflict for fit in fits], CONFLICT):
        found.append(Message(_CONFLICT, **fields))
    if (ess := min(getattr(fit.posterior["theta"], "ess", np.inf) for fit in fits)) < 400:
        found.append(Message(_SLOW, ess=round(ess)))
    return found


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
