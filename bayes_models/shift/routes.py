"""Three estimators for a pure shift: from exact probabilities, calibrated ones, or labels."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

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
from ..numerics.transforms import LOG_LIMIT
from . import features
from .adjust import averaged
from .costs import cheapest
from .performance import draw_confusions
from .validation_set import ValidationSet

if TYPE_CHECKING:
    import pymc as pm

#: So many draws are enough to average the predictions of one of many batches.
_FEW_DRAWS = 200
#: With exact probabilities and up to this many classes, draws are cheap, so the effective sample
#: size is this many times the usual one.
_FEW_CLASSES = 4
_FEW_CLASSES_ESS_FACTOR = 3
#: Draws of the class counts under exact probabilities. They give a mean to about 0.02 sd.
_COUNT_DRAWS = 2000
#: So many items have their class drawn one by one. Any others are many, and each has little
#: influence, so their counts are close to normal.
_DRAWN_ITEMS = 2000
#: A batch has no signal if every proportion keeps more than this share of its prior variance.
_NO_SIGNAL_VARIANCE = 0.8
#: The flat prior on a class's error rates is worth one item for each class. With fewer than this
#: many times as many validation items, it is over a quarter of what is known of those rates.
_ITEMS_PER_ERROR_RATE = 3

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


class BatchFit(ABC):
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
        """The corrected probabilities of further items."""

    @abstractmethod
    def predict_batch(self) -> Array:
        """`predict` for all the fitted batch's own items, whether labelled or not."""

    @abstractmethod
    def realised(self, rng: np.random.Generator) -> Array:
        """Draws of the unlabelled items' class counts."""

    @abstractmethod
    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        """Draws of their `(true class, decision)` counts, given the column decided for each."""

    @abstractmethod
    def model(self) -> "pm.Model":
        """The PyMC model. PyMC is imported only then."""


class Trusted(BatchFit):
    """The probabilities are taken as exact. An item with a `known` class is certain of it."""

    title = "probabilities taken as exact"

    def __init__(
        self, rows: Array, known: Array, train: Array, alpha: pd.Series, rng: np.random.Generator
    ) -> None:
        k = len(alpha)
        prior = alpha.to_numpy()
        self.train = train
        self.alpha = alpha
        self.unlabelled = known < 0
        #: The likelihood ratios from the classifier alone, and those that take in the labels.
        self.batch_ratios = rows / train
        self.ratios = self.batch_ratios
        if not self.unlabelled.all():
            self.ratios = self.batch_ratios.copy()
            self.ratios[known >= 0] = np.eye(k)[known[known >= 0]] / train

        # `predict` averages over these proportions: the nodes of a quadrature, or draws.
        if k == 2:
            self.posterior = by_quadrature(self.ratios, prior, alpha.index)
            logits, self.weights = self.posterior["theta"].parts[0].curve.rule()
            self.proportions = special.expit(np.outer(logits.clip(-LOG_LIMIT, LOG_LIMIT), [1, -1]))
        else:
            ess = QUICK_ESS * (_FEW_CLASSES_ESS_FACTOR if k <= _FEW_CLASSES else 1)
            draws = draw_proportions(self.ratios, prior, ess, rng)
            self.posterior = proportions_posterior(self.ratios, prior, draws, alpha.index)
            self.proportions = draws.points
            self.weights = None

        self.warnings = [_TRUSTED]
        if np.all(self.posterior["theta"].var() > _NO_SIGNAL_VARIANCE * _prior_variance(prior)):
            self.warnings.append(
                "The batch has next to no signal, so the proportions stay near their prior."
            )

    def predict(self, rows: Array) -> Array:
        return averaged(rows / self.train, self.proportions, self.weights)

    def predict_batch(self) -> Array:
        return averaged(self.batch_ratios, self.proportions, self.weights)

    def realised(self, rng: np.random.Generator) -> Array:
        return _class_counts(self.ratios[self.unlabelled], self._draws(rng), rng)

    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        ratios = self.ratios[self.unlabelled]
        draws = self._draws(rng)
        columns = [_class_counts(ratios[decided == k], draws, rng) for k in range(costs.shape[1])]
        return np.stack(columns, axis=-1)

    def _draws(self, rng: np.random.Generator) -> Array:
        return self.posterior.draw(_COUNT_DRAWS, 1, rng)["theta"][0] + 1e-300

    def model(self) -> "pm.Model":
        from ..models.shift import prior_shift

        table = pd.DataFrame(self.ratios * self.train, columns=self.alpha.index)
        return prior_shift(table, train_prior=self.train, alpha=self.alpha)


