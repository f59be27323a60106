"""Models with and without a common slip, each beside a SciPy density and a NumPy generator."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy import stats

norm = stats.norm
Y = np.array([0.4, 2.1, 1.3, 0.2, 3.0, 1.7])
GROUP, X = np.array([0, 0, 1, 1, 2, 2]), np.linspace(-1, 1, 6)


@dataclass
class Case:
    """`body(bug)` states the model. The report should name `parameter` and `cause`."""

    body: object
    log_density: object
    simulate: object
    parameter: str
    cause: str

    def model(self, bug):
        with pm.Model() as model:
            self.body(bug)
        return model


def jacobian(bug):
    log_sigma = pm.Flat("log_sigma")
    sigma = pm.math.exp(log_sigma)
    pm.Potential("prior", pm.logp(pm.Gamma.dist(2, 1), sigma) + (0 if bug else log_sigma))
    pm.Normal("y", 0, sigma, observed=Y[:2])


def simulate_jacobian(rng):
    sigma = rng.gamma(2)
    return {"log_sigma": np.log(sigma)}, {"y": rng.normal(0, sigma, 2)}


def variance(bug):
    pm.Normal("y", pm.Normal("mu", 0, 3), 4 if bug else 2, observed=Y)


def simulate_variance(rng):
    mu = rng.normal(0, 3)
    return {"mu": mu}, {"y": rng.normal(mu, 2, 6)}


def rate(bug):
    pm.Exponential("y", pm.Gamma("lam", 3, 2 if bug else 0.5), observed=Y)


def simulate_rate(rng):
    lam = rng.gamma(3, 2)
    return {"lam": lam}, {"y": rng.exponential(1 / lam, 6)}


def index(bug):
    pm.Normal("y", pm.Normal("a", shape=3)[GROUP - bug], 1, observed=Y)


def simulate_index(rng):
    a = rng.normal(size=3)
    return {"a": a}, {"y": rng.normal(a[GROUP])}


def broadcast(bug):
    y = pm.Data("y", Y)
    mean = pm.Normal("b") * (X[:, None] if bug else X)
    pm.Potential("likelihood", pm.logp(pm.Normal.dist(mean, 1), y))


def simulate_broadcast(rng):
    b = rng.normal()
    return {"b": b}, {"y": rng.normal(b * X)}


def truncation(bug):
    mu = pm.Normal("mu")
    if bug:
        pm.Normal("y", mu, 1, observed=Y)
    else:
        pm.TruncatedNormal("y", mu, 1, lower=0, observed=Y)


def simulate_truncation(rng):
    mu = rng.normal()
    return {"mu": mu}, {"y": stats.truncnorm.rvs(-mu, np.inf, mu, size=6, random_state=rng)}


CASES = {
    "Jacobian": Case(
        jacobian,
        lambda p: (
            stats.loggamma.logpdf(p["log_sigma"], 2)
            + norm.logpdf(Y[:2], 0, np.exp(p["log_sigma"])).sum()
        ),
        simulate_jacobian,
        "log_sigma",
        "log-Jacobian of the change to exp(log_sigma) is missing",
    ),
    "variance": Case(
        variance,
        lambda p: norm.logpdf(p["mu"], 0, 3) + norm.logpdf(Y, p["mu"], 2).sum(),
        simulate_variance,
        "mu",
        "a variance is given as an sd in the distribution of y",
    ),
    "rate": Case(
        rate,
        lambda p: (
            stats.gamma.logpdf(p["lam"], 3, scale=2)
            + stats.expon.logpdf(Y, scale=1 / p["lam"]).sum()
        ),
        simulate_rate,
        "lam",
        "a rate is taken for a scale, or the reverse, in the distribution of lam",
    ),
    "index": Case(
        index,
        lambda p: norm.logpdf(p["a"]).sum() + norm.logpdf(Y, p["a"][GROUP]).sum(),
        simulate_index,
        "a",
        "an index into a is off by one",
    ),
    "broadcast": Case(
        broadcast,
        lambda p: norm.logpdf(p["b"]) + norm.logpdf(Y, p["b"] * X).sum(),
        simulate_broadcast,
        "b",
        "makes 36 terms of 6",
    ),
    "truncation": Case(
        truncation,
        lambda p: norm.logpdf(p["mu"]) + stats.truncnorm.logpdf(Y, -p["mu"], np.inf, p["mu"]).sum(),
        simulate_truncation,
        "mu",
        "the truncation of y to [0, inf] is missing",
    ),
}
