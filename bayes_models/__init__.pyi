from . import datasets, exact, plots, testing
from .decisions.comparisons import choose, prob_greater
from .decisions.dominance import dominates
from .decisions.estimates import bayes_estimate, expected_loss
from .decisions.exchangeable import polya_urn, sequence_probability
from .decisions.frequency import risk
from .decisions.hypotheses import classify
from .decisions.intervals import credible_interval
from .decisions.peaks import map_estimate
from .decisions.weighted import weighted_estimate
from .distributions import Posterior
from .errors import BayesModelsWarning, ImproperPosteriorError, InputError, NoReferenceError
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
from .models.exponential_families import exponential_family
from .models.hierarchical import hierarchical_normal
from .models.hierarchical_counts import hierarchical_binomial, hierarchical_poisson
from .models.jeffreys import jeffreys_prior
from .models.noninformative import (
    flat_normal,
    jeffreys_bernoulli,
    jeffreys_normal,
    jeffreys_normal_scale,
    jeffreys_poisson,
)
from .models.regression import linear_regression
from .models.shift import prior_shift
from .models.shift_confusion import prior_shift_confusion
from .reference.exact import exact_posterior
from .reference.quadrature import quadrature_posterior
from .sampling.compiled import compile_model
from .sampling.runner import sample
from .shift.adjust import adjust_probabilities
from .shift.classifier import PriorShiftClassifier
from .shift.estimate import estimate_shift
from .shrinkage.counts import shrink_proportions, shrink_rates
from .shrinkage.means import shrink_means
from .validation.report import Report, Verdict
from .validation.run import validate
from .validation.sbc import sbc
from .validation.verdict import compare

__all__ = [
    "BayesModelsWarning",
    "ImproperPosteriorError",
    "InputError",
    "NoReferenceError",
    "Posterior",
    "PriorShiftClassifier",
    "Report",
    "Verdict",
    "adjust_probabilities",
    "bayes_estimate",
    "beta_bernoulli",
    "beta_binomial",
    "choose",
    "classify",
    "compare",
    "compile_model",
    "credible_interval",
    "datasets",
    "dirichlet_multinomial",
    "dominates",
    "empirical_bayes_normal",
    "estimate_shift",
    "exact",
    "exact_posterior",
    "expected_loss",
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
    "jeffreys_prior",
    "linear_regression",
    "map_estimate",
    "normal_inverse_gamma",
    "normal_mixture_prior",
    "normal_normal",
    "plots",
    "polya_urn",
    "prior_shift",
    "prior_shift_confusion",
    "prob_greater",
    "quadrature_posterior",
    "risk",
    "sample",
    "sbc",
    "sequence_probability",
    "shrink_means",
    "shrink_proportions",
    "shrink_rates",
    "testing",
    "validate",
    "weighted_estimate",
]

__version__: str
