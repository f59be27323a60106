"""The committed notebooks are fit to read. `make notebooks` runs them."""

import re
from pathlib import Path

import jupytext
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
NUMBER = r"(?<![\w.])\d[\d,]*(?:\.\d+)?%?"

pytestmark = pytest.mark.parametrize("source", sorted(FOLDER.glob("*.py")), ids=lambda p: p.stem)


def executed(source):
    return jupytext.read(source.with_suffix(".ipynb")).cells


def outputs(source):
    return [output for cell in executed(source) for output in cell.get("outputs", [])]


def printed(source):
    return "\n".join(o.get("text") or o.data.get("text/plain", "") for o in outputs(source))


def test_the_pair_agrees_and_was_run_in_order(source):
    cells = executed(source)
    assert [(c.cell_type, c.source) for c in jupytext.read(source).cells] == [
        (c.cell_type, c.source) for c in cells
    ]
    counts = [cell.execution_count for cell in cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))


def test_it_has_its_parts_and_no_debris(source):
    code = source.read_text("utf-8")
    assert sum("image/png" in output.get("data", {}) for output in outputs(source)) >= 3
    assert code.count("**Exercise") == code.count("### Solution") >= 2
    assert "str_repr()" in code or "pm.Model(" in code
    assert not re.search(r"bayes_models\.|\._[a-z]", code)
    assert not re.search(r"Warning|site-packages|(?<!\S)/\w+/\w+|━|\x1b|\r", printed(source))
    assert source.with_suffix(".ipynb").name in (FOLDER / "README.md").read_text("utf-8")


def test_figures_in_the_prose_are_in_the_output_or_the_code(source):
    cells = executed(source)
    prose = " ".join(cell.source for cell in cells if cell.cell_type == "markdown")
    prose = re.sub(r"\$\$?[^$]*\$\$?|(Exercise|Solution) \d", "", prose)
    code = " ".join(cell.source for cell in cells if cell.cell_type == "code")
    known = set(map(value, re.findall(NUMBER, printed(source) + " " + code.replace("_0", "0"))))
    # The default level, a tolerance and a season are no results.
    known |= {0.95, 0.1, 1970}
    assert not [x for x in re.findall(NUMBER, prose) if value(x) not in known]


def value(text):
    return round(float(text.replace(",", "").rstrip("%")) / (100 if "%" in text else 1), 9)
