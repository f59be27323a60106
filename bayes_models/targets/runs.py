"""One sampler's run on one target, under a time limit, and the verdict on it."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import cloudpickle
import numpy as np

from .. import compat
from ..arrays import Array, DataLike
from ..distributions.posterior import variables_of
from ..errors import InputError, NoReferenceError
from ..graph.evaluate.compilation import graph_lock
from ..sampling import Sampler
from ..sampling.interrupts import POLL_SECONDS, Interrupt, StoppableThread
from ..sampling.runner import quiet_sampler
from ..validation.report import Report, Verdict
from ..validation.verdict import health
from ..validation.verdict.comparison import compare
from .child_process import in_child_process
from .target import Definition, Target

#: With a lower bulk ESS, the chains have shown nothing of their stationary distribution.
_UNMIXED_ESS = 100
#: These run a whole chain in one call to compiled code, which only killing its process can stop.
_JAX_SAMPLERS = ("numpyro", "blackjax")
#: How long a sampler gets to stop. Python code needs an instant, and nutpie one more draw.
_GRACE_SECONDS = 1


@dataclass(frozen=True)
class Run:
    """What a worker is given."""

    sampler: Sampler
    definition: Definition
    draws: int
    chains: int
    seed: int
    false_alarm: float
    max_seconds: float


@dataclass(frozen=True)
class Outcome:
    """`verdict` is a report's, or "error" or "timeout". What was not measured is NaN."""

    verdict: str
    note: str
    report: Report | None = None
    dim: float = np.nan
    seconds: float = np.nan
    gradients: float = np.nan


class _CountingTarget(Target):
    """Counts a sampler's calls. Once `stopped` is set, a call from any of its threads raises."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.calls = 0
        self.gradients = 0
        self.stopped = False

    def logp_and_grad(self, x: DataLike) -> tuple[float, Array]:
        self.gradients += 1
        return self._evaluate(x)

    def _evaluate(self, x: DataLike) -> tuple[float, Array]:
        if self.stopped:
            raise Interrupt
        self.calls += 1
        return super()._evaluate(x)


def packed_outcome(packed: bytes) -> bytes:
    """`outcome_of`, for another process. Plain pickle takes neither closures nor references."""
    return cloudpickle.dumps(outcome_of(cloudpickle.loads(packed)))


def outcome_of(run: Run, cancelled: threading.Event | None = None) -> Outcome:
    """Sample and judge. Of what the sampler raises, only `KeyboardInterrupt` is raised here.

    Setting `cancelled` ends the run as its time limit does.
    """
    target = _CountingTarget(run.definition)
    try:
        # The reference is found now, so that a target without one costs no sampling.
        _ = target.reference
        if callable(run.sampler):
            # Compile before the clock starts.
            target.initial_point(0)
    except (InputError, NoReferenceError) as error:
        return Outcome("error", f"The target cannot be used. {error}")

    thread, seconds, finished = _sample_in_time(run, target, cancelled or threading.Event())
    failure = thread.future.exception() if finished else None
    if isinstance(failure, KeyboardInterrupt):
        raise failure
    if not finished:
        outcome = Outcome("timeout", _await_stop(run, thread))
    elif failure is not None:
        outcome = Outcome("error", f"The sampler raised {type(failure).__name__}: {failure}")
    else:
        outcome = _judged(run, target, thread.future.result())
    return replace(outcome, dim=target.dim, seconds=seconds)


def _sample_in_time(
    run: Run, target: _CountingTarget, cancelled: threading.Event
) -> tuple[StoppableThread, float, bool]:
    """The sampler's thread, the seconds that it ran, and whether it ended before it was stopped."""
    with ExitStack() as stack:
        thread = StoppableThread(_sampling_call(run, target, stack))
        started = time.perf_counter()
        thread.start()
        try:
            finished = _ends_by(thread, started + run.max_seconds, cancelled)
            return thread, time.perf_counter() - started, finished
        finally:
            target.stopped = True
            # An exception in the middle of a compilation could spoil the next one.
            thread.stop(graph_lock)
            stack.close()
            thread.ended.wait(_GRACE_SECONDS)


def _judged(run: Run, target: _CountingTarget, result: object) -> Outcome:
    """The verdict on what the sampler returned."""
    draws = result
    if callable(run.sampler):
        if wrong := _wrong_shape(result, (run.chains, run.draws, target.dim)):
            return Outcome("error", wrong)
        draws = target.constrain(result)
        gradients = target.gradients
    else:
        statistics = compat.groups(result).get("sample_stats", {})
        gradients = int(statistics["n_steps"].sum()) if "n_steps" in statistics else 0
    report = compare(draws, target.reference, false_alarm=run.false_alarm)
    if gradients or target.calls:
        report = _excused_if_unmixed(report, target)
    note = "" if report.passed else report.reasons[0]
    return Outcome(report.verdict.value, note, report, gradients=gradients or np.nan)


def _sampling_call(run: Run, target: _CountingTarget, stack: ExitStack) -> Callable[[], object]:
    """The call that gives the draws. Closing `stack` kills any process that was started for it."""
    if callable(run.sampler):
        return partial(
            run.sampler, target, draws=run.draws, chains=run.chains, random_seed=run.seed
        )
    call = partial(_sample_by_name, run)
    return stack.enter_context(in_child_process(call)) if run.sampler in _JAX_SAMPLERS else call


def _sample_by_name(run: Run) -> object:
    # PyMC's NUTS would fork this thread to run its chains.
    options = {"cores": 1} if run.sampler == "pymc" else {}
    model = run.definition.build()
    rng = np.random.default_rng(run.seed)
    return quiet_sampler(model, run.sampler, run.chains, rng, options)(run.draws)


def _ends_by(thread: StoppableThread, deadline: float, cancelled: threading.Event) -> bool:
    """Wait for the thread until this `time.perf_counter`, and say whether its call ended."""
    while not (thread.ended.is_set() or cancelled.is_set()) and time.perf_counter() < deadline:
        thread.ended.wait(POLL_SECONDS)
    return thread.future.done()


def _await_stop(run: Run, thread: StoppableThread) -> str:
    """Wait for a run that is out of time to stop, and give the note on it."""
    if not callable(run.sampler):
        # It stops once it has compiled, whereas the user's function may be blocked for good.
        thread.ended.wait()
    note = f"The sampler ran past {run.max_seconds:g} s."
    if not thread.ended.is_set():
        note += " It is in a call that Python cannot interrupt, and stops when that returns."
    return note


def _wrong_shape(result: object, wanted: tuple[int, ...]) -> str | None:
    try:
        shape = np.asarray(result, dtype=float).shape if result is not None else None
    except (TypeError, ValueError):
        shape = None
    found = f"a {type(result).__name__}" if shape is None else f"the shape {shape}"
    message = (
        f"The sampler returned {found}, and not an array of the shape (chain, draw, dim), {wanted}."
    )
    return None if shape == wanted else message


def _excused_if_unmixed(report: Report, target: Target) -> Report:
    """A right kernel with the wrong step size sticks or crawls, which is no fault in the kernel."""
    ess = report.table["ess_bulk"]
    if report.verdict is not Verdict.FAIL or ess.isna().any():
        return report
    stuck = health.stuck_chains(report._draws, variables_of(target.reference))
    if not stuck and ess.min() >= _UNMIXED_ESS:
        return report
    cause = stuck[0] if stuck else f"The bulk ESS of {ess.idxmin()} is {ess.min():.0f}."
    reason = f"The chains did not mix, so their draws are of no use. {cause}"
    return replace(report, verdict=Verdict.INCONCLUSIVE, reasons=(reason, *report.reasons))
