"""Chooses between a plain prior and one with heavy tails, and shrinks with the second."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from ..errors import InputError, Message, NumericalError
from ..exact.hierarchical.group_regression.model import Regression
from ..exact.hierarchical.group_regression.posterior import SampledRegressionFit
from ..formatting import visible
from ..inputs.groups import Counts
from .cautions import warn
from .fitted import FittedGroups, PriorDescription, title
from .heavy_tail_table import describe_with_tails
from .regression import fit_regression
from .result import ASKED_FOR
from .tail_fit import TailFit, TailSearch
from .tail_tests import LEAST_SPARE_GROUPS, rejection

HEAVY_TAILED = "heavy-tailed"
#: So many of the farthest groups are named.
_NAMED = 3
#: After the first, a group is named only if chance would put any group so far out less often.
_NAMED_CHANCE = 0.1
#: The fit takes fourth powers of the data's scale, which must stay within double precision.
_LARGEST = 1e65
#: An error of the draws, in sds, that shows in a printed summary.
_ROUGH = 0.2
_APPROXIMATE = (
    "The coefficients' posterior is far from normal, as when a level with few groups has an "
    "outlier. Their means and intervals are rough; `posterior.error` says by how many sds."
)
_NO_MAIN_SPREAD = Message(
    "Apart from those in the tails, the groups vary no more than chance explains, so the fitted "
    "spread is zero and their intervals are too narrow. Use {method:full}, which allows for not "
    "knowing the spread."
)


@dataclass(frozen=True, eq=False)
class PlainPrior:
    """The choice of the normal, Beta or Gamma prior, with a sentence that says why."""

    reason: str


@dataclass(frozen=True, eq=False)
class HeavyTailedPrior:
    """The choice of heavy tails, with a sentence that says why, their search and their fit."""

    reason: str
    search: TailSearch
    fit: TailFit

    def description(self, method: str) -> PriorDescription:
        return PriorDescription(HEAVY_TAILED, self.reason, title(HEAVY_TAILED, method), _no_model)


def choose_prior(model: Regression, prior: str, plain: str) -> PlainPrior | HeavyTailedPrior:
    """For `prior` auto or heavy-tailed. `plain` names the prior without tails, in a sentence."""
    needed = model.p + LEAST_SPARE_GROUPS
    if len(model.rows) < needed:
        if prior == HEAVY_TAILED:
            template = "{prior:heavy-tailed} needs at least {needed} groups with data here."
            raise InputError(Message(template, needed=needed))
        return PlainPrior(f"There are too few groups to test the {plain} prior.")
    if not 1 / _LARGEST < model.scale < _LARGEST:
        reason = (
            f"The values are too large or too small to test the {plain} prior. Change the units."
        )
        if prior == HEAVY_TAILED:
            raise InputError(reason)
        warn(reason)
        return PlainPrior(reason)
    search = TailSearch(model)
    if prior == HEAVY_TAILED:
        asked_for = search.for_all_groups(search.refined(search.first_fit()))
        return HeavyTailedPrior(ASKED_FOR, search, asked_for)
    fit = rejection(search)
    if fit is None:
        return PlainPrior(f"The data do not reject the {plain} prior.")
    groups = _farthest(search)
    reason = f"The data reject the {plain} prior, whose tails are too light for {groups}."
    return HeavyTailedPrior(reason, search, fit)


def _farthest(search: TailSearch) -> str:
    """The groups that the main component explains least, for a sentence."""
    data = search.model.data
    labels = (data.counts if isinstance(data, Counts) else data.x).index()
    order = np.argsort(search.areas, kind="stable")[:_NAMED]
    count = max(int(np.sum(search.areas[order] < _NAMED_CHANCE / len(search.areas))), 1)
    rows = search.model.rows[order[:count]]
    names = ", ".join(visible(repr(label)) for label in labels[rows].tolist())
    return f"groups such as {names}" if count > 1 else f"group {names}"


def shrink_with_tails(
    model: Regression, prior: HeavyTailedPrior, method: str, prob: float
) -> FittedGroups:
    """`model` holds any hyperprior, and has no tails yet."""
    search = prior.search
    tails = prior.fit.tails
    model = search.heavy_tailed(model, prior.fit)
    try:
        estimate = fit_regression(model.on(search.sample.rows), method)
    except NumericalError as error:
        template = (
            "The prior needs heavy tails for {groups}, and could not be fitted with them. {cause}"
        )
        raise NumericalError(
            Message(template, groups=_farthest(search), cause=error.args[0])
        ) from None
    if estimate.s == 0:
        warn(_NO_MAIN_SPREAD)
    fit = estimate.fit
    is_rough = isinstance(fit, SampledRegressionFit) and fit.draws.error > _ROUGH
    return FittedGroups(
        fit=fit,
        columns=describe_with_tails(fit, model, estimate.b, estimate.s, prob),
        hyperparameters={
            **estimate.hyperparameters,
            "tail_shifts": tails.shifts,
            "tail_weights": tails.weights,
        },
        printed=estimate.printed | {"share in the tails": float(tails.weights.sum())},
        log_marginal_likelihood=estimate.log_marginal_likelihood,
        summary=estimate.summary,
        notes=(_APPROXIMATE,) if is_rough else (),
    )


def _no_model() -> NoReturn:
    raise InputError(
        "The heavy-tailed prior has no PyMC model. Use `posterior.draw()` for draws, or name the "
        "plain prior: prior='normal', 'beta' or 'gamma'."
    )
