"""Plug-in empirical Bayes: priors fitted by maximum marginal likelihood, then taken as known."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from ... import inputs
from ...arrays import Array, DataLike, Function
from ...distributions import Posterior, Variable
from ...distributions.families.mixture import mixed_normals
from ...distributions.families.spike_and_slab import with_atoms
from ...distributions.marginals import PointMass
from ...errors import BayesModelsWarning, Message
from ...inputs.groups import Estimates
from ...numerics.optimize.minimize import at_minimum, find_mode, local_minima
from .count_likelihoods import BetaBinomial, CountLikelihood, GammaPoisson
from .group_regression.likelihoods import (
    BetaBinomialRegression,
    GammaPoissonRegression,
    StudentRegression,
)
from .group_regression.model import Regression
from .group_regression.posterior import Known, Sampled
from .normal import Coefficients, GroupEffects, theta_variable
from .normal_groups import GroupTerms, NormalGroups

FITTED_METHOD = "closed form, with the fitted prior"
NO_SPREAD = Message(
    "The estimates in {x} vary no more than their standard errors explain, so the fitted spread "
    "between groups is zero and every group gets the pooled mean, with no uncertainty. "
    "Use {hierarchical_normal}, which allows for not knowing the spread."
)


def empirical_bayes_normal(x: DataLike, se: DataLike) -> Posterior:
    """The posterior of normal means, under the normal prior that fits them best.

        theta | x ~ Normal(x + B · (mu − x), B · tau²),  B = se² / (se² + tau²)

    mu and tau maximise the marginal likelihood, and are then taken as known.

    Parameters
    ----------
    x
        One estimate per group.
    se
        Their standard errors: one number, or one per group.

    Returns
    -------
    Posterior
        Of `theta`. The evidence is the marginal likelihood at the fitted prior. If the fitted tau
        is zero, the posterior is a point mass and a warning says so.

    References
    ----------
    Morris, C. N. (1983). Parametric empirical Bayes inference: theory and applications. Journal of
    the American Statistical Association 78, 47-55.

    Examples
    --------
    >>> empirical_bayes_normal([1, 4, 7], 1)["theta"].mean().round(6)
    array([1.5, 4. , 6.5])
    """
    data = inputs.estimates(x, se)
    [prior_mean], prior_sd = NormalGroups(data).best(restricted=False)
    if prior_sd == 0:
        warnings.warn(NO_SPREAD, BayesModelsWarning, stacklevel=2)
    return normal_known(data, prior_mean, np.zeros(0), prior_sd).posterior


@dataclass(frozen=True, eq=False)
class PlugIn:
    """The groups' posterior under a fitted prior, and the distribution of a new group."""

    posterior: Posterior
    population: Any


def normal_known(data: Estimates, mu: float, slopes: Array, tau: float) -> PlugIn:
    """The posterior with the coefficients and `tau` all taken as known."""
    predicted, known = mu + data.table @ slopes, data.errors == 0
    x = np.where(np.isinf(data.errors), predicted, data.x.array)
    middle = np.array(mu + data.table[data.used].mean(axis=0) @ slopes)
    total = np.hypot(tau, data.errors)
    evidence = stats.norm.logpdf(x[data.used], predicted[data.used], total[data.used]).sum()
    theta: Any
    if tau == 0:
        theta, population = PointMass(np.where(known, x, predicted)), PointMass(middle)
    else:
        shrinkage = 1 / (1 + (tau / np.where(known, 1, data.errors)) ** 2)
        mean, sd = x + shrinkage * (predicted - x), tau * np.sqrt(shrinkage)
        theta, population = stats.norm(mean, sd), stats.norm(middle, tau)
        if known.any():
            theta = with_atoms(mixed_normals(np.ones(1), mean[None], sd[None]), known, x)
    variables = {"theta": Variable(theta, (data.x.index(),))}
    method = FITTED_METHOD + ("" if len(slopes) else f" Normal({mu:.6g}, {tau:.6g}²)")
    return PlugIn(Posterior(variables, log_evidence=evidence, method=method), population)


def normal_restricted(groups: NormalGroups, tau: float) -> PlugIn:
    """The posterior with `tau` taken as known, and flat priors on the coefficients."""
    terms = GroupTerms(groups, np.array([tau]), np.ones(1))
    posterior = Posterior(
        terms.coefficient_variables() | {"theta": theta_variable(groups, terms.mixture())},
        [Coefficients(groups, tau=tau), GroupEffects(groups, tau)],
        method=f"closed form, with the fitted tau {tau:.6g}",
    )
    return PlugIn(posterior, terms.population())


