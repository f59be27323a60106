"""Three estimators for a pure shift: from exact probabilities, calibrated ones, or labels."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..distributions import Posterior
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
from . import features
from .adjust import averaged
from .costs import cheapest, draw_confusions
from .validation_set import ValidationSet

#: So many draws are enough to average the predictions of one of many batches.
_FEW_DRAWS = 200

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


class Fit(ABC):
    """One batch's estimate. `p_value` checks its output, and `conflict` its labels."""

    title: str
    assumption = (
        "They assume that only the class proportions changed. Real batches also drift, which "
        "validation batches or random labels can allow for."
    )
    posterior: Posterior
    warnings: list[str]
    p_value: float | None = None
    conflict: float | None = None

    @abstractmethod
    def predict(self, rows: Array) -> Array:
        """Corrected rows of probabilities."""

    @abstractmethod
    def realised(self, rng: np.random.Generator) -> Array:
        """Draws of the unlabelled items' class counts."""

    @abstractmethod
    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        """Draws of their `(true class, decision)` counts, given the column decided for each."""

    @abstractmethod
    def model(self) -> Any:
        """The PyMC model. PyMC is imported only then."""


class Trusted(Fit):
    """The probabilities are taken as exact. An item with a `known` class is certain of it."""

    title = "probabilities taken as exact"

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
        self.warnings = [_TRUSTED]
        if np.all(self.posterior["theta"].var() > 0.8 * _prior_variance(prior)):
            self.warnings.append(
                "The batch has next to no signal, so the proportions stay near their prior."
            )

    def predict(self, rows: Array) -> Array:
        return averaged(rows * (1 / self.train), self.draws, self.weights)

    def realised(self, rng: np.random.Generator) -> Array:
        return self._counts(self.ratios[self.unknown], self._draws(rng), rng)

    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        ratios, draws = self.ratios[self.unknown], self._draws(rng)
        columns = [self._counts(ratios[decided == k], draws, rng) for k in range(costs.shape[1])]
        return np.stack(columns, axis=-1)

    def _draws(self, rng: np.random.Generator) -> Array:
        return self.posterior.draw(2000, 1, rng)["theta"][0] + 1e-300

    @staticmethod
    def _counts(ratios: Array, draws: Array, rng: np.random.Generator) -> Array:
        """Draw the class of the 2,000 most influential items. The others' counts are normal."""
        centre = draws.mean(axis=0)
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


class _Validated(Fit):
    """An estimate from `count` unlabelled items, by way of a validation set."""

    def __init__(
        self, validation: ValidationSet, count: int, alpha: pd.Series, quick: bool
    ) -> None:
        self.validation, self.count, self.alpha, self.quick = validation, count, alpha, quick
        self.misfit: features.Misfit | None = None

    @abstractmethod
    def ratios(self, rows: Array) -> Array:
        """Each item's likelihood under each class, up to a factor for the item."""

    @abstractmethod
    def _held_out(self) -> Array:
        """The validation items' ratios, as new items would get them."""

    def corrected(self, ratios: Array, draws: Array) -> Array:
        """The class probabilities, averaged over draws of the proportions."""
        return averaged(ratios, _thinned(draws) if self.quick else draws)

    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        return self.confusions_given(
            self.realised(rng), self.posterior["theta"].values, decided, costs, rng
        )

    def confusions_given(
        self,
        counts: Array,
        theta: Array,
        decided: Array,
        costs: pd.DataFrame,
        rng: np.random.Generator,
    ) -> Array:
        """`confusions`, under these draws of the class counts and of the proportions."""
        batches = self.validation.batches
        batches = np.zeros(len(self.validation.labels), int) if batches is None else batches
        tables = np.zeros((batches.max() + 1, *costs.shape))
        held = cheapest(averaged(self._held_out(), _thinned(theta)), costs)
        np.add.at(tables, (batches, self.validation.labels, held), 1)
        return draw_confusions(counts, np.bincount(decided, minlength=costs.shape[1]), tables, rng)


