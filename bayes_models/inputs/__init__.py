"""Checks and coerces users' data, and keeps their labels.

A factory and its exact posterior call the same check, so they accept and refuse the same input.
"""

from .arguments import (
    amounts,
    at_least,
    binomial_data,
    category_counts,
    counts,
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
from .multivariate import (
    covariance,
    mean_vector,
    more_vectors,
    require_positive_definite,
    vectors,
    wishart_df,
)
from .values import Values, finite, one_of, positive, probability, whole_number

__all__ = [
    "Values",
    "amounts",
    "at_least",
    "binomial_data",
    "category_counts",
    "classifier_output",
    "confusion_data",
    "counts",
    "covariance",
    "durations",
    "estimates",
    "finite",
    "hyperprior",
    "mean_vector",
    "measurements",
    "mixture_prior",
    "more_vectors",
    "one_of",
    "outcomes",
    "poisson_data",
    "positive",
    "probability",
    "proportions",
    "rates",
    "regression_data",
    "require_positive_definite",
    "require_spread",
    "require_spread_about",
    "vectors",
    "warn_if_named_rows",
    "whole_number",
    "wishart_df",
]
