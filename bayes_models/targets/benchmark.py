"""`benchmark`: one sampler against many targets, with one false-alarm rate for them all."""

import threading
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cloudpickle
import numpy as np
import pandas as pd

from .. import inputs, progress
from ..arrays import Seed
from ..errors import InputError
from ..sampling import Sampler, check_sampler
from ..validation.report import Report, Verdict
from .registry import get, names
from .runs import Outcome, Run, outcome_of, packed_outcome
from .target import Target

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORMATS = {
    "dim": "{:.0f}",
    "distance": "{:.3f}",
    "ess": "{:,.0f}",
    "ess_per_gradient": "{:.2g}",
    "ess_per_second": "{:,.0f}",
    "seconds": "{:.1f}",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scoreboard:
    """What `benchmark` found. It is true only if the verdict is `"pass"`.

    Attributes
    ----------
    verdict
        `"fail"` if any target failed or had an error, `"pass"` if all passed, and otherwise
        `"inconclusive"`.
    table
        A row per target: its `verdict`, which may also be `"error"` or `"timeout"`; `dim`; the
        report's `distance`; the lowest bulk `ess`, `ess_per_gradient` and `ess_per_second`;
        `seconds`; and a `note` on anything but a pass.
    reports
        The `Report` of each target whose draws could be judged.
    """

    verdict: Verdict
    table: pd.DataFrame
    reports: Mapping[str, Report]

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASS

    def __bool__(self) -> bool:
        return self.passed

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each target's ESS per gradient, or per second if no gradient was used, by verdict."""
        from ..figures.scoreboard import efficiency

        return efficiency(self.table, ax)

    def __repr__(self) -> str:
        return "\n".join([self._title(), self._shown().to_string(), *self._notes()])

    def _title(self) -> str:
        counts = self.table["verdict"].value_counts()
        return f"{self.verdict.upper()}: {', '.join(f'{n} {k}' for k, n in counts.items())}"

    def _shown(self) -> pd.DataFrame:
        shown = {k: self.table[k].map(f.format, na_action="ignore") for k, f in _FORMATS.items()}
        return self.table[["verdict"]].assign(**shown).astype(object).fillna("")

    def _notes(self) -> list[str]:
        return [f"- {name}: {note}" for name, note in self.table["note"].items() if note]


def benchmark(
    sampler: Sampler,
    targets: "str | Target | Iterable[str | Target] | None" = None,
    *,
    draws: int = 2000,
    chains: int = 4,
    executor: Executor | None = None,
    random_seed: Seed = None,
    false_alarm: float = 0.01,
    max_seconds: float = 300,
) -> Scoreboard:
    """Run a sampler on targets whose answers are known, and judge each run.

    A sampler that raises, returns the wrong shape or runs out of time gets a row that says so, and
    the others go on. Chains that stick or crawl are inconclusive, since a right kernel's may too.
    A terminal or a notebook shows the progress.

    Parameters
    ----------
    sampler
        A function `f(target, *, draws, chains, random_seed)` that returns `(chain, draw, dim)`
        unconstrained draws, without its warm-up; or a name that `sample` takes.
    targets
        Names or `Target`s; by default, all of `targets.names()`.
    draws, chains
        The size of each run.
    executor
        Any `concurrent.futures.Executor`, such as a Dask client's `get_executor()`.
    random_seed
        An integer or a NumPy generator. A target's run depends on it and on the target's name.
    false_alarm
        The highest probability that right draws fail any of the targets.
    max_seconds
        The time limit for each run, at which the sampler is stopped. A compilation finishes first,
        and so does any single call that your function makes to compiled code.

    Returns
    -------
    Scoreboard

    Examples
    --------
    >>> def too_wide(target, *, draws, chains, random_seed):
    ...     return np.random.default_rng(random_seed).normal(0, 1.1, (chains, draws, target.dim))
    >>> print(benchmark(too_wide, ["standard_normal_10"], random_seed=0).verdict)
    fail
    """
    check_sampler(sampler)
    chosen = _targets(targets)
    draws = inputs.whole_number("draws", draws)
    chains = inputs.whole_number("chains", chains)
    level = inputs.probability("false_alarm", false_alarm) / len(chosen)
    limit = max_seconds if max_seconds == np.inf else inputs.positive("max_seconds", max_seconds)
    entropy = int(np.random.default_rng(random_seed).integers(2**62))
    runs = {}
    for name, target in chosen.items():
        seed = int(np.random.default_rng([entropy, *name.encode()]).integers(2**30))
        runs[name] = Run(sampler, target._definition, draws, chains, seed, level, float(limit))
    return _scoreboard(_run_all(runs, executor))


def _run_all(runs: Mapping[str, Run], executor: Executor | None) -> dict[str, Outcome]:
    """The outcomes in the order of the runs. The progress is shown meanwhile."""
    outcomes = {}
    with (
        progress.if_slow(f"0 of {len(runs)} targets") as report,
        closing(_outcomes(runs, executor)) as finished,
    ):
        for name, outcome in finished:
            outcomes[name] = outcome
            done = f"{len(outcomes)} of {len(runs)} targets ({name}: {outcome.verdict})"
            report(done, len(outcomes) / len(runs))
    return {name: outcomes[name] for name in runs}


def _scoreboard(outcomes: Mapping[str, Outcome]) -> Scoreboard:
    table = pd.DataFrame(list(map(_row, outcomes.values())), pd.Index(outcomes, name="target"))
    verdicts = set(table["verdict"])
    if verdicts & {"fail", "error"}:
        verdict = Verdict.FAIL
    else:
        verdict = Verdict.PASS if verdicts == {"pass"} else Verdict.INCONCLUSIVE
    reports = {name: one.report for name, one in outcomes.items() if one.report is not None}
    return Scoreboard(verdict=verdict, table=table, reports=reports)


def _targets(given: object) -> dict[str, Target]:
    """The targets by name. Different ones that share a name are numbered."""
    given = names() if given is None else given
    chosen: dict[str, Target] = {}
    for item in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if not isinstance(item, str | Target):
            raise InputError(
                f"`targets` must be names or targets, but one is a {type(item).__name__}. "
                "`targets.from_model` makes a target of a model."
            )
        target = get(item) if isinstance(item, str) else item
        name = target.name
        number = 1
        while name in chosen and chosen[name]._definition is not target._definition:
            number += 1
            name = f"{target.name} {number}"
        chosen[name] = target
    if not chosen:
        raise InputError("`targets` is empty.")
    return chosen


def _outcomes(
    runs: Mapping[str, Run], executor: Executor | None
) -> Generator[tuple[str, Outcome], None, None]:
    """As they finish. Closing this cancels the rest."""
    if executor is None:
        yield from ((name, outcome_of(run)) for name, run in runs.items())
        return
    cancelled = threading.Event()
    if isinstance(executor, ThreadPoolExecutor):
        futures = {executor.submit(outcome_of, run, cancelled): name for name, run in runs.items()}
    else:
        packed = {name: cloudpickle.dumps(run) for name, run in runs.items()}
        futures = {executor.submit(packed_outcome, job): name for name, job in packed.items()}  # type: ignore[arg-type]
    try:
        for future in as_completed(futures):
            yield futures[future], _collected(future)
    finally:
        for future in futures:
            future.cancel()
        cancelled.set()


def _collected(future: "Future[Outcome] | Future[bytes]") -> Outcome:
    """A finished run's outcome, which another process sends pickled."""
    error = future.exception()
    if isinstance(error, KeyboardInterrupt):
        raise error
    if error is not None:
        return Outcome("error", f"The worker failed with {type(error).__name__}: {error}")
    result = future.result()
    return cloudpickle.loads(result) if isinstance(result, bytes) else result


def _row(outcome: Outcome) -> dict[str, str | float]:
    report = outcome.report
    ess = np.nan if report is None else report.table["ess_bulk"].min(skipna=False)
    return {
        "verdict": outcome.verdict,
        "dim": outcome.dim,
        "distance": np.nan if report is None else report.distance,
        "ess": ess,
        "ess_per_gradient": ess / outcome.gradients,
        "ess_per_second": ess / outcome.seconds,
        "seconds": outcome.seconds,
        "note": outcome.note,
    }