def _thinned(draws: Array) -> Array:
    few = draws[:: max(len(draws) // _FEW_DRAWS, 1)]
    return few * draws.mean(axis=0) / few.mean(axis=0)


class Calibrated(_Validated):
    """The moment model, on calibrated probabilities."""

    title = "calibrated on validation items"

    def __init__(
        self,
        validation: ValidationSet,
        batch: Array,
        alpha: pd.Series,
        rng: np.random.Generator,
        quick: bool,
    ) -> None:
        super().__init__(validation, len(batch), alpha, quick)
        prior, self.moments = alpha.to_numpy(), features.uninformative(len(alpha))
        ratios = validation.calibrated[0].ratios(batch)
        self._fitted = batch, ratios
        if len(batch):
            self.moments, self.misfit = validation.compared(batch, ratios, prior, rng)
            self.p_value = self.misfit.p_value
        ess = None if quick else QUICK_ESS
        self.posterior = moment_posterior(self.moments, len(batch), prior, alpha.index, ess, rng)
        self.warnings = [_NO_SIGNAL] * (not validation.has_signal)

    def ratios(self, rows: Array) -> Array:
        batch, ratios = self._fitted
        return ratios if rows is batch else self.validation.calibrated[0].ratios(rows)

    def _held_out(self) -> Array:
        return self.validation.calibrated[1]

    def predict(self, rows: Array) -> Array:
        return self.corrected(self.ratios(rows), self.posterior["theta"].values)

    def realised(self, rng: np.random.Generator) -> Array:
        return self.posterior["batch"].values * self.count

    def model(self) -> Any:
        from ..models.shift_moments import moment_model

        return moment_model(
            self.moments.mean, known=self.moments, count=self.count, alpha=self.alpha
        )


def error_rates(validation: ValidationSet) -> Array:
    """The posterior mean of each true class's chances of each predicted label."""
    shapes = (
        np.eye(validation.probabilities.shape[1])[validation.labels].T @ validation.probabilities
        + 1
    )
    return shapes / shapes.sum(axis=1, keepdims=True)


class HardLabels(_Validated):
    """The confusion-matrix model."""

    title = "from predicted labels"

    def __init__(
        self,
        data: ValidationSet,
        batch: Array,
        alpha: pd.Series,
        rng: np.random.Generator,
        quick: bool,
    ) -> None:
        super().__init__(data, len(batch), alpha, quick)
        classes, counts = alpha.index, batch.sum(axis=0)
        one_hot = np.eye(len(classes))[data.labels]
        confusion = one_hot.T @ data.probabilities
        posterior = confusion_posterior(
            counts, confusion, alpha.to_numpy(), classes, QUICK_ESS, rng
        )
        self.counts, self.confusion, self.posterior = counts, confusion, posterior
        joint = posterior["theta"].values[..., None] * posterior["rates"].values
        self.given_prediction = np.swapaxes(joint / joint.sum(axis=1, keepdims=True), 1, 2)
        self.correction = self.given_prediction.mean(axis=0)

        sizes = confusion.sum(axis=1)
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
            self.misfit = features.misfit(batch[rows], data.probabilities, data.labels, start)
            self.p_value = self.misfit.p_value

    def ratios(self, rows: Array) -> Array:
        return rows @ error_rates(self.validation).T

    def _held_out(self) -> Array:
        return self.ratios(self.validation.probabilities)

    def predict(self, rows: Array) -> Array:
        """A row between 0 and 1, where all those fitted were saturated, mixes the labels' rows."""
        return rows @ self.correction

    def realised(self, rng: np.random.Generator) -> Array:
        return rng.multinomial(self.counts.astype(int), self.given_prediction).sum(axis=1)

    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        by_label = rng.multinomial(self.counts.astype(int), self.given_prediction)
        return by_label.swapaxes(1, 2) @ np.eye(costs.shape[1])[cheapest(self.correction, costs)]

    def model(self) -> Any:
        from ..models.shift_confusion import prior_shift_confusion

        classes = self.alpha.index
        table = pd.DataFrame(self.confusion, classes, classes)
        return prior_shift_confusion(pd.Series(self.counts, classes), table, alpha=self.alpha)


def _prior_variance(alpha: Array) -> Array:
    mean = alpha / alpha.sum()
    return mean * (1 - mean) / (alpha.sum() + 1)
