"""The posterior of class shares, from a classifier's output on unlabelled items.

It is integrated over log-ratios of the shares. There the density, Π θ^alpha × likelihood, has one
peak and no singularity, whatever `alpha` is.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.interpolate import RectBivariateSpline
from scipy.special import expit, log_expit, logit, ndtr, xlogy

from ... import inputs
from ...arrays import Array, DataLike, Points
from ...distributions import Posterior, Variable
from ...distributions.conditionals import log_beta
from ...distributions.marginals import Stacked
from ...distributions.tabulated import LogitScale, Tabulated
from ...errors import NumericalError
from ...numerics.log_density import (
    LogDensityInterpolant,
    bracket_support,
    conditional_cdf,
    fit_log_density,
    quadrature_method,
)
from .likelihood import ShareLikelihood, share_likelihood
from .monte_carlo import REFERENCE_ESS, draw_shares, shares_posterior

# Normal scores at which the conditional quantiles of three classes are tabulated.
_SCORES = np.linspace(-5.5, 5.5, 177)


def prior_shift(
    probabilities: DataLike = None,
    *,
    train_prior: DataLike = None,
    log_likelihoods: DataLike = None,
    alpha: DataLike = 1,
) -> Posterior:
    """theta | items ∝ Dirichlet(theta; alpha) Πᵢ Σₖ rᵢₖ thetaₖ.

    Two or three classes are integrated by quadrature. More are sampled, with a fixed seed, and the
    verdict allows for that error.
    With `probabilities`, the evidence is relative to the mixture that `train_prior` gives.

    Examples
    --------
    A classifier that is never in doubt turns the problem into counting:

    >>> certain = [[1, 0], [1, 0], [0, 1]]
    >>> prior_shift(certain, train_prior=[0.5, 0.5])["theta"].mean().round(6)
    array([0.6, 0.4])
    """
    data = inputs.classifier_output(probabilities, train_prior, log_likelihoods, alpha)
    table = data.table.array
    classes = table.shape[1]
    if data.train_prior is None:
        largest = table.max(axis=1, keepdims=True)
        ratios, log_scale = np.exp(table - largest), largest.sum()
    else:
        ratios, log_scale = table / data.train_prior.array, 0.0

    concentration = data.alpha.array + np.zeros(classes)
    labels = data.table.index(1)
    if classes <= 3:
        return by_quadrature(ratios, concentration, labels, log_scale)
    draws = draw_shares(ratios, concentration, REFERENCE_ESS, np.random.default_rng(0))
    return shares_posterior(ratios, concentration, draws, labels, log_scale)


def by_quadrature(
    ratios: Array, concentration: Array, labels: pd.Index, log_scale: float = 0
) -> Posterior:
    """The posterior of two or three shares, from each item's likelihood ratios."""
    classes = len(labels)
    density = _Density(share_likelihood(ratios, concentration), concentration)
    curves = [density.marginal(k) for k in range(classes)]
    totals = [curve.log_normalizer for curve in curves]
    error = max(np.ptp(totals), *(curve.error for curve in curves))
    if error > 1e-5:
        raise NumericalError("The posterior of the shares could not be integrated accurately.")
    marginals = Stacked([Tabulated(curve, LogitScale()) for curve in curves], (classes,))
    log_constant = log_scale + density.likelihood.log_at_centre - log_beta(concentration)
    return Posterior(
        {"theta": Variable(marginals, (labels,), simplex=True)},
        [_Shares(density, curves[0])],
        log_evidence=log_constant + totals[0],
        method=quadrature_method(error),
    )


