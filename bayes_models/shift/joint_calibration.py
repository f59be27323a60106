"""A second stage of calibration, in which each class reads the scores of all the classes.

It is a multinomial ridge regression on linear splines of those scores, with the first stage as its
offset. The penalty, and whether to use it at all, are chosen by the leave-one-out log loss.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from ..arrays import Array, blocks

_PRIOR_SDS = (0.15, 0.5, 1.5)
#: The fit takes about the items times the square of this.
_MOST_WEIGHTS, _MOST_WORK = 450, 4e8
#: The gain in the held-out log-likelihood that justifies a more flexible fit.
_LEAST_GAIN = 4


@dataclass(frozen=True, eq=False)
class JointStage:
    """`knots` has a column for each class's score, and `weights` a row for each class."""

    knots: Array
    weights: Array

    def __call__(self, scores: Array) -> Array:
        """What it adds to each class's log probability."""
        return _basis(scores, self.knots) @ self.weights.T


def most_items(classes: int) -> int:
    """How many items of each class can be fitted. With very many classes, none."""
    size = classes * (1 + classes * _segments(classes))
    return (
        int(min(_MOST_WORK / size**2, 12_000) / classes)
        if classes > 2 and _segments(classes)
        else 0
    )


def _segments(classes: int) -> int:
    return min(_MOST_WEIGHTS // classes**2, 8)


def fit_joint(scores: Array, offsets: Array, labels: Array) -> tuple[JointStage, Array] | None:
    """The stage, and what it adds for each item when fitted without that item; or `None`."""
    k = scores.shape[1]
    knots = np.quantile(scores, np.linspace(0, 1, _segments(k) + 1), axis=0)
    basis, truth = _basis(scores, knots), np.eye(k)[labels]
    best, weights = None, np.zeros((k, basis.shape[1]))
    needed = (special.log_softmax(offsets, axis=1) * truth).sum() + _LEAST_GAIN
    for sd in _PRIOR_SDS:
        weights, added = _fit(basis, offsets, truth, sd, weights)
        value = (special.log_softmax(offsets + added, axis=1) * truth).sum()
        if value < needed - 3 * _LEAST_GAIN:
            break
        if value > needed:
            best, needed = (JointStage(knots, weights), added), value + 1
    return best


def _basis(scores: Array, knots: Array) -> Array:
    """How far along each segment each score is, from −1/2 to 1/2, and a constant."""
    along = (scores[:, None] - knots[:-1]) / np.maximum(np.diff(knots, axis=0), 1e-6)
    return np.column_stack(
        [along.clip(0, 1).reshape(len(scores), -1) - 0.5, np.full(len(scores), 3)]
    )


def _fit(
    basis: Array, offsets: Array, truth: Array, sd: float, weights: Array
) -> tuple[Array, Array]:
    (count, size), k = basis.shape, truth.shape[1]

    def objective(weights: Array) -> tuple[float, Array]:
        logs = special.log_softmax(offsets + basis @ weights.T, axis=1)
        return float((logs * truth).sum() - (weights**2).sum() / (2 * sd**2)), np.exp(logs)

    value, predicted = objective(weights)
    for _ in range(50):
        weighted = predicted[:, :, None] * basis[:, None]
        flat = weighted.reshape(count, -1)
        information = linalg.block_diag(*(basis.T @ flat).reshape(size, k, size).swapaxes(0, 1))
        factor = linalg.cho_factor(information - flat.T @ flat + np.eye(k * size) / sd**2)
        gradient = ((truth - predicted).T @ basis - weights / sd**2).ravel()
        step = linalg.cho_solve(factor, gradient).reshape(weights.shape)
        if gradient @ step.ravel() < 0.02:
            break
        while (trial := objective(weights + step))[0] < value:
            step /= 2
        weights, (value, predicted) = weights + step, trial

    # Approximate leave-one-out: a Newton step on the objective without the item.
    inverse = linalg.cho_solve(factor, np.eye(k * size)).reshape(k, size, k * size)
    added = basis @ weights.T
    for at in blocks(count, 512):
        p, rows = predicted[at], basis[at]
        leverage = np.einsum("kilf,if->ikl", (rows @ inverse).reshape(k, -1, k, size), rows)
        variance = p[:, :, None] * (np.eye(k) - p[:, None])
        residual = np.linalg.solve(np.eye(k) - variance @ leverage, (truth[at] - p)[..., None])
        added[at] -= (leverage @ residual)[..., 0]
    return weights, added
