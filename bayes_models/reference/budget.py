"""The time that the search for a reference may take."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ..errors import NoReferenceError
from ..numerics.limits import TooLargeError

#: Work is planned in operations, so that a seed gives the same answer on a faster machine.
OPERATIONS_PER_SECOND = 3e8


#: The most elements in one array of a graph, or coefficients in one of its linear maps. Work on
#: so many takes about 3 GB.
MOST_ELEMENTS = 50_000_000
#: How many of those are built in a second, at best.
_ELEMENTS_PER_SECOND = 2e7
_MORE_TIME = "Raise `max_seconds`, or use less of the data."


class OutOfTimeError(NoReferenceError):
    """`max_seconds` has passed."""


@dataclass
class Budget:
    """`report` is told what is being done, and the fraction of it that is finished."""

    seconds: float
    report: Callable[[str, float], None] = lambda description, done: None
    started: float = field(default_factory=time.monotonic)
    #: Once the reference is built, its density is evaluated without a limit.
    running: bool = True

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self.started)

    def points(self, seconds: float, cost: float) -> int:
        """How many points of this cost fit in these seconds of the default 300, scaled to ours."""
        return int(min(seconds * self.seconds / 300 * OPERATIONS_PER_SECOND / (cost + 50), 1e12))

    def reserve(self, elements: float) -> None:
        """Refuse, before it starts, a step that would build too many elements."""
        if not self.running:
            return
        if elements > MOST_ELEMENTS:
            raise TooLargeError(
                f"One step would hold {elements:,.0f} numbers, and the limit is {MOST_ELEMENTS:,}."
            )
        self.check()
        if elements / _ELEMENTS_PER_SECOND > self.left:
            raise OutOfTimeError(
                f"`max_seconds` ({self.seconds:g}) leaves no time for a step that holds "
                f"{elements:,.0f} numbers. {_MORE_TIME}"
            )

    def check(self) -> None:
        if self.running and self.left < 0:
            raise OutOfTimeError(f"`max_seconds` ({self.seconds:g}) ran out. {_MORE_TIME}")
