"""What `estimate_shift` returns: for one batch, and for many."""

import html
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Array, DataLike
from ..distributions import Posterior
from ..distributions.variables import describe
from ..errors import InputError
from ..formatting import IN_UNITS
from .costs import cheapest, cost_table
from .inputs.batch import BatchProbabilities, PerItem, batch_ids, read_output
from .inputs.validation_set import are_labels, is_column, read_labels
from .performance import performance_table
from .routes import BatchFit

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.axes import Axes


_COLUMNS = pd.Index(IN_UNITS)


@dataclass(frozen=True, eq=False)
class Setting:
    """What all the batches of one call share. `before` holds the earlier class proportions.

    `hard` and `only_labels` are as in `Validated`, and `single` is as in `BatchProbabilities`.
    """

    classes: pd.Index
    before: Array | None
    prob: float
    hard: bool
    only_labels: bool
    single: int | None

    def read(self, more: DataLike) -> BatchProbabilities:
        """Further output of the classifier."""
        name = "more_probabilities"
        if self._is_labels(more):
            output = read_labels(name, more, self.classes)
        else:
            output = read_output(name, more).named(self.classes).like_column_of(self.single)
        if self.only_labels and np.count_nonzero(output.table.array) > len(output.table.array):
            raise InputError(
                "This estimate was made from predicted labels, so it corrects only labels."
            )
        return output

    def _is_labels(self, more: DataLike) -> bool:
        if self.only_labels and is_column(more):
            return True
        return self.hard and self.single is None and are_labels(more, self.classes.to_series())


class _Printed:
    """A result that prints as a heading and its table."""

    table: pd.DataFrame

    def _heading(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.table}"

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{html.escape(line)}</p>" for line in self._heading().splitlines())
        return lines + self.table.to_html(max_rows=60)