def best_count_prior(likelihood: CountLikelihood) -> tuple[float, float]:
    """The location and the spread at the likelihood's global maximum."""
    unit = likelihood.unit

    def profile(t: Array) -> tuple[Array, Array]:
        """The best location at the spread unit · sinh|t|, and the log-likelihood there."""
        s = unit * np.sinh(np.abs(t)).ravel()
        logp, start = partial(likelihood, s=s), np.full(len(s), likelihood.pooled)
        u, sd = find_mode(logp, start, likelihood.width(start, np.hypot(unit, s)))
        for _ in range(5):
            u = _newton_ascent(logp, u, sd * max(1e-3, likelihood.noise**0.25), sd)
        return u, logp(u).reshape(t.shape)

    def objective(t: Array) -> Array:
        return -profile(t)[1]

    # Each further group that is all of one kind can push the maximum out a little.
    grid = np.arange(0, np.arcsinh(30 * len(likelihood.counts) ** 0.5 / unit), 0.2)
    t = at_minimum(*local_minima(objective, grid, objective(grid), most=5, tolerance=1e-4))
    step = max(0.01, likelihood.noise**0.25)
    found = np.array([0, abs(_newton_ascent(lambda t: profile(t)[1], t, step, step))])
    u, (at_zero, at_best) = profile(found)
    if at_best - at_zero < 1e-11 + 10 * likelihood.noise:
        return likelihood.pooled, 0.0
    return float(u[1]), float(unit * np.sinh(found[1]))


def _newton_ascent(logp: Function, x: Array, step: Array | float, limit: Array | float) -> Array:
    """One Newton step by finite differences, which sees through the likelihood's rounding noise."""
    far, left, here, right, beyond = logp(x + np.multiply.outer(np.arange(-2, 3), step))
    slope = (8 * (right - left) - (beyond - far)) / 12
    return x + np.clip(step * slope / np.maximum(2 * here - left - right, 1e-300), -limit, limit)


def count_known(likelihood: CountLikelihood, u: float, s: float) -> PlugIn:
    """The posterior with this location and spread taken as known."""
    data = likelihood.data
    if s == 0:
        mean = likelihood.mean(u)
        theta, population = PointMass(np.full(len(data.size), mean)), PointMass(np.array(mean))
    else:
        prior = likelihood.prior(np.array(u), np.array(s))
        theta, population = prior.update(*likelihood.increments()).marginal(), prior.marginal()
    evidence = float(likelihood(np.array(u), np.array(s))) + likelihood.constant()
    variables = {"theta": Variable(theta, (data.counts.index(),))}
    return PlugIn(Posterior(variables, log_evidence=evidence, method=FITTED_METHOD), population)


def with_fitted_prior(x: DataLike, se: DataLike, prior_mean: float, prior_sd: float) -> Posterior:
    """The posterior under the prior that a model stored when it was built."""
    mean, sd = inputs.finite("prior_mean", prior_mean), inputs.positive("prior_sd", prior_sd)
    return normal_known(inputs.estimates(x, se), mean, np.zeros(0), sd).posterior


def stored_normal(
    x: DataLike,
    se: DataLike,
    tau: float,
    covariates: DataLike = None,
    mu: float | None = None,
    slopes: DataLike = (),
    df: DataLike = None,
) -> Posterior:
    """The posterior of a plug-in model, from what it stored. By REML it stores only `tau`."""
    data, tau = inputs.estimates(x, se, covariates, df), inputs.positive("tau", tau)
    if data.df is not None:
        model = StudentRegression(data)
        if mu is None:
            return Sampled(model, tau).posterior
        b = np.linalg.solve(
            model.to_beta, np.append(inputs.finite("mu", mu) - model.origin, slopes)
        )
        return Known(model, b, tau, FITTED_METHOD).posterior
    if mu is None:
        return normal_restricted(NormalGroups(data), tau).posterior
    return normal_known(data, inputs.finite("mu", mu), np.asarray(slopes, float), tau).posterior


def stored_binomial(
    successes: DataLike,
    trials: DataLike,
    alpha: float,
    beta: float,
    covariates: DataLike = None,
    slopes: DataLike = (),
) -> Posterior:
    """The posterior of a plug-in model, from what it stored."""
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    data, u, s = (
        inputs.proportions(successes, trials, covariates),
        np.log(alpha / beta),
        (alpha + beta) ** -0.5,
    )
    if covariates is None:
        return count_known(BetaBinomial(data), u, s).posterior
    return _stored_regression(BetaBinomialRegression(data), u, slopes, s)


def stored_poisson(
    counts: DataLike,
    exposure: DataLike,
    alpha: float,
    beta: float,
    covariates: DataLike = None,
    slopes: DataLike = (),
) -> Posterior:
    """The posterior of a plug-in model, from what it stored."""
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    data, u, s = inputs.rates(counts, exposure, covariates), np.log(alpha / beta), alpha**-0.5
    if covariates is None:
        return count_known(GammaPoisson(data), u, s).posterior
    return _stored_regression(GammaPoissonRegression(data), u, slopes, s)


def _stored_regression(model: Regression, u: float, slopes: DataLike, s: float) -> Posterior:
    b = np.append(u, np.linalg.solve(model.to_beta[1:, 1:], slopes))
    return Known(model, b, s, FITTED_METHOD).posterior
