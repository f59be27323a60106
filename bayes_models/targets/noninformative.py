"""Catalogue entries for the models with flat and Jeffreys priors, each with its real example."""

import bayes_models as bm

from .conjugate import KNOWN_SIGMA, POISSON_DATA, SPEED_OF_LIGHT
from .entry import Arguments, entry


@entry(
    "A mean, flat prior",
    data="Michelson's speed of light",
    formula="p(mu) ∝ 1,  x ~ Normal(mu, sigma²)",
    posterior="mu | x ~ Normal(mean of x, sigma² / n).",
    help=KNOWN_SIGMA,
    switches={"sufficient": "Observe only the mean of x."},
)
def flat_normal() -> Arguments:
    return {"x": bm.datasets.michelson()["speed"], "sigma": 80}


@entry(
    "A spread, Jeffreys prior",
    data="Michelson's speed of light",
    formula="p(sigma) ∝ 1 / sigma,  x ~ Normal(mu, sigma²)",
    posterior="sigma² | x ~ InvGamma(n / 2, Σ(x − mu)² / 2).",
    help={"x": "The measurements. At least one must differ from mu.", "mu": "The known mean."},
    switches={"sufficient": "Observe only Σ(x − mu)²."},
)
def jeffreys_normal_scale() -> Arguments:
    return {"x": bm.datasets.michelson()["speed"], "mu": SPEED_OF_LIGHT}


@entry(
    "A mean and a spread, 1/σ prior",
    data="Michelson's first 20 runs",
    formula="p(mu, sigma) ∝ 1 / sigma,  x ~ Normal(mu, sigma²)",
    posterior="sigma² | x ~ InvGamma((n − 1) / 2, Σ(x − mean of x)² / 2), and mu | x is Student-t "
    "with n − 1 degrees of freedom.",
    help={"x": "The measurements. At least two must differ."},
    switches={"sufficient": "Observe only the mean and the sum of squares of x."},
)
def jeffreys_normal() -> Arguments:
    return {"x": bm.datasets.michelson()["speed"].head(20)}


@entry(
    "A rate, Jeffreys prior",
    data="Prussian horse kicks",
    formula="p(lam) ∝ lam^(−1/2),  x ~ Poisson(lam · exposure)",
    posterior="lam | x ~ Gamma(Σx + 1/2, rate Σ exposure).",
    help=POISSON_DATA,
    switches={"sufficient": "Observe only the total count over the total exposure."},
)
def jeffreys_poisson() -> Arguments:
    by_corps = bm.datasets.horse_kicks().groupby("corps")["deaths"]
    return {"x": by_corps.sum(), "exposure": by_corps.size()}


@entry(
    "A probability, Jeffreys prior",
    data="Arbuthnot's christenings",
    formula="p ~ Beta(1/2, 1/2),  x ~ Bernoulli(p)",
    posterior="p | x ~ Beta(Σx + 1/2, n − Σx + 1/2).",
    help={"x": "The outcomes: 1 and 0, or yes and no."},
    switches={"sufficient": "Observe only the number of ones."},
)
def jeffreys_bernoulli() -> Arguments:
    # Boys outnumbered girls in all 82 years, so this posterior peaks on the boundary.
    years = bm.datasets.arbuthnot()
    return {"x": years["boys"] > years["girls"]}
