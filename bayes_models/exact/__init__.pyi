from .conjugate import (
    beta_bernoulli,
    beta_binomial,
    dirichlet_multinomial,
    gamma_exponential,
    gamma_poisson,
    normal_inverse_gamma,
    normal_mixture_prior,
    normal_normal,
)
from .empirical_bayes import empirical_bayes_normal
from .exponential_families import exponential_family
from .hierarchical import hierarchical_normal
from .hierarchical_counts import hierarchical_binomial, hierarchical_poisson
from .noninformative import (
    flat_normal,
    jeffreys_bernoulli,
    jeffreys_normal,
    jeffreys_normal_scale,
    jeffreys_poisson,
)
from .regression import linear_regression
from .shift.confusion import prior_shift_confusion
from .shift.quadrature import prior_shift

__all__ = [
    "beta_bernoulli",
    "beta_binomial",
    "dirichlet_multinomial",
    "empirical_bayes_normal",
    "exponential_family",
    "flat_normal",
    "gamma_exponential",
    "gamma_poisson",
    "hierarchical_binomial",
    "hierarchical_normal",
    "hierarchical_poisson",
    "jeffreys_bernoulli",
    "jeffreys_normal",
    "jeffreys_normal_scale",
    "jeffreys_poisson",
    "linear_regression",
    "normal_inverse_gamma",
    "normal_mixture_prior",
    "normal_normal",
    "prior_shift",
    "prior_shift_confusion",
]
