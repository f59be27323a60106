"""Moments of a batch and a validation set, and a test that the batch is a mixture of classes."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special

from ..arrays import Array
from ..exact.shift.moments import Moments
from ..exact.shift.monte_carlo import Items
from .calibration import scores

#: The check looks at no more items of a batch than this, which bounds its time.
_MOST_CHECKED = 20_000
#: The pilot estimate is moved this far towards even proportions, so that no class's feature
#: vanishes because the class seems absent.
_EVEN_SHARE = 0.1
#: The gain in the held-out log-likelihood, in nats, that shows a signal. A useless classifier's
#: gain is negative on average, and seldom as large as this.
_LEAST_GAIN = 1.5
#: Is added to the sd of a score, so that a score that never varies is not divided by zero.
_LEAST_SCALE = 0.01
#: The degrees of the Legendre polynomials that describe the confidence: its level, spread and skew.
_SHAPE_DEGREES = np.arange(1, 4)
#: With more classes than this, their own scores are left out of the check. The covariance of so
#: many features would be poorly estimated.
_MOST_SCORES = 20
#: The features lie within ±1, so a direction with less variance than this is constant or redundant.
_LEAST_VARIANCE = 1e-9
#: The covariance depends on the proportions, so the nearest mixture is fitted this many times, each
#: with the covariance under the last.
_REFITS = 4


def corrected(ratios: Array, proportions: Array) -> Array:
    """Each item's class probabilities under these proportions."""
    return ratios * proportions / (ratios @ proportions)[:, None]


def pilot_estimate(ratios: Array, alpha: Array) -> Array:
    """The proportions under which the items' class probabilities serve as features.

    Near the truth those features lose no information. A poor pilot only widens the intervals.
    """
    mode, _ = Items(ratios).peak(alpha)
    return (1 - _EVEN_SHARE) * mode + _EVEN_SHARE / len(alpha)


def moments_of(batch: Array, validation: Array, labels: Array) -> Moments:
    """The moments of class probabilities, less the last, which the others fix.

    Each class gains one pseudo-observation, spread over the simplex's corners, for the mistakes
    that its validation items happen not to show.
    """
    k = batch.shape[1]
    sizes = np.bincount(labels) + 1
    means = []
    covariances = []
    for label, size in enumerate(sizes):
        rows = validation[labels == label]
        means.append((rows.sum(axis=0) + 1 / k) / size)
        centred = rows - means[-1]
        corners = np.eye(k) - means[-1]
        covariances.append((centred.T @ centred + corners.T @ corners / k) / size)
    spreads = np.array(covariances)[:, :-1, :-1]
    return Moments(
        batch.mean(axis=0)[:-1],
        np.array(means)[:, :-1],
        spreads / len(batch),
        spreads / sizes[:, None, None],
    )


def uninformative(classes: int) -> Moments:
    """Moments whose likelihood is the same for all proportions."""
    ones = np.ones((classes, 1, 1))
    return Moments(np.zeros(1), np.zeros((classes, 1)), ones, 0 * ones)


def has_signal(held_out: Array, labels: Array) -> bool:
    """Whether held-out likelihood ratios predict the labels clearly better than the base rates."""
    proportions = np.bincount(labels) / len(labels)
    gains = held_out[np.arange(len(labels)), labels] / (held_out @ proportions)
    return bool(np.log(gains).sum() > _LEAST_GAIN)


@dataclass(frozen=True, eq=False)
class ShapeFeatures:
    """Features that a change in the classes would move: of the confidence, and of each score.

    They are smooth, unlike ranks, so that rounding a much-repeated value changes nothing.
    """

    centre: Array
    scale: Array

    @classmethod
    def of(cls, validation: Array) -> Self:
        values = _scores(validation)
        return cls(values.mean(axis=0), values.std(axis=0) + _LEAST_SCALE)

    def __call__(self, probabilities: Array) -> Array:
        levels = special.ndtr((_scores(probabilities) - self.centre) / self.scale)
        confidence = 2 * levels[:, :1] - 1
        by_class = levels[:, 1:]
        shape = special.eval_legendre(_SHAPE_DEGREES, confidence)
        return np.hstack([shape, by_class]) if by_class.shape[1] <= _MOST_SCORES else shape


