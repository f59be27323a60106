"""Opens a table in any of the supported formats."""

import gzip
import io
import sys
import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import InputError
from . import sheet as limits
from .delimited import lines_of, read_delimited
from .sheet import Sheet, require_size
from .workbook import read_workbook

_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def source_name(path: str) -> str:
    return "standard input" if path == "-" else path


def read_bytes(path: str) -> bytes:
    """A file's content, or standard input's for `-`, unpacked if it is gzipped."""
    if path == "-":
        content = sys.stdin.buffer.read(limits.MOST_BYTES + 1)
    else:
        require_size(path, size=Path(path).stat().st_size)
        with open(path, "rb") as file:
            content = file.read(limits.MOST_BYTES + 1)
    require_size(source_name(path), size=len(content))
    return _unpacked(source_name(path), content) if content.startswith(_GZIP) else content


def _unpacked(source: str, content: bytes) -> bytes:
    try:
        with gzip.open(io.BytesIO(content)) as file:
            content = file.read(limits.MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source} cannot be read as gzip: {error}") from None
    require_size(f"{source}, unpacked,", size=len(content))
    return content


def read_sheet(
    source: str, content: bytes, wanted: Collection[str], *, encoding: str, name: str | None
) -> Sheet:
    """The table that has the `wanted` columns. The content tells the format."""
    if content.startswith(_WORKBOOKS):
        sheet = read_workbook(source, content, wanted, name)
    elif content.startswith(b"PAR1"):
        sheet = _read_parquet(source, content)
    else:
        sheet = read_delimited(source, lines_of(source, content, encoding), wanted, encoding)
    if not len(sheet.rows):
        raise InputError(f"{sheet.source} has a header, but no rows below it.")
    return sheet


def _read_parquet(source: str, content: bytes) -> Sheet:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        rows = file.metadata.num_rows
        require_size(source, rows=rows, cells=rows * file.metadata.num_columns)
        data = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} cannot be read as Parquet: {error}") from None
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in data.columns
    ]
    table = pa.table(columns, data.column_names)
    return Sheet(source, table, np.arange(1, rows + 1), categorical=_categorical(data.schema))


def _categorical(schema: pa.Schema) -> list[int]:
    """Only pandas' own metadata marks a categorical of numbers."""
    described = (schema.pandas_metadata or {}).get("columns", ())
    marked = [c.get("field_name") for c in described if c.get("pandas_type") == "categorical"]
    return [
        at
        for at, column in enumerate(schema)
        if pa.types.is_dictionary(column.type) or column.name in marked
    ]
