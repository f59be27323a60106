"""`bayes-models benchmark`."""

import importlib
import sys
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import bayes_models as bm

from ..errors import InputError
from ..formatting import visible
from ..sampling import SAMPLERS, Sampler, check_sampler
from . import options
from .job import running
from .output import EXIT_CODES, print_table

if TYPE_CHECKING:
    from ..targets.benchmark import Scoreboard

_count = partial(click.option, type=click.IntRange(min=1), show_default=True)


@click.command(short_help="Test your own sampler on targets with known answers.")
@click.argument("sampler", required=False, metavar="MODULE:FUNCTION")
@click.argument("names", nargs=-1, metavar="[TARGET]...")
@click.option("--tag", multiple=True, help="Take only targets with this tag, such as easy.")
@click.option("--list", "only_list", is_flag=True, help="List the targets, and run nothing.")
@_count("--draws", default=2000, help="Draws in each chain.")
@_count("--chains", default=4, help="Chains in each run.")
@_count("--workers", default=1, help="Processes that run targets.")
@click.option(
    "--max-seconds",
    type=click.FloatRange(0, min_open=True),
    default=300,
    show_default=True,
    help="The time limit for each run.",
)
@options.probability("--false-alarm", default=0.01, help="For the whole board.")
@options.results
@options.seed
def benchmark(
    sampler: str | None, names: tuple[str, ...], tag: tuple[str, ...], only_list: bool, **given: Any
) -> None:
    """Run a sampler on each TARGET, or on all of them, and judge its draws.

    The function is called as f(target, draws=, chains=, random_seed=), and returns (chain, draw,
    dim) unconstrained draws. MODULE may be in this folder, or be the path of a file. A name such as
    nutpie runs that sampler. Exits 0 for pass, 1 for fail, 2 for bad usage and 3 for inconclusive.

    \b
    Example:
      bayes-models benchmark my_samplers:hmc --tag easy --plot board.png
    """
    if sampler is None and not only_list:
        raise click.UsageError("Name the sampler, as in my_samplers:hmc, or give --list.")
    with running(given) as job, ExitStack() as stack:
        tagged = bm.targets.names(tag)
        targets = [t for t in map(bm.targets.get, names or tagged) if t.name in tagged]
        if sampler is None or only_list:
            rows = [(target.name, " ".join(target.tags), target.summary) for target in targets]
            print_table(["target", "tags", "summary"], rows)
            return
        if not targets:
            raise InputError("None of these targets has all of those tags.")
        settings = {name: given[name] for name in ("draws", "chains", "max_seconds", "false_alarm")}
        if given["workers"] > 1:
            from .workers import worker_pool

            settings["executor"] = stack.enter_context(worker_pool(given["workers"]))
        # What a sampler prints must not spoil the JSON.
        with redirect_stdout(sys.stderr):
            board = bm.benchmark(_load(sampler), targets, random_seed=given["seed"], **settings)
        about = {"verdict": board.verdict.value, "sampler": sampler, "seed": given["seed"]}
        job.finish(
            board.table,
            show=lambda: _print(board),
            summary=lambda: {**about, "false_alarm": given["false_alarm"], "targets": board.table},
            plotted=board,
        )
    sys.exit(EXIT_CODES[board.verdict])


def _load(name: str) -> Sampler:
    module, _, function = name.rpartition(":")
    if name not in SAMPLERS and not (module and function):
        raise InputError(
            f"Write the sampler as module:function, or name one of {', '.join(SAMPLERS)}."
        )
    path = Path(module)
    folder = Path()
    if path.suffix == ".py":
        folder = path.parent
        module = path.stem
    try:
        if name in SAMPLERS:
            check_sampler(name)
            return name
        sys.path.insert(0, str(folder.resolve()))
        found = getattr(importlib.import_module(module), function)
    except Exception as error:
        raise InputError(f"{name} cannot be loaded: {type(error).__name__}: {error}") from None
    if not callable(found):
        raise InputError(f"{name} is not a function.")
    return found


def _print(board: "Scoreboard") -> None:
    shown = board._shown()
    print_table(["target", *shown.columns], shown.itertuples(), shown.columns[1:])
    for line in ("", *board._notes(), board._title()):
        click.echo(visible(line))
