"""Calibrates a classifier's probabilities on labelled items, to give likelihood ratios.

It is a multinomial logistic regression, in which each class's score is piecewise linear in
asinh(logit / 2) of its probability. A normal prior shrinks the classes towards common slopes.
With more than two classes, `joint_calibration` may follow.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, special

from ..arrays import Array, slices
from ..numerics.optimize.newton import NewtonStep, damped_newton
from .joint_calibration import JointStage, fit_joint, most_items

#: The ends of the linear segments, in asinh(logit / 2). They are closest where most probabilities
#: lie, and the last, a logit of about 1,100, is beyond any that a double can give.
_KNOTS = np.array([-7, -3, -2, -1.2, -0.5, 0.5, 1.2, 2, 3, 7])
#: A slope for each segment, and an intercept.
_TERMS = len(_KNOTS)
#: At most this many items are fitted, which bounds the time. The rest are simply held out.
_MOST_ITEMS = 20_000

# The prior's sds. A classifier that is right as it is has slopes of about two.
#: Of a slope that all the classes share. It is wide, since a classifier may be far too confident.
_SLOPE_SD = 3.0
#: Of that slope's change at a knot, which keeps the curve smooth where items are few.
_SLOPE_CHANGE_SD = 1.0
#: Of one class's departure from that slope, so that a small class follows the others.
_DEPARTURE_SD = 0.25
#: Of a class's intercept, which is all but free.
_INTERCEPT_SD = 10.0

#: The fit ends at this squared distance from the mode, in posterior sds, so within 0.03 sd.
_TOLERANCE = 1e-3
#: The log posterior is concave, and Newton's method needs far fewer steps than this.
_MOST_STEPS = 100
#: Is added to every calibrated probability. No validation set could rule a class out.
_LEAST_PROBABILITY = 1e-9


@dataclass(frozen=True, eq=False)
class Calibrator:
    """`weights` has a row per class. `proportions` are the classes' among the fitted items."""

    weights: Array
    proportions: Array
    joint: JointStage | None = None

    def ratios(self, probabilities: Array) -> Array:
        """Each item's likelihood under each class, up to a factor for the item."""
        result = np.empty(probabilities.shape)
        for block in slices(len(result), 1024):
            logs = np.einsum("ikj,kj->ik", _features(probabilities[block]), self.weights)
            if self.joint:
                logs = np.log(_softmax(logs)) + self.joint(scores(probabilities[block]))
            result[block] = _softmax(logs) / self.proportions
        return result


def calibrate(probabilities: Array, labels: Array) -> tuple[Calibrator, Array]:
    """The fit, and each item's ratios as a fit without that item would give them."""
    calibration, held_out = _by_own_scores(probabilities, labels)
    most = most_items(probabilities.shape[1])
    if not most:
        return calibration, held_out
    fitted = _balanced(probabilities, labels, most)
    all_scores = scores(probabilities)
    offsets = np.log(held_out * np.bincount(labels[fitted]))
    found = fit_joint(all_scores[fitted], offsets[fitted], labels[fitted])
    if found is None:
        return calibration, held_out
    stage, added_when_left_out = found
    added = stage(all_scores)
    added[fitted] = added_when_left_out
    logs = np.log(held_out * calibration.proportions) + added
    return replace(calibration, joint=stage), _softmax(logs) / calibration.proportions


