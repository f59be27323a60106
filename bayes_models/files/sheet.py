"""A table as it stands in a file, and how its header is told from a title."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array
from ..errors import InputError

#: A table is held in memory whole, so a larger one is refused before it can exhaust that.
MOST_BYTES = 2 * 10**9
MOST_ROWS = 10**7
MOST_CELLS = 2 * 10**8

#: The header must be among this many first rows.
HEAD = 200


@dataclass(frozen=True, eq=False)
class Sheet:
    """`rows` holds each row's number in the file. `separator` is `None` unless the file is text.

    Where a spreadsheet's column mixes numbers and text, `typed` has the numbers, and NaN elsewhere.
    `row_names` says that the first column had no cell in the header, as R writes its row names.
    `categorical` has the columns that a Parquet file marks as categories.
    """

    source: str
    data: pa.Table
    rows: Array
    separator: str | None = None
    typed: dict[int, Array] = field(default_factory=dict)
    skipped: int = 0
    row_names: bool = False
    categorical: Collection[int] = ()

    @cached_property
    def names(self) -> list[str]:
        return [composed(name) for name in self.data.column_names]

    def matches(self, name: str) -> list[int]:
        """The columns of just this name, or else those that differ in letter case and spaces."""
        exact = [i for i, header in enumerate(self.names) if header == composed(name)]
        return exact or [i for i, header in enumerate(self.names) if key(header) == key(name)]

    def find(self, name: str) -> int:
        found = self.matches(name)
        if len(found) > 1:
            raise InputError(
                f"{self.source} has {len(found)} columns named {name!r}. Rename all but one."
            )
        if not found:
            raise InputError(
                f"{self.source} has no column {name!r}. Its columns are {listed(self.names)}."
            )
        return found[0]

    def text(self, column: int) -> pa.ChunkedArray:
        """A column's cells as text in one Unicode form, without the spaces around them."""
        text = pc.utf8_trim_whitespace(as_text(self.data[column]).fill_null(""))
        if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            return text
        spellings = text.unique()
        names = pa.array(map(composed, spellings.to_pylist()), pa.string())
        return pc.take(names, pc.index_in(text, spellings))

    def cell(self, row: int, column: int) -> str:
        """Where a cell is, for a message."""
        return f"{self.source}, row {self.rows[row]}, column {self.names[column]!r}"


def composed(text: str) -> str:
    """The text in Unicode's NFC, in which é is one character and not e with an accent."""
    return unicodedata.normalize("NFC", text)


def key(name: str) -> str:
    """A name without letter case, spaces, underscores or R's leading dot."""
    return re.sub(r"[\s_]+|^\.(?=\D)", "", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Sequence[str], most: int = 40) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    binary = pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary
    if any(test(column.type) for test in (pa.types.is_nested, *binary)):
        return pa.chunked_array([[str(x) for x in column.to_pylist()]], pa.string())
    return column.cast(pa.string())


@dataclass(frozen=True)
class Header:
    """A row that may be the header.

    It has `found` of the wanted names, and `width` cells up to its last filled one. It `is_table`
    unless only its first cell is filled, as in a title.
    """

    position: int
    found: int
    is_table: bool
    width: int


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> Header | None:
    """The first row with the most of the `wanted` names, or else the first of the widest."""
    keys = set(map(key, wanted))
    headers = []
    for position, row in enumerate(rows):
        if filled := [at for at, cell in enumerate(row) if cell.strip()]:
            found = len(keys.intersection(key(row[at]) for at in filled))
            # A title may repeat a column's name, but it stands alone in the first cell.
            headers.append(Header(position, found, filled != [0], filled[-1] + 1))
            if filled != [0]:
                # From here on, a 0 or a 1 is more likely data than the name of a class.
                keys = {name for name in keys if not re.fullmatch(r"[-+.,\d]+", name)}
    return max(
        headers, key=lambda h: (h.found, h.is_table, 0 if h.found else h.width), default=None
    )


def assemble(
    source: str,
    header: Sequence[str],
    columns: Sequence[pa.ChunkedArray],
    rows: Array,
    *,
    skipped: int,
    separator: str | None = None,
    typed: Sequence[Array | None] = (),
) -> Sheet:
    """Name the columns, and leave out those with neither a name nor a value."""
    names = [name.strip() for name in header] + [""] * (len(columns) - len(header))
    kept = [
        i
        for i, column in enumerate(columns)
        if names[i] or pc.any(pc.match_substring_regex(as_text(column), r"\S")).as_py()
    ]
    data = pa.table([columns[i] for i in kept], [names[i] or f"column {i + 1}" for i in kept])
    mixed = {at: part for at, i in enumerate(kept) if typed and (part := typed[i]) is not None}
    return Sheet(source, data, np.asarray(rows), separator, mixed, skipped)


def require_size(source: str, *, size: int = 0, rows: int = 0, cells: int = 0) -> None:
    for count, most, unit in (
        (size, MOST_BYTES, "bytes"),
        (rows, MOST_ROWS, "rows"),
        (cells, MOST_CELLS, "cells"),
    ):
        if count > most:
            raise InputError(
                f"{source} is past the limit of {most:,} {unit}. Leave out the columns that are "
                "not needed, or use the Python functions."
            )
