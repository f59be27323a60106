"""The conjugate model of any one-parameter exponential family."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm

from .. import inputs
from ..arrays import Array, DataLike, Shape
from ..distributions.tabulated.unnormalized import read_support
from ..errors import ImproperPosteriorError
from ..exact.natural_parameter import conjugate
from ..graph.tensors import Tensor
from ..inputs.family import ExponentialFamily, Simulate, family, pseudo_data
from .support import priors
from .support.factory import factory
from .support.tracing import symbolic


@factory()
def exponential_family(
    x: DataLike,
    *,
    statistic: Callable[[DataLike], DataLike],
    log_partition: Callable[[DataLike], DataLike],
    prior_total: float,
    prior_count: float,
    support: DataLike = (-np.inf, np.inf),
    log_base: Callable[[DataLike], DataLike] | None = None,
    simulate: Simulate | None = None,
    sufficient: bool = False,
    name: str | None = None,
) -> pm.Model:
    """The natural parameter of an exponential family, under its conjugate prior.

        eta ∝ exp(eta · prior_total − prior_count · A(eta)),  x ~ h(x) exp(eta · T(x) − A(eta))

    Parameters
    ----------
    x
        The observations.
    statistic, log_partition
        T and A: elementwise functions, written with NumPy and `scipy.special` or with `pm.math`.
    prior_total, prior_count
        The prior is worth `prior_count` observations whose T adds up to `prior_total`.
    support
        The range of `eta`, `(lower, upper)`.
    log_base
        log h, which is -inf at values that cannot occur. Without it such values go unnoticed,
        there is no evidence, and log-likelihoods lack a constant.
    simulate
        `simulate(eta, rng)` draws an observation for each value in an array, for predictions.
    sufficient
        Observe only the total of T.
    name
        Build the model as a part of the current one, with variables `name::variable`.

    Returns
    -------
    pm.Model
        With the parameter `eta`.

    References
    ----------
    P. Diaconis and D. Ylvisaker (1979), Conjugate priors for exponential families, Annals of
    Statistics 7, 269-281.

    Examples
    --------
    >>> poisson = {"statistic": lambda x: x, "log_partition": np.exp}
    >>> exponential_family([3, 0, 5], **poisson, prior_total=2, prior_count=1).free_RVs
    [eta]
    """
    x = inputs.measurements(x)
    bounds = read_support(support)
    functions = family(statistic, log_partition, log_base, simulate)
    total, count = pseudo_data(prior_total, prior_count)
    n = len(x.array)
    seen, base = functions.totals(x)
    # This refuses an improper posterior, and tells sampling where to begin.
    start = conjugate(functions.log_partition, bounds, total + seen, count + n).median().item()
    try:
        prior = conjugate(functions.log_partition, bounds, total, count)
    except ImproperPosteriorError:
        prior = None
    log_normalizer = np.array(prior.curve.log_normalizer if prior else 0.0)

    def log_prior(eta: Tensor) -> Tensor:
        partition = symbolic(functions.log_partition, eta)
        return eta * np.array(total) - np.array(count) * partition - log_normalizer

    with pm.Model(coords=None if sufficient else {"observation": x.index()}) as model:
        draw = prior.rvs if prior else None
        eta = priors.with_density("Conjugate", "eta", bounds, log_prior, start=start, draw=draw)
        # PyMC would first call the functions when sampling, too late for a clear error.
        _logp(functions, eta, eta)
        if sufficient:
            pm.CustomDist(
                "obs",
                eta,
                pm.Data("x_count", np.array(float(n))),
                pm.Data("x_log_base", np.array(base)),
                logp=partial(_total_logp, functions),
                random=partial(_draw_total, functions),
                class_name="ExponentialFamilyTotal",
                observed=pm.Data("x_total", np.array(seen)),
            )
        else:
            pm.CustomDist(
                "obs",
                eta,
                logp=partial(_logp, functions),
                random=partial(_draw, functions),
                class_name="ExponentialFamily",
                observed=pm.Data("x", x.array, dims="observation"),
                shape=(model.dim_lengths["observation"],),
                dims="observation",
            )
    return model


def _logp(family: ExponentialFamily, value: Tensor, eta: Tensor) -> Tensor:
    base = symbolic(family.log_base, value) if family.log_base else 0
    return base + eta * symbolic(family.statistic, value) - symbolic(family.log_partition, eta)


def _total_logp(
    family: ExponentialFamily, value: Tensor, eta: Tensor, n: Tensor, base: Tensor
) -> Tensor:
    return base + eta * value - n * symbolic(family.log_partition, eta)


def _draw(
    family: ExponentialFamily, eta: Array, *, rng: np.random.Generator, size: Shape | None
) -> Array:
    return family.draw(np.broadcast_to(eta, size or np.shape(eta)), rng)


def _draw_total(
    family: ExponentialFamily,
    eta: Array,
    n: Array,
    base: Array,
    *,
    rng: np.random.Generator,
    size: Shape | None,
) -> Array:
    shape = (int(np.max(n)), *(size or np.shape(eta)))
    return family.statistic(_draw(family, eta, rng=rng, size=shape)).sum(axis=0)
