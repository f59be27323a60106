"""Reads the batch and the validation set of `bayes-models shift`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from ..errors import InputError
from ..files.selection import Selection
from ..files.sheet import Sheet, listed
from ..shift.estimate import MOST_CLASSES
from .classes import class_key, classes_of, distinct, read_labels, spelt
from .columns import find_all, levels, spellings
from .job import Job, note
from .messages import Origin
from .options import Numbers, flag

#: Labels that more likely mark a missing value than a class.
_MISSING_LABELS = ("na", "n/a", "#n/a", "nan")


@dataclass(frozen=True, eq=False)
class Batch:
    """The library's `arguments`, and the `columns` of `rows` that the classifier's output is in."""

    rows: Selection
    columns: list[int]
    classes: list[str]
    arguments: dict[str, Any]

    def table(self, job: Job, corrected: pd.DataFrame | pd.Series) -> pa.Table:
        """The file's rows, the id first, with the corrected probabilities for the old ones."""
        sheet = self.rows.sheet
        table = sheet.data.take(self.rows.kept)
        values = corrected.to_numpy().reshape(len(corrected), -1)
        if job.options["predicted"]:
            for name, column in zip(self.classes, values.T, strict=True):
                table = table.append_column(f"p_{name}", pa.array(column))
        else:
            for at, column in zip(self.columns, values.T, strict=True):
                table = table.set_column(at, sheet.names[at], pa.array(column))
        first = job.id_column(sheet)
        return table.select(sorted(range(table.num_columns), key=lambda at: at != first))


def read_batch(job: Job, path: str) -> Batch:
    given = job.options
    words = [given["predicted"]] if given["predicted"] else list(given["probabilities"])
    named = [name.strip() for name in given["classes"].split(",")] if given["classes"] else []
    priors = {k: given[k] for k in ("train_prior", "test_prior", "alpha") if given[k] is not None}
    held = None
    if given["validation"]:
        wanted = [given["label"], given["validation_batches"], *spellings(words)]
        held = job.read(given["validation"], wanted)
    known = named or _implied_classes(job, held, priors)
    if held is None and len(known) == 1:
        raise InputError(f"Only the class {known[0]!r} is named. Name every class.")
    if not (words or known):
        raise InputError(
            "Name the columns of probabilities with `--probabilities ham,spam`, or with "
            "`--train-prior ham=0.6,spam=0.4`."
        )

    sheet = job.read(path, [*(spellings(words) or known), given["id"], given["known"], given["by"]])
    columns = find_all(sheet, words) if words else _named_after(sheet, known)
    if not (words or named):
        columns = sorted(columns)
    headers = [sheet.names[at] for at in columns]
    classes = known if given["predicted"] else _classes_of_columns(headers, known, bool(named))
    _require_one_order(priors, classes)

    rows, arguments = _select(job, sheet, columns, job.id_column(sheet), "by")
    arguments["probabilities"] = _output(job, rows, columns, classes, "probabilities")
    arguments |= {name: _by_class(name, value, classes) for name, value in priors.items()}
    if held is not None:
        arguments |= _validation_arguments(job, held, headers, classes)
    if given["known"]:
        arguments["labels"] = read_labels(rows, sheet.find(given["known"]), classes)
    return Batch(rows, columns, classes, arguments)


def _implied_classes(job: Job, held: Sheet | None, priors: Mapping[str, Numbers]) -> list[str]:
    """The validation set's labels, or else the names in the first prior that has any."""
    if held is not None:
        return _classes_in(held, held.find(job.options["label"]))
    return next((list(prior) for prior in priors.values() if isinstance(prior, dict)), [])


def _classes_of_columns(headers: list[str], known: list[str], in_order: bool) -> list[str]:
    """The classes in the order of the columns of probabilities. One column is for the second."""
    if known:
        classes = known if in_order else classes_of(headers, known)
    else:
        classes = headers if len(headers) > 1 else [f"not {headers[0]}", *headers]
    if len(classes) != max(len(headers), 2):
        raise InputError(f"There are {len(headers)} columns for the classes {listed(classes)}.")
    meant = classes[-len(headers) :]
    if meant != headers:
        pairs = (f"{header!r} for {name!r}" for header, name in zip(headers, meant, strict=True))
        note(f"Taking the probabilities in {', '.join(pairs)}.")
    return classes


