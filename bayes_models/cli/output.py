"""Results for the terminal and for `--json`."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from ..formatting import IN_UNITS, at_precision_of, visible

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from rich.text import Text

    from ..validation.report import Report

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
#: The terminal gets this many rows of a table. Files and JSON get them all.
_MOST_ROWS = 50
#: An sd this many times a quarter of the interval sets the digits, as beside a point mass.
_SD_OVER_WIDTH = 100


def for_json(value: Any) -> object:
    """An array as a list, and a number that is missing or not finite as `None`."""
    if getattr(value, "ndim", 0):
        return value.tolist()
    return value if value is not None and math.isfinite(value) else None


def print_table(
    headers: Sequence[str], rows: "Iterable[Sequence[str | Text]]", numeric: Collection[str] = ()
) -> None:
    """Print a table at its natural width, so that no name or number is ever cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for header in headers:
        justify = "right" if header in numeric else "left"
        table.add_column(Text(visible(header)), justify=justify, no_wrap=True)  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(visible(cell)) if isinstance(cell, str) else cell for cell in row))
    Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)


def print_estimates(heading: str, table: "pd.DataFrame") -> None:
    """A row per estimate, with as many digits as its interval's width calls for."""
    click.echo(heading)
    rows = []
    for label, row in table.head(_MOST_ROWS).iterrows():
        width = (row["upper"] - row["lower"]) / 4
        if not width or _SD_OVER_WIDTH * width < row["sd"] < math.inf:
            width = row["sd"]
        cells = (at_precision_of(v, width) if k in IN_UNITS else _plain(v) for k, v in row.items())
        rows.append([*map(str, label if table.index.nlevels > 1 else [label]), *cells])
    print_table([*map(str, table.index.names), *table.columns], rows, table.columns)
    _print_rest(len(table))


def _plain(value: float) -> str:
    """A probability, a rank, or a ratio."""
    if math.isnan(value):
        return ""
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def print_rows(table: "pa.Table") -> None:
    columns = [column.to_pylist() for column in table[:_MOST_ROWS].columns]
    rows = [list(map(_cell, row)) for row in zip(*columns, strict=True)]
    print_table(table.column_names, rows)
    _print_rest(len(table))


def _cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def print_report(report: "Report") -> None:
    click.echo(report._title())
    for reason in report.reasons:
        click.echo(f"- {visible(reason)}")
    if math.isfinite(report.distance):
        click.echo(f"- The largest Kolmogorov–Smirnov distance is {report.distance:.2g}.")
    shown = report._shown(_MOST_ROWS)
    click.echo()
    rows = [[str(label), *row] for label, row in zip(shown.index, shown.to_numpy(), strict=True)]
    print_table(["variable", *shown.columns], rows, shown.columns)
    _print_rest(len(report.table))


def _print_rest(count: int) -> None:
    if count > _MOST_ROWS:
        click.echo(f"The first {_MOST_ROWS} of {count:,} rows. --output or --json gives them all.")
