"""Ends a run early: at Ctrl-C in the main thread, or on request in a thread of its own."""

import ctypes
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from types import FrameType

#: How often a long wait checks whether it should end. A tenth of a second feels immediate.
POLL_SECONDS = 0.1


class Interrupt(BaseException):
    """Unwinds a sampler. Neither `except KeyboardInterrupt` nor `except Exception` catches it."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Make Ctrl-C leave the block as a `KeyboardInterrupt`, whatever the code inside does.

    nutpie and PyMC catch that exception and return the draws so far, which must not be judged. So
    inside the block it travels as an `Interrupt`. Only the main thread receives signals.
    """
    interrupted = False

    def handle(previous: Callable[..., object], number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        try:
            previous(number, frame)
        except (KeyboardInterrupt, Interrupt):
            interrupted = True
            raise Interrupt from None

    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    previous = signal.getsignal(number)
                    if callable(previous):
                        handlers.callback(signal.signal, number, previous)
                        signal.signal(number, partial(handle, previous))
            yield
    finally:
        # Compiled code may have dropped the exception, or turned it into another.
        if interrupted:
            raise KeyboardInterrupt from None


class StoppableThread(threading.Thread):
    """Runs one call, whose result or exception goes to `future`. Python's exit does not wait.

    Wait for `ended`. On Python 3.11, Ctrl-C during `join` marks a running thread as stopped.
    """

    def __init__(self, call: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self.future: Future = Future()
        self.ended = threading.Event()
        self._call = call
        self._returned = False
        self._guard = threading.Lock()

    def run(self) -> None:
        # An `Interrupt` is dropped here, so that whatever its traceback holds is released.
        with suppress(Interrupt):
            try:
                try:
                    result = self._call()
                finally:
                    with self._guard:
                        self._returned = True
            except Interrupt:
                raise
            except BaseException as error:
                self.future.set_exception(error)
            else:
                self.future.set_result(result)
        with self._guard:
            self.ended.set()

    def stop(self, lock: Callable[[], AbstractContextManager[None]]) -> None:
        """Raise `Interrupt` in the thread until it ends, but never while it holds `lock`.

        This returns at once. Python delivers the exception between two of its instructions, so a
        call into compiled code finishes first.
        """

        def interrupt_until_ended() -> None:
            while not self.ended.is_set():
                with lock(), self._guard:
                    if not (self._returned or self.ended.is_set()):
                        ctypes.pythonapi.PyThreadState_SetAsyncExc(
                            ctypes.c_ulong(self.ident or 0), ctypes.py_object(Interrupt)
                        )
                self.ended.wait(POLL_SECONDS)

        threading.Thread(target=interrupt_until_ended, daemon=True).start()


def can_be_interrupted() -> bool:
    """Whether an exception may be raised in this thread from outside it."""
    thread = threading.current_thread()
    return thread is threading.main_thread() or isinstance(thread, StoppableThread)
