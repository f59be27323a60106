"""A classifier's output in the forms that users have it, and the classes that go with it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from ...arrays import Array, DataLike
from ...errors import InputError
from ...inputs.classifier import per_class
from ...inputs.proportions import sum_to_one
from ...inputs.values import Values, align, columns_like, read

#: A value or a row for each item: an array, or a pandas object if the items were given as one.
PerItem: TypeAlias = Array | pd.Series | pd.DataFrame

#: The codes of a missing label, and of one that names no class.
_MISSING = -1
_UNKNOWN = -2


@dataclass(frozen=True, eq=False)
class BatchProbabilities:
    """Probabilities with a column per class, and the form in which they were given.

    If they were one column, `single` is the class that it stood for.
    """

    table: Values
    given: DataLike
    single: int | None = None

    @property
    def count(self) -> int:
        return self.table.array.shape[1]

    def named(self, classes: pd.Index) -> "BatchProbabilities":
        """With these classes as its columns. One column goes to a class that it is named after."""
        if self.table.labels[1] is None and len(classes) != self.count:
            raise InputError(
                f"`{self.table.name}` has probabilities for {self.count} classes, but there are "
                f"{len(classes)}: {_listed(classes)}. Give a column for each."
            )
        array = columns_like(self.table, classes, len(classes))
        single = self.single
        if single == 1 and _column_name(self.given) == str(classes[0]):
            array = array[:, ::-1]
            single = 0
        return BatchProbabilities(
            Values(self.table.name, array, (self.table.labels[0], classes)), self.given, single
        )

    def like_column_of(self, single: int | None) -> "BatchProbabilities":
        """Refuse a column without a name, if an earlier one was named after the first class."""
        classes = self.table.index(1)
        if single == 0 and self.single == 1 and _column_name(self.given) != str(classes[1]):
            raise InputError(
                f"`{self.table.name}` is one column that is not named after a class, so it would "
                f"stand for {str(classes[1])!r}, but the other probabilities are for "
                f"{str(classes[0])!r}. Pass it as a Series that is named after its class."
            )
        return self

    def like(self, probabilities: Array) -> PerItem:
        """New probabilities, in the form and with the labels of those given."""
        given = self.given
        if self.single is not None:
            probabilities = probabilities[:, self.single].reshape(np.shape(given))
        elif isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
            columns = read("columns", given.iloc[:1], ndim=(2,)).index(1)
            order = self.table.index(1).get_indexer(columns)
            if np.any(np.diff(order) < 0):
                probabilities = probabilities[:, order]
        if isinstance(given, pd.DataFrame):
            return pd.DataFrame(probabilities, given.index, given.columns, copy=False)
        if isinstance(given, pd.Series):
            return pd.Series(probabilities, given.index, name=given.name)
        return probabilities


def read_output(name: str, value: DataLike) -> BatchProbabilities:
    """A table of probabilities, or one column of them for the second of two classes."""
    table = read(name, value, ndim=(1, 2)).non_negative()
    if table.array.ndim == 1 or table.array.shape[1] == 1:
        table.require(table.array <= 1, "not exceed 1", "Pass probabilities, not scores.")
        p = table.array.ravel()
        return BatchProbabilities(
            Values(name, np.column_stack([1 - p, p]), (table.labels[0], None)), value, 1
        )
    if isinstance(getattr(value, "columns", None), pd.RangeIndex):
        table = replace(table, labels=(table.labels[0], None))
    return BatchProbabilities(sum_to_one(table).distinct_labels(1), value)


def by_class(output: BatchProbabilities, values: Values) -> tuple[BatchProbabilities, Array]:
    """One value for each class, in the order of the columns, which they may name."""
    labels = values.labels[0] if values.labels else None
    if output.single is not None and output.table.labels[1] is None and labels is not None:
        output = output.named(labels.sort_values())
    table, values = per_class(output.table, values)
    return replace(output, table=table), values.array + np.zeros(output.count)


def training_proportions(
    output: BatchProbabilities, train_prior: DataLike
) -> tuple[BatchProbabilities, Array]:
    """`train_prior`. With one column of probabilities, it may be that class's proportion alone."""
    proportions = _with_both_classes(output, read("train_prior", train_prior, ndim=(0, 1)))
    return by_class(output, sum_to_one(proportions.positive()))


