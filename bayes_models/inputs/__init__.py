"""Checks and coerces users' data, and keeps their labels.

A factory and its exact posterior call the same check, so they accept and refuse the same input.
"""

# ruff: noqa: F401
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
from .groups import estimates, events_and_exposure, hyperprior, proportions, rates
from .multivariate import (
    covariance,
    mean_vector,
    more_vectors,
    require_positive_definite,
    vectors,
    wishart_df,
)
from .values import Values, finite, one_of, positive, probability, whole_number
