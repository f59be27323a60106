"""Finds the columns of an experiment's file that name days or segments."""

import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from ..decisions.arm_rows import ArmRows
from ..files.numbers import FALSE, MISSING, TRUE
from ..files.selection import Selection

_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2})"
_NUMBER = r"\W*\d[\d.,\s]*(?:[eE][-+]?\d+)?\W*"
_TIME_NAME = re.compile(
    r"(?i)(?!.*per[ _])(.*[ _])?(day|date|week|month|hour|period|phase)([ _]?(no|number|index|id))?"
)
_SEGMENT_NAME = re.compile(r"(?i)(segment|stratum|cohort|site|region|country)([ _]?id)?")
#: A column groups the rows only if its values that occur in several arms hold this much of them.
_SHARED_ROWS = 0.25
#: A table of totals may lack a row or two, so only this many of its groups need be even.
_EVEN_GROUPS = 0.8
#: Rows with this many trials or events, at the median, are taken for groups of users.
_GROUP_SIZE = 20
#: A small count, such as refunds, may by chance take each of fewer values than this equally often.
_LEAST_PERIODS = 5
#: A column's kind is judged from this many of its distinct values.
_SAMPLE = 1000


@dataclass(frozen=True, eq=False)
class Grouping:
    """A column that sorts the rows into groups. `codes` holds each row's position in `levels`.

    It is `crossed` if the arms have equally many rows in each group, as in a table of daily totals.
    """

    name: str
    codes: Array
    levels: pd.Series
    is_time: bool
    crossed: bool

    def times(self) -> list[Array]:
        """Each reading of the levels as a number that grows with time, for every row."""
        if not (self.is_time or self.crossed):
            return []
        readings = [self.levels.str.extract(r"(\d+)")[0].astype(float).to_numpy()]
        with warnings.catch_warnings(action="ignore"):
            for dayfirst in (False, True):
                dates = pd.to_datetime(self.levels, errors="coerce", dayfirst=dayfirst, utc=True)
                readings.append(dates.rank().to_numpy())
        return [reading[self.codes] for reading in readings]


def group_labels(selection: Selection, column: int) -> pd.Series:
    """A column's text. Timestamps, most of which are distinct, become their dates."""
    text = selection.text(column)
    sample = text.head(_SAMPLE)
    filled = sample[~sample.str.lower().isin(MISSING)]
    are_stamps = len(filled) and filled.str.fullmatch(rf"{_DATE}[T ]\d\d?:.*").all()
    if are_stamps and text.nunique() > len(text) / 2:
        return text.str.replace(r"[T ].*", "", regex=True)
    return text


def find_groupings(selection: Selection, rows: ArmRows, used: Collection[int]) -> list[Grouping]:
    """The other columns that may have been fixed before a user met an arm, with times first.

    Other metrics differ between the arms for good reason. So numbers count only if they look like
    days or segments, and answers of yes or no only in a table of totals.
    """
    groupings = (
        _grouping(name, group_labels(selection, column), rows)
        for column, name in enumerate(selection.sheet.names)
        if column not in used
    )
    return sorted(filter(None, groupings), key=lambda grouping: not grouping.is_time)


def are_totals(rows: ArmRows, groupings: list[Grouping]) -> bool:
    """Whether each row stands for many users, as opposed to one user with several trials."""
    counts = rows.totals if rows.metric == "counts" else rows.sizes
    ones = np.ones(len(counts))
    return bool(
        len(counts) == len(rows.names)
        or np.median(counts) >= _GROUP_SIZE
        or any(g.crossed and rows.sums(ones, g.codes).max() == 1 for g in groupings)
    )


def _grouping(name: str, labels: pd.Series, rows: ArmRows) -> Grouping | None:
    codes, distinct = pd.factorize(labels)
    levels = pd.Series(distinct)
    if len(levels) < 2 or _records_the_outcome(levels, codes, rows):
        return None
    sample = levels.head(_SAMPLE).str.lower()
    sample = sample[~sample.isin(MISSING)]
    is_time = bool(_TIME_NAME.fullmatch(name) or (len(sample) and sample.str.match(_DATE).all()))
    if not is_time and len(distinct) == len(labels):
        return None

    table = rows.sums(np.ones(len(codes)), codes)
    shared = table[np.count_nonzero(table, axis=1) > 1]
    even = np.all((shared == 0) | (shared == shared.max(axis=1, keepdims=True)), axis=1)
    crossed = len(shared) > 1 and bool(even.mean() >= _EVEN_GROUPS)
    grouping = Grouping(name, codes, levels, is_time, crossed)
    if is_time:
        return grouping
    if shared.sum() < _SHARED_ROWS * len(codes):
        return None
    if _SEGMENT_NAME.fullmatch(name):
        return grouping
    if sample.isin([*TRUE, *FALSE]).all():
        return grouping if crossed else None
    if sample.str.fullmatch(_NUMBER).all():
        return grouping if _count_off_groups(grouping, table) else None
    return grouping


def _records_the_outcome(levels: pd.Series, codes: Array, rows: ArmRows) -> bool:
    """Whether a column is empty just where the metric is zero, as the date of a purchase is."""
    has_nothing = rows.totals == 0
    # The first such row rules most columns out, without reading all of their levels.
    if not has_nothing.any() or levels[codes[has_nothing.argmax()]].lower() not in MISSING:
        return False
    is_empty = levels.str.lower().isin(MISSING).to_numpy()[codes]
    return np.array_equal(is_empty, has_nothing)


def _count_off_groups(grouping: Grouping, table: Array) -> bool:
    """Whether these numbers count off days or segments. `table` has each one's rows in each arm."""
    if not grouping.levels.str.fullmatch(r"\d{1,9}").all():
        return False
    numbers = grouping.levels.astype(int).to_numpy()
    if np.ptp(numbers) + 1 != len(numbers):
        return False
    in_order = np.all(np.diff(numbers[grouping.codes]) >= 0)
    ran_throughout = np.ptp(table, axis=0) == 0
    one_arm_did = ran_throughout.any() and len(numbers) >= _LEAST_PERIODS
    return bool(in_order or ran_throughout.all() or (grouping.crossed and one_arm_did))
