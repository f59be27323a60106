"""A classifier's output on unlabelled items, and the class proportions that go with it."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import DataLike
from ..errors import InputError, Message
from .proportions import sum_to_one
from .values import Values, align, columns_like, read


@dataclass(frozen=True)
class ClassifierOutput:
    """A row per item and a column per class: probabilities, or else log-likelihoods."""

    table: Values
    train_prior: Values | None
    alpha: Values


def classifier_output(
    probabilities: DataLike, train_prior: DataLike, log_likelihoods: DataLike, alpha: DataLike
) -> ClassifierOutput:
    """Check the arguments of `prior_shift`."""
    if (probabilities is None) == (log_likelihoods is None):
        raise InputError(
            Message("Give either {probabilities} (with {train_prior}) or {log_likelihoods}.")
        )
    if log_likelihoods is not None:
        if train_prior is not None:
            raise InputError(
                Message(
                    "{log_likelihoods} do not depend on class proportions. Leave {train_prior} out."
                )
            )
        table = _log_likelihoods(log_likelihoods)
        proportions = None
    elif train_prior is None:
        raise InputError(
            Message("{probabilities} need {train_prior}: the class proportions in training.")
        )
    else:
        table = sum_to_one(_class_table("probabilities", probabilities).non_negative())
        table, proportions = per_class(
            table, sum_to_one(read("train_prior", train_prior, ndim=(1,)).positive())
        )
    table, prior = per_class(table, read("alpha", alpha, ndim=(0, 1)).positive())
    return ClassifierOutput(table.distinct_labels(1), proportions, prior)


def _class_table(name: str, value: DataLike) -> Values:
    table = read(name, value, ndim=(1, 2))
    if table.array.ndim == 1 or table.array.shape[1] < 2:
        raise table.error(
            "{it} needs a row per item and a column for each of at least two classes, but it has "
            "shape {shape}.",
            shape=table.array.shape,
        )
    return table


def _log_likelihoods(value: DataLike) -> Values:
    table = _class_table("log_likelihoods", value)
    table.require(table.array < np.inf, "be finite or -inf", "Correct or remove that row.")
    possible = np.isfinite(table.array.max(axis=1, keepdims=True))
    return table.require(possible, "have a finite value in each row", "Correct or remove that row.")


def per_class(table: Values, values: Values) -> tuple[Values, Values]:
    """Match one value per class to a table's columns."""
    labels = values.labels[0] if values.labels else None
    if table.labels[1] is None and labels is not None and not labels.is_monotonic_increasing:
        # Classifiers sort their columns; `value_counts` sorts by frequency.
        raise InputError(
            f"The columns of `{table.name}` have no names, and `{values.name}` lists the classes "
            f"unsorted: {labels[:12].tolist()}. If the columns are in sorted order, as most "
            f"classifiers give them, sort `{values.name}` too, with `sort_index()` for a Series. "
            f"Otherwise pass `{table.name}` as a DataFrame, whose columns name the classes."
        )
    return align(table, values, axis=1)


def confusion_data(
    counts: DataLike, confusion: DataLike, alpha: DataLike
) -> tuple[Values, Values, Values]:
    """Check the arguments of `prior_shift_confusion`, and put the classes in one order."""
    table = read("confusion", confusion, ndim=(2,)).counts()
    size = len(table.array)
    if table.array.shape != (size, size) or size < 2:
        raise table.error(
            "{it} needs a row and a column for each of at least two classes, but it has shape "
            "{shape}.",
            shape=table.array.shape,
        )
    classes = table.distinct_labels().labels[0]
    table = Values("confusion", columns_like(table, classes, size), (classes, classes))
    table, batch = per_class(table, read("counts", counts, ndim=(1,)).counts())
    table, prior = per_class(table, read("alpha", alpha, ndim=(0, 1)).positive())
    labels = table.distinct_labels(1).labels[1]
    return replace(batch, labels=(labels,)), replace(table, labels=(labels, labels)), prior