def _select(
    job: Job, sheet: Sheet, columns: list[int], text: int | None, batches: str
) -> tuple[Selection, dict[str, object]]:
    """The complete rows, and their batches as the argument `batches` if that flag was given.

    `columns` hold the classifier's output, and `text` is a further column that must be filled.
    """
    named = [sheet.find(job.options[batches])] if job.options[batches] else []
    if job.options["predicted"]:
        rows = job.select(sheet, [], [*columns, text, *named])
    else:
        rows = job.select(sheet, columns, [text, *named])
    if not named:
        return rows, {}
    job.origins[batches] = Origin(rows, named)
    return rows, {batches: _ids(rows, named[0])}


def _output(
    job: Job, rows: Selection, columns: list[int], classes: list[str], argument: str
) -> pd.DataFrame | pd.Series:
    """The classifier's predicted labels or its probabilities, for the library's `argument`."""
    job.origins[argument] = Origin(rows, columns)
    if job.options["predicted"]:
        return read_labels(rows, columns[0], classes)
    frame = rows.frame(columns).set_axis(classes[-len(columns) :], axis=1)
    return frame if len(columns) > 1 else frame.iloc[:, 0]


def _validation_arguments(
    job: Job, held: Sheet, headers: list[str], classes: list[str]
) -> dict[str, object]:
    columns = [held.find(name) for name in headers]
    label = held.find(job.options["label"])
    rows, arguments = _select(job, held, columns, label, "validation_batches")
    truth = read_labels(rows, label, classes)
    return arguments | {
        "validation": (_output(job, rows, columns, classes, "validation[0]"), truth)
    }


def read_costs(costs: Numbers | None, classes: list[str]) -> object:
    """`--costs`, by the classes' names. Without names, the order is that of the classes."""
    if isinstance(costs, float):
        return dict.fromkeys(classes, costs)
    return _by_class("costs", costs, classes) if isinstance(costs, dict) else costs


def _ids(rows: Selection, column: int) -> pd.Series:
    """Batches' names. Whole numbers sort as numbers."""
    names = levels(rows.text(column))
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names.unique())
    return names.astype("int64") if whole else names


def _classes_in(sheet: Sheet, column: int) -> list[str]:
    labels: pd.Series = sheet.text(column).to_pandas()
    classes = [name for name in distinct(labels) if name]
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"Column {sheet.names[column]!r} of {sheet.source} has {len(classes):,} different "
            f"labels, and the limit is {MOST_CLASSES} classes."
        )
    # NA may be a class, but then it has a column.
    for name in classes:
        if name.lower() in _MISSING_LABELS and not sheet.matches(name):
            raise InputError(
                f"{sheet.cell(int((labels == name).argmax()), column)}, is {name!r}. If that means "
                "missing, empty the cell; if it is a class, list the classes with `--classes`."
            )
    return classes


def _named_after(sheet: Sheet, classes: list[str]) -> list[int]:
    keys = [class_key(name) for name in sheet.names]
    found = {
        name: sheet.matches(name) or [at for at, k in enumerate(keys) if k == class_key(name)]
        for name in classes
    }
    if absent := [name for name in classes if not found[name]]:
        raise InputError(
            f"{sheet.source} has no column for the class {absent[0]!r}. Its columns are "
            f"{listed(sheet.names)}. List those of probabilities with `--probabilities`; for two "
            "classes, one is enough."
        )
    return [sheet.find(sheet.names[found[name][0]]) for name in classes]


def _require_one_order(priors: Mapping[str, Numbers], classes: list[str]) -> None:
    """A list follows the columns, which would surprise beside names typed in another order."""
    orders = [[spelt(x, classes) for x in v] for v in priors.values() if isinstance(v, dict)]
    lists = [name for name, value in priors.items() if isinstance(value, list)]
    if lists and any(order != classes for order in orders):
        raise InputError(f"The order of {flag(lists[0])} is in doubt. Name its classes too.")


def _by_class(name: str, value: Numbers, classes: list[str]) -> object:
    if isinstance(value, list) and len(value) == len(classes):
        return dict(zip(classes, value, strict=True))
    if not isinstance(value, dict):
        return value
    result = {spelt(label, classes): number for label, number in value.items()}
    if set(result) != set(classes) or len(result) < len(value):
        raise InputError(
            f"{flag(name)} names {listed(list(value))}, but the classes are {listed(classes)}."
        )
    return result
