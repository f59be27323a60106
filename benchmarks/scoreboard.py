"""Each sampler against each catalogue target: the verdict, and effective draws per second.

One run of 4 × 2,000 draws each, at the sampler's defaults, judged by `compare`. The time is that
of `sample`, with compilation and tuning. Name samplers on the command line to run only those.
"""

import logging
import sys
import time
import warnings
from importlib.util import find_spec

import bayes_models as bm
from bayes_models.catalogue import CATALOGUE
from bayes_models.sampling import SAMPLERS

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


def main() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    samplers = [s for s in sys.argv[1:] or SAMPLERS if s == "advi" or find_spec(s)]
    for sampler in samplers:
        # The first call pays for imports.
        bm.sample(bm.beta_binomial(1, 3), sampler=sampler, draws=10, random_seed=0)
    print("| Target |", " | ".join(samplers), "|")
    print("|---" * (len(samplers) + 1) + "|")
    for name in CATALOGUE:
        print(f"| `{name}` |", " | ".join(cell(name, s) for s in samplers), "|", flush=True)


if __name__ == "__main__":
    main()
