import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import bayes_models as bm
from bayes_models.files import writing

IDS = ["=1+1", "+44", "-7", "@me", "007", 'a,"b"', "[bold red]x[/] :smile:", "\x1b[31mred"]
TABLE = pd.DataFrame({"hits": [3, 9, 20, 1, 7, 30, 4, 12], "=id": IDS})
EXPECTED = bm.shrink_proportions(TABLE["hits"], 40).table
SHRINK = "shrink in.csv --successes hits --trials 40 --id =id"


@pytest.fixture(autouse=True)
def table(cli):
    TABLE.to_csv("in.csv", index=False)


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("OUT.TSV", "\t"), ("-", ",")])
def test_text_has_every_digit_and_guards_formulas(cli, name, separator):
    result = cli(f"{SHRINK} --output {name}")
    text = result.stdout if name == "-" else Path(name).read_text(encoding="utf-8")
    header, *rows = csv.reader(io.StringIO(text), delimiter=separator)
    assert header == ["'=id", *EXPECTED]
    assert [row[0] for row in rows] == ["'" + name for name in IDS[:4]] + IDS[4:]
    assert [list(map(float, row[1:])) for row in rows] == EXPECTED.to_numpy().tolist()
    assert "apostrophe before 5 cells" in result.stderr


def test_other_formats_keep_ids_unchanged(cli):
    for suffix in ("xlsx", "parquet", "json"):
        assert cli(f"{SHRINK} --output out.{suffix}").stderr == ""
    expected = EXPECTED.assign(**{"=id": IDS})[["=id", *EXPECTED]].to_dict("records")
    assert pd.read_parquet("out.parquet").to_dict("records") == expected
    assert json.loads(Path("out.json").read_text()) == expected == cli.json(SHRINK)["table"]
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [(c.value, c.data_type) for c in sheet["A"][:8]] == [(x, "s") for x in ["=id", *IDS[:7]]]
    assert [cell.value for cell in sheet["B"][1:]] == pytest.approx(EXPECTED["mean"], rel=1e-15)


def test_terminal_markup_prints_as_typed(cli):
    printed = cli(SHRINK).stdout
    assert "[bold red]x[/] :smile:" in printed
    assert r"\x1b[31mred" in printed


def test_an_input_is_never_overwritten(cli):
    os.symlink("in.csv", "soft.csv")
    os.link("in.csv", "hard.csv")
    for name in ("./in.csv", "soft.csv", "hard.csv"):
        assert "is an input" in cli.error(f"{SHRINK} --output {name}")
    line = SHRINK.replace("in.csv", "-") + " --output in.csv"
    with open("in.csv") as file:
        done = subprocess.run(
            [sys.executable, "-m", "bayes_models", *line.split()], stdin=file, capture_output=True
        )
    assert done.returncode == 2 and b"is an input" in done.stderr
    assert Path("in.csv").read_text() == TABLE.to_csv(index=False)


@pytest.mark.parametrize(
    ("trouble", "code"),
    [(OSError("No space left"), 2), (signal.SIGINT, 130), (signal.SIGTERM, 130)],
)
def test_a_run_that_stops_while_writing_leaves_the_old_files(cli, monkeypatch, trouble, code):
    def stop(table, file, *arguments, **options):
        file.write(b"half")
        if isinstance(trouble, Exception):
            raise trouble
        signal.raise_signal(trouble)

    monkeypatch.setattr(writing, "write_table", stop)
    # A job in the background of a shell starts with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    cli.write("out.csv", "old")
    cli.write("out.png", "old")
    result = cli(f"{SHRINK} --output out.csv --plot out.png")
    signal.signal(signal.SIGINT, before)
    assert result.exit_code == code
    assert {path.name for path in Path().iterdir()} == {"in.csv", "out.csv", "out.png"}
    assert Path("out.csv").read_text() == Path("out.png").read_text() == "old"


def test_a_replaced_file_keeps_its_permissions(cli):
    cli.write("out.csv", "old")
    os.chmod("out.csv", 0o600)
    cli(f"{SHRINK} --output out.csv")
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600
    assert len(pd.read_csv("out.csv")) == 8


def test_outputs_that_cannot_work_are_refused(cli, monkeypatch):
    assert "must end in one of" in cli.error(f"{SHRINK} --output out.doc")
    assert "folder for no/out.csv does not exist" in cli.error(f"{SHRINK} --output no/out.csv")
    assert "both print" in cli.error(f"{SHRINK} --output - --json")
    monkeypatch.setattr(writing, "_XLSX_ROWS", 7)
    assert "xlsx holds 7 rows" in cli.error(f"{SHRINK} --output out.xlsx")
    TABLE.rename(columns={"=id": "mean"}).to_csv("in.csv")
    assert "two columns named 'mean'" in cli.error(SHRINK.replace("=id", "mean --output a.json"))


@pytest.mark.slow
def test_an_ascii_terminal_still_gets_the_table(cli):
    cli.write("in.csv", "=id,hits\nZoë,3\nb,20\n")
    done = subprocess.run(
        [sys.executable, "-m", "bayes_models", *SHRINK.split()],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert done.returncode == 0 and rb"Zo\xeb" in done.stdout
