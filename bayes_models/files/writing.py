"""Writes a table in the format that a file's extension names."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import xlsxwriter

from ..errors import InputError
from .sheet import as_text

_FORMULA = r"^\s*[=+\-@]"
_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
#: Excel's limits: on the rows below a header, on the columns, and on the characters in a cell.
_XLSX_ROWS = 2**20 - 1
_XLSX_COLUMNS = 2**14
_XLSX_TEXT = 2**15 - 1
#: A spreadsheet keeps 15 digits, so a whole number from here on, such as an id, is written as text.
_XLSX_WHOLE = 10**15

Table: TypeAlias = pa.Table | pd.DataFrame


def from_frame(frame: pd.DataFrame) -> pa.Table:
    """The index first, and then the columns."""
    columns = [
        *map(pa.array, map(frame.index.get_level_values, range(frame.index.nlevels))),
        *(pa.array(frame[name].to_numpy()) for name in frame),
    ]
    return pa.table(columns, [*frame.index.names, *frame.columns])


def write_table(table: Table, file: IO[bytes], suffix: str, *, has_id: bool = True) -> int:
    """Write the table, and return how many cells needed an apostrophe to stay text."""
    table = _checked(table)
    if suffix == ".parquet":
        pq.write_table(table, file)
    elif suffix == ".json":
        file.write(json.dumps(records(table), allow_nan=False).encode())
    elif suffix == ".xlsx":
        _write_xlsx(table, file)
    else:
        return _write_text(table, file, "\t" if suffix == ".tsv" else ",", has_id)
    return 0


def records(table: Table) -> list[dict[str, object]]:
    """A dict for each row, of strict JSON types. A number that is not finite becomes `None`."""
    table = _checked(table)
    columns = [
        pc.if_else(pc.is_finite(column), column, None)
        if pa.types.is_floating(column.type)
        else column
        for column in _simple_columns(table)
    ]
    return pa.table(columns, table.column_names).to_pylist()


def _checked(table: Table) -> pa.Table:
    """An Arrow table whose columns have distinct names."""
    table = from_frame(table) if isinstance(table, pd.DataFrame) else table
    name, count = Counter(table.column_names).most_common(1)[0]
    if count > 1:
        raise InputError(f"The result would have two columns named {name!r}. Rename the input's.")
    return table


def _simple_columns(table: pa.Table) -> Iterator[pa.ChunkedArray]:
    """Numbers and booleans as they are, and anything else as text."""
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    return (c if any(test(c.type) for test in tests) else as_text(c) for c in table.columns)


def _write_text(table: pa.Table, file: IO[bytes], separator: str, has_id: bool) -> int:
    counts = []

    def guarded(text: pa.ChunkedArray, numbers_too: bool) -> pa.ChunkedArray:
        risky = pc.match_substring_regex(text, _FORMULA)
        if not numbers_too:
            risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
        counts.append(pc.sum(risky).as_py() or 0)
        return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)

    names = guarded(pa.chunked_array([table.column_names]), False).to_pylist()
    columns = [
        guarded(column, has_id and at == 0) if pa.types.is_string(column.type) else column
        for at, column in enumerate(_simple_columns(table))
    ]
    options = pyarrow.csv.WriteOptions(delimiter=separator)
    pyarrow.csv.write_csv(pa.table(columns, names), file, options)
    return sum(counts)


def require_room(path: str | None, rows: int) -> None:
    """Refuse, before the work is done, a table that the format cannot hold."""
    if path and Path(path).suffix.lower() == ".xlsx" and rows > _XLSX_ROWS:
        raise InputError(f"xlsx holds {_XLSX_ROWS:,} rows, and there are {rows:,}. Write CSV.")


def _write_xlsx(table: pa.Table, file: IO[bytes]) -> None:
    require_room("table.xlsx", len(table))
    if table.num_columns > _XLSX_COLUMNS:
        raise InputError(f"xlsx holds {_XLSX_COLUMNS:,} columns. Write CSV.")
    columns = [column.to_pylist() for column in _simple_columns(table)]
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for row, cells in enumerate([table.column_names, *zip(*columns, strict=True)]):
            for at, cell in enumerate(cells):
                if isinstance(cell, str) or (isinstance(cell, float) and math.isinf(cell)):
                    if len(str(cell)) > _XLSX_TEXT:
                        raise InputError(f"xlsx holds {_XLSX_TEXT:,} characters a cell. Write CSV.")
                    sheet.write_string(row, at, str(cell))
                elif type(cell) is int and abs(cell) >= _XLSX_WHOLE:
                    sheet.write_string(row, at, str(cell))
                elif cell is not None and not math.isnan(cell):
                    sheet.write(row, at, cell)