def proportion_draws(
    output: BatchProbabilities, test_prior: DataLike
) -> tuple[BatchProbabilities, Array]:
    """`test_prior`, as rows of proportions."""
    if hasattr(test_prior, "dims") and test_prior.ndim > 1:
        test_prior = _draws_as_frame(test_prior)
    proportions = _with_both_classes(output, read("test_prior", test_prior, ndim=(0, 1, 2, 3)))
    rows = proportions.non_negative().array.reshape(-1, proportions.array.shape[-1])
    labels = _names_or_none(proportions.labels[-1], output.table.labels[1])
    output, order = by_class(output, Values("test_prior", np.arange(rows.shape[1]), (labels,)))
    if len(rows) == 1:
        # An error message then names no row.
        rows = rows.squeeze(0)
    rows = sum_to_one(Values("test_prior", rows, (None, None))).array
    return output, np.atleast_2d(rows)[:, order.astype(int)]


def _draws_as_frame(draws: DataLike) -> pd.DataFrame:
    """An xarray of draws, with a row for each draw and a column for each class."""
    over = [dim for dim in draws.dims if dim not in ("chain", "draw", "sample")][-1]
    rows = draws.transpose(..., over).to_numpy().reshape(-1, draws.sizes[over])
    return pd.DataFrame(rows, columns=draws[over].to_numpy())


def _names_or_none(labels: pd.Index | None, classes: pd.Index | None) -> pd.Index | None:
    """An axis's labels. 0, 1, ... are mere positions, unless they are the classes' names."""
    if labels is None or not labels.equals(pd.RangeIndex(len(labels))):
        return labels
    return labels if classes is not None and labels.isin(classes).all() else None


def class_names(classes: DataLike) -> pd.Index:
    """The argument `classes`."""
    if np.ndim(classes) != 1 or len(classes) < 2:
        raise InputError("`classes` must list the classes, in the order of the columns.")
    return read("classes", pd.Series(0, list(classes)), ndim=(1,)).distinct_labels().index()


def label_series(name: str, labels: DataLike) -> pd.Series:
    """Labels of any type, in one dimension."""
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1:
        return labels.iloc[:, 0]
    if isinstance(labels, Mapping) and set(labels) == set(range(len(labels))):
        # Keys that are the items' positions count, not the order in which they were added.
        return pd.Series(labels).sort_index()
    if isinstance(labels, pd.Series | Mapping):
        return pd.Series(labels)
    array = labels if isinstance(labels, np.ndarray) else np.asarray(labels, dtype=object)
    if array.ndim == 0 or array.size != len(array):
        raise InputError(f"`{name}` must hold one label per item, but it has shape {array.shape}.")
    return pd.Series(array.ravel()).infer_objects()


def seen_classes(*labels: pd.Series) -> pd.Index:
    """The distinct labels, sorted as scikit-learn sorts them."""
    distinct = list(dict.fromkeys(x for part in labels for x in part.dropna().unique().tolist()))
    if len(distinct) < 2:
        raise InputError(
            f"The validation labels hold only {distinct}, so a class is missing from the "
            "validation set. Give some items of every class."
        )
    mixed = len({isinstance(label, str) for label in distinct}) > 1
    return class_names(sorted(distinct, key=str if mixed else None))


