"""`bayes-models shrink`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

import bayes_models as bm

from . import options
from .columns import read_arguments, spellings
from .job import Job, running
from .output import for_json, print_estimates

if TYPE_CHECKING:
    from ..shrinkage.result import Shrinkage

# Each function's data flags: those that it needs, and those that it may take.
_KINDS = {
    "shrink_means": (("x", "se"), ("df", "covariates")),
    "shrink_proportions": (("successes", "trials"), ("covariates",)),
    "shrink_rates": (("counts",), ("exposure", "covariates")),
}
_FOR_MEANS = ("prior", "center", "prior_mean", "prior_sd", "tau_prior", "tau_scale")


def _center(ctx: click.Context, param: click.Parameter, text: str | None) -> float | str | None:
    return text if text is None or options.number(text) is None else float(text)


@click.command(short_help="Shrink many noisy estimates, proportions or rates.")
@click.argument("file", type=options.INPUT)
@options.column("--x", help="Each group's estimate.")
@options.column("--se", metavar="COL|NUMBER", help="Its standard error.")
@options.column(
    "--df",
    metavar="COL|NUMBER",
    help="The degrees of freedom behind it. Without them, it is taken as known.",
)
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
@options.column("--covariates", metavar="COL,...", help="Predictors. A column of text is a factor.")
@options.column(
    "--factors", metavar="COL,...", help="Predictors whose numbers are names of levels."
)
@click.option(
    "--prior",
    metavar="NAME",
    help="With --x: normal (the default); sparse or unimodal, for effects of which many are zero; "
    "or nonparametric. The last three add error rates.",
)
@click.option(
    "--center", metavar="NUMBER|estimate", callback=_center, help="Of a sparse or unimodal prior."
)
@click.option("--prior-mean", type=float, help="With --x: as in `fit hierarchical-normal`.")
@click.option("--prior-sd", type=float, help="The same.")
@click.option("--tau-prior", metavar="NAME", help="The same.")
@click.option("--tau-scale", type=float, help="The same.")
@click.option(
    "--summary",
    is_flag=True,
    help="Give the pooled value, the prediction interval and the coefficients, in place of the "
    "groups.",
)
@click.option("--ranks", is_flag=True, help="Add each group's rank, where 1 is the highest.")
@click.option(
    "--top", type=float, help="With --ranks: a fraction or a number of the groups.  [default: 0.1]"
)
@click.option(
    "--plot-kind",
    type=click.Choice(["forest", "shrinkage", "prior"], case_sensitive=False),
    help="By default, forest for up to 40 groups.",
)
@click.option("--ratios", is_flag=True, help="Show log ratios as ratios in a forest plot.")
@options.on_files
def shrink(file: str, **given: Any) -> None:
    """Better estimates for many groups, one to a row, each borrowing strength from the rest.

    Give --x with --se, --successes with --trials, or --counts with --exposure. FILE is CSV, TSV,
    xlsx or Parquet, or - for standard input. --seed changes only the ranks.

    \b
    Example:
      bayes-models shrink batters.csv --successes hits --trials at_bats \\
        --id player --output shrunk.csv
    """
    extra = [
        name for name in spellings(given["factors"]) if name not in spellings(given["covariates"])
    ]
    given["covariates"] += tuple(name for name in dict.fromkeys(extra) if "," not in name)
    advice = (
        "Give one pair: --x and --se (with any --df), --successes and --trials, or --counts and "
        "--exposure."
    )
    function, flags = options.one_kind(_KINDS, given, advice)
    _check_flags(given)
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
        _report(job, result)


def _check_flags(given: dict[str, Any]) -> None:
    for name, needed in (("top", "ranks"), ("plot_kind", "plot"), ("ratios", "plot")):
        if given[name] is not None and given[name] is not False and not given[needed]:
            raise click.UsageError(f"{options.flag(name)} goes with {options.flag(needed)}.")
    if given["ratios"] and given["plot_kind"] not in (None, "forest"):
        raise click.UsageError("--ratios goes with a forest plot.")
    if given["summary"] and given["ranks"] and not given["as_json"]:
        raise click.UsageError("--summary and --ranks give different tables. Give one, or --json.")


def _report(job: Job, result: "Shrinkage") -> None:
    given, groups, extra = job.options, result.table, {}
    if given["ranks"]:
        ranks = result.ranks(
            0.1 if given["top"] is None else given["top"], random_seed=given["seed"]
        )
        groups = groups.join(ranks.rename(columns={"lower": "rank_lower", "upper": "rank_upper"}))
    if given["summary"]:
        extra["summary"] = result.summary().rename_axis("parameter")
    table, plotted = extra.get("summary", groups), result.plot
    if given["ratios"]:
        plotted = partial(bm.plots.forest, result, ratios=True)
    elif given["plot_kind"]:
        plotted = partial(getattr(bm.plots, given["plot_kind"]), result)
    job.finish(
        table,
        show=lambda: print_estimates(result._heading(), table),
        plotted=plotted,
        summary=lambda: {
            "hyperparameters": {k: for_json(v) for k, v in result.hyperparameters.items()},
            "log_marginal_likelihood": for_json(result.log_marginal_likelihood),
            "prob": given["prob"],
            "table": groups,
            **extra,
        },
    )
