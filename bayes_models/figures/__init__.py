"""Draws each kind of result, for its own `plot()` and for `bayes_models.plots`."""
