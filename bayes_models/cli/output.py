"""Tables for the terminal."""

from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str | Text]], numeric: Collection[str] = ()
) -> None:
    """Print a table at its natural width, so that no name or number is ever cut short."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for header in headers:
        table.add_column(header, justify="right" if header in numeric else "left", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)
