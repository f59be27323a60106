"""Turns flags that name columns into the library's data arguments."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .job import Job, counted, note
from .messages import Origin
from .options import number

if TYPE_CHECKING:
    import pandas as pd

    from ..files.selection import Selection
    from ..files.sheet import Sheet

#: These may be one number for all the rows.
SHARED = ("trials", "se", "variance", "exposure", "df")
_MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "<na>")


def read_arguments(
    job: Job, path: str, flags: Mapping[str, Sequence[str]], text: Sequence[str] = ()
) -> dict[str, Any]:
    """A Series for each flag with one column, and a DataFrame for each with more.

    `text` names further columns, which the caller will read and which may have no empty cell.
    """
    given = {name: words for name, words in flags.items() if words}
    wanted = [x for name in given for x in spellings(given[name]) if not _constant(name, [x])]
    sheet = job.read(path, [*wanted, *spellings(text), job.options["id"]])
    constants = {
        name: float(words[0])
        for name, words in given.items()
        if _constant(name, words) and not sheet.matches(words[0])
    }
    columns = {name: find_all(sheet, given[name]) for name in given if name not in constants}
    ids = job.id_column(sheet)
    factors = _factors(job, sheet, columns.get("covariates", ()))
    numeric = [
        at for name in columns for at in columns[name] if name != "covariates" or at not in factors
    ]
    rows = job.select(sheet, numeric, [ids, *factors, *find_all(sheet, text)])
    index = rows.index(ids)
    arguments = {}
    for name, positions in columns.items():
        if factors and name == "covariates":
            frame = _with_factors(job, rows, positions, factors).set_axis(index)
        else:
            frame = rows.frame(positions, index)
        arguments[name] = frame if len(positions) > 1 else frame.iloc[:, 0]
        job.origins[name] = Origin(rows, positions)
    return arguments | constants


def _factors(job: Job, sheet: "Sheet", covariates: Sequence[int]) -> list[int]:
    """The covariates that hold only text or are categoricals, and those that `--factors` names."""
    from ..files.numbers import holds_text

    named = [*find_all(sheet, job.options.get("factors", ())), *sheet.categorical]
    return [at for at in covariates if at in named or holds_text(sheet, at)]


def _with_factors(
    job: Job, rows: "Selection", columns: Sequence[int], factors: Sequence[int]
) -> "pd.DataFrame":
    import pandas as pd

    parts = []
    for at in columns:
        if at not in factors:
            parts.append(rows.frame([at]))
            continue
        column = levels(rows.text(at))
        parts.append(column)
        found = sorted(column.unique())
        name = f"Column {column.name!r}"
        note(
            f"{name} is a factor of {counted(len(found), 'level')}, with the baseline {found[0]!r}."
        )
        if doubtful := [level for level in found if level.lower() in _MISSING_WORDS]:
            job.warn(
                f"{name} has {doubtful[0]!r} as a level. If it means missing, empty those cells."
            )
    return pd.concat(parts, axis=1)


def levels(text: "pd.Series") -> "pd.Series":
    """The text, in which spellings that differ only in letter case become the commonest one."""
    counts = text.value_counts().sort_index().sort_values(kind="stable")
    commonest = {name.casefold(): name for name in counts.index}
    for name in counts.index:
        kept = commonest[name.casefold()]
        if name != kept:
            note(f"Column {text.name!r}: read {name!r} as {kept!r}.")
    return text.map({name: commonest[name.casefold()] for name in counts.index})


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
