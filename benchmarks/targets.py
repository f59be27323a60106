"""Checks of the targets themselves, and of `benchmark`'s false alarms.

Parts: `gradients`, `kernels`, `exact` and `density`; by default, all.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd

import bayes_models as bm
from benchmarks.timing import seconds
from tests.targets.kernels import KERNELS
from tests.validation.planted_bugs import CASES

BOARDS, DRAWS = 200, 400


def gradients():
    """Each compiled gradient against central differences, along a random direction."""
    errors = {}
    for name in bm.targets.names():
        target, rng = bm.targets.get(name), np.random.default_rng(0)
        x = target.initial_point(rng)
        gradient = target.logp_and_grad(x)[1]
        step = 1e-4 * rng.normal(size=len(x)) / np.maximum(np.abs(gradient), 1)
        change = (target.logp(x + step) - target.logp(x - step)) / 2
        errors[name] = abs(change - gradient @ step) / np.abs(gradient * step).sum()
    print(
        f"The largest relative errors, of {len(errors)}:", pd.Series(errors).nlargest(3), sep="\n"
    )


def kernels():
    """The right kernels on the easy targets. Gibbs sweeps are too slow on the widest."""
    easy = [target for target in map(bm.targets.get, bm.targets.names("easy")) if target.dim <= 100]
    for name, kernel in KERNELS.items():
        targets = [t for t in easy if name != "fresh values" or t.dim <= 5]
        board = bm.benchmark(kernel(True), targets, draws=1000, random_seed=0)
        print(name, board._title(), flush=True)
        print(
            *board.table.query("verdict not in ['pass', 'inconclusive']")["note"].items(), sep="\n"
        )


def exact():
    """Exact draws of every target, judged as `benchmark` judges them."""
    targets = list(map(bm.targets.get, bm.targets.names()))
    failed, inconclusive, boards = Counter(), Counter(), 0
    for seed in range(BOARDS):
        verdicts = {
            t.name: bm.compare(
                t.reference.draw(DRAWS, random_seed=seed),
                t.reference,
                false_alarm=0.01 / len(targets),
            ).verdict
            for t in targets
        }
        failed.update(name for name, verdict in verdicts.items() if verdict == "fail")
        inconclusive.update(name for name, verdict in verdicts.items() if verdict == "inconclusive")
        boards += "fail" in verdicts.values()
        if (seed + 1) % 20 == 0:
            print(f"{boards} of {seed + 1} boards failed: {dict(failed)}.", flush=True)
    print(f"Inconclusive: {inconclusive.total()} of {BOARDS * len(targets)}: {dict(inconclusive)}")


def density():
    """The seconds that `check_density` takes to name each planted bug."""
    for name, case in CASES.items():
        model = case.model(True)
        took = seconds(lambda m=model, c=case: bm.check_density(m, c.log_density, random_seed=0), 1)
        print(f"{name}: {took:.2f} s", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (density, gradients, kernels, exact)}
    for part in sys.argv[1:] or parts:
        parts[part]()
