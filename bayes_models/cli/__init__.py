"""The `bayes-models` command. Each command imports what it needs when it runs."""

import click

from .. import __version__
from .listing import list_models
from .validating import validate


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="bayes-models")
def main() -> None:
    """PyMC models whose right answer is known."""


main.add_command(list_models)
main.add_command(validate)
