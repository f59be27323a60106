"""`bayes-models shrink`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import click

import bayes_models as bm

from . import options
from .columns import read_arguments, spellings
from .job import Job, note, running
from .output import for_json, print_estimates

if TYPE_CHECKING:
    import pandas as pd

    from ..shrinkage.result import Shrinkage

# Each kind of table's data flags: those that it needs, and those that it may take.
_KINDS = {
    "errors": (("x", "se"), ("df", "covariates")),
    "variances": (("x", "variance"), ("df", "covariates")),
    "limits": (("x", "lower", "upper"), ("df", "covariates")),
    "proportions": (("successes", "trials"), ("covariates",)),
    "rates": (("counts",), ("exposure", "covariates")),
}
_FOR_COUNTS = {"proportions": "shrink_proportions", "rates": "shrink_rates"}
#: Rows of the summary that are no logarithms of ratios.
_NO_RATIOS = ("tau", "I2", "null_proportion")
_MIXTURES = ("sparse", "unimodal", "nonparametric")
_FOR_MEANS = ("center", "prior_mean", "prior_sd", "tau_prior", "tau_scale")


def _center(ctx: click.Context, param: click.Parameter, text: str | None) -> float | str | None:
    return text if text is None or options.number(text) is None else float(text)


@click.command(short_help="Shrink many noisy estimates, proportions or rates.")
@click.argument("file", type=options.INPUT)
@options.column("--x", help="Each group's estimate.")
@options.column("--se", metavar="COL|NUMBER", help="Its standard error.")
@options.column("--variance", metavar="COL|NUMBER", help="Its variance, in place of --se.")
@options.column("--lower", help="Its lower confidence limit, in place of --se.")
@options.column("--upper", help="Its upper one.")
@options.probability("--level", help="The confidence level of those limits.  [default: 0.95]")
@click.option(
    "--log",
    is_flag=True,
    help="The estimates and limits are ratios, and their logarithms are shrunk. Any --se or "
    "--variance is that of the logarithm.",
)
@options.column(
    "--df",
    metavar="COL|NUMBER",
    help="The degrees of freedom behind the standard error. Without them, it is taken as known.",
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
    help="auto (the default) is normal, beta or gamma unless the data reject it, and then "
    "heavy-tailed. With --x there are also sparse and unimodal, for effects of which many are "
    "zero, and nonparametric. Those three add error rates.",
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

    Give --x with --se, --variance, or --lower and --upper; --successes with --trials; or --counts
    with --exposure. FILE is CSV, TSV, xlsx or Parquet, or - for standard input. --seed changes
    only the ranks.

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
        "--exposure. In place of --se, give --variance, or --lower and --upper."
    )
    kind, flags = options.one_kind(_KINDS, given, advice)
    _check_flags(given)
    settings = _settings(kind, given)
    with running(given, file) as job:
        from ..files.writing import require_room
        from ..progress import if_slow

        data = read_arguments(job, file, flags)
        count = len(next(iter(data.values())))
        require_room(given["output"], count)
        if kind not in _FOR_COUNTS:
            data = _with_standard_errors(job, data)
        function = getattr(bm, _FOR_COUNTS.get(kind, "shrink_means"))
        with if_slow(f"Shrinking {count:,} groups"):
            result = function(**data, **settings, prob=given["prob"])
        _report(job, result)


def _check_flags(given: Mapping[str, object]) -> None:
    needs = {"top": "ranks", "plot_kind": "plot", "ratios": "plot", "log": "x", "level": "lower"}
    for name, needed in needs.items():
        if given[name] is not None and given[name] is not False and not given[needed]:
            raise click.UsageError(f"{options.flag(name)} goes with {options.flag(needed)}.")
    if given["ratios"] and given["plot_kind"] not in (None, "forest"):
        raise click.UsageError("--ratios goes with a forest plot.")
    if given["summary"] and given["ranks"] and not given["as_json"]:
        raise click.UsageError("--summary and --ranks give different tables. Give one, or --json.")


def _settings(kind: str, given: Mapping[str, object]) -> dict[str, object]:
    """The library's arguments besides the data, of those that the user set."""
    names = (*_FOR_MEANS, "prior", "method")
    settings = {name: given[name] for name in names if given[name] is not None}
    if kind in _FOR_COUNTS:
        if misplaced := [name for name in _FOR_MEANS if name in settings]:
            raise click.UsageError(f"{options.flag(misplaced[0])} goes with --x and --se.")
        if str(given["prior"]).lower() in _MIXTURES:
            raise click.UsageError(f"This --prior goes with --x and --se: {given['prior']}.")
    return settings


def _with_standard_errors(job: Job, data: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `shrink_means`, from variances, limits or ratios."""
    import pandas as pd

    from ..shrinkage import published

    data = dict(data)
    x = data["x"]
    log = job.options["log"]
    if "variance" in data:
        data["se"] = published.errors_from_variances(data.pop("variance"))
        if "variance" in job.origins:
            job.origins["se"] = job.origins["variance"]
    elif "lower" in data:
        limits = data.pop("lower"), data.pop("upper")
        level = job.options["level"] or 0.95
        data["se"] = published.errors_from_limits(
            x, *limits, level=level, df=data.get("df"), log=log
        )
    if log:
        data["x"] = pd.Series(published.log_ratios("x", x), x.index)
    return data


def _with_ratios(table: "pd.DataFrame") -> "pd.DataFrame":
    """A table of log ratios, with the ratios beside them."""
    import numpy as np

    names = {"ratio": "mean", "ratio_lower": "lower", "ratio_upper": "upper"}
    with np.errstate(over="ignore"):
        return table.assign(**{name: np.exp(table[column]) for name, column in names.items()})


def _report(job: Job, result: "Shrinkage") -> None:
    from ..shrinkage.heavy_tails import HEAVY_TAILED

    given = job.options
    groups = result.table
    extra = {}
    heading = result._heading()
    if given["log"]:
        groups = _with_ratios(groups)
        heading += "\nAll but the columns of ratios are on the log scale."
    if given["ranks"]:
        ranks = result.ranks(
            0.1 if given["top"] is None else given["top"], random_seed=given["seed"]
        )
        groups = groups.join(ranks.rename(columns={"lower": "rank_lower", "upper": "rank_upper"}))
    if given["summary"]:
        summary = result.summary().rename_axis("parameter")
        if given["log"]:
            summary = _with_ratios(summary)
            summary.loc[summary.index.isin(_NO_RATIOS), "ratio":] = float("nan")
        extra["summary"] = summary
    table = extra.get("summary", groups)
    if given["output"] == "-" and result.prior == HEAVY_TAILED:
        note(heading)
    job.finish(
        table,
        show=lambda: print_estimates(heading, table),
        plotted=_plot(job, result),
        summary=lambda: {
            "prior": result.prior,
            "prior_reason": result.prior_reason,
            "hyperparameters": {k: for_json(v) for k, v in result.hyperparameters.items()},
            "log_marginal_likelihood": for_json(result.log_marginal_likelihood),
            "prob": given["prob"],
            "table": groups,
            **extra,
        },
    )


def _plot(job: Job, result: "Shrinkage") -> Callable[[], object]:
    """The function that draws the figure which the flags ask for."""
    from ..shrinkage.result import FOREST_GROUPS

    kind = job.options["plot_kind"]
    is_forest = kind == "forest" if kind else len(result.table) <= FOREST_GROUPS
    if job.options["ratios"] or (job.options["log"] and is_forest):
        return partial(bm.plots.forest, result, ratios=True)
    return partial(getattr(bm.plots, kind), result) if kind else result.plot
