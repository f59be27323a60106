"""Shrinks with the sparse prior, and gives each group's error rates."""

from typing import Any, NoReturn

import numpy as np

from .. import inputs
from ..arrays import Array
from ..distributions import Posterior, Variable
from ..distributions.marginals import PointMass
from ..distributions.posterior import describe
from ..errors import InputError, Message
from ..exact.plug_in import FITTED_METHOD
from ..exact.sparse import best_center, fit_sparse
from ..inputs.groups import Estimates
from .result import warn, zero_spread_warning


def shrink_sparse(
    data: Estimates, center: float | str, prob: float | None
) -> tuple[dict[str, Array], dict[str, Any]]:
    """The table's columns, without intervals if `prob` is `None`, and the rest of the result."""
    data.require_groups(2, "Fitting the sparse prior", "Give more groups.")
    x, se, known = data.x.array, data.errors, data.errors == 0
    if not isinstance(center, str):
        center = inputs.finite("center", center)
    elif center.lower() == "estimate":
        center = best_center(x[data.used], se[data.used])
    else:
        raise InputError(
            Message(
                "{center} must be a number or 'estimate', but it is {value}.", value=repr(center)
            )
        )
    prior = fit_sparse(x[data.used], se[data.used], center)

    theta: Any
    population: Any
    if len(prior.sds) == 1:
        consequence = Message(
            "every group gets the centre, with no uncertainty. Use {prior:normal} for intervals "
            "that allow for small effects."
        )
        warn(zero_spread_warning("estimates", consequence))
        theta, population = PointMass(np.where(known, x, center)), PointMass(np.array(center))
        lfdr, wrong_sign = np.ones(len(x)), np.zeros(len(x))
    else:
        theta, population = prior.posterior(x, se), prior.population()
        lfdr, wrong_sign = theta.mass, np.minimum(*theta.beside)
    lfdr = np.where(known, x == center, lfdr)

    columns = {"mean": theta.mean(), "sd": theta.std()} if prob is None else describe(theta, prob)
    columns |= {"lfdr": lfdr, "lfsr": np.minimum(lfdr + wrong_sign, 1)}
    columns["qvalue"] = _q_values(lfdr, data.used)
    sd = float(np.sqrt(prior.weights @ prior.sds**2))
    return columns, {
        "hyperparameters": {
            "mu": center,
            "tau": sd,
            "weights": prior.weights,
            "sds": prior.sds,
        },
        "log_marginal_likelihood": prior.log_likelihood,
        "posterior": Posterior(
            {"theta": Variable(theta, (data.x.index(),))},
            log_evidence=prior.log_likelihood,
            method=FITTED_METHOD,
        ),
        "population": population,
        "_title": "Sparse prior, by ML",
        "_printed": {"center": center, "null proportion": prior.weights[0], "prior sd": sd},
        "_model": _no_model,
    }


def _q_values(lfdr: Array, used: Array) -> Array:
    """The mean `lfdr` of the fitted groups that are at least as sure as each, and of itself."""
    order = np.argsort(lfdr)
    ranked, counted = lfdr[order], used[order]
    last = np.searchsorted(ranked, ranked, side="right") - 1
    totals, counts = np.cumsum(ranked * counted)[last], np.cumsum(counted)[last]
    result = np.empty(len(lfdr))
    result[order] = np.minimum((totals + ranked * ~counted) / (counts + ~counted), ranked)
    return result


def _no_model() -> NoReturn:
    raise InputError(
        "The sparse prior has a point mass, which NUTS cannot sample, so it has no PyMC model. "
        "Use `posterior.draw()` for exact draws, or prior='normal'."
    )
