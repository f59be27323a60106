import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from bayes_models.cli.model_commands import is_data, parameters
from bayes_models.targets.catalogue import CATALOGUE
from tests.helpers import SCHOOLS

ON_FILES = [n for n, e in CATALOGUE.items() if not (e.variant_of or e.python_only)]
LIGHT = "normal-normal light.csv --x speed --sigma 80 --prior-mean 800 --prior-sd 100"
EIGHT = "hierarchical-normal schools.csv --x x --se se"


def as_flags(name):
    """Write a model's real example to a file, and give the flags that read it back."""
    entry, columns, flags = CATALOGUE[name], [], []
    example = entry.example()
    for argument in (a for a in parameters(entry) if a.name in example):
        value = example[argument.name]
        if is_data(argument):
            columns.append(value if value.ndim == 2 else value.rename(argument.name).to_frame())
            value = list(columns[-1])
        elif isinstance(value, dict):
            value = [f"{label}={x!r}" for label, x in value.items()]
        text = ";".join(",".join(map(str, row)) for row in np.atleast_2d(value))
        flags.append(f"--{argument.name.replace('_', '-')} '{text}'")
    pd.concat(columns, axis=1).to_csv("data.csv", index_label="id")
    return " ".join(flags) + " --id id"


@pytest.mark.parametrize("name", ON_FILES)
def test_fit_gives_every_models_exact_posterior(cli, name):
    result = cli.json(f"fit {name} data.csv {as_flags(name)} --prob 0.8")
    exact = CATALOGUE[name].exact(**CATALOGUE[name].example())
    table = pd.DataFrame(result["table"]).set_index("variable").rename_axis(None)
    pd.testing.assert_frame_equal(table, exact.summary(0.8), rtol=1e-9)
    assert result["log_evidence"] == pytest.approx(exact.log_evidence)
    assert result["log_evidence_error"] == pytest.approx(exact.log_evidence_error)
    assert "Example:" in cli(f"fit {name} --help").stdout


@pytest.mark.parametrize("name", ["multivariate_normal_mean", "normal_inverse_wishart"])
def test_compare_judges_vectors_and_matrices(cli, name):
    draws = CATALOGUE[name].exact(**CATALOGUE[name].example()).draw(2000, 1, random_seed=0)
    table = pd.DataFrame(
        {
            f"{variable}[{','.join(str(i + 1) for i in at)}]": values[0, :, *at]
            for variable, values in draws.items()
            for at in np.ndindex(values.shape[2:])
        }
    ).assign(chain=1)
    line = f"compare {name} data.csv {as_flags(name)} --draws -"
    assert cli.json(line, table.to_csv(index_label="draw"))["verdict"] == "pass"
    table["mu[2]"] = table["mu[2]"].to_numpy()[::-1]
    assert cli(line, table.to_csv(index_label="draw")).exit_code == 1


def test_a_matrix_is_a_number_a_diagonal_or_rows(cli):
    line = "fit multivariate-normal-mean - --x a,b --prior-mean 0 --prior-cov 1 --cov "
    # With one row x, the posterior mean is (I + cov)⁻¹ x.
    for cov, expected in {
        "1": [1.5, 3],
        "1,2": [1.5, 2],
        "b=2,a=1": [1.5, 2],
        "'2,1;1,2'": [3 / 8, 15 / 8],
    }.items():
        table = cli.json(line + cov, "a,b\n3,6\n")["table"]
        assert [row["mean"] for row in table] == pytest.approx(expected)
    assert "not a square matrix" in cli.error(line + "'2,1;1'", "a,b\n3,6\n")
    for cov in ("'2,x;1,2'", "'2,1;'", "'a=2,b=1;a=1,b=2'", "'1;2'", "'1,2;2,1'"):
        assert "cov" in cli.error(line + cov, "a,b\n3,6\n")


