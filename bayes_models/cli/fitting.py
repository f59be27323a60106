"""`bayes-models fit`."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

import bayes_models as bm

from ..errors import COMMANDS_FOR_ROWS
from ..targets.entry import Entry
from . import options
from .job import Job, note, running
from .messages import spelt_out
from .model_commands import ModelGroup, model_arguments
from .output import EXIT_CODES, for_json, print_estimates, print_report

if TYPE_CHECKING:
    import pymc as pm


def _fit(entry: Entry, **given: Any) -> None:
    with running(given, given["file"]) as job:
        from ..distributions.log_evidence import evaluated
        from ..distributions.posterior import evidence_source_of
        from ..progress import if_slow

        arguments = model_arguments(job, entry, given)
        with if_slow("Computing the posterior"):
            exact = entry.exact(**arguments)
            table = exact.summary(given["prob"]).rename_axis("variable")
        _warn_if_pooled(job, exact)
        report = None
        if given["sample"] or given["save_draws"] or given["sampler"]:
            switches = {name: given[name] for name in entry.switches if given[name] is not None}
            report = _sample(job, entry.factory(**arguments, **switches), exact)

        def show() -> None:
            evidence = evaluated(evidence_source_of(exact))
            known = "" if evidence is None else f"; log evidence {evidence}"
            intervals = f"{100 * given['prob']:g}% intervals"
            print_estimates(f"Posterior by {exact.method}{known}; {intervals}", table)
            if exact._note and not job.warnings:
                click.echo(spelt_out(exact._note, job.origins))
            if report is not None:
                click.echo()
                print_report(report)

        job.finish(
            table,
            show=show,
            plotted=exact if report is None else report,
            summary=lambda: {
                "model": entry.name,
                "method": exact.method,
                "log_evidence": for_json(exact.log_evidence),
                "log_evidence_error": for_json(exact.log_evidence_error),
                "prob": given["prob"],
                "table": table,
                **({} if report is None else {"report": report.to_dict()}),
            },
        )
    sys.exit(0 if report is None else EXIT_CODES[report.verdict])


def _warn_if_pooled(job: Job, exact: "bm.Posterior") -> None:
    """`--id` suggests an answer for each row, which a model with no vector does not give."""
    from ..distributions.posterior import variables_of

    scalars = not any(variable.shape for variable in variables_of(exact).values())
    if job.options["id"] and scalars and not any("pooled" in text for text in job.warnings):
        job.warn(f"The rows are pooled, whatever their --id. {COMMANDS_FOR_ROWS}")


def _sample(job: Job, model: "pm.Model", exact: "bm.Posterior") -> "bm.Report":
    from ..files.draws import save_draws
    from ..sampling.runner import quiet_options, sample

    sampler = job.options["sampler"] or "nutpie"
    runs: list[object] = []

    def keeping(model: "pm.Model", **settings: Any) -> object:
        note(f"Sampling {settings['chains']} × {settings['draws']:,} draws with {sampler}.")
        runs[:] = [sample(model, sampler=sampler, **settings, **quiet_options(sampler))]
        return runs[0]

    with redirect_stdout(sys.stderr):
        report = bm.validate(model, exact, sampler=keeping, random_seed=job.options["seed"])
    if job.options["save_draws"]:
        save_draws(runs[0], job.draft(job.options["save_draws"]))
    return report


fit = ModelGroup(
    name="fit",
    run=_fit,
    flags=options.together(
        options.prob,
        click.option("--sample", is_flag=True, help="Also run NUTS, and judge its draws."),
        options.sampler("--sampler", help="Sample with this in place of nutpie."),
        click.option(
            "--save-draws",
            type=options.OutputPath(".nc", ".nc4", ".netcdf"),
            help="Sample, and save the draws as netCDF (.nc).",
        ),
    ),
    short_help="Compute a model's exact posterior from your file.",
    help="""Compute a model's exact posterior from a CSV, TSV, xlsx or Parquet file.

    A data flag names a column, and the others take numbers. `bayes-models fit NAME --help` lists a
    model's flags. FILE may be - for standard input.

    \b
    Example:
      bayes-models fit normal-normal light.csv --x speed --sigma 80 \\
        --prior-mean 800 --prior-sd 100
    """,
)
