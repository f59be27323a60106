"""`bayes-models ab`."""

from typing import TYPE_CHECKING, Any

import click

import bayes_models as bm

from ..errors import InputError
from ..formatting import at_precision_of
from . import options
from .columns import levels, read_arguments
from .job import Job, running
from .output import print_table

if TYPE_CHECKING:
    import pandas as pd

# Each kind of metric's data flags: those that it needs, and those that it may take.
_KINDS = {
    "conversions": (("successes",), ("trials",)),
    "counts": (("counts",), ("exposure",)),
    "amounts": (("amounts",), ()),
    "estimates": (("x", "se"), ()),
}
_MOST_ARMS = 1000


@click.command(short_help="Decide an experiment with two or more arms.")
@click.argument("file", type=options.INPUT)
@click.option("--arm", metavar="COL", required=True, help="The column that names each row's arm.")
@options.column("--successes", help="Conversions: 0 or 1, yes or no, or a number of them.")
@options.column("--trials", metavar="COL|NUMBER", help="Their trials.  [default: 1]")
@options.column("--counts", help="Events, such as orders or crashes.")
@options.column("--exposure", metavar="COL|NUMBER", help="Their exposure.  [default: 1]")
@options.column("--amounts", help="Any metric, such as revenue, with a row per user.")
@options.column("--x", help="Any metric's mean, with a row per arm.")
@options.column("--se", metavar="COL|NUMBER", help="Its standard error.")
@click.option("--baseline", metavar="ARM", help="The arm against which lift is measured.")
@click.option("--lower-is-better", is_flag=True, help="For a cost or an error rate.")
@click.option("--alpha", type=float, help="The arms' Beta or Gamma prior, as `shrink` fits it.")
@click.option("--beta", type=float, help="Its other parameter.")
@options.prob
@options.together(options.on_rows, options.on_text, options.sheet, options.results)
@options.seed
def ab(file: str, **given: Any) -> None:
    """Each arm's probability of being the best, its expected loss, and its lift over a baseline.

    FILE has a row per user, or a row per arm. Give --successes, --counts, --amounts, or --x with
    --se. By default conversions have a uniform prior and counts Jeffreys' prior.

    \b
    Examples:
      bayes-models ab users.csv --arm variant --successes bought --baseline control
      bayes-models ab arms.csv --arm variant --successes buyers --trials visitors
      bayes-models ab users.csv --arm variant --amounts revenue --plot arms.png
    """
    advice = "Give one metric: --successes, --counts, --amounts, or --x and --se."
    kind, flags = options.one_kind(_KINDS, given, advice)
    prior = [given[name] for name in ("alpha", "beta") if given[name] is not None]
    if prior and (len(prior) == 1 or kind not in ("conversions", "counts")):
        raise click.UsageError("Give --alpha and --beta together, with --successes or --counts.")
    with running(given | {"id": given["arm"]}, file) as job:
        from ..decisions import arms
        from ..files.sheet import key

        data = read_arguments(job, file, flags)
        names = _arm_names(job, next(iter(data.values())).index)
        data = {name: getattr(x, "values", x) for name, x in data.items()}
        settings = {"random_seed": given["seed"]} if kind == "amounts" else {}
        posteriors = getattr(arms, kind)(
            names, **data, **settings, **({"prior": prior} if prior else {})
        )
        baseline = given["baseline"]
        if baseline is not None and baseline not in posteriors:
            baseline = {key(name): name for name in posteriors}.get(key(baseline), baseline)
        result = bm.choose_best(
            posteriors,
            baseline=baseline,
            higher_is_better=not given["lower_is_better"],
            prob=given["prob"],
        )
        own = result._estimates.set_axis(["mean", "mean_lower", "mean_upper"], axis=1)
        table = own.join(result.table).rename_axis(names.name)
        job.finish(
            table,
            show=lambda: _show(result._heading(), table),
            plotted=result,
            summary=lambda: {
                "choice": result.choice,
                "baseline": baseline,
                "prob": given["prob"],
                "table": table,
            },
        )


def _arm_names(job: Job, index: "pd.Index") -> "pd.Series":
    """Each row's arm, of which none may have lost all its rows."""
    from ..files.sheet import key

    names = levels(index.to_series().reset_index(drop=True))
    if (count := names.nunique()) > _MOST_ARMS:
        raise InputError(
            f"Column {index.name!r} names {count:,} arms, and the limit is {_MOST_ARMS:,}. For so "
            "many groups, use `shrink --ranks`."
        )
    sheet, kept = next(iter(job.origins.values())).rows.sheet, set(map(key, names.unique()))
    for name in sheet.text(sheet.find(job.options["arm"])).unique().to_pylist():
        if name and key(name) not in kept:
            raise InputError(f"The arm {name!r} has no rows left: each has a missing value.")
    return names


def _show(heading: str, table: "pd.DataFrame") -> None:
    click.echo(heading)
    rows = []
    for name, row in table.iterrows():
        width = (row["mean_upper"] - row["mean_lower"]) / 4
        cells = [at_precision_of(x, width) for x in row.iloc[:3]]
        cells += [f"{row['prob_best']:.1%}", f"{row['expected_loss']:.3g}"]
        rows.append([str(name), *cells, *(f"{x:+.1%}" if x == x else "" for x in row.iloc[5:])])
    print_table([str(table.index.name), *table.columns], rows, table.columns)
