"""Conjugate pairs: models whose prior and posterior belong to one family."""

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import DataLike
from ..graph import parameters, priors, sufficient
from ..graph.containers import as_integers
from ..graph.factory import factory
from ..graph.inverse_wishart import InverseWishart
from ..graph.parameters import Parameter, is_random, random_or, stand_in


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
    dims = "observation" if successes.array.ndim else None
    with pm.Model(coords={dims: successes.index()} if dims else None) as model:
        p = pm.Beta("p", alpha, beta)
        observed = pm.Data("successes", successes.array, dims=dims)
        n = pm.Data("trials", trials.array, dims="observation" if trials.array.ndim else None)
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
    x, successes = inputs.counts(x), inputs.positive("successes", successes)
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


@factory(collapse=sufficient.poisson)
def gamma_poisson(
    x: DataLike,
    *,
    alpha: Parameter,
    beta: Parameter,
    exposure: DataLike = 1,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A rate, from counts of events.

        lam ~ Gamma(alpha, rate beta),  x ~ Poisson(lam · exposure)

    Parameters
    ----------
    x
        The counts.
    alpha, beta
        The prior, as if `alpha` events had been seen in an exposure of `beta`.
    exposure
        The time, area or population behind each count: one number, or one per count.
    sufficient
        Observe only the total count over the total exposure.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `lam`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 2.6.

    Examples
    --------
    >>> gamma_poisson([3, 0, 5], alpha=2, beta=1, exposure=[2, 0.5, 4]).free_RVs
    [lam]
    """
    x, exposure = inputs.poisson_data(x, exposure)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        lam = pm.Gamma("lam", alpha, beta)
        observed = pm.Data("x", x.array, dims="observation")
        exposure = pm.Data(
            "exposure", exposure.array, dims="observation" if exposure.array.ndim else None
        )
        pm.Poisson("obs", lam * exposure, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.exponential)
def gamma_exponential(
    x: DataLike,
    *,
    alpha: Parameter,
    beta: Parameter,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A rate, from the times between events.

        lam ~ Gamma(alpha, rate beta),  x ~ Exponential(rate lam)

    Parameters
    ----------
    x
        The waiting times.
    alpha, beta
        The prior, as if `alpha` events had been seen in a time of `beta`.
    sufficient
        Observe only the number of events and their total time.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `lam`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 2.6.

    Examples
    --------
    >>> gamma_exponential([3, 5, 7, 18], alpha=2, beta=100).free_RVs
    [lam]
    """
    x = inputs.durations(x)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        lam = pm.Gamma("lam", alpha, beta)
        observed = pm.Data("x", x.array, dims="observation")
        pm.Exponential("obs", lam, observed=observed, dims="observation")
    return model


@factory()
def gamma_gamma(
    x: DataLike, *, shape: float, alpha: Parameter, beta: Parameter, name: str | None = None
) -> pm.Model:
    """A rate, from positive amounts whose shape is known.

        lam ~ Gamma(alpha, rate beta),  x ~ Gamma(shape, rate lam)

    Parameters
    ----------
    x
        The amounts.
    shape
        Their known shape. Their coefficient of variation is 1 / √shape.
    alpha, beta
        The prior, as if alpha / shape amounts had added up to `beta`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `lam`.

    Examples
    --------
    >>> gamma_gamma([3.1, 5.2, 4.4], shape=4, alpha=2, beta=2).free_RVs
    [lam]
    """
    x, shape = inputs.amounts(x), inputs.positive("shape", shape)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        lam = pm.Gamma("lam", alpha, beta)
        observed = pm.Data("x", x.array, dims="observation")
        pm.Gamma(
            "obs", pm.Data("shape", np.array(shape)), lam, observed=observed, dims="observation"
        )
    return model


@factory()
def gamma_pareto(
    x: DataLike, *, minimum: float, alpha: Parameter, beta: Parameter, name: str | None = None
) -> pm.Model:
    """The index of a power-law tail, from the values above a threshold.

        shape ~ Gamma(alpha, rate beta),  x ~ Pareto(shape, minimum)

    Parameters
    ----------
    x
        The values, none of which is below `minimum`.
    minimum
        The threshold.
    alpha, beta
        The prior, as if `alpha` values of log(x / minimum) had added up to `beta`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `shape`.

    Examples
    --------
    >>> gamma_pareto([1.2, 3.5, 19], minimum=1, alpha=2, beta=2).free_RVs
    [shape]
    """
    x, minimum = inputs.at_least(x, minimum)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        shape = pm.Gamma("shape", alpha, beta)
        observed = pm.Data("x", x.array, dims="observation")
        pm.Pareto(
            "obs",
            shape,
            pm.Data("minimum", np.array(minimum)),
            observed=observed,
            dims="observation",
        )
    return model


@factory()
def pareto_uniform(
    x: DataLike, *, alpha: Parameter, minimum: Parameter, name: str | None = None
) -> pm.Model:
    """The upper end of a range, from values spread evenly over it.

        upper ~ Pareto(alpha, minimum),  x ~ Uniform(0, upper)

    The posterior drops to zero at the largest value. NUTS reports each step past that edge as a
    divergence and mixes slowly, but its draws are right.

    Parameters
    ----------
    x
        The values.
    alpha, minimum
        The prior, as if the largest of `alpha` values had been `minimum`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `upper`.

    Examples
    --------
    >>> pareto_uniform([19, 40, 42, 60], alpha=1, minimum=10).free_RVs
    [upper]
    """
    x = inputs.durations(x)
    alpha, minimum = parameters.positive(alpha=alpha, minimum=minimum)
    with pm.Model(coords={"observation": x.index()}) as model:
        upper = priors.Pareto("upper", alpha, minimum, start=10 * x.array.max())
        observed = pm.Data("x", x.array, dims="observation")
        pm.Uniform("obs", 0, upper, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.normal_mean)
def normal_normal(
    x: DataLike,
    *,
    sigma: float,
    prior_mean: Parameter,
    prior_sd: Parameter,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A mean, from measurements whose spread is known.

        mu ~ Normal(prior_mean, prior_sd²),  x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements.
    sigma
        The standard deviation of one measurement.
    prior_mean, prior_sd
        The prior for `mu`.
    sufficient
        Observe only the mean of `x`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `mu`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 2.5.

    Examples
    --------
    >>> normal_normal([850, 740, 900], sigma=80, prior_mean=800, prior_sd=100).free_RVs
    [mu]
    """
    x, sigma = inputs.measurements(x), inputs.positive("sigma", sigma)
    [prior_mean] = parameters.real(prior_mean=prior_mean)
    [prior_sd] = parameters.positive(prior_sd=prior_sd)
    with pm.Model(coords={"observation": x.index()}) as model:
        mu = pm.Normal("mu", prior_mean, prior_sd)
        observed = pm.Data("x", x.array, dims="observation")
        pm.Normal(
            "obs", mu, pm.Data("sigma", np.array(sigma)), observed=observed, dims="observation"
        )
    return model


@factory(collapse=sufficient.normal_mean)
def normal_mixture_prior(
    x: DataLike,
    *,
    sigma: float,
    weights: Parameter,
    prior_means: Parameter,
    prior_sds: Parameter,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A mean under rival hypotheses, whose posterior can have several modes.

        mu ~ Σₖ weightsₖ Normal(prior_meansₖ, prior_sdsₖ²),  x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements.
    sigma
        The standard deviation of one measurement.
    weights, prior_means, prior_sds
        Each hypothesis's prior probability, and its prior for `mu`.
    sufficient
        Observe only the mean of `x`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `mu`.

    Examples
    --------
    >>> prior = {"weights": [0.5, 0.5], "prior_means": [0, 50], "prior_sds": 3}
    >>> normal_mixture_prior([28], sigma=15, **prior).free_RVs
    [mu]
    """
    x, sigma = inputs.measurements(x), inputs.positive("sigma", sigma)
    given = weights, prior_means, prior_sds
    weights, means, sds = map(random_or, given, inputs.mixture_prior(*map(stand_in, given)))
    with pm.Model(coords={"observation": x.index()}) as model:
        mu = pm.NormalMixture("mu", w=weights, mu=means, sigma=sds)
        observed = pm.Data("x", x.array, dims="observation")
        pm.Normal(
            "obs", mu, pm.Data("sigma", np.array(sigma)), observed=observed, dims="observation"
        )
    return model


@factory()
def inverse_gamma_normal(
    x: DataLike, *, mu: float, alpha: Parameter, beta: Parameter, name: str | None = None
) -> pm.Model:
    """The spread of measurements about a known mean.

        sigma² ~ InvGamma(alpha, beta),  x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements.
    mu
        Their known mean.
    alpha, beta
        The prior, as if 2 · alpha squared deviations had added up to 2 · beta.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameter `variance`, and its root `sigma`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 2.6.

    Examples
    --------
    >>> inverse_gamma_normal([850, 740, 900], mu=734.5, alpha=2, beta=5000).free_RVs
    [variance]
    """
    x, mu = inputs.measurements(x), inputs.finite("mu", mu)
    alpha, beta = parameters.positive(alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        variance = pm.InverseGamma("variance", alpha, beta)
        sigma = pm.Deterministic("sigma", pm.math.sqrt(variance))
        observed = pm.Data("x", x.array, dims="observation")
        pm.Normal("obs", pm.Data("mu", np.array(mu)), sigma, observed=observed, dims="observation")
    return model


@factory(collapse=sufficient.normal)
def normal_inverse_gamma(
    x: DataLike,
    *,
    prior_mean: Parameter,
    prior_count: Parameter,
    alpha: Parameter,
    beta: Parameter,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """A mean and a spread, from measurements.

        sigma² ~ InvGamma(alpha, beta),  mu ~ Normal(prior_mean, sigma² / prior_count),
        x ~ Normal(mu, sigma²)

    Parameters
    ----------
    x
        The measurements.
    prior_mean, prior_count
        The prior for `mu`, as if `prior_count` measurements had averaged `prior_mean`.
    alpha, beta
        The shape and scale of the prior for sigma², which the model calls `variance`.
    sufficient
        Observe only the mean and the sum of squares of `x`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameters `mu` and `variance`, and its root `sigma`.

    References
    ----------
    A. Gelman et al. (2013), Bayesian Data Analysis, third edition, section 3.3.

    Examples
    --------
    >>> model = normal_inverse_gamma([850, 740], prior_mean=800, prior_count=1, alpha=2, beta=5000)
    >>> model.free_RVs, model.deterministics
    ([variance, mu], [sigma])
    """
    x = inputs.measurements(x)
    [prior_mean] = parameters.real(prior_mean=prior_mean)
    prior_count, alpha, beta = parameters.positive(prior_count=prior_count, alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        variance = pm.InverseGamma("variance", alpha, beta)
        sigma = pm.Deterministic("sigma", pm.math.sqrt(variance))
        mu = pm.Normal("mu", prior_mean, sigma / np.sqrt(prior_count))
        observed = pm.Data("x", x.array, dims="observation")
        pm.Normal("obs", mu, sigma, observed=observed, dims="observation")
    return model


@factory()
def lognormal_inverse_gamma(
    x: DataLike,
    *,
    prior_mean: Parameter,
    prior_count: Parameter,
    alpha: Parameter,
    beta: Parameter,
    name: str | None = None,
) -> pm.Model:
    """The mean and the spread of the logarithms of positive amounts.

        sigma² ~ InvGamma(alpha, beta),  mu ~ Normal(prior_mean, sigma² / prior_count),
        x ~ LogNormal(mu, sigma²)

    Parameters
    ----------
    x
        The amounts.
    prior_mean, prior_count
        The prior for `mu`, as if `prior_count` logarithms had averaged `prior_mean`.
    alpha, beta
        The shape and scale of the prior for sigma², which the model calls `variance`.
    name
        Build the model as a part of the current one, with variables `name::variable`. The prior's
        parameters may then be random.

    Returns
    -------
    pm.Model
        With the parameters `mu` and `variance`, and its root `sigma`.

    Examples
    --------
    >>> lognormal_inverse_gamma([3, 41], prior_mean=2, prior_count=1, alpha=2, beta=2).free_RVs
    [variance, mu]
    """
    x = inputs.amounts(x)
    [prior_mean] = parameters.real(prior_mean=prior_mean)
    prior_count, alpha, beta = parameters.positive(prior_count=prior_count, alpha=alpha, beta=beta)
    with pm.Model(coords={"observation": x.index()}) as model:
        variance = pm.InverseGamma("variance", alpha, beta)
        sigma = pm.Deterministic("sigma", pm.math.sqrt(variance))
        mu = pm.Normal("mu", prior_mean, sigma / np.sqrt(prior_count))
        observed = pm.Data("x", x.array, dims="observation")
        pm.LogNormal("obs", mu, sigma, observed=observed, dims="observation")
    return model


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
    cov, prior_cov = (
        inputs.covariance("cov", cov, x),
        parameters.covariance("prior_cov", prior_cov, x),
    )
    prior_mean = random_or(prior_mean, inputs.mean_vector("prior_mean", stand_in(prior_mean), x))
    coords = {"observation": x.index(0), "variable": x.index(1), "variable_2": x.index(1)}
    with pm.Model(coords=coords) as model:
        mu = pm.MvNormal("mu", prior_mean, prior_cov, dims="variable")
        observed = pm.Data("x", x.array, dims=("observation", "variable"))
        cov = pm.Data("cov", cov, dims=("variable", "variable_2"))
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
