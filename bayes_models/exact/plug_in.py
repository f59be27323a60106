"""Priors fitted by maximum marginal likelihood, and the posteriors that take them as known."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from .. import inputs
from ..arrays import Array, DataLike
from ..distributions import Posterior, Variable
from ..distributions.marginals import PointMass
from ..distributions.mixture import mixed_normals
from ..distributions.spike_and_slab import with_atoms
from ..inputs.groups import Estimates
from ..numerics.unimodal import find_mode
from .count_likelihoods import BetaBinomial, CountLikelihood, GammaPoisson
from .hierarchical import Coefficients, Thetas, coefficient_variables, theta_variable
from .hierarchical_counts import frozen
from .normal_groups import GroupTerms, NormalGroups

FITTED_METHOD = "closed form, with the fitted prior"


@dataclass(frozen=True, eq=False)
class PlugIn:
    """The groups' posterior under a fitted prior, and the distribution of a new group."""

    posterior: Posterior
    population: Any


def normal_known(data: Estimates, mu: float, slopes: Array, tau: float) -> PlugIn:
    """With the line and `tau` both taken as known."""
    line, known = mu + data.table @ slopes, data.errors == 0
    x = np.where(np.isinf(data.errors), line, data.x.array)
    middle = np.array(mu + data.table[data.used].mean(axis=0) @ slopes)
    total = np.hypot(tau, data.errors)
    evidence = stats.norm.logpdf(x[data.used], line[data.used], total[data.used]).sum()
    theta: Any
    if tau == 0:
        theta, population = PointMass(np.where(known, x, line)), PointMass(middle)
    else:
        pull = 1 / (1 + (tau / np.where(known, 1, data.errors)) ** 2)
        mean, sd = x + pull * (line - x), tau * np.sqrt(pull)
        theta, population = stats.norm(mean, sd), stats.norm(middle, tau)
        if known.any():
            theta = with_atoms(mixed_normals(np.ones(1), mean[None], sd[None]), known, x)
    variables = {"theta": Variable(theta, (data.x.index(),))}
    method = FITTED_METHOD + ("" if len(slopes) else f" Normal({mu:.6g}, {tau:.6g}²)")
    return PlugIn(Posterior(variables, log_evidence=evidence, method=method), population)


def normal_restricted(groups: NormalGroups, tau: float) -> PlugIn:
    """With `tau` taken as known, and flat priors on the line."""
    taus, one = np.array([tau]), np.ones(1)
    line = groups.line(taus)
    terms = GroupTerms(groups, taus, one, line.mean, line.root)
    posterior = Posterior(
        coefficient_variables(groups, one, line)
        | {"theta": theta_variable(groups, terms.mixture())},
        [Coefficients(groups, tau=tau), Thetas(groups, tau)],
        method=f"closed form, with the fitted tau {tau:.6g}",
    )
    return PlugIn(posterior, terms.population())


def best_count_prior(likelihood: CountLikelihood) -> tuple[float, float]:
    """The location and the spread at the likelihood's global maximum."""
    unit = likelihood.unit

    def profile(t: Array) -> tuple[Array, Array]:
        s = unit * np.sinh(t)
        height, start = partial(likelihood, s=s), np.full(len(t), likelihood.pooled)
        u, sd = find_mode(height, start, likelihood.width(start, np.hypot(unit, s)))
        step = sd * max(1e-3, likelihood.noise**0.25)
        for _ in range(5):
            far, left, here, right, beyond = height(u + step * np.arange(-2, 3)[:, None])
            slope = (8 * (right - left) - (beyond - far)) / 12
            u = u + np.clip(step * slope / np.maximum(2 * here - left - right, 1e-300), -sd, sd)
        return u, height(u)

    # Each further group that is all of one kind can push the maximum out a little.
    grid = np.arange(0, np.arcsinh(30 * len(likelihood.counts) ** 0.5 / unit), 0.2)
    heights = profile(grid)[1]
    padded = np.concatenate([[-np.inf], heights, [-np.inf]])
    peaks = np.flatnonzero((heights >= padded[:-2]) & (heights > padded[2:]))
    t, width = grid[peaks[np.argsort(-heights[peaks])[:5]]], 0.2
    offsets = np.linspace(-1, 1, 9)[:, None]
    for _ in range(8):
        # The profile is even in t, so these may cross zero.
        values = profile(np.abs(t + width * offsets).ravel())[1].reshape(9, -1)
        if np.ptp(values[:, values.max(axis=0).argmax()]) < max(1e-5, 1e3 * likelihood.noise):
            break
        t, width = t + width * offsets[values.argmax(axis=0), 0], width / 4
    else:
        width *= 4
    best = values.max(axis=0).argmax()
    cubic = np.polynomial.Polynomial.fit(offsets[:, 0], values[:, best] - values.max(), 3)
    turns = np.append(np.clip(cubic.deriv().roots().real, -1, 1), 0)
    found = np.array([0, abs(t[best] + width * turns[np.argmax(cubic(turns))])])
    u, (at_zero, at_best) = profile(found)
    if at_best - at_zero < 1e-11 + 10 * likelihood.noise:
        return likelihood.pooled, 0.0
    return float(u[1]), float(unit * np.sinh(found[1]))


def count_known(likelihood: CountLikelihood, u: float, s: float) -> PlugIn:
    """With this location and spread taken as known."""
    data = likelihood.data
    if s == 0:
        mean = likelihood.mean(u)
        theta, population = PointMass(np.full(len(data.size), mean)), PointMass(np.array(mean))
    else:
        alpha, beta = likelihood.parameters(np.array(u), np.array(s))
        gained, lost = likelihood.increments()
        theta = frozen(likelihood, alpha + gained, beta + lost)
        population = frozen(likelihood, alpha, beta)
    evidence = float(likelihood(np.array(u), np.array(s))) + likelihood.constant()
    variables = {"theta": Variable(theta, (data.counts.index(),))}
    return PlugIn(Posterior(variables, log_evidence=evidence, method=FITTED_METHOD), population)


def stored_normal(
    x: DataLike,
    se: DataLike,
    tau: float,
    covariates: DataLike = None,
    mu: float | None = None,
    slopes: DataLike = (),
) -> Posterior:
    """The posterior of a plug-in model, from what it stored. By REML it stores only `tau`."""
    data, tau = inputs.estimates(x, se, covariates), inputs.positive("tau", tau)
    if mu is None:
        return normal_restricted(NormalGroups(data), tau).posterior
    return normal_known(data, inputs.finite("mu", mu), np.asarray(slopes, float), tau).posterior


def stored_binomial(successes: DataLike, trials: DataLike, alpha: float, beta: float) -> Posterior:
    """The posterior of a plug-in model, from what it stored."""
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    likelihood = BetaBinomial(inputs.proportions(successes, trials))
    return count_known(likelihood, np.log(alpha / beta), (alpha + beta) ** -0.5).posterior


def stored_poisson(counts: DataLike, exposure: DataLike, alpha: float, beta: float) -> Posterior:
    """The posterior of a plug-in model, from what it stored."""
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    likelihood = GammaPoisson(inputs.rates(counts, exposure))
    return count_known(likelihood, np.log(alpha / beta), alpha**-0.5).posterior
