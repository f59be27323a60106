"""What we use of PyTensor that it does not document."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytensor
from pytensor.graph.op import Op


def with_properties(op: Op, **changes: object) -> Op:
    """The same kind of operation, with some of its constructor's arguments changed."""
    return type(op)(**{**op._props_dict(), **changes})


@contextmanager
def blas_search_forgotten() -> Iterator[None]:
    """Undo any search for BLAS that is first made in this block.

    PyTensor caches `blas__ldflags` when it is first read, and finds no BLAS without a compiler.
    """
    cache = vars(type(pytensor.config).blas__ldflags)
    was_searched = "val" in cache
    try:
        yield
    finally:
        if not was_searched:
            cache.pop("val", None)
