"""`bayes-models shrink`."""

from typing import Any

import click

import bayes_models as bm

from . import options
from .columns import read_arguments
from .job import running
from .output import for_json, print_estimates

# Each function's data flags: those that it needs, and those that it may take.
_KINDS = {
    "shrink_means": (("x", "se"), ("covariates",)),
    "shrink_proportions": (("successes", "trials"), ()),
    "shrink_rates": (("counts",), ("exposure",)),
}
_FOR_MEANS = ("prior", "center", "prior_mean", "prior_sd", "tau_prior", "tau_scale")


def _center(ctx: click.Context, param: click.Parameter, text: str | None) -> float | str | None:
    return text if text is None or options.number(text) is None else float(text)


@click.command(short_help="Shrink many noisy estimates, proportions or rates.")
@click.argument("file", type=options.INPUT)
@options.column("--x", help="Each group's estimate.")
@options.column("--se", metavar="COL|NUMBER", help="Its standard error.")
@options.column("--successes", help="Each group's successes.")
@options.column("--trials", metavar="COL|NUMBER", help="Its trials.")
@options.column("--counts", help="Each group's events.")
@options.column("--exposure", metavar="COL|NUMBER", help="Its exposure.  [default: 1]")
@click.option(
    "--method",
    type=click.Choice(["full", "ml", "reml"], case_sensitive=False),
    help="Full Bayes (the default), or a fitted prior that is taken as known.",
)
@options.prob
@options.column("--covariates", metavar="COL,...", help="With --x: predictors.")
@click.option(
    "--prior",
    type=click.Choice(["normal", "sparse"], case_sensitive=False),
    help="With --x: sparse is for effects of which many are zero, and adds error rates.",
)
@click.option("--center", metavar="NUMBER|estimate", callback=_center, help="Of the sparse prior.")
@click.option("--prior-mean", type=float, help="With --x: as in `fit hierarchical-normal`.")
@click.option("--prior-sd", type=float, help="The same.")
@click.option("--tau-prior", metavar="NAME", help="The same.")
@click.option("--tau-scale", type=float, help="The same.")
@options.on_files
def shrink(file: str, **given: Any) -> None:
    """Better estimates for many groups, one to a row, each borrowing strength from the rest.

    Give --x with --se, --successes with --trials, or --counts with --exposure. FILE is CSV, TSV,
    xlsx or Parquet, or - for standard input. Nothing here is random, so --seed changes nothing.

    \b
    Example:
      bayes-models shrink batters.csv --successes hits --trials at_bats \\
        --id player --output shrunk.csv
    """
    function, flags = _kind(given)
    settings = {name: given[name] for name in (*_FOR_MEANS, "method") if given[name] is not None}
    if function != "shrink_means" and (extra := [name for name in _FOR_MEANS if name in settings]):
        raise click.UsageError(f"{options.flag(extra[0])} goes with --x and --se.")
    with running(given, file) as job:
        from ..files.writing import require_room
        from ..progress import if_slow

        data = read_arguments(job, file, flags)
        require_room(given["output"], count := len(next(iter(data.values()))))
        with if_slow(f"Shrinking {count:,} groups"):
            result = getattr(bm, function)(**data, **settings, prob=given["prob"])
        job.finish(
            result.table,
            show=lambda: print_estimates(result._heading(), result.table),
            plotted=result,
            summary=lambda: {
                "hyperparameters": {k: for_json(v) for k, v in result.hyperparameters.items()},
                "log_marginal_likelihood": for_json(result.log_marginal_likelihood),
                "prob": given["prob"],
                "table": result.table,
            },
        )


def _kind(given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    named = {name for needs, takes in _KINDS.values() for name in needs + takes if given[name]}
    for function, (needs, takes) in _KINDS.items():
        if set(needs) <= named <= set(needs + takes):
            return function, {name: given[name] for name in needs + takes}
    raise click.UsageError(
        "Give one pair: --x and --se, --successes and --trials, or --counts and --exposure."
    )
