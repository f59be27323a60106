"""Plug-in empirical Bayes: priors fitted by maximum marginal likelihood, then taken as known."""

import warnings
from functools import partial

import numpy as np
from scipy import stats

from ... import inputs
from ...arrays import Array, DataLike, Function
from ...distributions import Posterior, Variable
from ...distributions.families.mixture import mixed_normals
from ...distributions.families.spike_and_slab import with_atoms
from ...distributions.marginals import Marginal
from ...distributions.simple_marginals import PointMass
from ...errors import BayesModelsWarning, Message
from ...inputs.groups import Estimates
from ...numerics.optimize.minimize import at_minimum, find_mode, local_minima
from .count_families import BETA_BINOMIAL, GAMMA_POISSON, CountFamily
from .count_likelihoods import BetaBinomial, CountLikelihood, GammaPoisson
from .fit import FITTED_METHOD, PlugInFit, theta_variable
from .group_regression.likelihoods import (
    BetaBinomialRegression,
    CountRegression,
    GammaPoissonRegression,
    StudentRegression,
)
from .group_regression.posterior import PlugInRegressionFit, SampledRegressionFit
from .normal import Coefficients, GroupEffects
from .normal_groups import GroupTerms, NormalGroups

#: The scan for a count prior's spread ends at this multiple of √groups. Each further group with no
#: events, no successes or no failures can push the maximum out a little.
_SCAN_REACH = 30
#: The scan's step in sinh⁻¹(spread / unit), which is about a fifth of a large spread.
_SCAN_STEP = 0.2
#: So many of the scan's highest peaks are refined, to this share of its step, and then compared.
_MOST_PEAKS = 5
_PEAK_TOLERANCE = 1e-4
#: Newton's method doubles the digits with each step, so these take a rough location to full ones.
_NEWTON_STEPS = 5
#: The least steps of the finite differences: in sds of the location, and in the scan's coordinate.
#: Their truncation errors go with the fourth power of the step. Rounding noise may need more.
_LOCATION_STEP = 1e-3
_SPREAD_STEP = 0.01
#: A spread must gain this much log-likelihood over zero, beyond this multiple of the estimated
#: rounding noise, which is only an order of magnitude.
_LEAST_GAIN = 1e-11
_NOISE_MARGIN = 10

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
    return normal_plug_in(data, prior_mean, np.zeros(0), prior_sd).posterior


def normal_plug_in(data: Estimates, mu: float, slopes: Array, tau: float) -> PlugInFit:
    """The fit with the coefficients and `tau` all taken as known."""
    used = data.used
    is_exact = data.errors == 0
    predicted = mu + data.table @ slopes
    at_average = np.array(mu + data.table[used].mean(axis=0) @ slopes)
    x = np.where(np.isinf(data.errors), predicted, data.x.array)
    total_sd = np.hypot(tau, data.errors)
    log_evidence = stats.norm.logpdf(x[used], predicted[used], total_sd[used]).sum()
    theta: Marginal
    population: Marginal
    if tau == 0:
        theta = PointMass(np.where(is_exact, x, predicted))
        population = PointMass(at_average)
    else:
        shrinkage = 1 / (1 + (tau / np.where(is_exact, 1, data.errors)) ** 2)
        mean = x + shrinkage * (predicted - x)
        sd = tau * np.sqrt(shrinkage)
        if is_exact.any():
            theta = with_atoms(mixed_normals(np.ones(1), mean[None], sd[None]), is_exact, x)
        else:
            theta = stats.norm(mean, sd)
        population = stats.norm(at_average, tau)
    variables = {"theta": Variable(theta, (data.x.index(),), dims=("group",))}
    method = FITTED_METHOD + ("" if len(slopes) else f" Normal({mu:.6g}, {tau:.6g}²)")
    return PlugInFit(Posterior(variables, log_evidence=log_evidence, method=method), population)


def normal_restricted(groups: NormalGroups, tau: float) -> PlugInFit:
    """The fit with `tau` taken as known, and flat priors on the coefficients."""
    terms = GroupTerms(groups, np.array([tau]), np.ones(1))
    posterior = Posterior(
        terms.coefficient_variables() | {"theta": theta_variable(groups.data, terms.mixture())},
        [Coefficients(groups, tau=tau), GroupEffects(groups, tau)],
        method=f"closed form, with the fitted tau {tau:.6g}",
    )
    return PlugInFit(posterior, terms.population())


