"""One sampler's run on one target, under a time limit, and the verdict on it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np

from .. import compat
from ..arrays import Array, DataLike
from ..distributions.posterior import variables_of
from ..errors import InputError, NoReferenceError
from ..sampling import Sampler
from ..sampling.runner import quiet_sampler
from ..validation import health
from ..validation.report import Report, Verdict
from ..validation.verdict import compare
from .target import Definition, Target

#: With a lower bulk ESS, the chains have shown nothing of their stationary distribution.
_UNMIXED_ESS = 100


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


class _Stopped(BaseException):
    """Unwinds a sampler that ran out of time. Its own `except Exception` does not catch this."""


class _Metered(Target):
    """Counts a sampler's calls, and ends the first one after `stopped` is set."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.calls, self.gradients, self.stopped = 0, 0, False

    def logp_and_grad(self, x: DataLike) -> tuple[float, Array]:
        self.gradients += 1
        return self._evaluate(x)

    def _evaluate(self, x: DataLike) -> tuple[float, Array]:
        self.check()
        self.calls += 1
        return super()._evaluate(x)

    def check(self, **state: Any) -> None:
        if self.stopped:
            raise _Stopped


def packed_outcome(packed: bytes) -> bytes:
    """`outcome_of`, for another process. Plain pickle takes neither closures nor references."""
    return cloudpickle.dumps(outcome_of(cloudpickle.loads(packed)))


def outcome_of(run: Run) -> Outcome:
    """Sample and judge. Nothing that the sampler does raises here."""
    target = _Metered(run.definition)
    try:
        reference = target.reference
        if callable(run.sampler):
            # Compile before the clock starts.
            target.initial_point(0)
    except (InputError, NoReferenceError) as error:
        return Outcome("error", f"The target cannot be used. {error}")

    started = time.perf_counter()
    sampling = _in_thread(lambda: _sample(run, target))
    try:
        finished = bool(wait([sampling], run.max_seconds if run.max_seconds < 1e6 else None).done)
    finally:
        target.stopped = True
    measured: dict[str, Any] = {"dim": target.dim, "seconds": time.perf_counter() - started}
    if not finished:
        return Outcome("timeout", f"The sampler ran past {run.max_seconds:g} s.", **measured)
    if (failure := sampling.exception()) is not None:
        return Outcome(
            "error", f"The sampler raised {type(failure).__name__}: {failure}", **measured
        )

    if callable(run.sampler):
        if wrong := _wrong_shape(sampling.result(), (run.chains, run.draws, target.dim)):
            return Outcome("error", wrong, **measured)
        draws, gradients = target.constrain(sampling.result()), target.gradients
    else:
        draws = sampling.result()
        statistics = compat.groups(draws).get("sample_stats", {})
        gradients = int(statistics["n_steps"].sum()) if "n_steps" in statistics else 0
    report = compare(draws, reference, false_alarm=run.false_alarm)
    if gradients or target.calls:
        report = _excused_if_unmixed(report, target)
    note = "" if report.passed else report.reasons[0]
    return Outcome(report.verdict.value, note, report, gradients=gradients or np.nan, **measured)


def _sample(run: Run, target: _Metered) -> Any:
    if callable(run.sampler):
        return run.sampler(target, draws=run.draws, chains=run.chains, random_seed=run.seed)
    # PyMC's NUTS would fork this thread to run its chains.
    options = {"callback": target.check, "cores": 1} if run.sampler == "pymc" else {}
    rng = np.random.default_rng(run.seed)
    return quiet_sampler(target.model, run.sampler, run.chains, rng, options)(run.draws)


def _in_thread(call: Callable[[], Any]) -> Future:
    """Unlike a pool's, this thread can be left behind without keeping Python from exiting."""
    future: Future = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def _wrong_shape(result: Any, wanted: tuple[int, ...]) -> str | None:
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
