"""Models whose prior and posterior belong to one family."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .. import inputs
from ..arrays import DataLike
from ..graph import likelihoods
from ..graph.containers import as_trials, container, fixed, length, new_model, number, whole
from ..graph.provenance import record


def beta_binomial(
    successes: DataLike,
    trials: DataLike,
    *,
    alpha: float = 1,
    beta: float = 1,
    sufficient: bool = False,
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

    Examples
    --------
    >>> beta_binomial(241_945, 493_472).free_RVs
    [p]
    """
    hits, tries = inputs.binomial_data(successes, trials)
    inputs.warn_if_named_rows(hits)
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    with new_model() as model:
        p = pm.Beta("p", fixed(alpha), fixed(beta))
        if sufficient:
            k = number("successes_total", hits.array.sum())
            n = number("trials_total", np.broadcast_to(tries.array, hits.array.shape).sum())
        else:
            k, n = container(hits, "observation"), container(tries, "observation")
        pm.Binomial(
            "obs", as_trials(n), p, observed=whole(k), dims="observation" if k.ndim else None
        )
    return record(model, beta_binomial, hits, tries, alpha=alpha, beta=beta, sufficient=sufficient)


def beta_bernoulli(
    x: DataLike, *, alpha: float = 1, beta: float = 1, sufficient: bool = False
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

    Examples
    --------
    >>> beta_bernoulli([True, False, True], alpha=2, beta=2)["x"].get_value()
    array([1., 0., 1.])
    """
    data = inputs.outcomes(x)
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    with new_model() as model:
        p = pm.Beta("p", fixed(alpha), fixed(beta))
        likelihoods.bernoulli(data, p, sufficient=sufficient)
    return record(model, beta_bernoulli, data, alpha=alpha, beta=beta, sufficient=sufficient)


def normal_normal(
    x: DataLike, *, sigma: float, prior_mean: float, prior_sd: float, sufficient: bool = False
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

    Examples
    --------
    >>> normal_normal([850, 740, 900], sigma=80, prior_mean=800, prior_sd=100).free_RVs
    [mu]
    """
    data, sigma = inputs.measurements(x), inputs.positive("sigma", sigma)
    prior_mean = inputs.finite("prior_mean", prior_mean)
    prior_sd = inputs.positive("prior_sd", prior_sd)
    with new_model() as model:
        mu = pm.Normal("mu", fixed(prior_mean), fixed(prior_sd))
        likelihoods.normal(data, mu, number("sigma", sigma), sufficient=sufficient)
    return record(
        model, normal_normal, data, prior_mean=prior_mean, prior_sd=prior_sd, sufficient=sufficient
    )


def gamma_poisson(
    x: DataLike, *, alpha: float, beta: float, exposure: DataLike = 1, sufficient: bool = False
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

    Examples
    --------
    >>> gamma_poisson([3, 0, 5], alpha=2, beta=1, exposure=[2, 0.5, 4]).free_RVs
    [lam]
    """
    counts, exposures = inputs.poisson_data(x, exposure)
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    with new_model() as model:
        lam = pm.Gamma("lam", fixed(alpha), fixed(beta))
        likelihoods.poisson(counts, exposures, lam, sufficient=sufficient)
    return record(
        model, gamma_poisson, counts, exposures, alpha=alpha, beta=beta, sufficient=sufficient
    )


def gamma_exponential(
    x: DataLike, *, alpha: float, beta: float, sufficient: bool = False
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

    Examples
    --------
    >>> gamma_exponential([3, 5, 7, 18], alpha=2, beta=100).free_RVs
    [lam]
    """
    data = inputs.durations(x)
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    with new_model() as model:
        lam = pm.Gamma("lam", fixed(alpha), fixed(beta))
        if sufficient:
            likelihoods.total_time(data, lam)
        else:
            pm.Exponential("obs", lam, observed=container(data, "observation"), dims="observation")
    return record(model, gamma_exponential, data, alpha=alpha, beta=beta, sufficient=sufficient)


def dirichlet_multinomial(
    counts: DataLike, *, alpha: DataLike = 1, sufficient: bool = False
) -> pm.Model:
    """The shares of several categories, from counts.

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

    Examples
    --------
    >>> dirichlet_multinomial({"round": 423, "wrinkled": 133}).coords
    {'category': ('round', 'wrinkled')}
    """
    data, prior = inputs.category_counts(counts, alpha)
    with new_model() as model:
        totals = np.atleast_2d(data.array).sum(axis=0)
        held = inputs.Values("counts_total", totals, data.labels[-1:]) if sufficient else data
        dims = ("observation", "category")[-held.array.ndim :]
        observed = whole(container(held, *dims))
        pseudo_counts = fixed(prior.array) * pt.ones(length("category"))
        p = pm.Dirichlet("p", pseudo_counts, dims="category")
        pm.Multinomial("obs", as_trials(observed.sum(axis=-1)), p, observed=observed, dims=dims)
    return record(
        model,
        dirichlet_multinomial,
        data,
        given={"alpha": alpha},
        alpha=prior.array,
        sufficient=sufficient,
    )


def normal_inverse_gamma(
    x: DataLike,
    *,
    prior_mean: float,
    prior_count: float,
    alpha: float,
    beta: float,
    sufficient: bool = False,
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

    Examples
    --------
    >>> model = normal_inverse_gamma([850, 740], prior_mean=800, prior_count=1, alpha=2, beta=5000)
    >>> model.free_RVs, model.deterministics
    ([variance, mu], [sigma])
    """
    data, prior_mean = inputs.measurements(x), inputs.finite("prior_mean", prior_mean)
    prior_count = inputs.positive("prior_count", prior_count)
    alpha, beta = inputs.positive("alpha", alpha), inputs.positive("beta", beta)
    with new_model() as model:
        variance = pm.InverseGamma("variance", fixed(alpha), fixed(beta))
        sigma = pm.Deterministic("sigma", pt.sqrt(variance))
        prior_sd = sigma / pt.sqrt(fixed(prior_count))
        mu = pm.Normal("mu", fixed(prior_mean), prior_sd)
        likelihoods.normal(data, mu, sigma, sufficient=sufficient)
    return record(
        model,
        normal_inverse_gamma,
        data,
        prior_mean=prior_mean,
        prior_count=prior_count,
        alpha=alpha,
        beta=beta,
        sufficient=sufficient,
    )


def normal_mixture_prior(
    x: DataLike,
    *,
    sigma: float,
    weights: DataLike,
    prior_means: DataLike,
    prior_sds: DataLike,
    sufficient: bool = False,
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

    Examples
    --------
    >>> prior = {"weights": [0.5, 0.5], "prior_means": [0, 50], "prior_sds": 3}
    >>> normal_mixture_prior([28], sigma=15, **prior).free_RVs
    [mu]
    """
    data, sigma = inputs.measurements(x), inputs.positive("sigma", sigma)
    w, means, sds = inputs.mixture_prior(weights, prior_means, prior_sds)
    with new_model() as model:
        mu = pm.NormalMixture("mu", w=fixed(w), mu=fixed(means), sigma=fixed(sds))
        likelihoods.normal(data, mu, number("sigma", sigma), sufficient=sufficient)
    return record(
        model,
        normal_mixture_prior,
        data,
        weights=w,
        prior_means=means,
        prior_sds=sds,
        sufficient=sufficient,
    )
