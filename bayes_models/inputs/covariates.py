"""Covariates as a table of numbers, in which a factor is a column for each level but its first."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import cast

import numpy as np
import pandas as pd

from ..arrays import Array, DataLike
from ..errors import InputError, Message
from .arguments import predictor_table
from .values import Values, align

#: Each level of a factor is a coefficient to fit. More usually mean ids or measurements.
MOST_LEVELS = 200
#: Centring a column leaves a rounding error of up to about this fraction of its length.
_CENTRING_ERROR = 1e-14
#: A column is collinear if the others leave less than this fraction of it. The normal equations
#: square the fraction, and it is then lost in rounding.
_COLLINEAR = 1e-8
#: The message names the columns that make up more than this fraction of a collinear one.
_NAMED_PART = 1e-6


def with_covariates(values: Values, covariates: DataLike) -> tuple[Values, Values | None]:
    """The groups' values and their covariates, in one order and with the labels that either had."""
    if covariates is None:
        return values, None
    frame, labelled = _frame(covariates)
    if frame is None or not any(_is_factor(column) for _, column in frame.items()):
        table = predictor_table("covariates", covariates)
    else:
        table = predictor_table("covariates", _indicators(frame))
        table = Values(
            "covariates", table.array, (table.labels[0] if labelled else None, table.labels[1])
        )
    values, rows = align(values, table.distinct_labels(1))
    return values, Values("covariates", rows.array, (values.labels[0], table.labels[1]))


def require_independent(table: Values, used: Array) -> None:
    """Refuse a column that, in the `used` rows, adds nothing to the intercept and the others."""
    rows = table.array[used]
    names = table.index(1).tolist()
    rounding = _CENTRING_ERROR * np.linalg.norm(rows, axis=0)
    upper = np.asarray(np.linalg.qr(rows - rows.mean(axis=0), mode="r"))
    sizes = np.linalg.norm(upper, axis=0)
    # What is left of each column, once the intercept and the earlier columns are taken out.
    left = np.abs(np.diag(upper))
    dependent = left <= _COLLINEAR * sizes + rounding
    if not dependent.any():
        return
    at = int(np.argmax(dependent))
    cause = "is constant"
    if sizes[at] > 2 * rounding[at]:
        parts = np.abs(np.linalg.solve(upper[:at, :at], upper[:at, at])) * sizes[:at]
        cause = "follows from " + ", ".join(
            repr(names[k]) for k in np.flatnonzero(parts > _NAMED_PART * sizes[at])
        )
    raise table.error(
        "{it} are collinear: column {label} {cause}{where}. Drop it; an intercept is always added.",
        label=repr(names[at]),
        cause=cause,
        where="" if used.all() else " among the groups with data",
    )


def _frame(covariates: DataLike) -> tuple[pd.DataFrame | None, bool]:
    """The covariates by column, if they may hold text, and whether their rows have labels."""
    if hasattr(covariates, "dims") and hasattr(covariates, "to_pandas"):
        covariates = covariates.to_pandas()
    if isinstance(covariates, Mapping):
        covariates = pd.Series(covariates)
    if isinstance(covariates, pd.Series | pd.DataFrame):
        return pd.DataFrame(covariates), True
    if isinstance(covariates, pd.Categorical | pd.CategoricalIndex):
        return pd.DataFrame(pd.Series(covariates)), False
    # Anything that is not a table is left to `predictor_table`, which says what is wrong with it.
    with suppress(ValueError):
        if np.asarray(covariates).dtype.kind in "OUT":
            return pd.DataFrame(np.asarray(covariates, dtype=object)), False
    return None, False


def _is_factor(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column, skipna=True) in ("categorical", "string")


def _indicators(frame: pd.DataFrame) -> pd.DataFrame:
    parts = [
        _levels(name, column, len(frame.columns))
        if _is_factor(column)
        else column.rename(str(name))
        for name, column in frame.reset_index(drop=True).items()
    ]
    return pd.concat(parts, axis=1).set_axis(frame.index)


def _levels(name: Hashable, column: pd.Series, columns: int) -> pd.DataFrame:
    """The baseline is a categorical's first level, or the first text in sorted order."""
    factor = cast(pd.Categorical, pd.Categorical(column)).remove_unused_categories()
    levels = list(map(str, factor.categories))
    blank = np.isin(factor.codes, [-1, *(k for k, x in enumerate(levels) if not x.strip())])
    if blank.any():
        problem = f"is missing at position {np.argmax(blank)}. Give that group a level of its own"
    elif len(levels) == 1:
        problem = (
            f"is constant: its one level is {levels[0]!r}. Drop it; an intercept is always added"
        )
    elif len(levels) > MOST_LEVELS or len(levels) == len(column):
        problem = (
            f"is a factor with {len(levels):,} levels in {len(column):,} rows. It may have up to "
            f"{MOST_LEVELS}, and fewer than there are groups. If it holds measurements, convert "
            "it to numbers"
        )
    else:
        prefix = "" if columns == 1 and name == 0 else f"{name}="
        table = factor.codes[:, None] == np.arange(1, len(levels))
        return pd.DataFrame(table, columns=[prefix + level for level in levels[1:]], dtype=float)
    template = "Column {name} of {covariates} {problem}."
    raise InputError(Message(template, name=repr(name), problem=problem))
