"""Densities that are hard to compare: right ones that round, and wrong ones that hide it.

Each case is a function that states a model, and the log density that it is compared with.
"""

import math

import numpy as np
import pymc as pm
from scipy import special, stats

N = stats.norm.logpdf
Y = np.random.default_rng(0).normal(3, 1, 20)
X = np.linspace(-1, 1, 20)
COUNTS = np.array([0, 3, 3, 0, 1, 5])
OUTCOMES = np.random.default_rng(1).random(20) < special.expit(X)


def location_and_scale(y, slip=lambda p: 0):
    return (
        lambda: pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("s"), observed=y),
        lambda p: N(y, p["mu"], p["s"]).sum() + slip(p),
    )


def regression(slip):
    area, price = 2000 + 500 * X, 3e5 + 1e5 * X + 2e4 * (Y - 3)

    def model():
        mean = pm.Flat("a") + pm.Flat("b") * area
        pm.Normal("y", mean, pm.HalfFlat("s"), observed=price)

    return model, lambda p: N(price, p["a"] + p["b"] * area, p["s"]).sum() + slip(p)


def prior_in_conflict(slip):
    return (
        lambda: pm.Normal("y", pm.Normal("mu"), 1, observed=3e5 + Y),
        lambda p: N(p["mu"]) + N(3e5 + Y, p["mu"]).sum() + slip * np.sin(p["mu"]),
    )


def negative_binomial(shape, counts=COUNTS, slip=0):
    def model():
        mu, alpha = pm.Gamma("mu", shape, shape), pm.Gamma("a", shape, shape)
        pm.NegativeBinomial("y", mu=mu, alpha=alpha, observed=counts)

    def meant(p):
        prior = stats.gamma.logpdf([p["mu"], p["a"]], shape + slip, scale=1 / shape).sum()
        return prior + stats.nbinom.logpmf(counts, p["a"], p["a"] / (p["a"] + p["mu"])).sum()

    return model, meant


def logistic(log_likelihood, unit):
    def model():
        logit = pm.Normal("a", 0, 100) + pm.Normal("b", 0, 100) * unit * X
        pm.Bernoulli("y", logit_p=logit, observed=OUTCOMES)

    def meant(p):
        return N([p["a"], p["b"]], 0, 100).sum() + log_likelihood(p["a"] + p["b"] * unit * X).sum()

    return model, meant


def with_integer(prior, log_prior, slip=lambda k: 0, step=0.1):
    """A normal mean that is moved by the sum of a discrete variable."""
    return (
        lambda: pm.Normal("y", pm.Normal("mu") + step * prior().sum(), 1, observed=Y),
        lambda p: (
            N(p["mu"])
            + np.sum(log_prior(p["k"]))
            + N(Y, p["mu"] + step * np.sum(p["k"]) + slip(p["k"])).sum()
        ),
    )


def indicators(slip, shape=(), chance=1e-4):
    return with_integer(
        lambda: pm.Bernoulli("k", chance, shape=shape), stats.bernoulli(chance).logpmf, slip, 3
    )


def poisson(log_prior=lambda k: stats.poisson.logpmf(k, 3), slip=lambda k: 0):
    return with_integer(lambda: pm.Poisson("k", 3), log_prior, slip)


def category(slip):
    chances = special.softmax(-np.arange(300) / 10)
    return with_integer(lambda: pm.Categorical("k", chances), lambda k: np.log(chances[k]), slip)


def population(slip):
    """The data rule out every value that the prior draws."""
    return (
        lambda: pm.Binomial("y", pm.Poisson("n", 10), pm.Beta("p", 2, 2), observed=[60, 70]),
        lambda p: (
            stats.poisson.logpmf(p["n"], 10 + slip)
            + stats.beta.logpdf(p["p"], 2, 2)
            + stats.binom.logpmf([60, 70], p["n"], p["p"]).sum()
        ),
    )


def upper_end(slip):
    """The data rule out everything near the start."""
    y = 1e6 * Y
    return (
        lambda: pm.Uniform("y", 0, pm.HalfFlat("top"), observed=y),
        lambda p: stats.uniform.logpdf(y, 0, p["top"]).sum() - slip * np.log(p["top"]),
    )


RIGHT = {
    "upper end": upper_end(0),
    "large units": location_and_scale(3e5 + 1e5 * Y),
    "timestamps": location_and_scale(1.7e9 + Y),
    "regression in large units": regression(lambda p: 0),
    "prior in conflict": prior_in_conflict(0),
    "negative binomial": negative_binomial(0.01),
    "vaguer negative binomial": negative_binomial(0.001),
    "negative binomial of zeros": negative_binomial(0.01, np.zeros(6, int)),
    "1 - p rounds": logistic(lambda x: stats.bernoulli.logpmf(OUTCOMES, special.expit(x)), 1),
    "exp overflows": logistic(lambda x: OUTCOMES * x - np.log(1 + np.exp(x)), 1000),
    "difference of CDFs": poisson(lambda k: np.log(np.diff(stats.poisson.cdf([k - 1, k], 3)))),
    "plain Python": poisson(lambda k: math.log(3.0 ** int(k) / math.factorial(k))),
    "indicators": indicators(lambda k: 0, 30),
    "category": category(lambda k: 0),
    "population": population(0),
}
WRONG = {
    "upper end": upper_end(1),
    "Jacobian in large units": location_and_scale(3e5 + 1e5 * Y, lambda p: -np.log(p["s"])),
    "Jacobian in huge units": location_and_scale(1e12 * Y, lambda p: -np.log(p["s"])),
    "Jacobian in small units": location_and_scale(1e-9 * Y, lambda p: -np.log(p["s"])),
    "prior on timestamps": location_and_scale(1.7e9 + Y, lambda p: N(p["mu"], 1.7e9, 1e3)),
    "bound in large units": location_and_scale(1e5 * Y, lambda p: np.log(p["mu"] < 3e5)),
    "prior in large units": regression(lambda p: N(p["a"], 0, 1e6)),
    "prior in conflict": prior_in_conflict(0.1),
    "negative binomial": negative_binomial(0.01, slip=0.01),
    "rare indicator": indicators(lambda k: -6 * k),
    "one indicator of many": indicators(lambda k: k[17], 30),
    "two indicators at once": indicators(lambda k: k[0] * k[1] * (1 - k[2]), 3),
    "rare category": category(lambda k: k == 217),
    "far count": poisson(slip=lambda k: k == 25),
    "truncated count": poisson(lambda k: stats.poisson.logpmf(k, 3) + np.log(k <= 15)),
    "population": population(1),
}
