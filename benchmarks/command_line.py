"""The command's start-up, and a million rows through it, beside pandas reading and writing them."""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from .timing import seconds

ROWS = 1_000_000
PANDAS = "import pandas as pd, sys; pd.read_csv(sys.argv[1]).to_csv('copy.csv', index=False)"


def write_files(folder: str) -> None:
    rng, ids = np.random.default_rng(0), pd.Index([f"n{k:07}" for k in range(ROWS)], name="id")
    se = rng.uniform(0.5, 2, ROWS)
    groups = pd.DataFrame({"x": rng.normal(rng.normal(size=ROWS), se), "se": se}, ids)
    groups.to_csv(f"{folder}/groups.csv")
    groups.to_csv(f"{folder}/commas.csv", sep=";", decimal=",")
    for name, size, classes in (("batch", ROWS, [0, 0, 0, 1, 2]), ("held", 3000, [0, 1, 2])):
        labels = rng.choice(classes, size)
        scores = 2 * (2 * np.eye(3)[labels] + rng.normal(size=(size, 3)))
        items = pd.DataFrame(special.softmax(scores, axis=1), ids[:size], ["a", "b", "c"])
        items.assign(label=items.columns[labels]).to_csv(f"{folder}/{name}.csv")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder)

        def timed(*words: str, repeats: int = 1) -> float:
            settings = {"cwd": folder, "check": True, "capture_output": True}
            return seconds(partial(subprocess.run, [sys.executable, *words], **settings), repeats)

        print(f"Python alone starts in {timed('-c', '', repeats=5):.2f} s.")
        for line in ("--help", "--version", "list", "fit --help", "fit normal-normal --help"):
            print(f"{line}: {timed('-m', 'bayes_models', *line.split(), repeats=5):.2f} s")
        for line, clean in (
            ("shrink groups.csv --x x --se se", "groups.csv"),
            ("shrink commas.csv --x x --se se", "groups.csv"),
            ("shift batch.csv --validation held.csv --label label", "batch.csv"),
        ):
            ours = timed("-m", "bayes_models", *line.split(), "--id", "id", "--output", "out.csv")
            copy = timed("-c", PANDAS, clean)
            print(f"{line}: {ours:.1f} s, {ours / copy:.2f} of pandas copying it ({copy:.1f} s)")


if __name__ == "__main__":
    main()
