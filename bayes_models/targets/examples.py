"""Each catalogue entry's real example, as arguments for its factory and its twin."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from .. import datasets

Arguments = dict[str, Any]

# Today's value for the speed of light in air, on Michelson's scale (Stigler, 1977).
_SPEED_OF_LIGHT = 734.5
_GAMMA_SCALE = 150.0


def beta_binomial() -> Arguments:
    years = datasets.arbuthnot()
    return {"successes": years["boys"], "trials": years["boys"] + years["girls"]}


def beta_bernoulli() -> Arguments:
    return {"x": datasets.spambase()["spam"], "alpha": 2, "beta": 3}


def normal_normal() -> Arguments:
    return {"x": datasets.michelson()["speed"], "sigma": 80, "prior_mean": 800, "prior_sd": 100}


def gamma_poisson() -> Arguments:
    return {"x": datasets.horse_kicks()["deaths"], "alpha": 2, "beta": 2}


def gamma_exponential() -> Arguments:
    return {"x": datasets.air_conditioning()["hours"], "alpha": 2, "beta": 200}


def dirichlet_multinomial() -> Arguments:
    return {"counts": datasets.mendel_peas()["count"], "alpha": 2}


def normal_inverse_gamma() -> Arguments:
    speeds = datasets.michelson()["speed"]
    return {"x": speeds, "prior_mean": 800, "prior_count": 1, "alpha": 2, "beta": 10_000}


def exponential_family() -> Arguments:
    # The shape of a Gamma with a known scale, whose conjugate prior has no name.
    return {
        "x": datasets.air_conditioning()["hours"],
        "statistic": np.log,
        "log_partition": _gamma_log_partition,
        "prior_total": np.log(100),
        "prior_count": 1,
        "support": (0, np.inf),
        "log_base": _gamma_log_base,
        "simulate": _gamma_draws,
    }


def _gamma_log_partition(shape: Any) -> Any:
    return gammaln(shape) + shape * np.log(_GAMMA_SCALE)


def _gamma_log_base(x: Any) -> Any:
    return -np.log(x) - x / _GAMMA_SCALE


def _gamma_draws(shape: Any, rng: np.random.Generator) -> Any:
    return rng.gamma(shape, _GAMMA_SCALE)


def flat_normal() -> Arguments:
    return {"x": datasets.michelson()["speed"], "sigma": 80}


def jeffreys_normal_scale() -> Arguments:
    return {"x": datasets.michelson()["speed"], "mu": _SPEED_OF_LIGHT}


def jeffreys_normal() -> Arguments:
    return {"x": datasets.michelson()["speed"].head(20)}


def jeffreys_poisson() -> Arguments:
    by_corps = datasets.horse_kicks().groupby("corps")["deaths"]
    return {"x": by_corps.sum(), "exposure": by_corps.size()}


def jeffreys_bernoulli() -> Arguments:
    # Boys outnumbered girls in all 82 years, so this posterior peaks on the boundary.
    years = datasets.arbuthnot()
    return {"x": years["boys"] > years["girls"]}


def empirical_bayes_normal() -> Arguments:
    trials = datasets.bcg()
    return {"x": trials["log_risk_ratio"], "se": trials["se"]}


def hierarchical_normal() -> Arguments:
    schools = datasets.eight_schools()
    return {"x": schools["effect"], "se": schools["se"], "prior_sd": 5, "tau_scale": 5}


def hierarchical_binomial() -> Arguments:
    players = datasets.batters()
    return {"successes": players["hits"], "trials": players["at_bats"]}


def hierarchical_poisson() -> Arguments:
    pumps = datasets.pumps()
    return {"counts": pumps["failures"], "exposure": pumps["thousand_hours"]}


def prior_shift() -> Arguments:
    inbox = datasets.spam_filter()
    return {"probabilities": inbox[["ham", "spam"]], "train_prior": inbox.attrs["train_prior"]}


def prior_shift_confusion() -> Arguments:
    # The inbox and the validation set share no e-mail.
    mail = datasets.spam_filter(spam_rate=0.4, size=1500)
    predicted = mail[["ham", "spam"]].idxmax(axis=1)
    rank = mail.groupby("label").cumcount()
    new = rank < mail["label"].map({"ham": 450, "spam": 50})
    confusion = pd.crosstab(mail["label"][~new], predicted[~new])
    return {"counts": predicted[new].value_counts(), "confusion": confusion}


def linear_regression() -> Arguments:
    years = datasets.longley()
    y = years.pop("employed")
    return {"x": years, "y": y, "prior_scale": 1e5, "alpha": 2, "beta": 0.2}


def centered_hierarchical_normal() -> Arguments:
    return hierarchical_normal()


def heavy_tailed_normal() -> Arguments:
    # Two runs leave mu with a Cauchy posterior.
    return {"x": datasets.michelson()["speed"].head(2)}


def normal_mixture_prior() -> Arguments:
    # School A, where coaching either does nothing or adds about 50 points.
    school = datasets.eight_schools().head(1)
    prior = {"weights": [0.5, 0.5], "prior_means": [0, 50], "prior_sds": [3, 3]}
    return {"x": school["effect"], "sigma": school["se"].item(), **prior}
