"""The command reads what other tools write, and survives a closed pipe."""

import gzip
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from bayes_models.files import sheet
from tests.helpers import importance_draws

MEAN = "normal-normal x.csv --x x --sigma 1 --prior-mean 0 --prior-sd 2"
PROPORTIONS = "dirichlet-multinomial counts.csv --counts n"


@pytest.fixture(autouse=True)
def files(cli):
    shutil.copytree(Path(__file__).parent / "cmdstan", ".", dirs_exist_ok=True)
    cli.write("x.csv", "x\n1.2\n0.4\n2.3\n")
    cli.write("counts.csv", "n\n10\n20\n70\n")


def report(cli, model, draws):
    return json.loads(cli(f"compare {model} --draws {draws} --json").stdout)


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        ("sample.csv", 60),
        ("thinned_1.csv thinned_2.csv", 67),
        ("fixed_param.csv", 60),
        ("variational.csv", 60),
        ("pathfinder.csv", 60),
        ("laplace.csv.gz", 1500),
        ("quantities.csv", 60),
    ],
)
def test_cmdstans_files_give_the_draws_that_were_asked_for(cli, names, kept):
    chains = [pd.read_csv(name, comment="#").tail(kept) for name in names.split()]
    found = report(cli, PROPORTIONS, names)
    assert (found["chains"], found["draws"]) == (len(chains), kept)
    means = [row["mean"] for row in found["table"].values()]
    assert means == pytest.approx(pd.concat(chains)[["p.1", "p.2", "p.3"]].mean().tolist())
    assert found["warnings"] == []


def test_generated_quantities_lose_the_warm_up_of_their_fit(cli):
    fit = pd.read_csv("thinned_1.csv", comment="#")[["p.1", "p.2", "p.3"]]
    fit.iloc[:-67] = [0.98, 0.01, 0.01]
    head = Path("quantities.csv").read_text().partition("p.1")[0]
    head = head.replace("sample.csv", "/elsewhere/thinned_1.csv")
    expected = report(cli, PROPORTIONS, "thinned_1.csv") | {"divergences": None}
    for name, rows in (("all.csv", fit), ("kept.csv", fit.tail(67))):
        cli.write(name, head + rows.to_csv(index=False))
        assert report(cli, PROPORTIONS, name) == expected
    assert cli(f"compare {PROPORTIONS} --alpha 100 --draws all.csv").exit_code == 1
    Path("thinned_1.csv").unlink()
    assert "may be warm-up" in cli.error(f"compare {PROPORTIONS} --draws all.csv")
    assert report(cli, PROPORTIONS, "kept.csv") == expected


def test_a_laplace_approximation_of_a_normal_posterior_passes(cli):
    assert cli(f"compare {MEAN} --draws laplace.csv.gz").exit_code == 0
    assert cli(f"compare {MEAN} --prior-mean 4 --draws laplace.csv.gz").exit_code == 1


def test_cmdstanpys_table_is_its_files_without_warm_up(cli):
    assert report(cli, MEAN, "draws_pd.csv") == report(cli, MEAN, "thinned_1.csv thinned_2.csv")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("optimize.csv", "`optimize` method, which makes no draws"),
        ("diagnostic.csv", "unconstrained scale"),
        ("pathfinder.csv variational.csv", "pathfinder and variational methods"),
        ("stopped.csv", "stopped during warm-up"),
        ("r.csv r.csv", "not a CmdStan file"),
        ("weighted.csv", "more than one set of weights"),
    ],
)
def test_files_without_usable_draws_are_refused(cli, names, message):
    cli.write("stopped.csv", Path("thinned_1.csv").read_text().partition("# Adaptation")[0])
    cli.write("r.csv", "lp__,mu,.chain,.iteration,.draw\n-1,0.5,1,1,1\n-1,0.7,2,1,2\n")
    cli.write("weighted.csv", "mu,.log_weight,log_weight,.chain,.draw\n0.5,-1,0,1,1\n")
    assert message in cli.error(f"compare {MEAN} --draws {names}")


@pytest.mark.parametrize(
    "names",
    [
        {"chain__": ".chain", "iter__": ".iteration", "draw__": ".draw"},
        {"chain__": ".chain", "iter__": "other", "draw__": ".draw"},
        {"chain__": "chain", "iter__": "iteration", "draw__": "other"}
        | {"divergent__": "numerical_error"},
    ],
    ids=["R", "R without iterations", "Turing"],
)
def test_tables_of_other_tools(cli, names):
    table = pd.read_csv("draws_pd.csv").assign(divergent__=lambda t: t.index < 3)
    table.sample(frac=1, random_state=0).rename(columns=names).to_csv("table.csv")
    found = report(cli, MEAN, "table.csv")
    assert found["table"] == report(cli, MEAN, "thinned_1.csv thinned_2.csv")["table"]
    assert found["divergences"] == 3


