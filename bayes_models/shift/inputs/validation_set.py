"""A batch together with the labelled items that show what the classifier does."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...arrays import Array, DataLike
from ...errors import InputError, Message
from ...inputs.values import Values, align
from .batch import (
    BatchProbabilities,
    batch_ids,
    class_codes,
    label_series,
    read_output,
    seen_classes,
)

_NAME = "validation[0]"


@dataclass(frozen=True, eq=False)
class Validated:
    """The batch, and the validation items' probabilities and classes, with columns in one order.

    If `hard`, every probability is 0 or 1: the classifier gave labels, or its scores saturated.
    `only_labels` says that it was surely labels.
    """

    batch: BatchProbabilities
    probabilities: Array
    labels: Array
    hard: bool
    only_labels: bool
    #: Each validation item's batch, numbered from 0.
    batches: Array | None


def validated(
    probabilities: DataLike,
    validation: DataLike,
    classes: pd.Index | None,
    batches: DataLike = None,
) -> Validated:
    """Check a batch and its `validation`."""
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise InputError(
            "`validation` must be a pair: the held-out probabilities, and their labels."
        )
    predictions, truth = validation
    series = label_series("validation[1]", truth)
    as_labels = are_labels(predictions, series) and are_labels(probabilities, series)
    if as_labels:
        classes = seen_classes(series) if classes is None else classes
        batch = read_labels("probabilities", probabilities, classes)
        held = read_labels(_NAME, predictions, classes)
    else:
        batch, held, classes = _read_probabilities(probabilities, predictions, series, classes)

    table, codes = align(held.table, class_codes("validation[1]", truth, classes))
    labels = codes.array.astype(int)
    counts = np.bincount(labels, minlength=len(classes))
    if not counts.all():
        raise InputError(
            f"The class {classes.tolist()[np.argmin(counts)]!r} is missing from the validation "
            "set. Give some items of every class."
        )
    hard = all(
        np.all(part.max(axis=1) == 1) and np.count_nonzero(part) == len(part)
        for part in (table.array, batch.table.array)
    )
    only_labels = as_labels and not _could_be_probabilities(probabilities)
    return Validated(
        batch, table.array, labels, hard, only_labels, validation_batches(batches, table)
    )


def _read_probabilities(
    probabilities: DataLike, predictions: DataLike, truth: pd.Series, classes: pd.Index | None
) -> tuple[BatchProbabilities, BatchProbabilities, pd.Index]:
    """The output on the batch and on the validation set, and the classes that they share.

    The classes are those given, or else the columns of either output, or else the true labels.
    """
    batch = read_output("probabilities", probabilities)
    held = read_output(_NAME, predictions)
    if batch.count != held.count:
        raise InputError(
            f"`probabilities` covers {batch.count} classes, and `{_NAME}` {held.count}. Both "
            "must come from one classifier."
        )
    if classes is None:
        classes = batch.table.labels[1]
    if classes is None:
        classes = held.table.labels[1]
    if classes is None:
        classes = _from_labels(truth, batch.count)
    batch = batch.named(classes)
    held = held.named(classes)
    return batch.like_column_of(held.single), held.like_column_of(batch.single), classes


def validation_batches(batches: DataLike, items: Values) -> Array | None:
    """The argument of that name, as numbers."""
    if batches is None:
        return None
    codes, ids = batch_ids("validation_batches", batches, items)
    if len(ids) < 2:
        template = (
            "{validation_batches} names only one batch, {name}, which cannot show how batches "
            "differ. Give at least two, and better twenty."
        )
        raise InputError(Message(template, name=repr(ids.tolist()[0])))
    return codes


def without_validation(
    probabilities: DataLike, classes: pd.Index | None, labels: pd.Series | None
) -> BatchProbabilities:
    """A batch alone. If nothing else names the classes, some known `labels` may."""
    if (
        labels is not None
        and are_labels(probabilities, labels)
        and not _could_be_probabilities(probabilities)
    ):
        predicted = label_series("probabilities", probabilities)
        classes = seen_classes(labels, predicted) if classes is None else classes
        return read_labels("probabilities", probabilities, classes)
    output = read_output("probabilities", probabilities)
    if classes is None and labels is not None and output.table.labels[1] is None:
        seen = labels.dropna().unique().tolist()
        if len(seen) == output.count and set(seen) != set(range(output.count)):
            classes = seen_classes(labels)
    return output if classes is None else output.named(classes)


def read_labels(name: str, predicted: DataLike, classes: pd.Index) -> BatchProbabilities:
    """Predicted labels. Their corrected probabilities come back as a table."""
    codes = class_codes(name, predicted, classes)
    table = Values(name, np.eye(len(classes))[codes.array.astype(int)], (codes.labels[0], classes))
    form = pd.DataFrame(index=label_series(name, predicted).index, columns=classes, dtype=bool)
    return BatchProbabilities(table, form)


def is_column(value: DataLike) -> bool:
    """Whether this has one entry per item."""
    first = next(iter(value), None) if isinstance(value, list | tuple) else None
    return np.ndim(first) == 0 if first is not None else np.shape(value)[1:] in ((), (1,))


def are_labels(predictions: DataLike, truth: pd.Series) -> bool:
    """Whether this is a column of labels. Floats are, if each is one of the true labels."""
    if not is_column(predictions) or not np.ndim(predictions):
        return False
    values = label_series("probabilities", predictions).dropna()
    if not pd.api.types.is_float_dtype(values):
        return True
    return bool(values.isin(truth.dropna().unique()).all())


def _could_be_probabilities(column: DataLike) -> bool:
    values = label_series("probabilities", column)
    return pd.api.types.is_float_dtype(values) and bool(values.between(0, 1).all())


def _from_labels(labels: pd.Series, count: int) -> pd.Index:
    classes = seen_classes(labels)
    if len(classes) != count:
        problem = (
            "a class is missing from the validation set"
            if len(classes) < count
            else "one is an unknown label"
        )
        raise InputError(
            f"The probabilities cover {count} classes, but the validation labels hold "
            f"{len(classes)}, {classes[:12].tolist()}: {problem}. `classes=` names the columns."
        )
    return classes
