"""Shrinks estimates with the normal prior, by full Bayes, ML or REML."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from ..distributions.variables import describe
from ..exact.hierarchical.fit import GroupFit
from ..exact.hierarchical.group_regression.likelihoods import StudentRegression
from ..exact.hierarchical.normal import NormalQuadratureFit
from ..exact.hierarchical.normal_groups import NormalGroups
from ..exact.hierarchical.plug_in import normal_plug_in, normal_restricted
from ..inputs.groups import Estimates, Hyperprior
from .cautions import warn_of_zero_spread
from .fitted import FittedGroups, Hyperparameters, PriorDescription, factory_arguments, title
from .regression import shrink_regression
from .report import (
    Rows,
    fitted_normal_summary,
    full_normal_summary,
    printed_coefficients,
    typical,
)
from .tables import Columns, describe_many, fill, starting_columns

if TYPE_CHECKING:
    import pymc as pm

#: The error, in sds, that a large table may have by full Bayes. It is finer than a table prints.
_TOLERANCE = 1e-5


def shrink_normal(
    data: Estimates, method: str, hyperprior: Hyperprior | None, prob: float
) -> FittedGroups:
    """There is a `hyperprior` only for full Bayes."""
    if hyperprior is None:
        data.require_groups(data.coefficients + 1, "Fitting the spread", "Give more groups.")
    if data.df is not None:
        fitted = shrink_regression(StudentRegression(data, hyperprior), method, prob)
    elif hyperprior is not None:
        fitted = _full_bayes(NormalGroups(data), hyperprior, prob)
    else:
        fitted = _plug_in(NormalGroups(data), method, prob)
    if fitted.hyperparameters["tau"] == 0:
        warn_of_zero_spread("estimates")
    return fitted


def normal_description(
    data: Estimates,
    method: str,
    hyperprior: Hyperprior | None,
    tau_scale: float | None,
    reason: str,
) -> PriorDescription:
    """`tau_scale` is as the user gave it, so that a default stays a default in the model."""
    build = partial(_model, data, method, hyperprior, tau_scale)
    return PriorDescription("normal", reason, title("normal", method), build)


def _full_bayes(groups: NormalGroups, hyperprior: Hyperprior, prob: float) -> FittedGroups:
    fit = NormalQuadratureFit(groups, hyperprior)
    names = ("mu", "slopes") if groups.p > 1 else ("mu",)
    beta = np.hstack([typical(fit.posterior[name]) for name in names])
    tau = float(typical(fit.posterior["tau"]))
    summary = partial(full_normal_summary, fit)
    return _fitted_groups(groups, fit, beta, tau, _describe_mixtures(fit, prob), summary)


def _describe_mixtures(fit: NormalQuadratureFit, prob: float) -> Columns:
    groups = fit.groups
    data = groups.data
    leverage = (groups.design**2).sum(axis=1)
    residual = groups.y - groups.design @ groups.first_fit
    features = [residual, residual / np.sqrt(groups.variance), groups.variance, leverage]
    columns = starting_columns(data)
    # Groups without data have the longest tails, and may need more terms than the rest.
    for part in (data.used, np.isinf(data.errors)):
        rows = np.flatnonzero(part)
        if len(rows):
            described = describe_many(fit.theta, fit.cheaper(), rows, features, prob, _TOLERANCE)
            fill(columns, rows, described)
    return columns


def _plug_in(groups: NormalGroups, method: str, prob: float) -> FittedGroups:
    beta, tau = groups.best(restricted=method == "reml")
    if method == "reml":
        fit = normal_restricted(groups, tau)
    else:
        fit = normal_plug_in(groups.data, beta[0], beta[1:], tau)
    summary = partial(fitted_normal_summary, groups, tau)
    return _fitted_groups(groups, fit, beta, tau, describe(fit.posterior["theta"], prob), summary)


def _fitted_groups(
    groups: NormalGroups,
    fit: GroupFit,
    beta: Array,
    tau: float,
    columns: Columns,
    summary: Callable[[float], Rows],
) -> FittedGroups:
    """`beta` holds the intercept and the slopes."""
    printed = {"mu": float(beta[0]), "tau": tau}
    hyperparameters: Hyperparameters = printed
    if groups.p > 1:
        hyperparameters = {**printed, "coefficients": beta}
        printed = printed_coefficients(groups.data, beta, "tau", tau)
    return FittedGroups(
        fit=fit,
        columns=columns,
        hyperparameters=hyperparameters,
        printed=printed,
        log_marginal_likelihood=groups.log_likelihood(tau, beta),
        summary=summary,
    )


def _model(
    data: Estimates, method: str, hyperprior: Hyperprior | None, tau_scale: float | None
) -> "pm.Model":
    # PyMC is slow to import, and only `Shrinkage.model` needs it.
    from ..models.hierarchical import hierarchical_normal
    from ..models.plug_in import plug_in_normal

    given = {"x": data.x, "se": data.se, "covariates": data.covariates, "df": data.df}
    arguments = factory_arguments(given, data.used)
    if hyperprior is None:
        return plug_in_normal(**arguments, restricted=method == "reml")
    return hierarchical_normal(
        **arguments,
        prior_mean=hyperprior.mean,
        prior_sd=hyperprior.sd,
        tau_prior=hyperprior.tau_prior,
        tau_scale=tau_scale,
    )
