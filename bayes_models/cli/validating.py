"""`bayes-models list` and `validate`, the commands on the catalogue's own examples."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from functools import partial

import click

import bayes_models as bm

from ..errors import InputError
from ..formatting import at_precision_of
from ..targets.catalogue import CATALOGUE, find
from ..targets.entry import Entry
from . import options
from .job import running
from .output import EXIT_CODES, print_table

#: For the whole call, as for one call of `bm.validate`. It is divided among the models.
FALSE_ALARM = 0.001
#: Each worker loads PyMC and samples four chains, so more of them would crowd an ordinary machine.
_MOST_WORKERS = 4
#: More draws than this seldom settle a hard target, and each one is slow.
_MOST_HARD_DRAWS = 4000
_COLOURS = {"pass": "green", "fail": "bold red", "inconclusive": "yellow"}
_NUMERIC = ("exact mean", "sampled", "exact sd", "ESS", "time")


@dataclass(frozen=True)
class _Result:
    entry: Entry
    report: "bm.Report"
    seconds: float


@click.command("list")
def list_models() -> None:
    """List the models, each with its real example."""
    rows = [
        (entry.command_name, entry.summary, entry.data + " (hard)" * entry.hard)
        for entry in CATALOGUE.values()
    ]
    print_table(["model", "infers", "example"], rows)


@click.command(short_help="Sample each model's real example, and judge the draws.")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.sampler("--sampler", default="nutpie", show_default=True, help="The sampler to judge.")
@options.seed
@click.option(
    "--hard", is_flag=True, help="Add the hard targets, which NUTS is not expected to pass."
)
@click.option("--json", "as_json", is_flag=True, help="Print the full reports as JSON.")
@options.plot
def validate(
    names: tuple[str, ...], sampler: str, seed: int, hard: bool, as_json: bool, plot: str | None
) -> None:
    """Sample each model's real example, and judge the draws against the exact posterior.

    Without a NAME, every model runs but the hard ones. If all is right, at most one call in 1,000
    fails, however many models it covers. Exits 0 for pass, 1 for fail, 2 for bad usage and 3 for
    inconclusive.

    \b
    Example:
      bayes-models validate beta-binomial hierarchical-normal --seed 1
    """
    try:
        entries = _entries(names, hard)
    except InputError as error:
        raise click.UsageError(str(error)) from None
    with running({"plot": plot}) as job:
        results = _run(entries, sampler, seed)
        job.plot({result.entry.command_name: result.report for result in results})

    counts = Counter(result.report.verdict.value for result in results)
    verdict = next(name for name in ("fail", "inconclusive", "pass") if counts[name])
    if as_json:
        models = [
            {"name": r.entry.name, "data": r.entry.data, "seconds": r.seconds, **r.report.to_dict()}
            for r in results
        ]
        run = {"verdict": verdict, "sampler": sampler, "seed": seed, "false_alarm": FALSE_ALARM}
        click.echo(json.dumps({**run, "models": models}, indent=2, allow_nan=False))
    else:
        _print(results)
        tally = ", ".join(f"{counts[name]} {name}" for name in EXIT_CODES if counts[name])
        click.echo(f"\n{verdict.upper()}: {tally} ({sampler}, seed {seed}).")
    sys.exit(EXIT_CODES[verdict])


def _entries(names: tuple[str, ...], hard: bool) -> list[Entry]:
    chosen = [find(name) for name in names] or [e for e in CATALOGUE.values() if not e.hard]
    chosen += [entry for entry in CATALOGUE.values() if hard and entry.hard]
    return list({entry.name: entry for entry in chosen}.values())


def _run(entries: list[Entry], sampler: str, seed: int) -> list[_Result]:
    from rich.console import Console

    from .workers import worker_pool

    job = partial(_validate_one, sampler=sampler, seed=seed, false_alarm=FALSE_ALARM / len(entries))
    progress = Console(stderr=True, markup=False, highlight=False)
    results = []
    # Most of the time goes on compiling, which uses one core for each model.
    workers = min(len(entries), os.cpu_count() or 1, _MOST_WORKERS)
    progress.print(f"Compiling, sampling and judging with {sampler}.")
    with ExitStack() as stack:
        each: Callable[..., Iterator[_Result]] = map
        if workers > 1:
            each = stack.enter_context(worker_pool(workers)).map
        stack.enter_context(progress.status(""))
        for result in each(job, entries):
            results.append(result)
            step = f"[{len(results)}/{len(entries)}] {result.entry.command_name}"
            progress.print(f"{step} ({result.entry.data}): {result.report.verdict}")
    return results


def _validate_one(entry: Entry, *, sampler: str, seed: int, false_alarm: float) -> _Result:
    import numpy as np

    model = entry.example_model()
    started = time.perf_counter()
    with redirect_stdout(sys.stderr):
        report = bm.validate(
            model,
            sampler=sampler,
            max_draws=_MOST_HARD_DRAWS if entry.hard else None,
            false_alarm=false_alarm,
            # A model's draws depend on the seed and its name, not on what else runs.
            random_seed=np.random.default_rng([seed, *entry.name.encode()]),
        )
    return _Result(entry, report, round(time.perf_counter() - started, 2))


def _print(results: list[_Result]) -> None:
    """A row per model, for the component whose sampled mean is furthest from the exact one."""
    from rich.text import Text

    rows = []
    for result in results:
        table = result.report.table
        verdict = result.report.verdict
        width = (table["exact_upper"] - table["exact_lower"]) / 4
        gaps = (table["mean"] - table["exact_mean"]).abs() / width
        label = gaps.where(gaps < float("inf"), 0).idxmax()
        values = table.loc[label, ["exact_mean", "mean", "exact_sd"]]
        rows.append(
            [
                result.entry.command_name,
                label,
                *(at_precision_of(value, width[label]) for value in values),
                f"{table['ess_bulk'].min():.0f}",
                Text(verdict, style=_COLOURS[verdict]),
                f"{result.seconds:.1f}s",
            ]
        )
    print_table(["model", "variable", *_NUMERIC[:-1], "verdict", "time"], rows, _NUMERIC)
    for result in results:
        if not result.report.passed:
            click.echo(f"\n{result.entry.command_name}:")
            for reason in result.report.reasons:
                click.echo(f"- {reason}")
