"""Catalogue entries for the conjugate pairs, each with its real example."""

import math
from typing import TYPE_CHECKING

import bayes_models as bm

from .entry import Arguments, entry

if TYPE_CHECKING:
    import numpy as np

    from ..arrays import Array

#: Today's value for the speed of light in air, on Michelson's scale (Stigler, 1977).
SPEED_OF_LIGHT = 734.5

MEASUREMENTS = {"x": "The measurements."}
KNOWN_SIGMA = MEASUREMENTS | {"sigma": "The standard deviation of one measurement."}
POISSON_DATA = {
    "x": "The counts.",
    "exposure": "The time, area or population behind each count.",
}
VARIANCE_PRIOR = {
    "alpha": "The shape of the inverse-gamma prior for sigma².",
    "beta": "Its scale.",
}
_BETA_PRIOR = {
    "alpha": "The prior's pseudo-count of successes.",
    "beta": "The prior's pseudo-count of failures.",
}
_GAMMA_PRIOR = {"alpha": "The shape of the Gamma prior.", "beta": "Its rate."}
_MEAN_PRIOR = {
    "prior_mean": "The prior mean of mu.",
    "prior_count": "How many observations that prior is worth.",
}


@entry(
    "A probability, from counts",
    data="Arbuthnot's christenings",
    formula="p ~ Beta(alpha, beta),  successes ~ Binomial(trials, p)",
    posterior="p | data ~ Beta(alpha + successes, beta + failures).",
    help={
        "successes": "The successes in each row. The rows are pooled into one p.",
        "trials": "The trials in each row.",
        **_BETA_PRIOR,
    },
    switches={"sufficient": "Observe only the totals."},
)
def beta_binomial() -> Arguments:
    years = bm.datasets.arbuthnot()
    return {"successes": years["boys"], "trials": years["boys"] + years["girls"]}


@entry(
    "A probability, from 0/1 outcomes",
    data="Spambase e-mail",
    formula="p ~ Beta(alpha, beta),  x ~ Bernoulli(p)",
    posterior="p | x ~ Beta(alpha + Σx, beta + n − Σx).",
    help={"x": "The outcomes: 1 and 0, or yes and no.", **_BETA_PRIOR},
    switches={"sufficient": "Observe only the number of ones."},
)
def beta_bernoulli() -> Arguments:
    return {"x": bm.datasets.spambase()["spam"], "alpha": 2, "beta": 3}


@entry(
    "A mean, with known spread",
    data="Michelson's speed of light",
    formula="mu ~ Normal(prior_mean, prior_sd²),  x ~ Normal(mu, sigma²)",
    posterior="mu | x is normal, with precision 1 / prior_sd² + n / sigma².",
    help=KNOWN_SIGMA
    | {"prior_mean": "The prior mean of mu.", "prior_sd": "Its prior standard deviation."},
    switches={"sufficient": "Observe only the mean of x."},
)
def normal_normal() -> Arguments:
    return {"x": bm.datasets.michelson()["speed"], "sigma": 80, "prior_mean": 800, "prior_sd": 100}


@entry(
    "A rate, from counts",
    data="Prussian horse kicks",
    formula="lam ~ Gamma(alpha, rate beta),  x ~ Poisson(lam · exposure)",
    posterior="lam | x ~ Gamma(alpha + Σx, rate beta + Σ exposure).",
    help=POISSON_DATA
    | {"alpha": "The prior's pseudo-count of events.", "beta": "The exposure behind those."},
    switches={"sufficient": "Observe only the total count over the total exposure."},
)
def gamma_poisson() -> Arguments:
    return {"x": bm.datasets.horse_kicks()["deaths"], "alpha": 2, "beta": 2}


@entry(
    "A rate, from waiting times",
    data="Air-conditioner faults",
    formula="lam ~ Gamma(alpha, rate beta),  x ~ Exponential(rate lam)",
    posterior="lam | x ~ Gamma(alpha + n, rate beta + Σx).",
    help={
        "x": "The waiting times.",
        "alpha": "The prior's pseudo-count of events.",
        "beta": "The time that those took.",
    },
    switches={"sufficient": "Observe only the number of events and their total time."},
)
def gamma_exponential() -> Arguments:
    return {"x": bm.datasets.air_conditioning()["hours"], "alpha": 2, "beta": 200}


