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
    def _calibration(self) -> tuple[Calibrator, Array]:
        return calibrate(self.probabilities, self.labels)

    @property
    def calibrator(self) -> Calibrator:
        return self._calibration[0]

    @property
    def held_out_ratios(self) -> Array:
        """Each item's likelihood ratios, from a calibration without that item."""
        return self._calibration[1]

    @cached_property
    def confusion(self) -> Array:
        """The `(true class, predicted label)` counts, for a classifier that gives only labels."""
        return np.eye(self.probabilities.shape[1])[self.labels].T @ self.probabilities

    @cached_property
    def error_rates(self) -> Array:
        """Each true class's chances of each predicted label: their mean under a flat prior."""
        shapes = self.confusion + 1
        return shapes / shapes.sum(axis=1, keepdims=True)

    @cached_property
    def has_signal(self) -> bool:
        return features.has_signal(self.held_out_ratios, self.labels)

    @cached_property
    def _shape(self) -> tuple[features.ShapeFeatures, Array]:
        shape = features.ShapeFeatures.of(self.probabilities)
        return shape, shape(self.probabilities)

    def compared(
        self, rows: Array, ratios: Array, alpha: Array, rng: np.random.Generator
    ) -> tuple[Moments, features.Misfit]:
        """A batch's moments, and its distance from a mixture of the classes."""
        pilot = features.pilot_estimate(ratios, alpha)
        new, held = (features.corrected(part, pilot) for part in (ratios, self.held_out_ratios))
        moments = features.uninformative(len(alpha))
        if self.has_signal:
            moments = features.moments_of(new, held, self.labels)
        at = features.checked_rows(len(rows), rng)
        shape, held_shapes = self._shape
        new_features = np.hstack([new[at, :-1], shape(rows[at])])
        held_features = np.hstack([held[:, :-1], held_shapes])
        return moments, features.misfit(new_features, held_features, self.labels, pilot)

    @cached_property
    def drift(self) -> Drift:
        """Each validation batch is estimated like a new one, and compared with its labels."""
        return self._drift(hard=False)

    @cached_property
    def drift_of_labels(self) -> Drift:
        """The same, for a classifier that gives only labels."""
        return self._drift(hard=True)

    def _drift(self, *, hard: bool) -> Drift:
        batches = np.asarray(self.batches)
        sizes = np.bincount(batches)
        k = self.probabilities.shape[1]
        flat = np.ones(k)
        # The result is kept for later calls, so it must not depend on the first call's seed.
        rng = np.random.default_rng(0)
        rows = []
        for batch in np.argsort(-sizes, kind="stable")[:_MOST_BATCHES]:
            at = batches == batch
            own = self.probabilities[at]
            if hard:
                moments = features.moments_of(own, self.probabilities, self.labels)
                misfit = features.misfit(own, self.probabilities, self.labels, flat / k)
            else:
                moments, misfit = self.compared(own, self.held_out_ratios[at], flat, rng)
            draws = quick_draws(moments, len(own), flat, rng).points
            truth = np.bincount(self.labels[at], minlength=k) / len(own)
            rows.append((draws.mean(axis=0) - truth, draws.var(axis=0), len(own), misfit.statistic))
        return Drift(*map(np.array, zip(*rows, strict=True)))
