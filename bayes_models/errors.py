"""The package's warning, and its errors, each of which is a `ValueError`."""


class BayesModelsWarning(UserWarning):
    """An answer was computed, but should not be trusted as it stands."""


class BayesModelsError(ValueError):
    """Any refusal by this package. Other exceptions come from a bug, or from the user's code."""


class InputError(BayesModelsError):
    """An argument or a file is not what it must be."""


class ImproperPosteriorError(BayesModelsError):
    """The prior and the data leave a posterior with infinite mass."""


class NoReferenceError(BayesModelsError):
    """The model may be sound, but its posterior is not known by any route that was tried."""


class NumericalError(BayesModelsError):
    """The answer exists, but cannot be computed accurately in double precision."""
