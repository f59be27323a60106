"""What each family of models asks of its data and priors."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array, DataLike
from ..errors import (
    COMMANDS_FOR_ROWS,
    BayesModelsWarning,
    ImproperPosteriorError,
    InputError,
    InPython,
    Message,
)
from .proportions import sum_to_one
from .values import Values, align, positive, read


def measurements(x: DataLike) -> Values:
    """Real-valued observations."""
    return read("x", x, ndim=(1,)).finite()


def durations(x: DataLike) -> Values:
    """Waiting times."""
    return read("x", x, ndim=(1,)).non_negative()


def amounts(x: DataLike) -> Values:
    """Observations above zero."""
    return read("x", x, ndim=(1,)).positive()


def counts(x: DataLike) -> Values:
    """Observations that are whole numbers."""
    return read("x", x, ndim=(1,)).counts()


def at_least(x: DataLike, minimum: DataLike) -> tuple[Values, float]:
    """Observations from a tail, and the positive value at which it starts."""
    data = measurements(x)
    least = positive("minimum", minimum)
    remedy = Message("Keep only the values from {minimum} up, or lower it.")
    return data.require(data.array >= least, Message("not lie below {minimum}"), remedy), least


def outcomes(x: DataLike) -> Values:
    """Observations that are 0 or 1."""
    data = measurements(x)
    return data.require(
        (data.array == 0) | (data.array == 1),
        "hold only 0 and 1",
        Message("Pass outcomes; for counts of successes, use {beta_binomial}."),
    )


def binomial_data(
    successes: DataLike, trials: DataLike, ndim: tuple[int, ...] = (0, 1)
) -> tuple[Values, Values]:
    """Successes and the trials they came from."""
    tries = read("trials", trials, ndim=(0, 1)).counts()
    hits = read("successes", successes, ndim=(1,) if tries.array.ndim else ndim).counts()
    hits, tries = align(hits, tries)
    hits.require(
        hits.array <= tries.array,
        Message("not exceed {trials}"),
        Message("Check that the two are not swapped, and that {trials} counts the successes too."),
    )
    return hits, tries


def warn_if_named_rows(successes: Values, stacklevel: int = 3) -> None:
    """Rows with names are more often the arms of an experiment than parts of one sample."""
    if successes.array.size > 1 and successes.index().inferred_type == "string":
        names = ", ".join([*map(repr, successes.index()[:2]), "..."][: successes.array.size])
        warnings.warn(
            Message(
                "The rows of {successes} ({names}) are pooled into one p. {advice}",
                names=names,
                advice=InPython(
                    "To compare two arms, call `bm.choose(a['p'], b['p'])` with each one's own "
                    "`bm.exact.beta_binomial`; for many, use `shrink_proportions`. To pool them, "
                    "pass their sums.",
                    instead=COMMANDS_FOR_ROWS,
                ),
            ),
            BayesModelsWarning,
            stacklevel=stacklevel,
        )


def poisson_data(x: DataLike, exposure: DataLike) -> tuple[Values, Values]:
    """Counts and the exposure over which each was made."""
    return align(counts(x), read("exposure", exposure, ndim=(0, 1)).positive())


def category_counts(counts: DataLike, alpha: DataLike) -> tuple[Values, Values]:
    """Counts by category (in one row or several) and their Dirichlet prior."""
    data = read("counts", counts, ndim=(1, 2)).counts()
    if data.array.shape[-1] < 2:
        raise data.error(
            "{it} needs at least two categories, but it has shape {shape}. "
            "Pass one count per category, or a table with a column per category.",
            shape=data.array.shape,
        )
    data, prior = align(data, read("alpha", alpha, ndim=(0, 1)).positive(), axis=-1)
    return data.distinct_labels(-1), prior


def mixture_prior(
    weights: DataLike, prior_means: DataLike, prior_sds: DataLike
) -> tuple[Array, Array, Array]:
    """The weights, means and sds of a mixture of normals."""
    mixing = sum_to_one(read("weights", weights, ndim=(1,)).positive())
    mixing, means = align(mixing, read("prior_means", prior_means, ndim=(0, 1)).finite())
    mixing, sds = align(mixing, read("prior_sds", prior_sds, ndim=(0, 1)).positive())
    if len(mixing.array) < 2:
        raise InputError(
            Message("{weights} needs at least two values. For one, use {normal_normal}.")
        )
    zeros = np.zeros_like(mixing.array)
    return mixing.array, means.array + zeros, sds.array + zeros


@dataclass(frozen=True)
class RegressionData:
    """A table of predictors, the responses, and a prior for each coefficient."""

    x: Values
    y: Values
    coefficients: pd.Index
    prior_mean: Array
    prior_scale: Array


def predictor_table(name: str, x: DataLike) -> Values:
    """One predictor or several, as a table with a column for each.

    A categorical has a column for each category but its first, used or not, so that later data of
    the same type has the same columns.
    """
    labelled = not isinstance(x, pd.Categorical)
    if isinstance(x, pd.Series | pd.Categorical):
        x = pd.DataFrame(x)
    if isinstance(x, pd.DataFrame) and any(isinstance(t, pd.CategoricalDtype) for t in x.dtypes):
        x = pd.concat([_as_numbers(column) for _, column in x.items()], axis=1)
    table = read(name, x, ndim=(1, 2)).finite()
    if table.array.ndim == 1:
        return Values(name, table.array[:, None], (*table.labels, None))
    return table if labelled else Values(name, table.array, (None, table.labels[1]))


def _as_numbers(column: pd.Series) -> pd.DataFrame:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.to_frame(str(column.name))
    indicators = pd.get_dummies(column, str(column.name), "=", drop_first=True, dtype=float)
    indicators.loc[column.isna().to_numpy()] = np.nan
    return indicators


def regression_data(
    x: DataLike, y: DataLike, prior_mean: DataLike, prior_scale: DataLike
) -> RegressionData:
    """Check the arguments of `linear_regression`."""
    table, responses = align(predictor_table("x", x), read("y", y, ndim=(1,)).finite())
    labels = pd.Index(["intercept", *map(str, table.index(1))])
    slots = Values("coefficients", np.zeros(len(labels)), (labels,)).distinct_labels()
    _, mean = align(slots, read("prior_mean", prior_mean, ndim=(0, 1)).finite())
    _, scale = align(slots, read("prior_scale", prior_scale, ndim=(0, 1)).positive())
    return RegressionData(
        table, responses, labels, mean.array + slots.array, scale.array + slots.array
    )


def require_spread(count: float, has_spread: bool) -> None:
    """Refuse data that leaves `sigma` improper when `mu` is unknown too."""
    if count < 2 or not has_spread:
        cause = Message("{x} has one value" if count < 2 else "all values of {x} are equal")
        raise ImproperPosteriorError(
            Message(
                "The posterior is improper: {cause}, so nothing bounds `sigma`. "
                "Give at least two different values, or use {normal_inverse_gamma}.",
                cause=cause,
            )
        )


def require_spread_about(has_spread: bool) -> None:
    """Refuse data that leaves `sigma` improper when `mu` is known."""
    if not has_spread:
        raise ImproperPosteriorError(
            Message(
                "The posterior is improper: every value of {x} equals {mu}, so nothing bounds "
                "`sigma`. Give a value that differs from {mu}, or use {normal_inverse_gamma}."
            )
        )
