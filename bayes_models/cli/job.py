"""One run of a command on files: what it reads, what it says, and what it leaves behind."""

import json
import signal
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import BayesModelsError, BayesModelsWarning
from ..files.staging import staged
from .messages import Origin, worded

if TYPE_CHECKING:
    from ..files.selection import Selection
    from ..files.sheet import Sheet
    from ..files.writing import Table


class BadInput(click.ClickException):
    exit_code = 2


@dataclass
class Job:
    """`options` are the command's. `origins` says which cells each library argument came from."""

    options: Mapping[str, Any]
    draft: Callable[[str], Path]
    origins: dict[str, Origin] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    dropped: int = 0

    def read(self, path: str, wanted: Collection[str | None]) -> "Sheet":
        from ..files.reading import read_bytes, read_sheet, source_name
        from ..progress import if_slow

        source = source_name(path)
        names = [name for name in wanted if name is not None]
        settings = {"encoding": self.options["encoding"], "name": self.options["sheet"]}
        content = read_bytes(path)
        with if_slow(f"Reading {source}"):
            sheet = read_sheet(source, content, names, **settings)
        if sheet.skipped:
            note(f"{sheet.source}: skipped {counted(sheet.skipped, 'row')} above the header.")
        if sheet.row_names:
            note(
                f"{sheet.source}: the header is one cell short, so each row's first cell was read "
                f"as its name, in the column {sheet.names[0]!r}."
            )
        return sheet

    def select(
        self, sheet: "Sheet", numeric: Sequence[int], textual: Sequence[int | None] = ()
    ) -> "Selection":
        from ..files.selection import select

        names = ("decimal", "drop_missing", "keep_last_row")
        settings = {name: self.options[name] for name in names}
        rows = select(sheet, numeric, [at for at in textual if at is not None], **settings)
        if rows.dropped:
            self.dropped += rows.dropped
            total = counted(len(sheet.rows), "row")
            note(f"{sheet.source}: dropped {rows.dropped:,} of {total} for a missing value.")
        return rows

    def id_column(self, sheet: "Sheet") -> int | None:
        return None if self.options["id"] is None else sheet.find(self.options["id"])

    def warn(self, message: Warning | str) -> None:
        self.warnings.append(message if isinstance(message, str) else worded(message, self.origins))
        note(f"Warning: {self.warnings[-1]}")

    def plot(self, result: object) -> None:
        """Save the figure of a result, if one was asked for."""
        if self.options["plot"]:
            from .figures import save_figure

            save_figure(result, self.options.get("prob"), self.draft(self.options["plot"]))

    def finish(
        self,
        table: "Table",
        *,
        show: Callable[[], None],
        summary: Callable[[], Mapping[str, object]],
        plotted: object = None,
        has_id: bool = True,
    ) -> None:
        """Write the files that were asked for, and print the result.

        `summary` gives the JSON, in which a table becomes a list of its rows.
        """
        from ..files.writing import records, write_table
        from ..progress import if_slow

        output = self.options["output"]
        guarded = 0
        self.plot(plotted)
        if output == "-":
            guarded = write_table(table, sys.stdout.buffer, ".csv", has_id=has_id)
        elif output:
            with if_slow(f"Writing {output}"), self.draft(output).open("wb") as file:
                guarded = write_table(table, file, Path(output).suffix.lower(), has_id=has_id)
        if guarded:
            note(
                f"Put an apostrophe before {counted(guarded, 'cell')} that a spreadsheet would "
                "take for a formula. xlsx, Parquet and JSON keep such text unchanged."
            )
        if self.options["as_json"]:
            result = {"dropped_rows": self.dropped, "warnings": self.warnings, **summary()}
            click.echo(json.dumps(result, allow_nan=False, default=records))
        elif output != "-":
            show()


@contextmanager
def running(options: Mapping[str, Any], *inputs: str | None) -> Iterator[Job]:
    """Turns bad input into exit code 2, and replaces output files only if all goes well."""
    paths = [path for path in inputs if path is not None]
    if paths.count("-") > 1:
        raise click.UsageError("Only one file can come from standard input.")
    if options.get("output") == "-" and options["as_json"]:
        raise click.UsageError("--json and `--output -` both print. Give one of them.")
    outputs = [options.get(name) for name in ("output", "plot", "save_draws")]
    job = None
    # A polite kill unwinds as Ctrl-C does, which clears the drafts away.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            staged([path for path in outputs if path not in (None, "-")], paths) as draft,
            warnings.catch_warnings(),
        ):
            job = started = Job(options, draft)
            warnings.simplefilter("always", BayesModelsWarning)
            warnings.showwarning = lambda message, *_, **__: started.warn(message)
            yield job
    except (BayesModelsError, OSError, MemoryError) as error:
        message = worded(error, job.origins if job else {})
        raise BadInput(message or "The input needs more memory than there is.") from None
    finally:
        signal.signal(signal.SIGTERM, before)


def note(message: str) -> None:
    click.echo(message, err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
