"""Conjugate pairs for the means and the covariance matrix of several variables."""

import numpy as np
import pymc as pm

from ... import inputs
from ...arrays import DataLike
from ...graph.inverse_wishart import InverseWishart
from ..support import parameters
from ..support.factory import factory
from ..support.parameters import Parameter, is_random, random_or, stand_in


@factory()
def multivariate_normal_mean(
    x: DataLike,
    *,
    cov: DataLike,
    prior_mean: Parameter,
    prior_cov: Parameter,
    name: str | None = None,
) -> pm.Model:
    """The means of several variables whose covariance is known.

        mu ~ MvNormal(prior_mean, prior_cov),  x ~ MvNormal(mu, cov)

    Parameters
    ----------
    x
        A row per observation and a column per variable. A DataFrame's columns name them.
    cov
        The covariance matrix of one row. A number or a vector gives a diagonal one.
    prior_mean, prior_cov
        The prior for `mu`: one mean or one per variable, and a covariance in the form of `cov`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the vector `mu`, over the dim `variable`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 3.5.

    Examples
    --------
    >>> multivariate_normal_mean([[2, 4], [1, 5]], cov=1, prior_mean=0, prior_cov=100).free_RVs
    [mu]
    """
    x = inputs.vectors(x)
    cov = inputs.covariance("cov", cov, x)
    prior_cov = parameters.covariance("prior_cov", prior_cov, x)
    prior_mean = random_or(prior_mean, inputs.mean_vector("prior_mean", stand_in(prior_mean), x))
    coords = {"observation": x.index(0), "variable": x.index(1), "variable_2": x.index(1)}
    with pm.Model(coords=coords) as model:
        mu = pm.MvNormal("mu", prior_mean, prior_cov, dims="variable")
        observed = pm.Data("x", x.array, dims=("observation", "variable"))
        cov = pm.Data("cov", cov, dims=("variable", "variable_2"))
        # A new array: under nutpie a container is read-only, which PyTensor 2's Cholesky rejects.
        cov = (cov + cov.T) / 2
        pm.MvNormal("obs", mu, cov, observed=observed, dims=("observation", "variable"))
    return model


@factory()
def normal_inverse_wishart(
    x: DataLike,
    *,
    prior_mean: Parameter,
    prior_count: Parameter,
    df: Parameter,
    scale: Parameter,
    name: str | None = None,
) -> pm.Model:
    """The means and the covariance matrix of several variables.

        cov ~ InverseWishart(df, scale),  mu ~ MvNormal(prior_mean, cov / prior_count),
        x ~ MvNormal(mu, cov)

    Parameters
    ----------
    x
        A row per observation and a column per variable. A DataFrame's columns name them.
    prior_mean, prior_count
        The prior for `mu`, as if `prior_count` rows had averaged `prior_mean`.
    df, scale
        The prior for `cov`, as if the outer products of `df` rows had added up to the matrix
        `scale`. A number or a vector gives a diagonal one. `df` must exceed the columns less one.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the vector `mu` and the matrix `cov`, over the dims `variable` and `variable_2`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 3.6.

    Examples
    --------
    >>> x = [[2, 4], [1, 5], [0, 3]]
    >>> normal_inverse_wishart(x, prior_mean=0, prior_count=1, df=4, scale=1).free_RVs
    [cov, mu]
    """
    x = inputs.vectors(x)
    prior_mean = random_or(prior_mean, inputs.mean_vector("prior_mean", stand_in(prior_mean), x))
    [prior_count] = parameters.positive(prior_count=prior_count)
    df = df if is_random(df) else np.array(inputs.wishart_df(df, x))
    scale = parameters.covariance("scale", scale, x)
    coords = {"observation": x.index(0), "variable": x.index(1), "variable_2": x.index(1)}
    with pm.Model(coords=coords) as model:
        cov = InverseWishart("cov", df, scale, dims=("variable", "variable_2"))
        mu = pm.MvNormal("mu", prior_mean, cov / prior_count, dims="variable")
        observed = pm.Data("x", x.array, dims=("observation", "variable"))
        pm.MvNormal("obs", mu, cov, observed=observed, dims=("observation", "variable"))
    return model
