"""`bayes-models shift`."""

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
@click.option("--known", metavar="COL", help="Labels of a random few of FILE's items, else empty.")
@options.number_list("--alpha", help="The prior's pseudo-count for each class.  [default: 1]")
@options.prob
@options.on_files
def shift(file: str, **given: Any) -> None:
    """Estimate the class proportions among new items, and correct a classifier's probabilities.

    FILE has a row per item, and is CSV, TSV, xlsx or Parquet, or - for standard input. --output
    saves it with the probabilities corrected and the other columns as they were.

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
        (_estimate if given["test_prior"] is None else _adjust)(job, batch)


def _check(given: dict[str, Any]) -> None:
    def has(*names: str) -> list[str]:
        return [options.flag(name) for name in names if given[name] not in (None, ())]

    if len(has("validation", "label")) == 1:
        raise click.UsageError("--validation and --label go together.")
    if not has("validation", "train_prior"):
        raise click.UsageError("Give --validation FILE --label COL, or else --train-prior.")
    if has("test_prior") and (extra := has("validation", "known", "alpha", "plot")):
        raise click.UsageError(f"With --test-prior nothing is estimated, so leave out {extra[0]}.")
    if has("predicted") and (has("probabilities") or not has("validation")):
        raise click.UsageError("--predicted needs --validation, and replaces --probabilities.")


def _estimate(job: Job, batch: "Batch") -> None:
    settings = {"prob": job.options["prob"], "random_seed": job.options["seed"]}
    result = bm.estimate_shift(**batch.arguments, classes=batch.classes, **settings)
    estimates, items = result.table.rename_axis("class"), batch.table(job, result.probabilities)
    job.finish(
        items,
        has_id=job.options["id"] is not None,
        show=lambda: print_estimates(result._heading(), estimates),
        plotted=result,
        summary=lambda: {
            "prob": job.options["prob"],
            "p_value": result.p_value,
            "table": estimates,
            "batch_table": result.batch_table.rename_axis("class"),
            "items": items,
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