@entry(
    "Proportions of categories",
    data="Mendel's peas",
    formula="p ~ Dirichlet(alpha),  counts ~ Multinomial(Σ counts, p)",
    posterior="p | counts ~ Dirichlet(alpha + counts). Each component's marginal is a Beta.",
    help={
        "counts": "One column with a row per category, or a column per category.",
        "alpha": "The prior's pseudo-count: one number, or one per category.",
    },
    switches={"sufficient": "Observe only each category's total."},
)
def dirichlet_multinomial() -> Arguments:
    return {"counts": bm.datasets.mendel_peas()["count"], "alpha": 2}


@entry(
    "A mean and a spread",
    data="Michelson's speed of light",
    formula="sigma² ~ InvGamma(alpha, beta),  mu ~ Normal(prior_mean, sigma² / prior_count),\n"
    "x ~ Normal(mu, sigma²)",
    posterior="sigma² | x is inverse-gamma, mu | sigma, x is normal, and so mu | x is Student-t.",
    help=MEASUREMENTS | _MEAN_PRIOR | VARIANCE_PRIOR,
    switches={"sufficient": "Observe only the mean and the sum of squares of x."},
)
def normal_inverse_gamma() -> Arguments:
    speeds = bm.datasets.michelson()["speed"]
    return {"x": speeds, "prior_mean": 800, "prior_count": 1, "alpha": 2, "beta": 10_000}


@entry(
    "A probability, from failures",
    data="Kobe Bryant's shots",
    formula="p ~ Beta(alpha, beta),  x ~ NegativeBinomial(successes, p)",
    posterior="p | x ~ Beta(alpha + n · successes, beta + Σx).",
    help={
        "x": "The failures in each run of trials.",
        "successes": "The number of successes that ends a run. 1 gives the geometric distribution.",
        **_BETA_PRIOR,
    },
)
def beta_negative_binomial() -> Arguments:
    # The misses before each basket, counted across games. One last miss ends no run.
    shots = bm.datasets.bryant_shots()
    baskets = shots.index[shots["made"] == 1].to_series()
    misses = baskets - baskets.shift(fill_value=-1) - 1
    return {"x": misses.reset_index(drop=True), "successes": 1, "alpha": 2, "beta": 2}


@entry(
    "A Gamma's rate, with known shape",
    data="Michelson's five variances",
    formula="lam ~ Gamma(alpha, rate beta),  x ~ Gamma(shape, rate lam)",
    posterior="lam | x ~ Gamma(alpha + n · shape, rate beta + Σx).",
    help={"x": "The observations, all positive.", "shape": "Their known shape.", **_GAMMA_PRIOR},
)
def gamma_gamma() -> Arguments:
    # Half the sum of squares of 20 normal runs about their mean is Gamma(19 / 2, rate 1 / sigma²),
    # so lam is the precision of one run.
    variances = bm.datasets.michelson().groupby("experiment")["speed"].var()
    return {"x": variances * 19 / 2, "shape": 19 / 2, "alpha": 2, "beta": 10_000}


@entry(
    "A Pareto tail's index",
    data="Danish fire losses",
    formula="shape ~ Gamma(alpha, rate beta),  x ~ Pareto(shape, minimum)",
    posterior="shape | x ~ Gamma(alpha + n, rate beta + Σ log(x / minimum)).",
    help={
        "x": "The observations, none below the minimum.",
        "minimum": "The known threshold at which the tail starts.",
        **_GAMMA_PRIOR,
    },
)
def gamma_pareto() -> Arguments:
    return {"x": bm.datasets.danish_fires()["loss"], "minimum": 10, "alpha": 2, "beta": 1}


@entry(
    "A uniform's upper bound",
    data="Draft lottery of 1970",
    formula="upper ~ Pareto(alpha, minimum),  x ~ Uniform(0, upper)",
    posterior="upper | x ~ Pareto(alpha + n, max(minimum, max x)).",
    help={
        "x": "The observations, none negative.",
        "alpha": "The shape of the Pareto prior: how many observations it is worth.",
        "minimum": "The least value of the upper bound that the prior allows.",
    },
)
def pareto_uniform() -> Arguments:
    # The German tank problem, with serial numbers treated as continuous: twelve of the capsules
    # suggest how many there were. The answer is 366.
    days = bm.datasets.draft_lottery()
    return {"x": days[days["day"] == 1].set_index("month")["number"], "alpha": 1, "minimum": 100}