@pytest.mark.parametrize("name", ON_FILES)
def test_the_example_in_each_help_parses(cli, name):
    Path("data.csv").touch()
    [example] = [
        line for line in cli(f"fit {name} --help").stdout.splitlines() if "data.csv" in line
    ]
    assert "data.csv is empty" in cli.error(example.strip().removeprefix("bayes-models"))
    assert "--name" not in cli(f"fit {name} --help").stdout


def test_help_loads_no_numpy_and_fit_no_pymc(cli):
    bm.datasets.michelson().to_csv("light.csv")
    code = f"""
import sys
from bayes_models.cli import main
for line in ["", "fit", "compare", "shrink", "shift", "validate"]:
    main([*line.split(), "--help"], standalone_mode=False)
main(["--version"], standalone_mode=False)
assert "numpy" not in sys.modules
for name in {ON_FILES}:
    main(["fit", name, "--help"], standalone_mode=False)
try:
    main("fit {LIGHT}".split())
finally:
    assert not {{"pymc", "pytensor", "arviz", "matplotlib"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # (100 · 852.4 / 80² + 800 / 100²) / (100 / 80² + 1 / 100²)
    assert done.stdout.splitlines()[-1].split()[:2] == ["mu", "852.07"]


def test_bad_usage_of_fit(cli):
    bm.datasets.michelson().to_csv("light.csv", index=False)
    assert "Did you mean normal-normal?" in cli.error("fit normal-nromal light.csv")
    assert "use it in Python" in cli.error("fit exponential-family light.csv")
    assert "Missing option '--sigma'" in cli.error("fit flat-normal light.csv --x speed")
    assert "--sigma must be positive" in cli.error("fit flat-normal light.csv --x speed --sigma 0")
    assert "Name the columns" in cli.error("fit prior-shift light.csv")
    assert "does not exist" in cli.error("fit flat-normal none.csv --x speed --sigma 1")
    message = cli.error("fit beta-bernoulli light.csv --x run")
    assert "Column 'run' must hold only 0 and 1, but row 3 of light.csv is 2" in message


@pytest.mark.slow
def test_saved_draws_open_in_arviz_and_pass_compare(cli):
    bm.datasets.mendel_peas().to_csv("peas.csv")
    model = "dirichlet-multinomial peas.csv --counts count --id phenotype"
    result = cli.json(f"fit {model} --save-draws draws.nc --plot fit.png --seed 3")
    assert result["report"]["verdict"] == "pass"
    saved = az.from_netcdf("draws.nc").posterior["p"].sel(category="round yellow")
    assert float(saved.mean()) == pytest.approx(
        result["report"]["table"]["p[round yellow]"]["mean"]
    )
    again = cli.json(f"compare {model} --draws draws.nc --plot again.svg")
    assert again["table"] == result["report"]["table"]
    assert again["divergences"] == 0
    assert cli(f"compare {model} --alpha 30 --draws draws.nc").exit_code == 1
    assert "cannot be read as netCDF" in cli.error(
        f"compare {model} --draws -", Path("draws.nc").read_bytes()[:900]
    )
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture(scope="module")
def chains():
    draws = bm.exact.hierarchical_normal(**SCHOOLS).draw(random_seed=0)
    return [
        pd.DataFrame(
            {"lp__": -1.0, "divergent__": 0, "mean": draws["mu"][k], "tau": draws["tau"][k]}
        ).join(pd.DataFrame(draws["theta"][k], columns=[f"theta.{j}" for j in range(1, 9)]))
        for k in range(4)
    ]


def write_stan(name, frame, warmup=0):
    header, rows = frame.to_csv(index=False, float_format="%.6g").split("\n", 1)
    early = (",".join(["500"] * frame.shape[1]) + "\n") * (warmup // 2)
    Path(name).write_text(
        "# method = sample (Default)\n#   sample\n#     num_warmup = 1000 (Default)\n"
        f"#     save_warmup = {'true' if warmup else '0 (Default)'}\n#     thin = 2\n"
        f"{header}\n{early}# Adaptation terminated\n# 1.2, 0.8\n{rows}# \n#  Elapsed Time: 1 s\n"
    )


@pytest.mark.parametrize("warmup", [0, 1000])
def test_compare_reads_cmdstans_files(cli, chains, warmup):
    pd.DataFrame(SCHOOLS).to_csv("schools.csv")
    for k, frame in enumerate(chains):
        write_stan(f"{k}.csv", frame, warmup)
    line = f"compare {EIGHT} --draws 0.csv 1.csv 2.csv 3.csv"
    assert "--rename THEIRS=mu" in cli.error(line)
    report = cli.json(line + " --rename mean=mu")
    assert (report["verdict"], report["chains"], report["draws"]) == ("pass", 4, 1000)
    assert report["table"]["theta[8]"]["mean"] == pytest.approx(
        pd.concat(chains)["theta.8"].mean(), rel=1e-6
    )
    assert list(cli.json(line + " --var tau")["table"]) == ["tau"]
    assert cli(line + " --rename mean=mu --tau-scale 1").exit_code == 1
    assert "is an input" in cli.error(line + " --output 2.csv")


def test_compare_reads_one_table(cli, chains):
    pd.DataFrame(SCHOOLS).to_csv("schools.csv")
    table = pd.concat(chains, keys=range(4), names=["Chain", ".draw"]).rename(
        columns={"mean": "MU"}
    )
    line = f"compare {EIGHT} --draws -"
    result = cli(line + " --output out.csv", table.to_csv(sep=";", decimal=","))
    assert (result.exit_code, result.stdout[:4]) == (0, "PASS")
    assert pd.read_csv("out.csv", index_col=0).loc["mu", "mean"] == pytest.approx(
        table["MU"].mean()
    )
    assert cli(line, table.groupby("Chain").head(20).to_csv()).exit_code == 3
    assert "no column 'chain'" in cli.error(line, table.droplevel(0).to_csv())
    assert "no variable 'sigma'" in cli.error(line + " --var sigma", table.to_csv())
    table.iloc[5, 3] = np.nan
    assert "row 7, column 'tau', is missing" in cli.error(line, table.to_csv())
    assert cli(line, table.to_csv(na_rep="nan")).exit_code == 1


@pytest.mark.parametrize(
    ("columns", "chain", "code"),
    [
        ("p.1 p.2 p.3", "chain", 0),
        ("p[1] p[2] p[3]", "chain__", 0),
        ("p[1] p[2] p[3]", ".chain", 0),
        ("p[3] p[1] p[2]", "chain", 0),
        ("p[1] p[2] p[3]", "chain", 3),
    ],
)
def test_ids_that_look_like_a_samplers_numbering(cli, columns, chain, code):
    cli.write("ids.csv", "id,c\n3,10\n1,20\n2,70\n")
    proportions = bm.exact.dirichlet_multinomial([10, 20, 70]).draw(2000, 1, random_seed=0)["p"][0]
    draws = pd.DataFrame(proportions, columns=columns.split()).assign(**{chain: 1})
    line = "compare dirichlet-multinomial ids.csv --counts c --id id --draws -"
    result = cli(line, draws.to_csv(index_label="draw"))
    assert result.exit_code == code
    assert ("labels or positions" in result.stdout) == (code == 3)


@pytest.mark.parametrize(
    "model", ["beta-binomial --successes k --trials n", "jeffreys-poisson --x k --exposure n"]
)
def test_fit_says_that_it_pools_the_arms(cli, model):
    cli.write("arms.csv", "arm,k,n\nA,30,1000\nB,35,1000\n")
    [warning] = cli.json(f"fit {model} arms.csv --id arm")["warnings"]
    assert "pooled" in warning and "bayes-models ab" in warning
    printed = cli(f"fit {model} arms.csv").stdout
    assert "2 rows are pooled" in printed and "bayes-models ab" in printed


def test_an_evidence_that_underflows_is_null_in_json(cli):
    line = "fit multivariate-normal-mean - --x a,b --cov 1 --prior-mean 0 --prior-cov 1"
    with np.errstate(over="ignore"):
        assert cli.json(line, "a,b\n1e200,1\n-1e200,2\n")["log_evidence"] is None
