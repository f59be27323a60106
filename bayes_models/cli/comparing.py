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
        code = _judge(job, exact, "The model", {"model": entry.name})
    sys.exit(code)


def _judge(
    job: Job,
    reference: "bm.Posterior",
    owner: str,
    about: dict[str, object],
    reference_draws: object = None,
) -> int:
    """Judge the draws, give the results, and return the exit code."""
    from ..progress import if_slow

    given = job.options
    names = _wanted(job) or list(reference)
    renamed = [name for name in given["rename"].values() if name != "log_weight"]
    if unknown := [name for name in [*names, *renamed] if name not in reference]:
        raise InputError(f"{owner} has no variable {unknown[0]!r}. It has {', '.join(reference)}.")
    with if_slow("Judging the draws"):
        draws = _load(job, [*given["draws"], *given["more_draws"]], names, given["rename"])
        report = bm.compare(draws, reference, false_alarm=given["false_alarm"], var_names=names)
    if report.verdict == "fail":
        _require_marked_warm_up(draws)
        _require_marked_warm_up(reference_draws)
    job.finish(
        report.table.rename_axis("variable"),
        show=lambda: print_report(report),
        summary=lambda: {**about, **report.to_dict()},
        plotted=report,
    )
    return EXIT_CODES[report.verdict]


def _wanted(job: Job) -> list[str]:
    return [name for word in job.options["var"] for name in _split(word, ",")]


def _load(job: Job, paths: list[str], names: list[str], rename: Mapping[str, str]) -> object:
    from ..files.draws import load_draws

    given = job.options
    return load_draws(paths, names, rename, encoding=given["encoding"], decimal=given["decimal"])


def _require_marked_warm_up(draws: object) -> None:
    """For a verdict of fail, which saved warm-up would explain."""
    from ..files.draws import UNMARKED_WARM_UP

    if source := getattr(draws, "attrs", {}).get(UNMARKED_WARM_UP):
        raise InputError(
            f"The draws differ from the reference, but the first rows of {source} may be warm-up: "
            "a file of generated quantities does not mark it. Put the fit that its "
            "`fitted_params` line names in the same folder, or give the draws as one table."
        )


def _split(word: str, separator: str) -> list[str]:
    """Split at a character, but not inside brackets: `bs(x, df=5)` is one name."""
    parts = [""]
    depth = 0
    for character in word:
        depth += (character in "([{") - (character in ")]}")
        if character == separator and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def _renamed(ctx: click.Context, param: click.Parameter, words: tuple[str, ...]) -> dict[str, str]:
    pairs = [_split(part, "=") for word in words for part in _split(word, ",")]
    if not all(len(pair) > 1 and pair[0] and pair[-1] for pair in pairs):
        raise click.BadParameter("Write the draws' name and then the model's, as in lambda=lam.")
    return {theirs: "=".join(ours) for theirs, *ours in pairs}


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
        from ..validation.references.given import of_draws

        draws = _load(job, paths, _wanted(job), {})
        reference = of_draws(draws, _wanted(job))
        code = _judge(job, reference, "The reference", {"reference": paths}, draws)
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
