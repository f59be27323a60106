"""`bayes-models shift`."""

from typing import TYPE_CHECKING, Any

import click

from . import options
from .job import Job, running
from .output import print_estimates, print_rows

if TYPE_CHECKING:
    import pyarrow as pa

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
    "--train-prior",
    metavar="PROPORTIONS",
    callback=options.numbers,
    help="In place of those: the class proportions in training, as ham=0.6,spam=0.4. The "
    "probabilities are then trusted as exact.",
)
@click.option(
    "--test-prior",
    metavar="PROPORTIONS",
    callback=options.numbers,
    help="The new proportions, if known.",
)
@click.option(
    "--probabilities",
    multiple=True,
    metavar="COL,...",
    help="The columns of probabilities, unless they are named after the classes.",
)
@click.option(
    "--classes", metavar="NAME,...", help="Those columns' classes. One is for the second of two."
)
@click.option("--predicted", metavar="COL", help="Predicted labels, in place of probabilities.")
@click.option("--known", metavar="COL", help="Labels of a random few of FILE's items, else empty.")
@click.option(
    "--alpha",
    metavar="NUMBERS",
    callback=options.numbers,
    help="The prior's pseudo-count for each class.  [default: 1]",
)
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
    from ..files.writing import from_frame, records
    from ..shift.estimate import estimate_shift

    settings = {"prob": job.options["prob"], "random_seed": job.options["seed"]}
    result = estimate_shift(**batch.arguments, classes=batch.classes, **settings)
    estimates, items = result.table.rename_axis("class"), _items(job, batch, result.probabilities)

    def show() -> None:
        click.echo(result._heading())
        print_estimates(estimates)

    job.finish(
        items,
        has_id=job.options["id"] is not None,
        show=show,
        figure=lambda: result.plot().figure,
        summary=lambda: {
            "prob": job.options["prob"],
            "p_value": result.p_value,
            "table": records(from_frame(estimates)),
            "batch_table": records(from_frame(result.batch_table.rename_axis("class"))),
            "items": records(items),
        },
    )


def _adjust(job: Job, batch: "Batch") -> None:
    from ..files.writing import records
    from ..shift.adjust import adjust_probabilities

    items = _items(job, batch, adjust_probabilities(**batch.arguments))
    job.finish(
        items,
        has_id=job.options["id"] is not None,
        show=lambda: print_rows(items),
        summary=lambda: {"items": records(items)},
    )


def _items(job: Job, batch: "Batch", corrected: Any) -> "pa.Table":
    """The batch's own table, the id first, with the corrected probabilities for the old ones."""
    import pyarrow as pa

    sheet = batch.rows.sheet
    table, values = (
        sheet.data.take(batch.rows.kept),
        corrected.to_numpy().reshape(len(corrected), -1),
    )
    if job.options["predicted"]:
        for name, column in zip(batch.classes, values.T, strict=True):
            table = table.append_column(f"p_{name}", pa.array(column))
    else:
        for at, column in zip(batch.columns, values.T, strict=True):
            table = table.set_column(at, sheet.names[at], pa.array(column))
    first = job.id_column(sheet)
    return table.select(sorted(range(table.num_columns), key=lambda at: at != first))
