"""A second stage of calibration, in which each class reads the scores of all the classes.

It is a multinomial ridge regression on linear splines of those scores, with the first stage as its
offset. The penalty, and whether to use it at all, are chosen by the leave-one-out log loss.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, special

from ..arrays import Array, slices
from ..numerics.optimize.newton import NewtonStep, damped_newton

#: The weights' prior sds that are tried, from the stiffest fit to the most flexible.
_PRIOR_SDS = (0.15, 0.5, 1.5)
#: A Newton step costs about the items times the square of the weights. These limits on the splines'
#: weights, on that product and on the items bound the time of the fit.
_MOST_WEIGHTS = 450
_MOST_WORK = 4e8
_MOST_ITEMS = 12_000
#: The most segments in a score's spline, about as many as the first stage has.
_MOST_SEGMENTS = 8
#: Tied scores can make two knots equal, so a segment is taken to be at least this long.
_SHORTEST_SEGMENT = 1e-6
#: The basis's constant column. All weights share one prior, so this widens the intercept's.
_CONSTANT = 3

#: The gain in the held-out log-likelihood that justifies a second stage. A small one may be chance.
_LEAST_GAIN = 4
#: The further gain that justifies a more flexible second stage than the best so far.
_FURTHER_GAIN = 1
#: A fit that falls this far short of the gain needed is overfitting, and a looser prior would too.
_HOPELESS_SHORTFALL = 12

#: A fit ends at this Newton decrement. The 0.01 nats left to gain cannot alter those choices.
_TOLERANCE = 0.02
#: The log posterior is concave, and Newton's method needs far fewer steps than this.
_MOST_STEPS = 50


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
    segments = _segments(classes)
    # With two classes, one score fixes the other, so a second stage has nothing new to read.
    if classes <= 2 or not segments:
        return 0
    weights = classes * (1 + classes * segments)
    return int(min(_MOST_WORK / weights**2, _MOST_ITEMS) / classes)


def _segments(classes: int) -> int:
    return min(_MOST_WEIGHTS // classes**2, _MOST_SEGMENTS)


def fit_joint(scores: Array, offsets: Array, labels: Array) -> tuple[JointStage, Array] | None:
    """The stage, and what it adds for each item when fitted without that item; or `None`."""
    k = scores.shape[1]
    knots = np.quantile(scores, np.linspace(0, 1, _segments(k) + 1), axis=0)
    basis = _basis(scores, knots)
    truth = np.eye(k)[labels]

    def log_likelihood(logs: Array) -> float:
        return (special.log_softmax(logs, axis=1) * truth).sum()

    best = None
    needed = log_likelihood(offsets) + _LEAST_GAIN
    weights = np.zeros((k, basis.shape[1]))
    for sd in _PRIOR_SDS:
        start = _RidgeFit(basis, offsets, truth, sd, weights)
        fit = damped_newton(start, tolerance=_TOLERANCE, most_steps=_MOST_STEPS).iterate
        weights = fit.weights
        added = fit.left_out_additions()
        value = log_likelihood(offsets + added)
        if value < needed - _HOPELESS_SHORTFALL:
            break
        if value > needed:
            best = JointStage(knots, weights), added
            needed = value + _FURTHER_GAIN
    return best


def _basis(scores: Array, knots: Array) -> Array:
    """How far along each segment each score is, from −1/2 to 1/2, and a constant."""
    along = (scores[:, None] - knots[:-1]) / np.maximum(np.diff(knots, axis=0), _SHORTEST_SEGMENT)
    centred = along.clip(0, 1).reshape(len(scores), -1) - 0.5
    return np.column_stack([centred, np.full(len(scores), _CONSTANT)])


@dataclass(frozen=True, eq=False)
class _RidgeFit:
    """The regression at some `weights`, each of which has a Normal(0, `sd`) prior."""

    basis: Array
    offsets: Array
    truth: Array
    sd: float
    weights: Array

    @cached_property
    def logs(self) -> Array:
        """Each item's log probability of each class."""
        return special.log_softmax(self.offsets + self.basis @ self.weights.T, axis=1)

    @cached_property
    def predicted(self) -> Array:
        return np.exp(self.logs)

    @cached_property
    def value(self) -> float:
        """The log posterior, but for a constant."""
        return float((self.logs * self.truth).sum() - (self.weights**2).sum() / (2 * self.sd**2))

    @cached_property
    def factor(self) -> tuple[Array, bool]:
        """The Cholesky factor of the curvature, Σᵢ (diag(pᵢ) − pᵢ pᵢᵀ) ⊗ bᵢ bᵢᵀ + I / sd²."""
        k, size = self.weights.shape
        weighted = (self.predicted[:, :, None] * self.basis[:, None]).reshape(len(self.basis), -1)
        by_class = (self.basis.T @ weighted).reshape(size, k, size).swapaxes(0, 1)
        information = linalg.block_diag(*by_class) - weighted.T @ weighted
        return linalg.cho_factor(information + np.eye(k * size) / self.sd**2)

    def newton_step(self) -> NewtonStep:
        residuals = self.truth - self.predicted
        gradient = (residuals.T @ self.basis - self.weights / self.sd**2).ravel()
        step = linalg.cho_solve(self.factor, gradient)
        return NewtonStep(step.reshape(self.weights.shape), gradient @ step)

    def moved(self, change: Array) -> Self:
        return replace(self, weights=self.weights + change)

    def left_out_additions(self) -> Array:
        """What the stage adds for each item, after a Newton step on the fit without that item.

        The step changes it by −L (I − V L)⁻¹ (truth − p). Here V = diag(p) − p pᵀ, and the
        leverage L is the posterior covariance of what is added.
        """
        k, size = self.weights.shape
        covariance = linalg.cho_solve(self.factor, np.eye(k * size)).reshape(k, size, k * size)
        added = self.basis @ self.weights.T
        for at in slices(len(added), 512):
            p = self.predicted[at]
            rows = self.basis[at]
            leverage = np.einsum("kilf,if->ikl", (rows @ covariance).reshape(k, -1, k, size), rows)
            variance = p[:, :, None] * (np.eye(k) - p[:, None])
            residual = (self.truth[at] - p)[..., None]
            left_out_residual = np.linalg.solve(np.eye(k) - variance @ leverage, residual)
            added[at] -= (leverage @ left_out_residual)[..., 0]
        return added
