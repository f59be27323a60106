"""Everyday models of real data. Their references come from `reference_posterior`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm

from .. import datasets
from ..arrays import Array
from ..models.conjugate.multivariate import normal_inverse_wishart
from .target import Definition

DEFINITIONS: list[Definition] = []


def _target(tags: str, summary: str) -> Callable[[Callable[[], None]], Callable[[], None]]:
    """Adds a target for the body of a `with pm.Model()` block, under that function's name."""

    def add(body: Callable[[], None]) -> Callable[[], None]:
        build = partial(_built, body)
        DEFINITIONS.append(Definition(body.__name__, (*tags.split(), "real"), summary, build))
        return body

    return add


def _built(body: Callable[[], None]) -> pm.Model:
    with pm.Model() as model:
        body()
    return model


def _standardised(table: pd.DataFrame | pd.Series) -> Array:
    return ((table - table.mean()) / table.std()).to_numpy()


@_target("easy regression", "Second sons' head lengths on three other measurements")
def frets_regression() -> None:
    heads = datasets.frets()
    y = _standardised(heads.pop("second_length"))
    mean = pm.Normal("intercept") + _standardised(heads) @ pm.Normal("slopes", shape=3)
    pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)


@_target("easy regression", "A logistic regression of 4,601 e-mails on six features")
def spam_logistic_regression() -> None:
    mail = datasets.spambase()
    spam = mail.pop("spam")
    features = _standardised(mail.transform(np.log1p))
    logits = pm.Normal("intercept", 0, 2.5) + features @ pm.Normal("slopes", 0, 2.5, shape=6)
    pm.Bernoulli("spam", logit_p=logits, observed=spam)


@_target("easy regression", "The means of Michelson's five experiments, with Student-t errors")
def michelson_robust_regression() -> None:
    runs = datasets.michelson()
    means = pm.Normal("means", 8, 2, shape=5)[runs["experiment"].to_numpy() - 1]
    nu = pm.Gamma("nu", 2, 0.2)
    sigma = pm.HalfNormal("sigma", 2)
    pm.StudentT("speed", nu=nu, mu=means, sigma=sigma, observed=runs["speed"] / 100)


@_target("easy mixed", "Draft lottery numbers, with a trend and an effect of each month")
def lottery_mixed_model() -> None:
    days = datasets.draft_lottery()
    months = pm.HalfNormal("tau", 0.2) * pm.Normal("z", shape=12)
    mean = pm.Normal("intercept") + pm.Normal("trend") * np.linspace(-1, 1, len(days))
    mean += months[days["month"].to_numpy() - 1]
    pm.Normal("number", mean, pm.HalfNormal("sigma"), observed=_standardised(days["number"]))


@_target("easy mixed", "Deaths from horse kicks: a Poisson model with an effect of each corps")
def horse_kicks_mixed_model() -> None:
    kicks = datasets.horse_kicks()
    corps, names = pd.factorize(kicks["corps"])
    effects = pm.HalfNormal("tau", 0.5) * pm.Normal("z", shape=len(names))
    log_rate = pm.Normal("intercept", 0, 2) + effects[corps]
    pm.Poisson("deaths", pm.math.exp(log_rate), observed=kicks["deaths"])


@_target("hard mixed", "The BCG trials' effects against latitude, centred")
def bcg_meta_regression() -> None:
    trials = datasets.bcg()
    mean = pm.Normal("intercept", 0, 2) + pm.Normal("slope") * _standardised(trials["latitude"])
    effects = pm.Normal("effects", mean, pm.HalfNormal("tau", 0.5))
    pm.Normal("y", effects, trials["se"].to_numpy(), observed=trials["log_risk_ratio"])


@_target("hard time-series", "The sex ratio of London's christenings, as a latent Gaussian process")
def arbuthnot_gaussian_process() -> None:
    births = datasets.arbuthnot()
    years = births.index.to_numpy()
    se = np.sqrt((1 / births).sum(axis=1).to_numpy())
    # A Matérn 3/2 kernel with a length scale of ten years.
    distances = np.sqrt(3) * np.abs(years[:, None] - years) / 10
    root = np.linalg.cholesky((1 + distances) * np.exp(-distances))
    curve = pm.HalfNormal("amplitude", 0.03) * (root @ pm.Normal("z", shape=len(years)))
    log_ratio = np.log(births["boys"] / births["girls"])
    pm.Normal("log_ratio", pm.Normal("mean", 0, 0.1) + curve, se, observed=log_ratio)


@_target("easy time-series", "The yearly growth of London's christenings, as an AR(3) process")
def arbuthnot_autoregression() -> None:
    growth = 100 * np.diff(np.log(datasets.arbuthnot().sum(axis=1)))
    earlier = np.column_stack([growth[3 - lag : -lag] for lag in (1, 2, 3)])
    mean = pm.Normal("intercept", 0, 5) + earlier @ pm.Normal("rho", 0, 0.5, shape=3)
    pm.Normal("growth", mean, pm.HalfNormal("sigma", 10), observed=growth[3:])


@_target("hard time-series", "London's christenings, as a centred local-level model")
def arbuthnot_local_level() -> None:
    counts = np.log(datasets.arbuthnot().sum(axis=1).to_numpy())
    step = pm.HalfNormal("step", 0.2)
    first = pm.Normal.dist(9, 1)
    level = pm.GaussianRandomWalk("level", sigma=step, init_dist=first, shape=len(counts))
    pm.Normal("log_count", level, pm.HalfNormal("sigma", 0.1), observed=counts)


def frets_covariance() -> pm.Model:
    prior_mean = [190, 150, 190, 150]
    scale = [100, 50, 100, 50]
    heads = datasets.frets()
    return normal_inverse_wishart(heads, prior_mean=prior_mean, prior_count=1, df=6, scale=scale)


DEFINITIONS.append(
    Definition(
        "frets_covariance",
        ("easy", "real"),
        "The means and covariance matrix of four head sizes",
        frets_covariance,
    )
)
