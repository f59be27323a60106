"""`bayes-models shift`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

import bayes_models as bm

from . import options
from .job import Job, running
from .output import print_estimates, print_rows

if TYPE_CHECKING:
    from .shift_inputs import Batch


@click.command(short_help="Estimate class proportions, and correct a classifier for them.")
@click.argument("file", type=options.INPUT)
@click.option(
    "--validation",
    type=options.INPUT,
    help="The same columns for labelled items that the classifier did not learn from.",
)
@click.option("--label", metavar="COL", help="Their true class.")
@click.option(
    "--validation-batches",
    metavar="COL",
    help="Their batch (day, site, ...). The intervals then allow for drift between batches.",
)
@click.option(
    "--by", metavar="COL", help="The batch of each of FILE's items. Each is estimated apart."
)
@options.number_list(
    "--train-prior",
    metavar="PROPORTIONS",
    help="In place of those: the class proportions in training, as ham=0.6,spam=0.4. The "
    "probabilities are then trusted as exact.",
)
@options.number_list("--test-prior", metavar="PROPORTIONS", help="The new proportions, if known.")
@options.column(
    "--probabilities",
    metavar="COL,...",
    help="The columns of probabilities, unless they are named after the classes.",
)
@click.option(
    "--classes", metavar="NAME,...", help="Those columns' classes. One is for the second of two."
)
@click.option("--predicted", metavar="COL", help="Predicted labels, in place of probabilities.")
@click.option(
    "--known",
    metavar="COL",
    help="Labels of a random few of FILE's items, else empty. The estimate then rests on them, and "
    "the classifier only narrows the intervals.",
)
@click.option(
    "--assume-shift",
    is_flag=True,
    help="Take only the proportions to have changed, even with --known, which may be outvoted.",
)
@click.option("--no-assume-shift", is_flag=True, help="Refuse a batch that has no --known labels.")
@options.number_list(
    "--costs",
    help="Decide each item, and give the performance to expect. Each class's cost of a miss, as "
    "ham=5,spam=1, or a row of costs for each true class, as 0,5;1,0. 1 makes all alike.",
)
@click.option("--proportions", is_flag=True, help="--output saves the proportions, not the items.")
@options.number_list("--alpha", help="The prior's pseudo-count for each class.  [default: 1]")
@options.prob
@options.on_files
def shift(file: str, **given: Any) -> None:
    """Estimate the class proportions among new items, and correct a classifier's probabilities.

    FILE has a row per item, and is CSV, TSV, xlsx or Parquet, or - for standard input. --output
    saves it with the probabilities corrected and the other columns as they were. Real batches
    drift, so give --known or --validation-batches if you can. Without them, only the proportions
    are taken to have changed (label shift).

    \b
    Example:
      bayes-models shift inbox.csv --validation held.csv --label truth \\
        --output corrected.csv
    """
    _check(given)
    with running(given, file, given["validation"]) as job:
        from ..files.writing import require_room
        from .shift_inputs import read_batch

        batch = read_batch(job, file)
        require_room(given["output"], len(batch.rows.kept))
        if given["test_prior"] is None:
            _estimate(job, batch)
        else:
            _adjust(job, batch)


def _check(given: Mapping[str, object]) -> None:
    def has(*names: str) -> list[str]:
        return [
            options.flag(name)
            for name in names
            if given[name] is not False and given[name] not in (None, ())
        ]

    if len(has("validation", "label")) == 1:
        raise click.UsageError("--validation and --label go together.")
    if len(has("assume_shift", "no_assume_shift")) == 2:
        raise click.UsageError("Give only one of --assume-shift and --no-assume-shift.")
    rests_on_labels = has("known", "no_assume_shift") and not has("assume_shift")
    if not has("validation", "train_prior") and not rests_on_labels:
        raise click.UsageError(
            "Give --validation FILE --label COL, or else --train-prior. --known needs neither, "
            "unless --assume-shift is given."
        )
    for name, needed in (("validation_batches", "validation"), ("no_assume_shift", "known")):
        if has(name) and not has(needed):
            raise click.UsageError(f"{options.flag(name)} needs {options.flag(needed)}.")
    estimating = ("validation", "known", "alpha", "plot", "by", "costs", "proportions")
    if has("test_prior") and (extra := has(*estimating)):
        raise click.UsageError(f"With --test-prior nothing is estimated, so leave out {extra[0]}.")
    if has("predicted") and (has("probabilities") or not has("validation")):
        raise click.UsageError("--predicted needs --validation, and replaces --probabilities.")


def _estimate(job: Job, batch: "Batch") -> None:
    from .shift_inputs import read_costs

    given = job.options
    costs = read_costs(given["costs"], batch.classes)
    has_flag = given["assume_shift"] or given["no_assume_shift"]
    settings = {
        "prob": given["prob"],
        "random_seed": given["seed"],
        "assume_shift": given["assume_shift"] if has_flag else None,
    }
    result = bm.estimate_shift(**batch.arguments, classes=batch.classes, **settings)
    levels = [*result.table.index.names[:-1], "class"]
    estimates = result.table.rename_axis(levels)
    items = batch.table(job, result.probabilities)
    extra = {}
    if costs is not None:
        items = items.append_column("decision", [result.decide(costs).tolist()])
        extra["performance"] = result.performance(costs)

    def show() -> None:
        print_estimates(result._heading(), estimates)
        for table in extra.values():
            print_estimates("\nWhat the decisions can be expected to achieve:", table)

    job.finish(
        estimates if given["proportions"] else items,
        has_id=given["id"] is not None or given["proportions"],
        show=show,
        plotted=result,
        summary=lambda: {
            "prob": given["prob"],
            "p_value": result.p_value.to_frame() if given["by"] else result.p_value,
            "table": estimates,
            "batch_table": result.batch_table.rename_axis(levels),
            "items": items,
            **extra,
        },
    )


def _adjust(job: Job, batch: "Batch") -> None:
    items = batch.table(job, bm.adjust_probabilities(**batch.arguments))
    job.finish(
        items,
        has_id=job.options["id"] is not None,
        show=lambda: print_rows(items),
        summary=lambda: {"items": items},
    )