@entry(
    "A spread, with known mean",
    data="Michelson's speed of light",
    formula="sigma² ~ InvGamma(alpha, beta),  x ~ Normal(mu, sigma²)",
    posterior="sigma² | x ~ InvGamma(alpha + n / 2, beta + Σ(x − mu)² / 2).",
    help=MEASUREMENTS | {"mu": "The known mean."} | VARIANCE_PRIOR,
)
def inverse_gamma_normal() -> Arguments:
    return {"x": bm.datasets.michelson()["speed"], "mu": SPEED_OF_LIGHT, "alpha": 2, "beta": 10_000}


@entry(
    "A log-normal's two parameters",
    data="Air-conditioner faults",
    formula="sigma² ~ InvGamma(alpha, beta),  mu ~ Normal(prior_mean, sigma² / prior_count),\n"
    "log x ~ Normal(mu, sigma²)",
    posterior="that of `normal_inverse_gamma` on log x. The evidence is that of x itself.",
    help={"x": "The observations, all positive."} | _MEAN_PRIOR | VARIANCE_PRIOR,
)
def lognormal_inverse_gamma() -> Arguments:
    hours = bm.datasets.air_conditioning()["hours"]
    return {"x": hours, "prior_mean": 4, "prior_count": 1, "alpha": 2, "beta": 2}


_TABLE = {
    "x": "The measurements, with a column per variable.",
    "prior_mean": "The prior mean of mu: one number, or one per variable.",
}
_MATRIX = "One number (times the identity), its diagonal, or its rows, as in '2,1;1,2'."


@entry(
    "Means, with known covariance",
    data="Frets' brothers' heads",
    formula="mu ~ MvNormal(prior_mean, prior_cov),  x ~ MvNormal(mu, cov)",
    posterior="mu | x is multivariate normal, with precision prior_cov⁻¹ + n · cov⁻¹.",
    help=_TABLE
    | {
        "cov": f"The covariance matrix of one row. {_MATRIX}",
        "prior_cov": "The prior covariance matrix of mu, in the same forms.",
    },
    usage="--x COL,COL --cov '2,1;1,2' --prior-mean 0 --prior-cov 100",
)
def multivariate_normal_mean() -> Arguments:
    lengths = bm.datasets.frets()[["first_length", "second_length"]]
    return {"x": lengths, "cov": [[100, 70], [70, 100]], "prior_mean": 190, "prior_cov": 400}


@entry(
    "Means and a covariance matrix",
    data="Frets' brothers' heads",
    formula="cov ~ InvWishart(df, scale),  mu ~ MvNormal(prior_mean, cov / prior_count),\n"
    "x ~ MvNormal(mu, cov)",
    posterior="cov | x is inverse-Wishart with df + n degrees of freedom, and mu | x is "
    "multivariate Student-t.",
    help=_MEAN_PRIOR
    | _TABLE
    | {
        "df": "The prior's degrees of freedom: more than the number of variables less one.",
        "scale": f"Its scale matrix. {_MATRIX}",
    },
    usage="--x COL,COL --prior-mean 0 --prior-count 1 --df 4 --scale 1",
)
def normal_inverse_wishart() -> Arguments:
    heads = bm.datasets.frets()[["first_length", "first_breadth"]]
    return {"x": heads, "prior_mean": [190, 150], "prior_count": 1, "df": 4, "scale": [100, 50]}


@entry(
    "Any exponential family",
    data="Air-conditioner faults",
    formula="eta ∝ exp(eta · prior_total − prior_count · A(eta)),  "
    "x ~ h(x) exp(eta · T(x) − A(eta))",
    posterior="eta | x ∝ exp(eta · (prior_total + Σ T(x)) − (prior_count + n) · A(eta)), where T "
    "is `statistic` and A is `log_partition`.",
    python_only=True,
)
def exponential_family() -> Arguments:
    # The shape of a Gamma with a known scale, whose conjugate prior has no name.
    import numpy as np

    return {
        "x": bm.datasets.air_conditioning()["hours"],
        "statistic": np.log,
        "log_partition": _gamma_log_partition,
        "prior_total": math.log(100),
        "prior_count": 1,
        "support": (0, math.inf),
        "log_base": _gamma_log_base,
        "simulate": _gamma_draws,
    }


_GAMMA_SCALE = 150.0


def _gamma_log_partition(shape: "Array") -> "Array":
    from scipy.special import gammaln

    return gammaln(shape) + shape * math.log(_GAMMA_SCALE)


def _gamma_log_base(x: "Array") -> "Array":
    import numpy as np

    return -np.log(x) - x / _GAMMA_SCALE


def _gamma_draws(shape: "Array", rng: "np.random.Generator") -> "Array":
    return rng.gamma(shape, _GAMMA_SCALE)
