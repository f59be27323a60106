"""Likelihoods that several priors share: one term per observation, or sufficient statistics."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..inputs import Values
from .containers import Tensor, as_trials, container, number, whole


def bernoulli(x: Values, p: Tensor, *, sufficient: bool) -> None:
    """x ~ Bernoulli(p), or Σx ~ Binomial(n, p)."""
    if sufficient:
        n, total = number("x_count", len(x.array)), number("x_total", x.array.sum())
        pm.Binomial("obs", n=as_trials(n), p=p, observed=whole(total))
    else:
        pm.Bernoulli("obs", p=p, observed=whole(container(x, "observation")), dims="observation")


def poisson(x: Values, exposure: Values, lam: Tensor, *, sufficient: bool) -> None:
    """x ~ Poisson(lam · exposure), or the same for their totals."""
    if sufficient:
        time = number("exposure_total", np.broadcast_to(exposure.array, x.array.shape).sum())
        pm.Poisson("obs", mu=lam * time, observed=whole(number("x_total", x.array.sum())))
    else:
        counts, time = container(x, "observation"), container(exposure, "observation")
        pm.Poisson("obs", mu=lam * time, observed=whole(counts), dims="observation")


def total_time(x: Values, lam: Tensor) -> None:
    """Σx ~ Gamma(n, rate lam).

    The log density leaves out the terms without lam, which are infinite if every time is zero.
    """
    n, total = number("x_count", len(x.array)), number("x_total", x.array.sum())
    pm.CustomDist("obs", n, lam, dist=_gamma, logp=_total_time_logp, observed=total)


def normal(x: Values, mu: Tensor, sigma: Tensor, *, sufficient: bool) -> None:
    """x ~ Normal(mu, sigma²), or the distributions of its mean and its sum of squares."""
    if not sufficient:
        pm.Normal("obs", mu, sigma, observed=container(x, "observation"), dims="observation")
        return
    deviations = x.array - x.array[0]
    n = number("x_count", len(x.array))
    mean = number("x_mean", x.array[0] + deviations.mean())
    squares = number("x_sum_squares", deviations.var() * len(x.array))
    pm.Normal("obs", mu, sigma / pt.sqrt(n), observed=mean)
    # With a known sigma, the sum of squares matters only to the evidence.
    if sigma not in pm.modelcontext(None).data_vars:
        sum_of_squares("obs_sum_squares", squares, n - 1, sigma)


def sum_of_squares(name: str, observed: Tensor, degrees: Tensor, sigma: Tensor) -> None:
    """observed ~ sigma² × chi-squared(degrees).

    The log density leaves out the terms without sigma, which are infinite for equal values.
    """
    pm.CustomDist(
        name, degrees, sigma, dist=_scaled_chi_squared, logp=_squares_logp, observed=observed
    )


def _gamma(n: Tensor, lam: Tensor, size: Tensor) -> Tensor:
    return pm.Gamma.dist(alpha=n, beta=lam, size=size)


def _total_time_logp(value: Tensor, n: Tensor, lam: Tensor) -> Tensor:
    return n * pt.log(lam) - lam * value


def _scaled_chi_squared(degrees: Tensor, sigma: Tensor, size: Tensor) -> Tensor:
    return pm.Gamma.dist(alpha=degrees / 2, beta=0.5 / sigma**2, size=size)


def _squares_logp(value: Tensor, degrees: Tensor, sigma: Tensor) -> Tensor:
    return -degrees * pt.log(sigma) - value / (2 * sigma**2)