@dataclass(frozen=True, eq=False)
class _Density:
    """The unnormalised density of t = logit θₖ and, for three classes, s = log(θᵢ / θⱼ)."""

    likelihood: ShareLikelihood
    alpha: Array

    def marginal(self, k: int) -> LogDensityInterpolant:
        """The density of logit θₖ."""
        centre = self.likelihood.centre
        precision = self.likelihood.curvature + np.diag(self.alpha / centre**2)
        basis = np.vstack([np.eye(len(centre) - 1), -np.ones(len(centre) - 1)])
        sd = np.sqrt(basis[k] @ np.linalg.solve(basis.T @ precision @ basis, basis[k]))
        step = 4 * min(1, sd / (centre[k] * (1 - centre[k])))
        log_density = partial(self._log_marginal, k)
        edges = bracket_support(log_density, logit(centre[k : k + 1]), step)
        return fit_log_density(log_density, edges, tolerance=1e-9 if len(centre) == 2 else 1e-7)

    def conditional(self, k: int, t: float) -> LogDensityInterpolant:
        """The density of s given t."""

        def log_density(s: Array) -> Array:
            return self._at(_log_shares(k, np.full_like(s, t), s))

        start, step = self._guess(k, t)
        edges = bracket_support(log_density, start + step * np.array([-1, 0, 1]), step, depth=25)
        return fit_log_density(log_density, edges, tolerance=1e-8, depth=25)

    def _log_marginal(self, k: int, t: Array) -> Array:
        if len(self.alpha) == 2:
            return self._at(_log_shares(k, t, None))
        return np.array([self.conditional(k, value).log_normalizer for value in t])

    def _at(self, log_shares: Array) -> Array:
        return self.likelihood(np.exp(log_shares)) + log_shares @ self.alpha

    def _guess(self, k: int, t: float) -> tuple[float, float]:
        """The peak of s and four times its width, if the log-likelihood were quadratic."""
        start, end = np.exp(_log_shares(k, np.full(2, t), np.array([-np.inf, np.inf])))
        direction, model = end - start, self.likelihood
        slope = direction @ (model.gradient - model.curvature @ (start - model.centre))
        bend = direction @ model.curvature @ direction
        a, b = self.alpha[(k + 1) % 3], self.alpha[(k + 2) % 3]

        def gradient(s: float) -> float:
            v, w = expit(s), expit(-s)
            return (slope - bend * v) * v * w + a * w - b * v

        peak = optimize.brentq(gradient, -500, 500, xtol=1e-6)
        v, w = expit(peak), expit(-peak)
        return peak, 4 * min(1, (bend * (v * w) ** 2 + a * w**2 + b * v**2) ** -0.5)


@dataclass(frozen=True, eq=False)
class _Shares:
    """The joint distribution: the first share, then how the other two divide the rest."""

    density: _Density
    first: LogDensityInterpolant
    needs: tuple[str, ...] = ("theta",)

    def logpdf(self, points: Points) -> Array:
        shares = points["theta"]
        log_prior = xlogy(self.density.alpha - 1, shares).sum(axis=1)
        return self.density.likelihood(shares) + log_prior - self.first.log_normalizer

    def pit(self, points: Points) -> dict[str, Array]:
        shares = np.maximum(points["theta"], np.finfo(float).tiny)
        t = np.log(shares[:, 0]) - np.log(shares[:, 1:].sum(axis=1))
        scores = [self.first.tail(t, upper=False)]
        if shares.shape[1] == 3:
            s = np.log(shares[:, 1]) - np.log(shares[:, 2])
            scores.append(conditional_cdf(self._quantiles.ev, t, s, _SCORES))
        return {"theta": np.stack(scores, axis=1)}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        t = self.first.at_scores(rng.standard_normal(size))
        three = len(self.density.alpha) == 3
        s = self._quantiles.ev(t, rng.standard_normal(size)) if three else None
        return {"theta": np.exp(_log_shares(0, t, s))}

    @cached_property
    def _quantiles(self) -> RectBivariateSpline:
        """s as a function of t and a normal score, refined until it is right to 1e-5.

        A quadrature for every draw would take far longer. Quantiles are interpolated, rather
        than CDFs, because they stay smooth along a thin ridge.
        """
        rows = {
            t: self.density.conditional(0, t).at_scores(_SCORES)
            for t in self.first.at_scores(_SCORES[::8])
        }
        trials: dict[float, LogDensityInterpolant] = {}
        while len(rows) < 1000:
            knots = np.array(sorted(rows))
            spline = RectBivariateSpline(knots, _SCORES, [rows[t] for t in knots], ky=5)
            for t in (knots[:-1] + knots[1:]) / 2:
                if t not in trials:
                    trials[t] = self.density.conditional(0, t)
                reached = trials[t].tail(spline.ev(t, _SCORES), upper=False)
                if np.abs(reached - ndtr(_SCORES)).max() > 1e-5:
                    rows[t] = trials[t].at_scores(_SCORES)
            if len(rows) == len(knots):
                return spline
        raise NumericalError(
            "The joint distribution of the shares could not be tabulated accurately."
        )


def _log_shares(k: int, t: Array, s: Array | None) -> Array:
    own, rest = log_expit(t), log_expit(-t)
    columns = [own, rest] if s is None else [own, rest + log_expit(s), rest + log_expit(-s)]
    return np.stack(columns[-k:] + columns[:-k], axis=1)
