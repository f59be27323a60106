"""For `sufficient=True`: each likelihood, rewritten to observe only its sufficient statistics.

Each collapse reads a factory's finished model, and states the new likelihood in the current one.
None shares code with `exact/`, which is therefore a check on them.
"""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...graph.tensors import Tensor
from .containers import as_integers, whole


def collapse_into(model: pm.Model, full: pm.Model, collapse: Callable[[pm.Model], None]) -> None:
    """State the likelihood of `full` in `model`, by one of the collapses below."""
    earlier = set(model.observed_RVs)
    with model:
        collapse(full)
    for rv in set(model.observed_RVs) - earlier:
        # A tag survives when the model is nested, extended or copied.
        rv.tag.bayes_models_statistic = True


def observes_statistics(rv: Tensor) -> bool:
    """Whether a variable stands for data by a statistic, whose density is not the data's."""
    return hasattr(rv.tag, "bayes_models_statistic")


def binomial(full: pm.Model) -> None:
    """Σ successes ~ Binomial(Σ trials, p)."""
    successes, trials = np.broadcast_arrays(*(full[k].get_value() for k in ("successes", "trials")))
    total = _number("successes_total", successes.sum())
    n = _number("trials_total", trials.sum())
    pm.Binomial("obs", as_integers(n), full["p"], observed=whole(total))


def bernoulli(full: pm.Model) -> None:
    """Σx ~ Binomial(n, p)."""
    x = full["x"].get_value()
    n = _number("x_count", len(x))
    total = _number("x_total", x.sum())
    pm.Binomial("obs", as_integers(n), full["p"], observed=whole(total))


def multinomial(full: pm.Model) -> None:
    """Each category's total ~ Multinomial(Σ counts, p)."""
    dims = pm.modelcontext(None).named_vars_to_dims[full["p"].name]
    totals = np.atleast_2d(full["counts"].get_value()).sum(axis=0)
    observed = whole(pm.Data("counts_total", totals, dims=dims))
    pm.Multinomial("obs", as_integers(observed.sum()), full["p"], observed=observed, dims=dims)


def poisson(full: pm.Model) -> None:
    """Σx ~ Poisson(lam · Σ exposure)."""
    x, exposure = np.broadcast_arrays(full["x"].get_value(), full["exposure"].get_value())
    time = _number("exposure_total", exposure.sum())
    total = _number("x_total", x.sum())
    pm.Poisson("obs", full["lam"] * time, observed=whole(total))


def exponential(full: pm.Model) -> None:
    """Σx ~ Gamma(n, rate lam).

    The log density leaves out the terms without lam, which are infinite if every time is zero.
    """
    x = full["x"].get_value()
    n = _number("x_count", len(x))
    total = _number("x_total", x.sum())
    pm.CustomDist(
        "obs", n, full["lam"], dist=_gamma, logp=_gamma_logp, observed=total, class_name="Gamma"
    )


def normal_mean(full: pm.Model) -> None:
    """The mean of x ~ Normal(mu, sigma² / n), with a known sigma."""
    _normal(full, _number("sigma", full["sigma"].get_value()))


def normal_scale(full: pm.Model) -> None:
    """Σ(x − mu)² ~ sigma² × chi-squared(n), with a known mu."""
    x = full["x"].get_value()
    squares = _number("x_sum_squares", np.sum((x - full["mu"].get_value()) ** 2))
    _sum_of_squares("obs", squares, _number("x_count", len(x)), full["sigma"])


def normal(full: pm.Model) -> None:
    """The mean of x is normal, and the sum of squares about it is sigma² × chi-squared(n − 1)."""
    n, squares = _normal(full, full["sigma"])
    _sum_of_squares("obs_sum_squares", squares, n - 1, full["sigma"])


def _normal(full: pm.Model, sigma: Tensor) -> tuple[Tensor, Tensor]:
    """Observe the mean of x, and return the containers of its count and its sum of squares."""
    x = full["x"].get_value()
    n = _number("x_count", len(x))
    # Measured from one of the values, data with a large mean keeps its digits.
    deviations = x - x[0]
    mean = _number("x_mean", x[0] + deviations.mean())
    pm.Normal("obs", full["mu"], sigma / pt.sqrt(n), observed=mean)
    return n, _number("x_sum_squares", deviations.var() * len(x))


def _sum_of_squares(name: str, observed: Tensor, degrees: Tensor, sigma: Tensor) -> None:
    """The log density leaves out the terms without sigma, which are infinite for equal values."""
    functions = {"dist": _scaled_chi_squared, "logp": _scaled_chi_squared_logp}
    pm.CustomDist(
        name, degrees, sigma, **functions, observed=observed, class_name="ScaledChiSquared"
    )


def _number(name: str, value: float) -> Tensor:
    return pm.Data(name, np.asarray(value, dtype=float))


def _gamma(n: Tensor, lam: Tensor, size: Tensor) -> Tensor:
    return pm.Gamma.dist(alpha=n, beta=lam, size=size)


def _gamma_logp(value: Tensor, n: Tensor, lam: Tensor) -> Tensor:
    return n * pt.log(lam) - lam * value


def _scaled_chi_squared(degrees: Tensor, sigma: Tensor, size: Tensor) -> Tensor:
    return pm.Gamma.dist(alpha=degrees / 2, beta=0.5 / sigma**2, size=size)


def _scaled_chi_squared_logp(value: Tensor, degrees: Tensor, sigma: Tensor) -> Tensor:
    return -degrees * pt.log(sigma) - value / (2 * sigma**2)
