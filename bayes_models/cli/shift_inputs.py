"""Reads the batch and the validation set of `bayes-models shift`."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from ..errors import InputError
from ..files.numbers import MISSING
from ..files.selection import Selection
from ..files.sheet import Sheet, listed
from ..shift.estimate import MOST_CLASSES
from .classes import class_key, classes_of, distinct, read_labels, spelt
from .columns import find_all, levels, spellings
from .job import Job, note
from .messages import Origin
from .options import flag


@dataclass(frozen=True, eq=False)
class Batch:
    """The library's `arguments`, and the `columns` of `rows` that the classifier's output is in."""

    rows: Selection
    columns: list[int]
    classes: list[str]
    arguments: dict[str, Any]

    def table(self, job: Job, corrected: Any) -> pa.Table:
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
    known = named or next((list(v) for v in priors.values() if isinstance(v, dict)), [])
    if not given["validation"] and len(known) == 1:
        raise InputError(f"Only the class {known[0]!r} is named. Name every class.")
    held = None
    if given["validation"]:
        held = job.read(
            given["validation"], [given["label"], given["validation_batches"], *spellings(words)]
        )
        known = named or _classes_in(held, held.find(given["label"]))
    if not (words or known):
        raise InputError(
            "Name the columns of probabilities with `--probabilities ham,spam`, or with "
            "`--train-prior ham=0.6,spam=0.4`."
        )

    sheet = job.read(path, [*(spellings(words) or known), given["id"], given["known"], given["by"]])
    columns = find_all(sheet, words) if words else _named_after(sheet, known)
    columns = columns if words or named else sorted(columns)
    headers = [sheet.names[at] for at in columns]
    if named or given["predicted"]:
        classes = known
    else:
        classes = classes_of(headers, known) if known else headers
        classes = classes if len(headers) > 1 or known else [f"not {headers[0]}", *headers]
    if not given["predicted"] and len(classes) != max(len(columns), 2):
        raise InputError(f"There are {len(columns)} columns for the classes {listed(classes)}.")

    if not given["predicted"] and (meant := classes[-len(columns) :]) != headers:
        pairs = (f"{header!r} for {name!r}" for header, name in zip(headers, meant, strict=True))
        note(f"Taking the probabilities in {', '.join(pairs)}.")
    _require_one_order(priors, classes)

    def output(rows: Selection, positions: list[int], argument: str) -> Any:
        job.origins[argument] = Origin(rows, positions)
        if given["predicted"]:
            return read_labels(rows, positions[0], classes)
        frame = rows.frame(positions).set_axis(classes[-len(positions) :], axis=1)
        return frame if len(positions) > 1 else frame.iloc[:, 0]

    arguments = {}

    def select(sheet: Sheet, positions: list[int], text: int | None, batches: str) -> Selection:
        """The rows, whose batches, if a flag names them, become the argument of that name."""
        named = [sheet.find(given[batches])] if given[batches] else []
        texts = [text, *named]
        rows = job.select(
            sheet, *(([], [*positions, *texts]) if given["predicted"] else (positions, texts))
        )
        if named:
            arguments[batches], job.origins[batches] = _ids(rows, named[0]), Origin(rows, named)
        return rows

    rows = select(sheet, columns, job.id_column(sheet), "by")
    arguments["probabilities"] = output(rows, columns, "probabilities")
    arguments |= {name: _by_class(name, value, classes) for name, value in priors.items()}
    if held is not None:
        positions, label = [held.find(name) for name in headers], held.find(given["label"])
        checked = select(held, positions, label, "validation_batches")
        truth = read_labels(checked, label, classes)
        arguments["validation"] = output(checked, positions, "validation[0]"), truth
    if given["known"]:
        arguments["labels"] = read_labels(rows, sheet.find(given["known"]), classes)
    return Batch(rows, columns, classes, arguments)


def read_costs(costs: Any, classes: list[str]) -> Any:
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
        if name.lower() in MISSING[1:5] and not sheet.matches(name):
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


def _require_one_order(priors: dict[str, Any], classes: list[str]) -> None:
    """A list follows the columns, which would surprise beside names typed in another order."""
    orders = [[spelt(x, classes) for x in v] for v in priors.values() if isinstance(v, dict)]
    lists = [name for name, value in priors.items() if isinstance(value, list)]
    if lists and any(order != classes for order in orders):
        raise InputError(f"The order of {flag(lists[0])} is in doubt. Name its classes too.")


def _by_class(name: str, value: Any, classes: list[str]) -> Any:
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
