"""Rewords the library's messages, which speak of arguments and positions, for a file's owner."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from ..targets.catalogue import CATALOGUE

if TYPE_CHECKING:
    from ..files.selection import Selection

_POSITION = re.compile(
    r"(?:the row at )?position (\d+)(?:, (\d+))?(?: \(label .*?['\"]\))?", re.IGNORECASE
)


@dataclass(frozen=True)
class Origin:
    """The cells that an argument holds."""

    rows: "Selection"
    columns: Sequence[int]

    def __str__(self) -> str:
        names = [repr(self.rows.sheet.names[at]) for at in self.columns]
        return f"column{'s' * (len(names) > 1)} {', '.join(names[:5])}{', ...' * (len(names) > 5)}"

    def place(self, match: re.Match[str]) -> str:
        sheet = self.rows.sheet
        row = f"row {sheet.rows[self.rows.kept[int(match[1])]]} of {sheet.source}"
        if match[2] is None or int(match[2]) >= len(self.columns):
            return row
        return f"column {sheet.names[self.columns[int(match[2])]]!r} in {row}"


def reworded(message: str, origins: Mapping[str, Origin]) -> str:
    """Arguments become columns or flags, positions become rows, and factories become commands."""
    flags = {flag for param in click.get_current_context().command.params for flag in param.opts}

    def flag(name: str) -> str | None:
        spelt = "--" + name.replace("_", "-")
        return spelt if spelt in flags else None

    def argument(match: re.Match[str]) -> str:
        name = match[1]
        if name in origins:
            return str(origins[name])
        return flag(name) or (
            f"`fit {CATALOGUE[name].command_name}`" if name in CATALOGUE else match[0]
        )

    def setting(match: re.Match[str]) -> str:
        return f"{flag(match[1])} {match[2]}" if flag(match[1]) else match[0]

    if (first := re.search(r"`([^`]+)`", message)) and first[1] in origins:
        message = _POSITION.sub(origins[first[1]].place, message, count=1)
        message = re.sub(r"^`\w+` (?=repeats the label)", "`id` ", message)
    message = re.sub(r", or pass an array[^.]*", "", message)
    message = re.sub(r"`(\w+(?:\[\d\])?)(?:=[^`]*)?`", argument, message)
    message = re.sub(r"\b(\w+)='([\w-]+)'", setting, message)
    return re.sub(r"^(column|row)", lambda match: match[0].title(), message)
