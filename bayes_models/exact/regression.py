"""Conjugate linear regression, by a QR factorisation, which nearly collinear data needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

from .. import inputs
from ..arrays import Array, DataLike, Points
from ..distributions import Conditional, Posterior, Variable
from ..distributions.continuous import root_inverse_gamma, student_t
from ..distributions.posterior import Conjugacy, with_prior
from ..errors import InputError
from ..inputs.arguments import predictor_table
from ..inputs.values import Values, align, columns_like, read
from ..numerics.special import log_gamma_integral_ratio


def linear_regression(
    x: DataLike,
    y: DataLike,
    *,
    prior_scale: DataLike,
    alpha: float,
    beta: float,
    prior_mean: DataLike = 0,
) -> Posterior:
    """sigma² | data is inverse-gamma, and given sigma the coefficients are multivariate normal."""
    data = inputs.regression_data(x, y, prior_mean, prior_scale)
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    prior = _State(
        data.prior_mean,
        np.diag(1 / data.prior_scale),
        alpha,
        beta,
        data.x.labels[1],
        data.coefficients,
    )
    return _update(data.x.array, data.y.array, prior=prior)


@dataclass(frozen=True, eq=False)
class _State:
    """sigma² ~ InvGamma(shape, scale), with coefficients as in `_Coefficients`."""

    mean: Array
    root: Array
    shape: float
    scale: float
    predictors: pd.Index | None
    coefficients: pd.Index

    def design(self, x: Values) -> Array:
        columns = columns_like(x, self.predictors, len(self.mean) - 1)
        return np.column_stack([np.ones(len(columns)), columns])

    def student(self, design: Array, noise: float) -> Any:
        """Each row's combination of the coefficients, plus `noise` times a residual."""
        whitened = linalg.solve_triangular(self.root, design.T, trans="T", lower=True)
        spread = np.hypot(np.linalg.norm(whitened, axis=0), noise)
        return student_t(
            2 * self.shape, design @ self.mean, spread * np.sqrt(self.scale / self.shape)
        )

    def predictive(self, x: DataLike) -> Any:
        return self.student(self.design(predictor_table("x", x)), noise=1)

    def distribution(self) -> Posterior:
        coefficients = Variable(self.student(np.eye(len(self.mean)), 0), (self.coefficients,))
        sigma = root_inverse_gamma(self.shape, scale=np.sqrt(self.scale))
        return Posterior(
            {"coefficients": coefficients, "sigma": Variable(sigma)},
            [Conditional("sigma", sigma), _Coefficients(self.mean, self.root)],
            conjugacy=Conjugacy(_update, {"prior": self}, self.predictive),
        )


def _update(x: DataLike, y: DataLike, *, prior: _State) -> Posterior:
    table, responses = align(predictor_table("x", x), read("y", y, ndim=(1,)).finite())
    n = len(responses.array)

    # The prior is one more observation for each coefficient, and the rest is least squares.
    design = np.vstack([prior.design(table), prior.root])
    target = np.append(responses.array, prior.root @ prior.mean)
    mean, root, squares = _least_squares(design, target)
    state = replace(
        prior, mean=mean, root=root, shape=prior.shape + n / 2, scale=prior.scale + squares / 2
    )
    _require_resolved(state, design, target)
    log_evidence = (
        log_gamma_integral_ratio(prior.shape, prior.scale, n / 2, squares / 2)
        + np.log(np.diag(prior.root) / np.diag(root)).sum()
        - n * np.log(2 * np.pi) / 2
    )
    return with_prior(prior.distribution(), state.distribution(), log_evidence)


def _least_squares(design: Array, target: Array) -> tuple[Array, Array, float]:
    """The solution, a lower-triangular root of designᵀ design, and the residual sum of squares."""
    # Reversed columns give a lower-triangular root, so each coefficient follows the earlier ones.
    r = np.linalg.qr(np.column_stack([design[:, ::-1], target])).R
    root = r[:-1, :-1][::-1, ::-1]
    solution = linalg.solve_triangular(root, r[:-1, -1][::-1], lower=True)
    return solution, root * np.sign(np.diag(root))[:, None], r[-1, -1] ** 2


def _require_resolved(state: _State, design: Array, target: Array) -> None:
    """Refuse a fit that hangs on rounding, as shown by changing the last digit of every value."""
    noise = np.random.default_rng(0).choice([-2e-16, 2e-16], design.shape)
    mean, root, _ = _least_squares(design * (1 + noise), target)
    scale, other_scale = (
        np.linalg.norm(linalg.solve_triangular(own, np.eye(len(own)), lower=True), axis=1)
        for own in (state.root, root)
    )
    sd, error = scale * np.sqrt(state.scale / state.shape), np.abs(mean - state.mean)
    # A mean that is zero but for rounding has no digits of its own to lose.
    negligible = 1e-12 * (sd + np.linalg.norm(target) / np.linalg.norm(design, axis=0))
    unresolved = error > 1e-3 * np.abs(state.mean) + negligible
    unresolved |= np.abs(other_scale / scale - 1) > 1e-4
    if unresolved.any():
        raise InputError(
            f"The coefficients {state.coefficients[unresolved].tolist()} cannot be computed in "
            "double precision: their columns of `x` are collinear, or nearly, and the prior is too "
            "wide to tell them apart. Drop or centre a column, or lower `prior_scale`."
        )


@dataclass(frozen=True, eq=False)
class _Coefficients:
    """`root @ (coefficients − mean) / sigma` is standard normal."""

    mean: Array
    root: Array
    needs: tuple[str, ...] = ("coefficients", "sigma")

    def _whitened(self, points: Points) -> Array:
        return (points["coefficients"] - self.mean) @ self.root.T / points["sigma"][:, None]

    def logpdf(self, points: Points) -> Array:
        log_slopes = np.log(np.diag(self.root) / points["sigma"][:, None])
        return (stats.norm.logpdf(self._whitened(points)) + log_slopes).sum(axis=1)

    def pit(self, points: Points) -> dict[str, Array]:
        return {"coefficients": special.ndtr(self._whitened(points))}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        noise = rng.standard_normal((len(self.mean), size)) * earlier["sigma"]
        return {"coefficients": self.mean + linalg.solve_triangular(self.root, noise, lower=True).T}
