"""The warnings that several ways of shrinking share."""

import inspect
import warnings

from ..errors import BayesModelsWarning, Message

_TOO_NARROW = Message(
    "every group gets the pooled value, and the intervals are too narrow. Use {method:full}, which "
    "allows for not knowing the spread."
)


def warn(message: str) -> None:
    """Warn at the line that called a `shrink_*` function."""
    frame = inspect.currentframe()
    stacklevel = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame = frame.f_back
        stacklevel += 1
    warnings.warn(message, BayesModelsWarning, stacklevel=stacklevel)


def warn_of_zero_spread(what: str, consequence: str = _TOO_NARROW) -> None:
    warn(
        Message(
            "The {what} vary no more than chance explains, so the fitted spread between groups is "
            "zero: {consequence}",
            what=what,
            consequence=consequence,
        )
    )
