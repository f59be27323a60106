"""The cost of `compare`, of a refit and of `sbc`, each beside what it should be set against.

Parts: `compare`, `refit` and `sbc`; by default, all. The last needs `pip install simuk`.
"""

import itertools
import logging
import sys
import warnings
from functools import partial
from importlib.util import find_spec

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import bayes_models as bm
from bayes_models.targets.catalogue import CATALOGUE

from .timing import megabytes, seconds


def compare() -> None:
    rng, rows = np.random.default_rng(0), {}
    for draws, components in ((1000, 10), (10_000, 10), (1000, 100), (1000, 1000)):
        exact = bm.exact.hierarchical_normal(rng.normal(0, 2, components - 2), 1)
        call = partial(bm.compare, exact.draw(draws, random_seed=0), exact)
        rows[f"4 × {draws:,} × {components:,}"] = {"s": seconds(call), "MB": megabytes(call)}
    table = pd.DataFrame(rows).T
    table[["time ratio", "memory ratio"]] = table / table.iloc[0]
    print("`compare` on a hierarchical normal posterior; best of 3.")
    print(table.round(2).to_string())
    summary = seconds(lambda: az.summary(az.convert_to_dataset(call.args[0])), 1)
    print(
        f"The last takes {table['s'].iloc[-1] / summary:.2f} of `az.summary`'s {summary:.1f} s.\n"
    )


def refit() -> None:
    rng, rows = np.random.default_rng(0), {}
    for name in ("gamma_poisson", "normal_inverse_gamma", "hierarchical_normal"):
        entry = CATALOGUE[name]
        arguments = entry.example()
        compiled = bm.compile_model(entry.factory(**arguments))
        x, seeds = np.asarray(arguments["x"]), itertools.count()

        def fresh(entry=entry, arguments=arguments, x=x, seeds=seeds) -> None:
            model = entry.factory(**arguments | {"x": rng.choice(x, len(x))})
            pm.sample(
                model=model,
                nuts_sampler="nutpie",
                chains=4,
                random_seed=next(seeds),
                progressbar=False,
                compute_convergence_checks=False,
            )

        def again(compiled=compiled, x=x, seeds=seeds) -> None:
            compiled.sample({"x": rng.choice(x, len(x))}, random_seed=next(seeds))

        rows[name] = {"pm.sample": seconds(fresh, 5), "refit": seconds(again, 5)}
    table = pd.DataFrame(rows).T
    print("Seconds for 4 × 1,000 draws by nutpie on new data; best of 5.")
    print(table.assign(ratio=table["pm.sample"] / table["refit"]).round(2).to_string(), end="\n\n")


def schools() -> pm.Model:
    data = bm.datasets.eight_schools()
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 5)
        z = pm.Normal("z", shape=8)
        pm.Normal("y", mu + tau * z, data["se"].to_numpy(), observed=data["effect"].to_numpy(float))
    return model


def sbc() -> None:
    if not find_spec("simuk"):
        print("simuk is not installed, so `sbc` was not timed against it.")
        return
    import simuk

    # The same sampler and sizes for both, which are `sbc`'s defaults.
    fit = {"draws": 400, "chains": 1, "nuts_sampler": "nutpie", "progressbar": False}

    def theirs(count: int) -> None:
        settings = {"sample_kwargs": dict(fit), "seed": 0, "progress_bar": False}
        simuk.SBC(schools(), num_simulations=count, **settings).run_simulations()

    theirs(1)
    slow = seconds(partial(theirs, 20), 1) / 20
    fast = seconds(lambda: bm.sbc(schools(), replications=1000, random_seed=0), 1) / 1000
    print("Seconds per replication on the eight schools, in one process, with compilation.")
    print(f"simuk (20 replications) {slow:.2f}, sbc (1,000) {fast:.4f}: ratio {slow / fast:.0f}")


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
    parts = {"compare": compare, "refit": refit, "sbc": sbc}
    for part in sys.argv[1:] or parts:
        parts[part]()
