"""With `sufficient=True`, sampling a million observations should take at most 1.5 times 100."""

import logging
import time

import numpy as np
import pandas as pd

import bayes_models as bm
from bayes_models.targets.catalogue import CATALOGUE

SIZES = (100, 1_000_000)
REPEATS = 7  # The first fills the cache, and one model's time can vary twofold on a shared machine.


def examples(n: int) -> dict[str, dict]:
    rng = np.random.default_rng(0)
    normal, outcomes, counts = rng.normal(5, 2, n), rng.random(n) < 0.3, rng.poisson(3, n)
    gamma = {"alpha": 2, "beta": 1}
    return {
        "beta_binomial": {"successes": rng.binomial(10, 0.3, n), "trials": 10},
        "beta_bernoulli": {"x": outcomes},
        "normal_normal": {"x": normal, "sigma": 2, "prior_mean": 0, "prior_sd": 10},
        "gamma_poisson": {"x": counts, **gamma},
        "gamma_exponential": {"x": rng.exponential(2, n), **gamma},
        "dirichlet_multinomial": {"counts": rng.multinomial(5, [0.2, 0.3, 0.5], n)},
        "normal_inverse_gamma": {"x": normal, "prior_mean": 0, "prior_count": 1, **gamma},
        "exponential_family": CATALOGUE["exponential_family"].example()
        | {"x": rng.gamma(2, 150, n)},
        "flat_normal": {"x": normal, "sigma": 2},
        "jeffreys_normal_scale": {"x": normal, "mu": 5},
        "jeffreys_normal": {"x": normal},
        "jeffreys_poisson": {"x": counts},
        "jeffreys_bernoulli": {"x": outcomes},
    }


def main() -> None:
    logging.disable(logging.WARNING)
    data, rows = {n: examples(n) for n in SIZES}, {}
    for name in data[SIZES[0]]:
        models = {n: CATALOGUE[name].factory(**data[n][name], sufficient=True) for n in SIZES}
        seconds = {n: [] for n in SIZES}
        for seed in range(REPEATS):
            for n, model in models.items():
                started = time.perf_counter()
                draws = bm.sample(model, draws=2000, random_seed=seed)
                seconds[n].append(time.perf_counter() - started)
        small, large = (min(seconds[n]) for n in SIZES)
        verdict = bm.compare(draws, bm.exact_posterior(model), false_alarm=0.001).verdict
        rows[name] = {"n = 100": small, "n = 1e6": large, "ratio": large / small, "draws": verdict}
    print(f"Seconds in `sample`, compilation included; best of {REPEATS}.")
    print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string())


if __name__ == "__main__":
    main()
