"""False alarms and power of `compare` on weighted draws, discrete draws, and draws against draws.

The draws are simulated. For the power, their number is set to give an ESS of about 4,000.
"""

import sys
from collections import Counter

import numpy as np
from scipy import stats

import bayes_models as bm
from benchmarks.verdict import show
from tests.helpers import importance_draws, markov_draws, nested_draws, resampled_draws

RUNS, POWER_RUNS, SHIFT = 200, 100, 0.15
NORMAL = stats.norm()


def weighted(proposal, length, correlation=0.0):
    def run(seed, shift):
        x, logs = importance_draws(seed, shift, proposal, (4, length), correlation)
        return bm.compare({"x": x}, {"x": NORMAL}, log_weights=logs)

    return run


def nested(size, live):
    def run(seed, shift):
        x, logs = nested_draws(seed, size, live)
        x[..., 0] += shift
        return bm.compare({"x": x}, {"x": stats.norm(np.zeros(size))}, log_weights=logs)

    return run


def discrete(family, mean, correlation, length):
    def run(seed, shift):
        law = family(mean + shift * family(mean).std())
        return bm.compare(
            {"k": markov_draws(law, correlation, seed, (4, length))}, {"k": family(mean)}
        )

    return run


def two_samples(law, size=1, theirs=1850):
    def run(seed, shift):
        rng = np.random.default_rng(seed)
        x, y = (
            np.stack([markov_draws(NORMAL, 0.3, rng, (4, length)) for _ in range(size)], axis=-1)
            for length in (1850, theirs)
        )
        x[..., 0] += shift
        # Each component shares the earlier ones' noise.
        x, y = (law.ppf(NORMAL.cdf(v.cumsum(-1) / np.sqrt(np.arange(1, size + 1)))) for v in (x, y))
        return bm.compare({"x": x}, {"x": y})

    return run


def resampled_reference(seed, shift):
    x = markov_draws(NORMAL, 0.3, seed, (4, 1850)) + shift
    return bm.compare({"x": x}, {"x": resampled_draws(NORMAL, seed + 10**7, (4, 3300))})


CASES = {
    "Weighted, wide proposal": weighted((0.5, 1.5), 1300),
    "Weighted, narrow proposal": weighted((0, 0.8), 1400),
    "Weighted Markov chains": weighted((0.5, 1.2), 2600, 0.4),
    "Nested sampling, 1 dimension": nested(1, 1500),
    "Nested sampling, 3 dimensions": nested(3, 1000),
    "Poisson(3)": discrete(stats.poisson, 3, 0.3, 1800),
    "Bernoulli(0.5)": discrete(stats.bernoulli, 0.5, 0.3, 1500),
    "Bernoulli(0.05), sticky": discrete(stats.bernoulli, 0.05, 0.8, 4500),
    "Two samples, normal": two_samples(NORMAL),
    "Two samples, Cauchy": two_samples(stats.cauchy()),
    "Two samples, Poisson(3)": two_samples(stats.poisson(3)),
    "Two samples, 5 correlated": two_samples(NORMAL, 5),
    "Two samples, a short reference": two_samples(NORMAL, theirs=600),
    "Two samples, a resampled reference": resampled_reference,
}


def main(runs):
    rows = {}
    for case, (name, run) in enumerate(CASES.items()):
        seeds = range(10_000 * case, 10_000 * case + runs)
        right = Counter(run(seed, 0).verdict for seed in seeds)
        wrong = [run(seed, SHIFT) for seed in seeds[:POWER_RUNS]]
        caught = np.mean([report.verdict == "fail" for report in wrong])
        rows[f"{name} (ESS {np.mean([r.table['ess_bulk'].iloc[0] for r in wrong]):,.0f})"] = (
            Counter(
                runs=runs,
                fail=right["fail"],
                inconclusive=right["inconclusive"],
                caught=round(caught * runs),
            )
        )
    show(f"Right draws rejected, and a mean off by {SHIFT} sd caught", rows, total_of="fail")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else RUNS)
