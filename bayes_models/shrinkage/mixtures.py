"""Shrinks with a mixture prior (sparse, unimodal or nonparametric), and gives error rates."""

from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np

from .. import inputs
from ..arrays import Array, slices
from ..distributions import Posterior, Variable
from ..distributions.families.piecewise_uniform import Observed
from ..distributions.families.spike_and_slab import SpikeAndSlab
from ..distributions.log_evidence import LogEvidence
from ..distributions.marginals import Marginal
from ..distributions.simple_marginals import PointMass
from ..distributions.variables import describe
from ..errors import InputError, Message, NumericalError
from ..exact.hierarchical.fit import FITTED_METHOD, PlugInFit
from ..inputs.groups import Estimates
from .cautions import warn_of_zero_spread
from .fitted import FittedGroups, PriorDescription
from .mixture_priors import MixturePrior
from .mixture_priors.fit import best_center, fit_prior
from .report import fitted_summary
from .result import ASKED_FOR
from .tables import Columns

_NO_EFFECTS = Message(
    "every group gets the centre, with no uncertainty. Use {prior:normal} for intervals that allow "
    "for small effects."
)


class _NullProbabilities(NamedTuple):
    """Each group's probability of the first component, and of the rest. Either can be tiny."""

    null: Array
    rest: Array


def shrink_mixture(
    family: type[MixturePrior], data: Estimates, center: float | str, prob: float
) -> FittedGroups:
    data.require_groups(2, f"Fitting the {family.title.lower()}", "Give more groups.")
    groups = Observed(data.x.array, data.errors, data.degrees)
    used = groups.take(data.used)
    prior = fit_prior(family, used, _center(family, used, center))
    smoothed = prior.smoothed()
    mean, sd = prior.moments()
    if sd == 0 and family.has_null:
        warn_of_zero_spread("estimates", _NO_EFFECTS)

    # Blocks keep the tables of groups by components small.
    parts = [_block(prior, smoothed, groups.take(at), prob) for at in slices(len(groups.y))]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    log_likelihood = float(columns.pop("log_likelihood")[data.used].sum())
    if not np.isfinite(log_likelihood):
        raise NumericalError("The fitted prior misses some estimates. Check for extreme values.")
    chances = _NullProbabilities(columns.pop("null"), columns.pop("rest"))
    if family.has_null:
        columns["qvalue"] = _q_values(columns["lfdr"], data.used)

    posterior = Posterior(
        {"theta": Variable(_posterior(prior, groups, chances), (data.x.index(),), dims=("group",))},
        # The groups' integrals share one rule, so their errors may add up.
        log_evidence=LogEvidence(log_likelihood, prior.integration_error * data.used.sum()),
        method=FITTED_METHOD,
        error=prior.integration_error,
    )
    printed, estimates = _reported(prior, prior.center + mean, sd)
    return FittedGroups(
        fit=PlugInFit(posterior, _population(prior)),
        columns=columns,
        hyperparameters={
            "mu": estimates["mu"],
            "tau": sd,
            "weights": prior.weights,
            **prior.parameters(),
        },
        printed=printed,
        log_marginal_likelihood=log_likelihood,
        summary=partial(fitted_summary, estimates, _population(smoothed)),
        notes=(family.note,) if family.note else (),
        ranked=None if smoothed is prior else partial(_posterior, smoothed, groups, chances),
    )


def mixture_description(name: str, family: type[MixturePrior]) -> PriorDescription:
    no_model = partial(_no_model, family.title)
    return PriorDescription(name, ASKED_FOR, f"{family.title}, by ML", no_model)


def _reported(
    prior: MixturePrior, mean: float, sd: float
) -> tuple[dict[str, float], dict[str, float]]:
    """The numbers in the heading, and those in the summary."""
    if not prior.has_null:
        return {"prior mean": mean, "prior sd": sd}, {"mu": mean, "tau": sd, "pooled": mean}
    null = prior.weights[0]
    printed = {"center": prior.center, "null proportion": null, "prior sd": sd}
    return printed, {"mu": prior.center, "tau": sd, "null_proportion": null, "pooled": mean}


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
    """The table of some groups, with their log-likelihoods and their `_NullProbabilities`."""
    data = _centred(prior, groups)
    is_exact = groups.se == 0
    unseen = np.isinf(data.se)
    table = prior.components.likelihoods(data._replace(se=np.where(unseen, 1, data.se)))
    joint = np.where(unseen, 1, table) * prior.weights[:, None]
    total = joint.sum(axis=0)
    chances = _NullProbabilities(joint[0] / total, joint[1:].sum(axis=0) / total)
    theta = _posterior(prior, groups, chances)
    smooth_theta = theta if smoothed is prior else _posterior(smoothed, groups, chances)
    columns = describe(smooth_theta, prob) | {"mean": theta.mean()}
    if prior.has_null:
        columns["lfdr"] = np.where(is_exact, groups.y == prior.center, chances.null)
        wrong_sign = np.minimum(*theta.beside) if isinstance(theta, SpikeAndSlab) else 0
        columns["lfsr"] = np.minimum(columns["lfdr"] + wrong_sign, 1)
    else:
        wrong_sign = np.minimum(smooth_theta.cdf(0), smooth_theta.sf(0))
        columns["lfsr"] = np.where(is_exact, groups.y == 0, wrong_sign)
    return columns | {"log_likelihood": np.log(total / data.se), **chances._asdict()}


def _posterior(prior: MixturePrior, groups: Observed, chances: _NullProbabilities) -> Marginal:
    data = _centred(prior, groups)
    is_exact = groups.se == 0
    if not prior.has_null:
        theta = prior.components.posterior(prior.weights, data, prior.center)
        if not is_exact.any():
            return theta
        return SpikeAndSlab(np.where(is_exact, groups.y, 0), 1.0 * is_exact, 1.0 * ~is_exact, theta)
    at = np.where(is_exact, groups.y, prior.center)
    if len(prior.weights) == 1:
        return PointMass(at)
    slab = prior.components.take(slice(1, None)).posterior(prior.weights[1:], data, prior.center)
    null = np.where(is_exact, 1, chances.null)
    return SpikeAndSlab(at, null, np.where(is_exact, 0, chances.rest), slab)


def _population(prior: MixturePrior) -> Marginal:
    """The prior itself, which is the posterior of a group without data."""
    unseen = Observed(np.zeros(1), np.full(1, np.inf), None)
    if not prior.has_null:
        return prior.components.posterior(prior.weights, unseen, prior.center).take(0)
    if len(prior.weights) == 1:
        return PointMass(np.array(prior.center))
    null, rest = prior.weights[0], prior.weights[1:]
    slab = prior.components.take(slice(1, None)).posterior(rest, unseen, prior.center)
    return SpikeAndSlab(np.array(prior.center), np.array(null), np.sum(rest), slab.take(0))


def _q_values(lfdr: Array, used: Array) -> Array:
    """The mean `lfdr` of the fitted groups that are at least as sure as each, and of itself."""
    order = np.argsort(lfdr)
    ranked, counted = lfdr[order], used[order]
    last = np.searchsorted(ranked, ranked, side="right") - 1
    totals = np.cumsum(ranked * counted)[last]
    counts = np.cumsum(counted)[last]
    result = np.empty(len(lfdr))
    result[order] = np.minimum((totals + ranked * ~counted) / (counts + ~counted), ranked)
    return result


def _no_model(title: str) -> NoReturn:
    raise InputError(
        f"The {title.lower()} has a point mass, which NUTS cannot sample, so it has no PyMC model. "
        "Use `posterior.draw()` for exact draws, or prior='normal'."
    )
