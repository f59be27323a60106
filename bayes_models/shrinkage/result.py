"""What the `shrink_*` functions return."""

import html
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..arrays import Array, DataLike
from ..distributions import Posterior
from ..errors import BayesModelsWarning, Message
from ..formatting import visible
from ..inputs import Values

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage:
    """Shrunk estimates. The constructor is not public.

    Attributes
    ----------
    table
        A row per group, in the order and with the labels given: `mean`, `sd`, and the equal-tailed
        interval `lower`, `upper`. The sparse prior adds `lfdr`, `lfsr` and `qvalue`.
    hyperparameters
        The groups' common prior. With covariates, `mu` is the intercept, `coefficients` adds the
        slopes to it, and `tau` is the residual sd.
    log_marginal_likelihood
        The log probability of the data under that prior.
    posterior
        The whole posterior, in which the groups are `theta`.
    population
        The distribution of a new group's true value.
    """

    table: pd.DataFrame
    hyperparameters: dict[str, Any]
    log_marginal_likelihood: float
    posterior: Posterior
    population: Any
    _title: str
    _prob: float
    _raw: Array
    _model: Callable[[], "pm.Model"]
    #: What the heading prints, where the keys of `hyperparameters` would mislabel it.
    _printed: Mapping[str, float] | None = None

    def model(self) -> "pm.Model":
        """The matching PyMC model, to sample or to extend. It omits groups that were not fitted."""
        return self._model()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Raw against shrunk estimates: a forest plot for up to 40 groups, else a scatter plot."""
        from ..plots.groups import forest, shrinkage

        return (forest if len(self.table) <= 40 else shrinkage)(self, ax=ax)

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.table}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._heading())}</p>{self.table.to_html(max_rows=40)}"

    def _heading(self) -> str:
        numbers = [
            f"{visible(k)} = {v:.4g}" for k, v in (self._printed or self.hyperparameters).items()
        ]
        return f"{self._title}: {', '.join(numbers)}; {100 * self._prob:g}% intervals"


def labelled(columns: Mapping[str, Array], values: Values, *given: DataLike) -> pd.DataFrame:
    """A table with the index of the first labelled argument, just as the user made it."""
    with_labels = (
        x for x in given if isinstance(x, pd.Series | pd.DataFrame | Mapping) or hasattr(x, "dims")
    )
    first = next(with_labels, None)
    return pd.DataFrame(columns, getattr(first, "index", values.index()))


def factory_arguments(data: Mapping[str, Values | None], used: Array) -> dict[str, Any]:
    """The data of the groups that were `used`, labelled as a model's factory takes it."""
    labels = next(v for v in data.values() if v is not None).index()[used]
    arguments: dict[str, Any] = {}
    for name, values in data.items():
        if values is not None and values.array.ndim == 2:
            arguments[name] = pd.DataFrame(values.array[used], labels, values.index(1))
        elif values is not None:
            whole = values.array.ndim == 0
            arguments[name] = values.array if whole else pd.Series(values.array[used], labels)
    return arguments


def warn(message: str) -> None:
    """Warn the caller of a `shrink_*` function, from a function that it called."""
    warnings.warn(message, BayesModelsWarning, stacklevel=4)


def zero_spread_warning(what: str, consequence: str) -> str:
    """The warning for a fitted spread of zero."""
    return Message(
        "The {what} vary no more than chance explains, so the fitted spread between groups is "
        "zero: {consequence}",
        what=what,
        consequence=consequence,
    )


TOO_NARROW = Message(
    "every group gets the pooled value, and the intervals are too narrow. Use {method:full}, which "
    "allows for not knowing the spread."
)
