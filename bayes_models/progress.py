"""Shows that slow work is under way."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


@contextmanager
def if_slow(description: str, after: float = 2.0) -> Iterator[Callable[[str, float], None]]:
    """A bar and a clock in a terminal or a notebook, after this many seconds of work.

    The block may call what it is given with a new description, and the fraction that is done.
    """
    console = Console(stderr=True)
    # In a notebook, Rich draws with ipywidgets, and warns if that is missing.
    if not (find_spec("ipywidgets") if console.is_jupyter else console.is_terminal):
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
