"""Three estimators of class proportions: from exact probabilities, calibrated ones, or labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..distributions import Posterior
from ..errors import Message
from ..exact.shift.confusion import confusion_posterior
from ..exact.shift.moments import Moments, moment_posterior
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


@dataclass(frozen=True, eq=False)
class Fit:
    """What a route found.

    `predict` corrects rows of probabilities. `realised` draws the class counts of the unlabelled
    items, and `model` builds the PyMC model.
    """

    title: str
    posterior: Posterior
    predict: Callable[[Array], Array]
    realised: Callable[[np.random.Generator], Array]
    model: Callable[[], Any]
    warnings: list[str]
    p_value: float | None = None


def trusted(
    probabilities: Array, known: Array, train: Array, alpha: pd.Series, rng: np.random.Generator
) -> Fit:
    """The probabilities are taken as exact. An item with a `known` class is certain of it."""
    k = len(alpha)
    ratios, prior = probabilities / train, alpha.to_numpy()
    ratios[known >= 0] = np.eye(k)[known[known >= 0]] / train
    if k == 2:
        posterior = by_quadrature(ratios, prior, alpha.index)
        nodes, weights = posterior["theta"].parts[0].curve.rule()
        draws = np.exp(-np.logaddexp(0, np.outer(nodes.clip(-300, 300), [-1, 1])))
    else:
        found = draw_proportions(ratios, prior, QUICK_ESS * (3 if k < 5 else 1), rng)
        posterior = proportions_posterior(ratios, prior, found, alpha.index)
        draws, weights = found.points, None
    warnings: list[str] = [
        Message(
            "Without {validation}, the probabilities are trusted as exact. Few classifiers deserve "
            "that, and the intervals are then too narrow or off centre. Pass {validation}: the "
            "probabilities and labels of some held-out items."
        )
    ]
    if np.all(posterior["theta"].var() > 0.8 * _prior_variance(prior)):
        warnings.append(
            "The batch has next to no signal, so the proportions stay near their prior."
        )
    return Fit(
        "probabilities taken as exact",
        posterior,
        partial(_predict, partial(np.multiply, 1 / train), draws, weights),
        partial(_simulate_classes, ratios, known < 0, posterior),
        partial(_trusted_model, ratios, train, alpha),
        warnings,
    )


def calibrated(data: Validated, batch: Array, alpha: pd.Series, rng: np.random.Generator) -> Fit:
    """The moment model, on calibrated probabilities."""
    calibration, held_out = calibrate(data.probabilities, data.labels)
    prior, p_value = alpha.to_numpy(), None
    signal = features.has_signal(held_out, data.labels)
    moments = features.uninformative(len(prior))
    if len(batch):
        ratios = calibration.ratios(batch)
        pilot = features.pilot_estimate(ratios, prior)
        new, held = features.corrected(ratios, pilot), features.corrected(held_out, pilot)
        if signal:
            moments = features.moments_of(new, held, data.labels)
        rows = features.checked_rows(len(batch), rng)
        p_value = features.calibrated_p_value(
            batch[rows], data.probabilities, new[rows], held, data.labels, pilot
        )
    posterior = moment_posterior(moments, len(batch), prior, alpha.index, QUICK_ESS, rng)
    warnings = [_NO_SIGNAL] * (not signal) + _misfit_warnings(p_value)
    return Fit(
        "calibrated on validation items",
        posterior,
        partial(_predict, calibration.ratios, posterior["theta"].values, None),
        partial(_scaled, posterior["batch"].values, len(batch)),
        partial(_moment_model, moments, len(batch), alpha),
        warnings,
        p_value,
    )


def hard_labels(data: Validated, batch: Array, alpha: pd.Series, rng: np.random.Generator) -> Fit:
    """The confusion-matrix model."""
    classes, counts = alpha.index, batch.sum(axis=0)
    confusion = np.eye(len(classes))[data.labels].T @ data.probabilities
    posterior = confusion_posterior(counts, confusion, alpha.to_numpy(), classes, QUICK_ESS, rng)
    joint = posterior["theta"].values[..., None] * posterior["rates"].values
    given_prediction = np.swapaxes(joint / joint.sum(axis=1, keepdims=True), 1, 2)

    sizes, p_value = confusion.sum(axis=1), None
    # Each item's ratios, from the confusion matrix without that item.
    predicted = data.probabilities.argmax(axis=1)
    one_hot = np.eye(len(classes))[data.labels]
    held_out = (confusion.T[predicted] - one_hot + 1) / (sizes - one_hot + len(classes))
    warnings = [_NO_SIGNAL] * (not features.has_signal(held_out, data.labels))
    if sizes.min() < 3 * len(classes):
        warnings.append(
            f"A class has only {sizes.min():.0f} validation items, so the flat prior on its "
            f"{len(classes)} error rates weighs heavily and biases the proportions. Give more "
            "items, or the classifier's probabilities."
        )
    if len(batch):
        rows, start = features.checked_rows(len(batch), rng), posterior["theta"].mean()
        p_value = features.mixture_p_value(batch[rows], data.probabilities, data.labels, start)
    return Fit(
        "from predicted labels",
        posterior,
        partial(_mapped, given_prediction.mean(axis=0)),
        partial(_split_predictions, counts, given_prediction),
        partial(_confusion_model, counts, confusion, alpha),
        warnings + _misfit_warnings(p_value),
        p_value,
    )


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


def _predict(
    to_ratios: Callable[[Array], Array], draws: Array, weights: Array | None, rows: Array
) -> Array:
    return averaged(to_ratios(rows), draws, weights)


def _mapped(table: Array, rows: Array) -> Array:
    """A row between 0 and 1, where all those fitted were saturated, mixes the labels' results."""
    return rows @ table


def _scaled(proportions: Array, count: int, rng: np.random.Generator) -> Array:
    return proportions * count


def _split_predictions(counts: Array, probabilities: Array, rng: np.random.Generator) -> Array:
    return rng.multinomial(counts.astype(int), probabilities).sum(axis=1)


def _simulate_classes(
    ratios: Array, unknown: Array, posterior: Posterior, rng: np.random.Generator
) -> Array:
    """Draw the class of the 2,000 most influential items. The counts of any others are normal."""
    draws, ratios = posterior.draw(2000, 1, rng)["theta"][0] + 1e-300, ratios[unknown]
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
        noise = rng.multivariate_normal(0 * centre, covariance, len(draws), check_valid="ignore")
        mean = draws * (gradient - (draws - centre) @ information)
        more = np.maximum(mean + noise * np.sqrt(draws / centre), 0)
        counts += np.round(more * len(rest) / more.sum(axis=1, keepdims=True))
    return counts


# These import PyMC only when a result's `model()` is called.


def _trusted_model(ratios: Array, train: Array, alpha: pd.Series) -> Any:
    from ..models.shift import prior_shift

    table = pd.DataFrame(ratios * train, columns=alpha.index)
    return prior_shift(table, train_prior=train, alpha=alpha)


def _moment_model(moments: Moments, count: int, alpha: pd.Series) -> Any:
    from ..models.shift_moments import moment_model

    return moment_model(moments.mean, known=moments, count=count, alpha=alpha)


def _confusion_model(counts: Array, confusion: Array, alpha: pd.Series) -> Any:
    from ..models.shift_confusion import prior_shift_confusion

    classes = alpha.index
    table = pd.DataFrame(confusion, classes, classes)
    return prior_shift_confusion(pd.Series(counts, classes), table, alpha=alpha)
