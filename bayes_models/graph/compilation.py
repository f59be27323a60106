"""Runs PyTensor graphs in NumPy, where a few calls would not repay a compilation."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pytensor

# PyTensor's settings are global, so two threads must not change and restore them at once.
_SETTINGS = threading.RLock()


@contextmanager
def python_mode() -> Iterator[None]:
    """Interpret every graph that does not ask for a backend, as nutpie's density does.

    Compiling the starting point and other helpers would take longer than most sampling.
    """
    with (
        _SETTINGS,
        # With fast math, Numba's code rounds one way when new and another when read from its
        # cache, so a seed's first run would differ from its later ones.
        pytensor.config.change_flags(mode="FAST_COMPILE", cxx="", numba__fastmath=False),
        quiet_compiler(),
    ):
        yield


@contextmanager
def quiet_compiler() -> Iterator[None]:
    """Hide the compilers' remarks on generated code, about which a user can do nothing."""
    with warnings.catch_warnings():
        # PyTensor 2 reports an optimisation that it had to skip.
        warnings.filterwarnings("ignore", "Loop fusion failed")
        # PyTensor hides these as its Numba backend is imported. Its filters are lost if that
        # happens inside `catch_warnings`, as it does here and in any pytest test.
        warnings.filterwarnings("ignore", ".*Cannot cache compiled function")
        warnings.filterwarnings("ignore", ".*is faster on contiguous arrays")
        yield
