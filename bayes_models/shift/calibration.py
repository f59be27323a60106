"""Calibrates a classifier's probabilities on labelled items, to give likelihood ratios.

It is a multinomial logistic regression, in which each class's score is piecewise linear in
asinh(logit / 2) of its probability. A normal prior shrinks the classes towards common slopes.
With more than two classes, `joint_calibration` may follow.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from ..arrays import Array, blocks
from .joint_calibration import JointStage, fit_joint, most_items

_KNOTS = np.array([-7, -3, -2, -1.2, -0.5, 0.5, 1.2, 2, 3, 7])
_TERMS = len(_KNOTS)
_MOST_ITEMS = 20_000

# Prior sds: of the common slope, its change at a knot, a class's departure and its intercept.
_SLOPE, _SLOPE_CHANGE, _DEPARTURE, _INTERCEPT = 3.0, 1.0, 0.25, 10.0


@dataclass(frozen=True, eq=False)
class Calibrator:
    """`weights` has a row per class. `proportions` are the classes' among the fitted items."""

    weights: Array
    proportions: Array
    joint: JointStage | None = None

    def ratios(self, probabilities: Array) -> Array:
        """Each item's likelihood under each class, up to a factor for the item."""
        result = np.empty(probabilities.shape)
        for block in blocks(len(result), 1024):
            logs = np.einsum("ikj,kj->ik", _features(probabilities[block]), self.weights)
            if self.joint:
                logs = np.log(_softmax(logs)) + self.joint(scores(probabilities[block]))
            result[block] = _softmax(logs) / self.proportions
        return result


def calibrate(probabilities: Array, labels: Array) -> tuple[Calibrator, Array]:
    """The fit, and each item's ratios as a fit without that item would give them."""
    calibration, held_out = _by_own_scores(probabilities, labels)
    if not (most := most_items(probabilities.shape[1])):
        return calibration, held_out
    fitted, each = _balanced(probabilities, labels, most), scores(probabilities)
    offsets = np.log(held_out * np.bincount(labels[fitted]))
    if not (found := fit_joint(each[fitted], offsets[fitted], labels[fitted])):
        return calibration, held_out
    added = found[0](each)
    added[fitted] = found[1]
    held_out = (
        _softmax(np.log(held_out * calibration.proportions) + added) / calibration.proportions
    )
    return replace(calibration, joint=found[0]), held_out


def _by_own_scores(probabilities: Array, labels: Array) -> tuple[Calibrator, Array]:
    k = probabilities.shape[1]
    fitted = _balanced(probabilities, labels, _MOST_ITEMS // k)
    features, truth = _features(probabilities[fitted]), np.eye(k)[labels[fitted]]
    proportions, precision = truth.mean(axis=0), _prior_precision(k)
    # At these weights the classifier is about right as it is. Of two classes, each gives half.
    prior = np.tile(np.append(np.full(_TERMS - 1, 1.0 if k == 2 else 2.0), 0), (k, 1))

    def objective(weights: Array) -> tuple[float, Array]:
        logs = special.log_softmax(np.einsum("ikj,kj->ik", features, weights), axis=1)
        gap = (weights - prior).ravel()
        return float((logs * truth).sum() - gap @ precision @ gap / 2), logs

    weights = np.zeros(prior.shape)
    weights[:, -1] = np.log(proportions)
    logp, logs = objective(weights)
    by_class = np.moveaxis(features, 1, 0)
    # Damped Newton steps. Their last inverse serves the leave-one-out step below.
    for _ in range(100):
        predicted = np.exp(logs)
        gradient = np.einsum("ik,ikj->kj", truth - predicted, features).ravel()
        gradient -= precision @ (weights - prior).ravel()
        weighted = features * predicted[..., None]
        flat = weighted.reshape(len(truth), -1)
        information = linalg.block_diag(*(weighted.transpose(1, 2, 0) @ by_class)) - flat.T @ flat
        inverse = np.linalg.inv(information + precision)
        step = (inverse @ gradient).reshape(weights.shape)
        if gradient @ step.ravel() < 1e-3:
            break
        while (trial := objective(weights + step))[0] < logp:
            step /= 2
        weights, (logp, logs) = weights + step, trial

    # Approximate leave-one-out: one Newton step removes an item's influence on its scores.
    steps = (features * (truth - predicted)[..., None]).reshape(len(truth), -1) @ inverse
    influence = np.einsum("ikj,ikj->ik", features, steps.reshape(features.shape))
    calibration = Calibrator(weights, proportions)
    held_out = np.empty(probabilities.shape)
    held_out[~fitted] = calibration.ratios(probabilities[~fitted])
    held_out[fitted] = _softmax(logs - influence) / proportions
    return calibration, held_out


def logits(probabilities: Array) -> Array:
    """Log odds that keep the digits of the others' probabilities, where one is nearly 1."""
    others = probabilities @ (1 - np.eye(probabilities.shape[1]))
    return np.log((probabilities + 1e-300) / (others + 1e-300))


def scores(probabilities: Array) -> Array:
    """The log odds, with the extremes drawn in."""
    return np.arcsinh(logits(probabilities) / 2)


def _features(probabilities: Array) -> Array:
    """`(item, class, term)`: the distance from zero along each linear segment, then 1."""
    z = scores(probabilities)
    result = np.ones((_TERMS, *z.shape))
    for row, low, high in zip(result, _KNOTS[:-1], _KNOTS[1:], strict=False):
        np.clip(z, low, high, out=row)
        row -= np.clip(0, low, high)
        # The outer segments are long and mostly empty, and so they count for less.
        row /= max(1, high - low)
    return np.ascontiguousarray(np.moveaxis(result, 0, -1))


def _prior_precision(classes: int) -> Array:
    steps = np.abs(np.subtract.outer(*[np.arange(_TERMS - 1)] * 2))
    common = linalg.block_diag(_SLOPE**2 * (1 - (_SLOPE_CHANGE / _SLOPE) ** 2 / 2) ** steps, 0)
    separate = np.diag([*[_DEPARTURE**2] * (_TERMS - 1), _INTERCEPT**2])
    return np.linalg.inv(
        np.kron(np.ones((classes, classes)), common) + np.kron(np.eye(classes), separate)
    )


def _softmax(logs: Array) -> Array:
    # No class is ruled out, since no validation set could show that.
    return special.softmax(logs, axis=1) + 1e-9


def _balanced(probabilities: Array, labels: Array, most: int) -> Array:
    """Which items to fit: all of a class, or `most` of them spread evenly by their probability."""
    chosen = np.zeros(len(labels), dtype=bool)
    for k in range(probabilities.shape[1]):
        rows = np.flatnonzero(labels == k)
        ranks = np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)
        chosen[rows[np.argsort(probabilities[rows, k])[ranks]]] = True
    return chosen
