"""A subcommand of `fit` and `compare` for each model, with a flag for each of its arguments."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import click

from ..errors import InputError
from ..targets.catalogue import CATALOGUE, find
from ..targets.entry import Entry
from . import options
from .columns import SHARED, read_arguments
from .job import Job

_DATA_KEYWORDS = ("exposure", "covariates", "log_likelihoods")


class ModelGroup(click.Group):
    """`run(entry, **options)` does the work. `flags` adds options, and `tail` ends the example.

    Commands that are added to the group stand before the models'.
    """

    def __init__(
        self, *, run: Callable[..., None], flags: options.Decorator, tail: str = "", **settings: Any
    ) -> None:
        super().__init__(subcommand_metavar="NAME FILE [FLAGS]...", **settings)
        self.run = run
        self.flags = flags
        self.tail = tail

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *(entry.command_name for entry in _with_commands())]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # Click would build every command, which imports every exact posterior.
        with formatter.section("Commands"):
            added = [(name, command.short_help or "") for name, command in self.commands.items()]
            formatter.write_dl(added + [(e.command_name, e.summary) for e in _with_commands()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        try:
            entry = find(cmd_name)
        except InputError as error:
            raise click.UsageError(str(error), ctx) from None
        if entry.variant_of:
            name = CATALOGUE[entry.variant_of].command_name
            raise click.UsageError(f"{entry.command_name} is an example of {name}. Use that.", ctx)
        if entry.python_only:
            raise click.UsageError(
                f"{entry.command_name} takes functions, so use it in Python.", ctx
            )

        # Switches change how a model is sampled, which only `fit` does.
        switches = entry.switches if self.name == "fit" else {}
        example = f"bayes-models {self.name} {entry.command_name} data.csv {_usage(entry)}"
        formula = entry.formula.replace("\n", "\n  ")
        return options.together(
            click.command(
                entry.command_name,
                short_help=entry.summary,
                help=f"{entry.summary}.\n\n\b\n  {formula}\n\n\b\nExample:\n  {example}{self.tail}",
            ),
            click.argument("file", type=options.INPUT),
            *(_option(parameter, entry.help[parameter.name]) for parameter in parameters(entry)),
            *(_switch(name, text) for name, text in switches.items()),
            self.flags,
            options.on_files,
        )(lambda **given: self.run(entry, **given))  # type: ignore[return-value]


def _with_commands() -> list[Entry]:
    return [entry for entry in CATALOGUE.values() if not (entry.variant_of or entry.python_only)]


def parameters(entry: Entry) -> list[inspect.Parameter]:
    """The exact posterior's parameters. The factory has them too, but it would load PyMC."""
    return list(inspect.signature(entry.exact, eval_str=True).parameters.values())


def is_data(parameter: inspect.Parameter) -> bool:
    """Whether the argument has a value for each row of the file."""
    # An optional `df` belongs to each row's standard error. A required one is a prior's.
    of_errors = parameter.name == "df" and parameter.default is None
    return parameter.kind != parameter.KEYWORD_ONLY or parameter.name in _DATA_KEYWORDS or of_errors


def model_arguments(job: Job, entry: Entry, given: Mapping[str, Any]) -> dict[str, object]:
    """The exact posterior's arguments, with the data read from the file."""
    passed = [p for p in parameters(entry) if given[p.name] not in (None, ())]
    columns = {p.name: given[p.name] for p in passed if is_data(p)}
    if not columns:
        raise click.UsageError(f"Name the columns, as in {_usage(entry)}.")
    return {p.name: given[p.name] for p in passed} | read_arguments(job, given["file"], columns)


def _option(parameter: inspect.Parameter, text: str) -> options.Decorator:
    required = parameter.default is parameter.empty
    if not required and parameter.default is not None:
        text += f"  [default: {parameter.default}]"
    settings: dict[str, Any] = {}
    if is_data(parameter):
        metavar = "COL|NUMBER" if parameter.name in SHARED else "COL"
        settings = {"multiple": True, "metavar": metavar}
    elif parameter.annotation in (float, float | None, int):
        settings = {"type": float, "metavar": "NUMBER"}
    elif parameter.annotation is not str:
        settings = {"callback": options.numbers, "metavar": "NUMBERS"}
    return click.option(options.flag(parameter.name), required=required, help=text, **settings)


def _switch(name: str, text: str) -> options.Decorator:
    flags = f"{options.flag(name)}/{options.flag('no_' + name)}"
    return click.option(flags, default=None, help=f"For --sample. {text}")


def _usage(entry: Entry) -> str:
    return entry.usage or " ".join(
        f"{options.flag(p.name)} {'COL' if is_data(p) else 2}"
        for p in parameters(entry)
        if p.default is p.empty
    )
