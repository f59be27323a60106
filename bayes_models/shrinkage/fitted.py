"""What each way of shrinking hands back, and the one place where that becomes a `Shrinkage`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from ..arrays import Array, DataLike
from ..distributions.marginals import Marginal
from ..exact.hierarchical.fit import GroupFit
from ..inputs import Values
from .report import Rows
from .result import Shrinkage
from .tables import Columns

if TYPE_CHECKING:
    import pymc as pm

Hyperparameters: TypeAlias = Mapping[str, float | Array]


@dataclass(frozen=True, eq=False)
class FittedGroups:
    """A fit, with the numbers that a result reports about it."""

    fit: GroupFit
    columns: Columns
    hyperparameters: Hyperparameters
    #: The numbers in the heading, under the names that it prints.
    printed: Mapping[str, float]
    log_marginal_likelihood: float
    #: The rows of `Shrinkage.summary`, given the intervals' probability.
    summary: Callable[[float], Rows]
    #: Sentences under the heading.
    notes: tuple[str, ...] = ()
    #: The groups' independent distributions, where ranks do not come from the fit's posterior.
    ranked: Callable[[], Marginal] | None = None


@dataclass(frozen=True, eq=False)
class PriorDescription:
    """Which prior was used and why, the heading's title, and how to build its PyMC model."""

    name: str
    reason: str
    title: str
    model: Callable[[], "pm.Model"]


@dataclass(frozen=True, eq=False)
class RawEstimates:
    """The groups before shrinkage. One without data has the value NaN."""

    index: pd.Index
    values: Array
    #: The ends of each estimate's own interval, given its probability.
    interval: Callable[[float], tuple[Array, Array]]


def assemble(
    fitted: FittedGroups, prior: PriorDescription, raw: RawEstimates, prob: float
) -> Shrinkage:
    return Shrinkage(
        table=pd.DataFrame(fitted.columns, raw.index),
        hyperparameters=dict(fitted.hyperparameters),
        log_marginal_likelihood=fitted.log_marginal_likelihood,
        posterior=fitted.fit.posterior,
        population=fitted.fit.population,
        prior=prior.name,
        prior_reason=prior.reason,
        _title=prior.title,
        _prob=prob,
        _raw=raw.values,
        _model=prior.model,
        _summary=fitted.summary,
        _raw_interval=raw.interval,
        _printed=fitted.printed,
        _notes=fitted.notes,
        _ranked=fitted.ranked,
    )


def title(prior: str, method: str) -> str:
    """A heading's title, such as "Normal prior, by REML"."""
    how = "full Bayes" if method == "full" else f"by {method.upper()}"
    return f"{prior.capitalize()} prior, {how}"


def users_index(values: Values, arguments: Sequence[DataLike]) -> pd.Index:
    """The index of the first labelled argument, just as the user made it."""
    for argument in arguments:
        if isinstance(argument, pd.Series | pd.DataFrame | Mapping) or hasattr(argument, "dims"):
            return getattr(argument, "index", values.index())
    return values.index()


def factory_arguments(data: Mapping[str, Values | None], used: Array) -> dict[str, DataLike]:
    """The data of the groups that were `used`, labelled as a model's factory takes it."""
    given = {name: values for name, values in data.items() if values is not None}
    labels = next(iter(given.values())).index()[used]
    arguments = {}
    for name, values in given.items():
        if values.array.ndim == 2:
            arguments[name] = pd.DataFrame(values.array[used], labels, values.index(1))
        elif values.array.ndim == 1:
            arguments[name] = pd.Series(values.array[used], labels)
        else:
            arguments[name] = values.array
    return arguments
