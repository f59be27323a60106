"""Clocks for the benchmarks."""

import time
import tracemalloc
from collections.abc import Callable


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """The best time of a few calls."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def megabytes(call: Callable[[], object]) -> float:
    """The most memory that Python and NumPy allocate during a call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
