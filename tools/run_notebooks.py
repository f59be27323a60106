"""Runs the notebooks from their sources. With `--check`, their saved output is left alone."""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import jupytext
import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

FOLDER = Path(__file__).resolve().parents[1] / "notebooks"
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def run(source: Path, save: bool) -> bool:
    """Whether the notebook ran without a word on standard error."""
    started, notebook = time.perf_counter(), jupytext.read(source)
    with TemporaryDirectory() as folder:
        NotebookClient(
            notebook,
            kernel_name=KERNEL["name"],
            timeout=600,
            record_timing=False,
            coalesce_streams=True,
            resources={"metadata": {"path": FOLDER}},
            # The kernel listens on files, and not on a network port.
            config=Config({"KernelManager": {"transport": "ipc", "ip": f"{folder}/kernel"}}),
        ).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    noise = [output.text for output in outputs if output.get("name") == "stderr"]
    print(f"{source.stem}: {time.perf_counter() - started:.0f} s", *noise, sep="\n", flush=True)
    if save and not noise:
        # Fixed ids and no versions keep the differences between runs small.
        notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
        for number, cell in enumerate(notebook.cells):
            cell.id, cell.metadata = f"cell-{number}", {}
        nbformat.write(notebook, source.with_suffix(".ipynb"))
    return not noise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the start of a name, such as 03; by default, all")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    sources = [
        path for name in options.names or [""] for path in sorted(FOLDER.glob(f"{name}*.py"))
    ]
    if not sources:
        parser.error("no notebook has such a name")
    os.environ.pop("MPLBACKEND", None)
    with ThreadPoolExecutor(2) as pool:
        clean = list(pool.map(lambda source: run(source, not options.check), sources))
    sys.exit(0 if all(clean) else "A notebook wrote warnings or progress to standard error.")


if __name__ == "__main__":
    main()
