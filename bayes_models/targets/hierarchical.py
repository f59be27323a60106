"""Catalogue entries for the models of many groups, each with its real example."""

import bayes_models as bm

from .entry import Arguments, entry

_ESTIMATES = {"x": "One estimate per group.", "se": "Their standard errors."}
_CENTERED = {
    "centered": "Use the centred parameterisation of theta. By default it is used only if the "
    "groups plainly differ."
}


@entry(
    "Group means, fitted prior",
    data="BCG vaccine trials",
    formula="theta ~ Normal(prior_mean, prior_sd²),  x ~ Normal(theta, se²)",
    posterior="theta | x is normal, each estimate shrunk towards the fitted mean.",
    help=_ESTIMATES,
)
def empirical_bayes_normal() -> Arguments:
    trials = bm.datasets.bcg()
    return {"x": trials["log_risk_ratio"], "se": trials["se"]}


@entry(
    "Group means, full Bayes",
    data="Eight schools",
    formula="mu ~ Normal(prior_mean, prior_sd²),  tau ~ tau_prior(tau_scale),\n"
    "theta ~ Normal(mu + covariates · slopes, tau²),  x ~ Normal(theta, se²)",
    posterior="tau | x by quadrature; mu, any slopes and each theta are mixtures of normals over "
    "it.",
    help=_ESTIMATES
    | {
        "covariates": "Predictors of theta. Their slopes have flat priors, and mu is the "
        "intercept. They are used as they are: NUTS prefers them centred.",
        "df": "The degrees of freedom behind the standard errors, which make the errors Student-t.",
        "prior_mean": "The prior mean of mu.",
        "prior_sd": "Its prior standard deviation. inf makes the prior flat.",
        "tau_prior": "half-cauchy, half-normal or flat.",
        "tau_scale": "That prior's scale. By default it is the median standard error.",
    },
    switches={
        "centered": "Use the centred parameterisation of theta. It suits NUTS only when the groups "
        "differ by far more than their standard errors."
    },
)
def hierarchical_normal() -> Arguments:
    schools = bm.datasets.eight_schools()
    return {"x": schools["effect"], "se": schools["se"], "prior_sd": 5, "tau_scale": 5}


@entry(
    "Group proportions",
    data="Batters of 1970",
    formula="mu ~ Uniform(0, 1),  spread ~ flat,  alpha = mu / spread²,  "
    "beta = (1 − mu) / spread²,\n"
    "theta ~ Beta(alpha, beta),  successes ~ Binomial(trials, theta)",
    posterior="mu and spread by quadrature; each theta is a mixture of Betas over them.",
    help={
        "successes": "Each group's successes.",
        "trials": "Its trials.",
        "covariates": "Predictors of the logit of the mean, which is mu at their average.",
    },
    switches=_CENTERED,
)
def hierarchical_binomial() -> Arguments:
    players = bm.datasets.batters()
    return {"successes": players["hits"], "trials": players["at_bats"]}


@entry(
    "Group rates",
    data="Pump failures",
    formula="log_mu ~ flat,  cv ~ HalfCauchy(1),  alpha = 1 / cv²,  beta = alpha / exp(log_mu),\n"
    "theta ~ Gamma(alpha, rate beta),  counts ~ Poisson(exposure · theta)",
    posterior="log_mu and cv by quadrature; each theta is a mixture of Gammas over them.",
    help={
        "counts": "Each group's events.",
        "exposure": "Its exposure.",
        "covariates": "Predictors of the log of the mean, which is log_mu at their average.",
    },
    switches=_CENTERED,
)
def hierarchical_poisson() -> Arguments:
    pumps = bm.datasets.pumps()
    return {"counts": pumps["failures"], "exposure": pumps["thousand_hours"]}
