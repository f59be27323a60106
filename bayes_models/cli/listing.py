"""`bayes-models list`."""

import click

from ..targets.catalogue import CATALOGUE
from .output import print_table


@click.command("list")
def list_models() -> None:
    """List the models, each with its real example."""
    rows = [
        (entry.command_name, entry.summary, entry.data + " (hard)" * entry.hard)
        for entry in CATALOGUE.values()
    ]
    print_table(["model", "infers", "example"], rows)
