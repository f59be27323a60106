"""The options that the commands on files share."""

import os
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import click

from ..sampling import SAMPLERS, check_sampler

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
#: What `numbers` gives: one number, a list, the rows of a matrix, or a dict by name.
Numbers: TypeAlias = float | list[float] | list[list[float]] | dict[str, float]


class OutputPath(click.Path):
    """A file to write, whose extension names its format."""

    def __init__(self, *suffixes: str, allow_dash: bool = False) -> None:
        super().__init__(dir_okay=False, writable=True, readable=False, allow_dash=allow_dash)
        self.suffixes = suffixes

    def convert(
        self,
        value: str | os.PathLike[str],
        param: click.Parameter | None,
        ctx: click.Context | None,
    ) -> str | bytes | os.PathLike[str]:
        if (
            not (self.allow_dash and value == "-")
            and Path(value).suffix.lower() not in self.suffixes
        ):
            self.fail(f"{value!r} must end in one of {', '.join(self.suffixes)}.", param, ctx)
        return super().convert(value, param, ctx)


def flag(argument: str) -> str:
    return "--" + argument.replace("_", "-")


def number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def numbers(ctx: click.Context, param: click.Parameter, text: str | None) -> Numbers | None:
    """`0.5`, `0.6,0.4` or `ham=0.6,spam=0.4`, as a number, a list or a dict.

    Semicolons divide the rows of a matrix, as in `2,1;1,2`.
    """
    if text is None:
        return None
    if ";" not in text:
        return _row(text)
    rows = [_row(row) for row in text.split(";")]
    matrix = [row for row in rows if isinstance(row, list) and len(row) == len(rows)]
    if len(matrix) < len(rows):
        raise click.BadParameter(f"{text!r} is not a square matrix, as 2,1;1,2 is.")
    return matrix


def _row(text: str) -> float | list[float] | dict[str, float]:
    # Names are in the Unicode form in which files are read.
    pairs = [part.rpartition("=") for part in unicodedata.normalize("NFC", text).split(",")]
    names = [name.strip() for name, _, _ in pairs]
    values = [x for x in (number(word) for _, _, word in pairs) if x is not None]
    if len(values) < len(pairs) or (any(names) and len(set(names) - {""}) < len(names)):
        raise click.BadParameter(f"{text!r} is none of 0.5, 0.6,0.4 and ham=0.6,spam=0.4 in form.")
    if any(names):
        return dict(zip(names, values, strict=True))
    return values if len(values) > 1 else values[0]


def one_kind(
    kinds: Mapping[str, tuple[Sequence[str], Sequence[str]]],
    given: Mapping[str, Sequence[str]],
    advice: str,
) -> tuple[str, dict[str, Sequence[str]]]:
    """The kind of data that the flags name, and their values. A kind needs some and takes more."""
    named = {name for needs, takes in kinds.values() for name in (*needs, *takes) if given[name]}
    for kind, (needs, takes) in kinds.items():
        if set(needs) <= named <= {*needs, *takes}:
            return kind, {name: given[name] for name in (*needs, *takes)}
    raise click.UsageError(advice)


def _encoding(ctx: click.Context, param: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is not a text encoding, as cp1252 is.") from None
    return name


def _installed(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    try:
        check_sampler(name or "nutpie")
    except ImportError as error:
        raise click.UsageError(str(error)) from None
    return name


# Kinds of option, each of which takes the rest of `click.option`'s arguments.
column = partial(click.option, multiple=True, metavar="COL")
number_list = partial(click.option, callback=numbers, metavar="NUMBERS")
probability = partial(
    click.option, type=click.FloatRange(0, 1, min_open=True, max_open=True), show_default=True
)
sampler = partial(
    click.option, type=click.Choice(SAMPLERS, case_sensitive=False), callback=_installed
)

seed = click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="The random seed."
)
prob = probability("--prob", default=0.95, help="The intervals' probability.")
plot = click.option(
    "--plot", type=OutputPath(".png", ".svg", ".pdf"), help="Save a plot: .png, .svg or .pdf."
)


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


on_text = together(
    click.option(
        "--encoding", default="utf-8", show_default=True, callback=_encoding, help="Of text files."
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, where the cells do not show it.",
    ),
)
results = together(
    click.option(
        "--output",
        type=OutputPath(".csv", ".tsv", ".xlsx", ".parquet", ".json", allow_dash=True),
        help="Save the full table: .csv, .tsv, .xlsx, .parquet or .json. With -, print it as CSV.",
    ),
    plot,
    click.option("--json", "as_json", is_flag=True, help="Print the full result as JSON."),
)
on_rows = together(
    click.option("--drop-missing", is_flag=True, help="Leave out rows with a missing value."),
    click.option(
        "--keep-last-row", is_flag=True, help="Read a last row that looks like a total as data."
    ),
)
sheet = click.option("--sheet", help="The sheet of an xlsx file, where several have the columns.")
on_files = together(
    click.option("--id", metavar="COL", help="The column that names the rows."),
    on_rows,
    on_text,
    sheet,
    results,
    seed,
)