def class_codes(name: str, labels: DataLike, classes: pd.Index, *, partial: bool = False) -> Values:
    """Each label's position among the classes. If `partial`, a missing one gets −1."""
    series = label_series(name, labels)
    codes, distinct = pd.factorize(series)
    # A column's name is often text where the labels are numbers.
    known = {key: k for k, label in enumerate(classes) for key in (str(label), label)}
    positions = [known.get(x, known.get(_text(x), _UNKNOWN)) for x in distinct]
    # pandas gives a missing label the code −1, which picks the last entry.
    found = np.array([*positions, _MISSING])[codes]
    labelled = isinstance(labels, pd.Series | pd.DataFrame | Mapping)
    result = read(name, pd.Series(found, series.index) if labelled else found, ndim=(1,))
    bad = found == _UNKNOWN if partial else found < 0
    if bad.any():
        at = int(np.argmax(bad))
        problem = "is missing"
        if found[at] == _UNKNOWN:
            problem = f"is the unknown label {series.tolist()[at]!r}"
        raise InputError(
            f"In `{name}`, {result.describe((at,))} {problem}. The classes are {_listed(classes)}; "
            "`classes=` or a DataFrame's columns name them."
        )
    return result


def batch_labels(labels: DataLike, output: BatchProbabilities) -> Array:
    """The class of each item in a batch, or −1. A dict or Series may name just a few items."""
    rows = output.table.index()
    if labels is None or (np.ndim(labels) <= 1 and hasattr(labels, "__len__") and not len(labels)):
        return np.full(len(rows), _MISSING)
    codes = class_codes("labels", labels, output.table.index(1), partial=True)
    one_per_item = len(codes.array) == len(rows) and not isinstance(labels, Mapping)
    if codes.labels[0] is None or one_per_item:
        return align(output.table, codes)[1].array.astype(int)
    named = codes.distinct_labels().index()
    if not rows.is_unique:
        raise InputError(
            "`probabilities` repeats a row label, so `labels` must be a list with every item."
        )
    places = rows.get_indexer(named)
    if (places < 0).any():
        raise InputError(
            f"`labels` names the item {named[places < 0].tolist()[0]!r}, which is not a row of "
            "`probabilities`."
        )
    result = np.full(len(rows), _MISSING)
    result[places] = codes.array
    return result


def batch_ids(name: str, batches: DataLike, items: Values) -> tuple[Array, pd.Index]:
    """Each item's batch as a number, and the batches' ids in sorted order."""
    series = label_series(name, batches)
    codes, ids = pd.factorize(series)
    ids = pd.Index(ids, name=series.name if isinstance(series.name, str) else "batch")
    # Ids of mixed types have no order but that of their text.
    order = np.argsort(ids.map(str) if ids.inferred_type.startswith("mixed") else ids)
    codes = np.append(np.argsort(order), _MISSING)[codes]
    labelled = isinstance(batches, pd.Series | pd.DataFrame | Mapping)
    given = read(name, pd.Series(codes, series.index) if labelled else codes, ndim=(1,))
    blank = [k for k, x in enumerate(ids[order]) if isinstance(x, str) and not x.strip()]
    missing = np.isin(codes, [_MISSING, *blank])
    if missing.any():
        raise given.error(
            "In {it}, the batch id at {at} is missing. Give every item its batch.",
            at=given.describe((int(np.argmax(missing)),)),
        )
    return align(items, given)[1].array.astype(int), ids[order]


def _with_both_classes(output: BatchProbabilities, proportions: Values) -> Values:
    """The proportions. One number is that of the class which a single column stands for."""
    if proportions.array.ndim:
        return proportions
    if output.single is None:
        raise proportions.error("{it} needs a proportion for each class, but it is one number.")
    pair = np.array([1 - proportions.array, proportions.array])
    return Values(proportions.name, pair if output.single else pair[::-1], (None,))


def _column_name(given: DataLike) -> str | None:
    if isinstance(given, pd.DataFrame):
        return None if isinstance(given.columns, pd.RangeIndex) else str(given.columns[0])
    return given.name if isinstance(getattr(given, "name", None), str) else None


def _text(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _listed(classes: pd.Index) -> str:
    return f"{classes[:12].tolist()}{' and more' * (len(classes) > 12)}"
