"""The rows of a result's `summary()`, each of which is a mean, an sd and an interval's ends."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
from scipy import optimize, special, stats

from ..arrays import Array
from ..distributions import Posterior
from ..distributions.draws.interpolated import from_draws
from ..distributions.marginals import Marginal
from ..distributions.posterior import variables_of
from ..distributions.variables import describe, summarise
from ..exact.hierarchical.count_families import GammaPoissonFamily
from ..exact.hierarchical.counts import CountQuadratureFit
from ..exact.hierarchical.normal import NormalQuadratureFit
from ..exact.hierarchical.normal_groups import GroupTerms, NormalGroups
from ..inputs.groups import Counts, Estimates

Rows: TypeAlias = dict[str, Array]

#: So many quasi-random points give the quantiles of alpha and beta to about three digits.
_SOBOL_POINTS = 2**14
#: A log rate is capped at this, so that the square of the rate is finite.
_LARGEST_LOG_RATE = 300


def typical(marginal: Marginal) -> Array:
    """The mean, or the median where there is no mean."""
    mean = marginal.mean()
    return mean if np.all(np.isfinite(mean)) else marginal.median()


def row(marginal: Marginal, prob: float) -> Array:
    return np.array(list(describe(marginal, prob).values()), dtype=float)


def from_interval(estimate: float, ends: Array, prob: float) -> Array:
    """An estimate and its confidence interval, with the sd of a normal one that is as wide."""
    return np.array([estimate, np.ptp(ends) / (2 * special.ndtri((1 + prob) / 2)), *np.sort(ends)])


def shape_rows(alpha: Marginal, beta: Marginal, prob: float) -> Rows:
    """Alpha and beta by their medians. Their means are infinite, because the spread may be zero."""
    return {
        name: from_interval(float(marginal.median()), np.array(marginal.interval(prob)), prob)
        for name, marginal in (("alpha", alpha), ("beta", beta))
    }


def slope_names(data: Estimates | Counts) -> list[str]:
    return [] if data.covariates is None else [f"slopes[{x}]" for x in data.covariates.index(1)]


def printed_coefficients(
    data: Estimates | Counts, coefficients: Array, spread_name: str, spread: float
) -> dict[str, float]:
    """The numbers in the heading of a result with covariates."""
    names = ["intercept", *slope_names(data), f"residual {spread_name}"]
    return dict(zip(names, [*coefficients, spread], strict=True))


def hyperparameter_rows(posterior: Posterior, prob: float) -> Rows:
    variables = {k: v for k, v in variables_of(posterior).items() if k != "theta"}
    return {name: values.to_numpy() for name, values in summarise(variables, prob).iterrows()}


def fitted_summary(values: Mapping[str, float], population: Marginal, prob: float) -> Rows:
    """For a prior whose own uncertainty is not known."""
    rows = {name: np.array([value, np.nan, np.nan, np.nan]) for name, value in values.items()}
    return rows | {"new_group": row(population, prob)}


def i_squared(data: Estimates) -> Callable[[Array | float], Array]:
    """The share of an estimate's variance that lies between groups, as a function of tau.

    The typical variance within them is that of Higgins and Thompson (2002), Statistics in
    Medicine 21, 1539-1558, after the covariates are fitted.
    """
    se = data.errors[data.used]
    design = np.column_stack([np.ones(len(se)), data.table[data.used]])
    leverage = (np.linalg.qr(design / se[:, None]).Q ** 2).sum(axis=1)
    with np.errstate(all="ignore"):
        within = np.sqrt((len(se) - design.shape[1]) / ((1 - leverage) @ se**-2.0))
    if not within > 0:
        # There are no more groups than coefficients.
        within = np.median(se)
    return lambda tau: (tau / np.hypot(tau, within)) ** 2


def full_normal_summary(fit: NormalQuadratureFit, prob: float) -> Rows:
    rows = hyperparameter_rows(fit.posterior, prob)
    share = i_squared(fit.groups.data)
    values = share(fit.terms.taus)
    mean = fit.weights @ values
    sd = np.sqrt(fit.weights @ (values - mean) ** 2)
    return rows | {
        "I2": np.array([mean, sd, *share(rows["tau"][2:])]),
        "pooled": rows["mu"] if fit.groups.p == 1 else row(fit.terms.pooled(), prob),
        "new_group": row(fit.population, prob),
    }


def fitted_normal_summary(groups: NormalGroups, tau: float, prob: float) -> Rows:
    """Wald intervals, and for tau the Q-profile interval of Viechtbauer (2007)."""
    terms = GroupTerms(groups, np.array([tau]), np.ones(1))
    share = i_squared(groups.data)
    ends = np.array([_q_profile(groups, (1 - prob) / 2), _q_profile(groups, (1 + prob) / 2)])
    # The estimate and the interval come from different equations, and can disagree.
    ends = np.array([min(ends[0], tau), max(ends[1], tau)])
    return hyperparameter_rows(Posterior(terms.coefficient_variables()), prob) | {
        "tau": from_interval(tau, ends, prob),
        "I2": from_interval(float(share(tau)), share(ends), prob),
        "pooled": row(terms.pooled(), prob),
        "new_group": row(terms.population(), prob),
    }


def _q_profile(groups: NormalGroups, area: float) -> float:
    """The `tau` at which Cochran's Q has this upper tail area, or zero if Q is smaller there."""
    critical = stats.chi2.isf(area, groups.count - groups.p)

    def excess(tau: float) -> float:
        return groups.residual_squares(tau) - critical

    if excess(0) <= 0:
        return 0.0
    high = groups.reach
    while excess(high) > 0:
        high *= 4
    return optimize.brentq(excess, 0, high, xtol=1e-14 * high)


def full_count_summary(fit: CountQuadratureFit, prob: float) -> Rows:
    """The rows for alpha and beta come from quasi-random points, and have about three digits."""
    rows = hyperparameter_rows(fit.posterior, prob)
    u, s = _quasi_random_priors(fit)

    def marginal(values: Array) -> Marginal:
        return from_draws(values, np.full(len(values), 1 / len(values)), len(values))

    alpha, beta = fit.family.parameters(u, s)
    rows |= shape_rows(marginal(alpha), marginal(beta), prob)
    pooled = rows[fit.family.names[0]]
    if isinstance(fit.family, GammaPoissonFamily):
        # The location is the log of the pooled rate, so only its interval carries over.
        with np.errstate(over="ignore"):
            rate = marginal(np.exp(u.clip(max=_LARGEST_LOG_RATE)))
            pooled = np.append(row(rate, prob)[:2], np.exp(pooled[2:]))
    return rows | {"pooled": pooled, "new_group": row(fit.population, prob)}


def _quasi_random_priors(fit: CountQuadratureFit) -> tuple[Array, Array]:
    """Locations and spreads from their posterior, by its quantiles at Sobol points."""
    grid = fit.grid
    # The points are multiples of 2⁻³⁰, and half of that keeps them off zero.
    first, second = (stats.qmc.Sobol(2, rng=0).random(_SOBOL_POINTS) + 2.0**-31).T
    t = grid.curve.quantile(np.minimum(first, 1 - first), first > 0.5)
    u = grid.location_given_spread.quantile(t, special.ndtri(second))
    return u, grid.transform.forward(t)
