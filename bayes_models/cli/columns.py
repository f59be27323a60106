"""Turns flags that name columns into the library's data arguments."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .job import Job
from .messages import Origin
from .options import number

if TYPE_CHECKING:
    from ..files.sheet import Sheet

#: These may be one number for all the rows.
SHARED = ("trials", "se", "exposure")


def read_arguments(job: Job, path: str, flags: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """A Series for each flag with one column, and a DataFrame for each with more."""
    given = {name: words for name, words in flags.items() if words}
    wanted = [x for name in given for x in spellings(given[name]) if not _constant(name, [x])]
    sheet = job.read(path, [*wanted, job.options["id"]])
    constants = {
        name: float(words[0])
        for name, words in given.items()
        if _constant(name, words) and not sheet.matches(words[0])
    }
    columns = {name: find_all(sheet, given[name]) for name in given if name not in constants}
    ids = job.id_column(sheet)
    rows = job.select(sheet, [at for positions in columns.values() for at in positions], [ids])
    index, arguments = rows.index(ids), {}
    for name, positions in columns.items():
        frame = rows.frame(positions, index)
        arguments[name] = frame if len(positions) > 1 else frame.iloc[:, 0]
        job.origins[name] = Origin(rows, positions)
    return arguments | constants


def spellings(words: Sequence[str]) -> list[str]:
    """Every name that these words might mean."""
    return [name for word in words for name in (word, *word.split(","))]


def find_all(sheet: "Sheet", words: Sequence[str]) -> list[int]:
    """The columns that each word names: whole, or else split at its commas."""
    names = [x for word in words for x in ([word] if sheet.matches(word) else word.split(","))]
    columns = [sheet.find(name) for name in names]
    if len(set(columns)) < len(columns):
        raise InputError(f"A column is named twice in {', '.join(names)}.")
    return columns


def _constant(name: str, words: Sequence[str]) -> bool:
    return name in SHARED and len(words) == 1 and number(words[0]) is not None
