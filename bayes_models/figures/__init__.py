"""Draws each kind of result, for its own `plot()` and for `bayes_models.plots`.

The results import these modules, so each module states what it reads as a protocol, or takes plain
data. A result imports its module only when it is plotted, since Matplotlib is slow to load.
"""
