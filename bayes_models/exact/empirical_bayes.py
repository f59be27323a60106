"""Empirical Bayes: fit the prior by maximum marginal likelihood, then treat it as known."""

import warnings

import numpy as np

from .. import inputs
from ..arrays import DataLike
from ..distributions import Posterior
from ..errors import BayesModelsWarning, Message
from ..inputs.groups import Estimates
from .normal_groups import NormalGroups
from .plug_in import normal_known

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
    prior_mean, prior_sd = fit_normal_prior(data)
    if prior_sd == 0:
        warnings.warn(NO_SPREAD, BayesModelsWarning, stacklevel=2)
    return normal_known(data, prior_mean, np.zeros(0), prior_sd).posterior


def with_fitted_prior(x: DataLike, se: DataLike, prior_mean: float, prior_sd: float) -> Posterior:
    """The posterior under the prior that a model stored when it was built."""
    mean, sd = inputs.finite("prior_mean", prior_mean), inputs.positive("prior_sd", prior_sd)
    return normal_known(inputs.estimates(x, se), mean, np.zeros(0), sd).posterior


def fit_normal_prior(data: Estimates) -> tuple[float, float]:
    """The mean and sd that maximise the likelihood of x ~ Normal(mean, sd² + se²)."""
    [mean], sd = NormalGroups(data).best(restricted=False)
    return float(mean), sd
