"""Shrinks estimates that come with standard errors."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import inputs
from ..arrays import Array, DataLike
from ..distributions.variables import describe
from ..errors import InputError, Message
from ..exact.hierarchical.group_regression.likelihoods import NormalRegression, StudentRegression
from ..exact.hierarchical.normal import FullBayes
from ..exact.hierarchical.normal_groups import NormalGroups
from ..exact.hierarchical.plug_in import normal_known, normal_restricted
from ..formatting import IN_UNITS
from ..inputs.groups import Estimates, Hyperprior
from ..numerics import student
from .heavy_tails import HEAVY_TAILED, NO_MAIN_SPREAD, Choice, choose_prior, shrink_with_tails
from .mixture_priors import PRIORS
from .mixtures import shrink_mixture
from .moderation import moderate
from .regression import shrink_regression
from .report import fitted_normal_summary, full_normal_summary, slope_names
from .result import (
    ASKED_FOR,
    TOO_NARROW,
    Shrinkage,
    factory_arguments,
    labelled,
    warn,
    zero_spread_warning,
)
from .tables import describe_many

#: The test of the prior raises errors to this share of the median, below which its steps round off.
_LEAST_ERROR = 1e-7


def shrink_means(
    x: DataLike,
    se: DataLike,
    *,
    df: DataLike = None,
    prior: str = "auto",
    method: str | None = None,
    covariates: DataLike = None,
    prob: float = 0.95,
    prior_mean: float = 0,
    prior_sd: float = np.inf,
    tau_prior: str = "half-cauchy",
    tau_scale: float | None = None,
    center: float | str = 0,
) -> Shrinkage:
    """Better estimates for many groups, each of which borrows strength from the rest.

        theta ~ a common prior,  x ~ Normal(theta, se²), or with df,  x ~ theta + se · StudentT(df)

    Parameters
    ----------
    x
        One estimate per group. A Series' index names the groups.
    se
        Their standard errors: one number, or one per group. A group with 0 keeps its estimate, and
        one with inf gets the population's distribution; neither takes part in the fit.
    df
        The degrees of freedom behind each `se`, at least 1: one number, or one per group. The
        variances are then moderated across groups, as in limma. Without it the standard errors
        are taken as known, which with few replicates gives many false discoveries.
    prior
        `"auto"` is `"normal"` unless the data reject that, and then `"heavy-tailed"`: a normal
        with a few far components added, so that a clear effect is not shrunk away. The mixture
        priors are `"sparse"`, a point mass at `center` and a mixture of normals about it;
        `"unimodal"`, a point mass and a unimodal rest that may be skewed; and `"nonparametric"`,
        the nonparametric maximum likelihood estimate.
    method
        `"full"` allows for not knowing the prior, and is the default. `"ml"` and `"reml"` fit
        the prior and take it as known. The mixture priors have only `"ml"`.
    covariates
        One predictor of the groups' values, or a table of them; not for the mixture priors. An
        intercept is added. Text and categoricals are factors.
    prob
        The intervals' probability.
    prior_mean, prior_sd, tau_prior, tau_scale
        For full Bayes: the priors of `hierarchical_normal`.
    center
        For the sparse and unimodal priors: a number, or `"estimate"`.

    Returns
    -------
    Shrinkage
        Its `table` has each group's posterior mean, sd and interval. `prior` and `prior_reason`
        say which prior was used, and why.

    References
    ----------
    Morris, C. N. (1983). Parametric empirical Bayes inference: theory and applications. Journal of
    the American Statistical Association 78, 47-55.

    Smyth, G. K. (2004). Linear models and empirical Bayes methods for assessing differential
    expression in microarray experiments. Statistical Applications in Genetics and Molecular
    Biology 3(1), article 3.

    Stephens, M. (2017). False discovery rates: a new deal. Biostatistics 18, 275-294.

    Examples
    --------
    >>> shrink_means([28, 8, -3, 7], [15, 10, 16, 11]).table.round(1)
       mean   sd  lower  upper
    0  13.5  9.9   -3.5   36.4
    1   9.0  7.5   -5.9   23.7
    2   7.0  9.6  -14.2   24.4
    3   8.8  7.9   -7.1   24.1
    """
    prior = inputs.one_of("prior", prior, ("auto", "normal", HEAVY_TAILED, *PRIORS))
    family = PRIORS.get(prior)
    methods = ("ml",) if family else ("full", "ml", "reml")
    method = methods[0] if method is None else inputs.one_of("method", method, methods)
    prob = inputs.probability("prob", prob)
    if family and covariates is not None:
        template = "The {name} prior takes no {covariates}. Use {prior:normal} or {prior:auto}."
        raise InputError(Message(template, name=prior))
    if not (family and family.has_null) and not np.array_equal(center, 0):
        template = (
            "{center} belongs to {prior:sparse} and {prior:unimodal}. The {name} prior fits the "
            "mean itself."
        )
        raise InputError(Message(template, name=prior))
    priors = (prior_mean, prior_sd, tau_prior, tau_scale)
    if method != "full" and priors != (0, np.inf, "half-cauchy", None):
        raise InputError(
            Message(
                "{prior_mean}, {prior_sd}, {tau_prior} and {tau_scale} belong to the normal prior "
                "with {method:full}. Leave them out."
            )
        )

    given = inputs.estimates(x, se, covariates, df, extremes=True)
    data, variances = moderate(given)
    _warn_of_exact_groups(data)
    if family:
        columns, parts = shrink_mixture(family, data, center, prob)
        parts |= {"prior": prior, "prior_reason": ASKED_FOR}
    else:
        hyperprior = inputs.hyperprior(data, *priors) if method == "full" else None
        regression = NormalRegression if data.df is None else StudentRegression
        choice = Choice(ASKED_FOR)
        if prior != "normal":
            choice = choose_prior(regression(_resolvable(data)), prior, "normal")
        if choice.tails:
            model = regression(data, hyperprior)
            columns, parts = shrink_with_tails(model, *choice.tails, method, prob)
            if parts["hyperparameters"]["tau"] == 0:
                warn(NO_MAIN_SPREAD, stacklevel=3)
        else:
            columns, parts = _normal(data, method, hyperprior, tau_scale, prob)
        parts = {"prior": "normal", "prior_reason": choice.reason} | parts
    parts["_printed"] = parts.get("_printed") or dict(parts["hyperparameters"])
    parts["hyperparameters"] |= variances
    parts["_notes"] = (_note_on_errors(data, variances), *parts.get("_notes", ()))
    return Shrinkage(
        labelled(columns, data.x, x, se, df, covariates),
        _prob=prob,
        _raw=np.where(np.isinf(data.errors), np.nan, data.x.array),
        _raw_interval=partial(_raw_interval, given),
        **parts,
    )


def _resolvable(data: Estimates) -> Estimates:
    least = _LEAST_ERROR * np.median(data.errors[data.used])
    errors = np.where(data.used, np.maximum(data.errors, least), data.errors)
    return replace(data, se=replace(data.se, array=errors, labels=data.x.labels))


def _note_on_errors(data: Estimates, variances: dict[str, float]) -> str:
    if data.df is None:
        return "The standard errors are taken as known. If they come from few values, give df."
    if not variances:
        return "The errors are Student-t, with the standard errors as given."
    return (
        "The errors are Student-t, with the standard errors moderated towards {prior_se:.4g} by "
        "{prior_df:.3g} prior degrees of freedom."
    ).format(**variances)


def _raw_interval(data: Estimates, prob: float) -> tuple[Array, Array]:
    reach = data.errors * student.quantile(np.array((1 + prob) / 2), data.degrees)
    return data.x.array - reach, data.x.array + reach


def _normal(
    data: Estimates, method: str, prior: Hyperprior | None, tau_scale: float | None, prob: float
) -> tuple[dict[str, Array], dict[str, Any]]:
    if prior is None:
        data.require_groups(data.coefficients + 1, "Fitting the spread", "Give more groups.")
    if data.df is not None:
        columns, parts = shrink_regression(StudentRegression(data, prior), method, prob)
    else:
        columns, parts = (
            _full(data, prior, prob) if prior else _fitted(data, method == "reml", prob)
        )
    if parts["hyperparameters"]["tau"] == 0:
        warn(zero_spread_warning("estimates", TOO_NARROW))
    if prior is None:
        model = partial(_model, data, full=False, restricted=method == "reml")
        return columns, parts | {"_title": f"Normal prior, by {method.upper()}", "_model": model}
    options = {"prior_mean": prior.mean, "prior_sd": prior.sd, "tau_prior": prior.tau_prior}
    model = partial(_model, data, full=True, tau_scale=tau_scale, **options)
    return columns, parts | {"_title": "Normal prior, full Bayes", "_model": model}


def _warn_of_exact_groups(data: Estimates) -> None:
    if (known := data.errors == 0).any():
        first = data.x.describe((int(np.argmax(known)),))
        warn(
            Message(
                "{se} is zero for {count} of the groups, first at {first}. Each keeps its "
                "estimate and is left out of the fit, whose likelihood it would make unbounded. "
                "That is right only for values that are known exactly. For proportions or rates, "
                "shrink the counts; for equal replicates, give {df}.",
                count=f"{known.sum():,}",
                first=first,
            )
        )


def _full(
    data: Estimates, prior: Hyperprior, prob: float
) -> tuple[dict[str, Array], dict[str, Any]]:
    groups = NormalGroups(data)
    fit = FullBayes(groups, prior)
    leverage = (groups.design**2).sum(axis=1)
    residual = groups.y - groups.design @ groups.first
    features = [residual, residual / np.sqrt(groups.variance), groups.variance, leverage]
    columns = {name: np.zeros(len(residual)) for name in IN_UNITS}
    for name in ("mean", "lower", "upper"):
        columns[name][:] = data.x.array
    # Groups without data have the longest tails, and may need more terms than the rest.
    for part in (data.used, np.isinf(data.errors)):
        if len(rows := np.flatnonzero(part)):
            found = describe_many(fit.theta, fit.cheaper(), rows, features, prob, 1e-5)
            for name, values in found.items():
                columns[name][rows] = values

    beta = [_typical(fit.posterior[name]) for name in ("mu", "slopes") if name in fit.posterior]
    tau = float(_typical(fit.posterior["tau"]))
    return columns, _normal_parts(groups, np.hstack(beta), tau) | {
        "posterior": fit.posterior,
        "population": fit.population,
        "_summary": partial(full_normal_summary, fit),
    }


def _fitted(
    data: Estimates, restricted: bool, prob: float
) -> tuple[dict[str, Array], dict[str, Any]]:
    groups = NormalGroups(data)
    beta, tau = groups.best(restricted=restricted)
    fit = (
        normal_restricted(groups, tau) if restricted else normal_known(data, beta[0], beta[1:], tau)
    )
    return describe(fit.posterior["theta"], prob), _normal_parts(groups, beta, tau) | {
        "posterior": fit.posterior,
        "population": fit.population,
        "_summary": partial(fitted_normal_summary, groups, tau),
    }


def _normal_parts(groups: NormalGroups, beta: Array, tau: float) -> dict[str, Any]:
    parts: dict[str, Any] = {
        "hyperparameters": {"mu": float(beta[0]), "tau": tau},
        "log_marginal_likelihood": groups.log_likelihood(tau, beta),
    }
    if groups.p > 1:
        names = ["intercept", *slope_names(groups.data)]
        parts["hyperparameters"]["coefficients"] = beta
        parts["_printed"] = dict(zip(names, beta, strict=True)) | {"residual tau": tau}
    return parts


def _model(data: Estimates, full: bool, **options: Any) -> Any:
    # PyMC is slow to import, and only `Shrinkage.model` needs it.
    from ..models.hierarchical import hierarchical_normal
    from ..models.plug_in import plug_in_normal

    given = {"x": data.x, "se": data.se, "covariates": data.covariates, "df": data.df}
    arguments = factory_arguments(given, data.used) | options
    return hierarchical_normal(**arguments) if full else plug_in_normal(**arguments)


def _typical(marginal: Any) -> Array:
    """The mean, or else the median."""
    mean = marginal.mean()
    return mean if np.all(np.isfinite(mean)) else marginal.median()
