"""Shows that slow work is under way."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


@contextmanager
def if_slow(description: str, after: float = 2.0) -> Iterator[None]:
    """A spinner and a clock in a terminal or a notebook, after this many seconds of work."""
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield
        return
    columns = SpinnerColumn(), TextColumn(description, markup=False), TimeElapsedColumn()
    progress = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    progress.add_task(description, total=None)
    timer = threading.Timer(after, progress.start)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        if progress.live.is_started:
            progress.stop()
