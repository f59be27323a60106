"""Checks and coerces users' data, and keeps their labels.

A factory and its exact twin call the same check, so they accept and refuse the same input.
"""

from .arguments import (
    binomial_data,
    category_counts,
    durations,
    measurements,
    mixture_prior,
    outcomes,
    poisson_data,
    regression_data,
    require_spread,
    require_spread_about,
    warn_if_named_rows,
)
from .classifier import classifier_output, confusion_data
from .groups import estimates, hyperprior, proportions, rates
from .values import Values, finite, one_of, positive, probability, whole_number

__all__ = [
    "Values",
    "binomial_data",
    "category_counts",
    "classifier_output",
    "confusion_data",
    "durations",
    "estimates",
    "finite",
    "hyperprior",
    "measurements",
    "mixture_prior",
    "one_of",
    "outcomes",
    "poisson_data",
    "positive",
    "probability",
    "proportions",
    "rates",
    "regression_data",
    "require_spread",
    "require_spread_about",
    "warn_if_named_rows",
    "whole_number",
]