def _class_counts(ratios: Array, draws: Array, rng: np.random.Generator) -> Array:
    """For each draw of the proportions, a draw of the class counts among these items."""
    centre = draws.mean(axis=0)
    by_influence = np.argsort(-leverages(ratios, centre, np.cov(draws.T)))
    counts = np.zeros(draws.shape)
    for row in ratios[by_influence[:_DRAWN_ITEMS]]:
        totals = np.cumsum(draws * row, axis=1)
        chosen = (totals[:, :-1] < totals[:, -1:] * rng.random((len(draws), 1))).sum(axis=1)
        counts[np.arange(len(draws)), chosen] += 1
    if len(ratios) > _DRAWN_ITEMS:
        counts += _normal_counts(ratios[by_influence[_DRAWN_ITEMS:]], draws, rng)
    return counts


def _normal_counts(ratios: Array, draws: Array, rng: np.random.Generator) -> Array:
    """`_class_counts` by a normal approximation, expanded about the mean of the draws.

    With pᵢ an item's class probabilities, the counts have the mean Σ pᵢ, which is θ times the
    log-likelihood's gradient, and the covariance Σ (diag(pᵢ) − pᵢ pᵢᵀ).
    """
    centre = draws.mean(axis=0)
    gradient, information = Items(ratios).derivatives(centre)
    covariance = np.diag(gradient * centre) - information * np.outer(centre, centre)
    noise = rng.multivariate_normal(0 * centre, covariance, len(draws), check_valid="ignore")
    mean = draws * (gradient - (draws - centre) @ information)
    counts = np.maximum(mean + noise * np.sqrt(draws / centre), 0)
    return np.round(counts * len(ratios) / counts.sum(axis=1, keepdims=True))


class ValidatedFit(BatchFit):
    """An estimate from those of a batch's `rows` that are `unlabelled`, by a validation set.

    With `quick`, the Monte Carlo is made for many batches.
    """

    def __init__(
        self,
        validation: ValidationSet,
        rows: Array,
        unlabelled: Array,
        alpha: pd.Series,
        quick: bool,
    ) -> None:
        self.validation = validation
        self.rows = rows
        self.count = int(unlabelled.sum())
        #: Picks the unlabelled rows. A slice makes no copy, where there are no labels.
        self.unlabelled = slice(None) if unlabelled.all() else unlabelled
        self.alpha = alpha
        self.quick = quick
        self.misfit: features.Misfit | None = None

    @cached_property
    def batch_ratios(self) -> Array:
        """The `ratios` of the batch's own rows, which serve both the fit and its predictions."""
        return self.ratios(self.rows)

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
        if batches is None:
            batches = np.zeros(len(self.validation.labels), int)
        tables = np.zeros((batches.max() + 1, *costs.shape))
        held = cheapest(averaged(self._held_out(), _thinned(theta)), costs)
        np.add.at(tables, (batches, self.validation.labels, held), 1)
        return draw_confusions(counts, np.bincount(decided, minlength=costs.shape[1]), tables, rng)


