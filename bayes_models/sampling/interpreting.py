"""Runs PyTensor graphs in NumPy, where a few calls would not repay a compilation."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytensor


@contextmanager
def helpers_uncompiled() -> Iterator[None]:
    """Interpret every graph that does not ask for a backend, as nutpie's density does.

    Compiling the starting point and other helpers would take longer than most sampling.
    """
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield
