"""What can be wrong with draws before their distribution is tested."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..arrays import Array
from ..posterior import Variable
from ..posterior.core import outside_support
from .uniformity import LEAST_ESS, Column

LEAST_DRAWS = 50
_LEAST_BULK_ESS = 1000
_MOST_R_HAT = 1.01


def impossible_draws(arrays: Mapping[str, Array], variables: Mapping[str, Variable]) -> list[str]:
    """Faults that chance cannot explain."""
    reasons = []
    for name, array in arrays.items():
        chains, length = array.shape[:2]
        if not array.size:
            continue
        variable, points = variables[name], array.reshape(-1, *array.shape[2:])
        of_all = f"of {chains * length:,} draws of {name}"
        if bad := np.sum(~np.isfinite(points.reshape(len(points), -1)).all(axis=1)):
            reasons.append(f"{bad:,} {of_all} are NaN or infinite.")
        elif bad := np.sum(outside_support(variable, points)):
            shares = " Shares must lie between 0 and 1 and sum to one, which is a dependence."
            reasons.append(f"{bad:,} {of_all} are outside its support." + shares * variable.simplex)
    return reasons


def stuck_chains(arrays: Mapping[str, Array], variables: Mapping[str, Variable]) -> list[str]:
    """Chains that never move. ArviZ gives those a full effective sample size."""
    reasons = []
    for name, array in arrays.items():
        stuck = np.argwhere(np.ptp(array, axis=1).reshape(len(array), -1) == 0)
        if len(stuck):
            chain, component = stuck[0]
            label = variables[name].rows(name)[component]
            reasons.append(f"Chain {chain} is stuck: {label} never moves.")
    return reasons


@np.errstate(over="ignore")
def unresolved(variables: Mapping[str, Variable]) -> list[str]:
    """Variables whose posterior is too tight for floating point, so that right draws look wrong."""
    reasons = []
    for name, variable in variables.items():
        marginal = variable.marginal
        lower, upper = marginal.support()
        middle = marginal.median()
        masses = (
            marginal.cdf(np.maximum(np.nextafter(lower, upper), lower + 1e-300)),
            marginal.sf(np.nextafter(upper, lower)),
            (marginal.cdf(np.nextafter(middle, np.inf)) - marginal.cdf(middle)) / 4,
        )
        if np.max(masses) > 0.002:
            reasons.append(
                f"Double precision cannot resolve the posterior of {name}: too much of it lies "
                "within rounding of one value, so no draws can be judged. Centre the data, or use "
                "a prior that presses less hard on the boundary."
            )
    return reasons


def copied_chains(columns: list[Column]) -> list[str]:
    """Chains that move in step. They pass every diagnostic, and hold one chain's information."""
    steps = np.concatenate([np.diff(column.scores, axis=1) for column in columns[:20]], axis=1)
    sizes = np.linalg.norm(steps, axis=1)
    in_step = np.argwhere(np.triu(steps @ steps.T > 0.7 * np.outer(sizes, sizes), k=1))
    if not len(in_step):
        return []
    first, second = in_step[0]
    return [f"Chains {first} and {second} are copies, or nearly. Give each chain its own seed."]


def poor_mixing(table: pd.DataFrame, test_ess: tuple[str, float]) -> list[str]:
    """Why these draws are too few, or too poorly mixed, for a pass to mean anything."""
    reasons = []
    r_hat = table["r_hat"].fillna(np.inf)
    if r_hat.max() >= _MOST_R_HAT:
        reasons.append(
            f"The chains disagree: R-hat of {r_hat.idxmax()} is {r_hat.max():.3f}, and a pass "
            f"needs less than {_MOST_R_HAT}."
        )
    for what, (label, ess), least in (
        ("bulk ESS", _lowest(table["ess_bulk"]), _LEAST_BULK_ESS),
        ("tail ESS", _lowest(table["ess_tail"]), LEAST_ESS),
        ("ESS behind a test", test_ess, LEAST_ESS),
    ):
        if ess < least:
            reasons.append(f"The {what} of {label} is {int(ess):,}, and a pass needs {least:,}.")
            break
    return reasons


def _lowest(values: pd.Series) -> tuple[str, float]:
    values = values.fillna(0)
    return values.idxmin(), values.min()
