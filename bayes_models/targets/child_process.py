"""Runs one call in a Python process of its own, which can be killed whatever it is doing.

`multiprocessing` does not serve: it imports the user's script again, and refuses to start from a
Dask worker.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import cloudpickle


@contextmanager
def in_child_process(call: Callable[[], object]) -> Iterator[Callable[[], object]]:
    """Start the call, and give a function that waits for its result. Leaving the block kills it.

    The block starts once the child has imported what the call needs.
    """
    child = subprocess.Popen(
        [sys.executable, "-c", f"from {__name__} import _serve; _serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        # Ctrl-C is for the parent to act on.
        start_new_session=True,
    )
    requests = child.stdin
    replies = child.stdout
    assert requests is not None and replies is not None

    def result() -> object:
        try:
            value, error = pickle.load(replies)
        except EOFError:
            raise RuntimeError(f"Its process ended with exit code {child.wait()}.") from None
        if error is not None:
            raise error
        return value

    with child:
        try:
            # If the child has already ended, `result` says so.
            with suppress(BrokenPipeError):
                cloudpickle.dump(call, requests)
                requests.flush()
            replies.read(1)
            yield result
        finally:
            child.kill()


def _serve() -> None:
    """The child's side. What the call prints goes to standard error."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    call = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    replies.write(b".")
    replies.flush()
    reply: tuple[object, Exception | None]
    try:
        reply = call(), None
    except Exception as error:
        reply = None, error
    cloudpickle.dump(reply, replies)
    replies.flush()


def _exit_with_parent() -> None:
    """Standard input closes when the parent ends, even if it was killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
