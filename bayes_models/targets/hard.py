"""Catalogue entries whose examples NUTS is not expected to pass."""

import bayes_models as bm

from .conjugate import KNOWN_SIGMA, VARIANCE_PRIOR
from .entry import Arguments, entry
from .hierarchical import hierarchical_normal


@entry(
    "Regression coefficients",
    data="Longley's employment",
    formula="sigma² ~ InvGamma(alpha, beta),  "
    "coefficients ~ Normal(prior_mean, (prior_scale · sigma)²),\n"
    "y ~ Normal(coefficients₀ + x · coefficients₁…, sigma²)",
    posterior="sigma² | data is inverse-gamma, and given sigma the coefficients are multivariate "
    "normal.",
    help={
        "x": "The predictors. An intercept is added.",
        "y": "The responses.",
        "prior_mean": "The coefficients' prior means: one number, or one each, intercept first.",
        "prior_scale": "Their prior standard deviations in units of sigma: one, or one each.",
        **VARIANCE_PRIOR,
    },
    hard=True,
)
def linear_regression() -> Arguments:
    years = bm.datasets.longley()
    y = years.pop("employed")
    return {"x": years, "y": y, "prior_scale": 1e5, "alpha": 2, "beta": 0.2}


@entry(
    "Group means, in a funnel",
    data="Eight schools",
    hard=True,
    variant_of="hierarchical_normal",
    options={"centered": True},
)
def centered_hierarchical_normal() -> Arguments:
    return hierarchical_normal()


@entry(
    "A mean with Cauchy tails",
    data="Michelson's first 2 runs",
    hard=True,
    variant_of="jeffreys_normal",
)
def heavy_tailed_normal() -> Arguments:
    # Two runs leave mu with a Cauchy posterior.
    return {"x": bm.datasets.michelson()["speed"].head(2)}


@entry(
    "A mean under a mixture prior",
    data="School A of the eight",
    formula="mu ~ Σₖ weightsₖ Normal(prior_meansₖ, prior_sdsₖ²),  x ~ Normal(mu, sigma²)",
    posterior="mu | x mixes the components' posteriors, each weighted by its prior probability "
    "times its evidence.",
    help=KNOWN_SIGMA
    | {
        "weights": "Each component's prior probability.",
        "prior_means": "Each component's prior mean of mu.",
        "prior_sds": "Each component's prior standard deviation of mu.",
    },
    switches={"sufficient": "Observe only the mean of x."},
    usage="--x COL --sigma 2 --weights 0.5,0.5 --prior-means 0,5 --prior-sds 2",
    hard=True,
)
def normal_mixture_prior() -> Arguments:
    # School A, where coaching either does nothing or adds about 50 points: two modes.
    school = bm.datasets.eight_schools().head(1)
    prior = {"weights": [0.5, 0.5], "prior_means": [0, 50], "prior_sds": [3, 3]}
    return {"x": school["effect"], "sigma": school["se"].item(), **prior}