@dataclass(frozen=True, eq=False, repr=False)
class Shift(_Printed):
    """Class proportions after a shift, and the corrected predictions. `estimate_shift` makes one.

    Attributes
    ----------
    table
        The proportions in the population that the batch came from. A row per class, in column
        order: `mean`, `sd`, and the equal-tailed interval `lower`, `upper`.
    probabilities
        Each item's corrected probabilities, averaged over the posterior, in the form given.
    posterior
        The whole posterior, in which the population's proportions are `theta`.
    p_value
        Of the check that only the proportions changed, or with `validation_batches` that the batch
        is no stranger than they are. It is `None` where there is no check.
    """

    table: pd.DataFrame
    probabilities: PerItem
    posterior: Posterior
    p_value: float | None
    _fit: BatchFit
    _setting: Setting
    #: Each item's corrected probabilities, and its known class or −1.
    _corrected: Array
    _known: Array
    _seed: int

    @classmethod
    def _of(
        cls,
        fit: BatchFit,
        setting: Setting,
        known: Array,
        like: Callable[[Array], PerItem],
        seed: int,
    ) -> "Shift":
        corrected = fit.predict_batch()
        corrected[known >= 0] = np.eye(len(setting.classes))[known[known >= 0]]
        columns = describe(fit.posterior["theta"], setting.prob)
        table = pd.DataFrame(
            np.transpose([columns[k] for k in IN_UNITS]), setting.classes, _COLUMNS
        )
        return cls(
            table,
            like(corrected.copy()),
            fit.posterior,
            fit.p_value,
            fit,
            setting,
            corrected,
            known,
            seed,
        )

    @cached_property
    def batch_table(self) -> pd.DataFrame:
        """As `table`, for the proportions among the batch's items themselves."""
        known = self._known
        prob = self._setting.prob
        counted = np.bincount(known[known >= 0], minlength=len(self.table))
        counts = self._fit.realised(np.random.default_rng(self._seed)) + counted
        mean = counts.mean(axis=0)
        # Whole items, so that an interval can hold a class's absence.
        lower, upper = np.quantile(counts, [(1 - prob) / 2, (1 + prob) / 2], axis=0).round()
        columns = {"mean": mean, "sd": counts.std(axis=0), "lower": lower, "upper": upper}
        return pd.DataFrame(columns, self.table.index) / len(known)

    def adjust(self, more_probabilities: DataLike) -> PerItem:
        """Correct further items from the same population, without learning from them."""
        output = self._setting.read(more_probabilities)
        return output.like(self._fit.predict(output.table.array))

    def decide(self, costs: DataLike = None) -> PerItem:
        """Each item's Bayes decision: the one of least expected cost.

        Parameters
        ----------
        costs
            A table with a row for each true class and a column for each decision, or a dict of
            such rows. The decisions are the classes, and any others, such as `"review"`. One number
            per class is the cost of missing it. By default every mistake costs 1.

        Returns
        -------
        pandas.Series or numpy.ndarray
            The decisions, labelled as the probabilities were.

        Examples
        --------
        >>> import bayes_models as bm
        >>> held, inbox = bm.datasets.spam_filter(0.4, 1000), bm.datasets.spam_filter(0.1)
        >>> validation = held["spam"], held["label"]
        >>> shift = bm.estimate_shift(inbox["spam"], validation=validation, random_seed=0)
        >>> sorted(set(shift.decide({"ham": 1, "spam": 5})))
        ['ham', 'spam']
        """
        return _decisions(self._corrected, costs, self._setting, self.probabilities)

    def performance(self, costs: DataLike = None) -> pd.DataFrame:
        """How well the decisions of `decide(costs)` can be expected to do in this batch.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower` and `upper` of each class's `precision[...]` and `recall[...]`,
            of the `accuracy`, and of the `cost` per item. The precision of a class that is never
            decided is NaN.
        """
        table = cost_table(costs, self._setting.classes)
        decided = cheapest(self._corrected, table)
        known = self._known
        confusions = np.zeros((1, *table.shape))
        np.add.at(confusions[0], (known[known >= 0], decided[known >= 0]), 1)
        if (known < 0).any():
            rng = np.random.default_rng(self._seed)
            confusions = confusions + self._fit.confusions(decided[known < 0], table, rng)
        return performance_table(confusions, table, self._setting.prob)

    def model(self) -> "pm.Model":
        """The PyMC model of what was fitted, where a pure shift was assumed."""
        return self._fit.model()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The class proportions before the shift and after it."""
        from ..figures.classes import shares

        return shares(self, ax=ax)

    def _heading(self, source: str | None = None) -> str:
        source = source or f"{len(self._known):,} items"
        prob = 100 * self._setting.prob
        title = f"Class proportions from {source}, {self._fit.title}; {prob:g}% intervals"
        return f"{title}\n{self._fit.assumption}"


@dataclass(frozen=True, eq=False, repr=False)
class Shifts(_Printed):
    """The class proportions of many batches. `estimate_shift` makes one, given `by`.

    Attributes
    ----------
    table
        As for one batch, indexed by batch and class.
    probabilities
        Each item's corrected probabilities, in the form and the order given.
    batches
        Each batch's own result, by its id, with its `posterior` and `model()`.
    """

    table: pd.DataFrame
    probabilities: PerItem
    batches: Mapping[Hashable, Shift]
    _ids: pd.Index
    _setting: Setting
    _corrected: Array

    @cached_property
    def batch_table(self) -> pd.DataFrame:
        """As `table`, for the proportions among each batch's items themselves."""
        return stacked(self._ids, [shift.batch_table for shift in self.batches.values()])

    @property
    def p_value(self) -> pd.Series:
        """Each batch's check."""
        values = [shift.p_value for shift in self.batches.values()]
        return pd.Series(values, self._ids, float, "p_value")

    def adjust(self, more_probabilities: DataLike, by: DataLike) -> PerItem:
        """Correct further items, each for the batch that `by` gives it."""
        output = self._setting.read(more_probabilities)
        codes, ids = batch_ids("by", by, output.table)
        rows = output.table.array
        result = np.empty(rows.shape)
        for code, name in enumerate(ids):
            if name not in self.batches:
                raise InputError(f"`by` names the batch {name!r}, which was not estimated.")
            result[codes == code] = self.batches[name]._fit.predict(rows[codes == code])
        return output.like(result)

    def decide(self, costs: DataLike = None) -> PerItem:
        """Each item's Bayes decision, under its own batch's proportions. See `Shift.decide`."""
        return _decisions(self._corrected, costs, self._setting, self.probabilities)

    def performance(self, costs: DataLike = None) -> pd.DataFrame:
        """`Shift.performance`, indexed by batch and metric."""
        return stacked(self._ids, [shift.performance(costs) for shift in self.batches.values()])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each class's proportion among the batches' items, over the batches."""
        from ..figures.classes import over_batches

        return over_batches(self, ax)

    def _heading(self) -> str:
        source = f"{len(self._corrected):,} items in {len(self._ids):,} batches"
        methods = Counter((s._fit.title, s._fit.assumption) for s in self.batches.values())
        if len(methods) == 1:
            return next(iter(self.batches.values()))._heading(source)
        lines = [f"Class proportions from {source}; {100 * self._setting.prob:g}% intervals"]
        for (title, assumption), count in methods.items():
            lines.append(f"In {count:,} of the batches, {title}. {assumption}")
        return "\n".join(lines)


def stacked(ids: pd.Index, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The batches' tables, one below the other."""
    inner = tables[0].index
    index = pd.MultiIndex.from_product([ids, inner], names=[ids.name, inner.name or "class"])
    return pd.DataFrame(np.vstack([table.to_numpy() for table in tables]), index, tables[0].columns)


def _decisions(corrected: Array, costs: DataLike, setting: Setting, form: PerItem) -> PerItem:
    table = cost_table(costs, setting.classes)
    decisions = table.columns[cheapest(corrected, table)]
    if isinstance(form, pd.Series | pd.DataFrame):
        return pd.Series(decisions, form.index, name="decision")
    return decisions.to_numpy()
