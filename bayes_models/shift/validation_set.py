"""What a validation set teaches. It is worked out once, however many batches use it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..exact.shift.moments import Moments, quick_draws
from . import features
from .calibration import Calibrator, calibrate
from .drift import Drift

#: More validation batches than this add nothing that is worth their time.
_MOST_BATCHES = 300


@dataclass(frozen=True, eq=False)
class ValidationSet:
    """Labelled items, and the batch of each, numbered from 0, if that is known."""

    probabilities: Array
    labels: Array
    batches: Array | None = None

    @cached_property
    def calibrated(self) -> tuple[Calibrator, Array]:
        """The calibration, and each item's likelihood ratios from a fit without it."""
        return calibrate(self.probabilities, self.labels)

    @cached_property
    def has_signal(self) -> bool:
        return features.has_signal(self.calibrated[1], self.labels)

    @cached_property
    def _shape(self) -> tuple[features.ShapeFeatures, Array]:
        shape = features.ShapeFeatures.of(self.probabilities)
        return shape, shape(self.probabilities)

    def compared(
        self, rows: Array, ratios: Array, alpha: Array, rng: np.random.Generator
    ) -> tuple[Moments, features.Misfit]:
        """A batch's moments, and its distance from a mixture of the classes."""
        pilot = features.pilot_estimate(ratios, alpha)
        new, held = (features.corrected(part, pilot) for part in (ratios, self.calibrated[1]))
        moments = features.uninformative(len(alpha))
        if self.has_signal:
            moments = features.moments_of(new, held, self.labels)
        at, (shape, known) = features.checked_rows(len(rows), rng), self._shape
        both = np.hstack([new[at, :-1], shape(rows[at])]), np.hstack([held[:, :-1], known])
        return moments, features.misfit(*both, self.labels, pilot)

    @cached_property
    def drift(self) -> Drift:
        """Each validation batch is estimated as a new one would be, and held to its labels."""
        return self._drift(hard=False)

    @cached_property
    def drift_of_labels(self) -> Drift:
        """The same, for a classifier that gives only labels."""
        return self._drift(hard=True)

    def _drift(self, *, hard: bool) -> Drift:
        batches, k = np.asarray(self.batches), self.probabilities.shape[1]
        sizes, rng, flat = np.bincount(batches), np.random.default_rng(0), np.ones(k)
        rows = []
        for batch in np.argsort(-sizes, kind="stable")[:_MOST_BATCHES]:
            at = batches == batch
            own = self.probabilities[at]
            if hard:
                moments = features.moments_of(own, self.probabilities, self.labels)
                misfit = features.misfit(own, self.probabilities, self.labels, flat / k)
            else:
                moments, misfit = self.compared(own, self.calibrated[1][at], flat, rng)
            draws = quick_draws(moments, len(own), flat, rng).points
            truth = np.bincount(self.labels[at], minlength=k) / len(own)
            rows.append((draws.mean(axis=0) - truth, draws.var(axis=0), len(own), misfit.statistic))
        return Drift(*map(np.array, zip(*rows, strict=True)))
