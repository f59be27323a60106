"""Words the library's errors and warnings in terms of the file's columns and rows, and of flags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from ..errors import InPython, Message, Name, Position, RowLabels
from ..targets.catalogue import CATALOGUE
from .options import flag

if TYPE_CHECKING:
    from ..files.selection import Selection


@dataclass(frozen=True)
class Origin:
    """The cells that an argument was read from."""

    rows: "Selection"
    columns: Sequence[int]

    def __str__(self) -> str:
        names = [repr(self.rows.sheet.names[at]) for at in self.columns]
        return f"column{'s' * (len(names) > 1)} {', '.join(names[:5])}{', ...' * (len(names) > 5)}"

    def place(self, index: tuple[int, ...]) -> str:
        sheet = self.rows.sheet
        row = f"row {sheet.rows[self.rows.kept[index[0]]]} of {sheet.source}"
        if len(index) == 1 or index[1] >= len(self.columns):
            return row
        return f"column {sheet.names[self.columns[index[1]]]!r} in {row}"


def worded(problem: BaseException, origins: Mapping[str, Origin]) -> str:
    """Arguments become columns or flags, positions become rows, and factories become commands."""
    message = problem.args[0] if problem.args else None
    return spelt_out(message, origins) if isinstance(message, Message) else str(problem)


def spelt_out(message: Message, origins: Mapping[str, Origin]) -> str:
    """As `worded`, for a message that was not raised."""
    text = "".join(_spelt(part, origins) for part in message.parts)
    return text[0].upper() + text[1:]


def _spelt(part: object, origins: Mapping[str, Origin]) -> str:
    flags = {name for param in click.get_current_context().command.params for name in param.opts}
    match part:
        case InPython(instead=instead):
            return instead
        case Position(argument, index) if argument in origins:
            return origins[argument].place(index)
        case RowLabels(name) if name in origins:
            return "--id"
        case Name(name, "") if name in origins:
            return str(origins[name])
        case Name(name, "False") if flag(f"no_{name}") in flags:
            return flag(f"no_{name}")
        case Name("labels") if "--known" in flags:
            return "--known"
        case Name(name, value) if flag(name) in flags:
            return f"{flag(name)} {value}".rstrip()
        case Name(name) if name in CATALOGUE:
            return f"`fit {CATALOGUE[name].command_name}`"
    return str(part)
