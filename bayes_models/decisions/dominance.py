"""`dominates`: whether one procedure's frequentist risk is nowhere higher than another's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from .. import inputs
from ..arrays import Array, DataLike, Seed
from ..errors import InputError
from .experiments import DataSets, Experiment, Family
from .losses import Loss
from .procedures import Procedure, Rule

#: Risks that differ by less than this share are equal, but for the rounding of their sums.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Dominance:
    """What `dominates` found. It is true only if `dominates` is.

    Attributes
    ----------
    dominates
        Whether the first's risk is nowhere higher and somewhere lower, on this grid alone. It is
        `None` if simulation could not tell.
    reason
        The same in words.
    table
        A row for each true value: the risks `first` and `second`, their `difference` with its
        Monte Carlo `error`, and `lower`: `"first"`, `"second"`, `"equal"` or `"unresolved"`.
    """

    dominates: bool | None
    reason: str
    table: pd.DataFrame

    def __bool__(self) -> bool:
        return bool(self.dominates)

    def __repr__(self) -> str:
        return f"{self.reason}\n{self.table}"


def dominates(
    first: Rule,
    second: Rule,
    family: Family,
    grid: DataLike,
    *,
    n: int | None = None,
    loss: Loss = "squared",
    null: DataLike = None,
    cost_type_i: float = 1,
    cost_type_ii: float = 1,
    replications: int = 10_000,
    vectorized: bool = False,
    false_alarm: float = 0.01,
    random_seed: Seed = None,
) -> Dominance:
    """Compare the risks of two procedures on the same data sets.

    The first dominates if R(θ, first) ≤ R(θ, second) at every θ, and strictly at some θ.

    Parameters
    ----------
    first, second
        Two procedures of one kind, each as `estimator` in `risk`.
    family, grid, n, loss, null, cost_type_i, cost_type_ii, replications, vectorized, random_seed
        As for `risk`.
    false_alarm
        Bounds the chance that simulation gives any difference the wrong sign.

    Returns
    -------
    Dominance
        The conclusion, which holds for this grid alone, and both risks at each true value.

    References
    ----------
    Berger (1985). Statistical Decision Theory and Bayesian Analysis, 2nd edition. Springer.

    Examples
    --------
    >>> from scipy import stats
    >>> family = lambda p: stats.binom(10, p)
    >>> dominates(lambda x: (x + 1) / 12, lambda x: x / 10, family, [0.3, 0.5]).dominates
    True
    >>> dominates(lambda x: (x + 1) / 12, lambda x: x / 10, family, [0.05, 0.5]).dominates
    False
    """
    scoring = loss, null, (cost_type_i, cost_type_ii), vectorized
    rules = Procedure("first", first, *scoring), Procedure("second", second, *scoring)
    setting = Experiment(family, grid, n, replications, random_seed)
    level = inputs.probability("false_alarm", false_alarm) / len(setting.grid)
    critical = stats.norm.isf(level / 2)
    rows = []
    for sets, metrics in setting.run(*rules):
        if metrics[0].keys() != metrics[1].keys():
            raise InputError("`first` and `second` must both give estimates, or both intervals.")
        rows.append(_compared(sets, metrics[0]["risk"], metrics[1]["risk"], critical))
    table = pd.DataFrame(rows, setting.index, ["first", "second", "difference", "error", "lower"])
    return Dominance(*_conclude(table["lower"]), table)


def _compared(sets: DataSets, first: Array, second: Array, critical: float) -> list[float | str]:
    """A row of the table, from each one's losses. `critical` is the least significant z-score."""
    risks = [float(sets.mean(losses)) for losses in (first, second)]
    difference = float(sets.mean(first - second))
    error = sets.error(first - second)
    rounding = _ROUNDING * np.abs(risks).max()
    if abs(difference) > critical * error + rounding:
        lower = "first" if difference < 0 else "second"
    else:
        lower = "equal" if error <= rounding else "unresolved"
    return [*risks, difference, error, lower]


def _conclude(lower: pd.Series) -> tuple[bool | None, str]:
    def where(outcome: str) -> str:
        return f"{lower.index.name} {lower.index[(lower == outcome).argmax()]:g}"

    if (lower == "second").any():
        return False, f"The first does not dominate: its risk is higher at {where('second')}."
    if (lower == "unresolved").any():
        return (
            None,
            f"Simulation cannot order the risks at {where('unresolved')}. Raise `replications`.",
        )
    if (lower == "equal").all():
        return False, "The first does not dominate: the risks are equal all over this grid."
    return True, "The first dominates on this grid. That says nothing of other true values."
