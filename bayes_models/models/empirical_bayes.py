"""Empirical Bayes: a prior fitted to the data, then treated as known."""

import pymc as pm

from .. import inputs
from ..arrays import DataLike
from ..errors import InputError
from ..exact.hierarchical.normal_groups import NormalGroups
from ..exact.hierarchical.plug_in import NO_SPREAD, with_fitted_prior
from .support.containers import fitted
from .support.factory import factory


@factory(exact=with_fitted_prior)
def empirical_bayes_normal(x: DataLike, se: DataLike, *, name: str | None = None) -> pm.Model:
    """Many noisy estimates, shrunk towards a prior that is fitted to them.

        theta ~ Normal(prior_mean, prior_sd²),  x ~ Normal(theta, se²)

    `prior_mean` and `prior_sd` maximise the marginal likelihood when the model is built, and
    `pm.set_data` does not fit them again. The intervals ignore their uncertainty, so with few
    groups prefer `hierarchical_normal`.

    Parameters
    ----------
    x
        One estimate per group. A Series' index names the groups.
    se
        Their standard errors: one number, or one per group.
    name
        Build the model as a part of the current one, with variables `name::variable`.

    Returns
    -------
    pm.Model
        With the vector `theta`, over the dim `group`.

    Raises
    ------
    ValueError
        If the fitted `prior_sd` is zero, which leaves nothing to sample.

    References
    ----------
    B. Efron and C. Morris (1975), Data analysis using Stein's estimator and its generalizations,
    Journal of the American Statistical Association 70, 311-319.

    Examples
    --------
    >>> model = empirical_bayes_normal([-3, 0, 3], se=1)
    >>> print(round(model["prior_sd"].get_value().item() ** 2, 6))
    5.0
    """
    data = inputs.estimates(x, se)
    [mean], sd = NormalGroups(data).best(restricted=False)
    if sd == 0:
        raise InputError(f"There is nothing to sample. {NO_SPREAD}")
    with pm.Model(coords={"group": data.x.index()}) as model:
        theta = pm.Normal("theta", fitted("prior_mean", mean), fitted("prior_sd", sd), dims="group")
        observed = pm.Data("x", data.x.array, dims="group")
        se = pm.Data("se", data.se.array, dims=data.se.dims_along("group"))
        pm.Normal("obs", theta, se, observed=observed, dims="group")
    return model
