"""Chooses between a plain prior and one with heavy tails, and shrinks with the second."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ..errors import InputError, Message, NumericalError
from ..exact.hierarchical.group_regression.likelihoods import CountRegression
from ..exact.hierarchical.group_regression.model import Regression
from ..exact.hierarchical.group_regression.posterior import evidence
from ..formatting import visible
from .heavy_tail_table import describe_with_tails
from .regression import fit_regression
from .result import ASKED_FOR, warn
from .tables import Columns
from .tail_fit import TailFit, TailSearch
from .tail_tests import LEAST_SPARE_GROUPS, rejection

HEAVY_TAILED = "heavy-tailed"
#: So many of the farthest groups are named.
_NAMED = 3
#: The fit takes fourth powers of the data's scale, which must stay within double precision.
_LARGEST = 1e65
#: An error in sds that shows in a printed summary.
_ROUGH = 0.2
_APPROXIMATE = (
    "The coefficients' posterior is far from normal, as when a level with few groups has an "
    "outlier. Their means and intervals are rough; `posterior.error` says by how many sds."
)
NO_MAIN_SPREAD = Message(
    "Apart from those in the tails, the groups vary no more than chance explains, so the fitted "
    "spread is zero and their intervals are too narrow. Use {method:full}, which allows for not "
    "knowing the spread."
)


@dataclass(frozen=True, eq=False)
class Choice:
    """Why a prior is used, and where it has heavy tails, their search and their fit."""

    reason: str
    tails: tuple[TailSearch, TailFit] | None = None


def choose_prior(model: Regression, prior: str, plain: str) -> Choice:
    """For `prior` auto or heavy-tailed. `plain` names the prior without tails, in a sentence."""
    needed = model.p + LEAST_SPARE_GROUPS
    if len(model.rows) < needed:
        if prior == HEAVY_TAILED:
            template = "{prior:heavy-tailed} needs at least {needed} groups with data here."
            raise InputError(Message(template, needed=needed))
        return Choice(f"There are too few groups to test the {plain} prior.")
    if not 1 / _LARGEST < model.scale < _LARGEST:
        reason = (
            f"The values are too large or too small to test the {plain} prior. Change the units."
        )
        if prior == HEAVY_TAILED:
            raise InputError(reason)
        warn(reason)
        return Choice(reason)
    search = TailSearch(model)
    if prior == HEAVY_TAILED:
        fit = search.for_all_groups(search.refined(search.first_fit()))
        reason = ASKED_FOR
    elif found := rejection(search):
        fit = found
        reason = (
            f"The data reject the {plain} prior, whose tails are too light for {_farthest(search)}."
        )
    else:
        return Choice(f"The data do not reject the {plain} prior.")
    return Choice(reason, (search, fit))


def _farthest(search: TailSearch) -> str:
    """The groups that the main component explains least, for a sentence."""
    data = search.model.data
    labels = (data.counts if isinstance(search.model, CountRegression) else data.x).index()
    order = np.argsort(search.areas, kind="stable")[:_NAMED]
    # A group that is as far out as chance would put one is no example.
    count = max(int(np.sum(search.areas[order] < 0.1 / len(search.areas))), 1)
    names = [visible(repr(label)) for label in labels[search.model.rows[order[:count]]].tolist()]
    return f"group{'s such as' * (count > 1)} {', '.join(names)}"


def shrink_with_tails(
    model: Regression, search: TailSearch, found: TailFit, method: str, prob: float
) -> tuple[Columns, dict[str, Any]]:
    """The table's columns, and most of the rest of the result. `model` holds any hyperprior."""
    tails = found.tails
    whole = search.heavy_tailed(model, found)
    try:
        fit, b, s, parts = fit_regression(whole.on(search.sample.rows), method)
    except NumericalError as error:
        template = (
            "The prior needs heavy tails for {groups}, and could not be fitted with them. {cause}"
        )
        raise NumericalError(
            Message(template, groups=_farthest(search), cause=error.args[0])
        ) from None
    share = float(tails.weights.sum())
    printed = parts.get("_printed") or dict(parts["hyperparameters"])
    parts["hyperparameters"] |= {"tail_shifts": tails.shifts, "tail_weights": tails.weights}
    return describe_with_tails(fit, whole, b, s, prob), parts | {
        "prior": HEAVY_TAILED,
        "log_marginal_likelihood": evidence(whole, b, s),
        "_title": "Heavy-tailed prior, "
        + ("full Bayes" if method == "full" else f"by {method.upper()}"),
        "_printed": printed | {"share in the tails": share},
        "_model": _no_model,
        "_notes": (_APPROXIMATE,) if fit.posterior.error > _ROUGH else (),
    }


def _no_model() -> NoReturn:
    raise InputError(
        "The heavy-tailed prior has no PyMC model. Use `posterior.draw()` for draws, or name the "
        "plain prior: prior='normal', 'beta' or 'gamma'."
    )