def best_count_prior(likelihood: CountLikelihood) -> tuple[float, float]:
    """The location and the spread at the likelihood's global maximum."""
    unit = likelihood.unit

    def profile(t: Array) -> Array:
        return _best_locations(likelihood, t)[1]

    def loss(t: Array) -> Array:
        return -profile(t)

    reach = _SCAN_REACH * len(likelihood.counts) ** 0.5
    grid = np.arange(0, np.arcsinh(reach / unit), _SCAN_STEP)
    peaks = local_minima(loss, grid, loss(grid), most=_MOST_PEAKS, tolerance=_PEAK_TOLERANCE)
    step = max(_SPREAD_STEP, likelihood.noise**0.25)
    t = abs(_clipped_newton_step(profile, at_minimum(*peaks), step, step))
    (_, u), (at_zero, at_best) = _best_locations(likelihood, np.array([0, t]))
    if at_best - at_zero < _LEAST_GAIN + _NOISE_MARGIN * likelihood.noise:
        return likelihood.pooled, 0.0
    return float(u), float(unit * np.sinh(t))


def _best_locations(likelihood: CountLikelihood, t: Array) -> tuple[Array, Array]:
    """The best location at each spread unit · sinh|t|, and the log-likelihood there."""
    s = likelihood.unit * np.sinh(np.abs(t)).ravel()
    logp = partial(likelihood, s=s)
    start = np.full(len(s), likelihood.pooled)
    u, sd = find_mode(logp, start, likelihood.family.width(start, np.hypot(likelihood.unit, s)))
    step = sd * max(_LOCATION_STEP, likelihood.noise**0.25)
    for _ in range(_NEWTON_STEPS):
        u = _clipped_newton_step(logp, u, step, sd)
    return u, logp(u).reshape(t.shape)


def _clipped_newton_step(
    logp: Function, x: Array, step: Array | float, limit: Array | float
) -> Array:
    """One Newton step uphill, of at most `limit`, by five-point finite differences.

    `minimize.newton_step` cannot do this job, because it only polishes: it stays put if the move
    exceeds a tenth of `step`, or if noise shows in the curvature. Here a start may be hundreds of
    steps away, and the likelihood of large counts is noisy.
    """
    far_left, left, here, right, far_right = logp(x + np.multiply.outer(np.arange(-2, 3), step))
    slope = (8 * (right - left) - (far_right - far_left)) / 12
    curvature = np.maximum(2 * here - left - right, 1e-300)
    return x + np.clip(step * slope / curvature, -limit, limit)


def count_plug_in(likelihood: CountLikelihood, u: float, s: float) -> PlugInFit:
    """The fit with this location and spread taken as known."""
    theta = count_posteriors(likelihood.family, u, s, *likelihood.increments())
    population: Marginal
    if s == 0:
        population = PointMass(np.array(likelihood.family.mean(np.array(u))))
    else:
        population = likelihood.family.prior(np.array(u), np.array(s)).marginal()
    posterior = Posterior(
        {"theta": Variable(theta, (likelihood.data.counts.index(),), dims=("group",))},
        log_evidence=likelihood.log_evidence(u, s),
        method=FITTED_METHOD,
    )
    return PlugInFit(posterior, population)


def count_posteriors(
    family: CountFamily, u: float, s: float, to_alpha: Array, to_beta: Array
) -> Marginal:
    """Under one prior, the posteriors of groups that add these amounts to alpha and to beta."""
    if s == 0:
        return PointMass(np.full(len(to_alpha), family.mean(np.array(u))))
    return family.prior(np.array(u), np.array(s)).update(to_alpha, to_beta).marginal()


def with_fitted_prior(x: DataLike, se: DataLike, prior_mean: float, prior_sd: float) -> Posterior:
    """The posterior under the prior that a model stored when it was built."""
    mean = inputs.finite("prior_mean", prior_mean)
    sd = inputs.positive("prior_sd", prior_sd)
    return normal_plug_in(inputs.estimates(x, se), mean, np.zeros(0), sd).posterior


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
    data = inputs.estimates(x, se, covariates, df)
    tau = inputs.positive("tau", tau)
    if data.df is not None:
        model = StudentRegression(data)
        if mu is None:
            return SampledRegressionFit(model, tau).posterior
        beta = np.append(inputs.finite("mu", mu) - model.origin, slopes)
        return PlugInRegressionFit(model, np.linalg.solve(model.to_beta, beta), tau).posterior
    if mu is None:
        return normal_restricted(NormalGroups(data), tau).posterior
    return normal_plug_in(data, inputs.finite("mu", mu), np.asarray(slopes, float), tau).posterior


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
    u, s = BETA_BINOMIAL.location_and_spread(alpha, beta)
    data = inputs.proportions(successes, trials, covariates)
    if covariates is None:
        return count_plug_in(BetaBinomial(data), u, s).posterior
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
    u, s = GAMMA_POISSON.location_and_spread(alpha, beta)
    data = inputs.rates(counts, exposure, covariates)
    if covariates is None:
        return count_plug_in(GammaPoisson(data), u, s).posterior
    return _stored_regression(GammaPoissonRegression(data), u, slopes, s)


def _stored_regression(model: CountRegression, u: float, slopes: DataLike, s: float) -> Posterior:
    b = np.append(u, np.linalg.solve(model.to_beta[1:, 1:], slopes))
    return PlugInRegressionFit(model, b, s).posterior