def _scores(probabilities: Array) -> Array:
    """Each item's highest score, and then its score for each class. Of two, one says it all."""
    by_class = scores(probabilities)
    distinct = by_class[:, :1] if by_class.shape[1] == 2 else by_class
    return np.column_stack([by_class.max(axis=1), distinct])


class Misfit(NamedTuple):
    """An F statistic, and its p-value."""

    statistic: float = 1.0
    p_value: float = 1.0


def checked_rows(count: int, rng: np.random.Generator) -> Array:
    """The items of a batch that the check looks at."""
    if count <= _MOST_CHECKED:
        return np.arange(count)
    return rng.choice(count, _MOST_CHECKED, replace=False)


def misfit(batch: Array, validation: Array, labels: Array, start: Array) -> Misfit:
    """How far the features' means are from every mixture of the classes' means.

    It is a minimum-distance test with Hotelling's allowance for estimated covariances. The squared
    Mahalanobis distance is to the nearest mixture, for which `start` is a guess.
    """
    pooled = np.vstack([batch, validation])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(pooled.T)))
    varying = variances > _LEAST_VARIANCE
    if not varying.any():
        return Misfit()
    whiten = axes[:, varying] / np.sqrt(variances[varying])
    size = whiten.shape[1]
    # Pseudo-observations allow for what a small class has not shown: two as scattered as all the
    # data, and one whose features do not move together, as an outlier's do not.
    unseen = 2 * np.eye(size) + (whiten.T * pooled.var(axis=0)) @ whiten
    means, spreads = _class_moments(validation @ whiten, labels, unseen)
    gaps = means - batch.mean(axis=0) @ whiten

    sizes = np.bincount(labels)
    proportions = start
    for _ in range(_REFITS):
        # Each class adds the noise of sampling the batch, and the error of its own mean.
        weights = proportions / len(batch) + proportions**2 / sizes
        # The batch's rare items count too, whether or not validation saw their like.
        covariance = np.tensordot(weights, spreads, axes=1) + np.eye(size) / len(batch) ** 2
        scaled = np.linalg.solve(np.linalg.cholesky(covariance), gaps.T)
        proportions = _nearest_mixture(scaled)

    distance = np.sum((scaled @ proportions) ** 2)
    df = size + 1 - np.count_nonzero(proportions)
    if df < 1:
        return Misfit()
    # The Welch-Satterthwaite degrees of freedom of the covariance. Hotelling's test loses one for
    # each further feature, but the pseudo-observations keep the covariance regular, so half stay.
    covariance_df = weights.sum() ** 2 / np.sum(weights**2 / (sizes + 1))
    residual_df = max(covariance_df - size + 1, covariance_df / 2)
    statistic = float(distance / df * residual_df / covariance_df)
    return Misfit(statistic, float(special.fdtrc(df, residual_df, statistic)))


def _class_moments(features: Array, labels: Array, unseen: Array) -> tuple[Array, Array]:
    """Each class's mean and covariance, with `unseen` added to its sum of squares."""
    means = []
    covariances = []
    for label in range(labels.max() + 1):
        rows = features[labels == label]
        means.append(rows.mean(axis=0))
        centred = rows - means[-1]
        covariances.append((centred.T @ centred + unseen) / (len(rows) + 1))
    return np.array(means), np.array(covariances)


def _nearest_mixture(columns: Array) -> Array:
    """The proportions p that minimise |columns @ p|.

    They are proportional to the non-negative x that minimises |columns @ x|² + (Σ x − 1)².
    """
    size, count = columns.shape
    x, _ = optimize.nnls(np.vstack([columns, np.ones(count)]), np.eye(size + 1)[-1])
    return x / x.sum()
