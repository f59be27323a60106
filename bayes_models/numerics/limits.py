"""Limits on size, past which a step is refused before it starts."""

from ..errors import NoReferenceError

#: The most variables that may all depend directly on each other. One factorisation of so many
#: takes about a second, and a route needs thousands.
LARGEST_DENSE = 3000


class TooLargeError(NoReferenceError):
    """A step would pass a limit on memory or size, however much time it had."""


def require_few_dense(count: int) -> None:
    """Refuse this many variables that all depend directly on each other, if they are too many."""
    if count > LARGEST_DENSE:
        raise TooLargeError(
            f"{count:,} Gaussian variables depend directly on each other, and the limit is "
            f"{LARGEST_DENSE:,}."
        )
