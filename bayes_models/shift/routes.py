"""Three estimators of class proportions: from exact probabilities, calibrated ones, or labels.

Each has a `title`, a `posterior`, its `warnings` and the check's `p_value`. Its `predict` corrects
rows of probabilities, `realised` draws the class counts of the unlabelled items, and `model` builds
the PyMC model, importing PyMC only then.
"""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import Message
from ..exact.shift.confusion import confusion_posterior
from ..exact.shift.moments import moment_posterior
from ..exact.shift.monte_carlo import (
    QUICK_ESS,
    Items,
    draw_proportions,
    leverages,
    proportions_posterior,
)
from ..exact.shift.quadrature import by_quadrature
from ..inputs.validation_set import Validated
from . import features
from .adjust import averaged
from .calibration import calibrate

#: The check warns below this p-value.
FALSE_ALARM = 0.001

_NO_SIGNAL = (
    "The classifier does not tell the classes apart clearly enough on the validation set, so the "
    "batch says next to nothing and the proportions stay near their prior. Use a better "
    "classifier or more validation items, or label some of the batch."
)
_TRUSTED = Message(
    "Without {validation}, the probabilities are trusted as exact. Few classifiers deserve that, "
    "and the intervals are then too narrow or off centre. Pass {validation}: the probabilities "
    "and labels of some held-out items."
)


class Trusted:
    """The probabilities are taken as exact. An item with a `known` class is certain of it."""

    title = "probabilities taken as exact"
    p_value = None

    def __init__(
        self, rows: Array, known: Array, train: Array, alpha: pd.Series, rng: np.random.Generator
    ) -> None:
        k = len(alpha)
        ratios, prior = rows / train, alpha.to_numpy()
        ratios[known >= 0] = np.eye(k)[known[known >= 0]] / train
        self.ratios, self.unknown, self.train, self.alpha = ratios, known < 0, train, alpha
        if k == 2:
            self.posterior = by_quadrature(ratios, prior, alpha.index)
            nodes, self.weights = self.posterior["theta"].parts[0].curve.rule()
            self.draws = np.exp(-np.logaddexp(0, np.outer(nodes.clip(-300, 300), [-1, 1])))
        else:
            found = draw_proportions(ratios, prior, QUICK_ESS * (3 if k < 5 else 1), rng)
            self.posterior = proportions_posterior(ratios, prior, found, alpha.index)
            self.draws, self.weights = found.points, None
        self.warnings: list[str] = [_TRUSTED]
        if np.all(self.posterior["theta"].var() > 0.8 * _prior_variance(prior)):
            self.warnings.append(
                "The batch has next to no signal, so the proportions stay near their prior."
            )

    def predict(self, rows: Array) -> Array:
        return averaged(rows * (1 / self.train), self.draws, self.weights)

    def realised(self, rng: np.random.Generator) -> Array:
        """Draw the class of the 2,000 most influential items. The others' counts are normal."""
        draws = self.posterior.draw(2000, 1, rng)["theta"][0] + 1e-300
        ratios, centre = self.ratios[self.unknown], draws.mean(axis=0)
        order = np.argsort(-leverages(ratios, centre, np.cov(draws.T)))
        counts = np.zeros(draws.shape)
        for row in ratios[order[:2000]]:
            totals = np.cumsum(draws * row, axis=1)
            chosen = (totals[:, :-1] < totals[:, -1:] * rng.random((len(draws), 1))).sum(axis=1)
            counts[np.arange(len(draws)), chosen] += 1
        if len(rest := order[2000:]):
            gradient, information = Items(ratios[rest]).derivatives(centre)
            covariance = np.diag(gradient * centre) - information * np.outer(centre, centre)
            noise = rng.multivariate_normal(
                0 * centre, covariance, len(draws), check_valid="ignore"
            )
            mean = draws * (gradient - (draws - centre) @ information)
            more = np.maximum(mean + noise * np.sqrt(draws / centre), 0)
            counts += np.round(more * len(rest) / more.sum(axis=1, keepdims=True))
        return counts

    def model(self) -> Any:
        from ..models.shift import prior_shift

        table = pd.DataFrame(self.ratios * self.train, columns=self.alpha.index)
        return prior_shift(table, train_prior=self.train, alpha=self.alpha)


class Calibrated:
    """The moment model, on calibrated probabilities."""

    title = "calibrated on validation items"

    def __init__(
        self, data: Validated, batch: Array, alpha: pd.Series, rng: np.random.Generator
    ) -> None:
        self.calibration, held_out = calibrate(data.probabilities, data.labels)
        self.count, self.alpha, self.p_value = len(batch), alpha, None
        prior = alpha.to_numpy()
        signal = features.has_signal(held_out, data.labels)
        self.moments = features.uninformative(len(prior))
        if len(batch):
            ratios = self.calibration.ratios(batch)
            pilot = features.pilot_estimate(ratios, prior)
            new, held = features.corrected(ratios, pilot), features.corrected(held_out, pilot)
            if signal:
                self.moments = features.moments_of(new, held, data.labels)
            rows = features.checked_rows(len(batch), rng)
            self.p_value = features.calibrated_p_value(
                batch[rows], data.probabilities, new[rows], held, data.labels, pilot
            )
        self.posterior = moment_posterior(
            self.moments, len(batch), prior, alpha.index, QUICK_ESS, rng
        )
        self.warnings = [_NO_SIGNAL] * (not signal) + _misfit_warnings(self.p_value)

    def predict(self, rows: Array) -> Array:
        return averaged(self.calibration.ratios(rows), self.posterior["theta"].values)

    def realised(self, rng: np.random.Generator) -> Array:
        return self.posterior["batch"].values * self.count

    def model(self) -> Any:
        from ..models.shift_moments import moment_model

        return moment_model(
            self.moments.mean, known=self.moments, count=self.count, alpha=self.alpha
        )


class HardLabels:
    """The confusion-matrix model."""

    title = "from predicted labels"

    def __init__(
        self, data: Validated, batch: Array, alpha: pd.Series, rng: np.random.Generator
    ) -> None:
        classes, counts = alpha.index, batch.sum(axis=0)
        one_hot = np.eye(len(classes))[data.labels]
        confusion = one_hot.T @ data.probabilities
        posterior = confusion_posterior(
            counts, confusion, alpha.to_numpy(), classes, QUICK_ESS, rng
        )
        self.counts, self.confusion, self.alpha, self.posterior = (
            counts,
            confusion,
            alpha,
            posterior,
        )
        joint = posterior["theta"].values[..., None] * posterior["rates"].values
        self.given_prediction = np.swapaxes(joint / joint.sum(axis=1, keepdims=True), 1, 2)
        self.correction = self.given_prediction.mean(axis=0)

        sizes, self.p_value = confusion.sum(axis=1), None
        # Each item's ratios, from the confusion matrix without that item.
        predicted = data.probabilities.argmax(axis=1)
        held_out = (confusion.T[predicted] - one_hot + 1) / (sizes - one_hot + len(classes))
        self.warnings = [_NO_SIGNAL] * (not features.has_signal(held_out, data.labels))
        if sizes.min() < 3 * len(classes):
            self.warnings.append(
                f"A class has only {sizes.min():.0f} validation items, so the flat prior on its "
                f"{len(classes)} error rates weighs heavily and biases the proportions. Give more "
                "items, or the classifier's probabilities."
            )
        if len(batch):
            rows, start = features.checked_rows(len(batch), rng), posterior["theta"].mean()
            self.p_value = features.mixture_p_value(
                batch[rows], data.probabilities, data.labels, start
            )
        self.warnings += _misfit_warnings(self.p_value)

    def predict(self, rows: Array) -> Array:
        """A row between 0 and 1, where all those fitted were saturated, mixes the labels' rows."""
        return rows @ self.correction

    def realised(self, rng: np.random.Generator) -> Array:
        return rng.multinomial(self.counts.astype(int), self.given_prediction).sum(axis=1)

    def model(self) -> Any:
        from ..models.shift_confusion import prior_shift_confusion

        classes = self.alpha.index
        table = pd.DataFrame(self.confusion, classes, classes)
        return prior_shift_confusion(pd.Series(self.counts, classes), table, alpha=self.alpha)


Fit: TypeAlias = Trusted | Calibrated | HardLabels


def _misfit_warnings(p_value: float | None) -> list[str]:
    if p_value is None or p_value >= FALSE_ALARM:
        return []
    return [
        Message(
            "The batch does not look like any mixture of the validation classes (p = {p}): more "
            "than the class proportions has changed, there is a new class, or the two sets of "
            "probabilities were rounded differently. These proportions and predictions may be "
            "wrong. Label some of the new items, and use them as {validation}.",
            p=f"{p_value:.1g}",
        )
    ]


def _prior_variance(alpha: Array) -> Array:
    mean = alpha / alpha.sum()
    return mean * (1 - mean) / (alpha.sum() + 1)
