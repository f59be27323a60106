"""`bayes-models compare`."""

import glob
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

import bayes_models as bm

from ..errors import InputError
from ..targets.entry import Entry
from . import options
from .job import Job, running
from .model_commands import ModelGroup, model_arguments
from .output import EXIT_CODES, print_report


def _compare(entry: Entry, **given: Any) -> None:
    with running(given, given["file"], *given["draws"], *given["more_draws"]) as job:
        exact = entry.exact(**model_arguments(job, entry, given))
        _warn_of_shuffled_ids(job, exact)
        code = _judge(job, exact, "The model", {"model": entry.name})
    sys.exit(code)


def _judge(job: Job, reference: Any, owner: str, about: dict[str, Any]) -> int:
    """Judge the draws, give the results, and return the exit code."""
    from ..files.draws import load_draws
    from ..progress import if_slow

    given = job.options
    names = _wanted(given) or list(reference)
    renamed = [name for name in given["rename"].values() if name != "log_weight"]
    if unknown := [name for name in [*names, *renamed] if name not in reference]:
        raise InputError(f"{owner} has no variable {unknown[0]!r}. It has {', '.join(reference)}.")
    with if_slow("Judging the draws"):
        paths, settings = [*given["draws"], *given["more_draws"]], _text_settings(given)
        draws = load_draws(paths, names, given["rename"], **settings)
        report = bm.compare(draws, reference, false_alarm=given["false_alarm"], var_names=names)
    job.finish(
        report.table.rename_axis("variable"),
        show=lambda: print_report(report),
        summary=lambda: {**about, **report.to_dict()},
        plotted=report,
    )
    return EXIT_CODES[report.verdict]


def _wanted(given: Mapping[str, Any]) -> list[str]:
    return [name.strip() for word in given["var"] for name in word.split(",")]


def _text_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in ("encoding", "decimal")}


def _warn_of_shuffled_ids(job: Job, exact: Any) -> None:
    """Ids such as 3, 1, 2 look like a sampler's own numbering of the rows."""
    from ..distributions.posterior import variables_of

    axes = [axis for variable in variables_of(exact).values() for axis in variable.labels]
    for ids in ([str(label) for label in axis] for axis in axes):
        for numbers in ([str(k + start) for k in range(len(ids))] for start in (0, 1)):
            if ids != numbers and set(ids) == set(numbers):
                job.warn(
                    "Numbered components are matched to the ids, which are not in the rows' order. "
                    "If the sampler numbered the rows, leave out --id."
                )
                return


def _renamed(ctx: click.Context, param: click.Parameter, words: tuple[str, ...]) -> dict[str, str]:
    pairs = [part.partition("=") for word in words for part in word.split(",")]
    if not all(theirs and ours for theirs, _, ours in pairs):
        raise click.BadParameter("Write the draws' name and then the model's, as in lambda=lam.")
    return {theirs.strip(): ours.strip() for theirs, _, ours in pairs}


_FLAGS = options.together(
    click.option(
        "--draws",
        type=options.INPUT,
        multiple=True,
        required=True,
        metavar="DRAWS...",
        help="netCDF, CmdStan's CSV files, or one table with columns for chain and draw.",
    ),
    # An option cannot take a varying number of values, so the rest arrive as arguments.
    click.argument("more_draws", type=options.INPUT, nargs=-1, metavar="--draws DRAWS..."),
    click.option(
        "--rename",
        multiple=True,
        metavar="THEIRS=OURS",
        callback=_renamed,
        help="Judge a variable of the draws as this one of the reference, or use it as log_weight.",
    ),
    click.option("--var", multiple=True, metavar="NAME", help="Judge only these variables."),
    options.probability(
        "--false-alarm", default=0.01, help="At most this proportion of right runs fail."
    ),
)


@click.command("draws", short_help="Other draws, in place of a model")
@click.argument("file")
@_FLAGS
@options.on_text
@options.results
def _against_draws(file: str, **given: Any) -> None:
    """Judge draws against the reference draws in FILE, allowing for the error of both.

    FILE takes the same forms as --draws. For CmdStan's file for each chain, quote a pattern.

    \b
    Example:
      bayes-models compare draws 'long-run-*.csv' --draws quick.nc
    """
    paths = [file] if file == "-" or Path(file).exists() else sorted(glob.glob(file))
    if not paths:
        raise click.BadParameter(f"No file matches {file!r}.", param_hint="FILE")
    with running(given, *paths, *given["draws"], *given["more_draws"]) as job:
        from ..files.draws import load_draws
        from ..reference.given import of_draws

        reference = of_draws(load_draws(paths, _wanted(given), {}, **_text_settings(given)), None)
        code = _judge(job, reference, "The reference", {"reference": paths})
    sys.exit(code)


compare = ModelGroup(
    name="compare",
    run=_compare,
    tail=" --draws chain-*.csv",
    flags=_FLAGS,
    short_help="Judge another sampler's draws.",
    help="""Judge another sampler's draws against a model's exact posterior on your file.

    The model's flags are those of `fit`. The NAME `draws` takes other draws as the reference. A
    column log_weight holds the draws' log weights. Exits 0 for pass, 1 for fail, 2 for bad input
    and 3 for inconclusive.

    \b
    Example:
      bayes-models compare gamma-poisson kicks.csv --x deaths --alpha 2 \\
        --beta 2 --draws output_*.csv --rename lambda=lam
    """,
)
compare.add_command(_against_draws)
