"""The `cli` fixture, which runs the command in a scratch folder."""

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from bayes_models.cli import main


class Command:
    def __call__(self, line, stdin=None):
        return CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)

    def json(self, line, stdin=None):
        result = self(line + " --json", stdin)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def error(self, line, stdin=None):
        result = self(line, stdin)
        assert (result.exit_code, result.stdout) == (2, ""), result.output
        return result.stderr

    def write(self, name, text):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()