def _thinned(draws: Array) -> Array:
    """A few of the draws, scaled to have the mean of them all."""
    few = draws[:: max(len(draws) // _FEW_DRAWS, 1)]
    return few * draws.mean(axis=0) / few.mean(axis=0)


class Calibrated(ValidatedFit):
    """The moment model, on calibrated probabilities."""

    title = "calibrated on validation items"

    def __init__(
        self,
        validation: ValidationSet,
        rows: Array,
        unlabelled: Array,
        alpha: pd.Series,
        rng: np.random.Generator,
        quick: bool,
    ) -> None:
        super().__init__(validation, rows, unlabelled, alpha, quick)
        prior = alpha.to_numpy()
        self.moments = features.uninformative(len(alpha))
        if self.count:
            ratios = self.batch_ratios[self.unlabelled]
            self.moments, self.misfit = validation.compared(
                rows[self.unlabelled], ratios, prior, rng
            )
            self.p_value = self.misfit.p_value
        ess = None if quick else QUICK_ESS
        self.posterior = moment_posterior(self.moments, self.count, prior, alpha.index, ess, rng)
        self.warnings = [] if validation.has_signal else [_NO_SIGNAL]

    def ratios(self, rows: Array) -> Array:
        return self.validation.calibrator.ratios(rows)

    def _held_out(self) -> Array:
        return self.validation.held_out_ratios

    def predict(self, rows: Array) -> Array:
        return self.corrected(self.ratios(rows), self.posterior["theta"].values)

    def predict_batch(self) -> Array:
        return self.corrected(self.batch_ratios, self.posterior["theta"].values)

    def realised(self, rng: np.random.Generator) -> Array:
        return self.posterior["batch"].values * self.count

    def model(self) -> "pm.Model":
        from ..models.shift_moments import moment_model

        return moment_model(
            self.moments.mean, known=self.moments, count=self.count, alpha=self.alpha
        )


class HardLabels(ValidatedFit):
    """The confusion-matrix model."""

    title = "from predicted labels"

    def __init__(
        self,
        validation: ValidationSet,
        rows: Array,
        unlabelled: Array,
        alpha: pd.Series,
        rng: np.random.Generator,
        quick: bool,
    ) -> None:
        super().__init__(validation, rows, unlabelled, alpha, quick)
        batch = rows[self.unlabelled]
        self.counts = batch.sum(axis=0)
        self.posterior = confusion_posterior(
            self.counts, validation.confusion, alpha.to_numpy(), alpha.index, QUICK_ESS, rng
        )
        joint = self.posterior["theta"].values[..., None] * self.posterior["rates"].values
        #: `(draw, predicted label, true class)` probabilities, and their mean over the draws.
        self.given_prediction = np.swapaxes(joint / joint.sum(axis=1, keepdims=True), 1, 2)
        self.correction = self.given_prediction.mean(axis=0)
        self.warnings = self._validation_warnings()
        if self.count:
            checked = batch[features.checked_rows(self.count, rng)]
            start = self.posterior["theta"].mean()
            self.misfit = features.misfit(
                checked, validation.probabilities, validation.labels, start
            )
            self.p_value = self.misfit.p_value

    def _validation_warnings(self) -> list[str]:
        validation = self.validation
        k = len(self.alpha)
        sizes = validation.confusion.sum(axis=1)
        one_hot = np.eye(k)[validation.labels]
        predicted = validation.probabilities.argmax(axis=1)
        # Each item's ratios, from the confusion matrix without that item.
        held_out = (validation.confusion.T[predicted] - one_hot + 1) / (sizes - one_hot + k)
        found = [] if features.has_signal(held_out, validation.labels) else [_NO_SIGNAL]
        if sizes.min() < _ITEMS_PER_ERROR_RATE * k:
            found.append(
                f"A class has only {sizes.min():.0f} validation items, so the flat prior on its "
                f"{k} error rates weighs heavily and biases the proportions. Give more "
                "items, or the classifier's probabilities."
            )
        return found

    def ratios(self, rows: Array) -> Array:
        return rows @ self.validation.error_rates.T

    def _held_out(self) -> Array:
        return self.ratios(self.validation.probabilities)

    def predict(self, rows: Array) -> Array:
        """An item whose probabilities are not all 0 or 1 gets a mixture of the labels' results."""
        return rows @ self.correction

    def predict_batch(self) -> Array:
        return self.predict(self.rows)

    def realised(self, rng: np.random.Generator) -> Array:
        return rng.multinomial(self.counts.astype(int), self.given_prediction).sum(axis=1)

    def confusions(self, decided: Array, costs: pd.DataFrame, rng: np.random.Generator) -> Array:
        by_label = rng.multinomial(self.counts.astype(int), self.given_prediction)
        return by_label.swapaxes(1, 2) @ np.eye(costs.shape[1])[cheapest(self.correction, costs)]

    def model(self) -> "pm.Model":
        from ..models.shift_confusion import prior_shift_confusion

        classes = self.alpha.index
        table = pd.DataFrame(self.validation.confusion, classes, classes)
        return prior_shift_confusion(pd.Series(self.counts, classes), table, alpha=self.alpha)


def _prior_variance(alpha: Array) -> Array:
    mean = alpha / alpha.sum()
    return mean * (1 - mean) / (alpha.sum() + 1)
