"""Shrinkage: the coverage of its intervals, its error on real data, and its speed.

Parts: `coverage`, `batters`, `ashr`, `nuts` and `scale`; by default, all. `ashr` needs `Rscript` on
the path, with that package (conda-forge's `r-ashr`).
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
from bayes_models.shrinkage.sparse import shrink_sparse

import bayes_models as bm
from bayes_models import inputs

from .timing import megabytes, seconds

METHODS = ("full", "reml", "ml")
REPEATS = {5: 2000, 20: 1000, 100: 600}

ASHR = """
data <- read.csv(commandArgs(TRUE)[1])
run <- function(rows) ashr::ash(data$x[rows], data$se[rows], mixcompdist = "normal")
invisible(run(1:1000))
times <- c()
for (i in 1:3) times[i] <- system.time(fit <- run(seq_len(nrow(data))))[["elapsed"]]
write.csv(fit$result, commandArgs(TRUE)[2])
cat(min(times), format(fit$loglik, digits = 15), format(packageVersion("ashr")))
"""


def cell(groups: int, tau: float | None) -> dict[str, float]:
    """The fraction of groups covered. Without a `tau`, it is drawn from the default prior."""
    warnings.simplefilter("ignore", bm.BayesModelsWarning)
    rng, covered = np.random.default_rng([groups, int(100 * (tau or 0))]), []
    for _ in range(REPEATS[groups]):
        se = rng.uniform(0.5, 2, groups)
        theta = rng.normal(0, tau or np.median(se) * abs(rng.standard_cauchy()), groups)
        x = rng.normal(theta, se)
        tables = (bm.shrink_means(x, se, method=method, prob=0.9).table for method in METHODS)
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


def batters() -> None:
    players = bm.datasets.batters()
    hits, tries, later = players["hits"], players["at_bats"], players["later_average"]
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
        print("R with ashr is not installed, so the sparse prior was not timed against it.")
        return
    x, se = effects(100_000, spread=3, fraction=0.2)
    with tempfile.TemporaryDirectory() as folder:
        script, given, back = (Path(folder, name) for name in ("ash.R", "in.csv", "out.csv"))
        script.write_text(ASHR)
        pd.DataFrame({"x": x, "se": se}).to_csv(given)
        done = subprocess.run(
            [found, script, given, back], capture_output=True, text=True, check=True
        )
        theirs = pd.read_csv(back)
    slow, log_likelihood, version = done.stdout.split()
    result = bm.shrink_means(x, se, prior="sparse")
    same = seconds(lambda: shrink_sparse(inputs.estimates(x, se, extremes=True), 0, None), 5)
    whole = seconds(partial(bm.shrink_means, x, se, prior="sparse"), 5)
    print(f"100,000 effects; ashr {version} with normal components took {float(slow):.2f} s.")
    for label, fast in (("The same outputs", same), ("With intervals", whole)):
        print(f"{label}: {fast:.3f} s, ratio {float(slow) / fast:.0f}")
    print(
        f"Log-likelihood less ashr's: {result.log_marginal_likelihood - float(log_likelihood):.2g}"
    )
    for ours, name in (("mean", "PosteriorMean"), ("sd", "PosteriorSD"), ("lfsr", "lfsr")):
        print(
            f"Largest difference in {ours}: {(result.table[ours] - theirs[name]).abs().max():.1g}"
        )


def nuts() -> None:
    x, se = effects(10_000)
    bm.sample(bm.hierarchical_normal(x[:10], se[:10]), random_seed=0)
    model = bm.hierarchical_normal(x, se)
    slow = seconds(partial(bm.sample, model, random_seed=0, compute_convergence_checks=False), 1)
    fast = seconds(partial(bm.shrink_means, x, se), 5)
    print(f"10,000 groups: NUTS {slow:.1f} s, full Bayes {fast:.3f} s, ratio {slow / fast:.0f}")


def calls(n: int) -> dict[str, partial]:
    rng = np.random.default_rng(0)
    trials, exposure = rng.integers(1, 1000, n), rng.uniform(0.5, 20, n)
    successes = rng.binomial(trials, rng.beta(6, 20, n))
    counts = rng.poisson(exposure * rng.gamma(3, 1 / 3, n))
    large = rng.poisson(1e4 * exposure * rng.gamma(3, 1 / 3, n))
    return {
        "means": partial(bm.shrink_means, *effects(n)),
        "means, no spread": partial(bm.shrink_means, *effects(n, spread=0)),
        "means, 3 covariates": partial(bm.shrink_means, *effects(n), covariates=rng.random((n, 3))),
        "means, REML": partial(bm.shrink_means, *effects(n), method="reml"),
        "sparse": partial(bm.shrink_means, *effects(n, 3, 0.2), prior="sparse"),
        "proportions": partial(bm.shrink_proportions, successes, trials),
        "rates": partial(bm.shrink_rates, counts, exposure),
        "rates, counts near 1e5": partial(bm.shrink_rates, large, exposure),
    }


def scale() -> None:
    small, large = calls(100_000), calls(1_000_000)
    table = pd.DataFrame(
        {
            name: {"1e5": seconds(small[name]), "1e6": seconds(call), "MB": megabytes(call)}
            for name, call in large.items()
        }
    ).T
    print("Seconds with intervals, by groups; best of 3.")
    print(table.assign(ratio=table["1e6"] / table["1e5"]).round(2).to_string(), end="\n\n")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (coverage, batters, ashr, nuts, scale)}
    for name in sys.argv[1:] or parts:
        parts[name]()
