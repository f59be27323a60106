"""Finds which class each label and each column of probabilities stands for."""

import re
from collections.abc import Sequence

import pandas as pd

from ..errors import InputError
from ..files.selection import Selection
from ..files.sheet import key, listed

#: The single letters y, n, t and f are left out, since they may be the names of classes.
_AS_DIGITS = {"yes": "1", "true": "1", "no": "0", "false": "0"}


def class_key(label: str) -> str:
    """One spelling for a label in any letter case, for 1 and 1.0, and for yes, true and 1."""
    plain = re.sub(r"^(-?\d+)[.,]0+$", r"\1", key(label))
    return _AS_DIGITS.get(plain, plain)


def distinct(labels: pd.Series) -> list[str]:
    """The classes among these labels, each in its commonest spelling, sorted."""
    return sorted({class_key(x): x for x in labels.value_counts().index[::-1]}.values())


def classes_of(columns: Sequence[str], known: Sequence[str]) -> list[str]:
    """The class that each column is named after, as `spam` and `p_spam` are after spam."""
    found = []
    for column in columns:
        parts = _parts_of(column)
        named = [name for name in known if class_key(name) == class_key(column)]
        named = named or [name for name in known if class_key(name) in map(class_key, parts)]
        is_one_score = len(columns) == 1 and sorted(map(class_key, known)) == ["0", "1"]
        if not named and parts and is_one_score:
            named = [max(known, key=class_key)]
        if len(named) != 1 or named[0] in found:
            raise InputError(
                f"The name of the column {column!r} does not say which of the classes "
                f"{listed(known)} it is for. If that class is missing from the validation set, add "
                "some of its items. Otherwise give `--classes` in the columns' order; one column "
                "is for the second of two."
            )
        found.append(named[0])
    if len(found) == 1 and len(known) == 2:
        return [name for name in known if name != found[0]] + found
    return found


def _parts_of(column: str) -> set[str]:
    """Each start and each end of a column's name, in whole words, that may name its class."""
    words = re.split(r"[\s_.:()\[\]=]+", column.strip(" )]"))
    # `not_spam` is not for spam.
    if {"not", "non", "no"} & set(map(key, words[:-1])):
        return set()
    return {"".join(part) for at in range(len(words)) for part in (words[at:], words[: at + 1])}


def spelt(name: str, classes: Sequence[str]) -> str | None:
    """A class's name as `classes` spells it."""
    return name if name in classes else {class_key(x): x for x in classes}.get(class_key(name))


def read_labels(rows: Selection, column: int, classes: Sequence[str]) -> pd.Series:
    """A column of labels as `classes` spells them, with `None` for an empty cell."""
    labels = rows.text(column)
    spellings = {label: spelt(label, classes) for label in labels.unique()}
    if unknown := [label for label, name in spellings.items() if label and name is None]:
        row = rows.kept[(labels == unknown[0]).argmax()]
        raise InputError(
            f"{rows.sheet.cell(row, column)}, is {unknown[0]!r}, which is none of the classes "
            f"{listed(classes)}."
        )
    return labels.astype(object).map(spellings)
