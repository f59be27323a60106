"""Conjugate pairs for probabilities, under Beta and Dirichlet priors."""

import numpy as np
import pymc as pm

from ... import inputs
from ...arrays import DataLike
from ..support import parameters, sufficient
from ..support.containers import as_integers
from ..support.factory import factory
from ..support.parameters import Parameter, random_or, stand_in


@factory(collapse=sufficient.binomial)
def beta_binomial(
    successes: DataLike,
    trials: DataLike,
    *,
    alpha: Parameter = 1,
    beta: Parameter = 1,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A probability, from counts of successes.

        p ~ Beta(alpha, beta),  successes ~ Binomial(trials, p)

    Parameters
    ----------
    successes, trials
        Two numbers, or arrays of counts that are pooled into one `p`. To compare arms, give
        `choose` a posterior for each.
    alpha, beta
        The prior's pseudo-counts of successes and of failures.
    sufficient
        Observe only the totals: the same posterior, at a cost that does not grow with the data.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `p`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 2.4.

    Examples
    --------
    >>> beta_binomial(241_945, 493_472).free_RVs
    [p]
    """
    successes, trials = inputs.binomial_data(successes, trials)
    inputs.warn_if_named_rows(successes, stacklevel=4)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    dims = successes.dims_along("observation")
    with pm.Model(coords={dims: successes.index()} if dims else None) as model:
        p = pm.Beta("p", alpha, beta)
        observed = pm.Data("successes", successes.array, dims=dims)
        n = pm.Data("trials", trials.array, dims=trials.dims_along("observation"))
        pm.Binomial("obs", as_integers(n), p, observed=observed, dims=dims)
    return model


@factory(collapse=sufficient.bernoulli)
def beta_bernoulli(
    x: DataLike,
    *,
    alpha: Parameter = 1,
    beta: Parameter = 1,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A probability, from outcomes that are 0 or 1.

        p ~ Beta(alpha, beta),  x ~ Bernoulli(p)

    Parameters
    ----------
    x
        The outcomes, as numbers or booleans.
    alpha, beta
        The prior's pseudo-counts of ones and of zeros.
    sufficient
        Observe only the number of ones.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `p`.

    Examples
    --------
    >>> beta_bernoulli([True, False, True], alpha=2, beta=2)["x"].get_value()
    array([1., 0., 1.])
    """
    x = inputs.outcomes(x)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        p = pm.Beta("p", alpha, beta)
        observed = pm.Data("x", x.array, dims="observation")
        pm.Bernoulli("obs", p, observed=observed, dims="observation")
    return model


@factory()
def beta_negative_binomial(
    x: DataLike,
    *,
    successes: float,
    alpha: Parameter = 1,
    beta: Parameter = 1,
    name: str | None = None,
) -> pm.Model:
    """A probability, from the failures that came before a set number of successes.

        p ~ Beta(alpha, beta),  x ~ NegativeBinomial(successes, p)

    Parameters
    ----------
    x
        The counts of failures.
    successes
        The successes that end each count. With 1, the counts are geometric.
    alpha, beta
        The prior's pseudo-counts of successes and of failures.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `p`.

    Examples
    --------
    >>> beta_negative_binomial([4, 0, 7], successes=1).free_RVs
    [p]
    """
    x = inputs.counts(x)
    successes = inputs.positive("successes", successes)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        p = pm.Beta("p", alpha, beta)
        observed = pm.Data("x", x.array, dims="observation")
        n = pm.Data("successes", np.array(successes))
        pm.NegativeBinomial("obs", n=n, p=p, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.multinomial)
def dirichlet_multinomial(
    counts: DataLike, *, alpha: Parameter = 1, sufficient: bool = False, name: str | None = None
) -> pm.Model:
    """The proportions of several categories, from counts.

        p ~ Dirichlet(alpha),  counts ~ Multinomial(Σ counts, p)

    Parameters
    ----------
    counts
        A count per category, or a table of such rows that share one `p`. A Series' index or a
        DataFrame's columns name the categories.
    alpha
        The prior's pseudo-count: one number, or one per category.
    sufficient
        Observe only each category's total.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the vector `p`, over the dim `category`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 3.4.

    Examples
    --------
    >>> dirichlet_multinomial({"round": 423, "wrinkled": 133}).coords
    {'category': ('round', 'wrinkled')}
    """
    counts, prior = inputs.category_counts(counts, stand_in(alpha))
    alpha = random_or(alpha, prior.array)
    dims = ("observation", "category")[-counts.array.ndim :]
    with pm.Model(coords={dim: counts.index(axis) for axis, dim in enumerate(dims)}) as model:
        p = pm.Dirichlet("p", alpha * pm.math.ones(model.dim_lengths["category"]), dims="category")
        observed = pm.Data("counts", counts.array, dims=dims)
        pm.Multinomial("obs", as_integers(observed.sum(axis=-1)), p, observed=observed, dims=dims)
    return model
