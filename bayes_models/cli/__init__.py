"""The `bayes-models` command. Each command imports what it needs when it runs."""

import io
import sys
import traceback
from typing import Any

import click

from .. import __version__
from ..sampling.interrupts import interruptible
from .benchmarking import benchmark
from .comparing import compare
from .experiments import ab
from .fitting import fit
from .output import EXIT_CODES
from .pipes import CLOSED_PIPE, surviving_closed_pipes
from .shifting import shift
from .shrinking import shrink
from .validating import list_models, validate

#: `EX_SOFTWARE` of sysexits.h.
INTERNAL_ERROR = 70
#: What a shell reports after Ctrl-C.
INTERRUPTED = 130


class _Program(click.Group):
    """Keeps exit code 1 for a failed verdict. Python and Click also use it for any mishap."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            with interruptible():
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        except Exception:
            traceback.print_exc()
            click.echo("This is a bug in bayes-models or a library that it uses.", err=True)
            sys.exit(INTERNAL_ERROR)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            with surviving_closed_pipes() as closed:
                return super().main(*args, **kwargs)
        except SystemExit as exit:
            if closed() and exit.code in EXIT_CODES.values():
                sys.exit(CLOSED_PIPE)
            raise


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="bayes-models")
def main() -> None:
    """PyMC models whose right answer is known."""
    # A terminal that lacks a character should not cost the user the result.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


for command in (list_models, validate, fit, compare, benchmark, shrink, ab, shift):
    main.add_command(command)
