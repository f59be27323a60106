"""Shrinks with a mixture prior (sparse, unimodal or nonparametric), and gives error rates."""

from functools import partial
from typing import Any, NoReturn

import numpy as np

from .. import inputs
from ..arrays import Array, blocks
from ..distributions import Posterior, Variable
from ..distributions.families.piecewise_uniform import Observed
from ..distributions.families.spike_and_slab import SpikeAndSlab, with_atoms
from ..distributions.marginals import PointMass
from ..distributions.variables import describe
from ..errors import InputError, Message, NumericalError
from ..exact.hierarchical.plug_in import FITTED_METHOD
from ..inputs.groups import Estimates
from .mixture_priors import MixturePrior
from .mixture_priors.fit import best_center, fit_prior
from .report import fitted_summary
from .result import warn, zero_spread_warning
from .tables import Columns

_NO_EFFECTS = Message(
    "every group gets the centre, with no uncertainty. Use {prior:normal} for intervals that allow "
    "for small effects."
)


def shrink_mixture(
    family: type[MixturePrior], data: Estimates, center: float | str, prob: float
) -> tuple[Columns, dict[str, Any]]:
    """The table's columns, and the rest of the result."""
    data.require_groups(2, f"Fitting the {family.title.lower()}", "Give more groups.")
    groups = Observed(data.x.array, data.errors, data.degrees)
    fitted = groups.take(data.used)
    prior = fit_prior(family, fitted, _center(family, fitted, center))
    smoothed, (mean, sd) = prior.smoothed(), prior.moments()
    if sd == 0 and family.has_null:
        warn(zero_spread_warning("estimates", _NO_EFFECTS))

    # Blocks keep the tables of groups by components small.
    parts = [_block(prior, smoothed, groups.take(at), prob) for at in blocks(len(groups.y))]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    log_likelihood = float(columns.pop("log_likelihood")[data.used].sum())
    if not np.isfinite(log_likelihood):
        raise NumericalError("The fitted prior misses some estimates. Check for extreme values.")
    null = columns.pop("null"), columns.pop("rest")
    theta = _posterior(prior, groups, null)
    printed = {"prior mean": prior.center + mean, "prior sd": sd}
    if family.has_null:
        columns["qvalue"] = _q_values(columns["lfdr"], data.used)
        printed = {"center": prior.center, "null proportion": prior.weights[0], "prior sd": sd}
    mu = prior.center + (0 if family.has_null else mean)
    shown = {"mu": mu, "tau": sd} | (
        {"null_proportion": prior.weights[0]} if family.has_null else {}
    )
    return columns, {
        "hyperparameters": {"mu": mu, "tau": sd, "weights": prior.weights, **prior.parameters()},
        "log_marginal_likelihood": log_likelihood,
        "posterior": Posterior(
            {"theta": Variable(theta, (data.x.index(),))},
            log_evidence=log_likelihood,
            method=FITTED_METHOD,
        ),
        "population": _population(prior),
        "_title": f"{family.title}, by ML",
        "_printed": printed,
        "_notes": (family.note,) * bool(family.note),
        "_model": partial(_no_model, family.title),
        "_summary": partial(
            fitted_summary, shown | {"pooled": prior.center + mean}, _population(smoothed)
        ),
        "_ranked": None if smoothed is prior else partial(_posterior, smoothed, groups, null),
    }


def _center(family: type[MixturePrior], data: Observed, center: float | str) -> float:
    if not family.has_null:
        return float(np.median(data.y))
    if not isinstance(center, str):
        return inputs.finite("center", center)
    if center.lower() == "estimate":
        return best_center(family, data)
    template = "{center} must be a number or 'estimate', but it is {value}."
    raise InputError(Message(template, value=repr(center)))


def _centred(prior: MixturePrior, groups: Observed) -> Observed:
    """An estimate without error is left out of the arithmetic, like one without information."""
    used = (groups.se > 0) & (groups.se < np.inf)
    return Observed(
        np.where(used, groups.y - prior.center, 0), np.where(used, groups.se, np.inf), groups.df
    )


@np.errstate(divide="ignore", invalid="ignore")
def _block(prior: MixturePrior, smoothed: MixturePrior, groups: Observed, prob: float) -> Columns:
    data, known = _centred(prior, groups), groups.se == 0
    unseen = np.isinf(data.se)
    table = prior.components.likelihoods(data._replace(se=np.where(unseen, 1, data.se)))
    joint = np.where(unseen, 1, table) * prior.weights[:, None]
    total = joint.sum(axis=0)
    null = joint[0] / total, joint[1:].sum(axis=0) / total
    theta = _posterior(prior, groups, null)
    spread = theta if smoothed is prior else _posterior(smoothed, groups, null)
    columns = describe(spread, prob) | {"mean": theta.mean()}
    if prior.has_null:
        columns["lfdr"] = np.where(known, groups.y == prior.center, null[0])
        wrong_sign = np.minimum(*theta.beside) if isinstance(theta, SpikeAndSlab) else 0
        columns["lfsr"] = np.minimum(columns["lfdr"] + wrong_sign, 1)
    else:
        columns["lfsr"] = np.where(known, groups.y == 0, np.minimum(spread.cdf(0), spread.sf(0)))
    return columns | {"log_likelihood": np.log(total / data.se), "null": null[0], "rest": null[1]}


def _posterior(prior: MixturePrior, groups: Observed, null: tuple[Array, Array]) -> Any:
    """`null` holds each group's probability of the first component, and of the rest."""
    data, known = _centred(prior, groups), groups.se == 0
    if not prior.has_null:
        theta = prior.components.posterior(prior.weights, data, prior.center)
        return with_atoms(theta, known, np.where(known, groups.y, 0))
    at = np.where(known, groups.y, prior.center)
    if len(prior.weights) == 1:
        return PointMass(at)
    slab = prior.components.take(slice(1, None)).posterior(prior.weights[1:], data, prior.center)
    return SpikeAndSlab(at, np.where(known, 1, null[0]), np.where(known, 0, null[1]), slab)


def _population(prior: MixturePrior) -> Any:
    """The prior itself, which is the posterior of a group without data."""
    unseen, (first, *rest) = Observed(np.zeros(1), np.full(1, np.inf), None), prior.weights
    if not prior.has_null:
        return prior.components.posterior(prior.weights, unseen, prior.center).take(0)
    if not rest:
        return PointMass(np.array(prior.center))
    slab = prior.components.take(slice(1, None)).posterior(np.array(rest), unseen, prior.center)
    return SpikeAndSlab(np.array(prior.center), np.array(first), np.sum(rest), slab.take(0))


def _q_values(lfdr: Array, used: Array) -> Array:
    """The mean `lfdr` of the fitted groups that are at least as sure as each, and of itself."""
    order = np.argsort(lfdr)
    ranked, counted = lfdr[order], used[order]
    last = np.searchsorted(ranked, ranked, side="right") - 1
    totals, counts = np.cumsum(ranked * counted)[last], np.cumsum(counted)[last]
    result = np.empty(len(lfdr))
    result[order] = np.minimum((totals + ranked * ~counted) / (counts + ~counted), ranked)
    return result


def _no_model(title: str) -> NoReturn:
    raise InputError(
        f"The {title.lower()} has a point mass, which NUTS cannot sample, so it has no PyMC model. "
        "Use `posterior.draw()` for exact draws, or prior='normal'."
    )
