"""Shrinkage: the coverage of its intervals, its error on real data, and its speed.

Parts: `coverage`, `discoveries`, `ranks`, `batters`, `ashr`, `nuts` and `scale`; by default, all.
`ashr` needs `Rscript` on the path, with that package (conda-forge's `r-ashr`).
"""

import logging
import shutil
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import bayes_models as bm

from .timing import megabytes, seconds

METHODS = ("full", "reml", "ml")
#: The simulated data sets, by the number of groups.
REPEATS = {5: 2000, 20: 1000, 100: 600}

MIXTURES = ("sparse", "unimodal", "nonparametric")

#: The normal prior's own intervals. `benchmarks.outliers` measures the choice of prior.
normal = partial(bm.shrink_means, prior="normal", prob=0.9)

# The nonparametric fit is ashr's on 300 evenly spaced point masses, without a penalty.
ASHR = """
given <- commandArgs(TRUE)
data <- read.csv(given[1])
run <- function(x, se) switch(given[3],
  sparse = ashr::ash(x, se, mixcompdist = "normal", nullweight = 9),
  unimodal = ashr::ash(x, se, mixcompdist = "halfuniform", nullweight = 9),
  nonparametric = ashr::ash(x, se, prior = "uniform", g = ashr::normalmix(
    rep(1 / 300, 300), seq(min(x), max(x), length.out = 300), rep(0, 300))))
invisible(run(data$x[1:1000], data$se[1:1000]))
time <- system.time(fit <- run(data$x, data$se))[["elapsed"]]
write.csv(fit$result, given[2])
penalty <- if (given[3] == "nonparametric") 0 else 8 * log(fit$fitted_g$pi[1])
cat(time, format(fit$loglik + penalty, digits = 15), format(packageVersion("ashr")))
"""


def cell(groups: int, tau: float | None) -> dict[str, float]:
    """The fraction of groups covered. Without a `tau`, it is drawn from the default prior."""
    warnings.simplefilter("ignore", bm.BayesModelsWarning)
    rng = np.random.default_rng([groups, int(100 * (tau or 0))])
    covered = []
    for _ in range(REPEATS[groups]):
        se = rng.uniform(0.5, 2, groups)
        theta = rng.normal(0, tau or np.median(se) * abs(rng.standard_cauchy()), groups)
        x = rng.normal(theta, se)
        tables = (normal(x, se, method=method).table for method in METHODS)
        covered.append([np.mean((t["lower"] <= theta) & (theta <= t["upper"])) for t in tables])
    error = np.std(covered, axis=0)[0] / np.sqrt(len(covered))
    return dict(zip(METHODS, np.mean(covered, axis=0), strict=True)) | {"se of full": error}


def coverage() -> None:
    cells = [(groups, tau) for groups in REPEATS for tau in (0.25, 0.5, 1, 2, None)]
    with ProcessPoolExecutor(2) as pool:
        rows = list(pool.map(cell, *zip(*cells, strict=True)))
    index = pd.MultiIndex.from_tuples([(n, str(tau or "prior")) for n, tau in cells])
    print("Coverage of 90% intervals, by groups and tau.")
    print(pd.DataFrame(rows, index).round(3).to_string(), end="\n\n")


def replicates(seed: int, real: float, n: int = 20_000) -> tuple[np.ndarray, ...]:
    """Differences of means of three replicates a side. Four in five real effects are positive."""
    rng = np.random.default_rng(seed)
    sd = np.sqrt(1 / rng.chisquare(4, n))
    theta = (rng.random(n) < real) * rng.gamma(2, 0.75, n) * np.where(rng.random(n) < 0.8, 1, -1)
    a, b = rng.normal(0, sd, (2, 3, n))
    se = np.sqrt((a.var(axis=0, ddof=1) + b.var(axis=0, ddof=1)) / 3)
    return theta, theta + b.mean(axis=0) - a.mean(axis=0), se


def discoveries() -> None:
    warnings.simplefilter("ignore", bm.BayesModelsWarning)
    rows = []
    for real, seed in [(real, seed) for real in (0, 0.1) for seed in range(50)]:
        theta, x, se = replicates(seed, real)
        found = {"sparse, no df": bm.shrink_means(x, se, prior="sparse").table["qvalue"] < 0.05}
        for prior in MIXTURES[:2]:
            result = bm.shrink_means(x, se, df=4, prior=prior)
            found[prior] = result.table["qvalue"] < 0.05
        prior_df, prior_se = (result.hyperparameters[name] for name in ("prior_df", "prior_se"))
        t = x / np.sqrt((4 * se**2 + prior_df * prior_se**2) / (4 + prior_df))
        p_values = 2 * stats.t.sf(np.abs(t), 4 + prior_df)
        found["moderated t, BH"] = stats.false_discovery_control(p_values) < 0.05
        for method, at in found.items():
            true, false = np.sum(theta[at] != 0), np.sum(theta[at] == 0)
            rows.append((real, method, true, false / max(at.sum(), 1), false, float(not at.any())))
    table = pd.DataFrame(rows, columns=["real", "method", "true", "share false", "false", "none"])
    print("Discoveries at q < 0.05 among 20,000 effects, over 50 data sets.")
    print(table.groupby(["real", "method"]).agg(["mean", "max"]).round(3).to_string(), end="\n\n")


