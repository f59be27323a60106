"""Shrinks estimates that come with standard errors."""

from dataclasses import replace
from functools import partial

import numpy as np

from .. import inputs
from ..arrays import Array, DataLike
from ..errors import InputError, Message
from ..exact.hierarchical.group_regression.likelihoods import NormalRegression, StudentRegression
from ..inputs.groups import Estimates, Hyperprior
from ..numerics import student
from .cautions import warn
from .fitted import FittedGroups, PriorDescription, RawEstimates, assemble, users_index
from .heavy_tails import HEAVY_TAILED, HeavyTailedPrior, PlainPrior, choose_prior, shrink_with_tails
from .mixture_priors import PRIORS
from .mixtures import mixture_description, shrink_mixture
from .moderation import moderate
from .normal import normal_description, shrink_normal
from .result import ASKED_FOR, Shrinkage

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
    _require_options_of(prior, covariates, center)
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
        fitted = shrink_mixture(family, data, center, prob)
        description = mixture_description(prior, family)
    else:
        hyperprior = inputs.hyperprior(data, *priors) if method == "full" else None
        fitted, description = _shrink_about_normal(data, prior, method, hyperprior, tau_scale, prob)
    fitted = replace(
        fitted,
        hyperparameters={**fitted.hyperparameters, **variances},
        notes=(_note_on_errors(data, variances), *fitted.notes),
    )
    raw = RawEstimates(
        users_index(data.x, (x, se, df, covariates)),
        np.where(np.isinf(data.errors), np.nan, data.x.array),
        partial(_raw_interval, given),
    )
    return assemble(fitted, description, raw, prob)


def _require_options_of(prior: str, covariates: DataLike, center: float | str) -> None:
    """Refuse covariates or a centre, if this prior has no use for them."""
    family = PRIORS.get(prior)
    if family and covariates is not None:
        template = "The {name} prior takes no {covariates}. Use {prior:normal} or {prior:auto}."
        raise InputError(Message(template, name=prior))
    if not (family and family.has_null) and not np.array_equal(center, 0):
        template = (
            "{center} belongs to {prior:sparse} and {prior:unimodal}. The {name} prior fits the "
            "mean itself."
        )
        raise InputError(Message(template, name=prior))


def _shrink_about_normal(
    data: Estimates,
    prior: str,
    method: str,
    hyperprior: Hyperprior | None,
    tau_scale: float | None,
    prob: float,
) -> tuple[FittedGroups, PriorDescription]:
    """With the normal prior, to which heavy tails are added if they are asked for or needed."""
    regression = NormalRegression if data.df is None else StudentRegression
    choice: PlainPrior | HeavyTailedPrior = PlainPrior(ASKED_FOR)
    if prior != "normal":
        choice = choose_prior(regression(_resolvable(data)), prior, "normal")
    if isinstance(choice, HeavyTailedPrior):
        fitted = shrink_with_tails(regression(data, hyperprior), choice, method, prob)
        return fitted, choice.description(method)
    fitted = shrink_normal(data, method, hyperprior, prob)
    return fitted, normal_description(data, method, hyperprior, tau_scale, choice.reason)


def _resolvable(data: Estimates) -> Estimates:
    """The data with any tiny standard errors raised, for the test of the prior."""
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


def _warn_of_exact_groups(data: Estimates) -> None:
    is_exact = data.errors == 0
    if is_exact.any():
        warn(
            Message(
                "{se} is zero for {count} of the groups, first at {first}. Each keeps its "
                "estimate and is left out of the fit, whose likelihood it would make unbounded. "
                "That is right only for values that are known exactly. For proportions or rates, "
                "shrink the counts; for equal replicates, give {df}.",
                count=f"{is_exact.sum():,}",
                first=data.x.describe((int(np.argmax(is_exact)),)),
            )
        )
