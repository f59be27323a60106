from . import datasets, exact
from .errors import BayesModelsWarning
from .models.conjugate import (
    beta_bernoulli,
    beta_binomial,
    dirichlet_multinomial,
    gamma_exponential,
    gamma_poisson,
    normal_inverse_gamma,
    normal_normal,
)
from .models.empirical_bayes import empirical_bayes_normal
from .models.hierarchical import hierarchical_normal
from .models.noninformative import (
    flat_normal,
    jeffreys_bernoulli,
    jeffreys_normal,
    jeffreys_normal_scale,
    jeffreys_poisson,
)
from .models.shift import prior_shift
from .posterior import Posterior
from .sampling.runner import sample
from .validation.reference import exact_posterior
from .validation.report import Report, Verdict
from .validation.run import validate
from .validation.verdict import compare

__all__ = [
    "BayesModelsWarning",
    "Posterior",
    "Report",
    "Verdict",
    "beta_bernoulli",
    "beta_binomial",
    "compare",
    "datasets",
    "dirichlet_multinomial",
    "empirical_bayes_normal",
    "exact",
    "exact_posterior",
    "flat_normal",
    "gamma_exponential",
    "gamma_poisson",
    "hierarchical_normal",
    "jeffreys_bernoulli",
    "jeffreys_normal",
    "jeffreys_normal_scale",
    "jeffreys_poisson",
    "normal_inverse_gamma",
    "normal_normal",
    "prior_shift",
    "sample",
    "validate",
]

__version__: str
