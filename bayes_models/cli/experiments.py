"""`bayes-models ab`."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

import bayes_models as bm

from ..errors import InputError
from ..formatting import at_precision_of
from . import options
from .columns import find_all, levels, read_arguments
from .job import Job, running
from .messages import Origin
from .output import print_table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from ..decisions.best import BestChoice
    from .experiment_checks import GroupedRows, SplitCheck

# Each kind of metric's data flags: those that it needs, and those that it may take.
_KINDS = {
    "conversions": (("successes",), ("trials",)),
    "counts": (("counts",), ("exposure",)),
    "amounts": (("amounts",), ()),
    "estimates": (("x", "se"), ()),
}
#: For each kind of metric, what the plot's axis shows.
_AXIS_LABELS = {
    "conversions": "Conversion rate",
    "counts": "Rate of events",
    "amounts": "Mean amount",
    "estimates": "Estimated value",
}
#: Each arm is compared with all the others, which is slow for more than this.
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
@options.column("--by", help="Compare the arms within each day or segment that this names.")
@options.number_list(
    "--split",
    metavar="SHARES",
    help="The planned allocation, as 50,50 or old=90,new=10. A sample ratio mismatch is refused.",
)
@click.option(
    "--pool",
    is_flag=True,
    help="Add the rows up, even if they look like running totals or show a changed split.",
)
@click.option("--baseline", metavar="ARM", help="The arm against which lift is measured.")
@click.option("--lower-is-better", is_flag=True, help="For a cost or an error rate.")
@click.option("--alpha", type=float, help="The arms' Beta or Gamma prior, as `shrink` fits it.")
@click.option("--beta", type=float, help="Its other parameter.")
@options.prob
@options.together(options.on_rows, options.on_text, options.sheet, options.results)
@options.seed
def ab(file: str, **given: Any) -> None:
    """Each arm's probability of being the best, its expected loss, and its lift over a baseline.

    FILE has a row per user, per arm, or per arm and day. Give --successes, --counts, --amounts, or
    --x with --se. By default conversions have a uniform prior and counts Jeffreys' prior. If the
    traffic split changed, as in a ramp-up, give --by.

    \b
    Examples:
      bayes-models ab users.csv --arm variant --successes bought --baseline control
      bayes-models ab arms.csv --arm variant --successes buyers --trials visitors
      bayes-models ab days.csv --arm variant --successes buyers --trials visitors --by day
      bayes-models ab users.csv --arm variant --amounts revenue --plot arms.png
    """
    advice = "Give one metric: --successes, --counts, --amounts, or --x and --se."
    kind, flags = options.one_kind(_KINDS, given, advice)
    prior = [given[name] for name in ("alpha", "beta") if given[name] is not None]
    if prior and (len(prior) == 1 or kind not in ("conversions", "counts")):
        raise click.UsageError("Give --alpha and --beta together, with --successes or --counts.")
    if given["split"] is not None:
        _check_shares(given["split"], kind)
    with running(given | {"id": given["arm"]}, file) as job:
        experiment, arm_column = _read(job, file, kind, flags)
        experiment, split = _checked(job, experiment)
        result = _choose(job, experiment, prior)
        own = result._estimates.set_axis(["mean", "mean_lower", "mean_upper"], axis=1)
        table = own.join(result.table).rename_axis(arm_column)
        job.finish(
            table,
            show=lambda: _show(_heading(result, experiment, split), table),
            plotted=lambda: _plot(result, kind),
            summary=lambda: {
                "choice": result.choice,
                "baseline": result._baseline,
                "prob": given["prob"],
                "by": experiment.by,
                "split": split and {"p_value": split.p_value, "table": split.table},
                "table": table,
            },
        )


def _checked(job: Job, experiment: "GroupedRows") -> tuple["GroupedRows", "SplitCheck | None"]:
    """The rows that may be added up, and the check of any planned split."""
    from . import experiment_checks as checks

    given = job.options
    if not given["pool"]:
        checks.refuse_running_totals(experiment)
    experiment = experiment.side_by_side(job)
    if not given["pool"]:
        checks.refuse_changed_split(experiment)
    checks.warn_of_daily_amounts(job, experiment)
    if given["split"] is None:
        return experiment, None
    return experiment, checks.check_split(job, experiment, given["split"])


def _choose(job: Job, experiment: "GroupedRows", prior: list[float]) -> "BestChoice":
    from ..decisions import arms
    from ..files.sheet import key

    given = job.options
    posteriors = arms.posteriors(experiment.rows, prior, given["seed"])
    baseline = given["baseline"]
    if baseline is not None and baseline not in posteriors:
        baseline = {key(name): name for name in posteriors}.get(key(baseline), baseline)
    return bm.choose_best(
        posteriors,
        baseline=baseline,
        higher_is_better=not given["lower_is_better"],
        prob=given["prob"],
        paired=False,
        assume_draws=True,
    )


def _heading(result: "BestChoice", experiment: "GroupedRows", split: "SplitCheck | None") -> str:
    from ..files.sheet import listed

    lines = [result._heading()]
    if experiment.by:
        count = experiment.rows.strata.max() + 1
        lines.append(f"The arms are compared within {count:,} groups, by {listed(experiment.by)}.")
    if split:
        lines.append(f"The traffic agrees with the planned split (p = {split.p_value:.2g}).")
    return "\n".join(lines)


def _plot(result: "BestChoice", kind: str) -> "Axes":
    from ..figures.options import options as plot_options

    ax = plot_options(result, noun="Arm")
    ax.set_xlabel(_AXIS_LABELS[kind])
    return ax


def _check_shares(split: options.Numbers, kind: str) -> None:
    shares = list(split.values()) if isinstance(split, dict) else split
    if not isinstance(shares, list) or not all(
        isinstance(share, float) and 0 < share < float("inf") for share in shares
    ):
        raise click.UsageError("--split needs a positive share for each arm, such as 50,50.")
    if kind == "estimates":
        raise click.UsageError("--split needs numbers of users, which --x and --se do not give.")


def _read(
    job: Job, file: str, kind: Any, flags: Mapping[str, Sequence[str]]
) -> tuple["GroupedRows", str]:
    """The experiment, and the name of the column of arms."""
    import numpy as np
    import pandas as pd

    from ..decisions.arm_rows import arm_rows
    from .experiment_checks import GroupedRows
    from .experiment_groups import find_groupings, group_labels

    data = read_arguments(job, file, flags, text=job.options["by"])
    names = _arm_names(job, next(iter(data.values())).index)
    selection = next(iter(job.origins.values())).rows
    used = {at for origin in job.origins.values() for at in origin.columns}
    used.add(selection.sheet.find(job.options["arm"]))
    strata = np.zeros(len(names), dtype=int)
    by = find_all(selection.sheet, job.options["by"])
    for column in by:
        if column in used:
            name = selection.sheet.names[column]
            raise InputError(f"--by names the column {name!r}, which holds the arm or the metric.")
        codes, groups = pd.factorize(levels(group_labels(selection, column)), sort=True)
        strata = pd.factorize(strata * len(groups) + codes, sort=True)[0]
    if by:
        job.origins["by"] = Origin(selection, by)
    rows = arm_rows(kind, names, strata, **{k: getattr(x, "values", x) for k, x in data.items()})
    groupings = find_groupings(selection, rows, used)
    by_names = [selection.sheet.names[at] for at in by]
    file_order = np.argsort(pd.unique(rows.arms))
    return GroupedRows(rows, groupings, by_names, file_order), str(names.name)


def _arm_names(job: Job, index: "pd.Index") -> "pd.Series":
    """Each row's arm, of which none may have lost all its rows."""
    from ..files.sheet import key

    names = levels(index.to_series().reset_index(drop=True))
    count = names.nunique()
    if count > _MOST_ARMS:
        raise InputError(
            f"Column {index.name!r} names {count:,} arms, and the limit is {_MOST_ARMS:,}. For so "
            "many groups, use `shrink --ranks`."
        )
    sheet = next(iter(job.origins.values())).rows.sheet
    kept = set(map(key, names.unique()))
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
        # The lift and its interval, which are NaN where a ratio would mislead.
        cells += ["" if math.isnan(x) else f"{x:+.1%}" for x in row.iloc[5:]]
        rows.append([str(name), *cells])
    print_table([str(table.index.name), *table.columns], rows, table.columns)
