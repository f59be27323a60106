"""Amounts of money as spreadsheets save them, such as $1,200.50, ($3.00) or 1.200,50 €."""

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from .sheet import Sheet

#: A currency's symbol, with any letters of its country, as in US$. A cent sign is another unit.
_SIGN = r"[A-Za-z]{0,3}[^\P{Sc}¢]"
_SPACE = r"\pZ*"
_AMOUNT = r"[\d.,](?:[\d.,'’\pZ]*\d)?"

#: Each way to write an amount, and the plain number that it stands for.
_FORMS = (
    (rf"^([+-]?){_SPACE}{_SIGN}{_SPACE}({_AMOUNT})$", r"\1\2"),
    (rf"^{_SIGN}{_SPACE}([+-]){_SPACE}({_AMOUNT})$", r"\1\2"),
    (rf"^([+-]?){_SPACE}({_AMOUNT}){_SPACE}{_SIGN}$", r"\1\2"),
    # Accounting formats put a negative amount in brackets, and show zero as a dash.
    (rf"^(?:\({_SIGN}|{_SIGN}{_SPACE}\(){_SPACE}({_AMOUNT})\)$", r"-\1"),
    (rf"^\(({_AMOUNT}){_SPACE}{_SIGN}\)$", r"-\1"),
    (rf"^(?:{_SIGN}{_SPACE}-|-{_SPACE}{_SIGN})$", "0"),
)


def has_currency(text: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, r"\p{Sc}")).as_py())


def without_currency(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells, with each amount of money as a plain number. Other cells are left as they are."""
    for form, number in _FORMS:
        if not has_currency(text):
            break
        text = pc.replace_substring_regex(text, form, number)
    return text


def require_one_currency(sheet: Sheet, column: int) -> None:
    """Amounts in different currencies cannot be added up or compared."""
    text = sheet.text(column)
    if not has_currency(text):
        return
    signs = pc.struct_field(pc.extract_regex(text, f"(?P<sign>{_SIGN})"), "sign")
    found = signs.drop_null().unique().to_pylist()
    if len(found) > 1:
        row = pc.index(signs, found[1]).as_py()
        raise InputError(
            f"{sheet.cell(row, column)}, is in {found[1]}, and rows above it are in {found[0]}. "
            "Convert the amounts to one currency."
        )
