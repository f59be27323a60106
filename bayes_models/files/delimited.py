"""Reads text in which a separator divides the cells."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array
from ..errors import InputError
from .sheet import HEAD, Header, Sheet, assemble, find_header, require_size

_SEPARATORS = (",", ";", "\t", "|", " ")
#: Stands for no separator, so that a comma in a single column is a decimal mark.
_NONE = "\x1f"
#: Rows become Arrow arrays in blocks of this many, since Python's strings take far more memory.
_BLOCK = 4096
#: The `csv` module's own limit of 128 KB would refuse a table that holds whole documents.
_LONGEST_CELL = 2**26


def lines_of(source: str, content: bytes, encoding: str) -> Iterator[str]:
    """The lines, with any ending, and without a byte-order mark."""
    require_size(source, rows=max(content.count(b"\n"), content.count(b"\r")) - HEAD)
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        yield from io.TextIOWrapper(io.BytesIO(content), codec, newline="")
    except UnicodeError:
        raise _wrong_encoding(source, encoding) from None


def read_delimited(
    source: str, lines: Iterable[str], wanted: Collection[str], encoding: str
) -> Sheet:
    """The separator and the header are those that show the `wanted` names."""
    # The limit on a cell's length is global, and there is no way to set it for one reader.
    before = csv.field_size_limit(_LONGEST_CELL)
    try:
        return _read(source, iter(lines), wanted, encoding)
    except csv.Error as error:
        raise InputError(f"{source} cannot be read as a table: {error}") from None
    finally:
        csv.field_size_limit(before)


def _read(source: str, lines: Iterator[str], wanted: Collection[str], encoding: str) -> Sheet:
    head = list(islice(lines, HEAD))
    if "\0" in "".join(head):
        raise _wrong_encoding(source, encoding)
    separator, above = _layout(source, head, wanted)
    header = above[-1]
    unread = iter(head)
    # Skip rows, not lines, since a cell may hold a line break.
    list(islice(_reader(unread, separator), len(above)))
    below = list(unread)
    row_names = _has_row_names(header, below, separator)
    if row_names:
        header = ["", *header]
    body = _reader(chain(below, lines), separator, strict=True)
    columns, numbers = _columns(source, body, header, separator, len(above))
    skipped = sum(bool("".join(row).strip()) for row in above[:-1])
    sheet = assemble(source, header, columns, numbers, skipped=skipped, separator=separator)
    return replace(sheet, row_names=row_names)


def _columns(
    source: str, body: Iterator[list[str]], header: list[str], separator: str, header_row: int
) -> tuple[list[pa.ChunkedArray], Array]:
    """The cells below the header by column, and each row's number in the file."""
    number = header_row
    numbers: list[int] = []
    blocks: list[pa.ListArray] = []
    width = least = max(i for i, name in enumerate(header) if name.strip()) + 1
    rows: list[list[str]] = []
    try:
        for number, row in enumerate(body, header_row + 1):
            # A spreadsheet saves an empty row as separators, and a lone missing value as "".
            if not any(map(str.strip, row)) and (row != [""] or separator != _NONE):
                continue
            if not numbers:
                width = max(len(row), least)
            if len(row) != width or (width > len(header) and "".join(row[len(header) :]).strip()):
                raise _ragged(source, number, len(row), len(header), width)
            numbers.append(number)
            rows.append(row)
            if len(rows) == _BLOCK:
                blocks.append(pa.array(rows, pa.list_(pa.string())))
                rows.clear()
    except csv.Error as error:
        raise InputError(
            f"{source}, row {number + 1}, has a stray or unclosed quote ({error}). Put the whole "
            "cell in quotes, and double the quotes inside it."
        ) from None
    blocks.append(pa.array(rows, pa.list_(pa.string())))
    columns = [pc.list_element(pa.chunked_array(blocks), i) for i in range(width)]
    return columns, np.array(numbers)


def _has_row_names(header: list[str], lines: list[str], separator: str) -> bool:
    """Whether the `lines` below a header start with row names, as R's `write.table` saves them.

    Every row then has one more cell than the header, and a name of its own. A separator inside a
    cell, such as a decimal comma, also adds a cell, so the names must look like R's.
    """
    rows = [row for row in _reader(lines, separator) if "".join(row).strip()]
    if not rows or any(len(row) != len(header) + 1 for row in rows):
        return False
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or not any(row[-1].strip() for row in rows):
        return False
    if all(line.startswith('"') for line in lines if line.strip()):
        return True
    if separator == "," or len(header) == 1:
        return False
    numbered = names == [str(number) for number in range(1, len(names) + 1)]
    return numbered or all(re.match(r"[^\W\d]", name) for name in names)


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    spaced = separator not in (_NONE, "\t")
    return csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=strict)


def _layout(source: str, head: list[str], wanted: Collection[str]) -> tuple[str, list[list[str]]]:
    """The separator, and the rows up to and with the header."""
    options: list[tuple[tuple[int, ...], str, Header, list[list[str]]]] = []
    for separator in _SEPARATORS:
        rows = list(_reader(head, separator))
        header = find_header(rows, wanted)
        if header is None:
            continue
        cells = rows[header.position]
        below = rows[header.position + 1 :]
        regular = len(next((row for row in below if "".join(row).strip()), cells)) == len(cells)
        row_names = _has_row_names(cells, head[header.position + 1 :], separator)
        regular = regular or row_names
        # Names hold spaces too, so a space separates only where nothing else could.
        if separator != " " or (regular and not set("".join(cells)) & set(_SEPARATORS[:-1])):
            score = header.found, regular, header.is_table, header.width, len(cells) + row_names
            options.append((score, separator, header, rows))
    if not options:
        raise InputError(f"{source} is empty.")
    (*_, columns), separator, header, rows = max(options, key=lambda option: option[0])
    return separator if columns > 1 else _NONE, rows[: header.position + 1]


def _ragged(source: str, row: int, cells: int, header: int, usual: int) -> InputError:
    other = f"the header has {header}" if cells != header else f"the rows above have {usual}"
    names = " If the rows start with their names, add a name for that column to the header."
    return InputError(
        f"{source}, row {row}, has {cells} cell{'s' * (cells != 1)}, and {other}. Give each row a "
        "cell for every column, quote cells that hold the separator, and delete any notes below "
        f"the table.{names * (cells == usual == header + 1)}"
    )


def _wrong_encoding(source: str, encoding: str) -> InputError:
    return InputError(
        f"{source} is neither {encoding} text, xlsx nor Parquet. If it is text, name its encoding, "
        "as in `--encoding cp1252` or `--encoding utf-16`."
    )