def test_any_input_may_be_gzipped(cli):
    mail = bm.datasets.spam_filter(spam_rate=0.3, size=200)
    mail.to_csv("mail.csv", index=False)
    mail.to_parquet("mail.parquet")
    for name in ("x.csv", "mail.csv", "mail.parquet"):
        cli.write(f"{name}.gz", gzip.compress(Path(name).read_bytes()))
    line = "shift mail.csv{0} --validation mail.parquet{0} --label label"
    assert cli.json(line.format(".gz")) == cli.json(line.format(""))
    packed = Path("x.csv.gz").read_bytes()
    assert cli.json(f"fit {MEAN}".replace("x.csv", "-"), packed) == cli.json(f"fit {MEAN}")
    assert "cannot be read as gzip" in cli.error(f"fit {MEAN}".replace("x.csv", "-"), packed[:-9])


def test_the_size_limit_is_on_the_unpacked_bytes(cli, monkeypatch):
    monkeypatch.setattr(sheet, "MOST_BYTES", 1000)
    cli.write("x.csv", gzip.compress(b"x\n" + b"1\n" * 500))
    assert "unpacked, is past the limit of 1,000 bytes" in cli.error(f"fit {MEAN}")


def run_into_closed_pipe(line, streams):
    reader, writer = os.pipe()
    os.close(reader)
    with io.FileIO(writer, "w") as closed:
        targets = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "bayes_models", *line.split()]
        return subprocess.run(command, **targets | dict.fromkeys(streams, closed), check=False)


@pytest.mark.parametrize("line", ["--help", "list", f"fit {MEAN} --output -"])
def test_a_closed_pipe_exits_with_141(line):
    result = run_into_closed_pipe(line, ["stdout"])
    assert result.returncode == 141
    assert b"Error" not in result.stderr


@pytest.mark.slow
def test_a_closed_pipe_loses_no_file(cli):
    cli.write("x.csv", "A title, which is reported\n\nx,y\n1.2,0\n0.4,0\n2.3,0\n")
    result = run_into_closed_pipe(f"fit {MEAN} --output out.csv", ["stdout", "stderr"])
    assert result.returncode == 141
    assert pd.read_csv("out.csv")["mean"].item() == pytest.approx(3.9 / 3.25)


def write_draws(name, **columns):
    chain, draw = np.indices((4, 1500)).reshape(2, -1)
    table = {".chain": chain + 1, ".iteration": draw + 1}
    pd.DataFrame(table | {k: v.ravel() for k, v in columns.items()}).to_csv(name, index=False)


@pytest.mark.parametrize(("column", "flag"), [(".log_weight", ""), ("w", "--rename w=log_weight")])
def test_weights_are_read(cli, column, flag):
    law, (z, logs) = (
        bm.exact.normal_normal([1.2, 0.4, 2.3], sigma=1, prior_mean=0, prior_sd=2)["mu"],
        importance_draws(0),
    )
    write_draws("weighted.csv", mu=law.mean() + law.std() * z, **{column: logs})
    found = report(cli, MEAN, f"weighted.csv {flag}")
    assert (found["verdict"], found["distance"] < 0.03) == ("pass", True)


def test_one_file_of_draws_against_another(cli):
    x, y, z = np.random.default_rng(0).normal(size=(3, 3, 6000))
    write_draws("first.csv", **{"b[1]": x[0], "b[2]": x[1], "sd.y": x[2], "lp__": x[0]})
    write_draws("second.csv", **{"b.2": y[1], "b.1": y[0], "sigma": y[2]})
    write_draws("third.csv", **{"b[1]": z[0], "b[2]": z[1] + 0.2, "sd.y": z[2]})
    assert cli("compare draws first.csv --draws second.csv --rename sigma=sd.y").exit_code == 0
    assert cli("compare draws first.csv --draws second.csv --var b").exit_code == 0
    result = cli("compare draws 'fir*.csv' --draws third.csv")
    assert result.exit_code == 1
    assert "b[2] lie too high" in result.stdout
    assert "no variable 'sd.y'" in cli.error("compare draws first.csv --draws second.csv")
    assert "No file matches" in cli.error("compare draws none.csv --draws second.csv")