def ranks() -> None:
    for groups, repeats in ((5, 600), (20, 300), (100, 150)):
        rng = np.random.default_rng(groups)
        covered = []
        for _ in range(repeats):
            se = rng.uniform(0.5, 2, groups)
            theta = rng.normal(0, np.median(se) * abs(rng.standard_cauchy()), groups)
            table = normal(rng.normal(theta, se), se).ranks()
            true = stats.rankdata(-theta)
            covered.append(np.mean((table["lower"] <= true) & (true <= table["upper"])))
        error = np.std(covered) / np.sqrt(repeats)
        print(f"90% rank intervals, {groups} groups: {np.mean(covered):.3f} (se {error:.3f})")


def batters() -> None:
    players = bm.datasets.batters()
    hits, tries = players["hits"], players["at_bats"]
    later = players["later_average"]
    raw = ((hits / tries - later) ** 2).sum()
    for method in ("full", "ml"):
        shrunk = bm.shrink_proportions(hits, tries, method=method).table["mean"]
        print(f"Batters, {method}: squared error {((shrunk - later) ** 2).sum() / raw:.3f} of raw")


def effects(n: int, spread: float = 1, fraction: float = 1) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    se = rng.uniform(0.5, 2, n)
    return rng.normal((rng.random(n) < fraction) * rng.normal(0, spread, n), se), se


def ashr() -> None:
    found = shutil.which("Rscript")
    if not found or subprocess.run([found, "-e", "library(ashr)"], capture_output=True).returncode:
        print("R with ashr is not installed, so the mixture priors were not timed against it.")
        return
    x, se = effects(100_000, spread=3, fraction=0.2)
    for prior in MIXTURES:
        with tempfile.TemporaryDirectory() as folder:
            script, given, back = (Path(folder, name) for name in ("ash.R", "in.csv", "out.csv"))
            script.write_text(ASHR)
            pd.DataFrame({"x": x, "se": se}).to_csv(given)
            command = [found, script, given, back, prior]
            done = subprocess.run(command, capture_output=True, text=True, check=True)
            theirs = pd.read_csv(back)
        slow, objective, version = done.stdout.split()
        call = partial(bm.shrink_means, x, se, prior=prior)
        result = call()
        fast = seconds(call)
        null = result.hyperparameters["weights"][0]
        ours = result.log_marginal_likelihood + 8 * np.log(null) * (prior != "nonparametric")
        print(
            f"{prior}, 100,000 effects: ashr {version} {float(slow):.1f} s, here with intervals "
            f"{fast:.2f} s, ratio {float(slow) / fast:.0f}; penalised log-likelihood less ashr's "
            f"{ours - float(objective):.2g}; largest difference in a mean "
            f"{(result.table['mean'] - theirs['PosteriorMean']).abs().max():.1g}"
        )


def nuts() -> None:
    x, se = effects(10_000)
    bm.sample(bm.hierarchical_normal(x[:10], se[:10]), random_seed=0)
    model = bm.hierarchical_normal(x, se)
    slow = seconds(partial(bm.sample, model, random_seed=0, compute_convergence_checks=False), 1)
    fast = seconds(partial(bm.shrink_means, x, se, prior="normal"), 5)
    print(f"10,000 groups: NUTS {slow:.1f} s, full Bayes {fast:.3f} s, ratio {slow / fast:.0f}")


def calls(n: int) -> dict[str, partial]:
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 1000, n)
    exposure = rng.uniform(0.5, 20, n)
    successes = rng.binomial(trials, rng.beta(6, 20, n))
    counts = rng.poisson(exposure * rng.gamma(3, 1 / 3, n))
    large = rng.poisson(1e4 * exposure * rng.gamma(3, 1 / 3, n))
    means = partial(bm.shrink_means, prior="normal")
    proportions = partial(bm.shrink_proportions, prior="beta")
    rates = partial(bm.shrink_rates, prior="gamma")
    return {
        "means": partial(means, *effects(n)),
        "means, no spread": partial(means, *effects(n, spread=0)),
        "means, 3 covariates": partial(means, *effects(n), covariates=rng.random((n, 3))),
        "means, REML": partial(means, *effects(n), method="reml"),
        "means, df": partial(means, *effects(n), df=4),
        **{
            prior + ", df" * bool(df): partial(
                bm.shrink_means, *effects(n, 3, 0.2), df=df, prior=prior
            )
            for prior in MIXTURES
            for df in (None, 4)
        },
        "proportions": partial(proportions, successes, trials),
        "proportions, a covariate": partial(
            proportions, successes, trials, covariates=np.log(trials)
        ),
        "rates": partial(rates, counts, exposure),
        "rates, counts near 1e5": partial(rates, large, exposure),
    }


def scale() -> None:
    small, large = calls(100_000), calls(1_000_000)
    table = pd.DataFrame(
        {
            name: {"1e5": seconds(small[name], 2), "1e6": seconds(call, 2), "MB": megabytes(call)}
            for name, call in large.items()
        }
    ).T
    print("Seconds with intervals, by groups; best of 2.")
    print(table.assign(ratio=table["1e6"] / table["1e5"]).round(2).to_string(), end="\n\n")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {
        part.__name__: part for part in (coverage, discoveries, ranks, batters, ashr, nuts, scale)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
