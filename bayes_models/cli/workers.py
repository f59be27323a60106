"""The worker processes of a command, which end with it."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

#: How long a worker gets to end its own children. One that is in compiled code cannot react.
_GRACE_SECONDS = 1


@contextmanager
def worker_pool(workers: int) -> Iterator[Executor]:
    """A pool whose running work is ended, and not awaited, after Ctrl-C or an error."""
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _set_up_worker)
    try:
        yield pool
    except BaseException:
        processes = set(multiprocessing.active_children()) - others
        for process in processes:
            process.terminate()
        for process in processes:
            process.join(_GRACE_SECONDS)
            process.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _set_up_worker() -> None:
    # What a sampler prints must not spoil the JSON.
    sys.stdout = sys.stderr
    # Ctrl-C reaches every process of the terminal, and is for the command to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _exit_with_children)


def _exit_with_children(number: int, frame: object) -> None:
    """PyMC's NUTS runs its chains in processes, which would outlive the worker."""
    for child in multiprocessing.active_children():
        child.kill()
    os._exit(1)
