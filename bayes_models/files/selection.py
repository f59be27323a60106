"""The columns of a sheet that a command uses, in the rows where none of them is missing."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ..arrays import Array
from ..errors import BayesModelsWarning, InputError
from .numbers import read_numbers
from .sheet import Sheet

_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|sum|average|mean|all|overall)( ?\(.*\))?:?")
_REMEDY = "Delete it, or give `--keep-last-row` if it is data."
#: A row equals the sum of those above if it is this close, relative to that sum. It allows for
#: the rounding of the addition, and not for that of the cells.
_SUM_TOLERANCE = 1e-9
#: Among a few counts below this, a last one that equals the sum comes about by chance.
_SMALL_COUNT = 10
#: So few numbers, such as 10, 20 and 30, are as likely to be data as to end in a total.
_FEW_NUMBERS = 3


@dataclass(frozen=True, eq=False)
class Selection:
    """`kept` holds the rows' positions in the sheet."""

    sheet: Sheet
    kept: Array
    numbers: dict[int, Array]

    @property
    def dropped(self) -> int:
        return len(self.sheet.rows) - len(self.kept)

    def text(self, column: int) -> pd.Series:
        return self.sheet.text(column).take(self.kept).to_pandas().rename(self.sheet.names[column])

    def index(self, column: int | None) -> pd.Index:
        """A column's ids as typed, or else each row's place in the table, counted from 1."""
        return (
            pd.Index(self.kept + 1, name="group") if column is None else pd.Index(self.text(column))
        )

    def frame(self, columns: Sequence[int], index: pd.Index | None = None) -> pd.DataFrame:
        values = np.column_stack([self.numbers[at] for at in columns])
        return pd.DataFrame(values, index, [self.sheet.names[at] for at in columns], copy=False)


def select(
    sheet: Sheet,
    numeric: Sequence[int],
    textual: Sequence[int] = (),
    *,
    decimal: str | None,
    drop_missing: bool,
    keep_last_row: bool = False,
) -> Selection:
    """Text is missing only where it is empty, so that NA can be an id."""
    numbers = read_numbers(sheet, numeric, decimal)
    gaps = {at: np.isnan(values) for at, values in numbers.items()}
    for at in textual:
        gaps[at] = gaps.get(at, False) | pc.equal(sheet.text(at), "").to_numpy()
    incomplete = np.any(list(gaps.values()), axis=0)
    if incomplete.all() or (incomplete.any() and not drop_missing):
        row = int(np.argmax(incomplete))
        count = int(incomplete.sum())
        column = min(at for at in gaps if gaps[at][row])
        remedy = (
            "Every row has a missing value."
            if incomplete.all()
            else f"Fill it in, or give `--drop-missing` to leave out the {count:,} "
            f"row{'s' * (count > 1)} with a missing value."
        )
        raise InputError(f"{sheet.cell(row, column)}, is missing. {remedy}")
    kept = np.flatnonzero(~incomplete)
    rows = Selection(sheet, kept, {at: values[kept] for at, values in numbers.items()})
    if len(kept) > 1 and not keep_last_row:
        _refuse_named_total(rows)
        _check_for_sums(rows)
    return rows


def _refuse_named_total(rows: Selection) -> None:
    """A last row that sums up the others would pass for one more observation."""
    sheet = rows.sheet
    last = int(rows.kept[-1])
    for at, column in enumerate(sheet.data.columns):
        word = str(column[last].as_py()).strip()
        if _SUMMARY.fullmatch(word) and pc.sum(pc.equal(sheet.text(at), word)).as_py() == 1:
            raise InputError(
                f"{sheet.cell(last, at)}, says {word!r}, so that row seems to sum up the others. "
                f"{_REMEDY}"
            )


def _check_for_sums(rows: Selection) -> None:
    """The same for a last row that no word marks, but whose numbers are the others' sums."""
    columns = [x for x in rows.numbers.values() if np.isfinite(x).all()]
    summed = [x for x in columns if np.isclose(x[-1], x[:-1].sum(), rtol=_SUM_TOLERANCE, atol=0)]
    telling = [x for x in summed if np.count_nonzero(x) > 2 and x[-1] not in range(_SMALL_COUNT)]
    if not telling or (len(summed) < len(columns) and len(telling) < 2):
        return
    problem = (
        f"{rows.sheet.source}, row {rows.sheet.rows[rows.kept[-1]]}, is the sum of the rows above"
    )
    if sum(map(np.count_nonzero, summed)) > _FEW_NUMBERS:
        raise InputError(f"{problem}, so it seems to be a total. {_REMEDY}")
    message = f"{problem}, and was read as data. If it is a total, delete it."
    warnings.warn(message, BayesModelsWarning, stacklevel=2)
