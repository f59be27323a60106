from tests.cli.command import cli

__all__ = ["cli"]
