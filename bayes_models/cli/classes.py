"""Finds which class each label and each column of probabilities stands for."""

import re
from collections.abc import Sequence

import pandas as pd

from ..errors import InputError
from ..files.numbers import FALSE, TRUE
from ..files.selection import Selection
from ..files.sheet import key, listed


def class_key(label: str) -> str:
    """One spelling for a label in any letter case, for 1 and 1.0, and for yes, true and 1."""
    plain = re.sub(r"^(-?\d+)[.,]0+$", r"\1", key(label))
    return "1" if plain in TRUE[::2] else "0" if plain in FALSE[::2] else plain


def distinct(labels: pd.Series) -> list[str]:
    """The classes among these labels, each in its commonest spelling, sorted."""
    return sorted({class_key(x): x for x in labels.value_counts().index[::-1]}.values())


def classes_of(columns: Sequence[str], known: Sequence[str]) -> list[str]:
    """The class that each column is named after, as `spam` and `p_spam` are after spam."""
    found = []
    for column in columns:
        words = re.split(r"[\s_.:()\[\]=]+", column.strip(" )]"))
        parts = {"".join(p) for at in range(len(words)) for p in (words[at:], words[: at + 1])}
        # `not_spam` is not for spam.
        parts = set() if {"not", "non", "no"} & set(map(key, words[:-1])) else parts
        named = [name for name in known if class_key(name) == class_key(column)] or [
            name for name in known if class_key(name) in map(class_key, parts)
        ]
        if (
            not named
            and parts
            and len(columns) == 1
            and sorted(map(class_key, known)) == ["0", "1"]
        ):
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
