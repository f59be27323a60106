from . import datasets, exact, testing
from .errors import BayesModelsWarning
from .models.conjugate import (
    beta_bernoulli,
    beta_binomial,
    dirichlet_multinomial,
    gamma_exponential,
    gamma_poisson,
    normal_inverse_gamma,
    normal_mixture_prior,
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
from .models.regression import linear_regression
from .models.shift import prior_shift
from .numerical.quadrature import quadrature_posterior
from .posterior import Posterior
from .sampling.calibration import sbc
from .sampling.compiled import compile_model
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
    "compile_model",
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
    "linear_regression",
    "normal_inverse_gamma",
    "normal_mixture_prior",
    "normal_normal",
    "prior_shift",
    "quadrature_posterior",
    "sample",
    "sbc",
    "testing",
    "validate",
]

__version__: str
