"""Shows that slow work is under way."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


@contextmanager
def if_slow(description: str, after: float = 2.0) -> Iterator[Callable[[str, float], None]]:
    """A bar and a clock in a terminal or a notebook, after this many seconds of work.

    The block may call what it is given with a new description, and the fraction that is done.
    """
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield lambda description, done: None
        return
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn()
    progress = Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
    )
    task = progress.add_task(description, total=None)
    timer = threading.Timer(after, progress.start)
    timer.start()
    try:
        yield lambda text, done: progress.update(task, description=text, completed=done, total=1)
    finally:
        timer.cancel()
        timer.join()
        if progress.live.is_started:
            progress.stop()
