"""Each sampler against each catalogue target: the verdict, and effective draws per second.

One run of 4 × 2,000 draws each, at the sampler's defaults, judged by `compare`. The time is that
of `sample`, with compilation and tuning, two targets at a time. Name samplers on the command line
to run only those.
"""

import logging
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context

import bayes_models as bm
from bayes_models.sampling import SAMPLERS
from bayes_models.targets.catalogue import CATALOGUE

# Shared among the cells, so that the whole board has a 1% chance of one false "fail".
FALSE_ALARM = 0.01 / (len(CATALOGUE) * len(SAMPLERS))


def cell(name: str, sampler: str) -> str:
    model = CATALOGUE[name].example_model()
    started = time.perf_counter()
    try:
        draws = bm.sample(model, sampler=sampler, draws=2000, random_seed=0)
    except FloatingPointError:
        return "crashed"
    seconds = time.perf_counter() - started
    report = bm.compare(draws, bm.exact_posterior(model), false_alarm=FALSE_ALARM)
    if report.verdict == "fail":
        return "**fail**"
    return f"{report.verdict} {report.table['ess_bulk'].min() / seconds:,.0f}"


def row(samplers: list[str], name: str) -> str:
    return f"| `{name}` | {' | '.join(cell(name, sampler) for sampler in samplers)} |"


def warm_up(samplers: list[str]) -> None:
    """The first call pays for imports."""
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    for sampler in samplers:
        bm.sample(bm.beta_binomial(1, 3), sampler=sampler, draws=10, random_seed=0)


def main() -> None:
    samplers = [s for s in sys.argv[1:] or SAMPLERS if s == "advi" or find_spec(s)]
    print("| Target |", " | ".join(samplers), "|")
    print("|---" * (len(samplers) + 1) + "|")
    with ProcessPoolExecutor(2, get_context("spawn"), warm_up, (samplers,)) as pool:
        for line in pool.map(partial(row, samplers), CATALOGUE):
            print(line, flush=True)


if __name__ == "__main__":
    main()
