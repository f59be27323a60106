"""Names for the array types used throughout the package, and small helpers for arrays."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

#: What users may pass as data: a number, a list, an array or a pandas object.
DataLike: TypeAlias = Any

#: Values of a posterior's variables, each with one leading axis that runs over points.
Points: TypeAlias = Mapping[str, Array]

Function: TypeAlias = Callable[[Array], Array]
LogDensity: TypeAlias = Function

#: Is told how many elements a step is about to build, and raises if that is too many.
Reserve: TypeAlias = Callable[[float], None]

Seed: TypeAlias = int | np.random.Generator | None


def unlimited(elements: float) -> None:
    """The `Reserve` that allows every step."""


def slices(count: int, size: int = 2**13) -> list[slice]:
    """Slices of a long axis, short enough to keep the work in the processor's cache."""
    return [slice(start, start + size) for start in range(0, count, size)]


def leading(values: Array, shape: Shape) -> Array:
    """Give `(n, ...)` values the axes to broadcast against `(n, *shape)`."""
    return values.reshape(len(values), *[1] * (len(shape) + 1 - values.ndim), *values.shape[1:])


@contextmanager
def quietly() -> Iterator[None]:
    """Silence SciPy about far tails, whose results are checked."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield
