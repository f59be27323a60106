"""Lets a command finish, and write its files, after the reader of its output has gone."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

#: What a shell reports for a process that SIGPIPE ended.
CLOSED_PIPE = 141


class _Pipe(io.FileIO):
    """Discards what it cannot deliver. Click and Rich would exit with 1, which means a fail."""

    broken = False

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            self.broken = True
            return len(data)


@contextmanager
def surviving_closed_pipes() -> Iterator[Callable[[], bool]]:
    """Guards standard output and error. Gives a function that says whether either was closed."""
    pipes = []
    with ExitStack() as stack:
        for stream, original, redirect in (
            (sys.stdout, sys.__stdout__, redirect_stdout),
            (sys.stderr, sys.__stderr__, redirect_stderr),
        ):
            if stream is not original or original is None or original.isatty():
                continue
            pipe = _Pipe(original.fileno(), "w", closefd=False)
            pipes.append(pipe)
            guarded = io.TextIOWrapper(
                io.BufferedWriter(pipe), original.encoding, original.errors, line_buffering=True
            )
            stack.callback(guarded.flush)
            stack.enter_context(redirect(guarded))
        yield lambda: any(pipe.broken for pipe in pipes)
