"""The package's own warning and error classes."""


class BayesModelsWarning(UserWarning):
    """An answer was computed, but should not be trusted as it stands."""


class NoReferenceError(ValueError):
    """The model may be sound, but its exact posterior is not known."""
