"""Moments of a batch and a validation set, and a test that the batch is a mixture of classes."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special

from ..arrays import Array
from ..exact.shift.moments import Moments
from ..exact.shift.monte_carlo import Items
from .calibration import scores

_MOST_CHECKED = 20_000


def corrected(ratios: Array, proportions: Array) -> Array:
    """Each item's class probabilities under these proportions."""
    return ratios * proportions / (ratios @ proportions)[:, None]


def pilot_estimate(ratios: Array, alpha: Array) -> Array:
    """A first estimate. Near the truth the features lose nothing, and far from it only width."""
    return 0.9 * Items(ratios).peak(alpha)[0] + 0.1 / len(alpha)


def moments_of(batch: Array, validation: Array, labels: Array) -> Moments:
    """The moments of class probabilities, less the last, which the others fix.

    Each class gains one pseudo-observation, spread over the simplex's corners, for the mistakes
    that its validation items happen not to show.
    """
    k = batch.shape[1]
    means, covariances, sizes = [], [], np.bincount(labels) + 1
    for label, size in enumerate(sizes):
        rows = validation[labels == label]
        means.append((rows.sum(axis=0) + 1 / k) / size)
        centred, corners = rows - means[-1], np.eye(k) - means[-1]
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
    return bool(np.log(gains).sum() > 1.5)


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
        return cls(values.mean(axis=0), values.std(axis=0) + 0.01)

    def __call__(self, probabilities: Array) -> Array:
        levels = special.ndtr((_scores(probabilities) - self.centre) / self.scale)
        sure, each = 2 * levels[:, 0] - 1, levels[:, 1:]
        shape = special.eval_legendre(np.arange(1, 4), sure[:, None])
        return np.hstack([shape, each]) if each.shape[1] <= 20 else shape


def _scores(probabilities: Array) -> Array:
    each = scores(probabilities)
    return np.column_stack([each.max(axis=1), each[:, : 1 if each.shape[1] == 2 else None]])


class Misfit(NamedTuple):
    """An F statistic, and its p-value."""

    statistic: float = 1.0
    p_value: float = 1.0


def checked_rows(count: int, rng: np.random.Generator) -> Array:
    """The items of a batch that the check looks at."""
    return (
        rng.choice(count, _MOST_CHECKED, replace=False)
        if count > _MOST_CHECKED
        else np.arange(count)
    )


def misfit(batch: Array, validation: Array, labels: Array, start: Array) -> Misfit:
    """How far the features' means are from every mixture of the classes' means.

    It is a minimum-distance test with Hotelling's allowance for estimated covariances.
    """
    pooled = np.vstack([batch, validation])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(pooled.T)))
    whiten = axes[:, variances > 1e-9] / np.sqrt(variances[variances > 1e-9])
    if not whiten.size:
        return Misfit()
    size, sizes = whiten.shape[1], np.bincount(labels)
    groups = [validation[labels == k] @ whiten for k in range(len(sizes))]
    means = np.array([group.mean(axis=0) for group in groups])
    # Pseudo-observations allow for what a small class has not shown: two as scattered as all the
    # data, and one whose features do not move together, as an outlier's do not.
    unseen = 2 * np.eye(size) + (whiten.T * pooled.var(axis=0)) @ whiten
    spreads = np.array(
        [((g - m).T @ (g - m) + unseen) / (len(g) + 1) for g, m in zip(groups, means, strict=True)]
    )
    gaps, proportions = means - batch.mean(axis=0) @ whiten, start
    for _ in range(4):
        weights = proportions / len(batch) + proportions**2 / sizes
        # The batch's rare items count too, whether or not validation saw their like.
        covariance = np.tensordot(weights, spreads, axes=1) + np.eye(size) / len(batch) ** 2
        scaled = np.linalg.solve(np.linalg.cholesky(covariance), gaps.T)
        # The nearest point of a convex hull, as a least-squares problem with bounds.
        found = optimize.nnls(np.vstack([scaled, np.ones(len(sizes))]), np.eye(size + 1)[-1])[0]
        proportions = found / found.sum()
    distance, free = np.sum((scaled @ proportions) ** 2), size + 1 - np.count_nonzero(proportions)
    known = weights.sum() ** 2 / np.sum(weights**2 / (sizes + 1))
    if free < 1:
        return Misfit()
    rest = max(known - size + 1, known / 2)
    statistic = float(distance / free * rest / known)
    return Misfit(statistic, float(special.fdtrc(free, rest, statistic)))
