"""Members of the conjugate families, as priors or posteriors, with their predictions.

`twin` is the function that takes a member's parameters as its prior, and so updates it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from .. import inputs
from ..arrays import Array, DataLike
from ..distributions import Conditional, Dirichlet, Posterior, Variable, continuous, discrete
from ..distributions.mixture import mixed_normals
from ..distributions.posterior import Conjugacy
from ..inputs.values import read
from ..numerics.special import sum_of_others

Twin = Callable[..., Posterior]


def beta(twin: Twin, a: float, b: float) -> Posterior:
    """p ~ Beta(a, b)."""
    conjugacy = Conjugacy(twin, {"alpha": a, "beta": b}, partial(_successes, a, b))
    return Posterior({"p": Variable(continuous.beta(a, b))}, conjugacy=conjugacy)


def _successes(a: float, b: float, /, trials: DataLike = 1) -> Any:
    n = read("trials", trials, ndim=(0, 1)).counts().array.astype(int)
    return discrete.beta_binomial(n, a, b)


def gamma(twin: Twin, predictive: Callable[..., Any], shape: float, rate: float) -> Posterior:
    """lam ~ Gamma(shape, rate). `predictive` is `counts` or `waiting_time`."""
    conjugacy = Conjugacy(twin, {"alpha": shape, "beta": rate}, partial(predictive, shape, rate))
    lam = continuous.gamma(shape, scale=1 / rate)
    return Posterior({"lam": Variable(lam)}, conjugacy=conjugacy)


def counts(shape: float, rate: float, /, exposure: DataLike = 1) -> Any:
    time = read("exposure", exposure, ndim=(0, 1)).positive().array
    return discrete.negative_binomial(shape, rate / (rate + time), complement=time / (rate + time))


def waiting_time(shape: float, rate: float, /) -> Any:
    return continuous.lomax(shape, scale=rate)


def normal(twin: Twin, mean: float, sd: float, sigma: float) -> Posterior:
    """mu ~ Normal(mean, sd²), for observations with the sd `sigma`."""
    conjugacy = Conjugacy(
        partial(twin, sigma=sigma),
        {"prior_mean": mean, "prior_sd": sd},
        partial(_measurement, mean, sd, sigma=sigma),
    )
    return Posterior({"mu": Variable(stats.norm(mean, sd))}, conjugacy=conjugacy)


def _measurement(mean: float, sd: float, /, *, sigma: float) -> Any:
    return stats.norm(mean, np.hypot(sd, inputs.positive("sigma", sigma)))


def normal_mixture(
    twin: Twin, log_weights: Array, means: Array, sds: Array, sigma: float
) -> Posterior:
    """mu ~ a mixture of normals. Its weights stay in logs, so that more data can revive one."""
    origin = means[np.argmax(log_weights)]
    weights = special.softmax(log_weights)
    mu = mixed_normals(weights, means - origin, sds, origin=origin)
    conjugacy = Conjugacy(
        partial(twin, sigma=sigma),
        {"log_weights": special.log_softmax(log_weights), "means": means, "sds": sds},
        partial(_mixed_measurement, weights, means - origin, sds, origin, sigma=sigma),
    )
    return Posterior({"mu": Variable(mu)}, conjugacy=conjugacy)


def _mixed_measurement(
    weights: Array, means: Array, sds: Array, origin: float, /, *, sigma: float
) -> Any:
    return mixed_normals(
        weights, means, np.hypot(sds, inputs.positive("sigma", sigma)), origin=origin
    )


def dirichlet(twin: Twin, alpha: Array, labels: pd.Index | None) -> Posterior:
    """p ~ Dirichlet(alpha)."""
    marginals = continuous.beta(alpha, sum_of_others(alpha))
    index = pd.RangeIndex(len(alpha)) if labels is None else labels
    return Posterior(
        {"p": Variable(marginals, (index,), simplex=True)},
        [Dirichlet("p", alpha)],
        conjugacy=Conjugacy(twin, {"alpha": alpha, "labels": labels}, partial(_categories, alpha)),
    )


def _categories(alpha: Array, /, trials: int = 1) -> Any:
    return discrete.DirichletMultinomial(alpha, inputs.whole_number("trials", trials))


def normal_scale(twin: Twin, mu: float, shape: float, scale: float) -> Posterior:
    """sigma² ~ InvGamma(shape, scale), for observations with the mean `mu`."""
    conjugacy = Conjugacy(
        partial(twin, mu=mu),
        {"shape": shape, "scale": scale},
        partial(_student, 2 * shape, mu, np.sqrt(scale / shape)),
    )
    sigma = continuous.root_inverse_gamma(shape, scale=np.sqrt(scale))
    return Posterior({"sigma": Variable(sigma)}, conjugacy=conjugacy)


def normal_and_scale(
    twin: Twin, mean: float, count: float, shape: float, scale: float
) -> Posterior:
    """sigma² ~ InvGamma(shape, scale), and mu | sigma ~ Normal(mean, sigma² / count)."""
    sigma = continuous.root_inverse_gamma(shape, scale=np.sqrt(scale))
    mu = continuous.student_t(2 * shape, mean, np.sqrt(scale / (shape * count)))
    return Posterior(
        {"mu": Variable(mu), "sigma": Variable(sigma)},
        [
            Conditional("sigma", sigma),
            Conditional("mu", partial(_mu_given_sigma, mean, count), given=("sigma",)),
        ],
        conjugacy=Conjugacy(
            twin,
            {"prior_mean": mean, "prior_count": count, "alpha": shape, "beta": scale},
            partial(_student, 2 * shape, mean, np.sqrt(scale / shape * (1 + 1 / count))),
        ),
    )


def _mu_given_sigma(mean: float, count: float, sigma: Array) -> Any:
    return stats.norm(mean, sigma / np.sqrt(count))


def _student(degrees: float, centre: float, scale: float, /) -> Any:
    return continuous.student_t(degrees, centre, scale)
