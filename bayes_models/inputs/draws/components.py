"""Matches the components of a variable's draws with the reference's, along one axis."""

from collections.abc import Collection

import pandas as pd

#: The name of an index whose numbers are known to be positions, and not labels.
POSITIONS = "__positions__"
#: The name of an index that holds the coordinates of a dim, and not a table's column names.
COORDINATES = "__coordinates__"


def first_number(labels: Collection[object]) -> int | None:
    """0 or 1, if the labels are the whole numbers from there on, in any order."""
    texts = set(map(str, labels))
    return next((k for k in (0, 1) if texts == set(map(str, range(k, k + len(labels))))), None)


def numbered(labels: pd.Index) -> pd.Index:
    """Labels that count the components in order, from 0 or from 1, as a range."""
    for first in (0, 1):
        counted = pd.RangeIndex(first, first + len(labels))
        if list(map(str, labels)) == list(map(str, counted)):
            return counted
    return labels.rename(None)


def matches(found: pd.Index, wanted: pd.Index) -> list[list[int]]:
    """The places in `found` of the wanted components, under each reading, the likeliest first.

    Numbers such as 3, 1, 2 may be labels or positions. The list is empty if nothing fits.
    """
    place = {str(label): at for at, label in enumerate(found)}
    if not len(found) == len(place) == len(wanted):
        return []
    first = first_number(found)
    as_stored = [list(range(len(found)))]
    texts = list(map(str, wanted))
    by_label = [[place[text] for text in texts]] if place.keys() == set(texts) else []
    by_number = [] if first is None else [[place[str(first + k)] for k in range(len(found))]]

    if found.name == POSITIONS:
        return by_number
    if isinstance(wanted, pd.RangeIndex):
        # A reference without labels has only its order to offer.
        if found.name == COORDINATES and wanted.name == POSITIONS:
            return as_stored + by_number
        labelled = found.name == COORDINATES or not all(text.isdecimal() for text in place)
        return by_label + by_number + as_stored if by_label or by_number or labelled else []
    # ArviZ numbers a dim from 0 if it is given no coordinates. Any others were chosen as labels.
    chosen = found.name == COORDINATES and not (first == 0 and by_number == as_stored)
    return by_label if by_label and chosen else by_label + by_number
