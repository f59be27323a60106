"""The default prior of the shrink functions: whether it spares large effects, and when it switches.

Parts: `coverage`, `false_alarms` and `million`; by default, all.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import bayes_models as bm
from bayes_models import inputs
from bayes_models.exact.hierarchical.group_regression import likelihoods
from bayes_models.exact.hierarchical.group_regression.model import Regression
from bayes_models.shrinkage.moderation import moderate
from bayes_models.shrinkage.tail_fit import TailSearch
from bayes_models.shrinkage.tail_tests import rejection

from .workers import quietly

#: The groups, how many of them have a large effect, and the repeats.
DESIGNS = {"0.1%": (4000, 4, 25), "1%": (2000, 20, 6), "5%": (1000, 50, 3), "1 of 20": (20, 1, 60)}
#: A large effect's size, in sds of an estimate about the prior's mean.
SIZES = (6, 15)
#: The repeats under the plain prior, by the number of groups.
REPEATS = {8: 400, 30: 400, 200: 400, 2000: 200}

#: The true values, and the call that shrinks their estimates.
Simulated = tuple[np.ndarray, partial]
#: From a generator, each group's added effect (in sds, and mostly zero) and the prior's spread.
Simulator = Callable[[np.random.Generator, np.ndarray, float], Simulated]


def known_errors(rng: np.random.Generator, effects: np.ndarray, tau: float) -> Simulated:
    se = rng.uniform(0.5, 2, len(effects))
    theta = rng.normal(effects * np.hypot(se, tau), tau)
    return theta, partial(bm.shrink_means, x=rng.normal(theta, se), se=se)


def one_sided_with_covariates(
    rng: np.random.Generator, effects: np.ndarray, tau: float
) -> Simulated:
    covariates = rng.normal(size=(len(effects), 2))
    se = rng.lognormal(0, 1, len(effects))
    theta = rng.normal(covariates @ [1, -2] + np.abs(effects) * np.hypot(se, tau), tau)
    return theta, partial(bm.shrink_means, x=rng.normal(theta, se), se=se, covariates=covariates)


def estimated_errors(
    rng: np.random.Generator, effects: np.ndarray, tau: float, prior_df: float = 1e9
) -> Simulated:
    sd = np.sqrt(prior_df / rng.chisquare(prior_df, len(effects)))
    se = sd * np.sqrt(rng.chisquare(4, len(effects)) / 4)
    theta = rng.normal(effects * np.hypot(sd, tau), tau)
    return theta, partial(bm.shrink_means, x=rng.normal(theta, sd), se=se, df=4)


def proportions(rng: np.random.Generator, effects: np.ndarray, tau: float) -> Simulated:
    trials = rng.integers(200, 2000, len(effects))
    concentration = 1000 / max(tau, 1e-3) ** 2
    usual = rng.beta(0.2 * concentration, 0.8 * concentration, len(effects))
    sds = np.sqrt((1 / trials + 1 / concentration) / 0.16)
    theta = special.expit(special.logit(usual) + effects * sds)
    successes = rng.binomial(trials, theta)
    return theta, partial(bm.shrink_proportions, successes=successes, trials=trials)


def rates(rng: np.random.Generator, effects: np.ndarray, tau: float) -> Simulated:
    """Low counts, whose square roots have an sd of about a half. Effects are upwards."""
    exposure = rng.uniform(2, 20, len(effects))
    shape = 10 / max(tau, 1e-3) ** 2
    usual = rng.gamma(shape, 1 / shape, len(effects))
    theta = (np.sqrt(usual) + np.abs(effects) * np.sqrt(1 / exposure + 1 / shape) / 2) ** 2
    return theta, partial(bm.shrink_rates, counts=rng.poisson(exposure * theta), exposure=exposure)


SIMULATORS: dict[str, Simulator] = {
    "known errors": known_errors,
    "one-sided, covariates": one_sided_with_covariates,
    "df, equal variances": estimated_errors,
    "df, unequal variances": partial(estimated_errors, prior_df=4),
    "proportions": proportions,
    "rates": rates,
}


def large_effects(rng: np.random.Generator, groups: int, count: int, size: float) -> np.ndarray:
    return np.append(size * rng.choice([-1, 1], count), np.zeros(groups - count))


def coverage() -> None:
    print("Coverage of 95% intervals: of the large effects, and of the other groups.")
    for name, simulate in SIMULATORS.items():
        for size in SIZES:
            cells = []
            for design, (groups, count, repeats) in DESIGNS.items():
                rng = np.random.default_rng([size, groups])
                covered = []
                for repeat in range(repeats):
                    effects = large_effects(rng, groups, count, size)
                    theta, call = simulate(rng, effects, (0, 0.5, 1)[repeat % 3])
                    table = call().table
                    covered.append((table["lower"] <= theta) & (theta <= table["upper"]))
                large, others = np.split(np.mean(covered, axis=0), [count])
                cells.append(f"{design} {large.mean():.2f} {others.mean():.2f}")
            print(f"{name}, {size} sds: {' | '.join(cells)}", flush=True)


def rejects(call: partial) -> bool:
    """Whether the default would switch, without the time that its posterior takes."""
    given = call.keywords
    model: Regression
    if call.func is bm.shrink_proportions:
        model = likelihoods.BetaBinomialRegression(inputs.proportions(**given))
    elif call.func is bm.shrink_rates:
        model = likelihoods.GammaPoissonRegression(inputs.rates(**given))
    elif "df" in given:
        model = likelihoods.StudentRegression(moderate(inputs.estimates(**given))[0])
    else:
        model = likelihoods.NormalRegression(inputs.estimates(**given))
    return rejection(TailSearch(model)) is not None


def false_alarms() -> None:
    rows = {}
    for name, simulate in SIMULATORS.items():
        row = {}
        for groups, repeats in REPEATS.items():
            rng = np.random.default_rng(groups)
            taus = np.resize([0, 0.5, 1, 3], repeats)
            row[groups] = sum(rejects(simulate(rng, np.zeros(groups), tau)[1]) for tau in taus)
        rows[name] = row
    table = pd.DataFrame(rows).T
    table["share"] = table.sum(axis=1) / sum(REPEATS.values())
    print(f"Rejections of a true plain prior, by groups, in {REPEATS} data sets.")
    print(table.round(4).to_string(), end="\n\n", flush=True)


def one_million(name: str) -> None:
    rng = np.random.default_rng(0)
    call = SIMULATORS[name](rng, large_effects(rng, 10**6, 10**4, 15), 0.5)[1]
    started = time.process_time()
    prior = call().prior
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{name}: {prior}, {time.process_time() - started:.1f} s, {peak:.0f} MB", flush=True)


def million() -> None:
    print("A million groups, 1% large: CPU seconds, and the process's peak memory.", flush=True)
    for name in SIMULATORS:
        code = f"from benchmarks.outliers import one_million; one_million({name!r})"
        subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    quietly()
    parts = {part.__name__: part for part in (coverage, false_alarms, million)}
    for part in sys.argv[1:] or parts:
        parts[part]()
