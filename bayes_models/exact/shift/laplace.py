"""The Laplace approximation to a posterior on the simplex, under a Dirichlet prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from ...arrays import Array
from ...numerics.optimize.newton import NewtonStep, damped_newton

#: The search ends at this squared distance from the mode, in sds, which is ample for a starting
#: point. It is scaled down with a pseudo-count below one, which flattens the density as much.
_TOLERANCE = 1e-3
#: A step changes no log-ratio by more than this, since the quadratic model fails further away.
_LONGEST_STEP = 3
#: So many of those steps reach a proportion of 1e-260.
_MOST_STEPS = 200


class TwiceDifferentiable(Protocol):
    """A log-likelihood of one vector of proportions."""

    def logp(self, proportions: Array) -> float: ...

    def derivatives(self, proportions: Array) -> tuple[Array, Array]:
        """The gradient, and the curvature: the Hessian's negative, or its expectation."""


def laplace_approximation(
    likelihood: TwiceDifferentiable, alpha: Array, start: Array | None = None
) -> tuple[Array, Array]:
    """The mode of Π θ^alpha × likelihood, and the posterior's approximate covariance.

    That is the density of the log-ratios of θ, so the mode is never on the boundary. The search is
    by Fisher scoring, since SciPy's optimisers cost several times as much for each batch.
    """
    theta = np.full(len(alpha), 1 / len(alpha)) if start is None else start
    mode = damped_newton(
        _SimplexPoint(likelihood, alpha, theta),
        tolerance=_TOLERANCE * min(alpha.min(), 1),
        most_steps=_MOST_STEPS,
    ).iterate
    _, curvature = mode.derivatives
    jacobian = np.diag(mode.theta) - np.outer(mode.theta, mode.theta)
    return mode.theta, jacobian @ np.linalg.solve(curvature, jacobian)


@dataclass(frozen=True, eq=False)
class _SimplexPoint:
    """A point θ = softmax(logits) of the search. Its steps are taken in the logits."""

    likelihood: TwiceDifferentiable
    alpha: Array
    theta: Array

    @cached_property
    def value(self) -> float:
        return self.likelihood.logp(self.theta) + self.alpha @ np.log(self.theta)

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """The gradient and the curvature in the logits, by d log θ / d logits = I − 1θᵀ."""
        theta = self.theta
        slope, by_theta = self.likelihood.derivatives(theta)
        gradient = slope * theta + self.alpha
        gradient -= gradient.sum() * theta
        centring = np.eye(len(theta)) - theta
        by_log_theta = by_theta * np.outer(theta, theta) + np.diag(self.alpha)
        curvature = centring.T @ by_log_theta @ centring
        # Adding a constant to the logits changes nothing, so that direction is given a curvature.
        curvature += np.trace(curvature) / len(theta) ** 2
        return gradient, curvature

    def newton_step(self) -> NewtonStep:
        gradient, curvature = self.derivatives
        step = np.linalg.solve(curvature, gradient)
        return NewtonStep(step / max(np.ptp(step) / _LONGEST_STEP, 1), float(gradient @ step))

    def moved(self, change: Array) -> Self:
        theta = self.theta * np.exp(change)
        return replace(self, theta=theta / theta.sum())
