"""Refuses covariates that separate extreme counts from the rest, which leaves a slope unbounded."""

import numpy as np
from scipy import optimize

from ....arrays import Array
from ....errors import ImproperPosteriorError, Message
from .model import Regression

#: An eigenvalue below this share of the largest is zero, but for rounding.
_SINGULAR = 1e-13
#: Rows of the design that agree to so many decimals give one constraint.
_DECIMALS = 9
#: Smaller values are zeros of the linear programme, whose own tolerance is 1e-7.
_NEGLIGIBLE = 1e-6


def require_overlap(model: Regression, low: Array, high: Array, extreme: str) -> None:
    """`low` and `high` mark the fitted groups at either extreme, which `extreme` describes."""
    covariates = model.data.covariates
    if covariates is None:
        return
    direction = separating_direction(model.design[model.rows], low, high)
    if direction is None:
        return
    slopes = np.abs(model.to_beta @ direction)[1:] * covariates.array.std(axis=0)
    names = covariates.index(1)[slopes > _NEGLIGIBLE * slopes.max()].tolist()
    raise ImproperPosteriorError(
        Message(
            "The posterior is improper, and the likelihood has no maximum: {names} of "
            "{covariates} set{s} apart groups that all have {extreme} (separation), so a slope "
            "is unbounded. Merge such a level with another, or drop the column.",
            names=", ".join(map(repr, names)),
            s="s" if len(names) == 1 else "",
            extreme=extreme,
        )
    )


def separating_direction(design: Array, low: Array, high: Array) -> Array | None:
    """A direction of the coefficients in which the likelihood rises for ever, if there is one.

    It leaves the predictors of the inner groups as they are, and moves those of the extreme groups
    only outwards. A linear programme makes the sum of those moves as large as it can.
    """
    inner = ~(low | high)
    variances, axes = np.linalg.eigh(design[inner].T @ design[inner])
    free = axes[:, variances <= _SINGULAR * variances[-1]]
    if not free.size:
        return None
    outwards = design[~inner] @ free * np.where(low, -1, 1)[~inner, None]
    outwards = np.unique(outwards.round(_DECIMALS), axis=0)
    best = optimize.linprog(
        -outwards.sum(axis=0), -outwards, np.zeros(len(outwards)), bounds=(-1, 1)
    )
    return free @ best.x if best.fun < -_NEGLIGIBLE else None
