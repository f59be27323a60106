"""The rows of a result's `summary()`, each of which is a mean, an sd and an interval's ends."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy import optimize, special, stats

from ..arrays import Array
from ..distributions import Posterior
from ..distributions.draws.weighted import from_draws
from ..distributions.posterior import variables_of
from ..distributions.variables import describe, summarise
from ..exact.hierarchical.counts import CountBayes
from ..exact.hierarchical.normal import FullBayes
from ..exact.hierarchical.normal_groups import GroupTerms, NormalGroups
from ..inputs.groups import Counts, Estimates

Rows: TypeAlias = dict[str, Array]


def row(marginal: Any, prob: float) -> Array:
    return np.array(list(describe(marginal, prob).values()), dtype=float)


def from_interval(estimate: float, ends: Array, prob: float) -> Array:
    """An estimate and its confidence interval, with the sd of a normal one that is as wide."""
    return np.array([estimate, np.ptp(ends) / (2 * special.ndtri((1 + prob) / 2)), *np.sort(ends)])


def shape_rows(marginals: Iterable[Any], prob: float) -> Rows:
    """Alpha and beta by their medians. Their means are infinite, because the spread may be zero."""
    return {
        name: from_interval(marginal.median(), np.array(marginal.interval(prob)), prob)
        for name, marginal in zip(("alpha", "beta"), marginals, strict=True)
    }


def slope_names(data: Estimates | Counts) -> list[str]:
    return [] if data.covariates is None else [f"slopes[{x}]" for x in data.covariates.index(1)]


def hyperparameter_rows(posterior: Posterior, prob: float) -> Rows:
    variables = {k: v for k, v in variables_of(posterior).items() if k != "theta"}
    return {name: values.to_numpy() for name, values in summarise(variables, prob).iterrows()}


def fitted_summary(values: Mapping[str, float], population: Any, prob: float) -> Rows:
    """For a prior whose own uncertainty is not known."""
    rows = {name: np.array([value, np.nan, np.nan, np.nan]) for name, value in values.items()}
    return rows | {"new_group": row(population, prob)}


def i_squared(data: Estimates) -> Callable[[Any], Array]:
    """The share of an estimate's variance that lies between groups, as a function of tau.

    The typical variance within them is that of Higgins and Thompson (2002), Statistics in
    Medicine 21, 1539-1558, after the covariates are fitted.
    """
    se = data.errors[data.used]
    design = np.column_stack([np.ones(len(se)), data.table[data.used]])
    leverage = (np.linalg.qr(design / se[:, None]).Q ** 2).sum(axis=1)
    with np.errstate(all="ignore"):
        typical = np.sqrt((len(se) - design.shape[1]) / ((1 - leverage) @ se**-2.0))
    typical = typical if typical > 0 else np.median(se)
    return lambda tau: (tau / np.hypot(tau, typical)) ** 2


def full_normal_summary(fit: FullBayes, prob: float) -> Rows:
    rows, share = hyperparameter_rows(fit.posterior, prob), i_squared(fit.groups.data)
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
    terms, share = GroupTerms(groups, np.array([tau]), np.ones(1)), i_squared(groups.data)

    def end(level: float) -> float:
        def excess(tau: float) -> float:
            return groups.residual_squares(tau) - stats.chi2.isf(level, groups.count - groups.p)

        high = groups.reach
        while excess(high) > 0:
            high *= 4
        return optimize.brentq(excess, 0, high, xtol=1e-14 * high) if excess(0) > 0 else 0.0

    ends = np.array([end((1 - prob) / 2), end((1 + prob) / 2)])
    # The estimate and the interval come from different equations, and can disagree.
    ends = np.array([min(ends[0], tau), max(ends[1], tau)])
    return hyperparameter_rows(Posterior(terms.coefficient_variables()), prob) | {
        "tau": from_interval(tau, ends, prob),
        "I2": from_interval(float(share(tau)), share(ends), prob),
        "pooled": row(terms.pooled(), prob),
        "new_group": row(terms.population(), prob),
    }


def full_count_summary(fit: CountBayes, prob: float) -> Rows:
    """The rows for alpha and beta come from a grid of quantiles, and have about three digits."""
    likelihood, grid, rows = fit.likelihood, fit.grid, hyperparameter_rows(fit.posterior, prob)
    cube = stats.qmc.Sobol(2, rng=0).random(2**14) + 2.0**-31
    t = grid.curve.quantile(np.minimum(cube[:, 0], 1 - cube[:, 0]), cube[:, 0] > 0.5)
    u = grid.location_given_spread.quantile(t, special.ndtri(cube[:, 1]))
    alpha, beta = likelihood.parameters(u, grid.transform.forward(t))
    weights, location = np.full(len(u), 1 / len(u)), rows[likelihood.names[0]]
    if likelihood.names[0] == "log_mu":
        with np.errstate(over="ignore"):
            pooled = row(from_draws(np.exp(u.clip(max=300)), weights, len(u)), prob)
            location = np.append(pooled[:2], np.exp(location[2:]))
    shapes = shape_rows((from_draws(x, weights, len(u)) for x in (alpha, beta)), prob)
    return (
        rows
        | shapes
        | {
            "pooled": location,
            "new_group": row(fit.population, prob),
        }
    )
