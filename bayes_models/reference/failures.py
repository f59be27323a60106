"""The ways in which a block or a route can fail. The plan and the refusals go by these types."""

from ..errors import ImproperPosteriorError, NoReferenceError, NumericalError
from ..numerics.optimize.modes import ManyModesError


class UnreadableError(NoReferenceError):
    """One way of taking a model's graph apart failed, and a plainer one may not."""


class IllConditionedError(NumericalError):
    """A block's integral is lost to rounding, though the model's own density may not be."""


class PoorProposalError(NoReferenceError):
    """A proposal does not fit the posterior."""


class OutOfTimeError(NoReferenceError):
    """`max_seconds` has passed."""


class UnderflowError(NumericalError):
    """The model's log density is wrong where the posterior has mass, so no route can help."""


class IncompleteSearchError(ManyModesError):
    """There are more peaks than any route can search or cover."""


class NoPosteriorError(NoReferenceError, ImproperPosteriorError):
    """There is no reference, because there is no posterior."""