def _by_own_scores(probabilities: Array, labels: Array) -> tuple[Calibrator, Array]:
    """The first stage, in which each class reads only its own score."""
    k = probabilities.shape[1]
    fitted = _balanced(probabilities, labels, _MOST_ITEMS // k)
    truth = np.eye(k)[labels[fitted]]
    proportions = truth.mean(axis=0)
    # At these weights the classifier is about right as it is. Of two classes, each gives half.
    slope = 1.0 if k == 2 else 2.0
    prior_mean = np.tile(np.append(np.full(_TERMS - 1, slope), 0), (k, 1))
    weights = np.zeros(prior_mean.shape)
    weights[:, -1] = np.log(proportions)
    start = _LogisticFit(
        _features(probabilities[fitted]), truth, prior_mean, _prior_precision(k), weights
    )
    fit = damped_newton(start, tolerance=_TOLERANCE, most_steps=_MOST_STEPS).iterate

    calibration = Calibrator(fit.weights, proportions)
    held_out = np.empty(probabilities.shape)
    held_out[~fitted] = calibration.ratios(probabilities[~fitted])
    held_out[fitted] = _softmax(fit.left_out_logs()) / proportions
    return calibration, held_out


@dataclass(frozen=True, eq=False)
class _LogisticFit:
    """The regression at some `weights`. `truth` has a one-hot row for each item."""

    features: Array
    truth: Array
    prior_mean: Array
    prior_precision: Array
    weights: Array

    @cached_property
    def logs(self) -> Array:
        """Each item's log probability of each class."""
        return special.log_softmax(np.einsum("ikj,kj->ik", self.features, self.weights), axis=1)

    @cached_property
    def predicted(self) -> Array:
        return np.exp(self.logs)

    @cached_property
    def value(self) -> float:
        """The log posterior, but for a constant."""
        gap = (self.weights - self.prior_mean).ravel()
        return float((self.logs * self.truth).sum() - gap @ self.prior_precision @ gap / 2)

    @cached_property
    def covariance(self) -> Array:
        """The inverse of the prior's precision plus Σᵢ Xᵢᵀ (diag(pᵢ) − pᵢ pᵢᵀ) Xᵢ."""
        weighted = self.features * self.predicted[..., None]
        by_class = weighted.transpose(1, 2, 0) @ np.moveaxis(self.features, 1, 0)
        flat = weighted.reshape(len(self.truth), -1)
        return np.linalg.inv(linalg.block_diag(*by_class) - flat.T @ flat + self.prior_precision)

    def newton_step(self) -> NewtonStep:
        gradient = np.einsum("ik,ikj->kj", self.truth - self.predicted, self.features).ravel()
        gradient -= self.prior_precision @ (self.weights - self.prior_mean).ravel()
        step = self.covariance @ gradient
        return NewtonStep(step.reshape(self.weights.shape), gradient @ step)

    def moved(self, change: Array) -> Self:
        return replace(self, weights=self.weights + change)

    def left_out_logs(self) -> Array:
        """`logs`, unnormalised, after one Newton step that removes each item's own gradient."""
        gradients = self.features * (self.truth - self.predicted)[..., None]
        steps = gradients.reshape(len(self.truth), -1) @ self.covariance
        return self.logs - np.einsum("ikj,ikj->ik", self.features, steps.reshape(gradients.shape))


def logits(probabilities: Array) -> Array:
    """Log odds that keep the digits of the others' probabilities, where one is nearly 1."""
    others = probabilities @ (1 - np.eye(probabilities.shape[1]))
    return np.log((probabilities + 1e-300) / (others + 1e-300))


def scores(probabilities: Array) -> Array:
    """The log odds, on a scale that is linear near zero and logarithmic at the extremes."""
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
    """Of all the weights, by class and then by term. The common slopes are an autoregression."""
    lags = np.abs(np.subtract.outer(*[np.arange(_TERMS - 1)] * 2))
    correlation = 1 - (_SLOPE_CHANGE_SD / _SLOPE_SD) ** 2 / 2
    common = linalg.block_diag(_SLOPE_SD**2 * correlation**lags, 0)
    separate = np.diag([*[_DEPARTURE_SD**2] * (_TERMS - 1), _INTERCEPT_SD**2])
    return np.linalg.inv(
        np.kron(np.ones((classes, classes)), common) + np.kron(np.eye(classes), separate)
    )


def _softmax(logs: Array) -> Array:
    return special.softmax(logs, axis=1) + _LEAST_PROBABILITY


def _balanced(probabilities: Array, labels: Array, most: int) -> Array:
    """Which items to fit: all of a class, or `most` of them spread evenly by their probability."""
    chosen = np.zeros(len(labels), dtype=bool)
    for k in range(probabilities.shape[1]):
        rows = np.flatnonzero(labels == k)
        ranks = np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)
        chosen[rows[np.argsort(probabilities[rows, k])[ranks]]] = True
    return chosen
