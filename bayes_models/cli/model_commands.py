"""A subcommand for each model, whose flags are its factory's arguments."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import click

from ..targets.catalogue import CATALOGUE, Entry, find
from . import options
from .columns import SHARED, read_arguments
from .job import Job
from .signatures import Argument, signature

_SAMPLE_VALUES = {"weights": "0.5,0.5", "prior_means": "0,5", "prior_mean": "0", "mu": "0"}


class ModelGroup(click.Group):
    """`run(entry, **options)` does the work. `flags` adds options, and `tail` ends the example."""

    def __init__(
        self, *, run: Callable[..., None], flags: options.Decorator, tail: str = "", **settings: Any
    ) -> None:
        super().__init__(subcommand_metavar="NAME FILE [FLAGS]...", **settings)
        self.run, self.flags, self.tail = run, flags, tail

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [
            entry.command_name
            for entry in CATALOGUE.values()
            if not entry.variant_of and not signature(entry).takes_functions
        ]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        try:
            entry = find(cmd_name)
        except ValueError as error:
            raise click.UsageError(str(error), ctx) from None
        if entry.variant_of:
            name = CATALOGUE[entry.variant_of].command_name
            raise click.UsageError(f"{entry.command_name} is an example of {name}. Use that.", ctx)
        about = signature(entry)
        if about.takes_functions:
            raise click.UsageError(
                f"{entry.command_name} takes functions, so use it in Python.", ctx
            )

        # Boolean arguments change how a model is sampled, and not its posterior.
        arguments = [a for a in about.arguments if self.name == "fit" or "bool" not in a.annotation]
        example = f"bayes-models {self.name} {entry.command_name} data.csv {_example(entry)}"
        formula = about.formula.replace("\n", "\n  ")
        return options.together(
            click.command(
                entry.command_name,
                short_help=entry.summary,
                help=f"{about.summary}\n\n\b\n  {formula}\n\n\b\nExample:\n  {example}{self.tail}",
            ),
            click.argument("file", type=options.INPUT),
            *map(_option, arguments),
            self.flags,
            options.on_files,
        )(lambda **given: self.run(entry, **given))  # type: ignore[return-value]


def model_arguments(
    job: Job, entry: Entry, given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments for the twin and the factory alike, and those for the factory alone."""
    arguments = [a for a in signature(entry).arguments if given.get(a.name) not in (None, ())]
    if not (flags := {a.name: given[a.name] for a in arguments if a.is_data}):
        raise click.UsageError(f"Name the columns, as in {_example(entry)}.")
    own = {a.name: given[a.name] for a in arguments if "bool" in a.annotation}
    rest = {a.name: given[a.name] for a in arguments if not a.is_data and a.name not in own}
    return read_arguments(job, given["file"], flags) | rest, own


def _option(argument: Argument) -> options.Decorator:
    flag = "--" + argument.name.replace("_", "-")
    text = re.sub(r" A Series' index[^.]*\.| A DataFrame's columns[^.]*\.", "", argument.help)
    text = re.sub(r'[`"]', "", text)
    if "bool" in argument.annotation:
        return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=f"For --sample. {text}")
    if argument.default not in (None, "None"):
        text += f"  [default: {argument.default.strip(chr(39))}]"
    settings: dict[str, Any] = {"required": argument.default is None, "help": text}
    if argument.is_data:
        settings |= {
            "multiple": True,
            "metavar": "COL|NUMBER" if argument.name in SHARED else "COL",
        }
    elif argument.annotation == "DataLike":
        settings |= {"callback": options.numbers, "metavar": "NUMBERS"}
    elif argument.annotation != "str":
        settings |= {"type": float, "metavar": "NUMBER"}
    return click.option(flag, **settings)


def _example(entry: Entry) -> str:
    if entry.name == "prior_shift":
        return "--probabilities ham,spam --train-prior 0.6,0.4"
    if entry.name == "prior_shift_confusion":
        return "--id class --counts batch --confusion ham,spam"
    return " ".join(
        f"--{a.name.replace('_', '-')} {'COL' if a.is_data else _SAMPLE_VALUES.get(a.name, 2)}"
        for a in signature(entry).arguments
        if a.default is None
    )
