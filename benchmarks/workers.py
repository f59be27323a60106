"""Sets up the processes that share a simulation's repeats."""

import warnings

from threadpoolctl import threadpool_limits


def quietly() -> None:
    warnings.simplefilter("ignore")
    threadpool_limits(1)
